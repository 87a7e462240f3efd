"""Rows as points and as 16-bit codes, and an order in which rows that are alike lie together."""

import heapq

import numpy as np

from paribus.neighbors.axes import Axis
from paribus.neighbors.kernels import place

_SAMPLE_ROWS = (256, 1024)  # for a small table, and for a large one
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

    def __init__(
        self, values: np.ndarray, axes: list[Axis], feature_weights: np.ndarray, is_summed: bool
    ) -> None:
        numbers_first = sorted(axes, key=lambda axis: axis.cap < np.inf)
        self.axes = np.array([(*axis, 0, 0, 0) for axis in numbers_first], dtype=_RECORD)
        features, self.caps = self.axes["feature"], self.axes["cap"].copy()
        self.weights = feature_weights[features] / feature_weights[np.unique(features)].sum()
        self.n_numbers = int(np.isinf(self.caps).sum())
        size = _SAMPLE_ROWS[len(values) > 10 * _SAMPLE_ROWS[1]]
        sample = values[np.random.default_rng(0).integers(len(values), size=size)]
        self.steps = self._fit(self.placed(sample)[0], is_summed)
        finite_caps = np.nan_to_num(self.caps, posinf=0)
        costs = np.minimum(finite_caps * self.weights * self.steps, _TOP_CODE)
        self.mismatches = np.where(np.isinf(self.caps), -1, costs).astype(np.int16)
        self._cuts = self._halvings(self.codes(sample).astype(int), len(values).bit_length())
        self.cut_axes = np.unique([axis for axis, _ in self._cuts]).astype(np.intp)

    def placed(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points `(rows, axes)` and codes `(axes, rows)`. A missing one is NaN, and -1."""
        points = np.empty((len(rows), len(self.axes)))
        return points, self._place(rows, points)

    def codes(self, rows: np.ndarray) -> np.ndarray:
        return self._place(rows, np.empty((0, 0)))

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

    def _place(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(rows.T).view()
        columns.flags.writeable = False  # or the kernel would be compiled once for each
        codes = np.empty((len(self.axes), len(rows)), dtype=np.int16)
        place(columns, self.axes, points, codes)
        return codes

    def _fit(self, points: np.ndarray, is_summed: bool) -> float:
        """Set each axis's scale, and return the number of steps in a distance of 1."""
        numbers, levels = np.split(self.axes, [self.n_numbers])
        weights, level_weights = np.split(self.weights, [self.n_numbers])
        known = np.sort(np.nan_to_num(points[:, : self.n_numbers]), axis=0)
        low, high = known[2], known[-3]
        spreads = np.abs(known.clip(low, high) - known[len(known) // 2]).mean(axis=0)
        typical = np.sqrt(2) * spreads @ weights + levels["cap"] @ level_weights
        if not is_summed:  # squared, less its low bits, this too is about `_TYPICAL_STEPS`
            typical = 1.4 * np.linalg.norm(spreads * weights)
        widest = ((high - low) * weights).max(initial=0)
        steps = 1 / (max(typical / _TYPICAL_STEPS, widest / _TOP_CODE) or 1)
        numbers["origin"], numbers["steps"] = low, steps * weights
        numbers["top"] = np.minimum((high - low) * numbers["steps"] + 1, _TOP_CODE)
        levels["origin"], levels["steps"] = -levels["stretch"], 1 / levels["stretch"]
        levels["top"] = _TOP_CODE
        return float(steps)

    def _halvings(self, codes: np.ndarray, count: int) -> list[tuple[int, list[int]]]:
        """Again and again, the widest axis, and the codes that cut each of its parts in two."""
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
            edges = ordered[:: len(ordered) >> depth].tolist()
            if cuts := set(edges[1::2]) - set(edges[2::2]) - {int(ordered[-1])}:
                halvings.append((axis, sorted(cuts)))
            if depth < _MOST_HALVINGS:
                shrink = 2 if axis < self.n_numbers else 1.2
                heapq.heappush(widest, (width / shrink, axis, depth + 1))
        return halvings
