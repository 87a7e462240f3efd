"""The exact search: rows are sorted into small boxes, and far boxes are never opened."""

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus._runtime.simd import aligned_zeros
from paribus.neighbors.axes import Axis
from paribus.neighbors.coding import Coding
from paribus.neighbors.kernels import GROUP, leaf_bounds, measure, scan_leaves
from paribus.neighbors.search import Search
from paribus.neighbors.sieve import LEAF_ROWS

_BLOCK_CELLS = 3_000_000_000


class LeafSearch(Search):
    """`points` may be those of another search on the same axes, since they carry no weights.

    With a `power` the distance is Minkowski's, and the axes must be known numbers of equal weight.
    """

    def __init__(
        self,
        values: np.ndarray,
        axes: list[Axis],
        feature_weights: np.ndarray,
        points: np.ndarray | None = None,
        power: float | None = None,
    ) -> None:
        super().__init__(len(values), max(GROUP, _BLOCK_CELLS // (len(values) * (len(axes) + 1))))
        self.axes, self.power = axes, power
        self.coding = Coding(values, axes, feature_weights, is_summed=power is None)
        if points is None:
            self.points, codes = self.coding.placed(values)
        else:
            self.points, codes = points, self.coding.codes(values)
        self.rows = self.coding.order(codes)
        self.ranks = self.rank_of_row[self.rows]

        slots = np.pad(self.rows, (0, -len(values) % LEAF_ROWS), "edge").reshape(-1, LEAF_ROWS)
        codes = codes.take(slots.T, axis=1)  # by axis, lane and leaf
        self.leaves = aligned_zeros((len(slots), len(axes), LEAF_ROWS), np.int16)
        self.leaves[:] = codes.transpose(2, 0, 1)
        self.has_gaps = bool(codes.min(initial=0) < 0)
        # A box is narrow only along the axes that were cut. Read without its sign, the code for
        # missing is the largest, so a box that holds one bounds nothing.
        cut = [codes[axis] for axis in self.coding.cut_axes]
        shape = (len(cut), len(slots))
        self.lows = np.array([c.min(axis=0) for c in cut], np.int16).reshape(shape)
        self.highs = np.array([c.view(np.uint16).max(axis=0) for c in cut], np.uint16).reshape(
            shape
        )

    def reweighted(self, values: np.ndarray, feature_weights: np.ndarray) -> Search:
        return LeafSearch(values, self.axes, feature_weights, self.points)

    def query_order(self, rows: np.ndarray) -> np.ndarray:
        """As the leaves are, so that a group opens much the same ones."""
        if len(rows) <= GROUP:
            return np.arange(len(rows))
        return self.coding.order(self.coding.codes(rows))

    def least_keys(self, rows: np.ndarray, count: int, own: np.ndarray | None) -> np.ndarray:
        coding, mismatches = self.coding, self.coding.mismatches
        queries, by_axis = coding.placed(rows)
        codes, skips = by_axis.T.copy(), self._skips(queries)
        own = np.full(len(rows), -1) if own is None else own
        index = (
            self.points, coding.caps, coding.weights, self.leaves, mismatches,
            coding.n_numbers, coding.steps, self.rows, self.ranks, self.rank_mask,
        )  # fmt: skip
        order = coding.order(by_axis) if len(rows) > GROUP else np.arange(len(rows))
        keys = np.empty((len(rows), count), dtype=np.int64)
        for part in row_blocks(len(rows), GROUP):
            group = order[part]
            bounds, visits = self._plan(by_axis.take(np.resize(group, GROUP), axis=1))
            found = np.empty((len(group), count + count // 3 + LEAF_ROWS + 8), dtype=np.int64)
            scan_leaves(
                index, queries[group], codes[group], own[group], skips, self.power,
                bounds, visits, count, found,
            )  # fmt: skip
            found.sort(axis=1)
            keys[group] = found[:, :count]
        return keys

    def distances(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        queries, distances = self.coding.placed(rows)[0], np.empty(positions.shape)
        caps, weights, skips = self.coding.caps, self.coding.weights, self._skips(queries)
        measure(queries, self.points, positions, caps, weights, skips, self.power, distances)
        return distances

    def gaps(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        differences = self.points[positions] - self.coding.placed(rows)[0][:, None]
        by_axis = np.fmax(np.minimum(np.abs(differences), self.coding.caps), 0).mean(axis=1)
        gaps = np.zeros(rows.shape)
        np.add.at(gaps.T, self.coding.axes["feature"], (by_axis * self.coding.weights).T)
        return gaps

    def _plan(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a group: the least rough distance to each leaf, and the order to open them in."""
        cut, n_leaves = self.coding.cut_axes, len(self.leaves)
        bounds, priorities = np.zeros((n_leaves, GROUP), np.int32), np.empty(n_leaves, np.int32)
        mismatches = self.coding.mismatches[cut]
        leaf_bounds(codes[cut], self.lows, self.highs, mismatches, self.power, bounds, priorities)
        return bounds, np.argsort(priorities)

    def _skips(self, queries: np.ndarray) -> bool | None:
        return True if self.has_gaps or np.isnan(queries).any() else None
