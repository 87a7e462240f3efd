"""Interventional TreeSHAP (Lundberg et al. 2020), with the rows at a leaf grouped by pattern.

The distinct features on the way to a leaf are its *slots*. A *pattern* has the bit of each slot
with a condition that the row fails, in as many 64-bit words as that takes.

A mix of a row and a background row reaches a leaf only if they fail no slot in common, and then
just when it takes from the row all `g` slots that the background fails, and none of the `f` that
the row fails. Each of the first gains `(g - 1)! f! / (g + f)!` of the leaf, and each of the
second loses `(f - 1)! g! / (g + f)!`.
"""

from typing import NamedTuple

import numpy as np

from paribus._runtime.compiling import borrowing_kernel, kernel
from paribus._runtime.simd import aligned_zeros, first_bit
from paribus.trees.ensemble import LEAF
from paribus.trees.kernels.simd import CHUNK, WORD, add_scaled, count_bits, disjoint
from paribus.trees.kernels.splits import goes_right

MOST_GROUPED_SLOTS = 16


class RowSet(NamedTuple):
    """The rows, or the background. A level's *members* can still count in the leaves below it."""

    values: np.ndarray  # (columns, rows)
    counts: np.ndarray  # (levels,): of members
    lists: np.ndarray  # (levels,): which of `members` names them; 0 is every row, in order
    members: np.ndarray  # (levels, rows)
    patterns: np.ndarray  # (levels + 1, words, members); the last holds a leaf's distinct ones
    groups: np.ndarray  # (members,): each one's place among those
    places: np.ndarray  # by pattern: its place among those, and -1 between leaves

    @classmethod
    def of(cls, rows: np.ndarray, n_levels: int, n_words: int) -> "RowSet":
        members = np.empty((n_levels, len(rows)), np.uint32)
        members[0] = np.arange(len(rows))
        return cls(
            np.ascontiguousarray(rows.T),
            np.full(n_levels, len(rows)),
            np.zeros(n_levels, np.int64),
            members,
            np.zeros((n_levels + 1, n_words, len(rows) + WORD), np.int64),  # vectors overrun
            np.empty(len(rows), np.uint32),
            np.full(1 << MOST_GROUPED_SLOTS, -1, np.int32),
        )


@borrowing_kernel
def descend(
    side: RowSet, level: int, node: np.void, is_right: bool, slot: int, sets: np.ndarray
) -> bool:
    """Fill the next level for one child of a split. True if all members now fail the slot."""
    values, members, patterns = side.values, side.members, side.patterns
    count, listed, column = side.counts[level], side.lists[level], np.uint32(node["column"])
    side.counts[level + 1], side.lists[level + 1] = count, listed
    word, bit = slot >> 6, 1 << (slot & 63)
    for other in range(patterns.shape[1]):
        if other != word:
            for k in range(count):
                patterns[level + 1, other, k] = patterns[level, other, k]

    common = bit
    if node["is_set"]:
        for k in range(count):
            fails = goes_right(node, values[column, members[listed, k]], sets) != is_right
            patterns[level + 1, word, k] = pattern = patterns[level, word, k] | bit * fails
            common &= pattern
        return common != 0
    # The same test, written out so that the loop runs on vectors.
    threshold, missing_right = node["threshold"], node["missing_right"]
    for k in range(count):
        value = values[column, members[listed, k]] if listed else values[column, k]
        fails = ((value > threshold) | ((value != value) & missing_right)) != is_right
        patterns[level + 1, word, k] = pattern = patterns[level, word, k] | bit * fails
        common &= pattern
    return common != 0


@borrowing_kernel
def drop_failing(side: RowSet, level: int, slot: int) -> None:
    """Keep the members that meet the slot's conditions."""
    members, patterns, listed = side.members, side.patterns, side.lists[level]
    word, bit = slot >> 6, 1 << (slot & 63)
    kept = np.uint64(0)
    for k in range(side.counts[level]):
        meets = patterns[level, word, k] & bit == 0
        members[level, kept] = members[listed, k]
        patterns[level, 0, kept] = patterns[level, 0, k]
        for other in range(1, patterns.shape[1]):
            patterns[level, other, kept] = patterns[level, other, k]
        kept += np.uint64(meets)
    side.counts[level], side.lists[level] = kept, level


@borrowing_kernel
def group(side: RowSet, level: int, n_slots: int) -> tuple[int, int]:
    """Fill `groups`. Returns the level of `patterns` that has one for each, and how many."""
    patterns, groups, places, count = side.patterns, side.groups, side.places, side.counts[level]
    if n_slots > MOST_GROUPED_SLOTS or 1 << n_slots > 16 * count:  # few would be alike
        for k in range(count):
            groups[k] = k
        return level, count
    last, n_groups = len(patterns) - 1, 0
    for k in range(count):
        pattern = np.uint64(patterns[level, 0, k])
        place = places[pattern]
        if place < 0:
            places[pattern] = place = n_groups
            patterns[last, 0, n_groups] = pattern
            n_groups += 1
        groups[k] = place
    for k in range(n_groups):
        places[patterns[last, 0, k]] = -1
    return last, n_groups


class Attributions(NamedTuple):
    """Slots are stored in *chunks* of `CHUNK`, each one vector."""

    weights: np.ndarray  # (background,)
    group_weights: np.ndarray  # (background groups,)
    group_failures: np.ndarray  # (background groups,): g
    gains: np.ndarray  # [f, g]
    byte_bits: np.ndarray  # vector `b` has the bits of the byte `b`, lowest first
    shares: np.ndarray  # (row groups * chunks, CHUNK): of the leaf in hand
    credits: np.ndarray  # (width * chunks * rows, CHUNK): what each slot on the path has so far

    @classmethod
    def of(cls, n_rows: int, weights: np.ndarray, n_slots: int, width: int) -> "Attributions":
        f, g = np.ogrid[1 : n_slots + 1, 1 : n_slots + 1]
        gains = np.zeros((n_slots + 1, n_slots + 1))
        gains[:, 1:] = np.cumprod(np.vstack([1 / g, f / (f + g)]), axis=0)
        n_vectors = n_rows * -(-n_slots // CHUNK)
        sizes = n_vectors, width * n_vectors, 256
        shares, credits, bits = (aligned_zeros((size, CHUNK), float) for size in sizes)
        bits[:] = (np.arange(256)[:, None] >> np.arange(CHUNK)) & 1
        failures = np.empty(len(weights), np.uint32)
        return cls(weights, np.empty(len(weights)), failures, gains, bits, shares, credits)


@borrowing_kernel
def credit_leaf(
    rows: RowSet,
    background: RowSet,
    attributions: Attributions,
    level: int,
    n_slots: int,
    leaf: np.ndarray,
) -> None:
    theirs, n_theirs = group(background, level, n_slots)
    weights, listed = attributions.group_weights, background.lists[level]
    for k in range(n_theirs):
        weights[k], attributions.group_failures[k] = 0, _failures(background.patterns, theirs, k)
    for k in range(background.counts[level]):
        weights[background.groups[k]] += attributions.weights[background.members[listed, k]]

    ours, n_ours = group(rows, level, n_slots)
    _share_out(
        rows.patterns, ours, n_ours, background.patterns, theirs, n_theirs, attributions, n_slots
    )

    n_rows, n_chunks, listed = len(rows.groups), -(-n_slots // CHUNK), rows.lists[level]
    shares, credits, members, groups = (
        attributions.shares,
        attributions.credits,
        rows.members,
        rows.groups,
    )
    for output in range(len(leaf)):
        value = leaf[output]
        for chunk in range(n_chunks if value else 0):
            start = output * len(shares) + chunk * n_rows
            for k in range(rows.counts[level]):
                add_scaled(
                    credits, start + members[listed, k], shares, groups[k] * n_chunks + chunk, value
                )


@borrowing_kernel
def _share_out(
    patterns: np.ndarray,
    ours: int,
    n_ours: int,
    others: np.ndarray,
    theirs: int,
    n_theirs: int,
    attributions: Attributions,
    n_slots: int,
) -> None:
    """Fill `shares`, for a leaf of value 1."""
    shares, gains, bits = attributions.shares, attributions.gains, attributions.byte_bits
    weights, failures, n_chunks = (
        attributions.group_weights,
        attributions.group_failures,
        -(-n_slots // CHUNK),
    )
    _, n_words, n_members = others.shape
    for vector in range(n_ours * n_chunks):
        for lane in range(CHUNK):
            shares[vector, lane] = 0
    for own in range(n_ours):
        f, loss = _failures(patterns, ours, own), 0.0
        for start in range(0, n_theirs, WORD):
            matches = -1 if n_theirs - start >= WORD else (1 << n_theirs - start) - 1
            for word in range(n_words):
                at = (theirs * n_words + word) * n_members + start
                matches &= disjoint(others, at, patterns[ours, word, own])
            while matches:
                other = np.uint64(start + first_bit(matches))
                matches &= matches - 1
                loss += weights[other] * gains[failures[other], f]
                gain = weights[other] * gains[f, failures[other]]
                for chunk in range(n_chunks):
                    byte = _byte(others, theirs, other, chunk)
                    add_scaled(shares, own * n_chunks + chunk, bits, byte, gain)
        for chunk in range(n_chunks if loss else 0):
            byte = _byte(patterns, ours, own, chunk)
            add_scaled(shares, own * n_chunks + chunk, bits, byte, -loss)


@borrowing_kernel
def _failures(patterns: np.ndarray, level: int, member: int) -> np.uint64:
    count = count_bits(patterns[level, 0, member])
    for word in range(1, patterns.shape[1]):
        count += count_bits(patterns[level, word, member])
    return np.uint64(count)


@borrowing_kernel
def _byte(patterns: np.ndarray, level: int, member: int | np.uint64, chunk: int) -> int:
    return (patterns[level, chunk >> 3, member] >> (chunk & 7) * CHUNK) & 255


@borrowing_kernel
def settle(
    rows: RowSet, attributions: Attributions, level: int, slot: int, totals: np.ndarray, first: int
) -> None:
    """Move a slot's credits to `totals`, `(sums, rows)`, once all the leaves below are done."""
    credits, members, listed = attributions.credits, rows.members, rows.lists[level]
    lane = np.uint64(slot % CHUNK)
    for output in range(len(credits) // len(attributions.shares)):
        start = np.uint64(output * len(attributions.shares) + slot // CHUNK * len(rows.groups))
        for k in range(rows.counts[level]):
            row = members[listed, k]
            totals[first + output, row] += credits[start + row, lane]
            credits[start + row, lane] = 0


class Path(NamedTuple):
    """The way from the root to the node in hand."""

    path: np.ndarray  # (levels,)
    n_children_done: np.ndarray  # (levels,)
    n_slots: np.ndarray  # (levels,): taken by the splits above
    slots: np.ndarray  # (features,): -1 for one that is not on the way

    @classmethod
    def of(cls, n_levels: int, n_features: int) -> "Path":
        path, n_children_done, n_slots = np.zeros((3, n_levels), np.int64)
        return cls(path, n_children_done, n_slots, np.full(n_features, -1))


@borrowing_kernel
def add_trees(
    nodes: np.ndarray,
    values: np.ndarray,
    sets: np.ndarray,
    roots: np.ndarray,
    first_sums: np.ndarray,
    owners: np.ndarray,
    way: Path,
    rows: RowSet,
    background: RowSet,
    attributions: Attributions,
    totals: np.ndarray,
) -> None:
    """Add the Shapley values of the trees at `roots` to `totals`, `(features, sums, rows)`."""
    path, n_children_done, n_slots, slots = way
    for tree in range(len(roots)):
        path[0], n_children_done[0] = roots[tree], 0
        level = -1 if nodes[roots[tree]]["column"] == LEAF else 0
        while level >= 0:
            node = nodes[path[level]]
            feature, direction = owners[node["column"]], n_children_done[level]
            if slots[feature] < 0:
                slots[feature] = n_slots[level]
            slot = slots[feature]
            if direction == 2:
                if slot == n_slots[level]:
                    settle(rows, attributions, level, slot, totals[feature], first_sums[tree])
                    slots[feature] = -1
                level -= 1
                continue
            n_children_done[level] += 1
            child, below = node["children"][direction], level + 1
            n_slots[below] = max(n_slots[level], slot + 1)
            all_rows_fail = descend(rows, level, node, direction == 1, slot, sets)
            if descend(background, level, node, direction == 1, slot, sets):
                drop_failing(rows, below, slot)
            elif all_rows_fail:
                drop_failing(background, below, slot)
            if rows.counts[below] == 0 or background.counts[below] == 0:
                continue
            if nodes[child]["column"] == LEAF:
                credit_leaf(rows, background, attributions, below, n_slots[below], values[child])
            else:
                level, path[below], n_children_done[below] = below, child, 0


@kernel
def leaf_depths(nodes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each node's depth if it is a leaf below a split, and otherwise 0."""
    depths = np.zeros(len(nodes), np.int32)
    waiting = np.empty(np.diff(starts).max(), np.int64)
    for root in starts[:-1]:
        waiting[0], n_waiting = root, 1
        while n_waiting:
            n_waiting -= 1
            at = waiting[n_waiting]
            if nodes[at]["column"] != LEAF:
                for direction in range(2):
                    waiting[n_waiting] = child = nodes[at]["children"][direction]
                    depths[child] = depths[at] + 1
                    n_waiting += 1
                depths[at] = 0
    return depths
