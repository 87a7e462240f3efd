"""Stream traversal (Gribble and Ramani 2008): many rows, when each change has only a few points.

The rows go down a tree together, and each split sorts them into two lists. A row whose lanes
disagree goes into both. Where the rows share the points, which lanes go right is worked out once
for the split, not for each row.

An item of a list is one word: the row in its low `ROW_BITS`, and above them the lanes.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus._runtime.compiling import kernel, part
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.simd import add_to_lanes, count_bits
from paribus.trees.kernels.splits import goes_right, lanes_right
from paribus.trees.packets import ROW_BITS, STREAM_LANES, WIDTH, Packets

_ROW = (1 << ROW_BITS) - 1


class Switches(NamedTuple):
    """A second value for each row, and the lanes that take it. Both are `(columns, rows)`."""

    values: np.ndarray
    lanes: np.ndarray  # above the `ROW_BITS`


class _Lists(NamedTuple):
    """The list in hand starts `items`. After it wait those that went right, which share no lane."""

    items: np.ndarray
    waiting: np.ndarray  # each one's node, and its start in `items`
    sides: np.ndarray  # the lanes that go right where a row's own value goes left, and right
    has_missing: bool  # among the rows' own values


@kernel
def traverse_stream(
    trees: Trees,
    columns: np.ndarray,
    switches: Switches | None,
    packets: Packets,
    packet: int,
    room: int,
    out: np.ndarray,
) -> None:
    """Add the sums of one packet's points to `out`, for rows given as `(columns, rows)`.

    `out` is `(sums, rows * room)`. A row's `room` is 1 for one lane, and else whole vectors.
    """
    n_rows, lanes, most_nodes = columns.shape[1], packets.lanes[packet], 0
    for tree in range(len(trees.first_sum)):
        most_nodes = max(most_nodes, trees.starts[tree + 1] - trees.starts[tree])
    has_missing = False
    for value in columns.flat:
        has_missing |= value != value
    items = np.empty(n_rows * (1 + count_bits(lanes)) + 2, np.int64)
    lists = _Lists(items, np.empty((most_nodes, 2), np.int64), np.empty(2, np.int64), has_missing)
    for tree in range(len(trees.first_sum)):
        for row in range(n_rows):
            items[row] = lanes << ROW_BITS | row
        _traverse_tree(trees, tree, columns, switches, packets, packet, lists, room, out)


@part
def _traverse_tree(
    trees: Trees,
    tree: int,
    columns: np.ndarray,
    switches: Switches | None,
    packets: Packets,
    packet: int,
    lists: _Lists,
    room: int,
    out: np.ndarray,
) -> None:
    at, start, stop, waiting = trees.starts[tree], 0, columns.shape[1], lists.waiting
    top, n_waiting = stop + 1, 0
    while True:
        node, n_left = trees.nodes[index(at)], 0
        if node["column"] == LEAF:
            for k in range(trees.values.shape[1]):
                sums = out[index(trees.first_sum[tree] + k)]
                _add_leaf(lists.items, start, stop, trees.values[index(at), k], room, sums)
        else:
            column, bottom = columns[index(node["column"])], top
            n_left, top = _split(
                node, column, switches, trees.sets, packets, packet, lists, start, stop, top
            )
            waiting[index(n_waiting), 0], waiting[index(n_waiting), 1] = node["children"][1], bottom
            n_waiting += top > bottom
        if n_left:
            at, start, stop = node["children"][0], 0, n_left
        elif n_waiting:
            n_waiting -= 1
            at, start, stop = waiting[index(n_waiting), 0], waiting[index(n_waiting), 1], top
            top = start
        else:
            return


@part
def _split(
    node: np.void,
    column: np.ndarray,
    switches: Switches | None,
    sets: np.ndarray | None,
    packets: Packets,
    packet: int,
    lists: _Lists,
    start: int,
    stop: int,
    top: int,
) -> tuple[int, int]:
    """Sort a list to the start of `items` and, those going right, to the `top`. Returns the ends.

    A row's side is looked up, as the compiler would turn a choice into a branch that is hard to
    guess. It takes the choices that are the same for the whole list out of the loop.
    """
    place = index(packet), index(node["column"] + 1)
    cells, has_missing = packets.cells, packets.has_missing
    changed, first_cell, shared = packets.changed[place], 0, 0
    if changed:
        first_cell = packets.entries[index(packets.entry_of[place])]["first_cell"]
        shared = lanes_right(node, cells, first_cell, changed, has_missing, sets)
    per_row = packets.cells_per_row if changed else 0
    shared = 0 if per_row else shared
    lists.sides[0], lists.sides[1] = shared << ROW_BITS, (shared | ~changed) << ROW_BITS
    is_plain = not (node["is_set"] | (lists.has_missing & node["missing_right"]))

    items, threshold, left_end, right_end = lists.items, node["threshold"], index(0), index(top)
    for i in range(index(start), index(stop)):
        item = items[i]
        row = item & _ROW
        value = column[index(row)]
        lanes = lists.sides[index(value > threshold if is_plain else goes_right(node, value, sets))]
        if per_row:
            at = first_cell + row * per_row
            lanes |= lanes_right(node, cells, at, changed, has_missing, sets) << ROW_BITS
        if switches is not None:  # known when compiling
            cell = index(node["column"]), index(row)
            other = lists.sides[index(goes_right(node, switches.values[cell], sets))]
            lanes ^= (lanes ^ other) & switches.lanes[cell]
        right = item & lanes
        items[left_end], items[right_end] = item ^ right, right | row
        left_end += index(item ^ right != row)
        right_end += index(right != 0)
    return np.intp(left_end), np.intp(right_end)  # type: ignore[return-value]


@part
def _add_leaf(
    items: np.ndarray, start: int, stop: int, value: float, room: int, out: np.ndarray
) -> None:
    for i in range(index(start), index(stop)):
        row, lanes = items[i] & _ROW, items[i] >> ROW_BITS
        if room == 1:
            out[index(row)] += value
        else:
            for lane in range(0, STREAM_LANES, WIDTH):  # of known length, so unrolled
                if lane < room:
                    add_to_lanes(out, row * room + lane, lanes >> lane, value)
