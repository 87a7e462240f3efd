"""Rows that are copies of one another, and so are one piece of evidence and not several."""

import numpy as np

_MANY_VALUES = 20
_MANY_ROWS = 100


def copy_weights(fingerprints: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the total weight of itself and its copies.

    `fingerprints` is equal for rows with equal features. Such rows often share a class, or a
    common number like zero, by chance. They count as copies only where chance cannot explain it:
    the outcome is one that few other rows have, or equal features almost never differ in outcome.
    """
    _, cells = np.unique(fingerprints, return_inverse=True)
    n_cells = int(cells.max()) + 1
    if n_cells == len(cells):
        return weights
    values, codes = np.unique(outcomes, return_inverse=True)
    kinds, kind_of_row = np.unique(cells * len(values) + codes, return_inverse=True)
    together = np.bincount(kind_of_row, weights)[kind_of_row]

    shuffled = cells * len(values) + np.random.default_rng(0).permutation(codes)
    n_splits, n_chance_splits = len(kinds) - n_cells, len(np.unique(shuffled)) - n_cells
    if n_cells >= _MANY_ROWS and n_splits + 1 <= n_chance_splits / 10:
        return together
    if len(values) <= _MANY_VALUES:
        return weights
    is_rare = np.bincount(kinds % len(values)) <= max(1, len(kinds) / 100)
    return np.where(is_rare[codes], together, weights)
