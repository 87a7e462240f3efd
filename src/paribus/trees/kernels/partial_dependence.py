"""Partial dependence: the total of the sums over many rows, for points that all the rows share.

total[point] = the sum, over leaves that the point's changed columns allow, of the leaf's value
times the weight of the rows that its other columns allow. No changed row is ever built.

Rows and points are both bitsets, 64 to a word. A split on a changed column divides the points, and
any other the rows. Only the subtrees below a changed column are walked again.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus._runtime.compiling import kernel, part
from paribus._runtime.simd import first_bit
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.simd import add_to_lanes, count_bits
from paribus.trees.kernels.splits import lanes_right
from paribus.trees.packets import WIDTH, Packets


class Walk(NamedTuple):
    """Working space. Nodes are counted from their tree's root."""

    order: np.ndarray  # the nodes, each followed by those below it
    sizes: np.ndarray  # of the subtree at each node
    right: np.ndarray  # at each node, the rows that would go right
    reach: np.ndarray  # at each node, the rows that reach it unchanged
    done_to: np.ndarray  # for each packet, the place in `order` after its last subtree
    stack: np.ndarray  # nodes still to visit,
    rows: np.ndarray  # with their rows
    points: np.ndarray  # and their points


@kernel
def add_partial_dependence(
    trees: Trees,
    columns: np.ndarray,
    n_rows: int,
    weights: np.ndarray,
    packets: Packets,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the rows' own `totals` `(sums,)`, and what each point changes to `out`.

    `columns` is `(columns, n_rows)` and `out` is `(sums, points)`: both flat, with WIDTH to spare.
    """
    walk, n_points = new_walk(trees, n_rows, packets), packets.first_point[-1]
    below = np.empty((len(walk.order), trees.values.shape[1]))
    for tree in range(len(trees.first_sum)):
        root, first_sum = trees.starts[tree], trees.first_sum[tree]
        order = walk.order[: sort_rows(walk, trees, root, columns, n_rows)]
        _total_below(walk, trees, root, order, weights, below)
        for k in range(below.shape[1]):
            totals[first_sum + k] += below[0, k]
        for place, at in enumerate(order):
            for e in entries_at(packets, trees.nodes[root + at]):
                entry = packets.entries[e]
                if enter(walk, place, entry):
                    own = out[first_sum * n_points + packets.first_point[entry["packet"]] :]
                    _recount(walk, trees, root, packets, entry, weights, below[at], own)


@part
def _total_below(
    walk: Walk, trees: Trees, root: int, order: np.ndarray, weights: np.ndarray, below: np.ndarray
) -> None:
    """For each node, the total of the unchanged rows that reach it."""
    for at in order[::-1]:
        node = trees.nodes[root + at]
        if node["column"] == LEAF:
            weight = weight_of(walk.reach[at], weights)
            for k in range(below.shape[1]):
                below[at, k] = weight * trees.values[root + at, k]
        else:
            low, high = node["children"][0] - root, node["children"][1] - root
            for k in range(below.shape[1]):
                below[at, k] = below[low, k] + below[high, k]


@part
def _recount(
    walk: Walk,
    trees: Trees,
    root: int,
    packets: Packets,
    entry: np.void,
    weights: np.ndarray,
    unchanged: np.ndarray,
    out: np.ndarray,
) -> None:
    """Replace the `unchanged` total of the subtree just entered by each point's."""
    stride, n_points = packets.first_point[-1], entry["n_lanes"]
    _add_to_points(out, stride, walk.points[0], n_points, -1.0, unchanged)
    top = next_leaf(walk, 0, trees, root, packets, entry["packet"])
    while top >= 0:
        weight, values = weight_of(walk.rows[top], weights), trees.values[root + walk.stack[top]]
        _add_to_points(out, stride, walk.points[top], n_points, weight, values)
        top = next_leaf(walk, top - 1, trees, root, packets, entry["packet"])


@part
def _add_to_points(
    out: np.ndarray,
    stride: int,
    points: np.ndarray,
    n_points: int,
    weight: float,
    values: np.ndarray,
) -> None:
    for k in range(len(values)):
        amount = weight * values[k]
        for lane in range(0, n_points, WIDTH):
            add_to_lanes(out, k * stride + lane, points[lane >> 6] >> (lane & 63), amount)


@kernel
def sum_curves(
    trees: Trees, columns: np.ndarray, packets: Packets, own: np.ndarray, jumps: np.ndarray
) -> None:
    """Each row's curve as a step function, for `columns` of `(columns, rows)` in whole words.

    `own` `(sums, rows)` gets the unchanged sums. `jumps` `(sums, points, rows)` first gets what
    each point adds to the one before it in its packet, and ends as the sums. Both start at zero.
    """
    n_rows = own.shape[1]
    walk = new_walk(trees, n_rows, packets)
    for tree in range(len(trees.first_sum)):
        root, first_sum = trees.starts[tree], trees.first_sum[tree]
        order = walk.order[: sort_rows(walk, trees, root, columns, n_rows)]
        for k in range(trees.values.shape[1]):
            _add_leaves(walk, trees, root, order, k, 1.0, own[first_sum + k])
        for place, at in enumerate(order):
            for e in entries_at(packets, trees.nodes[root + at]):
                entry = packets.entries[e]
                if enter(walk, place, entry):
                    below = order[place : place + walk.sizes[at]]
                    _add_subtree(walk, trees, root, packets, entry, below, jumps[first_sum:])
    for k in range(len(own)):
        for packet in range(len(packets.lanes)):
            before = own[k]
            for point in range(packets.first_point[packet], packets.first_point[packet + 1]):
                for row in range(n_rows):
                    jumps[k, point, row] += before[row]
                before = jumps[k, point]


@part
def _add_subtree(
    walk: Walk,
    trees: Trees,
    root: int,
    packets: Packets,
    entry: np.void,
    below: np.ndarray,
    jumps: np.ndarray,
) -> None:
    """Replace the rows' own leaves in the subtree just entered by each point's."""
    first, n_points = packets.first_point[entry["packet"]], entry["n_lanes"]
    for k in range(trees.values.shape[1]):
        _add_leaves(walk, trees, root, below, k, -1.0, jumps[k, first])
    top = next_leaf(walk, 0, trees, root, packets, entry["packet"])
    while top >= 0:
        values, carry = trees.values[root + walk.stack[top]], 0
        for word in range(n_words(n_points)):
            points = walk.points[top, word]
            edges = (points ^ (points << 1 | carry)) & full_word(n_points, word)
            carry = points >> 63 & 1
            while edges:
                lane = first_bit(edges)
                edges &= edges - 1
                sign, point = 2 * (points >> lane & 1) - 1, first + 64 * word + lane
                for k in range(len(values)):
                    _add_to_rows(jumps[k, point], walk.rows[top], sign * values[k])
        top = next_leaf(walk, top - 1, trees, root, packets, entry["packet"])


@part
def _add_leaves(
    walk: Walk, trees: Trees, root: int, nodes: np.ndarray, k: int, sign: float, out: np.ndarray
) -> None:
    for at in nodes:
        if trees.nodes[root + at]["column"] == LEAF:
            _add_to_rows(out, walk.reach[at], sign * trees.values[root + at, k])


@part
def _add_to_rows(out: np.ndarray, rows: np.ndarray, amount: float) -> None:
    for word in range(len(rows)):
        members = rows[word]
        for lane in range(0, 64, WIDTH):
            add_to_lanes(out, 64 * word + lane, members >> lane, amount)


@kernel
def new_walk(trees: Trees, n_rows: int, packets: Packets) -> Walk:
    n_nodes = n_points = 0
    for tree in range(len(trees.first_sum)):
        n_nodes = max(n_nodes, trees.starts[tree + 1] - trees.starts[tree])
    for entry in packets.entries:
        n_points = max(n_points, entry["n_lanes"])
    lists = np.empty((3, n_nodes), np.int64)
    sets = np.empty((3, n_nodes, n_words(n_rows)), np.int64)
    points = np.empty((n_nodes, n_words(n_points)), np.int64)
    done_to = np.empty(len(packets.lanes), np.int64)
    return Walk(lists[0], lists[1], sets[0], sets[1], done_to, lists[2], sets[2], points)


@part
def sort_rows(walk: Walk, trees: Trees, root: int, columns: np.ndarray, n_rows: int) -> int:
    """Begin a tree, with flat `(columns, n_rows)` values. Returns its number of nodes."""
    nodes, stack, right, reach = trees.nodes, walk.stack, walk.right, walk.reach
    walk.done_to.fill(0)
    for word in range(reach.shape[1]):
        reach[0, word] = full_word(n_rows, word)
    stack[0], n_stacked, n_nodes = 0, 1, 0
    while n_stacked:
        n_stacked -= 1
        walk.order[n_nodes] = at = stack[n_stacked]
        n_nodes += 1
        node = nodes[root + at]
        if node["column"] == LEAF:
            continue
        low, high = node["children"][0] - root, node["children"][1] - root
        for word in range(reach.shape[1]):
            first = node["column"] * n_rows + 64 * word
            lanes = lanes_right(node, columns, first, reach[0, word], True, trees.sets)
            right[at, word] = lanes
            reach[low, word], reach[high, word] = reach[at, word] & ~lanes, reach[at, word] & lanes
        stack[n_stacked], stack[n_stacked + 1] = low, high
        n_stacked += 2
    for at in walk.order[:n_nodes][::-1]:
        node, walk.sizes[at] = nodes[root + at], 1
        if node["column"] != LEAF:
            walk.sizes[at] += walk.sizes[node["children"][0] - root]
            walk.sizes[at] += walk.sizes[node["children"][1] - root]
    return n_nodes


@part
def entries_at(packets: Packets, node: np.void) -> range:
    """The positions of those that change the node's column. A leaf has none."""
    column = node["column"]
    return range(packets.first_entry[max(column, 0)], packets.first_entry[column + 1])


@part
def enter(walk: Walk, place: int, entry: np.void) -> bool:
    """Stack the node at a place in the order, unless the packet met a changed column above it."""
    packet, at = entry["packet"], walk.order[place]
    if place < walk.done_to[packet]:
        return False
    walk.done_to[packet], walk.stack[0] = place + walk.sizes[at], at
    for word in range(walk.rows.shape[1]):
        walk.rows[0, word] = walk.reach[at, word]
    for word in range(n_words(entry["n_lanes"])):
        walk.points[0, word] = full_word(entry["n_lanes"], word)
    return True


@part
def next_leaf(walk: Walk, top: int, trees: Trees, root: int, packets: Packets, packet: int) -> int:
    """Go on until a leaf is on top of the stack. Returns that top, or -1 when all are visited."""
    stack, rows, points = walk.stack, walk.rows, walk.points
    while top >= 0:
        node = trees.nodes[root + stack[top]]
        if node["column"] == LEAF:
            break
        entry = packets.entry_of[packet, node["column"] + 1]
        if entry < 0:
            has_low, has_high = split_rows(rows, top, walk.right[stack[top]])
        else:
            has_low, has_high = split_points(
                points, top, node, packets, packets.entries[entry], trees.sets
            )
        if has_low and has_high:
            copy_up(points if entry < 0 else rows, top)
            stack[top + 1] = node["children"][1] - root
        stack[top] = node["children"][0 if has_low else 1] - root
        top += has_low + has_high - 1
    return top


@part
def n_words(n_members: int) -> int:
    """Of a bitset. A walk keeps a stack of these, one to a line, and works on its `top` line."""
    return (n_members + 63) >> 6


@part
def full_word(n_members: int, word: int) -> int:
    """One word of the set that has all the members."""
    n_here = n_members - 64 * word
    return -1 if n_here >= 64 else (1 << n_here) - 1


@part
def copy_up(stack: np.ndarray, top: int) -> None:
    for word in range(stack.shape[1]):
        stack[index(top + 1), word] = stack[index(top), word]


@part
def split_rows(rows: np.ndarray, top: int, right: np.ndarray) -> tuple[int, int]:
    """Whether some go left, and some `right`. If both, those that go right move to `top + 1`."""
    low = high = 0
    for word in range(len(right)):
        low |= rows[index(top), word] & ~right[word]
        high |= rows[index(top), word] & right[word]
    if low and high:
        for word in range(len(right)):
            rows[index(top + 1), word] = rows[index(top), word] & right[word]
        for word in range(len(right)):
            rows[index(top), word] &= ~right[word]
    return int(low != 0), int(high != 0)


@part
def split_points(
    points: np.ndarray,
    top: int,
    node: np.void,
    packets: Packets,
    entry: np.void,
    sets: np.ndarray | None,
) -> tuple[int, int]:
    """As `split_rows`, by the entry's cells."""
    low = high = 0
    n_points = entry["n_lanes"]
    for word in range(n_words(n_points)):
        at, lanes = entry["first_cell"] + 64 * word, full_word(n_points, word)
        right = lanes_right(node, packets.cells, at, lanes, packets.has_missing, sets)
        points[top + 1, word] = points[top, word] & right
        low |= points[top, word] & ~right
        high |= points[top, word] & right
    if low and high:
        for word in range(n_words(n_points)):
            points[top, word] ^= points[top + 1, word]
    return int(low != 0), int(high != 0)


@part
def weight_of(rows: np.ndarray, weights: np.ndarray) -> float:
    """No `weights` means that each row weighs 1."""
    count, total = 0, 0.0
    if len(weights):
        for word in range(len(rows)):
            rest = rows[word]
            while rest:
                total += weights[index(64 * word + first_bit(rest))]
                rest &= rest - 1
    else:
        for word in range(len(rows)):
            count += count_bits(rows[word])
    return total + count
