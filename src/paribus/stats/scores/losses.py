"""Scores of how far the predictions lie from the outcomes."""

import numpy as np
from scipy.special import xlogy

from paribus.stats.scores.truth import ROUNDING, Scored, Truth


def squared_error(truth: Truth, predictions: np.ndarray) -> Scored:
    """Summed over the outputs, which makes it the Brier score of a classifier."""
    residuals = predictions - truth.values
    return _mean(-np.einsum("sor,sor->sr", residuals, residuals), truth)


def root_squared_error(truth: Truth, predictions: np.ndarray) -> Scored:
    scores, influence = squared_error(truth, predictions)
    roots = np.sqrt(-scores)
    return -roots, influence / np.where(roots > 0, 2 * roots, 1)[:, None]


def r2(truth: Truth, predictions: np.ndarray) -> Scored:
    spread = (truth.values[0] - truth.values[0] @ truth.weights) ** 2
    variance = spread @ truth.weights
    scores, influence = squared_error(truth, predictions)
    influence -= (scores / variance)[:, None] * spread
    return 1 + scores / variance, influence / variance


def explained_variance(truth: Truth, predictions: np.ndarray) -> Scored:
    bias = (truth.values - predictions) @ truth.weights
    return r2(truth, predictions + bias[:, :, None])


def absolute_error(truth: Truth, predictions: np.ndarray) -> Scored:
    return _mean(-np.abs(predictions[:, 0] - truth.values), truth)


def relative_error(truth: Truth, predictions: np.ndarray) -> Scored:
    sizes = np.maximum(np.abs(truth.values), np.finfo(float).eps)
    return _mean(-np.abs(predictions[:, 0] - truth.values) / sizes, truth)


def median_error(truth: Truth, predictions: np.ndarray) -> Scored:
    """The influence needs the errors' density at the median, taken from two quantiles near it."""
    errors = np.abs(predictions[:, 0] - truth.values)
    reach = min(0.49, float(np.sqrt(truth.weights @ truth.weights)))
    shares = 0.5 + np.array([-reach, -ROUNDING, ROUNDING, reach])
    low, below, above, high = np.quantile(
        errors, shares, axis=1, weights=truth.weights, method="inverted_cdf"
    )
    medians = (below + above) / 2
    return -medians, np.sign(medians[:, None] - errors) * ((high - low) / (4 * reach))[:, None]


def log_loss(truth: Truth, predictions: np.ndarray) -> Scored:
    likelihood = np.einsum("sor,or->sr", predictions, truth.values)
    if len(truth.values) == 1:
        likelihood += (1 - predictions[:, 0]) * (1 - truth.values)
    smallest = np.finfo(float).eps
    likelihood[likelihood < (smallest if truth.is_saturated else ROUNDING)] = smallest
    return _mean(np.log(np.minimum(likelihood, 1)), truth)


def _mean(terms: np.ndarray, truth: Truth) -> Scored:
    return np.einsum("sr,r->s", terms, truth.weights), terms


def pinball_loss(truth: Truth, predictions: np.ndarray) -> Scored:
    residuals, level = truth.values - predictions[:, 0], truth.level or 0.5
    return _mean(-np.maximum(level * residuals, (level - 1) * residuals), truth)


def coverage(truth: Truth, predictions: np.ndarray) -> Scored:
    return _mean(1.0 * (truth.values <= predictions[:, 0]), truth)


def deviance(power: float, truth: Truth, predictions: np.ndarray) -> Scored:
    """Tweedie's, for a power from 1 (Poisson) to 2 (gamma)."""
    y, mean = truth.values, np.maximum(predictions[:, 0], np.finfo(float).tiny ** 0.25)
    if power == 1:
        halves = xlogy(y, y / mean) - y + mean
    elif power == 2:
        halves = np.log(mean / y) + y / mean - 1
    else:
        a, b = 1 - power, 2 - power
        halves = y**b / (a * b) - y * mean**a / a + mean**b / b
    return _mean(-2 * halves, truth)


def observed_over_expected(truth: Truth, predictions: np.ndarray) -> Scored:
    outcomes, predicted = truth.values[truth.target_output], predictions[:, truth.target_output]
    expected = predicted @ truth.weights
    ratio = outcomes @ truth.weights / expected
    return ratio, (outcomes - ratio[:, None] * predicted) / expected[:, None]
