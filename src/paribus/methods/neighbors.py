"""The rows of `data` most like a given row."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.neighbors.metrics import Metric, metric_name
from paribus.neighbors.nearest import (
    feature_weights,
    leading_features,
    metric_engine,
    named_weights,
    nearest,
    sampled_rows,
)
from paribus.neighbors.rows import NeighborRows
from paribus.plots.neighbors import neighbors_chart
from paribus.result import About, Columns, Result, axes_of, stacked
from paribus.text import counted, listing, number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Neighbors(Result):
    """The nearest rows of `data` to each row.

    Attributes
    ----------
    positions, distances
        `(rows, neighbors)`, nearest first. A distance is infinite if two rows have no feature
        that both know.
    feature_weights
        The share of each feature in a Gower distance, and empty for any other.
    n_sampled
        How many rows the model's weights came from, or 0 if the metric takes none from it.
    """

    positions: np.ndarray
    distances: np.ndarray
    metric: str
    feature_weights: dict[str, float]
    n_sampled: int
    _rows: NeighborRows

    @property
    def summary(self) -> str:
        n_rows, count = self.positions.shape
        subject = self._rows.rows.row_name(0) if n_rows == 1 else f"each of {n_rows:,} rows"
        known = self.distances[np.isfinite(self.distances)]
        text = f"The {counted(count, 'row')} of data nearest to {subject}, by {self.metric}"
        if len(known):
            text += f": from {number(known.min())} to {number(known.max())} away"
        if n_unknown := self.distances.size - len(known):
            return f"{text}. {counted(n_unknown, 'pair')} had no known feature in common."
        if heaviest := leading_features(self.feature_weights):
            labels = listing(map(self.about.wording.label, heaviest))
            return f"{text}. They are matched mostly on {labels}."
        return f"{text}."

    def side_by_side(self, row: int = 0) -> Any:
        """A row, then its neighbors, with their features and outcomes."""
        self._rows.check(row)
        return self._rows.table(self.about, row, self.positions[row], self.distances[row])

    def plot(self, *others: Self) -> "Figure":
        """How the distance grows with rank, and what the neighbors were matched on."""
        results = self._together(others)
        distances = stacked({label: result._frame() for label, result in results.items()})
        weights = {
            label: {r.about.wording.label(k): w for k, w in r.feature_weights.items()}
            for label, r in results.items()
        }
        title = f"The neighbors under {listing(results)}" if others else self.summary
        is_shared = all(other.metric == self.metric for other in others)
        return neighbors_chart(distances, weights, title, self.metric if is_shared else "distance")

    @property
    def _explained(self) -> Table:
        return self._rows.rows

    def _columns(self) -> Columns:
        row, rank = axes_of(*self.positions.shape)
        return {
            "row": row,
            "rank": rank + 1,
            "neighbor": self.positions.ravel(),
            "distance": self.distances.ravel(),
        }


def neighbors(context: Context, rows: Table, *, n_neighbors: int, metric: Metric) -> Neighbors:
    positions, distances = nearest(context, rows, n_neighbors, metric)
    weights = feature_weights(context, metric)
    return Neighbors(
        about=About.of(context),
        engine=metric_engine(context, metric),
        positions=positions,
        distances=distances,
        metric=metric_name(metric),
        feature_weights=named_weights(context, weights),
        n_sampled=len(sampled_rows(context)) if metric == "weighted_gower" else 0,
        _rows=NeighborRows.of(context, rows, positions),
    )
