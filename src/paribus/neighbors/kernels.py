"""The compiled search. Rows lie in leaves `(leaves, axes, LEAF_ROWS)`, so loops run along rows.

A candidate is one integer key: the bits of its distance, which order as the distance does, with
the lowest replaced by the row's place in the order that settles ties.
"""

import numpy as np

from paribus.compiled import kernel

LEAF_ROWS = 128
AXES_PER_PASS = 4
NO_KEY = np.iinfo(np.int64).max


@kernel
def leaf_bounds(
    queries: np.ndarray, lows: np.ndarray, highs: np.ndarray, caps: np.ndarray, bounds: np.ndarray
) -> None:
    """Add to `bounds[query, leaf]` the distance to the box round the leaf's rows."""
    for i in range(len(queries)):
        for axis in range(len(caps)):
            value, cap = queries[i, axis], caps[axis]
            for leaf in range(bounds.shape[1]):
                below, above = lows[axis, leaf] - value, value - highs[axis, leaf]
                gap = below if below > above else above
                gap = gap if gap > 0 else 0.0
                bounds[i, leaf] += gap if gap < cap else cap


@kernel
def scan_leaves(
    queries: np.ndarray,
    leaves: np.ndarray,
    ranks: np.ndarray,
    caps: np.ndarray,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    visits: np.ndarray,
    n_wanted: int,
    rank_mask: int,
    found: np.ndarray,
) -> None:
    """Leave in `found[query]` keys that include the `n_wanted` least, then `NO_KEY`.

    `bounds` holds the least key that each leaf could give. `weights` is given only where some
    coordinates are missing, and a distance is then divided by the weight of those that are not.
    """
    counts = np.zeros(len(queries), np.int64)
    limits = np.zeros(len(queries), np.int64)
    distances, usable = np.zeros(LEAF_ROWS), np.zeros(LEAF_ROWS)
    keys = distances.view(np.int64)
    for i in range(len(queries)):
        limits[i] = NO_KEY - 1
    for leaf in visits:
        for i in range(len(queries)):
            limit = limits[i]
            if bounds[i, leaf] > limit:
                continue
            if weights is None:
                _distances(queries, i, leaves, leaf, caps, distances)
            else:
                _distances_with_gaps(queries, i, leaves, leaf, caps, weights, distances, usable)
            least = NO_KEY
            for row in range(LEAF_ROWS):
                key = (keys[row] + (rank_mask >> 1)) & ~rank_mask | ranks[leaf, row]
                keys[row] = key
                least = key if key < least else least
            if least > limit:
                continue
            count = np.uint64(counts[i])
            for row in range(LEAF_ROWS):
                found[i, count] = keys[row]
                count += np.uint64(keys[row] <= limit)
            counts[i] = count
            if counts[i] + LEAF_ROWS >= found.shape[1] or (
                limit == NO_KEY - 1 and counts[i] >= n_wanted
            ):
                counts[i], limits[i] = _keep_least(found[i], counts[i], n_wanted)
    for i in range(len(queries)):
        for slot in range(counts[i], found.shape[1]):
            found[i, slot] = NO_KEY


@kernel
def _distances(
    queries: np.ndarray, i: int, leaves: np.ndarray, leaf: int, caps: np.ndarray, out: np.ndarray
) -> None:
    for row in range(LEAF_ROWS):
        out[row] = 0.0
    for step in range(len(caps) // AXES_PER_PASS):
        axis = step * AXES_PER_PASS
        q0, q1 = queries[i, axis], queries[i, axis + 1]
        q2, q3 = queries[i, axis + 2], queries[i, axis + 3]
        c0, c1, c2, c3 = caps[axis], caps[axis + 1], caps[axis + 2], caps[axis + 3]
        for row in range(LEAF_ROWS):
            d0, d1 = abs(leaves[leaf, axis, row] - q0), abs(leaves[leaf, axis + 1, row] - q1)
            d2, d3 = abs(leaves[leaf, axis + 2, row] - q2), abs(leaves[leaf, axis + 3, row] - q3)
            first = (d0 if d0 < c0 else c0) + (d1 if d1 < c1 else c1)
            second = (d2 if d2 < c2 else c2) + (d3 if d3 < c3 else c3)
            out[row] += first + second


@kernel
def _distances_with_gaps(
    queries: np.ndarray,
    i: int,
    leaves: np.ndarray,
    leaf: int,
    caps: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    usable: np.ndarray,
) -> None:
    for row in range(LEAF_ROWS):
        out[row], usable[row] = 0.0, 0.0
    for axis in range(len(caps)):
        value, cap, weight = queries[i, axis], caps[axis], weights[axis]
        for row in range(LEAF_ROWS):
            gap = abs(leaves[leaf, axis, row] - value)
            is_known = gap == gap
            out[row] += (gap if gap < cap else cap) if is_known else 0.0
            usable[row] += weight if is_known else 0.0
    for row in range(LEAF_ROWS):
        out[row] = out[row] / usable[row] if usable[row] > 0 else np.inf


@kernel
def _keep_least(keys: np.ndarray, count: int, n_wanted: int) -> tuple[int, int]:
    """Keep the `n_wanted` least keys and a few more. Returns their number and an upper limit.

    Counting under a guessed limit runs on vectors, which a heap or a partition cannot.
    """
    low, high = NO_KEY, 0
    for slot in range(count):
        low = keys[slot] if keys[slot] < low else low
        high = keys[slot] if keys[slot] > high else high
    n_kept = count
    while n_kept > n_wanted + n_wanted // 16:
        guess, n_under = low + (high - low) // 2, 0
        for slot in range(count):
            n_under += keys[slot] <= guess
        if n_under < n_wanted:
            low = guess + 1
        else:
            high, n_kept = guess, n_under
    end = np.uint64(0)
    for slot in range(count):
        key = keys[slot]
        keys[end] = key
        end += np.uint64(key <= high)
    return n_kept, high
