"""What-if profiles as arrays: the part that what-if, stability and dependence share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from paribus.data.feature import Feature
from paribus.data.libraries import Labels
from paribus.data.schema import Schema
from paribus.engines.interface import Change, Engine
from paribus.profiles.grids import Grid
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


def extremes(feature: Feature, values: np.ndarray, profile: np.ndarray, joint: str) -> list[str]:
    """A profile's lowest and highest prediction, each with the value that gives it."""
    ends = profile.argmin(), profile.argmax()
    texts = contrasted(*profile[list(ends)])
    return [
        f"{text} {joint} {feature.text(values[i])}" for text, i in zip(texts, ends, strict=True)
    ]
