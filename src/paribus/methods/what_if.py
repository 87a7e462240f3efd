"""What-if (ceteris paribus) profiles: a row's prediction as one feature alone changes.

Oscillations (Biecek and Burzykowski, 2021) rank the features by how far their profiles swing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.engines.interface import Change
from paribus.errors import InputError, check_choice, check_count
from paribus.models.outcome import read_outcome
from paribus.plots.importance import ranked_bars
from paribus.plots.profiles import what_if_chart
from paribus.profiles.grids import GridRequest, data_quantiles, left_out_note
from paribus.profiles.ice import Profiles, profile_columns
from paribus.profiles.nearest_change import NearestChange, nearest_change
from paribus.profiles.panels import among, lacking_missing, omitted, panels, shown_features
from paribus.quantity import Quantity
from paribus.result import About, Columns, Result, axes_of, stacked
from paribus.stats.support import near_data
from paribus.text import MISSING, counted, listing

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


SAMPLE_ROWS = 2000
_LOOKED_UP_ROWS = 30  # charts draw no more by default, and each look-up scans the data


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Oscillations(Result):
    """Table columns: `row`, `output`, `feature`, `oscillation`.

    An oscillation is the mean absolute change in the prediction along a feature's profile, with
    each grid point weighted by the share of the data that is nearest to it.
    """

    rows: Table
    features: tuple[str, ...]
    sizes: np.ndarray  # (rows, outputs, features)
    responds: np.ndarray  # (features,): whether any profile changes, even where the data is not

    def order(self) -> list[int]:
        """Positions in `features`, the most influential first."""
        return np.lexsort((~self.responds, -self.sizes.mean(axis=(0, 1)))).tolist()

    def ranked_features(self) -> list[str]:
        """The features, the most influential first."""
        return [self.features[g] for g in self.order()]

    @property
    def finding(self) -> str:
        rows = (
            self.rows.row_name(0)
            if len(self.rows) == 1
            else f"these {counted(len(self.rows), 'row')}"
        )
        subject, labels = f"For {rows}, the {self._quantity.name}", self._labels
        if not self.responds.any():
            return f"{subject} does not respond to {listing(labels, 3)}"
        most = "most " if len(self.features) > 1 else ""
        tried = among(len(labels), len(self.rows.schema))
        return f"{subject} responds {most}to {labels[self.order()[0]]}{tried}"

    @property
    def _quantity(self) -> Quantity:
        return Quantity.of(self.about, self.rows.schema)

    @property
    def _labels(self) -> list[str]:
        return [*map(self.about.wording.label, self.features)]

    @property
    def summary(self) -> str:
        means = self.sizes.mean(axis=(0, 1))
        sizes = [
            f"{self._quantity.change(means[g])} for {self._labels[g]}"
            for g in self.order()[:3]
            if means[g]
        ]
        typical = f" Another value from the data moves it on average by {listing(sizes)}."
        return f"{self.finding}.{typical if sizes else ''}"

    def plot(self, *others: Self, max_features: int = 20) -> "Figure":
        """A bar per feature: the mean over the rows and outputs."""
        check_count("max_features", max_features)
        results = self._together(others)
        rankings = [result.ranked_features() for result in results.values()]
        names = shown_features(rankings, max_features)
        lines = stacked({label: result._frame() for label, result in results.items()})
        means = lines.groupby(["model", "feature"], sort=False)["oscillation"].mean()
        return ranked_bars(
            means.rename(self.about.wording.label, level="feature")
            .rename_axis(["model", "name"])
            .reset_index(name="size"),
            [*map(self.about.wording.label, names)],
            self.finding,
            "The mean change in the prediction when the feature takes another value from the data."
            + omitted(len(names), len(self.features), "top", "features"),
            f"mean change in the {self._quantity.title}",
            is_share=self._quantity.is_share,
        )

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self.rows, other.rows)

    @property
    def _explained(self) -> Table:
        return self.rows

    def _columns(self) -> Columns:
        row, output, feature = axes_of(*self.sizes.shape)
        return {
            "row": row,
            "output": Labels(self.about.outputs, output),
            "feature": Labels(self.features, feature),
            "oscillation": self.sizes.flatten(),
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WhatIf(Result):
    """Table columns: `row`, `output`, `feature`, `value`, `level`, `offset`, `quantile`,
    `prediction` and `is_actual`, which marks the row's own value."""

    rows: Table
    profiles: Profiles
    own_quantiles: np.ndarray  # (rows, features)
    outcomes: np.ndarray  # (rows, outputs), NaN where not known
    sample: np.ndarray  # rows of `data`, from which the chart tells where a profile leaves them
    at_missing: dict[str, np.ndarray]  # for the chart: (first rows, outputs), by feature

    def oscillations(self) -> Oscillations:
        """How much each feature could move each prediction."""
        return self._oscillations

    @property
    def summary(self) -> str:
        if len(self.rows) > 1:
            return self.finding
        own = self.profiles.at_anchors[0, 0].max()
        return f"{self._quantity.statement(self.rows.row_name(0), own)}. {self.finding}"

    @property
    def finding(self) -> str:
        """What the prediction responds to."""
        note, responds = (
            left_out_note(self.profiles.schema, self.profiles.grids),
            self._oscillations.responds,
        )
        if len(self.rows) > 1:
            return self._oscillations.summary + note
        if not responds.any():
            tried = listing(self._oscillations._labels, 3)
            return f"It is the same for every value tried of {tried}.{note}"
        order, labels = self._oscillations.order(), self._oscillations._labels
        then = [labels[g] for g in order[1:3] if responds[g]]
        return (
            f"It responds {'most ' * (len(order) > 1)}to {labels[order[0]]}"
            f"{f', then to {listing(then)}' if then else ''}"
            f"{among(len(order), len(self.rows.schema))}. {self.nearest_change.sentence}"
        ).strip() + note

    @cached_property
    def nearest_change(self) -> NearestChange:
        """For the first row: the least change in one feature that matters and that is realistic."""
        responds = self._oscillations.responds
        order = [g for g in self._oscillations.order() if responds[g]]
        return nearest_change(
            self.profiles, order, self.rows.values[0], self.sample, self._quantity
        )

    @property
    def _quantity(self) -> Quantity:
        """Of the first row's likeliest class."""
        return Quantity.of(
            self.about, self.rows.schema, int(self.profiles.at_anchors[0, 0].argmax())
        )

    def plot(
        self,
        *others: Self,
        x: str = "value",
        relative: bool = False,
        color: str | None = None,
        cutoff: float | None = None,
        goal: tuple[float, float] | None = None,
        max_features: int = 12,
        max_rows: int = 30,
    ) -> "Figure":
        """A panel per feature, the most influential first.

        Parameters
        ----------
        x
            `"value"`, `"offset"` from the row's own value, or `"quantile"`, which puts all the
            numeric features in one panel.
        relative
            With `x="quantile"`, measure from the row's own quantile.
        color
            A feature by which to colour the rows.
        cutoff
            Where to draw a decision line, if not at the explainer's own cut-off.
        goal
            The ends of a band of predictions to shade. One may be infinite.
        """
        check_choice("x", x, ("value", "offset", "quantile"))
        check_count("max_features", max_features)
        check_count("max_rows", max_rows)
        if cutoff is not None and not isinstance(cutoff, Real):
            raise InputError(f"cutoff={cutoff!r} must be a number, such as 0.5.")
        if goal is not None and not (
            isinstance(goal, tuple | list)
            and len(goal) == 2
            and all(isinstance(end, Real) for end in goal)
        ):
            raise InputError(f"goal={goal!r} must be two numbers, such as (0, 0.4).")
        if relative and x != "quantile":
            raise InputError("relative=True goes with x='quantile'. For values, use x='offset'.")
        results = self._together(others)
        names = shown_features(
            [r._oscillations.ranked_features() for r in results.values()], max_features
        )
        frames = {label: r._lines(names, max_rows, color) for label, r in results.items()}
        note = omitted(len(names), len(self.profiles.grids), "most influential", "features")
        note += omitted(max_rows, len(self.rows), "first", "rows")
        quantity = self._oscillations._quantity
        return what_if_chart(
            stacked({label: frame for label, frame in frames.items() if frame is not None}),
            panels([r.profiles for r in results.values()], names),
            x="relative quantile" if relative else x,
            color=color and self.about.wording.label(str(color)),
            goal=goal,
            title=self._oscillations.finding,
            note=note,
            quantity=quantity if cutoff is None else replace(quantity, cutoff=float(cutoff)),
        )

    @cached_property
    def _oscillations(self) -> Oscillations:
        (sizes, responds), names = _oscillation_sizes(self.profiles), tuple(self.profiles.names)
        return Oscillations(
            about=self.about,
            engine=self.engine,
            rows=self.rows,
            features=names,
            sizes=sizes,
            responds=responds,
        )

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self.rows, other.rows)

    @property
    def _explained(self) -> Table:
        return self.rows

    def _columns(self) -> Columns:
        return profile_columns(self.profiles, self.about, self.own_quantiles)

    def _lines(self, names: list[str], max_rows: int, color: str | None) -> pd.DataFrame | None:
        """The table for what is drawn, with what the chart adds to it."""
        chosen = [g for g, name in enumerate(self.profiles.names) if name in names]
        if not chosen:
            return None
        shown, schema = self.profiles.select(slice(max_rows), chosen), self.rows.schema
        columns = profile_columns(shown, self.about, self.own_quantiles[:max_rows, chosen])
        row, output, g = columns["row"], columns["output"].by_line, columns["feature"].by_line
        is_near = np.empty(len(row), dtype=bool)
        is_near_data = near_data(self.sample, np.array([f.is_categorical for f in schema]))
        for position, grid in enumerate(shown.grids):
            values, _, counts = shown.of_grid(position)
            near = is_near_data(self.rows.values[:max_rows], grid.feature, values)
            shape = (len(values), len(self.about.outputs), values.shape[1])
            is_near[g == position] = np.broadcast_to(near[:, None], shape)[
                np.broadcast_to(counts[:, None], shape)
            ]
        n_shown = len(shown.anchors)
        lines = self.about.in_words(self.about.table(columns, "pandas")).assign(
            is_near=is_near,
            outcome=self.outcomes[row, output],
            name=np.array([self.rows.row_name(i) for i in range(n_shown)])[row],
        )
        if color is None:
            return self._with_missing(lines, output)
        j = schema.position(color, "color")
        shades = self.rows.values[:n_shown, j]
        is_number = schema[j].kind == "number"
        shade = (shades if is_number else np.array([*map(schema[j].worded, shades)]))[row]
        return self._with_missing(lines.assign(shade=shade), output)

    def _with_missing(self, lines: pd.DataFrame, output: np.ndarray) -> pd.DataFrame:
        is_source = lines["is_actual"] & lines["value"].notna() & (lines["row"] < _LOOKED_UP_ROWS)
        parts = [lines]
        for name, predictions in self.at_missing.items():
            is_own = (is_source & (lines["feature"] == name)).to_numpy()
            at = predictions[lines["row"].to_numpy()[is_own], output[is_own]]
            blank = dict.fromkeys(["value", "offset", "quantile", "outcome"], np.nan)
            parts.append(
                lines[is_own].assign(**blank, level=MISSING, is_actual=False, prediction=at)
            )
        return pd.concat(parts, ignore_index=True)


def what_if(context: Context, rows: object, request: GridRequest) -> WhatIf:
    table, grids = request.read(context, "what_if", rows)
    engine = context.engine(request.job(len(table), grids), table.schema, request.scale)
    own = table.values[:, request.features]
    quantiles = [data_quantiles(context, j, table.values[:, j]) for j in request.features]
    gappy, first = lacking_missing(grids), table.values[:_LOOKED_UP_ROWS]
    changes = [Change.of(j, np.array([np.nan])) for j in gappy]
    answers = engine.vary(first, changes) if gappy else []
    return WhatIf(
        about=About.of(context, request.scale),
        engine=engine.choice,
        rows=table.bare(),
        profiles=Profiles.compute(engine, table.values, grids, own),
        at_missing={table.schema.names[j]: a[:, 0] for j, a in zip(gappy, answers, strict=True)},
        own_quantiles=np.column_stack(quantiles),
        outcomes=_known_outcomes(context, table, request.scale),
        sample=context.remember(
            "what-if sample", lambda: context.data.values[context.sample(SAMPLE_ROWS)]
        ),
    )


def _oscillation_sizes(profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
    """The `sizes` and `responds` of an `Oscillations`."""
    sizes, responds = [], []
    for g, grid in enumerate(profiles.grids):
        values, predictions, _ = profiles.of_grid(g)
        gaps = abs(predictions - profiles.at_anchors[:, [g]])
        gaps[gaps < 1e-12 * abs(predictions)] = 0
        sizes.append(np.einsum("rp,rpo->ro", grid.shares(values, profiles.schema), gaps))
        responds.append(gaps.any())
    return np.stack(sizes, axis=-1), np.array(responds)


def _known_outcomes(context: Context, rows: Table, scale: str) -> np.ndarray:
    """`(rows, outputs)`, NaN where unknown: from the rows' own outcome column, or else from a
    row's only twin in `data`. An outcome has no place on the logit or log scale."""
    known = np.full((len(rows), context.model.n_outputs), np.nan)
    if context.outcome is None or scale != "response":
        return known
    given = rows.extra.get(context.outcome.name)
    if given is not None and len(given) == len(rows):
        is_given = given.notna().to_numpy()
        try:
            if is_given.any():
                known[is_given] = read_outcome(given[is_given], context.model).values
        except InputError:
            pass  # extra columns may hold anything, and only a marker on the chart is at stake
        return known
    for i, row in enumerate(rows.values[:_LOOKED_UP_ROWS]):
        twins = _twins(context.data.values, row)
        if len(twins) == 1:
            known[i] = context.outcome.values[twins[0]]
    return known


def _twins(data: np.ndarray, row: np.ndarray) -> np.ndarray:
    twins = np.flatnonzero(_same(data[:, 0], row[0]))
    for j in range(1, len(row)):
        if len(twins) < 20:
            return twins[_same(data[twins], row).all(axis=1)]
        twins = twins[_same(data[twins, j], row[j])]
    return twins


def _same(values: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (values == other) | (np.isnan(values) & np.isnan(other))
