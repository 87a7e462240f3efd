"""The sums of changed rows, found by walking only where they part from the row itself.

A row's path down a tree is walked once. At each split, the lanes of a pack that would go the
other way leave on a *detour*, together, as one mask. A detour follows the row's own values,
forks where its lanes disagree, and at a leaf adds to them that leaf less the row's own.

Each loop takes one step for many rows or detours, and sorts them into lists by arithmetic, not by
`if`: which way a split goes cannot be guessed, and a wrong guess costs more than a step.
"""

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus._runtime.compiling import kernel, part
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.lanes import add_to_lanes, after_first_lanes
from paribus.trees.kernels.splits import goes_right, lanes_right
from paribus.trees.packs import WIDTH, Packs

_DETOUR = np.dtype([("lanes", "i8"), ("node", "u4"), ("row", "u2"), ("pack", "u2")])


@kernel
def add_detours(
    trees: Trees, rows: np.ndarray, packs: Packs, sums: np.ndarray, out: np.ndarray
) -> None:
    """Add the sums of `rows` to `sums` `(rows, sums)`, and what each point changes to `out`.

    `out` is `(rows, sums, points)`, flat, with WIDTH to spare.
    """
    most = len(rows) * packs.first_point[-1] + 2  # a lane is on one detour at a time
    moving, forks, ended = np.empty(most, _DETOUR), np.empty(most, _DETOUR), np.empty(most, _DETOUR)
    gone = np.empty((len(rows), len(packs.lanes)), np.int64)
    walking, own = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    for tree in range(len(trees.first_sum)):
        gone.fill(0)
        own.fill(trees.starts[tree])
        n_moving = _walk_rows(trees, rows, packs, walking, own, gone, moving)
        n_ended = 0
        while n_moving:
            n_moving, n_forks, n_new = _step(
                trees, rows, packs, moving[:n_moving], forks, ended[n_ended:]
            )
            n_moving += _fork(trees, rows, packs, forks[:n_forks], moving[n_moving:])
            n_ended += n_new
        _add_leaves(trees, tree, packs, own, ended[:n_ended], sums, out)


@part
def _walk_rows(
    trees: Trees,
    rows: np.ndarray,
    packs: Packs,
    walking: np.ndarray,
    own: np.ndarray,
    gone: np.ndarray,
    moving: np.ndarray,
) -> int:
    """Take each row from the root to its `own` leaf, and start detours. Returns how many.

    `gone[row, pack]` holds the lanes that have left the row's path.
    """
    nodes, sets, entries, first_entry = trees.nodes, trees.sets, packs.entries, packs.first_entry
    for row in range(len(rows)):
        walking[row] = row
    n_walking, n_moving = len(rows) * (nodes[own[0]]["column"] != LEAF), 0
    while n_walking:
        n_kept = 0
        for i in range(n_walking):
            row = walking[i]
            node = nodes[own[row]]
            column = index(node["column"])
            right = int(goes_right(node, rows[row, column], sets))
            own[row] = child = node["children"][index(right)]
            walking[index(n_kept)] = row
            n_kept += nodes[child]["column"] != LEAF
            other = node["children"][index(1 - right)]
            for e in range(first_entry[column], first_entry[column + index(1)]):
                entry = entries[index(e)]
                pack, changed = entry["pack"], entry["changed"]
                at = row * packs.cells_per_row + entry["first_cell"]
                lanes = lanes_right(node, packs.cells, at, changed, packs.has_missing, sets)
                leaving = (lanes ^ -right) & changed & ~gone[row, pack]
                gone[row, pack] |= leaving
                detour = moving[index(n_moving)]
                detour["lanes"], detour["node"] = leaving, other
                detour["row"], detour["pack"] = row, pack
                n_moving += leaving != 0
        n_walking = n_kept
    return n_moving


@part
def _step(
    trees: Trees,
    rows: np.ndarray,
    packs: Packs,
    moving: np.ndarray,
    forks: np.ndarray,
    ended: np.ndarray,
) -> tuple[int, int, int]:
    """Move each detour down a split, unless it is at a leaf or at a column that it changes.

    Returns how many are now `moving`, among the `forks`, and `ended`.
    """
    nodes, sets, changed = trees.nodes, trees.sets, packs.changed
    n_kept = n_forks = n_ended = 0
    for i in range(len(moving)):
        detour = moving[i]
        node = nodes[detour["node"]]
        column = node["column"]
        is_leaf = column == LEAF
        is_fork = changed[detour["pack"], index(column + 1)] & detour["lanes"] != 0
        right = goes_right(node, rows[detour["row"], index(column + is_leaf)], sets)
        ended[index(n_ended)] = forks[index(n_forks)] = moving[index(n_kept)] = detour
        moving[index(n_kept)]["node"] = node["children"][index(right)]
        n_ended += is_leaf
        n_forks += is_fork
        n_kept = i + 1 - n_ended - n_forks
    return n_kept, n_forks, n_ended


@part
def _fork(
    trees: Trees,
    rows: np.ndarray,
    packs: Packs,
    forks: np.ndarray,
    moving: np.ndarray,
) -> int:
    """Send each lane of the `forks` its own way, into `moving`. Returns how many go there."""
    nodes, sets, entries, entry_of = trees.nodes, trees.sets, packs.entries, packs.entry_of
    n_moving = 0
    for i in range(len(forks)):
        fork = forks[i]
        node, row = nodes[fork["node"]], fork["row"]
        entry = entries[index(entry_of[fork["pack"], index(node["column"] + 1)])]
        at, changed = row * packs.cells_per_row + entry["first_cell"], entry["changed"]
        right = lanes_right(node, packs.cells, at, changed, packs.has_missing, sets)
        right |= ~changed & -int(goes_right(node, rows[row, index(node["column"])], sets))
        for side in range(2):
            lanes = fork["lanes"] & (right if side else ~right)
            moving[index(n_moving)] = fork
            detour = moving[index(n_moving)]
            detour["lanes"], detour["node"] = lanes, node["children"][side]
            n_moving += lanes != 0
    return n_moving


@part
def _add_leaves(
    trees: Trees,
    tree: int,
    packs: Packs,
    own: np.ndarray,
    ended: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    values, first_point, lanes_of = trees.values, packs.first_point, packs.lanes
    per_row = sums.shape[1] * first_point[-1]
    for k in range(values.shape[1]):
        which = trees.first_sum[tree] + k
        for row in range(len(own)):
            sums[row, index(which)] += values[own[row], k]
        first = which * first_point[-1]
        for i in range(len(ended)):
            detour = ended[i]
            amount = values[detour["node"], k] - values[own[detour["row"]], k]
            at = first + detour["row"] * per_row + first_point[detour["pack"]]
            # Over all the pack's lanes, as the length of that loop can be guessed.
            lanes, rest = detour["lanes"], lanes_of[detour["pack"]]
            while rest:
                add_to_lanes(out, at, lanes, amount)
                at, lanes, rest = at + WIDTH, lanes >> WIDTH, after_first_lanes(rest)
