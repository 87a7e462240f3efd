"""Exact Shapley values of any model, from the worth of every set of features."""

from math import comb

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.engines.interface import Change, Engine

_MOST_FEATURES = 12
_MOST_PREDICTIONS_PER_ROW = 2**21
_POINTS_AT_ONCE = 2**15


def is_enumerable(n_features: int, n_background: int) -> bool:
    return n_features <= _MOST_FEATURES and n_background << n_features <= _MOST_PREDICTIONS_PER_ROW


def enumerated(
    engine: Engine, rows: np.ndarray, background: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values `(rows, features, outputs)`, and the background's mean prediction."""
    n_features = rows.shape[1]
    numbers = np.arange(2**n_features)  # a set's number has a bit for each of its features
    has = (numbers[:, None] >> np.arange(n_features)) & 1 == 1
    sets = [tuple(np.flatnonzero(members).tolist()) for members in has[1:]]
    by_size = np.array([1 / (n_features * comb(n_features - 1, k)) for k in range(n_features)])
    means = np.average(engine.predict(background), axis=0, weights=weights)

    values = np.empty((*rows.shape, len(means)))
    for block in engine.runner.each(row_blocks(len(rows), _POINTS_AT_ONCE // len(sets))):
        changes = [Change(fixed, rows[None, block][:, :, fixed]) for fixed in sets]
        averages = engine.average(background, weights, changes)
        worths = np.stack([np.broadcast_to(means, averages[0].shape), *averages])
        for feature in range(n_features):
            before = numbers[~has[:, feature]]
            added = worths[before + 2**feature] - worths[before]
            added[abs(added) < 1e-13 * abs(worths[before])] = 0  # only the means' rounding
            values[block, feature] = np.tensordot(by_size[has[before].sum(axis=1)], added, 1)
    return values, means
