"""Interventional TreeSHAP for deep trees, where a pair of rows reaches few of the leaves.

The pairs of a row and a background row go down a tree together, as a list, and one drops out where
both fail the same slot. Slots, patterns and gains are those of `treeshap`.
"""

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus._runtime.compiling import borrowing_kernel, part
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.simd import CHUNK, add_scaled, count_bits, gathered_right, keep_disjoint
from paribus.trees.kernels.splits import goes_right
from paribus.trees.kernels.treeshap import Attributions, Path

MOST_PAIRED_SLOTS = 63  # a pattern is one word


@borrowing_kernel
def add_pairs(
    trees: Trees,
    owners: np.ndarray,
    way: Path,
    rows: np.ndarray,
    background: np.ndarray,
    pairs: np.ndarray,
    lists: np.ndarray,
    spans: np.ndarray,
    attributions: Attributions,
    totals: np.ndarray,
) -> None:
    """Add to `totals`, `(features, sums, rows)`. Both sides are `(columns, rows)`.

    A pair is `row + (background row << 32)`. `lists` is a stack with three lines: the pairs, their
    rows' patterns and their background rows'. It must start as zeros, since chunks overrun and what
    they find is taken for pairs. `spans[level, side]` is where a child's pairs start and stop.
    """
    path, n_children_done, n_slots, slots = way
    for tree in range(len(trees.first_sum)):
        root = trees.starts[tree]
        if trees.nodes[root]["column"] == LEAF:
            continue
        for k in range(len(pairs)):
            lists[0, k], lists[1, k], lists[2, k] = pairs[k], 0, 0
        path[0], n_children_done[0], level, start, stop = root, 0, 0, 0, len(pairs)
        while level >= 0:
            node, side = trees.nodes[path[level]], n_children_done[level]
            feature = owners[node["column"]]
            if slots[feature] < 0:
                slots[feature] = n_slots[level]
            slot = slots[feature]
            if side == 2:
                if slot == n_slots[level]:
                    _settle(attributions, slot, totals, feature, trees.first_sum[tree])
                    slots[feature] = -1
                level -= 1
                continue
            if side == 0:
                ours, theirs = rows[node["column"]], background[node["column"]]
                left, right = _split(node, trees.sets, ours, theirs, 1 << slot, lists, start, stop)
                spans[level, 0, 0], spans[level, 0, 1] = stop + CHUNK, left
                spans[level, 1, 0], spans[level, 1, 1] = start, right
            n_children_done[level] += 1
            start, stop, below = spans[level, side, 0], spans[level, side, 1], level + 1
            if start == stop:
                continue
            child, n_slots[below] = node["children"][side], max(n_slots[level], slot + 1)
            if trees.nodes[child]["column"] == LEAF:
                leaf = trees.values[child]
                _credit(attributions, lists, start, stop, n_slots[below], rows.shape[1], leaf)
            else:
                level, path[below], n_children_done[below] = below, child, 0


@part
def _split(
    node: np.void,
    sets: np.ndarray | None,
    ours: np.ndarray,
    theirs: np.ndarray,
    bit: int,
    lists: np.ndarray,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """Stack the left child's pairs a chunk further on, and keep the right child's in place.

    Returns where each list stops.
    """
    left, right = stop + CHUNK, start
    for at in range(start, stop, CHUNK):
        own, other = (
            _right(node, sets, ours, lists, at, 0),
            _right(node, sets, theirs, lists, at, 32),
        )
        lanes = (1 << min(CHUNK, stop - at)) - 1
        left += keep_disjoint(lists, at, left, lanes, bit, own, other)
        right += keep_disjoint(lists, at, right, lanes, bit, ~own, ~other)
    return left, right


@part
def _right(
    node: np.void,
    sets: np.ndarray | None,
    values: np.ndarray,
    lists: np.ndarray,
    at: int,
    shift: int,
) -> int:
    """In which of a chunk of pairs one of the two rows goes right."""
    if sets is not None and node["is_set"]:
        right = 0
        for lane in range(CHUNK):
            value = values[index(lists[0, index(at + lane)] >> shift & 0xFFFFFFFF)]
            right |= int(goes_right(node, value, sets)) << lane
        return right
    return gathered_right(values, lists, at, shift, node["threshold"], node["missing_right"])


@part
def _credit(
    attributions: Attributions,
    lists: np.ndarray,
    start: int,
    stop: int,
    n_slots: int,
    n_rows: int,
    leaf: np.ndarray,
) -> None:
    credits, gains, bits = attributions.credits, attributions.gains, attributions.byte_bits
    for output in range(len(leaf)):
        value, first = leaf[output], output * len(attributions.shares)
        for k in range(index(start), index(stop if value else start)):
            pair, own, other = lists[0, k], lists[1, k], lists[2, k]
            f, g = index(count_bits(own)), index(count_bits(other))
            amount = value * attributions.weights[index(pair >> 32)]
            gain, loss, at = amount * gains[f, g], amount * gains[g, f], first + (pair & 0xFFFFFFFF)
            for shift in range(0, n_slots, CHUNK):
                add_scaled(credits, at, bits, other >> shift & 255, gain)
                add_scaled(credits, at, bits, own >> shift & 255, -loss)
                at += n_rows


@part
def _settle(
    attributions: Attributions, slot: int, totals: np.ndarray, feature: int, first_sum: int
) -> None:
    credits, lane, n_rows = attributions.credits, index(slot % CHUNK), totals.shape[2]
    for output in range(len(credits) // len(attributions.shares)):
        start = index(output * len(attributions.shares) + slot // CHUNK * n_rows)
        own = totals[feature, first_sum + output]
        for row in range(index(n_rows)):
            own[row] += credits[start + row, lane]
            credits[start + row, lane] = 0
