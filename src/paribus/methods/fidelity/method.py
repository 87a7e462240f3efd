"""From the arguments to the result."""

from numbers import Real
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.engines.interface import Job
from paribus.errors import InputError, check_share
from paribus.methods.fidelity.details import MOST_NEIGHBORS_KEPT, Details
from paribus.methods.fidelity.findings import FINDING, Verdict
from paribus.methods.fidelity.result import LocalFidelity
from paribus.methods.neighbors import check_neighbor_count, metric_engine, sample, usual_reach
from paribus.methods.result import About, check_fits
from paribus.neighbors.metrics import NAMES, check_metric

if TYPE_CHECKING:
    from paribus.methods.fidelity.judge import Judge
    from paribus.methods.fidelity.neighborhoods import Neighborhood

SIZES = (20, 40, 80, 160, 320)


def local_fidelity(
    context: Context,
    rows: Table | None,
    n_neighbors: int | str = "auto",
    metric: Any = "auto",
    confidence: float = 0.95,
    tolerance: float | None = None,
) -> LocalFidelity:
    """Judge `rows` or, if None, every row of `data`, each left out of its own neighbors."""
    from paribus.methods.fidelity.coverage import unlike_data
    from paribus.methods.fidelity.neighborhoods import neighborhoods
    from paribus.methods.fidelity.reasons import NO_PROBABILITIES, Wording

    context.need_outcome("local_fidelity")
    sizes = _sizes(n_neighbors, len(context.data))
    check_metric(metric, ("auto", *NAMES))
    check_share("confidence", confidence)
    _check_tolerance(tolerance)
    table, about = rows or context.data, About.of(context)
    check_fits(len(table) * len(about.outputs), "local_fidelity", "Pass fewer rows at a time.")
    predictions = context.predict(rows) if rows else context.predictions().view()

    hoods = neighborhoods(context, metric)
    judge = _judge(context, rows, hoods, sizes, confidence, tolerance)
    findings, positions, distances = _run(context, judge, table)
    unlike = unlike_data(context, rows) if rows else {}
    verdicts = findings["verdict"]
    verdicts[list(unlike)] = Verdict.UNCOVERED

    caveat, evidence = _caveat(context), judge.evidence
    likenesses = [hood.likeness for hood in hoods]
    wording = Wording(
        about, table.schema.names, likenesses, evidence.whole, len(context.data), caveat
    )
    reasons = wording.reasons(findings, unlike)
    if caveat:
        verdicts[verdicts == Verdict.FITS] = Verdict.INCONCLUSIVE
    if about.is_classifier and not evidence.has_probabilities:
        verdicts[:], caveat = Verdict.INCONCLUSIVE, NO_PROBABILITIES
        reasons = Labels([caveat], np.zeros(findings.size, dtype=np.intp))

    is_weighted = metric in ("auto", "weighted_gower")
    return LocalFidelity(
        about=about,
        engine=metric_engine(context, "weighted_gower")
        if is_weighted
        else context.engine(Job(len(table)), table.schema).choice,
        confidence=float(confidence),
        n_sampled=len(sample(context)),
        _rows=table.bare(),
        _predictions=predictions,
        _findings=findings,
        _reasons=reasons,
        _caveat=caveat,
        _sizes=sizes,
        _by_size=judge.by_size(positions[0].astype(np.int64)) if len(table) == 1 else None,
        _details=Details.of(context, evidence, table, positions, distances)
        if judge.n_kept
        else None,
    )


def _judge(
    context: Context,
    rows: Table | None,
    hoods: "list[Neighborhood]",
    sizes: np.ndarray,
    confidence: float,
    tolerance: float | None,
) -> "Judge":
    from paribus.methods.fidelity.evidence import Evidence
    from paribus.methods.fidelity.judge import Judge

    evidence, n_outputs = Evidence.of(context), context.model.n_outputs
    tail = (1 - float(confidence)) / 2 / (len(hoods) * n_outputs)
    is_small = len(rows or context.data) * n_outputs * sizes[-1] <= MOST_NEIGHBORS_KEPT
    return Judge(
        data=context.data.bare(),
        rows=rows and rows.bare(),
        evidence=evidence,
        searches=[hood.search for hood in hoods],
        usual_reach=usual_reach(context, hoods[0].search),
        sizes=sizes,
        tests=context.remember(("bias tests", *sizes), lambda: evidence.tests(sizes)),
        tail=tail / len(sizes),
        sure_score=-NormalDist().inv_cdf(tail),
        tolerance=None if tolerance is None else float(tolerance),
        n_kept=int(sizes[-1]) if is_small or len(rows or ()) == 1 else 0,
    )


def _run(
    context: Context, judge: "Judge", rows: Table
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The findings, and the positions and distances of as many neighbors as are kept."""
    shape = (len(rows), context.model.n_outputs)
    findings = np.zeros(shape, FINDING)
    positions = np.empty((*shape, judge.n_kept), dtype=np.int32)
    distances = np.empty(positions.shape, dtype=np.float32)
    blocks = judge.searches[0].blocks(rows.values, judge.n_searched)
    for block, part in zip(blocks, context.runner.map(judge.judge, blocks), strict=True):
        findings[block], positions[block] = part.findings, part.positions
        distances[block] = np.minimum(part.distances, np.finfo(np.float32).max)
    return findings, positions, distances


def _sizes(n_neighbors: Any, n_rows: int) -> np.ndarray:
    if n_rows < 2:
        raise InputError("local_fidelity compares rows of data with one another, and it has 1 row.")
    if not isinstance(n_neighbors, str):
        check_neighbor_count(n_neighbors, n_rows - 1)
        return np.array([int(n_neighbors)])
    if n_neighbors != "auto":
        raise InputError(f"n_neighbors={n_neighbors!r} must be 'auto' or a whole number.")
    return np.array([size for size in SIZES if size <= n_rows // 2] or [n_rows // 2])


def _check_tolerance(tolerance: object) -> None:
    is_number = isinstance(tolerance, Real) and not isinstance(tolerance, bool)
    if tolerance is not None and not (is_number and float(tolerance) >= 0):  # type: ignore[arg-type]
        raise InputError(
            f"tolerance={tolerance!r} must be a number, zero or more, in the outcome's units: "
            "the largest bias that still counts as a fit."
        )


def _caveat(context: Context) -> str:
    """Why no verdict can be `fits`, if the rows were not held out from the model."""
    if context.splits is not None:
        return (
            "With cv, the residuals come from refitted clones, which hides this one fit's own "
            "errors. Pass held-out rows as data to confirm a fit."
        )
    if context.is_training_data:
        return (
            "These are the model's own training rows, where its residuals are too small. Pass "
            "held-out rows as data to confirm a fit, or cv=5 for honest residuals."
        )
    return ""
