"""What-if profiles as arrays: the part that what-if, stability and dependence share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from paribus.data.feature import Feature
from paribus.data.libraries import Labels
from paribus.data.schema import Schema
from paribus.engines.interface import Change, Engine
from paribus.methods.grid_request import Grid
from paribus.methods.result import Columns
from paribus.text import contrasted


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
        counts = np.column_stack([np.ones(on_grid.shape, bool), self._places(g)[1]])
        order = np.argsort(values, axis=1, kind="stable")
        return (
            np.take_along_axis(values, order, axis=1),
            np.take_along_axis(np.concatenate(along, axis=1), order[:, :, None], axis=1),
            np.take_along_axis(counts, order, axis=1),
        )

    def columns(self, outputs: Sequence[str], anchor_quantiles: np.ndarray) -> Columns:
        """One line per row, output, feature and point, with each anchor in its place."""
        n_rows, n_points, n_outputs = self.along.shape
        shape = (n_rows, n_outputs, len(self.grids))
        places, is_new = (
            np.broadcast_to(np.column_stack(part)[:, None], shape)
            for part in zip(*map(self._places, range(len(self.grids))), strict=True)
        )
        lengths = (np.diff(self.starts) + is_new).ravel()
        anchor_lines = np.cumsum(lengths) - lengths + places.ravel()
        is_from_grid = np.ones(lengths.sum(), dtype=bool)
        is_from_grid[anchor_lines[is_new.ravel()]] = False

        def merged(on_grid: np.ndarray, at_anchors: np.ndarray) -> np.ndarray:
            column = np.empty(len(is_from_grid), on_grid.dtype)
            column[is_from_grid] = np.broadcast_to(on_grid, (*shape[:2], n_points)).ravel()
            column[anchor_lines] = np.broadcast_to(at_anchors, shape).ravel()
            return column

        def by_profile(values: np.ndarray) -> np.ndarray:
            return np.repeat(np.broadcast_to(values, shape).ravel(), lengths)

        features = [grid.feature for grid in self.grids]
        numbers, levels = point_columns(
            self.schema, features * 2, [*(grid.values for grid in self.grids), *self.anchors.T]
        )
        own_numbers, own_levels = (
            a[n_points:].reshape(-1, 1, n_rows).T for a in (numbers, levels.positions)
        )
        value = merged(numbers[:n_points], own_numbers)
        offset, (row, output, feature) = by_profile(own_numbers), np.indices(shape, sparse=True)
        with np.errstate(invalid="ignore"):  # an infinite value has no offset from itself
            np.subtract(value, offset, out=offset)
        quantiles = np.concatenate([grid.quantiles for grid in self.grids])
        is_actual = np.zeros(len(value), bool)
        is_actual[anchor_lines] = True
        return {
            "row": by_profile(row),
            "output": Labels(outputs, by_profile(output))
            if n_outputs > 1
            else Labels.repeated(outputs[0], len(value)),
            "feature": Labels(self.names, by_profile(feature)),
            "value": value,
            "level": Labels(levels.names, merged(levels.positions[:n_points], own_levels))
            if levels.names
            else Labels.repeated(None, len(value)),
            "offset": offset,
            "quantile": merged(quantiles, anchor_quantiles[:, None]),
            "prediction": merged(self.along.swapaxes(1, 2), self.at_anchors.swapaxes(1, 2)),
            "is_actual": is_actual,
        }

    def _places(self, g: int) -> tuple[np.ndarray, np.ndarray]:
        """Where each anchor belongs in a grid, and whether the grid lacks it."""
        values, anchors = self.grids[g].values, self.anchors[:, g]
        places = np.searchsorted(values, anchors)
        return places, places == np.searchsorted(values, anchors, side="right")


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


def extremes(feature: Feature, values: np.ndarray, profile: np.ndarray, joint: str) -> list[str]:
    """A profile's lowest and highest prediction, each with the value that gives it."""
    ends = profile.argmin(), profile.argmax()
    texts = contrasted(*profile[list(ends)])
    return [
        f"{text} {joint} {feature.text(values[i])}" for text, i in zip(texts, ends, strict=True)
    ]
