"""The neighbors behind each verdict, and the book's two histograms of their residuals."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.neighbors.rows import NeighborRows
from paribus.result import Columns, axes_of

if TYPE_CHECKING:
    from paribus.evaluation.evidence import Evidence
    from paribus.methods.fidelity.judge import Judged

MOST_NEIGHBORS_KEPT = 10_000_000
GROUPS = ("neighbors", "others")


@dataclass(frozen=True, eq=False)
class Details:
    positions: np.ndarray  # (rows, outputs, largest size)
    distances: np.ndarray
    rows: NeighborRows
    bins: np.ndarray  # of the rows that `rows` keeps, as are the weights
    weights: np.ndarray
    edges: np.ndarray
    bin_totals: np.ndarray

    @classmethod
    def of(cls, context: Context, evidence: "Evidence", rows: Table, judged: "Judged") -> "Details":
        near = NeighborRows.of(context, rows, judged.positions, evidence.predictions)
        return cls(
            positions=judged.positions,
            distances=judged.distances,
            rows=near,
            bins=evidence.bins[near.kept],
            weights=evidence.weights[near.kept],
            edges=evidence.edges,
            bin_totals=evidence.bin_totals,
        )

    def histogram(self, sizes: np.ndarray, outputs: tuple[str, ...]) -> Columns:
        """`sizes` is `(rows, outputs)`: how many neighbors each verdict reports."""
        n_bins = len(self.edges) - 1
        near = np.empty((2, *sizes.shape, n_bins))
        for (row, output), size in np.ndenumerate(sizes):
            lines = np.searchsorted(self.rows.kept, self.positions[row, output, :size])
            for kind, weights in enumerate((None, self.weights[lines])):
                near[kind, row, output] = np.bincount(self.bins[lines, output], weights, n_bins)
        others = np.maximum(self.bin_totals[:, None] - near, 0)
        counts, weights = np.stack([near, others], axis=3)
        totals = weights.sum(axis=-1, keepdims=True)
        row_of, output_of, group, bins = axes_of(*counts.shape)
        return {
            "row": row_of,
            "output": Labels(outputs, output_of),
            "group": Labels(GROUPS, group),
            "low": self.edges[bins],
            "high": self.edges[bins + 1],
            "count": counts.ravel().astype(np.int64),
            "share": (weights / np.where(totals > 0, totals, 1)).ravel(),
        }
