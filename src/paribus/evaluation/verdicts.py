"""The verdict on each row: the tests of its neighbors, and then the second opinion on itself."""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from paribus.context import Context
from paribus.data.table import Table
from paribus.errors import InputError, check_share
from paribus.evaluation.caveats import Flattery
from paribus.evaluation.coverage import Combinations, Novelty, novelties
from paribus.evaluation.estimates import Estimates
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.local_tests import FINDING, Judge, Judged, Ranks, Verdict
from paribus.evaluation.neighborhoods import neighborhoods
from paribus.evaluation.residuals import Residuals
from paribus.evaluation.twins import Twins
from paribus.neighbors.metrics import NAMES, Metric, check_metric
from paribus.neighbors.nearest import (
    MOST_REMOTE,
    check_neighbor_count,
    usual_reach,
)
from paribus.result import check_fits
from paribus.stats.ruling import Opinion, rule

_SIZES = (20, 40, 80, 160, 320, 640, 1280, 2560)
_USUAL_SIZE = 320  # the largest, for independent rows
_MOST_NEIGHBORS_KEPT, _MOST_NEIGHBORS_TESTED = 10_000_000, 50_000_000


@dataclass(frozen=True, kw_only=True)
class VerdictOptions:
    n_neighbors: int | str = "auto"
    metric: Metric = "auto"
    confidence: float = 0.95
    tolerance: float | None = None

    @property
    def is_the_books(self) -> bool:
        """Its method is one test of so many Gower neighbors, among them the row itself."""
        return self.metric == "gower" and not isinstance(self.n_neighbors, str)

    def __post_init__(self) -> None:
        check_metric(self.metric, ("auto", *NAMES))
        check_share("confidence", self.confidence)
        if isinstance(self.n_neighbors, str) and self.n_neighbors != "auto":
            raise InputError(f"n_neighbors={self.n_neighbors!r} must be 'auto' or a whole number.")
        given: object = 0 if self.tolerance is None else self.tolerance
        if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) < np.inf:
            raise InputError(
                f"tolerance={given!r} must be a finite number, zero or more, in the outcome's "
                "units: the largest bias that still counts as a fit."
            )


class Verdicts(NamedTuple):
    judged: Judged
    novelties: dict[int, list[Novelty]]
    judge: Judge


def judge_rows(context: Context, rows: Table | None, options: VerdictOptions) -> Verdicts:
    """Judge `rows` or, if None, every row of `data`."""
    context.need_outcome("local_fidelity")
    evaluation, data = Evaluation.of(context), context.data
    evaluation.refuse_a_score("local_fidelity")
    own = Twins.of(context).find(rows, data.ids) if rows else np.arange(len(data))
    judge = _judge(context, rows, own, options)
    findings = np.zeros((len(judge.rows), len(judge.tests)), FINDING)
    positions = np.empty((*findings.shape, judge.n_kept), dtype=np.int32)
    distances = np.empty(positions.shape, dtype=np.float32)
    blocks = judge.neighborhoods[0].search.blocks(judge.rows, judge.n_searched)
    for block, part in zip(blocks, context.runner.map(judge.block, blocks), strict=True):
        findings[block], positions[block], distances[block] = part
    findings["prediction"], opinion = Estimates.of(context).consult(rows or data, own)
    findings["estimate"], findings["lean"] = opinion.estimate, opinion.lean
    verdicts, novel = findings["verdict"], novelties(context, rows) if rows else {}
    verdicts[:] = findings["tested"]
    if not options.is_the_books:
        is_rare = Combinations.of(context).are_rare(judge.rows, own >= 0)
        _rule(context, findings, opinion, is_rare[:, None], judge)
    verdicts[findings["remoteness"] > MOST_REMOTE] = verdicts[list(novel)] = Verdict.UNCOVERED
    if not evaluation.claims_a_level:
        verdicts[:] = Verdict.INCONCLUSIVE
    elif evaluation.flattery is not Flattery.NONE:
        verdicts[verdicts == Verdict.FITS] = Verdict.INCONCLUSIVE
    return Verdicts(Judged(findings, positions, distances), novel, judge)


def _rule(
    context: Context,
    findings: np.ndarray,
    opinion: Opinion,
    is_rare: np.ndarray,
    judge: Judge,
) -> None:
    """Change the verdicts that the second opinion does not share."""
    evaluation, tested, predictions = (
        Evaluation.of(context),
        findings["tested"],
        findings["prediction"],
    )
    size, near_mean, is_relative = None, findings["near_mean"], judge.tolerance is None
    if is_relative and evaluation.has_probabilities:
        size = np.minimum(predictions, 1 - predictions)
    elif is_relative and Residuals.of(context).is_amount:
        size = np.abs(predictions)
    ruling = rule(
        predictions,
        opinion,
        is_biased=(tested == Verdict.OVER) | (tested == Verdict.UNDER),
        fits=tested == Verdict.FITS,
        bias=findings["bias"],
        tolerance=findings["tolerance"],
        near_mean=near_mean if evaluation.quantile is None else predictions,
        near_spread=findings["near_spread"],
        jaggedness=Estimates.of(context).jaggedness,
        size=size,
        is_rare=is_rare,
        are_blind=(findings["neighborhood"] == 0) & (len(judge.neighborhoods) > 1),
    )
    findings["doubt"], findings["is_quirk"] = ruling.doubt, ruling.is_quirk
    cases = [ruling.sign > 0, ruling.sign < 0, ruling.doubt > 0]
    findings["verdict"] = np.select(
        cases, [Verdict.UNDER, Verdict.OVER, Verdict.INCONCLUSIVE], tested
    )


def _judge(context: Context, rows: Table | None, own: np.ndarray, options: VerdictOptions) -> Judge:
    n_rows, n_outputs = len(rows or context.data), context.model.n_outputs
    check_fits(n_rows * n_outputs, "local_fidelity", "Pass fewer rows at a time.")
    sizes = _sizes(context, options.n_neighbors, n_rows)
    residuals, hoods = Residuals.of(context), neighborhoods(context, options.metric)
    tail = (1 - float(options.confidence)) / 2 / (len(hoods) * n_outputs)
    is_small = n_rows == 1 or n_rows * n_outputs * sizes[-1] <= _MOST_NEIGHBORS_KEPT
    return Judge(
        rows=(rows or context.data).values,
        own=None if rows and options.is_the_books else own,
        residuals=residuals,
        ranks=context.remember("residual ranks", lambda: Ranks.of(context)),
        neighborhoods=hoods,
        usual_reach=usual_reach(context, hoods[0].search),
        sizes=sizes,
        tests=context.remember(("bias tests", *sizes), lambda: residuals.tests(sizes)),
        tail=tail / len(sizes),
        sure_score=-ndtri(tail),
        tolerance=options.tolerance,
        n_kept=int(sizes[-1]) if is_small else 0,
    )


def _sizes(context: Context, n_neighbors: int | str, n_rows: int) -> np.ndarray:
    """Rows in clusters tell less, so more of them are tested."""
    n_data = len(context.data)
    if n_data < 2:
        raise InputError("local_fidelity compares rows of data with one another, and it has 1 row.")
    if isinstance(n_neighbors, str):
        largest = min(n_data // 2, 1.4 * _USUAL_SIZE * Residuals.of(context).design.effect)
        return np.array([size for size in _SIZES if size <= largest] or [n_data // 2])
    check_neighbor_count(n_neighbors, n_data - 1)
    if n_neighbors > _SIZES[-1] and n_neighbors * n_rows > _MOST_NEIGHBORS_TESTED:
        raise InputError(
            f"n_neighbors={n_neighbors} for {n_rows:,} rows is over the limit of "
            f"{_MOST_NEIGHBORS_TESTED:,} neighbors in all. Pass fewer rows at a time, or at most "
            f"{_SIZES[-1]:,} neighbors. For the model's bias over all rows, use performance()."
        )
    return np.array([int(n_neighbors)])
