"""Rows as points and as 16-bit codes, and an order in which rows that are alike lie together."""

import heapq

import numpy as np

from paribus.neighbors.axes import Axis
from paribus.neighbors.kernels import place

_SAMPLE_ROWS = 1024
_TOP_CODE = 32_767
_TYPICAL_STEPS = 40_000  # between two rows taken at random, so that near ones stay under 65,535
_MOST_HALVINGS = 8

# A code is `(coordinate - origin) * steps`, rounded and held between 0 and `top`.
_RECORD = np.dtype(
    [
        ("feature", np.intp),
        *((name, float) for name in (*Axis._fields[1:], "origin", "steps", "top")),
    ]
)


class Coding:
    """The scale of the codes comes from a sample. It decides how quick a search is, never what it
    finds: holding a code within its limits can only bring two rows closer."""

    def __init__(self, values: np.ndarray, axes: list[Axis]) -> None:
        numbers_first = sorted(axes, key=lambda axis: axis.cap < np.inf)
        self.axes = np.array([(*axis, 0, 0, 0) for axis in numbers_first], dtype=_RECORD)
        self.n_numbers = int(np.isinf(self.axes["cap"]).sum())
        sample = values[np.random.default_rng(0).integers(len(values), size=_SAMPLE_ROWS)]
        self.steps = self._fit(self.placed(sample)[0])
        self._sample_codes = self.placed(sample)[1]
        costs = np.minimum(self.axes["cap"] * self.steps, _TOP_CODE)
        self.mismatches = np.where(np.isinf(self.axes["cap"]), -1, costs).astype(np.int16)
        self._cuts = self._halvings(len(values).bit_length())

    def placed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points `(rows, axes)` and codes `(axes, rows)`. A missing one is NaN, and -1."""
        columns = np.ascontiguousarray(rows.T).view()
        columns.flags.writeable = False  # or the kernel would be compiled once for each
        points = np.empty((len(rows), len(self.axes)))
        codes = np.empty(points.shape[::-1], dtype=np.int16)
        place(columns, self.axes, points, codes)
        return points, codes

    def order(self, codes: np.ndarray) -> np.ndarray:
        """Along a curve that visits the cells of a grid, each next to the one before."""
        n_rows = codes.shape[1]
        keys, is_odd = np.zeros(n_rows, dtype=np.int64), np.zeros(n_rows, dtype=bool)
        for axis, cuts in self._cuts:
            for cut in cuts:
                is_odd ^= codes[axis] > cut
            keys += keys
            keys += is_odd
        n_bits = n_rows.bit_length()
        return np.sort(keys << n_bits | np.arange(n_rows)) & ((1 << n_bits) - 1)

    def _fit(self, points: np.ndarray) -> float:
        """Set each axis's scale, and return the number of steps in a distance of 1."""
        numbers, levels = self.axes[: self.n_numbers], self.axes[self.n_numbers :]
        known = np.sort(np.nan_to_num(points[:, : self.n_numbers]), axis=0)
        low, high = known[2], known[-3]
        typical = 1.4 * np.abs(known.clip(low, high) - known[len(known) // 2]).mean(axis=0).sum()
        typical += levels["cap"].sum()
        steps = 1 / (max(typical / _TYPICAL_STEPS, (high - low).max(initial=0) / _TOP_CODE) or 1)
        numbers["origin"], numbers["steps"] = low, steps
        numbers["top"] = np.minimum((high - low) * steps + 1, _TOP_CODE)
        levels["origin"], levels["steps"] = -levels["stretch"], 1 / levels["stretch"]
        levels["top"] = _TOP_CODE
        return float(steps)

    def _halvings(self, count: int) -> list[tuple[int, list[int]]]:
        """Again and again, the widest axis, and the codes that cut each of its parts in two."""
        codes = self._sample_codes.astype(int)
        gaps = np.abs(codes - np.roll(codes, 1, axis=1))
        gaps[self.n_numbers :] = (gaps > 0)[self.n_numbers :] * self.mismatches[
            self.n_numbers :, None
        ]
        widest = [(-width, axis, 1) for axis, width in enumerate(gaps.mean(axis=1)) if width]
        heapq.heapify(widest)
        halvings: list[tuple[int, list[int]]] = []
        while widest and len(halvings) < count:
            width, axis, depth = heapq.heappop(widest)
            ordered = np.sort(codes[axis])
            edges = ordered[:: _SAMPLE_ROWS >> depth].tolist()
            if cuts := set(edges[1::2]) - set(edges[2::2]) - {int(ordered[-1])}:
                halvings.append((axis, sorted(cuts)))
            if depth < _MOST_HALVINGS:
                shrink = 2 if axis < self.n_numbers else 1.2
                heapq.heappush(widest, (width / shrink, axis, depth + 1))
        return halvings
