"""Taking the rows and the background down every branch of the trees, depth first."""

from typing import NamedTuple

import numpy as np

from paribus._runtime.compiling import borrowing_kernel, kernel
from paribus.trees.ensemble import LEAF
from paribus.trees.kernels.shapley.leaves import Ledger, credit_leaf, settle
from paribus.trees.kernels.shapley.sides import Side, descend, drop_failing


class Trail(NamedTuple):
    """The way from the root to the node in hand."""

    path: np.ndarray  # (levels,)
    n_children_done: np.ndarray  # (levels,)
    n_slots: np.ndarray  # (levels,): taken by the splits above
    slots: np.ndarray  # (features,): -1 for one that is not on the way

    @classmethod
    def of(cls, n_levels: int, n_features: int) -> "Trail":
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
    trail: Trail,
    rows: Side,
    background: Side,
    ledger: Ledger,
    totals: np.ndarray,
) -> None:
    """Add the Shapley values of the trees at `roots` to `totals`, `(features, sums, rows)`."""
    path, n_children_done, n_slots, slots = trail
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
                    settle(rows, ledger, level, slot, totals[feature], first_sums[tree])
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
                credit_leaf(rows, background, ledger, below, n_slots[below], values[child])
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
