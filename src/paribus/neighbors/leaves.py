"""The exact Gower search: rows are sorted into small boxes, and far boxes are never opened."""

import numpy as np

from paribus.blocks import row_blocks
from paribus.neighbors.axes import Axis
from paribus.neighbors.kernels import AXES_PER_PASS, LEAF_ROWS, NO_KEY, leaf_bounds, scan_leaves
from paribus.neighbors.search import Search

# Queries that open a leaf one after another, while it is in the processor's cache.
_GROUP = 32
_BLOCK_CELLS = 1_500_000_000
_PROBED_ROWS = 48


class LeafSearch(Search):
    def __init__(self, values: np.ndarray, axes: list[Axis]) -> None:
        width = max(1, -(-len(axes) // AXES_PER_PASS)) * AXES_PER_PASS
        super().__init__(len(values), max(_GROUP, _BLOCK_CELLS // (len(values) * width)))
        self.axes = axes
        self.caps, self.weights = np.zeros(width), np.zeros(width)
        self.caps[: len(axes)] = [axis.cap for axis in axes]
        self.weights[: len(axes)] = [axis.weight for axis in axes]

        columns = self._coordinates(values)
        order, self.splits = _partition(columns, self.caps)
        # The last leaf is filled up with a repeated row, under a key that is never taken.
        slots = np.pad(order, (0, -len(order) % LEAF_ROWS), mode="edge").reshape(-1, LEAF_ROWS)
        self.ranks = self.rank_of_row[slots]
        self.ranks.ravel()[len(order) :] = NO_KEY
        self.leaves = np.empty((len(slots), width, LEAF_ROWS))
        self.lows, self.highs = np.empty((2, width, len(slots)))
        for axis, column in enumerate(columns):
            self.leaves[:, axis] = placed = column.take(slots)
            self.lows[axis], self.highs[axis] = placed.min(axis=1), placed.max(axis=1)
        # A box with a missing coordinate has NaN for its sides, which then bound nothing.
        self.has_gaps = bool(np.isnan(self.lows).any())

    def query_order(self, rows: np.ndarray) -> np.ndarray:
        """By the leaf that each would fall in, so that a group opens much the same leaves."""
        if len(rows) <= _GROUP:
            return np.arange(len(rows))
        columns, everyone = self._coordinates(rows), np.arange(len(rows))
        axes, thresholds = self.splits
        nodes = np.ones(len(rows), dtype=np.intp)
        while nodes[0] < len(axes):
            nodes = 2 * nodes + (columns[axes[nodes], everyone] >= thresholds[nodes])
        return np.argsort(nodes, kind="stable")

    def least_keys(self, rows: np.ndarray, count: int) -> np.ndarray:
        queries = np.ascontiguousarray(self._coordinates(rows).T)
        weights = self.weights if self.has_gaps or np.isnan(queries).any() else None
        found = np.empty((len(rows), count + count // 2 + LEAF_ROWS + 8), dtype=np.int64)
        for group in row_blocks(len(rows), _GROUP):
            bounds = np.zeros((len(queries[group]), len(self.leaves)))
            leaf_bounds(queries[group], self.lows, self.highs, self.caps, bounds)
            visits = np.argsort(bounds.min(axis=0) + bounds.mean(axis=0) / 4)
            least_keys = (bounds.view(np.int64) - (self.rank_mask >> 2)) & ~self.rank_mask
            scan_leaves(
                queries[group], self.leaves, self.ranks, self.caps, weights,
                least_keys, visits, count, self.rank_mask, found[group],
            )  # fmt: skip
        found.sort(axis=1)
        return found[:, :count]

    def distances(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        total, skipped = np.zeros((2, *others.shape[:2]))
        is_usable = np.full(total.shape, not self.axes)
        for axis in self.axes:
            gaps = axis.gaps(rows, others)
            is_known = ~np.isnan(gaps)
            total += np.where(is_known, gaps, 0)
            skipped += axis.weight * ~is_known
            is_usable |= is_known
        return np.divide(total, 1 - skipped, out=np.full(total.shape, np.inf), where=is_usable)

    def gaps(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        gaps = np.zeros(rows.shape)
        for axis in self.axes:
            gaps[:, axis.feature] += np.fmax(axis.gaps(rows, others), 0).mean(axis=1)
        return gaps

    def _coordinates(self, rows: np.ndarray) -> np.ndarray:
        """`(axes, rows)`."""
        columns = np.zeros((len(self.caps), len(rows)))
        for position, axis in enumerate(self.axes):
            columns[position] = axis.coordinates(rows)
        return columns


def _partition(
    columns: np.ndarray, caps: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Halve the rows along their widest axis, again and again, down to single leaves.

    Returns the rows' order, and the axis and threshold of each split. Node `i` has the children
    `2i` and `2i + 1`.
    """
    order = np.arange(columns.shape[1])
    n_leaves = -(-len(order) // LEAF_ROWS)
    n_nodes = 1 << (n_leaves - 1).bit_length()
    axes, thresholds = np.zeros(n_nodes, dtype=np.intp), np.full(n_nodes, np.inf)
    pending = [(1, 0, n_leaves)]
    while pending:
        node, first, end = pending.pop()
        if end - first < 2:
            continue
        rows, middle = order[first * LEAF_ROWS : end * LEAF_ROWS], (first + end) // 2
        probed = columns.take(rows[:: len(rows) // _PROBED_ROWS], axis=1)
        half = probed.shape[1] // 2
        gaps = np.minimum(np.abs(probed[:, :half] - probed[:, -half:]), caps[:, None])
        axes[node] = np.fmax(gaps, 0).sum(axis=1).argmax()
        along, n_left = columns[axes[node]].take(rows), (middle - first) * LEAF_ROWS
        moved = along.argpartition(n_left)
        rows[:], thresholds[node] = rows[moved], along[moved[n_left]]
        pending += [(2 * node, first, middle), (2 * node + 1, middle, end)]
    return order, (axes, thresholds)
