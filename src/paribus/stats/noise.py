"""How large the residuals of a right regression would be, and those that no noise explains."""

import numpy as np

from paribus.stats.segments import Segments

_BINS, _BIN_ROWS = 10, 30
_LEAST_POWER = 0.3  # under this, the noise is taken to be even
_SURE_GAIN = 20  # in twice the log-likelihood, were the noise normal
_WILD_GAP, _WILD_SIZE = 3, 8
_MOST_WILD_SHARE, _LEAST_ORDINARY = 0.002, 20


def relative_variances(
    outcomes: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each row's variance, up to a factor: Tweedie's `prediction ** power`, perhaps over weight.

    It is even for an outcome that can be negative. For a count or an amount, the power between
    0 and 2 and the part of the weights are those that the residuals bear out.
    """
    even, counted = np.ones(len(outcomes)), np.flatnonzero(weights)
    y, p, w = outcomes[counted], predictions[counted], weights[counted]
    if y.min() < 0 or p.mean() <= 0 or len(y) < 3 * _BIN_ROWS:
        return even
    # A straight line can predict less than nothing.
    means = np.maximum(predictions / p.mean(), 1e-3 if p.min() > 0 else 0.1)
    bins = Segments.by_quantile(p, min(_BINS, len(y) // _BIN_ROWS)).filled()
    squares, best, least = (y - p) ** 2, even, np.inf
    for per_weight in (even, w.mean() / np.where(weights > 0, weights, 1))[: 1 + bool(np.ptp(w))]:
        power = _power(squares / per_weight[counted], means[counted], bins)
        variances = per_weight * means**power
        ratios = squares / variances[counted]
        loss = len(y) * np.log(ratios.mean() or 1) + np.log(variances[counted]).sum()
        if loss < least - _SURE_GAIN:
            best, least = variances, loss
    return best


def _power(squares: np.ndarray, means: np.ndarray, bins: np.ndarray) -> float:
    """Taylor's law, as the median slope between two bins, which one noisy region cannot set."""
    mean, variance = (np.bincount(bins, x) / np.bincount(bins) for x in (means, squares))
    x, y = np.log(mean[variance > 0]), np.log(variance[variance > 0])
    low, high = np.nonzero(x[:, None] < x - 1e-9)
    power = np.median((y[high] - y[low]) / (x[high] - x[low])) if len(low) else 0
    return float(min(power, 2)) if power >= _LEAST_POWER else 0.0


def wild_rows(residuals: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """The positions of a few residuals that lie far beyond all the rest, the largest first.

    The tail of real noise has no such gap. Nor is one of a handful of claims wild.
    """
    most = max(3, int(_MOST_WILD_SHARE * len(residuals)))
    if np.count_nonzero(outcomes != np.median(outcomes)) < most + _LEAST_ORDINARY:
        return np.empty(0, np.intp)
    sizes = np.abs(residuals - np.median(residuals))
    top = np.argpartition(-sizes, most)[: most + 1]
    top = top[np.argsort(-sizes[top], kind="stable")]
    typical = np.sqrt(np.mean(np.delete(sizes, top) ** 2))
    is_gap = sizes[top[:-1]] > np.maximum(_WILD_GAP * sizes[top[1:]], _WILD_SIZE * typical)
    has_noise = typical > 1e-9 * np.abs(outcomes).mean()
    return top[: np.flatnonzero(is_gap).max(initial=-1) + 1 if has_noise else 0]
