"""Who gives each row its shuffled value. Donors are positions of rows, `(repeats, rows)`."""

import numpy as np


def shuffles(weights: np.ndarray, n_repeats: int, rng: np.random.Generator) -> np.ndarray:
    """Permutations. With unequal weights, each row gives its value in proportion to its weight."""
    n_rows = len(weights)
    donors = np.tile(np.arange(n_rows, dtype=np.int32), (n_repeats, 1))
    if np.ptp(weights):
        ends = np.cumsum(weights) * (n_rows / weights.sum())
        for repeat in donors:
            repeat[:] = np.searchsorted(ends[:-1], np.arange(n_rows) + rng.random(), side="right")
    return rng.permuted(donors, axis=1, out=donors)


def shuffle_in_batches(
    batches: list[np.ndarray], weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One shuffle in which no value leaves its batch, so that the batches stay independent."""
    donors = np.empty((1, len(weights)), dtype=np.int32)
    for batch in batches:
        donors[:, batch] = batch[shuffles(weights[batch], 1, rng)]
    return donors


def draws_in_cells(
    cells: np.ndarray, weights: np.ndarray, n_repeats: int, rng: np.random.Generator
) -> np.ndarray:
    """Another row of the same cell, drawn by weight. A row alone in its cell keeps its value.

    Cells are small, so a plain shuffle would often hand a row its own value.
    """
    order = np.argsort(cells, kind="stable")
    first = np.searchsorted(cells[order], cells[order], side="left")
    last = np.searchsorted(cells[order], cells[order], side="right") - 1
    own = weights[order]
    ends = np.cumsum(own)
    starts = ends - own
    donors = np.empty((n_repeats, len(cells)), dtype=np.int32)
    for repeat in donors:
        spots = starts[first] + rng.random(len(cells)) * (ends[last] - starts[first] - own)
        spots += own * (spots >= starts)
        repeat[order] = order[np.clip(np.searchsorted(ends, spots, side="right"), first, last)]
    return donors
