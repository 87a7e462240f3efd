"""TreeSHAP in two halves: group rows by pattern at every leaf, and cross one row with the groups.

Slots and patterns are those of `treeshap`. A *step* goes from a split to one of its children.
"""

import numpy as np

from paribus._runtime.compiling import kernel
from paribus._runtime.simd import first_bit
from paribus.trees.kernels.simd import count_bits
from paribus.trees.kernels.splits import goes_right

MOST_SLOTS = 32
STEP = np.dtype(
    [("split", np.int64), ("level", np.int32), ("slot", np.int32), ("is_right", np.bool_),
     ("is_last", np.bool_)],
    align=True,
)  # fmt: skip
_GOLDEN = 0x9E3779B1  # Knuth's multiplicative hash


@kernel
def group_by_leaf(
    nodes: np.ndarray,
    sets: np.ndarray,
    steps: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    patterns: np.ndarray,
    totals: np.ndarray,
    ends: np.ndarray,
) -> bool:
    """Fill in each leaf's distinct `patterns`, their weights, and where they end. `steps` are
    depth first, and `columns` is `(columns, rows)`. False if `patterns` is too short."""
    n_rows, n_found, leaf = len(weights), 0, 0
    levels = np.zeros((steps["level"].max() + 2, n_rows), np.uint32)
    n_bits = int(np.log2(n_rows)) + 2
    places = np.full(1 << n_bits, -1, np.int64)  # those of earlier leaves count as empty
    for step in steps:
        node, is_right, bit = nodes[step["split"]], step["is_right"], np.uint32(1 << step["slot"])
        values, above, below = (
            columns[node["column"]],
            levels[step["level"]],
            levels[step["level"] + 1],
        )
        for k in range(n_rows):
            below[k] = above[k] | bit * (goes_right(node, values[k], sets) != is_right)
        if not step["is_last"]:
            continue
        first = n_found
        for k in range(n_rows):
            at = ((np.int64(below[k]) * _GOLDEN) & 0xFFFFFFFF) >> (32 - n_bits)
            while places[at] >= first and patterns[places[at]] != below[k]:
                at = (at + 1) & (len(places) - 1)
            if places[at] < first:
                if n_found == len(patterns):
                    return False
                places[at], patterns[n_found], totals[n_found] = n_found, below[k], 0
                n_found += 1
            totals[places[at]] += weights[k]
        ends[leaf] = n_found
        leaf += 1
    return True


@kernel
def leaf_shares(
    own: np.ndarray, patterns: np.ndarray, weights: np.ndarray, ends: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """`(leaves, slots)`: each slot's share of a leaf of value 1, for a row with `own` patterns."""
    shares, start = np.zeros((len(ends), MOST_SLOTS)), 0
    for leaf in range(len(ends)):
        ours = np.int64(own[leaf])
        f, loss = count_bits(ours), 0.0
        for k in range(start, ends[leaf]):
            theirs = np.int64(patterns[k])
            if ours & theirs:
                continue
            g = count_bits(theirs)
            loss += weights[k] * gains[g, f]
            gain = weights[k] * gains[f, g]
            while theirs:
                shares[leaf, first_bit(theirs)] += gain
                theirs &= theirs - 1
        while ours:
            shares[leaf, first_bit(ours)] -= loss
            ours &= ours - 1
        start = ends[leaf]
    return shares
