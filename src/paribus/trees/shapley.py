"""Exact interventional Shapley values of an ensemble's sums, cut into short blocks.

The values are linear in the trees and in the background, so a block is some rows, some of the
background and some trees. Shallow trees cost rows + background, and deep ones rows * background.
"""

from functools import partial
from itertools import pairwise, product

import numpy as np

from paribus._runtime.blocks import Runner, row_blocks
from paribus.trees.ensemble import Ensemble
from paribus.trees.kernels.treeshap import (
    MOST_GROUPED_SLOTS,
    Attributions,
    Path,
    RowSet,
    add_trees,
    leaf_depths,
)

_BLOCK_NANOSECONDS = 1e8
_BLOCK_CELLS = 4_000_000
_CACHED_ROWS = 2048


def tree_shapley(
    ensemble: Ensemble,
    owners: np.ndarray,
    n_features: int,
    rows: np.ndarray,
    background: np.ndarray,
    weights: np.ndarray,
    runner: Runner,
) -> np.ndarray:
    """`(rows, features, sums)`, for prepared rows. Column `c` belongs to feature `owners[c]`."""
    totals = np.zeros((n_features, ensemble.n_sums, len(rows)))
    depths = leaf_depths(ensemble.nodes, ensemble.starts)
    depth = int(depths.max())
    if depth:
        blocks = _blocks(ensemble, depths, n_features, len(rows), len(background))
        shares = weights / weights.sum()
        work = partial(_block, ensemble, owners, n_features, depth, rows, background, shares)
        for (some_rows, _, _), part in zip(blocks, runner.map(work, blocks), strict=True):
            totals[:, :, some_rows] += part
    return totals.transpose(2, 0, 1)


def _block(
    ensemble: Ensemble,
    owners: np.ndarray,
    n_features: int,
    depth: int,
    rows: np.ndarray,
    background: np.ndarray,
    weights: np.ndarray,
    block: tuple[slice, slice, slice],
) -> np.ndarray:
    rows, background, weights = rows[block[0]], background[block[1]], weights[block[1]]
    n_slots, trees = min(depth, n_features), block[2]
    ours, theirs = (RowSet.of(side, depth + 1, -(-n_slots // 64)) for side in (rows, background))
    attributions = Attributions.of(len(rows), weights, n_slots, ensemble.values.shape[1])
    totals = np.zeros((n_features, ensemble.n_sums, len(rows)))
    add_trees(
        ensemble.nodes, ensemble.values, ensemble.sets, ensemble.starts[:-1][trees],
        ensemble.first_sum[trees], owners, Path.of(depth + 1, n_features),
        ours, theirs, attributions, totals,
    )  # fmt: skip
    return totals


def _blocks(
    ensemble: Ensemble, depths: np.ndarray, n_features: int, n_rows: int, n_background: int
) -> list[tuple[slice, slice, slice]]:
    n_levels = int(depths.max()) + 1
    n_slots = min(n_levels, n_features)
    cells_per_row = (
        ensemble.inputs.n_columns
        + ensemble.n_sums * (n_features + n_slots)
        + n_levels * (2 + n_slots // 64)
    )
    most = min(max(_CACHED_ROWS, min(n_rows, n_background)), _BLOCK_CELLS // cells_per_row + 1)
    sizes = [min(n_rows, most), min(n_background, most)]
    n_leaves = np.array(
        [np.bincount(depths[a:b], minlength=n_levels) for a, b in pairwise(ensemble.starts)]
    )
    while True:
        costs = n_leaves @ _leaf_nanoseconds(n_levels, n_features, *sizes)
        if costs.max() <= _BLOCK_NANOSECONDS or max(sizes) <= 64:
            break
        sizes[int(sizes[1] >= sizes[0])] //= 2
    trees = row_blocks(ensemble.n_trees, int(_BLOCK_NANOSECONDS / costs.mean()))
    return list(product(row_blocks(n_rows, sizes[0]), row_blocks(n_background, sizes[1]), trees))


def _leaf_nanoseconds(n_levels: int, n_features: int, n_rows: int, n_background: int) -> np.ndarray:
    """Roughly what a leaf costs at each depth: a pass over each side, and the patterns crossed."""
    depth = np.arange(n_levels)
    n_slots = np.minimum(depth, n_features)
    n_patterns = np.where(n_slots > MOST_GROUPED_SLOTS, np.inf, 2.0 ** np.minimum(n_slots, 64))
    n_pairs = np.minimum(n_rows, n_patterns) * np.minimum(n_background, n_patterns)
    return (depth > 0) * (200 + 2 * (n_rows + n_background) + n_pairs * (0.1 + 3 * 0.75**n_slots))
