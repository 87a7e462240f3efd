"""A row beside its neighbors, as a person would compare them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.data.feature import Feature
from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.errors import check_row
from paribus.result import About, Columns, distinct_labels


@dataclass(frozen=True, eq=False)
class NeighborRows:
    """The rows that were asked about, and only those rows of `data` that are their neighbors."""

    rows: Table
    are_data: bool  # `rows` is `data` itself
    kept: np.ndarray  # positions in `data`, ascending
    values: np.ndarray
    outcomes: np.ndarray | None
    predictions: np.ndarray | None

    @classmethod
    def of(
        cls,
        context: Context,
        rows: Table,
        positions: np.ndarray,
        predictions: np.ndarray | None = None,
    ) -> "NeighborRows":
        data, outcome = context.data, context.outcome
        is_kept = np.full(len(data), rows is data)
        is_kept[positions] = True
        kept = slice(None) if is_kept.all() else is_kept
        return cls(
            rows.bare(),
            rows is data,
            np.flatnonzero(is_kept),
            data.values[kept],
            None if outcome is None else outcome.given[kept],
            None if predictions is None else predictions[kept],
        )

    def check(self, row: object) -> None:
        check_row(row, len(self.rows))

    def table(
        self,
        about: About,
        row: int,
        positions: np.ndarray,
        distances: np.ndarray,
        prediction: np.ndarray | None = None,
    ) -> Any:
        """The row at rank 0, then its neighbors. A feature called `rank` becomes `rank (2)`."""
        own = row if self.are_data else 0
        lines = np.append(own, np.searchsorted(self.kept, positions))
        is_unknown = (np.arange(len(lines)) == 0) & (not self.are_data)
        columns: Columns = {
            "rank": np.arange(len(lines)),
            "neighbor": np.ma.masked_array(self.kept[lines], is_unknown),
            "distance": np.append(0.0, distances),
        }
        if self.outcomes is not None and about.is_classifier:
            labels = [str(label) for label in self.outcomes[lines]]
            columns["outcome"] = Labels(labels, np.where(is_unknown, -1, np.arange(len(lines))))
        elif self.outcomes is not None:
            columns["outcome"] = np.where(is_unknown, np.nan, self.outcomes[lines].astype(float))
        if self.predictions is not None and prediction is not None:
            predictions = np.vstack([prediction, self.predictions[lines[1:]]])
            for output, column in zip(about.outputs, predictions.T, strict=True):
                columns["prediction" if len(prediction) == 1 else f"prediction {output}"] = column
        values = np.vstack([self.rows.values[row], self.values[lines[1:]]])
        schema = self.rows.schema
        names = distinct_labels(["model", *columns, *schema.names])[1:]
        cells = [*columns.values(), *map(_cells, schema, values.T)]
        return about.table(dict(zip(names, cells, strict=True)))


def _cells(feature: Feature, values: np.ndarray) -> np.ndarray | Labels:
    if feature.kind == "number":
        return values
    positions = np.where(np.isnan(values), -1, np.arange(len(values)))
    return Labels([feature.text(value) for value in values], positions)
