"""One leaf's Shapley values.

A mix of a row and a background row reaches a leaf only if they fail no slot in common, and then
just when it takes from the row all `g` slots that the background fails, and none of the `f` that
the row fails. Each of the first gains `(g - 1)! f! / (g + f)!` of the leaf, and each of the
second loses `(f - 1)! g! / (g + f)!`.
"""

from typing import NamedTuple

import numpy as np

from paribus.compiled import kernel
from paribus.trees.kernels.shapley.sides import Side, group
from paribus.trees.kernels.shapley.vectors import (
    BYTE_BITS,
    LANES,
    add_scaled,
    count_bits,
    lowest_bit,
)


class Ledger(NamedTuple):
    """Slots are stored in *chunks* of `LANES`, each one vector."""

    weights: np.ndarray  # (background,)
    group_weights: np.ndarray  # (background groups,)
    gains: np.ndarray  # [f, g]
    byte_bits: np.ndarray
    shares: np.ndarray  # (row groups * chunks, LANES): of the leaf in hand
    credits: np.ndarray  # (width * chunks * rows, LANES): what each slot on the path has so far

    @classmethod
    def of(cls, n_rows: int, weights: np.ndarray, n_slots: int, width: int) -> "Ledger":
        f, g = np.ogrid[1 : n_slots + 1, 1 : n_slots + 1]
        gains = np.zeros((n_slots + 1, n_slots + 1))
        gains[:, 1:] = np.cumprod(np.vstack([1 / g, f / (f + g)]), axis=0)
        n_vectors = n_rows * -(-n_slots // LANES)
        shares, credits = np.empty((n_vectors, LANES)), np.zeros((width * n_vectors, LANES))
        return cls(weights, np.empty(len(weights)), gains, BYTE_BITS, shares, credits)


@kernel
def credit_leaf(
    rows: Side, background: Side, ledger: Ledger, level: int, n_slots: int, leaf: np.ndarray
) -> None:
    theirs, n_theirs = group(background, level, n_slots)
    weights, listed = ledger.group_weights, background.lists[level]
    for k in range(n_theirs):
        weights[k] = 0
    for k in range(background.counts[level]):
        weights[background.groups[k]] += ledger.weights[background.members[listed, k]]

    ours, n_ours = group(rows, level, n_slots)
    _share_out(rows.patterns, ours, n_ours, background.patterns, theirs, n_theirs, ledger, n_slots)

    n_rows, n_chunks, listed = len(rows.groups), -(-n_slots // LANES), rows.lists[level]
    shares, credits, members, groups = ledger.shares, ledger.credits, rows.members, rows.groups
    for output in range(len(leaf)):
        value = leaf[output]
        for chunk in range(n_chunks if value else 0):
            start = output * len(shares) + chunk * n_rows
            for k in range(rows.counts[level]):
                add_scaled(
                    credits, start + members[listed, k], shares, groups[k] * n_chunks + chunk, value
                )


@kernel
def _share_out(
    patterns: np.ndarray,
    ours: int,
    n_ours: int,
    others: np.ndarray,
    theirs: int,
    n_theirs: int,
    ledger: Ledger,
    n_slots: int,
) -> None:
    """Fill `shares`, for a leaf of value 1."""
    shares, gains, bits = ledger.shares, ledger.gains, ledger.byte_bits
    weights, n_words, n_chunks = ledger.group_weights, -(-n_slots // 64), -(-n_slots // LANES)
    for vector in range(n_ours * n_chunks):
        for lane in range(LANES):
            shares[vector, lane] = 0
    for own in range(n_ours):
        f, loss = np.uint64(0), 0.0
        for word in range(n_words):
            f += np.uint64(count_bits(patterns[ours, word, own]))
        for start in range(0, n_theirs, 64):
            matches = -1
            for word in range(n_words):
                pattern, found = patterns[ours, word, own], 0
                for k in range(min(64, n_theirs - start)):
                    found |= (others[theirs, word, np.uint64(start + k)] & pattern == 0) << k
                matches &= found
            while matches:
                other = np.uint64(start + lowest_bit(matches))
                matches &= matches - 1
                g = np.uint64(count_bits(others[theirs, 0, other]))
                for word in range(1, n_words):
                    g += np.uint64(count_bits(others[theirs, word, other]))
                loss += weights[other] * gains[g, f]
                gain = weights[other] * gains[f, g]
                for chunk in range(n_chunks):
                    byte = (others[theirs, chunk >> 3, other] >> (chunk & 7) * LANES) & 255
                    add_scaled(shares, own * n_chunks + chunk, bits, byte, gain)
        for chunk in range(n_chunks):
            byte = (patterns[ours, chunk >> 3, own] >> (chunk & 7) * LANES) & 255
            add_scaled(shares, own * n_chunks + chunk, bits, byte, -loss)


@kernel
def settle(
    rows: Side, ledger: Ledger, level: int, slot: int, totals: np.ndarray, first: int
) -> None:
    """Move a slot's credits to `totals`, `(sums, rows)`, once all the leaves below are done."""
    credits, members, listed = ledger.credits, rows.members, rows.lists[level]
    lane = np.uint64(slot % LANES)
    for output in range(len(credits) // len(ledger.shares)):
        start = np.uint64(output * len(ledger.shares) + slot // LANES * len(rows.groups))
        for k in range(rows.counts[level]):
            row = members[listed, k]
            totals[first + output, row] += credits[start + row, lane]
            credits[start + row, lane] = 0
