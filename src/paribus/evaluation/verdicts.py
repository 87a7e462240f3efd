"""The verdict on each row: its neighbors' residuals, tested over every neighborhood and size.

The tests of one row share its confidence, by Bonferroni's correction.
"""

from dataclasses import dataclass
from enum import IntEnum
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from paribus._runtime.broadcast import Broadcast
from paribus.context import Context
from paribus.data.table import Table
from paribus.errors import InputError, check_share
from paribus.evaluation.caveats import Flattery
from paribus.evaluation.coverage import Novelty, novelties
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.neighborhoods import Neighborhood, neighborhoods
from paribus.evaluation.residuals import Residuals
from paribus.neighbors.metrics import NAMES, Metric, check_metric
from paribus.neighbors.nearest import (
    MOST_REMOTE,
    check_neighbor_count,
    reach_count,
    share_closer,
    usual_reach,
)
from paribus.result import check_fits
from paribus.stats.bias import BiasTest
from paribus.stats.histograms import ResidualRanks
from paribus.stats.local_sums import Sums

_SIZES = (20, 40, 80, 160, 320, 640, 1280, 2560)
_USUAL_SIZE = 320  # the largest, for independent rows
_MOST_NEIGHBORS_KEPT, _MOST_NEIGHBORS_TESTED = 10_000_000, 50_000_000
_NOISY_RATIO = 1.5
_TOLERATED_SHARE = 0.25


class Verdict(IntEnum):
    """In the order in which they apply."""

    UNCOVERED = 0
    OVER = 1
    UNDER = 2
    NOISY = 3
    FITS = 4
    INCONCLUSIVE = 5


VERDICT_NAMES = ("uncovered", "overpredicts", "underpredicts", "noisy", "fits", "inconclusive")
MEASURES = (
    "bias", "bias_low", "bias_high", "p_value", "local_error", "error_ratio",
    "remoteness", "ks_statistic", "ks_p_value",
)  # fmt: skip
FINDING = np.dtype(
    [
        *((name, float) for name in MEASURES),
        ("tolerance", float),
        ("n_neighbors", np.int32),
        ("apart", np.int32, 3),  # the features in which a remote row differs most, then -1
        ("neighborhood", np.int8),
        ("tested", np.int8),  # what the neighbors' residuals alone say
        ("verdict", np.int8),
    ],
    align=True,
)


@dataclass(frozen=True, kw_only=True)
class VerdictOptions:
    n_neighbors: int | str = "auto"
    metric: Metric = "auto"
    confidence: float = 0.95
    tolerance: float | None = None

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


class Judged(NamedTuple):
    findings: np.ndarray  # (rows, outputs) of `FINDING`
    positions: np.ndarray  # (rows, outputs, neighbors kept) in the reported neighborhood
    distances: np.ndarray


class Verdicts(NamedTuple):
    judged: Judged
    novelties: dict[int, list[Novelty]]
    judge: "Judge"


def judge_rows(context: Context, rows: Table | None, options: VerdictOptions) -> Verdicts:
    """Judge `rows` or, if None, every row of `data`, each left out of its own neighbors."""
    judge = _judge(context, rows, options)
    findings = np.zeros((len(judge.rows), len(judge.tests)), FINDING)
    positions = np.empty((*findings.shape, judge.n_kept), dtype=np.int32)
    distances = np.empty(positions.shape, dtype=np.float32)
    blocks = judge.neighborhoods[0].search.blocks(judge.rows, judge.n_searched)
    for block, part in zip(blocks, context.runner.map(judge.block, blocks), strict=True):
        findings[block], positions[block], distances[block] = part
    evaluation, verdicts = Evaluation.of(context), findings["verdict"]
    novel = novelties(context, rows) if rows else {}
    verdicts[:] = np.where(
        findings["remoteness"] > MOST_REMOTE, Verdict.UNCOVERED, findings["tested"]
    )
    verdicts[list(novel)] = Verdict.UNCOVERED
    if not evaluation.claims_a_level:
        verdicts[:] = Verdict.INCONCLUSIVE
    elif evaluation.flattery is not Flattery.NONE:
        verdicts[verdicts == Verdict.FITS] = Verdict.INCONCLUSIVE
    return Verdicts(Judged(findings, positions, distances), novel, judge)


def default_verdicts(context: Context, rows: Table) -> list[str]:
    """The default verdicts alone, for the first output."""
    findings = judge_rows(context, rows, VerdictOptions()).judged.findings
    return [VERDICT_NAMES[verdict] for verdict in findings["verdict"][:, 0]]


def _judge(context: Context, rows: Table | None, options: VerdictOptions) -> "Judge":
    context.need_outcome("local_fidelity")
    Evaluation.of(context).refuse_a_score("local_fidelity")
    n_rows, n_outputs = len(rows or context.data), context.model.n_outputs
    check_fits(n_rows * n_outputs, "local_fidelity", "Pass fewer rows at a time.")
    sizes = _sizes(context, options.n_neighbors, n_rows)
    residuals, hoods = Residuals.of(context), neighborhoods(context, options.metric)
    tail = (1 - float(options.confidence)) / 2 / (len(hoods) * n_outputs)
    is_small = n_rows == 1 or n_rows * n_outputs * sizes[-1] <= _MOST_NEIGHBORS_KEPT
    return Judge(
        rows=(rows or context.data).values,
        own=None if rows else np.arange(n_rows),
        residuals=residuals,
        ranks=context.remember("residual ranks", lambda: _Ranks.of(context)),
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


@dataclass(frozen=True, eq=False)
class _Ranks(Broadcast):
    by_output: list[ResidualRanks]

    @classmethod
    def of(cls, context: Context) -> "_Ranks":
        shown, weights = (
            Evaluation.of(context).shown_residuals,
            Residuals.of(context).design.weights,
        )
        return cls([ResidualRanks.of(column, weights) for column in shown.T])


@dataclass(frozen=True, eq=False)
class Judge:
    """The tests of a block of rows. It holds no model, so any worker can run it."""

    rows: np.ndarray
    own: np.ndarray | None  # each row's position in `data`, where it is not its own neighbor
    residuals: Residuals
    ranks: _Ranks
    neighborhoods: list[Neighborhood]
    usual_reach: np.ndarray
    sizes: np.ndarray
    tests: list[BiasTest]  # by output
    tail: float  # the chance on one side of an interval, corrected for every test made
    sure_score: float  # how many standard errors make an error ratio sure
    tolerance: float | None
    n_kept: int

    @property
    def n_searched(self) -> int:
        return max(int(self.sizes[-1]), self._n_reached)

    @property
    def _n_reached(self) -> int:
        return reach_count(len(self.residuals.design))

    @np.errstate(all="ignore")
    def block(self, block: np.ndarray) -> Judged:
        values, own = self.rows[block], None if self.own is None else self.own[block]
        found = [hood.search.find(values, self.n_searched, own) for hood in self.neighborhoods]
        sums = np.stack([self.residuals.terms.sums(near, self.sizes) for near, _ in found], axis=2)
        findings = np.zeros((len(block), len(self.tests)), FINDING)
        positions = np.empty((*findings.shape, self.n_searched), dtype=np.int32)
        distances = np.empty((*findings.shape, self.n_kept), dtype=np.float32)
        for output, finding in enumerate(findings.T):
            self._test(finding, sums[:, :, :, output], output)
            for hood, (near, far) in enumerate(found):
                here = np.flatnonzero(finding["neighborhood"] == hood)
                positions[here, output] = near[here]
                distances[here, output] = far[here, : self.n_kept]
            self._kolmogorov_smirnov(finding, positions[:, output], output)
        self._remoteness(findings, values, *found[0])
        return Judged(findings, positions[..., : self.n_kept], distances)

    @np.errstate(all="ignore")
    def by_size(self, positions: np.ndarray) -> np.ndarray:
        """For one row's `(outputs, neighbors)`: the bias and its limits, `(outputs, 3, sizes)`."""
        sums = self.residuals.terms.sums(positions.astype(np.intp), self.sizes)
        return np.array([self._interval(Sums(*sums[:, o, o]), o) for o in range(len(self.tests))])

    def _test(self, finding: np.ndarray, sums: np.ndarray, output: int) -> None:
        """Fill in the bias test. `sums` is `(terms, rows, neighborhoods, sizes)`."""
        everyone, n_sizes = np.arange(len(finding)), len(self.sizes)
        tails = np.fmin(self.tests[output].tail(Sums(*sums)), 1)
        # Backwards, so that of tails too small to tell apart the larger size is taken.
        least = tails[0].size - 1 - tails.reshape(len(finding), -1)[:, ::-1].argmin(axis=1)
        hood, size = np.divmod(least, n_sizes)
        is_biased = tails[everyone, hood, size] < self.tail
        verdict = np.where(Sums(*sums).w_r[everyone, hood, size] > 0, Verdict.UNDER, Verdict.OVER)
        rest = np.flatnonzero(~is_biased)
        verdict[rest], hood[rest] = self._without_bias(Sums(*sums[..., -1][:, rest]), output)
        size[rest] = n_sizes - 1

        reported = Sums(*sums[:, everyone, hood, size])
        local, expected = np.sqrt(reported.mean_square), self._expected_error(reported, output)
        finding["tested"], finding["neighborhood"] = verdict, hood
        finding["n_neighbors"] = self.sizes[size]
        finding["bias"], finding["bias_low"], finding["bias_high"] = self._interval(
            reported, output
        )
        n_tests = tails[0].size * len(self.tests)
        finding["p_value"] = np.minimum(2 * n_tests * tails[everyone, hood, size], 1)
        finding["local_error"] = local
        finding["error_ratio"] = np.where(local == expected, 1, local / expected)
        finding["tolerance"] = self._tolerance(reported, output)

    def _without_bias(self, sums: Sums, output: int) -> tuple[np.ndarray, np.ndarray]:
        """The verdict from the largest size of each neighborhood, and the one that decides it."""
        _, low, high = self._interval(sums, output)
        excess = np.nan_to_num(np.maximum(-low, high) - self._tolerance(sums, output), nan=np.inf)
        sure_square = sums.mean_square - self.sure_score * sums.mean_square_error
        is_noisy = sure_square > (_NOISY_RATIO * self._expected_error(sums, output)) ** 2
        cases = [is_noisy.any(axis=1), (excess <= 0).all(axis=1)]
        return (
            np.select(cases, [Verdict.NOISY, Verdict.FITS], Verdict.INCONCLUSIVE),
            np.select(cases, [is_noisy.argmax(axis=1), 0], excess.argmax(axis=1)),
        )

    def _interval(self, sums: Sums, output: int) -> np.ndarray:
        below, above = self.tests[output].margins(sums, self.tail)
        return np.array([sums.bias, sums.bias - below, sums.bias + above])

    def _expected_error(self, sums: Sums, output: int) -> np.ndarray:
        return np.sqrt(self.residuals.expected_square(sums, output))

    def _tolerance(self, sums: Sums, output: int) -> np.ndarray:
        """No more than the local mean, so that a run of rows without an event proves nothing."""
        if self.tolerance is not None:
            return np.full(sums.w.shape, self.tolerance)
        tolerance, mean = _TOLERATED_SHARE * self._expected_error(sums, output), sums.w_p / sums.w
        if self.residuals.are_events:
            return np.minimum(tolerance, np.minimum(mean, 1 - mean))
        return np.minimum(tolerance, np.abs(mean)) if self.residuals.is_amount else tolerance

    def _kolmogorov_smirnov(self, finding: np.ndarray, positions: np.ndarray, output: int) -> None:
        """Fill in the book's test, on the neighbors that are reported."""
        for size in np.unique(finding["n_neighbors"]):
            here = finding["n_neighbors"] == size
            test = self.ranks.by_output[output].kolmogorov_smirnov(positions[here, :size])
            finding["ks_statistic"][here], finding["ks_p_value"][here] = test

    def _remoteness(
        self, findings: np.ndarray, values: np.ndarray, positions: np.ndarray, distances: np.ndarray
    ) -> None:
        """Fill in the remoteness and, for a remote row, the features that set it apart."""
        count = self._n_reached
        remoteness = share_closer(self.usual_reach, distances[:, count - 1])
        remoteness[np.isinf(distances[:, 0])] = 1
        findings["remoteness"], findings["apart"] = remoteness[:, None], -1
        remote = np.flatnonzero(remoteness > MOST_REMOTE)
        if len(remote):
            gaps = self.neighborhoods[0].search.gaps(values[remote], positions[remote, :count])
            widest = np.argsort(-gaps, axis=1, kind="stable")[:, : FINDING["apart"].shape[0]]
            gaps = np.take_along_axis(gaps, widest, axis=1)
            named = np.where(gaps > gaps[:, :1] / 2, widest, -1)
            findings["apart"][remote, :, : named.shape[1]] = named[:, None]
