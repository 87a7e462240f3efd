"""The rows, or the background, on their way down a tree."""

from typing import NamedTuple

import numpy as np

from paribus._runtime.compiling import borrowing_kernel
from paribus.trees.kernels.shapley.vectors import WORD
from paribus.trees.kernels.splits import goes_right

MOST_GROUPED_SLOTS = 16


class Side(NamedTuple):
    """A level's *members* are the rows that can still play a part in the leaves below it."""

    values: np.ndarray  # (columns, rows)
    counts: np.ndarray  # (levels,): of members
    lists: np.ndarray  # (levels,): which of `members` names them; 0 is every row, in order
    members: np.ndarray  # (levels, rows)
    patterns: np.ndarray  # (levels + 1, words, members); the last holds a leaf's distinct ones
    groups: np.ndarray  # (members,): each one's place among those
    places: np.ndarray  # by pattern: its place among those, and -1 between leaves

    @classmethod
    def of(cls, rows: np.ndarray, n_levels: int, n_words: int) -> "Side":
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
    side: Side, level: int, node: np.void, is_right: bool, slot: int, sets: np.ndarray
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
def drop_failing(side: Side, level: int, slot: int) -> None:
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
def group(side: Side, level: int, n_slots: int) -> tuple[int, int]:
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
