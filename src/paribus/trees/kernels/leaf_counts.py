"""The total of the sums over many rows, for points that all the rows share.

total[point] = the sum, over leaves that the point's changed columns allow, of the leaf's value
times the weight of the rows that its other columns allow. No changed row is ever built.
"""

import numpy as np

from paribus._runtime.compiling import kernel, part
from paribus.trees.ensemble import LEAF, Trees
from paribus.trees.kernels.bit_sets import weight_of
from paribus.trees.kernels.lanes import add_to_lanes
from paribus.trees.kernels.row_sets import Walk, enter, entries_at, new_walk, next_leaf, sort_rows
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
    """
    walk, n_points = new_walk(trees, n_rows, packs), packs.first_point[-1]
    below = np.empty((len(walk.order), trees.values.shape[1]))
    for tree in range(len(trees.first_sum)):
        root, first_sum = trees.starts[tree], trees.first_sum[tree]
        order = walk.order[: sort_rows(walk, trees, root, columns, n_rows)]
        _total_below(walk, trees, root, order, weights, below)
        for k in range(below.shape[1]):
            totals[first_sum + k] += below[0, k]
        for place, at in enumerate(order):
            for e in entries_at(packs, trees.nodes[root + at]):
                entry = packs.entries[e]
                if enter(walk, place, entry):
                    own = out[first_sum * n_points + packs.first_point[entry["pack"]] :]
                    _recount(walk, trees, root, packs, entry, weights, below[at], own)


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
    packs: Packs,
    entry: np.void,
    weights: np.ndarray,
    unchanged: np.ndarray,
    out: np.ndarray,
) -> None:
    """Replace the `unchanged` total of the subtree just entered by each point's."""
    stride, n_points = packs.first_point[-1], entry["n_lanes"]
    _add_to_points(out, stride, walk.points[0], n_points, -1.0, unchanged)
    top = next_leaf(walk, 0, trees, root, packs, entry["pack"])
    while top >= 0:
        weight, values = weight_of(walk.rows[top], weights), trees.values[root + walk.stack[top]]
        _add_to_points(out, stride, walk.points[top], n_points, weight, values)
        top = next_leaf(walk, top - 1, trees, root, packs, entry["pack"])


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
