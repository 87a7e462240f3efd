"""The sums of changed rows, found by walking only where they part from the row itself.

A row's path down a tree is walked once. At each split, the lanes of a pack that would go the
other way leave on a *detour*, together, as one mask. A detour follows the row's own values,
forks where its lanes disagree, and at a leaf adds to them that leaf less the row's own.

Each loop takes one step for many rows or detours, and sorts them into lists by arithmetic, not by
`if`: which way a split goes cannot be guessed, and a wrong guess costs more than a step.
"""

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus.compiled import kernel
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.lanes import add_to_lanes
from paribus.trees.kernels.parts import part
from paribus.trees.kernels.splits import goes_right, lanes_right
from paribus.trees.packs import WIDTH, Packs

# A detour is two integers: its mask, and a key of its pack and row, from these bits up, and node.
_PACK, _ROW = 44, 32
_NODE_BITS = (1 << _ROW) - 1
MOST_ROWS = 1 << (_PACK - _ROW)


@kernel
def add_detours(
    trees: Trees, rows: np.ndarray, packs: Packs, first_row: int, sums: np.ndarray, out: np.ndarray
) -> None:
    """Add the sums of `rows` to `sums` `(rows, sums)`, and what each point changes to `out`.

    `out` is `(rows, sums, points)`, flat, with WIDTH to spare. The rows' own cells start at
    `first_row` of the packs'.
    """
    n_rows, n_packs = len(rows), len(packs.first_point) - 1
    most = n_rows * packs.first_point[-1] + 2  # a lane is on one detour at a time
    moving = np.empty((most, 2), np.int64)
    forks = np.empty((most, 2), np.int64)
    ended = np.empty((most, 2), np.int64)
    gone = np.zeros((n_rows, n_packs, 2), np.int64)
    walking, own = np.empty(n_rows, np.int64), np.empty(n_rows, np.uint32)
    cells = packs.cells[first_row * packs.cells_per_row :]
    for tree in range(len(trees.first_sum)):
        n_moving = _walk_rows(trees, tree, rows, packs, cells, walking, own, gone, moving)
        n_ended = np.int64(0)
        while n_moving:
            n_moving, n_forks, n_ended = _step(
                trees, rows, packs.entry_of, moving, n_moving, forks, ended, n_ended
            )
            n_moving = _fork(trees, rows, packs, cells, forks, n_forks, moving, n_moving)
        _add_leaves(trees, tree, packs.first_point, own, ended, n_ended, sums, out)


@part
def _walk_rows(
    trees: Trees,
    tree: int,
    rows: np.ndarray,
    packs: Packs,
    cells: np.ndarray,
    walking: np.ndarray,
    own: np.ndarray,
    gone: np.ndarray,
    moving: np.ndarray,
) -> int:
    """Take each row to its `own` leaf, and start the detours in `moving`. Returns how many.

    `gone[row, pack]` holds the lanes that have left, and the tree for which that is true.
    """
    nodes, sets, entries, first_entry = trees.nodes, trees.sets, packs.entries, packs.first_entry
    for row in range(len(rows)):
        walking[row], own[row] = row, trees.starts[tree]
    n_walking, n_moving = len(rows) * (nodes[trees.starts[tree]]["column"] != LEAF), 0
    while n_walking:
        n_kept = 0
        for i in range(n_walking):
            row = walking[i]
            node = nodes[own[index(row)]]
            column = index(node["column"])
            right = np.int64(goes_right(node, rows[index(row), column], sets))
            other = (row << _ROW) | node["children"][index(1 - right)]
            for e in range(first_entry[column], first_entry[column + index(1)]):
                entry = entries[index(e)]
                pack, at = entry["pack"], row * packs.cells_per_row + entry["first_cell"]
                left = gone[index(row), pack, 0] & -np.int64(gone[index(row), pack, 1] == tree)
                here = entry["changed"] & ~left
                lanes = lanes_right(
                    node, cells, at, entry["n_lanes"], here, packs.has_missing, sets
                )
                leaving = lanes ^ (here & -right)
                gone[index(row), pack, 0], gone[index(row), pack, 1] = left | leaving, tree
                moving[index(n_moving), 0] = leaving
                moving[index(n_moving), 1] = (np.int64(pack) << _PACK) | other
                n_moving += leaving != 0
            own[index(row)] = child = node["children"][index(right)]
            walking[index(n_kept)] = row
            n_kept += nodes[child]["column"] != LEAF
        n_walking = n_kept
    return n_moving


@part
def _step(
    trees: Trees,
    rows: np.ndarray,
    entry_of: np.ndarray,
    moving: np.ndarray,
    n_moving: int,
    forks: np.ndarray,
    ended: np.ndarray,
    n_ended: int,
) -> tuple[int, int, int]:
    """Move each detour down one split, unless it is at a leaf or at a column that it changes."""
    nodes, sets = trees.nodes, trees.sets
    n_kept = n_forks = 0
    for i in range(n_moving):
        mask, key = moving[i, 0], moving[i, 1]
        node = nodes[key & _NODE_BITS]
        column = node["column"]
        is_leaf = np.int64(column == LEAF)
        is_fork = np.int64(entry_of[index(key >> _PACK), index(column + 1)] >= 0)
        right = goes_right(node, rows[_row_of(key), index(column + is_leaf)], sets)
        ended[index(n_ended), 0], ended[index(n_ended), 1] = mask, key
        forks[index(n_forks), 0], forks[index(n_forks), 1] = mask, key
        moving[index(n_kept), 0] = mask
        moving[index(n_kept), 1] = (key & ~_NODE_BITS) | node["children"][index(right)]
        n_ended += is_leaf
        n_forks += is_fork
        n_kept += 1 - is_leaf - is_fork
    return n_kept, n_forks, n_ended


@part
def _fork(
    trees: Trees,
    rows: np.ndarray,
    packs: Packs,
    cells: np.ndarray,
    forks: np.ndarray,
    n_forks: int,
    moving: np.ndarray,
    n_moving: int,
) -> int:
    """Send each lane of the `forks` its own way, back into `moving`. Returns how many are there."""
    nodes, sets, entries, entry_of = trees.nodes, trees.sets, packs.entries, packs.entry_of
    for i in range(n_forks):
        mask, key = forks[i, 0], forks[i, 1]
        node, row = nodes[key & _NODE_BITS], _row_of(key)
        entry = entries[index(entry_of[index(key >> _PACK), index(node["column"] + 1)])]
        at, changed = row * packs.cells_per_row + entry["first_cell"], mask & entry["changed"]
        right = lanes_right(node, cells, at, entry["n_lanes"], changed, packs.has_missing, sets)
        own_right = goes_right(node, rows[row, index(node["column"])], sets)
        right |= (mask ^ changed) & -np.int64(own_right)
        for side, lanes in enumerate((mask ^ right, right)):
            moving[index(n_moving), 0] = lanes
            moving[index(n_moving), 1] = (key & ~_NODE_BITS) | node["children"][side]
            n_moving += lanes != 0
    return n_moving


@part
def _add_leaves(
    trees: Trees,
    tree: int,
    first_point: np.ndarray,
    own: np.ndarray,
    ended: np.ndarray,
    n_ended: int,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    values, n_sums, n_points = trees.values, sums.shape[1], first_point[-1]
    for k in range(values.shape[1]):
        which = trees.first_sum[tree] + k
        for row in range(len(own)):
            sums[row, index(which)] += values[own[row], k]
        for i in range(n_ended):
            mask, key = ended[i, 0], ended[i, 1]
            row, pack = _row_of(key), index(key >> _PACK)
            amount = values[key & _NODE_BITS, k] - values[own[row], k]
            at = (row * n_sums + which) * n_points + first_point[pack]
            for lane in range(0, first_point[pack + index(1)] - first_point[pack], WIDTH):
                add_to_lanes(out, at + lane, mask >> lane, amount)


@part
def _row_of(key: int) -> int:
    return (key >> _ROW) & (MOST_ROWS - 1)
