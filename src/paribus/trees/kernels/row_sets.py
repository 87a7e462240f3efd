"""Walking a tree with all the rows at once, for points that they share.

Rows and points are both sets of bits, so a split sorts 64 of them in one operation. A split on a
changed column divides the points, and any other the rows; each leaf is met with the rows and the
points that reach it together. Only the subtrees below a changed column are walked again.
"""

from typing import NamedTuple

import numpy as np

from paribus._runtime.compiling import kernel, part
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.bit_sets import copy_up, full_word, n_words, split_points, split_rows
from paribus.trees.kernels.splits import lanes_right
from paribus.trees.packs import Packs


class Walk(NamedTuple):
    """Working space. Nodes are counted from their tree's root."""

    order: np.ndarray  # the nodes, each followed by those below it
    sizes: np.ndarray  # of the subtree at each node
    right: np.ndarray  # at each node, the rows that would go right
    reach: np.ndarray  # at each node, the rows that reach it unchanged
    done_to: np.ndarray  # for each pack, the place in `order` after its last subtree
    stack: np.ndarray  # nodes still to visit,
    rows: np.ndarray  # with their rows
    points: np.ndarray  # and their points


@kernel
def new_walk(trees: Trees, n_rows: int, packs: Packs) -> Walk:
    n_nodes = n_points = 0
    for tree in range(len(trees.first_sum)):
        n_nodes = max(n_nodes, trees.starts[tree + 1] - trees.starts[tree])
    for entry in packs.entries:
        n_points = max(n_points, entry["n_lanes"])
    lists = np.empty((3, n_nodes), np.int64)
    sets = np.empty((3, n_nodes, n_words(n_rows)), np.int64)
    points = np.empty((n_nodes, n_words(n_points)), np.int64)
    done_to = np.empty(len(packs.lanes), np.int64)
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
def entries_at(packs: Packs, node: np.void) -> range:
    """The positions of those that change the node's column. A leaf has none."""
    column = node["column"]
    return range(packs.first_entry[max(column, 0)], packs.first_entry[column + 1])


@part
def enter(walk: Walk, place: int, entry: np.void) -> bool:
    """Stack the node at a place in the order, unless the pack has met a changed column above it."""
    pack, at = entry["pack"], walk.order[place]
    if place < walk.done_to[pack]:
        return False
    walk.done_to[pack], walk.stack[0] = place + walk.sizes[at], at
    for word in range(walk.rows.shape[1]):
        walk.rows[0, word] = walk.reach[at, word]
    for word in range(n_words(entry["n_lanes"])):
        walk.points[0, word] = full_word(entry["n_lanes"], word)
    return True


@part
def next_leaf(walk: Walk, top: int, trees: Trees, root: int, packs: Packs, pack: int) -> int:
    """Go on until a leaf is on top of the stack. Returns that top, or -1 when all are visited."""
    stack, rows, points = walk.stack, walk.rows, walk.points
    while top >= 0:
        node = trees.nodes[root + stack[top]]
        if node["column"] == LEAF:
            break
        entry = packs.entry_of[pack, node["column"] + 1]
        if entry < 0:
            has_low, has_high = split_rows(rows, top, walk.right[stack[top]])
        else:
            has_low, has_high = split_points(
                points, top, node, packs, packs.entries[entry], trees.sets
            )
        if has_low and has_high:
            copy_up(points if entry < 0 else rows, top)
            stack[top + 1] = node["children"][1] - root
        stack[top] = node["children"][0 if has_low else 1] - root
        top += has_low + has_high - 1
    return top
