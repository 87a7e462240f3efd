"""From the arguments to the result."""

from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.engines.interface import EngineChoice, Job
from paribus.errors import InputError, check_share
from paribus.methods.fidelity.coverage import unlike_data
from paribus.methods.fidelity.details import MOST_NEIGHBORS_KEPT, Details
from paribus.methods.fidelity.findings import VERDICT_NAMES, Verdict
from paribus.methods.fidelity.result import LocalFidelity
from paribus.neighbors.metrics import NAMES, check_metric
from paribus.neighbors.nearest import check_neighbor_count, metric_engine, sampled_rows, usual_reach
from paribus.result import About, check_fits

if TYPE_CHECKING:
    from paribus.methods.fidelity.judge import Judge

SIZES = (20, 40, 80, 160, 320)

_NO_PROBABILITIES = (
    "The classifier gives no probabilities, and a bias in them is what a verdict tests. Pass a "
    "predict_function that returns probabilities, or wrap it in CalibratedClassifierCV."
)
_UNDER_CV = (
    "With cv, the residuals come from refitted clones, which hides this one fit's own errors. "
    "Pass held-out rows as data to confirm a fit."
)
_ON_TRAINING_ROWS = (
    "These are the model's own training rows, where its residuals are too small. Pass held-out "
    "rows as data to confirm a fit, or cv=5 for honest residuals."
)


@dataclass(frozen=True)
class _Request:
    n_neighbors: Any = "auto"
    metric: Any = "auto"
    confidence: float = 0.95
    tolerance: float | None = None


def local_fidelity(
    context: Context,
    rows: Table | None,
    n_neighbors: int | str = _Request.n_neighbors,
    metric: Any = _Request.metric,
    confidence: float = _Request.confidence,
    tolerance: float | None = _Request.tolerance,
) -> LocalFidelity:
    """Judge `rows` or, if None, every row of `data`, each left out of its own neighbors."""
    from paribus.methods.fidelity.reasons import Wording

    judge = _judge(context, rows, _Request(n_neighbors, metric, confidence, tolerance))
    table, about, caveat = rows or context.data, About.of(context), _caveat(context)
    predictions = context.predict(rows) if rows else context.predictions().view()
    judged = judge.run(context.runner)
    findings, unlike = judged.findings, unlike_data(context, rows) if rows else {}

    if caveat == _NO_PROBABILITIES:
        reasons = Labels([caveat], np.zeros(findings.size, dtype=np.intp))
    else:
        likenesses = [neighborhood.likeness for neighborhood in judge.neighborhoods]
        whole, n_rows = judge.evidence.whole, len(context.data)
        wording = Wording(about, table.schema.names, likenesses, whole, n_rows, caveat)
        reasons = wording.reasons(findings, unlike)
    _overrule(findings["verdict"], list(unlike), caveat)
    return LocalFidelity(
        about=about,
        engine=_engine(context, table, metric),
        confidence=float(confidence),
        n_sampled=len(sampled_rows(context)),
        _rows=table.bare(),
        _predictions=predictions,
        _findings=findings,
        _reasons=reasons,
        _caveat=caveat,
        _sizes=judge.sizes,
        _by_size=judge.by_size(judged.positions[0]) if len(table) == 1 else None,
        _details=Details.of(context, judge.evidence, table, judged) if judge.n_kept else None,
    )


def verdicts(context: Context, rows: Table) -> list[str]:
    """The default verdicts alone, for the first output. The rows are not given to the model."""
    found = _judge(context, rows, _Request()).run(context.runner).findings["verdict"]
    _overrule(found, list(unlike_data(context, rows)), _caveat(context))
    return [VERDICT_NAMES[verdict] for verdict in found[:, 0]]


def _judge(context: Context, rows: Table | None, request: _Request) -> "Judge":
    from paribus.evaluation.evidence import Evidence
    from paribus.methods.fidelity.judge import Judge
    from paribus.methods.fidelity.neighborhoods import neighborhoods

    context.need_outcome("local_fidelity")
    sizes = _sizes(request.n_neighbors, len(context.data))
    check_metric(request.metric, ("auto", *NAMES))
    check_share("confidence", request.confidence)
    n_rows, n_outputs = len(rows or context.data), context.model.n_outputs
    check_fits(n_rows * n_outputs, "local_fidelity", "Pass fewer rows at a time.")
    tolerance = _tolerance(request.tolerance)

    evidence, hoods = Evidence.of(context), neighborhoods(context, request.metric)
    tail = (1 - float(request.confidence)) / 2 / (len(hoods) * n_outputs)
    is_small = n_rows == 1 or n_rows * n_outputs * sizes[-1] <= MOST_NEIGHBORS_KEPT
    return Judge(
        rows=(rows or context.data).values,
        rows_are_data=rows is None,
        evidence=evidence,
        neighborhoods=hoods,
        usual_reach=usual_reach(context, hoods[0].search),
        sizes=sizes,
        tests=context.remember(("bias tests", *sizes), lambda: evidence.tests(sizes)),
        tail=tail / len(sizes),
        sure_score=-NormalDist().inv_cdf(tail),
        tolerance=tolerance,
        n_kept=int(sizes[-1]) if is_small else 0,
    )


def _overrule(found: np.ndarray, unlike: list[int], caveat: str) -> None:
    """Change the verdicts that the neighbors' residuals cannot settle alone."""
    found[unlike] = Verdict.UNCOVERED
    if caveat == _NO_PROBABILITIES:
        found[:] = Verdict.INCONCLUSIVE
    elif caveat:
        found[found == Verdict.FITS] = Verdict.INCONCLUSIVE


def _caveat(context: Context) -> str:
    """Why no verdict can be `fits`, or nothing if one can."""
    if context.model.is_classifier and not context.has_probabilities:
        return _NO_PROBABILITIES
    if context.splits is not None:
        return _UNDER_CV
    return _ON_TRAINING_ROWS if context.is_training_data else ""


def _engine(context: Context, rows: Table, metric: Any) -> EngineChoice:
    """The engine that did the most: the one behind the model's weights, if they were needed."""
    if metric in ("auto", "weighted_gower"):
        return metric_engine(context, "weighted_gower")
    return context.engine(Job(len(rows)), rows.schema).choice


def _sizes(n_neighbors: Any, n_rows: int) -> np.ndarray:
    if n_rows < 2:
        raise InputError("local_fidelity compares rows of data with one another, and it has 1 row.")
    if not isinstance(n_neighbors, str):
        check_neighbor_count(n_neighbors, n_rows - 1)
        return np.array([int(n_neighbors)])
    if n_neighbors != "auto":
        raise InputError(f"n_neighbors={n_neighbors!r} must be 'auto' or a whole number.")
    return np.array([size for size in SIZES if size <= n_rows // 2] or [n_rows // 2])


def _tolerance(given: object) -> float | None:
    if given is None:
        return None
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) < np.inf:
        raise InputError(
            f"tolerance={given!r} must be a finite number, zero or more, in the outcome's units: "
            "the largest bias that still counts as a fit."
        )
    return float(given)
