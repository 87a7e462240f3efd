"""Harrell's concordance index (1982), in n log n steps."""

import numpy as np

from paribus.stats.scores.truth import Scored, Truth


def concordance(truth: Truth, predictions: np.ndarray) -> Scored:
    """Of the pairs whose order is known, the share that is predicted in it. A tie counts half.

    A censored time is known to be later than any event up to it, and earlier than nothing.
    """
    values, weights = truth.values[0], truth.weights
    is_censored = truth.has_censoring & (values < 0)
    times = 2 * _ranks(np.abs(values) if truth.has_censoring else values) + is_censored
    of_events = weights * ~is_censored

    def agreeing(predicted: np.ndarray) -> np.ndarray:
        """For each row, the weight of those with which it makes a rightly ordered pair."""
        ranks = _ranks(predicted)
        later = _weight_dominated(-times, ranks.max() - ranks, weights)
        return _weight_dominated(times, ranks, of_events) + later * ~is_censored

    comparable = 2 * agreeing(np.zeros(len(values)))
    total = comparable @ weights or np.nan
    pairs = np.array([agreeing(-row if truth.is_reversed else row) for row in predictions[:, 0]])
    scores = pairs @ weights / total
    return scores, 2 * (pairs - scores[:, None] * comparable) / total


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _weight_dominated(times: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the weight of the earlier ones of lower rank, and half of those of its own.

    As in a wavelet matrix, each bit of the rank narrows a range of rows that agree so far.
    """
    order = np.argsort(times)
    low, high = np.zeros(len(times), np.intp), np.searchsorted(times[order], times)
    found = np.zeros(len(times))
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_set = (ranks >> bit & 1).astype(bool)
        is_clear = ~is_set[order]
        counts, masses = _sums(is_clear), _sums(weights[order] * is_clear)
        found += is_set * (masses[high] - masses[low])
        low, high = (np.where(is_set, counts[-1] + i - counts[i], counts[i]) for i in (low, high))
        order = np.concatenate([order[is_clear], order[~is_clear]])
    masses = _sums(weights[order])
    return found + (masses[high] - masses[low]) / 2


def _sums(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(values)])
