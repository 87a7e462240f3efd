"""The total of the sums over many rows, for points that all the rows share.

total[point] = the sum, over leaves that the point's changed columns allow, of the leaf's value
times the weight of the rows that its other columns allow. Rows and points are both sets of bits,
so a split sorts 64 of them in one operation, and no changed row is ever built.
"""

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus.compiled import kernel
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.lanes import add_to_lanes, count_bits, first_bit
from paribus.trees.kernels.parts import part
from paribus.trees.kernels.splits import lanes_right
from paribus.trees.packs import WIDTH, Packs


@kernel
def add_leaf_counts(
    trees: Trees,
    columns: np.ndarray,
    n_rows: int,
    weights: np.ndarray,
    packs: Packs,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the rows' own `totals` `(sums,)`, and what each point changes to `out`.

    `columns` is `(columns, n_rows)` and `out` is `(sums, points)`: both flat, with WIDTH to spare.
    No `weights` means that each row weighs 1.
    """
    most_nodes = most_points = 0
    for tree in range(len(trees.first_sum)):
        most_nodes = max(most_nodes, trees.starts[tree + 1] - trees.starts[tree])
    for entry in packs.entries:
        most_points = max(most_points, entry["n_lanes"])
    right = np.empty((most_nodes, _n_words(n_rows)), np.int64)
    reach, rows = np.empty_like(right), np.empty_like(right)
    points = np.empty((most_nodes, _n_words(most_points)), np.int64)
    stack, done_to = np.empty(most_nodes, np.int64), np.empty(len(packs.first_point), np.int64)
    order, sizes = np.empty_like(stack), np.empty_like(stack)
    below = np.empty((most_nodes, trees.values.shape[1]))
    for tree in range(len(trees.first_sum)):
        n_nodes = _sort_rows(trees, tree, columns, n_rows, stack, order, right, reach)
        _total_below(trees, tree, order[:n_nodes], reach, weights, sizes, below)
        for k in range(below.shape[1]):
            totals[trees.first_sum[tree] + k] += below[0, k]
        done_to.fill(0)
        for place in range(n_nodes):
            at = order[place]
            column = trees.nodes[trees.starts[tree] + at]["column"]
            for e in range(packs.first_entry[max(column, 0)], packs.first_entry[column + 1]):
                pack = packs.entries[e]["pack"]
                if place >= done_to[pack]:  # the first split on this path that the pack changes
                    done_to[pack] = place + sizes[at]
                    stack[0] = at
                    for word in range(reach.shape[1]):
                        rows[0, word] = reach[at, word]
                    _recount(
                        trees, tree, packs, pack, weights, right, below, stack, rows, points, out
                    )


@part
def _sort_rows(
    trees: Trees,
    tree: int,
    columns: np.ndarray,
    n_rows: int,
    stack: np.ndarray,
    order: np.ndarray,
    right: np.ndarray,
    reach: np.ndarray,
) -> int:
    """Fill in which rows would go `right` at each node, and which `reach` it.

    `order` gets the nodes, counted from the root, each before those below it. Returns how many.
    """
    nodes, sets, root = trees.nodes, trees.sets, trees.starts[tree]
    for word in range(reach.shape[1]):
        reach[0, word] = _first_lanes(n_rows - 64 * word)
    stack[0], n_stacked, n_nodes = 0, 1, 0
    while n_stacked:
        n_stacked -= 1
        order[n_nodes] = at = stack[n_stacked]
        n_nodes += 1
        node = nodes[root + at]
        if node["column"] == LEAF:
            continue
        low, high = node["children"][0] - root, node["children"][1] - root
        for word in range(reach.shape[1]):
            first, n_lanes = node["column"] * n_rows + 64 * word, min(64, n_rows - 64 * word)
            lanes = lanes_right(node, columns, first, n_lanes, reach[0, word], True, sets)
            right[at, word] = lanes
            reach[low, word], reach[high, word] = reach[at, word] & ~lanes, reach[at, word] & lanes
        stack[n_stacked], stack[n_stacked + 1] = low, high
        n_stacked += 2
    return n_nodes


@part
def _total_below(
    trees: Trees,
    tree: int,
    order: np.ndarray,
    reach: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    below: np.ndarray,
) -> None:
    """For the subtree at each node: its number of nodes, and the total of the rows that reach it."""
    nodes, values, root = trees.nodes, trees.values, trees.starts[tree]
    for at in order[::-1]:
        node = nodes[root + at]
        if node["column"] == LEAF:
            sizes[at], weight = 1, _weight(reach, at, weights)
            for k in range(values.shape[1]):
                below[at, k] = weight * values[root + at, k]
        else:
            low, high = node["children"][0] - root, node["children"][1] - root
            sizes[at] = 1 + sizes[low] + sizes[high]
            for k in range(values.shape[1]):
                below[at, k] = below[low, k] + below[high, k]


@part
def _recount(
    trees: Trees,
    tree: int,
    packs: Packs,
    pack: int,
    weights: np.ndarray,
    right: np.ndarray,
    below: np.ndarray,
    stack: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    out: np.ndarray,
) -> None:
    """Replace the total of the subtree at `stack[0]`, which `rows[0]` reach, by each point's."""
    nodes, values, root, n_points = (
        trees.nodes,
        trees.values,
        trees.starts[tree],
        packs.first_point[-1],
    )
    n_lanes = packs.first_point[pack + 1] - packs.first_point[pack]
    first = trees.first_sum[tree] * n_points + packs.first_point[pack]
    for word in range(_n_words(n_lanes)):
        points[0, word] = _first_lanes(n_lanes - 64 * word)
    for k in range(values.shape[1]):
        _add_to_points(out, first + k * n_points, points, 0, n_lanes, -below[stack[0], k])
    top = np.int64(0)
    while top >= 0:
        at = stack[top]
        node = nodes[root + at]
        if node["column"] == LEAF:
            weight = _weight(rows, top, weights)
            for k in range(values.shape[1]):
                amount = weight * values[root + at, k]
                _add_to_points(out, first + k * n_points, points, top, n_lanes, amount)
            top -= 1
            continue
        entry = packs.entry_of[pack, node["column"] + 1]
        if entry < 0:
            has_low, has_high = _split_rows(rows, top, right, at)
        else:
            cell = packs.entries[entry]["first_cell"]
            has_low, has_high = _split_points(points, top, node, packs, cell, n_lanes, trees.sets)
        if has_low and has_high:
            _copy_up(points if entry < 0 else rows, top)
            stack[top + 1] = node["children"][1] - root
        stack[top] = node["children"][0 if has_low else 1] - root
        top += has_low + has_high - 1


@part
def _split_rows(rows: np.ndarray, top: int, right: np.ndarray, at: int) -> tuple[int, int]:
    """Whether some go left, and some right. If both, those that go right move to `top + 1`."""
    low = high = 0
    for word in range(rows.shape[1]):
        low |= rows[index(top), word] & ~right[index(at), word]
        high |= rows[index(top), word] & right[index(at), word]
    if low and high:
        for word in range(rows.shape[1]):
            rows[index(top + 1), word] = rows[index(top), word] & right[index(at), word]
        for word in range(rows.shape[1]):
            rows[index(top), word] &= ~right[index(at), word]
    return int(low != 0), int(high != 0)


@part
def _split_points(
    points: np.ndarray,
    top: int,
    node: np.void,
    packs: Packs,
    cell: int,
    n_lanes: int,
    sets: np.ndarray,
) -> tuple[int, int]:
    """As `_split_rows`."""
    low = high = 0
    for word in range(_n_words(n_lanes)):
        here, n_here = points[top, word], min(64, n_lanes - 64 * word)
        lanes = lanes_right(
            node, packs.cells, cell + 64 * word, n_here, here, packs.has_missing, sets
        )
        points[top + 1, word] = lanes
        low |= here ^ lanes
        high |= lanes
    if low and high:
        for word in range(_n_words(n_lanes)):
            points[top, word] ^= points[top + 1, word]
    return int(low != 0), int(high != 0)


@part
def _copy_up(sets: np.ndarray, top: int) -> None:
    for word in range(sets.shape[1]):
        sets[index(top + 1), word] = sets[index(top), word]


@part
def _add_to_points(
    out: np.ndarray, first: int, points: np.ndarray, top: int, n_lanes: int, amount: float
) -> None:
    for lane in range(0, n_lanes, WIDTH):
        add_to_lanes(out, first + lane, points[index(top), lane >> 6] >> (lane & 63), amount)


@part
def _weight(rows: np.ndarray, at: int, weights: np.ndarray) -> float:
    count, total = 0, 0.0
    if len(weights):
        for word in range(rows.shape[1]):
            mask = rows[index(at), word]
            while mask:
                total += weights[index(64 * word + first_bit(mask))]
                mask &= mask - 1
    else:
        for word in range(rows.shape[1]):
            count += count_bits(rows[index(at), word])
    return total + count


@part
def _n_words(n_bits: int) -> int:
    return (n_bits + 63) >> 6


@part
def _first_lanes(n_lanes: int) -> int:
    return -1 if n_lanes >= 64 else (1 << n_lanes) - 1
