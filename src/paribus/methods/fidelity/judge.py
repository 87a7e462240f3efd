"""The tests of one block of rows, over every neighborhood and size."""

from dataclasses import dataclass

import numpy as np

from paribus._runtime.blocks import Runner
from paribus.evaluation.evidence import Evidence
from paribus.methods.fidelity.findings import FINDING, MOST_REMOTE, Verdict
from paribus.methods.fidelity.neighborhoods import Neighborhood
from paribus.neighbors.nearest import reach_count, share_closer
from paribus.stats.bias import BiasTest
from paribus.stats.local_sums import Sums

_NOISY_RATIO = 1.5
_TOLERATED_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Judged:
    findings: np.ndarray  # (rows, outputs) of `FINDING`
    positions: np.ndarray  # (rows, outputs, neighbors kept) in the reported neighborhood
    distances: np.ndarray


@dataclass(frozen=True, eq=False)
class Judge:
    """It holds no model, so any worker can run it."""

    rows: np.ndarray
    rows_are_data: bool  # each is then left out of its own neighbors
    evidence: Evidence
    neighborhoods: list[Neighborhood]
    usual_reach: np.ndarray
    sizes: np.ndarray
    tests: list[BiasTest]  # by output
    tail: float  # the chance on one side of an interval, corrected for every test made
    sure_score: float  # how many standard errors make an error ratio sure
    tolerance: float | None
    n_kept: int

    @property
    def _n_tests(self) -> int:
        return len(self.neighborhoods) * len(self.sizes) * len(self.tests)

    @property
    def _n_reached(self) -> int:
        return reach_count(len(self.evidence.weights))

    @property
    def _n_searched(self) -> int:
        return max(int(self.sizes[-1]), self._n_reached)

    def run(self, runner: Runner) -> Judged:
        findings = np.zeros((len(self.rows), len(self.tests)), FINDING)
        positions = np.empty((*findings.shape, self.n_kept), dtype=np.int32)
        distances = np.empty(positions.shape, dtype=np.float32)
        blocks = self.neighborhoods[0].search.blocks(self.rows, self._n_searched)
        for block, part in zip(blocks, runner.map(self._judge, blocks), strict=True):
            findings[block], positions[block] = part.findings, part.positions
            distances[block] = part.distances
        return Judged(findings, positions, distances)

    @np.errstate(all="ignore")
    def _judge(self, block: np.ndarray) -> Judged:
        values, own = self.rows[block], block if self.rows_are_data else None
        found = [hood.search.find(values, self._n_searched, own) for hood in self.neighborhoods]
        sums = np.stack([self.evidence.sums(near, self.sizes) for near, _ in found], axis=2)
        findings = np.zeros((len(block), len(self.tests)), FINDING)
        positions = np.empty((*findings.shape, self._n_searched), dtype=np.int32)
        distances = np.empty((*findings.shape, self.n_kept), dtype=np.float32)
        for output, finding in enumerate(findings.T):
            self._test(finding, sums[:, :, :, output], output)
            for hood, (near, far) in enumerate(found):
                here = np.flatnonzero(finding["neighborhood"] == hood)
                positions[here, output] = near[here]
                distances[here, output] = far[here, : self.n_kept]
            self._compare(finding, positions[:, output], output)
        self._place(findings, values, *found[0])
        return Judged(findings, positions[..., : self.n_kept], distances)

    @np.errstate(all="ignore")
    def by_size(self, positions: np.ndarray) -> np.ndarray:
        """For one row's `(outputs, neighbors)`: the bias and its limits, `(outputs, 3, sizes)`."""
        sums = self.evidence.sums(positions.astype(np.intp), self.sizes)
        steps, outputs = np.arange(len(self.sizes)), range(len(self.tests))
        return np.array([self._interval(Sums(*sums[:, o, o]), steps, o) for o in outputs])

    def _test(self, finding: np.ndarray, sums: np.ndarray, output: int) -> None:
        """Fill in the bias test. `sums` is `(terms, rows, neighborhoods, sizes)`."""
        everyone, n_sizes = np.arange(len(finding)), len(self.sizes)
        tails = np.fmin(self.tests[output].tail(Sums(*sums), np.arange(n_sizes)), 1)
        # Backwards, so that of tails too small to tell apart the larger size is taken.
        least = tails[0].size - 1 - tails.reshape(len(finding), -1)[:, ::-1].argmin(axis=1)
        hood, step = np.divmod(least, n_sizes)
        is_biased = tails[everyone, hood, step] < self.tail

        verdict = np.where(Sums(*sums).w_r[everyone, hood, step] > 0, Verdict.UNDER, Verdict.OVER)
        rest = np.flatnonzero(~is_biased)
        verdict[rest], hood[rest] = self._without_bias(Sums(*sums[..., -1][:, rest]), output)
        step[rest] = n_sizes - 1

        reported = Sums(*sums[:, everyone, hood, step])
        local = np.sqrt(reported.mean_square)
        expected = self.evidence.expected_error(reported, output)
        finding["verdict"], finding["neighborhood"] = verdict, hood
        finding["n_neighbors"] = self.sizes[step]
        finding["bias"], finding["bias_low"], finding["bias_high"] = self._interval(
            reported, step, output
        )
        finding["p_value"] = np.minimum(2 * self._n_tests * tails[everyone, hood, step], 1)
        finding["local_error"] = local
        finding["error_ratio"] = np.where(local == expected, 1, local / expected)
        finding["tolerance"] = self._tolerance(reported, output)

    def _without_bias(self, sums: Sums, output: int) -> tuple[np.ndarray, np.ndarray]:
        """The verdict from the largest size of each neighborhood, and the one that decides it."""
        _, low, high = self._interval(sums, np.array(len(self.sizes) - 1), output)
        excess = np.nan_to_num(np.maximum(-low, high) - self._tolerance(sums, output), nan=np.inf)
        sure_square = sums.mean_square - self.sure_score * sums.mean_square_error
        is_noisy = sure_square > (_NOISY_RATIO * self.evidence.expected_error(sums, output)) ** 2
        cases = [is_noisy.any(axis=1), (excess <= 0).all(axis=1)]
        return (
            np.select(cases, [Verdict.NOISY, Verdict.FITS], Verdict.INCONCLUSIVE),
            np.select(cases, [is_noisy.argmax(axis=1), 0], excess.argmax(axis=1)),
        )

    def _interval(self, sums: Sums, step: np.ndarray, output: int) -> np.ndarray:
        below, above = self.tests[output].margins(sums, step, self.tail)
        return np.array([sums.bias, sums.bias - below, sums.bias + above])

    def _tolerance(self, sums: Sums, output: int) -> np.ndarray:
        if self.tolerance is not None:
            return np.full(sums.w.shape, self.tolerance)
        tolerance = _TOLERATED_SHARE * self.evidence.expected_error(sums, output)
        if not self.evidence.has_probabilities:
            return tolerance
        risk = sums.w_p / sums.w
        return np.minimum(tolerance, np.minimum(risk, 1 - risk))

    def _compare(self, finding: np.ndarray, positions: np.ndarray, output: int) -> None:
        """Fill in the book's test, on the neighbors that are reported."""
        ranks = self.evidence.ranks[output]
        for size in np.unique(finding["n_neighbors"]):
            here = finding["n_neighbors"] == size
            test = ranks.kolmogorov_smirnov(positions[here, :size])
            finding["ks_statistic"][here], finding["ks_p_value"][here] = test

    def _place(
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
            findings["verdict"][remote] = Verdict.UNCOVERED
