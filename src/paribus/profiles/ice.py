"""ICE curves (Goldstein et al., 2015), also called ceteris paribus profiles, as arrays and tables.

Each follows one row's prediction as one feature changes and all the others stay.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from paribus.data.libraries import Labels
from paribus.data.schema import Schema
from paribus.engines.interface import Change, Engine
from paribus.profiles.grids import Grid
from paribus.result import About, Columns


@dataclass(frozen=True, eq=False)
class Profiles:
    """Predictions along each grid, and at one more value per row and feature: its anchor.

    The anchor is the value of the row being explained, so that every profile passes through it.
    """

    schema: Schema
    grids: tuple[Grid, ...]
    along: np.ndarray  # (rows, points of all the grids, outputs)
    anchors: np.ndarray  # (rows, grids)
    at_anchors: np.ndarray  # (rows, grids, outputs)

    @classmethod
    def compute(
        cls, engine: Engine, rows: np.ndarray, grids: Sequence[Grid], anchors: np.ndarray
    ) -> Self:
        # A row anchored at its own values needs one more prediction, not one per feature.
        is_own = np.array_equal(anchors, rows[:, [g.feature for g in grids]], equal_nan=True)
        anchored = grids[:1] if is_own else grids
        changes = [grid.change for grid in grids]
        changes += [Change.of(grid.feature, anchors[:, [g]]) for g, grid in enumerate(anchored)]
        along, at_anchors = np.split(engine.vary_joined(rows, changes), [-len(anchored)], axis=1)
        at_anchors = np.broadcast_to(at_anchors, (*anchors.shape, along.shape[2]))
        return cls(engine.schema, tuple(grids), along, anchors, at_anchors)

    @property
    def names(self) -> list[str]:
        return [self.schema[grid.feature].name for grid in self.grids]

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.grids)])

    def select(self, rows: slice, grids: Sequence[int]) -> Self:
        starts, chosen = self.starts, list(grids)
        points = np.concatenate([np.arange(starts[g], starts[g + 1]) for g in chosen])
        return replace(
            self,
            grids=tuple(self.grids[g] for g in chosen),
            along=self.along[rows][:, points],
            anchors=self.anchors[rows][:, chosen],
            at_anchors=self.at_anchors[rows][:, chosen],
        )

    def of_grid(self, g: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One feature's values `(rows, points)` in order, the anchor among them, the predictions
        `(rows, points, outputs)`, and which points count: not an anchor that the grid has too."""
        grid, start = self.grids[g], self.starts[g]
        on_grid = np.broadcast_to(grid.values, (len(self.anchors), len(grid)))
        values = np.column_stack([on_grid, self.anchors[:, g]])
        along = [self.along[:, start : start + len(grid)], self.at_anchors[:, [g]]]
        counts = np.column_stack([np.ones(on_grid.shape, bool), self.anchor_places(g)[1]])
        order = np.argsort(values, axis=1, kind="stable")
        return (
            np.take_along_axis(values, order, axis=1),
            np.take_along_axis(np.concatenate(along, axis=1), order[:, :, None], axis=1),
            np.take_along_axis(counts, order, axis=1),
        )

    def anchor_places(self, g: int) -> tuple[np.ndarray, np.ndarray]:
        """Where each anchor belongs in a grid, and whether the grid lacks it."""
        values, anchors = self.grids[g].values, self.anchors[:, g]
        places = np.searchsorted(values, anchors)
        there = values.take(places, mode="clip")
        return places, (there != anchors) & ~(np.isnan(there) & np.isnan(anchors))


def point_columns(
    schema: Schema, features: Sequence[int], values: Sequence[np.ndarray]
) -> tuple[np.ndarray, Labels]:
    """The `value` and `level` columns for some values of each feature, end to end."""
    names: list[str] = []
    numbers, positions = [], []
    for j, some in zip(features, values, strict=True):
        feature = schema[j]
        numbers.append(feature.numbers(some))
        positions.append(np.full(len(some), -1))
        has_text = np.isnan(some) | (feature.kind != "number")
        if has_text.any():
            distinct, inverse = np.unique(some[has_text], return_inverse=True)
            positions[-1][has_text] = len(names) + inverse
            names += map(feature.text, distinct)
    return np.concatenate(numbers), Labels(names, np.concatenate(positions))


def ranges(predictions: np.ndarray) -> np.ndarray:
    """The highest less the lowest along the `points` axis, and 0 where that is only rounding."""
    gaps = np.ptp(predictions, axis=-2)
    return np.where(gaps > 1e-10 * abs(predictions).max(axis=-2), gaps, 0)


def profile_columns(profiles: Profiles, about: About, anchor_quantiles: np.ndarray) -> Columns:
    """One line per row, output, feature and point, with each anchor in its place."""
    grids, (n_rows, n_points, n_outputs) = profiles.grids, profiles.along.shape
    numbers, levels = point_columns(
        profiles.schema,
        [grid.feature for grid in grids] * 2,
        [*(grid.values for grid in grids), *profiles.anchors.T],
    )
    own_numbers, own_levels = (
        a[n_points:].reshape(-1, 1, n_rows).T for a in (numbers, levels.positions)
    )

    def flat(values: np.ndarray, width: int = len(grids)) -> np.ndarray:
        """One value per profile, or `width` for each row and output."""
        return np.broadcast_to(values, (n_rows, n_outputs, width)).ravel()

    places, is_new = (
        flat(np.column_stack(part)[:, None])
        for part in zip(*map(profiles.anchor_places, range(len(grids))), strict=True)
    )
    lengths = flat(np.diff(profiles.starts)) + is_new
    n_lines, anchor_lines = int(lengths.sum()), lengths.cumsum() - lengths + places
    is_from_grid, is_actual = np.ones(n_lines, bool), np.zeros(n_lines, bool)
    is_from_grid[anchor_lines[is_new]], is_actual[anchor_lines] = False, True

    def merged(on_grids: np.ndarray, at_anchors: np.ndarray) -> np.ndarray:
        column = np.empty(n_lines, on_grids.dtype)
        column[is_from_grid] = flat(on_grids, n_points)
        column[anchor_lines] = flat(at_anchors)
        return column

    row, output, feature = map(flat, np.indices((n_rows, n_outputs, len(grids)), sparse=True))
    prediction = merged(profiles.along.swapaxes(1, 2), profiles.at_anchors.swapaxes(1, 2))
    quantile = merged(np.concatenate([g.quantiles for g in grids]), anchor_quantiles[:, None])
    value, offset = merged(numbers[:n_points], own_numbers), flat(own_numbers).repeat(lengths)
    with np.errstate(invalid="ignore"):  # an infinite value has no offset from itself
        np.subtract(value, offset, out=offset)
    return {
        "row": row.repeat(lengths),
        "output": Labels(about.outputs, output, lengths)
        if n_outputs > 1
        else Labels.repeated(about.outputs[0], n_lines),
        "feature": Labels(profiles.names, feature, lengths),
        "value": value,
        "level": Labels(levels.names, merged(levels.positions[:n_points], own_levels))
        if levels.names
        else Labels.repeated(None, n_lines),
        "offset": offset,
        "quantile": quantile,
        "prediction": prediction,
        "is_actual": is_actual,
    }
