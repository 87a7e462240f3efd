"""The result of partial, local or accumulated dependence."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from paribus.data.libraries import Labels
from paribus.data.schema import Schema
from paribus.engines.interface import split_by_change
from paribus.errors import InputError, check_count
from paribus.plots.profiles import dependence_chart
from paribus.profiles.grids import Grid, left_out_note
from paribus.profiles.ice import point_columns, ranges
from paribus.profiles.panels import among, omitted, panels, shown_features, usual_range
from paribus.profiles.shapes import shape
from paribus.quantity import Quantity
from paribus.result import Columns, Result, axes_of, stacked
from paribus.text import MISSING, listing

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_MEANINGS = {
    "partial": "the mean prediction if every row had the value",
    "local": "the mean prediction at the value, for the rows that have about that value",
    "accumulated": "the effects of small changes, each measured where the data has rows, added up",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dependence(Result):
    """Table columns: `group` (null without `by`), `output`, `feature`, `value`, `level`,
    `prediction`."""

    kind: str
    by: str | None
    groups: tuple[str | None, ...]
    schema: Schema
    grids: tuple[Grid, ...]
    means: np.ndarray  # (groups, points of all the grids, outputs)
    sample_groups: np.ndarray
    sample_profiles: np.ndarray  # (rows, points, outputs): a few single profiles, for the chart
    at_missing: dict[str, np.ndarray] = field(default_factory=dict)  # likewise: (groups, outputs)

    @property
    def summary(self) -> str:
        first = self._order()[0]
        feature, curves = self.schema[self.grids[first].feature], self._curves()[first]
        group, output = np.unravel_index(np.ptp(curves, axis=1).argmax(), curves.shape[::2])
        curve, values = curves[group, :, output], self.grids[first].values
        note = left_out_note(self.schema, self.grids)
        if not ranges(curves).any():
            return f"{self._finding()}.{note}"
        limits = usual_range(feature, self.grids[first]) or (-np.inf, np.inf)
        is_usual = ~((feature.numbers(values) < limits[0]) | (feature.numbers(values) > limits[1]))
        if is_usual.sum() > 2 and np.ptp(curve[is_usual]):  # as far as the chart goes
            values, curve = values[is_usual], curve[is_usual]
        quantity = Quantity.of(self.about, self.schema, int(output))
        where = "" if self.by is None else f", where {self._by_label} is {self.groups[group]}"
        subject = f"the {quantity.name}" if curves.shape[2] > 1 else "it"
        return (
            f"{self._finding()}. With {feature.label}{where}, {subject} "
            f"{shape(feature, values, curve, quantity)} ({self.kind} dependence).{note}"
        )

    @property
    def _by_label(self) -> str | None:
        return self.by and self.about.wording.label(self.by)

    def plot(self, *others: Self, profiles: bool = False, max_features: int = 12) -> "Figure":
        """A panel per feature, the most influential first, over a sample of single `profiles`."""
        check_count("max_features", max_features)
        results = self._together(others)
        names = shown_features([r._ranked_names() for r in results.values()], max_features)
        frames = {label: r._lines() for label, r in results.items()}
        singles = {
            label: r.about.in_words(r._as_singles()._frame())
            for label, r in results.items()
            if profiles
        }
        subtitle = f"{self.kind.capitalize()} dependence: {_MEANINGS[self.kind]}."
        if profiles:
            subtitle += f" Thin lines are {len(self.sample_groups)} single rows, drawn at random."
        return dependence_chart(
            stacked(frames),
            stacked(singles) if singles else None,
            panels(list(results.values()), names),
            self._by_label,
            self._finding(),
            subtitle + omitted(len(names), len(self.grids), "most influential", "features"),
            Quantity.of(self.about, self.schema),
        )

    def _lines(self) -> pd.DataFrame:
        parts = [self.about.in_words(self._frame())]
        for name, means in self.at_missing.items():
            own = parts[0][parts[0]["feature"] == name].drop_duplicates(["group", "output"])
            parts.append(own.assign(value=np.nan, level=MISSING, prediction=means.ravel()))
        return pd.concat(parts, ignore_index=True)

    def _as_singles(self) -> Self:
        groups = tuple(self.groups[group] for group in self.sample_groups)
        return replace(self, groups=groups, means=self.sample_profiles)

    def _curves(self) -> list[np.ndarray]:
        return split_by_change(self.means, [grid.change for grid in self.grids])

    def _order(self) -> list[int]:
        """The grids by how much their curves vary over the data's values."""
        sizes = []
        for grid, curves in zip(self.grids, self._curves(), strict=True):
            shares = grid.shares(grid.values[None], self.schema)[0]
            if grid.is_given:  # it may reach where the data is not, on purpose
                shares = np.ones(len(grid))
            centered = curves - np.average(curves, axis=1, weights=shares)[:, None]
            sizes.append(np.average(abs(centered), axis=1, weights=shares).mean())
        return np.argsort(-np.array(sizes), kind="stable").tolist()

    def _ranked_names(self) -> list[str]:
        return [self.schema[self.grids[g].feature].name for g in self._order()]

    def _finding(self) -> str:
        names, curves = [*map(self.about.wording.label, self._ranked_names())], self._curves()
        moving = [
            name for name, g in zip(names, self._order(), strict=True) if ranges(curves[g]).any()
        ]
        subject = f"On average, the {Quantity.of(self.about, self.schema).name}"
        if not moving:
            return f"{subject} is the same for every value tried of {listing(names, 3)}"
        then = f", and then with {listing(moving[1:3])}" if moving[1:] else ""
        tried = among(len(names), len(self.schema))
        return f"{subject} varies {'most ' if names[1:] else ''}with {moving[0]}{then}{tried}"

    def _check_comparable(self, other: Self) -> None:
        if (self.kind, self.by) != (other.kind, other.by):
            ours, theirs = (f"{r.kind} dependence with by={r.by!r}" for r in (self, other))
            raise InputError(f"These results cannot share a chart: {ours}, and {theirs}.")

    def _columns(self) -> Columns:
        features = [grid.feature for grid in self.grids]
        numbers, levels = point_columns(self.schema, features, [grid.values for grid in self.grids])
        means = self.means.swapaxes(1, 2)
        group, output, point = axes_of(*means.shape)
        return {
            "group": Labels(self.groups, group),
            "output": Labels(self.about.outputs, output),
            "feature": Labels(
                self.schema.names, np.repeat(features, [*map(len, self.grids)])[point]
            ),
            "value": numbers[point],
            "level": Labels(levels.names, levels.positions[point]),
            "prediction": means.flatten(),
        }
