"""Testing and measuring the candidates, on rows that the search did not see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from paribus.data.table import Table
from paribus.evaluation.evidence import Evidence
from paribus.methods.weak_spots.candidates import Candidate
from paribus.methods.weak_spots.result import Spot
from paribus.stats.bias import BiasTest
from paribus.stats.local_sums import Sums

# The sizes for which a regression's tails are resampled. A region takes the next one down.
SIZES = np.array([5, 10, 20, 40, 80, 160, 320, 640, 1280])

_FEWEST_ROWS = 5
_HIGH_RATIO, _SURE_RATIO = 1.5, 1.2
_MOST_OVERLAP = 0.5


@dataclass(frozen=True, eq=False)
class Confirmer:
    data: Table
    evidence: Evidence
    tests: Sequence[BiasTest]
    is_tested: np.ndarray  # by row of `data`
    n_candidates: int
    confidence: float

    def confirmed(self, candidates: Sequence[Candidate]) -> list[Spot]:
        """For one output, in the search's order.

        A spot must add to the earlier ones: it is not much the same rows as any, and is clearly
        worse than they already say of its rows.
        """
        spots: list[Spot] = []
        regions: list[np.ndarray] = []
        known_bias, known_ratio = np.zeros(len(self.data)), np.ones(len(self.data))
        for candidate in candidates:
            holds = candidate.rule.holds(self.data.schema.features, self.data.values)
            spot = self._spot(candidate, holds)
            if spot is None or any(_overlap(holds, other) >= _MOST_OVERLAP for other in regions):
                continue
            if spot.is_about_bias:
                least = min(abs(spot.bias_low), abs(spot.bias_high))
                adds = least > _HIGH_RATIO * np.sign(spot.bias) * known_bias[holds].mean()
            else:
                adds = spot.error_ratio >= _HIGH_RATIO * known_ratio[holds].mean()
            if adds:
                spots.append(spot)
                regions.append(holds)
                known_bias[holds], known_ratio[holds] = spot.bias, max(spot.error_ratio, 1)
        return spots

    def _spot(self, candidate: Candidate, holds: np.ndarray) -> Spot | None:
        output, n_tested = candidate.output, (holds & self.is_tested).sum()
        if n_tested < _FEWEST_ROWS:
            return None
        sums, test = self._sums(holds, output), self.tests[output]
        step = np.searchsorted(SIZES, [n_tested], side="right") - 1
        expected = self._expected_square(sums, holds, output)
        ratio = np.sqrt(sums.mean_square / expected)
        if candidate.is_about_bias:
            tail = 2 * test.tail(sums, step)
        else:
            t = (sums.mean_square - _SURE_RATIO**2 * expected) / sums.mean_square_error
            tail = np.where(ratio >= _HIGH_RATIO, stdtr(sums.freedom, -t), 1)
        p_value = tail.item() * self.n_candidates
        if not p_value < 1 - self.confidence:
            return None
        below, above = test.margins(sums, step, (1 - self.confidence) / 2 / self.n_candidates)
        return Spot(
            output=output,
            rule=candidate.rule,
            is_about_bias=candidate.is_about_bias,
            n_rows=int(holds.sum()),
            bias=sums.bias.item(),
            bias_low=(sums.bias - below).item(),
            bias_high=(sums.bias + above).item(),
            error_ratio=ratio.item(),
            p_value=p_value,
        )

    def _expected_square(self, sums: Sums, holds: np.ndarray, output: int) -> np.ndarray:
        """What the probabilities themselves imply, or else the mean square of the other rows."""
        # A tree that predicts only 0 and 1 implies no error at all, which is no yardstick.
        if self.evidence.has_probabilities and sums.w_v > 0:
            return sums.w_v / sums.w
        has_others = (self.is_tested & ~holds).any()
        return (self._sums(~holds, output) if has_others else sums).mean_square

    def _sums(self, holds: np.ndarray, output: int) -> Sums:
        rows = np.flatnonzero(holds & self.is_tested)
        return Sums(*self.evidence.sums(rows[None], np.array([len(rows)]))[:, 0, output])


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Jaccard's index."""
    return (first & second).sum() / (first | second).sum()
