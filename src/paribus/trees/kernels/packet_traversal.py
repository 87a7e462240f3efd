"""Packet traversal (Wald et al. 2001): walk changed rows only where they diverge from the row.

A row's path down a tree is walked once. At each split, the lanes of a packet that would go the
other way diverge as a *branch*, together, as one mask. A branch follows the row's own values,
forks where its lanes disagree, and at a leaf adds to them that leaf less the row's own.

Each loop goes down one level for many rows or branches, and sorts them into lists by arithmetic,
not by `if`: which way a split goes cannot be guessed, and a wrong guess is dear.
"""

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus._runtime.compiling import kernel, part
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.simd import add_to_lanes, after_first_lanes
from paribus.trees.kernels.splits import goes_right, lanes_right
from paribus.trees.packets import WIDTH, Packets

_BRANCH = np.dtype([("lanes", "i8"), ("node", "u4"), ("row", "u2"), ("packet", "u2")])


@kernel
def traverse_packets(
    trees: Trees, rows: np.ndarray, packets: Packets, sums: np.ndarray, out: np.ndarray
) -> None:
    """Add the sums of `rows` to `sums` `(rows, sums)`, and what each point changes to `out`.

    `out` is `(rows, sums, points)`, flat, with WIDTH to spare.
    """
    most = len(rows) * packets.first_point[-1] + 2  # a lane is on one branch at a time
    moving, forks, ended = np.empty(most, _BRANCH), np.empty(most, _BRANCH), np.empty(most, _BRANCH)
    gone = np.empty((len(rows), len(packets.lanes)), np.int64)
    walking, own = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    for tree in range(len(trees.first_sum)):
        gone.fill(0)
        own.fill(trees.starts[tree])
        n_moving = _walk_rows(trees, rows, packets, walking, own, gone, moving)
        n_ended = 0
        while n_moving:
            n_moving, n_forks, n_new = _descend(
                trees, rows, packets, moving[:n_moving], forks, ended[n_ended:]
            )
            n_moving += _fork(trees, rows, packets, forks[:n_forks], moving[n_moving:])
            n_ended += n_new
        _add_leaves(trees, tree, packets, own, ended[:n_ended], sums, out)


@part
def _walk_rows(
    trees: Trees,
    rows: np.ndarray,
    packets: Packets,
    walking: np.ndarray,
    own: np.ndarray,
    gone: np.ndarray,
    moving: np.ndarray,
) -> int:
    """Take each row from the root to its `own` leaf, and start branches. Returns how many.

    `gone[row, packet]` holds the lanes that have left the row's path.
    """
    nodes, sets, entries, first_entry = (
        trees.nodes,
        trees.sets,
        packets.entries,
        packets.first_entry,
    )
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
                packet, changed = entry["packet"], entry["changed"]
                at = row * packets.cells_per_row + entry["first_cell"]
                lanes = lanes_right(node, packets.cells, at, changed, packets.has_missing, sets)
                leaving = (lanes ^ -right) & changed & ~gone[row, packet]
                gone[row, packet] |= leaving
                branch = moving[index(n_moving)]
                branch["lanes"], branch["node"] = leaving, other
                branch["row"], branch["packet"] = row, packet
                n_moving += leaving != 0
        n_walking = n_kept
    return n_moving


@part
def _descend(
    trees: Trees,
    rows: np.ndarray,
    packets: Packets,
    moving: np.ndarray,
    forks: np.ndarray,
    ended: np.ndarray,
) -> tuple[int, int, int]:
    """Move each branch down a split, unless it is at a leaf or at a column that it changes.

    Returns how many are now `moving`, among the `forks`, and `ended`.
    """
    nodes, sets, changed = trees.nodes, trees.sets, packets.changed
    n_kept = n_forks = n_ended = 0
    for i in range(len(moving)):
        branch = moving[i]
        node = nodes[branch["node"]]
        column = node["column"]
        is_leaf = column == LEAF
        is_fork = changed[branch["packet"], index(column + 1)] & branch["lanes"] != 0
        right = goes_right(node, rows[branch["row"], index(column + is_leaf)], sets)
        ended[index(n_ended)] = forks[index(n_forks)] = moving[index(n_kept)] = branch
        moving[index(n_kept)]["node"] = node["children"][index(right)]
        n_ended += is_leaf
        n_forks += is_fork
        n_kept = i + 1 - n_ended - n_forks
    return n_kept, n_forks, n_ended


@part
def _fork(
    trees: Trees,
    rows: np.ndarray,
    packets: Packets,
    forks: np.ndarray,
    moving: np.ndarray,
) -> int:
    """Send each lane of the `forks` its own way, into `moving`. Returns how many go there."""
    nodes, sets, entries, entry_of = trees.nodes, trees.sets, packets.entries, packets.entry_of
    n_moving = 0
    for i in range(len(forks)):
        fork = forks[i]
        node, row = nodes[fork["node"]], fork["row"]
        entry = entries[index(entry_of[fork["packet"], index(node["column"] + 1)])]
        at, changed = row * packets.cells_per_row + entry["first_cell"], entry["changed"]
        right = lanes_right(node, packets.cells, at, changed, packets.has_missing, sets)
        right |= ~changed & -int(goes_right(node, rows[row, index(node["column"])], sets))
        for side in range(2):
            lanes = fork["lanes"] & (right if side else ~right)
            moving[index(n_moving)] = fork
            branch = moving[index(n_moving)]
            branch["lanes"], branch["node"] = lanes, node["children"][side]
            n_moving += lanes != 0
    return n_moving


@part
def _add_leaves(
    trees: Trees,
    tree: int,
    packets: Packets,
    own: np.ndarray,
    ended: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    values, first_point, lanes_of = trees.values, packets.first_point, packets.lanes
    per_row = sums.shape[1] * first_point[-1]
    for k in range(values.shape[1]):
        which = trees.first_sum[tree] + k
        for row in range(len(own)):
            sums[row, index(which)] += values[own[row], k]
        first = which * first_point[-1]
        for i in range(len(ended)):
            branch = ended[i]
            amount = values[branch["node"], k] - values[own[branch["row"]], k]
            at = first + branch["row"] * per_row + first_point[branch["packet"]]
            # Over all the packet's lanes, as the length of that loop can be guessed.
            lanes, rest = branch["lanes"], lanes_of[branch["packet"]]
            while rest:
                add_to_lanes(out, at, lanes, amount)
                at, lanes, rest = at + WIDTH, lanes >> WIDTH, after_first_lanes(rest)
