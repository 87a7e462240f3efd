"""Is the mean residual of some rows zero? A p-value, and an interval that agrees with it.

Each test takes the widest of a few tails, since each tail alone fails somewhere. `tail` is the
chance that is left on one side of an interval.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import betainc, betaincinv, gammaincc, gammainccinv, ndtr, ndtri, stdtr, stdtrit

from paribus.stats.inference import Design
from paribus.stats.local_sums import LocalTerms, Sums

Margins = tuple[np.ndarray, np.ndarray]

_SCORES = np.array([0, 0.5, 1, 1.5, 2, 2.4, 2.8])
_FAR_SCORE = 40
_RESAMPLED_CELLS = 5_000_000
_CELLS_AT_ONCE = 250_000
_TINY = 1e-12
_OFTEN = 0.2
_FEW_CLUSTERS, _MANY_CLUSTERS = (3, 5, 7, 10, 14, 20, 40, 80, 160), 320


class BiasTest(Protocol):
    def tail(self, sums: Sums) -> np.ndarray:
        """The chance, if the model is right, of a bias this far out on the side where it lies."""

    def margins(self, sums: Sums, tail: float) -> Margins:
        """How far the interval reaches below the bias, and above it."""


@dataclass(frozen=True)
class EventTest:
    """For probabilities: the count of events against a binomial, and Student's test.

    Student's alone raises false alarms for a rare outcome. The count alone makes one error fatal
    for a model that predicts 0 or 1. A third bound allows for events too rare to have been seen.
    """

    def tail(self, sums: Sums) -> np.ndarray:
        is_up = sums.bias > 0
        count, trials, chance, _ = _matched_binomial(sums)
        count, chance = np.where(is_up, count, trials - count), np.where(is_up, chance, 1 - chance)
        count = np.clip(count, _TINY, trials + 1 - 1e-6)
        binomial = betainc(count, trials - count + 1, chance)
        seen = np.where(is_up, _event_share(sums), 1 - _event_share(sums))
        unseen = np.clip(1 - np.abs(sums.bias) / (seen + _TINY), 0, 1) ** sums.n_effective
        return np.maximum(np.maximum(binomial, unseen), _student_tail(sums))

    def margins(self, sums: Sums, tail: float) -> Margins:
        count, trials, _, unit = _matched_binomial(sums)
        student, seen = _student_margin(sums, tail), _event_share(sums)
        unseen = 1 - tail ** (1 / sums.n_effective)
        below = np.maximum(unit * _count_margin(count, trials, tail), seen * unseen)
        above = np.maximum(unit * _count_margin(trials - count, trials, tail), (1 - seen) * unseen)
        return np.maximum(below, student), np.maximum(above, student)


@dataclass(frozen=True, eq=False)
class MeanTest:
    """For numbers: a t statistic against Student's tails and against resampled ones.

    `quantiles[size, side]` holds how far the resampled statistic goes below zero, and above it,
    as often as a normal variable passes each of `_SCORES`. A sum takes the next size down.
    """

    sizes: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def of(cls, residuals: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> "MeanTest":
        """Draw neighborhoods at random from the centered residuals of all the rows."""
        centered = (residuals - np.average(residuals, weights=weights))[:, None]
        terms = LocalTerms.of(Design(weights), centered, centered)
        n_runs = np.clip(_RESAMPLED_CELLS // sizes[-1], 1000, 20_000)
        shape = (max(1, _CELLS_AT_ONCE // sizes[-1]), sizes[-1])
        rng, statistics = np.random.default_rng(0), []
        for _ in range(0, n_runs, shape[0]):
            sums = Sums(*terms.sums(rng.integers(len(weights), size=shape), sizes))
            with np.errstate(all="ignore"):
                statistics.append(np.clip(_t(sums)[:n_runs, 0], -1e6, 1e6))
        t = np.concatenate(statistics)
        sides = [np.quantile(sign * t, ndtr(_SCORES), axis=0).T for sign in (-1, 1)]
        quantiles = np.maximum(np.stack(sides, axis=1), _SCORES)
        quantiles[..., 0] = 0
        far = quantiles[..., -1:] * _FAR_SCORE / _SCORES[-1]
        return cls(sizes, np.concatenate([quantiles, far], axis=-1))

    def tail(self, sums: Sums) -> np.ndarray:
        t, size = _t(sums), self._size(sums)
        scores, grid = np.empty(t.shape), np.append(_SCORES, _FAR_SCORE)
        for position, side in np.ndindex(self.quantiles.shape[:2]):
            here = (size == position) & ((t > 0) == side)
            scores[here] = np.interp(np.abs(t[here]), self.quantiles[position, side], grid)
        return np.maximum(ndtr(-scores), _student_tail(sums))

    def margins(self, sums: Sums, tail: float) -> Margins:
        grid = np.append(_SCORES, _FAR_SCORE)
        critical = np.array([[np.interp(-ndtri(tail), grid, q) for q in s] for s in self.quantiles])
        student, error = _student_margin(sums, tail), sums.standard_error
        # A statistic that often comes out high puts the truth far below the estimate.
        above, below = np.moveaxis(critical[self._size(sums)], -1, 0) * error
        return np.maximum(below, student), np.maximum(above, student)

    def _size(self, sums: Sums) -> np.ndarray:
        return np.maximum(np.searchsorted(self.sizes, sums.n, side="right") - 1, 0)


@dataclass(frozen=True, eq=False)
class AmountTest:
    """For an outcome that is often at its floor, as claims and counts are often zero.

    Neighbors who all happen to be at the floor have residuals that barely vary, which fools a t
    statistic. So a shortfall must also be unlikely as a Poisson count of events of typical size.
    """

    mean_test: MeanTest
    floor: float
    event: float  # the variance of a weighted total of outcomes, for each unit above the floor

    def tail(self, sums: Sums) -> np.ndarray:
        expected = np.maximum(sums.w_p - self.floor * sums.w, 0) / self.event
        shortfall = np.where(sums.bias < 0, gammaincc(self._count(sums) + 1, expected), 0)
        return np.maximum(shortfall, self.mean_test.tail(sums))

    def margins(self, sums: Sums, tail: float) -> Margins:
        below, above = self.mean_test.margins(sums, tail)
        count = self._count(sums)
        return below, np.maximum(
            above, (gammainccinv(count + 1, tail) - count) * self.event / sums.w
        )

    def _count(self, sums: Sums) -> np.ndarray:
        return np.maximum(sums.w_p + sums.w_r - self.floor * sums.w, 0) / self.event


def number_test(
    outcomes: np.ndarray, residuals: np.ndarray, design: Design, sizes: np.ndarray
) -> BiasTest:
    """The test for a regression, from its rows of positive weight."""
    if design.clusters is not None:  # a neighborhood has fewer clusters than rows
        sizes = np.union1d(_FEW_CLUSTERS, sizes[sizes <= _MANY_CLUSTERS])
    test, floor = MeanTest.of(residuals, design.weights, sizes), outcomes.min()
    if not _OFTEN <= np.mean(outcomes == floor) < 1 or not residuals.any():
        return test
    # The residuals of a model that is far off say more of it than of the events' size.
    squares = min(design.square_weights @ x**2 for x in (residuals, outcomes - floor))
    return AmountTest(test, floor, squares / (design.weights @ (outcomes - floor)))


def _t(sums: Sums) -> np.ndarray:
    return np.nan_to_num(sums.bias / sums.standard_error, posinf=np.inf, neginf=-np.inf)


def _student_tail(sums: Sums) -> np.ndarray:
    return stdtr(sums.freedom, -np.abs(_t(sums)))


def _student_margin(sums: Sums, tail: float) -> np.ndarray:
    freedom, inverse = np.unique(sums.freedom, return_inverse=True)
    return -stdtrit(freedom, tail)[inverse] * sums.standard_error


def _event_share(sums: Sums) -> np.ndarray:
    return np.clip((sums.w_p + sums.w_r) / sums.w, 0, 1)


def _matched_binomial(sums: Sums) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The binomial with the mean, variance and skew of the weighted count of events.

    It is exact for equal predictions and weights. Returns the observed count on its scale, its
    trials and chance, and the bias that one more event makes.
    """
    is_random = sums.wcc_v > 0
    event = np.where(is_random, sums.wcc_v / sums.wc_v, sums.wc / sums.w)
    chance = np.clip(np.where(is_random, sums.wcc_vp / sums.wcc_v, 0.5), _TINY, 1 - _TINY)
    trials = sums.wc_v / (event**2 * chance * (1 - chance))
    return trials * chance + sums.w_r / event, trials, chance, event / sums.w


def _count_margin(count: np.ndarray, trials: np.ndarray, tail: float) -> np.ndarray:
    """How far Clopper and Pearson's lower limit lies below a count."""
    count = np.clip(count, _TINY, trials + 1 - 1e-6)
    return count - trials * betaincinv(count, trials - count + 1, tail)
