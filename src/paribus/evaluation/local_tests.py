"""The tests of a row's neighbors' residuals, over every neighborhood and size.

The tests of one row share its confidence, by Bonferroni's correction.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from paribus._runtime.broadcast import Broadcast
from paribus.context import Context
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.neighborhoods import Neighborhood
from paribus.evaluation.residuals import Residuals
from paribus.neighbors.nearest import (
    MOST_REMOTE,
    reach_count,
    share_closer,
)
from paribus.stats.bias import BiasTest
from paribus.stats.histograms import ResidualRanks
from paribus.stats.local_sums import Sums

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
        *((name, float) for name in ("tolerance", "near_mean", "near_spread")),
        *((name, float) for name in ("prediction", "estimate", "lean")),
        ("n_neighbors", np.int32),
        ("apart", np.int32, 3),  # the features in which a remote row differs most, then -1
        ("neighborhood", np.int8),
        ("tested", np.int8),  # what the neighbors' residuals alone say
        ("verdict", np.int8),
        ("doubt", np.int8),
        ("is_quirk", bool),
    ],
    align=True,
)


class Judged(NamedTuple):
    findings: np.ndarray  # (rows, outputs) of `FINDING`
    positions: np.ndarray  # (rows, outputs, neighbors kept) in the reported neighborhood
    distances: np.ndarray


@dataclass(frozen=True, eq=False)
class Ranks(Broadcast):
    by_output: list[ResidualRanks]

    @classmethod
    def of(cls, context: Context) -> "Ranks":
        shown, weights = (
            Evaluation.of(context).shown_residuals,
            Residuals.of(context).design.weights,
        )
        return cls([ResidualRanks.of(column, weights) for column in shown.T])


@dataclass(frozen=True, eq=False)
class Judge:
    """The tests of a block of rows. It holds no model, so any worker can run it."""

    rows: np.ndarray
    own: np.ndarray | None  # each row's position in `data`, or -1: none is its own neighbor
    residuals: Residuals
    ranks: Ranks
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
        finding["near_mean"], finding["near_spread"] = (
            reported.mean_prediction,
            reported.prediction_spread,
        )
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
