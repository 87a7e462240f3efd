"""Scores of a classifier's decisions. Each is a formula in three shares of the rows per class:
those rightly given the class (hits), those that have it, and those that were given it."""

from collections.abc import Callable

import numpy as np

from paribus.stats.scores.truth import ROUNDING, Scored, Truth

Shares = np.ndarray  # the last axis is the class
OfShares = Callable[[Shares, Shares, Shares], np.ndarray]

_STEP = 1e-30


def of_decisions(formula: OfShares, truth: Truth, predictions: np.ndarray) -> Scored:
    assert truth.classes is not None
    n_sets, n_classes = len(predictions), truth.n_classes
    cells = truth.rule.decide(predictions) + n_classes * truth.classes
    cells += np.arange(n_sets)[:, None] * n_classes**2
    table = np.bincount(cells.ravel(), np.tile(truth.weights, n_sets), n_sets * n_classes**2)
    table = table.reshape(n_sets, n_classes, n_classes)
    shares = np.stack([np.einsum("skk->sk", table), table.sum(axis=2), table.sum(axis=1)])
    # The imaginary part after a tiny imaginary step is the exact slope along each share.
    steps = _STEP * 1j * np.eye(3 * n_classes).reshape(3, n_classes, 3, 1, n_classes)
    slopes = formula(*np.moveaxis(shares + steps, 2, 0)).imag / _STEP
    hit, actual, given = slopes.transpose(0, 2, 1)
    influence = actual[:, :, None] + given[:, None, :] + hit[:, :, None] * np.eye(n_classes)
    return formula(*shares), influence.take(cells)


def of_target_class(per_class: OfShares, truth: Truth, predictions: np.ndarray) -> Scored:
    return of_decisions(lambda *shares: per_class(*shares)[..., truth.target], truth, predictions)


def macro(per_class: OfShares, hits: Shares, actual: Shares, given: Shares) -> np.ndarray:
    return np.mean(per_class(hits, actual, given), axis=-1, where=(actual + given).real > 0)


def by_size(per_class: OfShares, hits: Shares, actual: Shares, given: Shares) -> np.ndarray:
    return (per_class(hits, actual, given) * actual).sum(axis=-1)


def accuracy(hits: Shares, actual: Shares, given: Shares) -> np.ndarray:
    return hits.sum(axis=-1)


def balanced_accuracy(hits: Shares, actual: Shares, given: Shares) -> np.ndarray:
    return np.mean(_ratio(hits, actual), axis=-1, where=actual.real > 0)


def matthews(hits: Shares, actual: Shares, given: Shares) -> np.ndarray:
    total = actual.sum(axis=-1)
    agreement = hits.sum(axis=-1) * total - (actual * given).sum(axis=-1)
    spreads = (total**2 - (actual**2).sum(axis=-1)) * (total**2 - (given**2).sum(axis=-1))
    return _ratio(agreement, np.sqrt(np.where(spreads.real > ROUNDING, spreads, 0)))


def precision(hits: Shares, actual: Shares, given: Shares) -> np.ndarray:
    return _ratio(hits, given)


def recall(hits: Shares, actual: Shares, given: Shares) -> np.ndarray:
    return _ratio(hits, actual)


def f1(hits: Shares, actual: Shares, given: Shares) -> np.ndarray:
    return _ratio(2 * hits, actual + given)


def jaccard(hits: Shares, actual: Shares, given: Shares) -> np.ndarray:
    return _ratio(hits, actual + given - hits)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros_like(part), where=whole.real > 0)
