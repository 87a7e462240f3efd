"""The compiled search: a rough distance on small integers, then an exact one for the few that pass.

A row is a *point*, with one float for each axis, and a *code*, which is that point rounded to
16 bits. Codes lie in leaves `(leaves, axes, LEAF_ROWS)`. Keys are as `Search` describes them.

The distance is a sum over the axes if `power` is None, which compiles a kernel for that alone.
Otherwise it is Minkowski's, and the rough one is a sum of squares or, for a high power, the widest.
"""

import numpy as np

from paribus._runtime.compiling import kernel, part
from paribus._runtime.simd import first_bit
from paribus.neighbors.sieve import (
    LEAF_ROWS,
    SQUARE_SHIFT,
    add_in_any_order,
    rows_within,
    rows_within_squares,
    rows_within_widest,
)

GROUP = 32  # queries that open a leaf one after another, while it is in the processor's cache
NO_KEY = np.iinfo(np.int64).max
_MOST_ROUGH = 65_535
_FARTHEST = 1e150
_ROWS_AT_ONCE = 256
_HIGH_POWER = 6


@kernel
def place(values: np.ndarray, axes: np.ndarray, points: np.ndarray, codes: np.ndarray) -> None:
    """From `values[feature, row]`, fill `codes[axis, row]` and, unless empty, `points`."""
    placed = np.zeros(_ROWS_AT_ONCE)
    for start in range(0, codes.shape[1], _ROWS_AT_ONCE):
        for j in range(len(axes)):
            axis = axes[j]
            column = values[axis.feature, start : start + _ROWS_AT_ONCE]
            coded = codes[j, start : start + _ROWS_AT_ONCE]
            center, stretch, missing = axis.center, axis.stretch, axis.missing
            least, greatest = axis.least, axis.greatest
            origin, steps, top = axis.origin, axis.steps, axis.top
            for row in range(len(column)):
                value = column[row]
                value = least if value == -np.inf else greatest if value == np.inf else value
                value -= center
                value = -_FARTHEST if value < -_FARTHEST else value
                value = _FARTHEST if value > _FARTHEST else value
                point = value * stretch if value == value else missing
                code = (point - origin) * steps + 0.5
                code = 0.0 if code < 0 else top if code > top else code
                placed[row] = point
                coded[row] = np.int32(code if point == point else -1.0)
            for row in range(len(column) if len(points) else 0):
                points[np.uint64(start + row), j] = placed[row]


@kernel
def leaf_bounds(
    codes: np.ndarray, lows: np.ndarray, highs: np.ndarray, mismatches: np.ndarray,
    power: float | None, bounds: np.ndarray, priorities: np.ndarray,
) -> None:  # fmt: skip
    """Add to `bounds[leaf, query]` the rough distance to the box round the leaf's codes.

    `codes` is `(axes, GROUP)`, and `mismatches` is negative on the axis of a number. A leaf's
    priority is lowest if it is very near one query and fairly near them all.
    """
    for leaf in range(len(bounds)):
        for axis in range(len(mismatches)):
            low, high, mismatch = lows[axis, leaf], highs[axis, leaf], np.int32(mismatches[axis])
            for i in range(GROUP):
                code = codes[axis, i]
                below, above = np.int32(low - code), np.int32(code - high)
                gap = below if below > above else above
                term = gap if mismatch < 0 else mismatch
                term = term if (gap > 0) & (code >= 0) else np.int32(0)
                if power is None:
                    bounds[leaf, i] += term
                elif power < _HIGH_POWER:
                    bounds[leaf, i] += np.int32(term * term) >> SQUARE_SHIFT
                else:
                    bounds[leaf, i] = max(bounds[leaf, i], term)
        least, total = bounds[leaf, 0], 0
        for i in range(GROUP):
            least = bounds[leaf, i] if bounds[leaf, i] < least else least
            total += bounds[leaf, i]
        priorities[leaf] = least + total // (2 * GROUP)


@kernel
def scan_leaves(
    index: tuple, queries: np.ndarray, codes: np.ndarray, own: np.ndarray,
    skips: bool | None, power: float | None, bounds: np.ndarray, visits: np.ndarray,
    n_wanted: int, found: np.ndarray,
) -> None:  # fmt: skip
    """Leave in `found[query]` keys that include the `n_wanted` least, but not row `own[query]`.

    `skips` is True if some coordinates are missing. Otherwise it is None, which compiles a quicker
    kernel.
    """
    points, caps, weights, leaves, mismatches, n_numbers, steps, rows, ranks, rank_mask = index
    # Each row of `found` holds `n_keys` keys and then, up to `n_found`, slots yet to be measured.
    n_keys, n_found = np.zeros(len(queries), np.int64), np.zeros(len(queries), np.int64)
    limits, distance = np.zeros(len(queries), np.int64), np.zeros(1)
    bits = distance.view(np.int64)
    for i in range(len(queries)):
        limits[i] = NO_KEY
    for visit in range(len(visits)):
        leaf, is_last = visits[visit], visit == len(visits) - 1
        n_lanes = len(rows) - leaf * LEAF_ROWS
        lanes = -1 if n_lanes >= LEAF_ROWS else (1 << n_lanes) - 1
        opening = np.int64(0)  # as bits, since a branch for each query is often mispredicted
        for i in range(len(queries)):
            opening |= np.int64((bounds[leaf, i] <= limits[i]) | is_last) << i
        while opening:
            i, opening = first_bit(opening), opening & (opening - 1)
            limit = limits[i] if limits[i] < _MOST_ROUGH else _MOST_ROUGH
            if power is None:
                passed = rows_within(leaves[leaf], codes[i], mismatches, n_numbers, limit, skips)
            elif power < _HIGH_POWER:
                passed = rows_within_squares(leaves[leaf], codes[i], limit)
            else:
                passed = rows_within_widest(leaves[leaf], codes[i], limit)
            passed, count = passed & lanes, n_found[i]
            while passed:
                found[i, count] = leaf * LEAF_ROWS + first_bit(passed)
                passed, count = passed & (passed - 1), count + 1
            n_found[i] = count
            is_full = count + LEAF_ROWS >= found.shape[1]
            if not (is_full or is_last or (n_keys[i] == 0 and count > n_wanted)):
                continue
            for at in range(n_keys[i], count):
                slot = found[i, at]
                distance[0] = _distance(queries, i, points, rows[slot], caps, weights, skips, power)
                key = (bits[0] + (rank_mask >> 1)) & ~rank_mask | ranks[slot]
                found[i, at] = NO_KEY if rows[slot] == own[i] else key
            count, greatest = _keep_least(found[i], count, n_wanted)
            n_keys[i] = n_found[i] = count
            bits[0] = greatest & ~rank_mask
            rough = _most_rough(distance[0] * steps, n_numbers, power)
            limits[i] = np.int64(rough) if rough < 2**31 else NO_KEY
    for i in range(len(queries)):
        for at in range(n_keys[i], found.shape[1]):
            found[i, at] = NO_KEY


@kernel
def measure(
    queries: np.ndarray, points: np.ndarray, positions: np.ndarray,
    caps: np.ndarray, weights: np.ndarray, skips: bool | None, power: float | None,
    distances: np.ndarray,
) -> None:  # fmt: skip
    """Fill in the distance from each query to the points at its own `positions[query]`."""
    for i in range(len(queries)):
        for rank in range(positions.shape[1]):
            row = positions[i, rank]
            distances[i, rank] = _distance(queries, i, points, row, caps, weights, skips, power)


@kernel
def _distance(
    queries: np.ndarray, i: int, points: np.ndarray, row: int,
    caps: np.ndarray, weights: np.ndarray, skips: bool | None, power: float | None,
) -> float:  # fmt: skip
    if power is not None:
        return _minkowski(queries[i], points[row], power) * weights[0]  # they are all equal
    total = usable = 0.0
    for axis in range(len(caps)):
        gap = abs(points[row, axis] - queries[i, axis])
        term = weights[axis] * (gap if gap < caps[axis] else caps[axis])
        if skips is not None:
            term = term if gap == gap else 0.0
            usable = add_in_any_order(usable, weights[axis] if gap == gap else 0.0)
        total = add_in_any_order(total, term)
    if skips is None:
        return total
    return total / usable if usable > 0 else np.inf


@part
def _minkowski(query: np.ndarray, point: np.ndarray, power: float) -> float:
    total = widest = 0.0
    if power == 2:
        for axis in range(len(query)):
            total = add_in_any_order(total, (point[axis] - query[axis]) ** 2)
        return np.sqrt(total)
    for axis in range(len(query)):
        widest = max(widest, abs(point[axis] - query[axis]))
    if power == np.inf or widest == 0:
        return widest
    for axis in range(len(query)):  # against the widest, so that no power overflows
        total += (abs(point[axis] - query[axis]) / widest) ** power
    return widest * total ** (1 / power)


@part
def _most_rough(distance: float, n_numbers: int, power: float | None) -> float:
    """For a row within a distance, given in steps. Rounding adds up to a step on each axis."""
    if power is None:
        return distance + n_numbers + 1
    if power >= _HIGH_POWER:
        return distance + 2
    euclidean = distance * n_numbers ** max(0, 0.5 - 1 / power)
    return (euclidean + np.sqrt(n_numbers)) ** 2 / 2**SQUARE_SHIFT + 1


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
