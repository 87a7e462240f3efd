"""The sums of many changed rows, for a few points that all the rows share.

The rows that a point moves to a leaf are those that reach it with the point and not without. Each
gains that leaf less its own. This beats detours when there are too few points to fill their lanes.
"""

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus.compiled import kernel, part
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.lanes import add_difference, add_to_lanes, first_bit
from paribus.trees.kernels.row_sets import Walk, enter, entries_at, new_walk, next_leaf, sort_rows
from paribus.trees.packs import WIDTH, Packs


@kernel
def add_moves(
    trees: Trees, columns: np.ndarray, n_rows: int, packs: Packs, sums: np.ndarray, out: np.ndarray
) -> None:
    """Add the rows' own `sums` `(sums, rows)`, and what each point changes to `out`.

    `out` is `(sums, points, rows)`, and both have room for whole words of rows. `columns` is
    `(columns, n_rows)`, flat, with WIDTH to spare. No pack may have over 64 points.
    """
    walk = new_walk(trees, n_rows, packs)
    own = np.empty((trees.values.shape[1], sums.shape[1]))
    for tree in range(len(trees.first_sum)):
        root, first_sum = trees.starts[tree], trees.first_sum[tree]
        order = walk.order[: sort_rows(walk, trees, root, columns, n_rows)]
        _own_leaves(walk, trees, root, order, own)
        for k in range(len(own)):
            for row in range(n_rows):
                sums[index(first_sum + k), row] += own[k, row]
        for place, at in enumerate(order):
            for e in entries_at(packs, trees.nodes[root + at]):
                entry = packs.entries[e]
                if enter(walk, place, entry):
                    _move(walk, trees, root, packs, entry["pack"], own, out[first_sum:])


@part
def _own_leaves(walk: Walk, trees: Trees, root: int, order: np.ndarray, own: np.ndarray) -> None:
    own.fill(0)
    for at in order:
        if trees.nodes[root + at]["column"] == LEAF:
            for k in range(len(own)):
                values, value = own[k], trees.values[root + at, k]
                for word, rows in enumerate(walk.reach[at]):
                    for lane in range(0, 64, WIDTH):
                        add_to_lanes(values, 64 * word + lane, rows >> lane, value)


@part
def _move(
    walk: Walk, trees: Trees, root: int, packs: Packs, pack: int, own: np.ndarray, out: np.ndarray
) -> None:
    """Move the rows within the subtree just entered."""
    top = next_leaf(walk, 0, trees, root, packs, pack)
    while top >= 0:
        leaf, points = walk.stack[top], walk.points[top, 0]
        while points:
            point = packs.first_point[pack] + first_bit(points)
            for k in range(len(own)):
                value = trees.values[root + leaf, k]
                _add_gains(out[k, point], walk.rows[top], walk.reach[leaf], value, own[k])
            points &= points - 1
        top = next_leaf(walk, top - 1, trees, root, packs, pack)


@part
def _add_gains(
    out: np.ndarray, rows: np.ndarray, staying: np.ndarray, value: float, own: np.ndarray
) -> None:
    for word in range(len(rows)):
        moved = rows[word] & ~staying[word]
        if moved:
            for lane in range(0, 64, WIDTH):
                add_difference(out, 64 * word + lane, moved >> lane, value, own)
