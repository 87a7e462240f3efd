"""Exact interventional Shapley values of an ensemble's sums, cut into short blocks.

The values are linear in the trees and in the background, so a block is some rows, some of the
background and some trees. Grouped by pattern, shallow trees cost rows + background. Deep ones cost
rows * background however it is done, and are walked by pairs.
"""

from functools import partial
from itertools import pairwise, product

import numpy as np

from paribus._runtime.blocks import Runner, row_blocks
from paribus.trees.ensemble import Ensemble
from paribus.trees.kernels.pair_shap import MOST_PAIRED_SLOTS, add_pairs
from paribus.trees.kernels.simd import CHUNK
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
_CACHED_PAIRS, _PAIRED_ROWS = 16_384, 64
_LEAST_PAIRED_LEAVES = 128
_PAIR_NANOSECONDS = 8  # for each leaf that a pair reaches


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
        by_pairs, blocks = _plan(ensemble, depths, n_features, len(rows), len(background))
        shares = weights / weights.sum()
        compute = _by_pairs if by_pairs else _by_patterns
        work = partial(compute, ensemble, owners, n_features, depth, rows, background, shares)
        for (some_rows, _, _), part in zip(blocks, runner.map(work, blocks), strict=True):
            totals[:, :, some_rows] += part
    return totals.transpose(2, 0, 1)


def _by_patterns(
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


def _by_pairs(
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
    pairs = np.add.outer(np.arange(len(background)) << 32, np.arange(len(rows))).ravel()
    trees = ensemble.trees._replace(
        starts=ensemble.starts[block[2]], first_sum=ensemble.first_sum[block[2]]
    )
    n_slots, width = min(depth, n_features), ensemble.values.shape[1]
    totals = np.zeros((n_features, ensemble.n_sums, len(rows)))
    lists = np.zeros((3, (depth + 2) * (len(pairs) + CHUNK)), np.int64)
    add_pairs(
        trees, owners, Path.of(depth + 1, n_features),
        np.ascontiguousarray(rows.T), np.ascontiguousarray(background.T), pairs,
        lists, np.empty((depth, 2, 2), np.int64),
        Attributions.of(len(rows), weights, n_slots, width), totals,
    )  # fmt: skip
    return totals


def _plan(
    ensemble: Ensemble, depths: np.ndarray, n_features: int, n_rows: int, n_background: int
) -> tuple[bool, list[tuple[slice, slice, slice]]]:
    """Whether to go by pairs, and the blocks."""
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
    # A pair goes on to a given child unless both its rows go the other way.
    per_pair = _PAIR_NANOSECONDS * n_leaves[:, 1:] @ 0.75 ** np.arange(1, n_levels)
    is_suited = n_slots <= MOST_PAIRED_SLOTS and ensemble.mean_leaves >= _LEAST_PAIRED_LEAVES
    by_pairs = is_suited and per_pair.sum() * sizes[0] * sizes[1] < costs.sum()
    if by_pairs:
        some = min(sizes[0], _PAIRED_ROWS)
        sizes = [some, min(n_background, most, _CACHED_PAIRS // some)]
        costs = per_pair * sizes[0] * sizes[1] + 50 * n_leaves.sum(axis=1)
    trees = row_blocks(ensemble.n_trees, int(_BLOCK_NANOSECONDS / costs.mean()))
    rows, background = row_blocks(n_rows, sizes[0]), row_blocks(n_background, sizes[1])
    return bool(by_pairs), list(product(rows, background, trees))


def _leaf_nanoseconds(n_levels: int, n_features: int, n_rows: int, n_background: int) -> np.ndarray:
    """Roughly what a leaf costs at each depth: a pass over each side, and the patterns crossed."""
    depth = np.arange(n_levels)
    n_slots = np.minimum(depth, n_features)
    n_patterns = np.where(n_slots > MOST_GROUPED_SLOTS, np.inf, 2.0 ** np.minimum(n_slots, 64))
    n_pairs = np.minimum(n_rows, n_patterns) * np.minimum(n_background, n_patterns)
    return (depth > 0) * (200 + 2 * (n_rows + n_background) + n_pairs * (0.1 + 3 * 0.75**n_slots))
