"""95% intervals for a score, and for its fall under shuffling."""

from dataclasses import dataclass

import numpy as np

from paribus.stats.scores import Score

_UPPER_TAIL = 0.975


def effective_rows(weights: np.ndarray) -> float:
    """How many rows of equal weight would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def margin(variance: np.ndarray | float, n_independent: float) -> np.ndarray:
    """Half the width of Student's interval."""
    from scipy.special import stdtrit

    return stdtrit(max(1, n_independent - 1), _UPPER_TAIL) * np.sqrt(variance)


def score_interval(
    score: Score, value: float, influence: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Wilson's interval for a share; for an error, one that is symmetric in its logarithm."""
    terms = weights * (influence - influence @ weights)
    n_rows = effective_rows(weights)
    if not score.is_share:
        error = score.best - value
        factor = np.exp(margin(terms @ terms, n_rows) / error) if error > 0 else 1
        return score.best - error * factor, score.best - error / factor
    spread = value * (1 - value)
    per_trial = (
        terms @ terms / spread if min(spread, terms @ terms * n_rows) > 1e-12 else 1 / n_rows
    )
    pull = float(margin(per_trial, n_rows)) ** 2
    center, reach = value + pull / 2, np.sqrt(pull * max(spread, 0) + pull**2 / 4)
    return min(value, (center - reach) / (1 + pull)), max(value, (center + reach) / (1 + pull))


@dataclass(eq=False)
class PairedInfluence:
    """The variance of a mean over pairs of a changed row and its donor.

    A row's total takes in every pair that it is part of, in either role. The squares of the totals
    then count each pair's own square twice, so it is taken off once.
    """

    totals: np.ndarray
    squares: float = 0.0
    n_repeats: int = 0

    def add(self, influence: np.ndarray, donors: np.ndarray, weights: np.ndarray) -> None:
        """Take in some shuffles, `(repeats, rows)`. `influence` is overwritten."""
        influence -= np.einsum("sr,r->s", influence, weights)[:, None]
        influence *= weights
        self.totals += influence.sum(axis=0)
        self.totals += np.bincount(donors.ravel(), influence.ravel(), len(weights))
        self.squares += np.einsum("sr,sr->", influence, influence)
        self.n_repeats += len(influence)

    def variance(self) -> float:
        return _less(self.totals @ self.totals, self.squares) / self.n_repeats**2


def batch_variance(batch_falls: np.ndarray, falls: np.ndarray) -> float:
    """The variance of the mean of `falls`, from one shuffle of each of some independent batches.

    The batches carry the noise of one shuffle, most of which the mean of many does not.
    """
    return _less(batch_falls.var(ddof=1) / len(batch_falls), falls.var())


def _less(variance: float, counted_in_excess: float) -> float:
    """Both are estimates, so the difference is not trusted below half."""
    return float(max(variance - counted_in_excess, variance / 2))
