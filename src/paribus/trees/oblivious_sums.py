"""Oblivious trees' sums for changed rows. The kernels are loaded when they are first needed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from paribus.trees.inputs import Inputs
from paribus.trees.oblivious import ObliviousTrees
from paribus.trees.packets import Points

_FEW_JUMPS = 2


def changed_margins(
    trees: ObliviousTrees, inputs: Inputs, rows: np.ndarray, changes: Sequence[Points]
) -> np.ndarray:
    """`(rows, points, sums)`, for rows and changes as `inputs` prepared them."""
    from paribus.trees.kernels.oblivious import advance, pick

    arrays, n_rows, used = trees.arrays, len(rows), np.flatnonzero(trees.is_used)
    # With all its words 0, a row reaches the first leaf of each tree.
    words, leaves, sums = (
        np.zeros((len(arrays.is_binned), n_rows), np.int32),
        np.zeros((len(arrays.first_leaf) - 1, n_rows), np.uint16),
        np.repeat(arrays.values[:, arrays.first_leaf[:-1]].sum(axis=1)[:, None], n_rows, 1),
    )
    advance(
        arrays, words, leaves, sums, used, _words(trees, inputs, used, rows[:, None, used]), True
    )
    starts = np.cumsum([0, *(change.values.shape[1] for change in changes)])
    margins = np.empty((n_rows, starts[-1], len(trees.base)))
    for (columns, values), start in zip(changes, starts, strict=False):
        steps, picks = _fewest_steps(
            _words(trees, inputs, columns, values), arrays.is_binned[columns].all()
        )
        found = advance(arrays, words.copy(), leaves.copy(), sums.copy(), columns, steps, False)
        pick(found, picks, trees.base, margins, start)
    return margins


def _words(
    trees: ObliviousTrees, inputs: Inputs, columns: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """From values `(rows or 1, points, columns)` to words `(points, columns, rows or 1)`."""
    from paribus.trees.kernels.oblivious import count_below

    by_column = np.ascontiguousarray(values.transpose(2, 1, 0))
    words = np.empty((values.shape[1], len(columns), len(values)), np.int32)
    for k, (column, cells) in enumerate(zip(columns.tolist(), by_column, strict=True)):
        if (borders := trees.borders.get(column)) is None:
            found = inputs.hashed(column, cells.ravel())
        else:
            missing = len(borders) if column in trees.missing_above else 0
            found = count_below(borders, cells.ravel(), missing)
        words[:, k] = found.reshape(cells.shape)
    return words


def _fewest_steps(words: np.ndarray, is_binned: bool) -> tuple[np.ndarray, np.ndarray]:
    """Steps that lead through all the points, and the step of each: `(points, rows or 1)`.

    All the rows can sweep a column's distinct words in order. From one bin to the next few splits
    are crossed, so that is quicker than a few jumps to each row's own points.
    """
    n_points, n_columns, _ = words.shape
    if n_columns == 1 and n_points > _FEW_JUMPS:
        cells = words[:, 0]
        if is_binned:
            is_met = np.bincount(cells.ravel()) > 0
            distinct = np.flatnonzero(is_met).astype(np.int32)
            return distinct[:, None, None], (is_met.cumsum() - 1).take(cells)
        picks, distinct = pd.factorize(cells.ravel())
        if len(distinct) <= n_points:
            return distinct[:, None, None], picks.reshape(cells.shape)
    return words, np.arange(n_points)[:, None]
