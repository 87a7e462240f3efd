"""Two-way ceteris paribus: one row's prediction over every pair of values of two features."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.reading import read_row
from paribus.data.table import Table
from paribus.engines.interface import Change, Job
from paribus.errors import InputError
from paribus.plots.profiles import Axis, heat_map_chart
from paribus.profiles.grids import Grid, GridRequest, left_out_note
from paribus.profiles.ice import point_columns
from paribus.profiles.panels import usual_range
from paribus.quantity import Quantity
from paribus.result import About, Columns, Result, axes_of, check_fits, panel_name
from paribus.text import listing

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WhatIf2D(Result):
    """Table columns: `output`, `value_x`, `level_x`, `value_y`, `level_y`, `prediction`."""

    row: Table
    features: tuple[int, ...]
    axes: tuple[np.ndarray, ...]  # the grids, each with the row's own value
    own_cell: tuple[int, ...]
    predictions: np.ndarray  # (outputs, x, y)
    grids: tuple[Grid, ...]

    @property
    def summary(self) -> str:
        own = self.predictions[:, self.own_cell[0], self.own_cell[1]]
        output = int(own.argmax())
        surface = self.predictions[output]
        quantity = Quantity.of(self.about, self.row.schema, output)
        least, most = quantity.texts([surface.min(), surface.max()])
        low, high = (self._cell(surface, int(i)) for i in (surface.argmin(), surface.argmax()))
        return (
            f"{quantity.statement(self.row.row_name(0), own[output])}. "
            f"It would be lowest, {least}, at {low}, and highest, {most}, at {high}."
            f"{left_out_note(self.row.schema, self.grids)}"
        )

    def plot(self, *others: Self) -> "Figure":
        """A heat map for each model and output, with the row marked."""
        results = self._together(others)
        maps = {}
        for label, result in results.items():
            cells = result._frame()
            for side, name in zip("xy", self._names, strict=True):
                words = partial(self.about.wording.level, name)
                cells[f"level_{side}"] = cells[f"level_{side}"].map(words, na_action="ignore")
            is_own = np.zeros(result.predictions.shape, dtype=bool)
            is_own[:, result.own_cell[0], result.own_cell[1]] = True
            for output, (_, part) in enumerate(
                cells.assign(is_actual=is_own.ravel()).groupby("output", sort=False)
            ):
                maps[panel_name(results, label, output)] = part
        features = (self.row.schema[j] for j in self.features)
        x, y = (
            Axis(feature.title, feature.kind, usual_range(feature, grid), feature.worded)
            for feature, grid in zip(features, self.grids, strict=True)
        )
        quantity = Quantity.of(self.about, self.row.schema)
        low, high = quantity.texts([self.predictions.min(), self.predictions.max()])
        title = (
            f"With {x.name} and {y.name}, the {quantity.name} for "
            f"{self.row.row_name(0)} could run from {low} to {high}"
        )
        return heat_map_chart(maps, x, y, title, quantity)

    @property
    def _names(self) -> list[str]:
        return [self.row.schema[j].name for j in self.features]

    def _cell(self, surface: np.ndarray, flat: int) -> str:
        cell = np.unravel_index(flat, surface.shape)
        settings = [
            f"{self.row.schema[j].label} = {self.row.schema[j].worded(axis[i])}"
            for j, axis, i in zip(self.features, self.axes, cell, strict=True)
        ]
        return listing(settings)

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self.row, other.row)
        if self._names != other._names:
            raise InputError(
                f"These results cannot share a chart: one is about {listing(self._names)}, and the "
                f"other about {listing(other._names)}. Ask each model for the same two features."
            )

    def _columns(self) -> Columns:
        output, *cell = axes_of(*self.predictions.shape)
        columns: Columns = {"output": Labels(self.about.outputs, output)}
        for side, j, axis, point in zip("xy", self.features, self.axes, cell, strict=True):
            numbers, levels = point_columns(self.row.schema, [j], [axis])
            columns[f"value_{side}"] = numbers[point]
            columns[f"level_{side}"] = Labels(levels.names, levels.positions[point])
        return {**columns, "prediction": self.predictions.flatten()}


def what_if_2d(context: Context, row: object, request: GridRequest) -> WhatIf2D:
    if len(request.features) != 2:
        raise InputError(f"features must name two different features, not {len(request.features)}.")
    schema, grids = request.grids(context, "what_if_2d", 1)
    table = read_row(schema, row)
    own = table.values[0, request.features]
    axes = [
        np.unique(np.append(grid.values, value)) for grid, value in zip(grids, own, strict=True)
    ]
    n_cells = len(axes[0]) * len(axes[1])
    check_fits(n_cells * context.model.n_outputs, "what_if_2d", "Use a lower grid_resolution.")
    cells = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(1, n_cells, 2)
    engine = context.engine(Job(1, n_cells, n_changes=1, width=2), table.schema, request.scale)
    (predictions,) = engine.vary(table.values, [Change(tuple(request.features), cells)])
    return WhatIf2D(
        about=About.of(context, request.scale),
        engine=engine.choice,
        row=table.bare(),
        features=tuple(request.features),
        axes=tuple(axes),
        own_cell=tuple(int(np.searchsorted(*pair)) for pair in zip(axes, own, strict=True)),
        predictions=predictions[0].T.reshape(-1, len(axes[0]), len(axes[1])),
        grids=tuple(grids),
    )
