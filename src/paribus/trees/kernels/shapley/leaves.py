"""One leaf's Shapley values.

A mix of a row and a background row reaches a leaf only if they fail no slot in common, and then
just when it takes from the row all `g` slots that the background fails, and none of the `f` that
the row fails. Each of the first gains `(g - 1)! f! / (g + f)!` of the leaf, and each of the
second loses `(f - 1)! g! / (g + f)!`.
"""

from typing import NamedTuple

import numpy as np

from paribus._runtime.compiling import borrowing_kernel
from paribus._runtime.simd import aligned_zeros, first_bit
from paribus.trees.kernels.lanes import count_bits
from paribus.trees.kernels.shapley.sides import Side, group
from paribus.trees.kernels.shapley.vectors import LANES, WORD, add_scaled, disjoint


class Ledger(NamedTuple):
    """Slots are stored in *chunks* of `LANES`, each one vector."""

    weights: np.ndarray  # (background,)
    group_weights: np.ndarray  # (background groups,)
    group_failures: np.ndarray  # (background groups,): g
    gains: np.ndarray  # [f, g]
    byte_bits: np.ndarray  # vector `b` has the bits of the byte `b`, lowest first
    shares: np.ndarray  # (row groups * chunks, LANES): of the leaf in hand
    credits: np.ndarray  # (width * chunks * rows, LANES): what each slot on the path has so far

    @classmethod
    def of(cls, n_rows: int, weights: np.ndarray, n_slots: int, width: int) -> "Ledger":
        f, g = np.ogrid[1 : n_slots + 1, 1 : n_slots + 1]
        gains = np.zeros((n_slots + 1, n_slots + 1))
        gains[:, 1:] = np.cumprod(np.vstack([1 / g, f / (f + g)]), axis=0)
        n_vectors = n_rows * -(-n_slots // LANES)
        sizes = n_vectors, width * n_vectors, 256
        shares, credits, bits = (aligned_zeros((size, LANES), float) for size in sizes)
        bits[:] = (np.arange(256)[:, None] >> np.arange(LANES)) & 1
        failures = np.empty(len(weights), np.uint32)
        return cls(weights, np.empty(len(weights)), failures, gains, bits, shares, credits)


@borrowing_kernel
def credit_leaf(
    rows: Side, background: Side, ledger: Ledger, level: int, n_slots: int, leaf: np.ndarray
) -> None:
    theirs, n_theirs = group(background, level, n_slots)
    weights, listed = ledger.group_weights, background.lists[level]
    for k in range(n_theirs):
        weights[k], ledger.group_failures[k] = 0, _failures(background.patterns, theirs, k)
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


@borrowing_kernel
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
    weights, failures, n_chunks = ledger.group_weights, ledger.group_failures, -(-n_slots // LANES)
    _, n_words, n_members = others.shape
    for vector in range(n_ours * n_chunks):
        for lane in range(LANES):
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
    return (patterns[level, chunk >> 3, member] >> (chunk & 7) * LANES) & 255


@borrowing_kernel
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
