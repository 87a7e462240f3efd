"""Local stability: are the ICE curves of a row and its neighbors close, and parallel?

This puts numbers to the local-stability plot of Biecek and Burzykowski (2021).

Take the curves over one grid as a matrix. `spread` is the root mean square, over the grid, of the
standard deviation across profiles. `non_additivity` is the same once each profile's own mean is
taken off. Both are divided by the standard deviation of the predictions over `data`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.errors import check_count, check_row
from paribus.evaluation.evaluation import Evaluation
from paribus.neighbors.metrics import Metric
from paribus.neighbors.nearest import nearest
from paribus.plots.profiles import stability_chart
from paribus.profiles.grids import Grid, GridRequest, left_out_note
from paribus.profiles.ice import Profiles, point_columns, profile_columns
from paribus.profiles.panels import omitted, panels, shown_features
from paribus.quantity import Quantity
from paribus.result import About, Columns, Result, axes_of, stacked
from paribus.text import counted, listing, number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

# Where the summary changes its words, in standard deviations of the predictions.
_CLOSE = 0.25
_PARALLEL = 0.1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LocalStability(Result):
    """Table columns: `row`, `output`, `feature`, `spread`, `non_additivity`."""

    rows: Table
    neighbors: np.ndarray  # (rows, neighbors): positions in `data`
    neighbor_ids: np.ndarray  # their names there
    curves: Profiles  # of each row followed by its neighbors, as are the next three
    own_values: np.ndarray  # (curves, features)
    own_predictions: np.ndarray  # (curves, outputs)
    residuals: np.ndarray  # (curves, outputs), NaN where not known
    spread: np.ndarray  # (rows, outputs, features)
    non_additivity: np.ndarray

    @cached_property
    def profiles(self) -> Any:
        """`row`, `neighbor` (null for the row itself), `output`, `feature`, `value`, `level` and
        `prediction`."""
        return self.about.table(self._profile_columns(self.curves, self.neighbors), rows=self.rows)

    @property
    def summary(self) -> str:
        spread, non_additivity = (number(size, 2) for size in self._worst(slice(None)))
        most = "at most " if len(self.curves.grids) > 1 and self._is_parallel(slice(None)) else ""
        return (
            f"{self._finding(slice(None))}. The spread is {most}{spread} and the non-additivity "
            f"{most}{non_additivity}, in standard deviations of the {self._quantity.name}."
            f"{left_out_note(self.curves.schema, self.curves.grids)}"
        )

    def plot(self, *others: Self, row: int = 0, max_features: int = 12) -> "Figure":
        """One row's profiles in bold among its neighbors', the least parallel feature first."""
        check_row(row, len(self.rows))
        check_count("max_features", max_features)
        results, one = self._together(others), slice(row, row + 1)
        rankings = [[r.curves.names[g] for g in r._order(one)] for r in results.values()]
        names = shown_features(rankings, max_features)
        return stability_chart(
            stacked({label: result._lines(row) for label, result in results.items()}),
            stacked({label: result._marks(row) for label, result in results.items()}),
            panels([result.curves for result in results.values()], names),
            self._finding(one),
            omitted(len(names), len(self.curves.grids), "least parallel", "features"),
            self._quantity,
        )

    @property
    def _quantity(self) -> Quantity:
        return Quantity.of(self.about, self.rows.schema)

    def _means(self, rows: slice) -> np.ndarray:
        """Each feature's spread and non-additivity, over these rows and all the outputs."""
        return np.mean([self.spread[rows], self.non_additivity[rows]], axis=(1, 2)).round(6)

    def _order(self, rows: slice) -> list[int]:
        return np.lexsort(-self._means(rows)).tolist()

    def _is_parallel(self, rows: slice) -> bool:
        return bool(self._means(rows)[1].max() < _PARALLEL)

    def _worst(self, rows: slice) -> np.ndarray:
        """The two numbers of the least parallel feature or, if all are parallel, the largest."""
        means = self._means(rows)
        return means.max(axis=1) if self._is_parallel(rows) else means[:, self._order(rows)[0]]

    def _finding(self, rows: slice) -> str:
        positions, is_parallel = range(len(self.rows))[rows], self._is_parallel(rows)
        is_close, names = (
            self._worst(rows)[0] < _CLOSE,
            [*map(self.about.wording.label, self.curves.names)],
        )
        lead, who = "The", self.rows.row_name(positions[0])
        if len(positions) > 1:
            lead, who = f"On average over {len(positions):,} rows, the", "a row"
        along = names[self._order(rows)[0]]
        if is_parallel and names[1:]:
            along = "every feature" if len(names) == len(self.rows.schema) else listing(names, 4)
        return (
            f"{lead} model responds {'alike' if is_parallel else 'differently'} to {along} for "
            f"{who} and its {counted(self.neighbors.shape[1], 'neighbor')}: their profiles are "
            f"{'close' if is_close else 'far apart'} {'and' if is_parallel == is_close else 'but'} "
            f"{'nearly parallel' if is_parallel else 'not parallel'}"
        )

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self.rows, other.rows)

    @property
    def _explained(self) -> Table:
        return self.rows

    def _columns(self) -> Columns:
        row, output, feature = axes_of(*self.spread.shape)
        return {
            "row": row,
            "output": Labels(self.about.outputs, output),
            "feature": Labels(self.curves.names, feature),
            "spread": self.spread.flatten(),
            "non_additivity": self.non_additivity.flatten(),
        }

    def _profile_columns(self, curves: Profiles, neighbors: np.ndarray) -> Columns:
        columns = profile_columns(curves, self.about, np.full(curves.anchors.shape, np.nan))
        row, rank = np.divmod(columns["row"], neighbors.shape[1] + 1)
        kept = {
            name: columns[name] for name in ("output", "feature", "value", "level", "prediction")
        }
        return {
            "row": row,
            "neighbor": np.ma.array(neighbors[row, rank - 1], mask=rank == 0),
            **kept,
        }

    def _group(self, row: int) -> slice:
        size = self.neighbors.shape[1] + 1
        return slice(row * size, (row + 1) * size)

    def _lines(self, row: int) -> pd.DataFrame:
        curves = self.curves.select(self._group(row), range(len(self.curves.grids)))
        columns = self._profile_columns(curves, self.neighbors[[row]])
        return self._named(columns, row)

    def _named(self, columns: Columns, row: int) -> pd.DataFrame:
        names = {
            j: f"row {id_}"
            for j, id_ in zip(self.neighbors[row], self.neighbor_ids[row], strict=True)
        }
        points = self.about.in_words(self.about.table(columns, "pandas"))
        own = f"{self.rows.row_name(row)} itself"
        return points.assign(name=points["neighbor"].map(names).astype(object).fillna(own))

    def _marks(self, row: int) -> pd.DataFrame:
        """Each neighbor at its own value, with its prediction and its residual."""
        group = self._group(row)
        values, predictions = self.own_values[group], self.own_predictions[group]
        numbers, levels = point_columns(
            self.curves.schema, [g.feature for g in self.curves.grids], list(values.T)
        )
        feature, rank, output = axes_of(values.shape[1], *predictions.shape)
        point = feature * len(values) + rank
        columns: Columns = {
            "neighbor": np.ma.array(self.neighbors[row, rank - 1], mask=rank == 0),
            "output": Labels(self.about.outputs, output),
            "feature": Labels(self.curves.names, feature),
            "value": numbers[point],
            "level": Labels(levels.names, levels.positions[point]),
            "prediction": predictions[rank, output],
            "residual": self.residuals[group][rank, output],
        }
        return self._named(columns, row)


def local_stability(
    context: Context, rows: object, request: GridRequest, *, n_neighbors: int, metric: Metric
) -> LocalStability:
    check_count("n_neighbors", n_neighbors)
    table, grids = request.read(context, "local_stability", rows, n_neighbors + 1)
    neighbors, _ = nearest(context, table, n_neighbors, metric)
    return stability_among(context, table, neighbors, request, grids)


def stability_among(
    context: Context, table: Table, neighbors: np.ndarray, request: GridRequest, grids: list[Grid]
) -> LocalStability:
    """`neighbors` is `(rows, neighbors)`: positions in `data`."""
    groups = np.concatenate([table.values[:, None], context.data.values[neighbors]], axis=1)
    n_rows, size, n_features = groups.shape
    members = groups.reshape(-1, n_features)
    job = request.job(len(members), grids)
    engine = context.engine(job, table.schema, request.scale)
    anchors = np.repeat(table.values[:, request.features], size, axis=0)
    curves = Profiles.compute(engine, members, grids, anchors)

    predictions = context.predictions_by(engine)
    residuals = np.full((n_rows, size, context.model.n_outputs), np.nan)
    if context.outcome is not None and request.scale == "response":
        residuals[:, 1:] = Evaluation.of(context, job).shown_residuals[neighbors]
    unit = np.sqrt(context.mean((predictions - context.mean(predictions)) ** 2))
    measures = np.stack([_measures(curves, g, size) for g in range(len(grids))], axis=-1)
    spread, non_additivity = measures / np.where(unit > 0, unit, 1)[:, None]
    return LocalStability(
        about=About.of(context, request.scale),
        engine=engine.choice,
        rows=table.bare(),
        neighbors=neighbors,
        neighbor_ids=neighbors if context.data.index is None else context.data.index[neighbors],
        curves=curves,
        own_values=members[:, request.features],
        own_predictions=engine.predict(members),
        residuals=residuals.reshape(len(members), -1),
        spread=spread,
        non_additivity=non_additivity,
    )


def _measures(curves: Profiles, g: int, size: int) -> np.ndarray:
    """Spread and non-additivity in the prediction's units: `(2, rows, outputs)`."""
    _, predictions, counts = curves.of_grid(g)
    matrices = predictions.reshape(-1, size, *predictions.shape[1:])
    shares = (counts / counts.sum(axis=1, keepdims=True))[::size, :, None]
    centered = matrices - (matrices * shares[:, None]).sum(axis=2, keepdims=True)
    return np.sqrt([(some.var(axis=1) * shares).sum(axis=1) for some in (matrices, centered)])
