"""Break-down: fix the row's features one after another in all of `data`, and follow the mean.

A step's contribution is how far it moves the mean prediction. By default the features go in order
of their effect alone; with `interactions`, pairs compete too, by their joint effect less the two
single ones (Staniak and Biecek, 2018; Gosiewska and Biecek, 2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from typing import TYPE_CHECKING, Self

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.engines.interface import NO_CHANGE, Change, Engine, Job
from paribus.errors import InputError, check_count, check_flag
from paribus.plots.attributions import MOST_OUTPUTS, Waterfall, waterfall_chart
from paribus.profiles.panels import omitted
from paribus.quantity import Quantity
from paribus.result import About, Columns, Result, panel_name
from paribus.text import counted, listing

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

FeatureGroup = tuple[int, ...]  # the one or two features that a step fixes

MAX_FEATURES_FOR_PAIRS = 100
_CHANGES_AT_ONCE = 2000
_NEGLIGIBLE = 1e-6  # of the largest effect; rounding below this must not decide the order


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BreakDown(Result):
    """Table columns: `row`, `output`, `step` (from 1), `feature`, `contribution`, `cumulative`.

    A pair of features is named `a:b`. The last `cumulative` is the row's prediction.
    """

    rows: Table
    means: np.ndarray  # the mean prediction of each output
    steps: tuple[FeatureGroup, ...]  # of each row and output, one path after another
    path_ends: np.ndarray  # (rows, outputs): where in `steps` each path ends
    contributions: np.ndarray
    cumulative: np.ndarray
    is_in_given_order: bool

    @property
    def baseline(self) -> float | np.ndarray:
        """The mean prediction over `data`: a number, or one for each of several outputs."""
        return float(self.means[0]) if len(self.means) == 1 else self.means

    @property
    def summary(self) -> str:
        output = self._likeliest
        prediction = self.cumulative[self.path_ends[0, output] - 1]
        lead = (
            f"Of {counted(len(self.rows), 'row')}, take the first. " if len(self.rows) > 1 else ""
        )
        return (
            f"{lead}{self._quantity.statement(self.rows.row_name(0), prediction)}; "
            f"the average is {self._quantity.text(self.means[output])}. {self.finding}"
        )

    @property
    def finding(self) -> str:
        """What moves the first row's prediction most."""
        largest = self.reasons(0, self._likeliest)[:3]
        effects = [f"{label} ({self._quantity.signed(amount)})" for label, amount in largest]
        return f"It is moved most by {listing(effects)}." if effects else "No feature moves it."

    def reasons(self, row: int = 0, output: int = 0) -> list[tuple[str, float]]:
        """The steps that move a prediction, such as `("age = 47", -0.02)`, the largest first."""
        labels, amounts = self._path(row, output)
        order = np.argsort(-abs(amounts), kind="stable")
        return [(labels[i], float(amounts[i])) for i in order if amounts[i]]

    def plot(self, *others: Self, max_features: int = 12, max_rows: int = 4) -> "Figure":
        """A waterfall for each model, row and output. The largest bars come first, unless
        `order` was given, and of many the small ones share a bar.
        """
        check_count("max_features", max_features)
        check_count("max_rows", max_rows)
        results = self._together(others)
        n_shown = min(len(self.rows), max_rows)
        ends = self.cumulative[self.path_ends[0] - 1]
        outputs = sorted(np.argsort(-ends, kind="stable")[:MOST_OUTPUTS].tolist())
        waterfalls = [
            Waterfall(
                panel_name(results, label, output, self.rows, row),
                result.means[output],
                *result._bars(row, output),
            )
            for row in range(n_shown)
            for output in outputs
            for label, result in results.items()
        ]
        note = (
            "From the average, each bar adds what one of the row's values does to the prediction."
        )
        note += omitted(len(outputs), len(self.means), "likeliest", "classes")
        if n_shown < len(self.rows):
            note += f" The first {n_shown} of {len(self.rows):,} rows are shown."
        quantity = Quantity.of(self.about, self.rows.schema)
        return waterfall_chart(waterfalls, self._title(), note, quantity, max_features)

    def _bars(self, row: int, output: int) -> tuple[list[str], np.ndarray]:
        labels, amounts = self._path(row, output)
        if self.is_in_given_order:
            return labels, amounts
        order = np.argsort(-abs(amounts), kind="stable")
        return [labels[i] for i in order], amounts[order]

    @property
    def _quantity(self) -> Quantity:
        return Quantity.of(self.about, self.rows.schema, self._likeliest)

    @property
    def _likeliest(self) -> int:
        return int(self.cumulative[self.path_ends[0] - 1].argmax())

    def _title(self) -> str:
        output = self._likeliest
        for label, amount in self.reasons(0, output)[:1]:
            return (
                f"For {self.rows.row_name(0)}, {label} does most: it "
                f"{'raises' if amount > 0 else 'lowers'} the {self._quantity.name} "
                f"by {self._quantity.change(amount)}"
            )
        return "No feature moves the prediction"

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self.rows, other.rows)

    def _path(self, row: int, output: int) -> tuple[list[str], np.ndarray]:
        path = row * len(self.means) + output
        span = slice(*np.append(0, self.path_ends)[path : path + 2])
        labels = [", ".join(self.rows.setting(row, j) for j in step) for step in self.steps[span]]
        return labels, self.contributions[span]

    @property
    def _explained(self) -> Table:
        return self.rows

    def _columns(self) -> Columns:
        lengths = np.diff(self.path_ends.ravel(), prepend=0)
        path = np.repeat(np.arange(len(lengths)), lengths)
        row, output = np.divmod(path, len(self.means))
        names = [":".join(self.rows.schema.names[j] for j in step) for step in self.steps]
        return {
            "row": row,
            "output": Labels(self.about.outputs, output),
            "step": np.arange(len(path)) - (self.path_ends.ravel() - lengths)[path] + 1,
            "feature": Labels(names, np.arange(len(names))),
            "contribution": self.contributions,
            "cumulative": self.cumulative,
        }


def break_down(
    context: Context, rows: Table, *, order: Sequence[str] | None, interactions: bool, scale: str
) -> BreakDown:
    n_features, n_outputs = len(rows.schema), context.model.n_outputs
    given = _given_steps(rows, order, interactions)
    candidates: list[FeatureGroup] = [(j,) for j in range(n_features)]
    candidates += combinations(range(n_features), 2) if interactions else ()
    n_changes = len(candidates) + n_features * n_outputs * len(rows)
    n_points = (len(candidates) + n_features * n_outputs) * len(rows)
    job = Job(len(context.data), n_points, n_changes, max(1, n_features // 4), averaged=True)
    engine = context.engine(job, rows.schema, scale)

    paths, means = [], []
    at_once = _CHANGES_AT_ONCE // (n_features * n_outputs)
    for block in context.runner.each(row_blocks(len(rows), at_once)):
        block_paths, block_means = _follow(context, engine, rows.values[block], given, candidates)
        paths += block_paths
        means += block_means
    contributions = np.concatenate([np.diff(path_means) for path_means in means])
    contributions[abs(contributions) < 1e-12 * abs(np.concatenate(means)).max()] = 0
    return BreakDown(
        about=About.of(context, scale),
        engine=engine.choice,
        rows=rows.bare(),
        means=np.array([path_means[0] for path_means in means[:n_outputs]]),
        steps=tuple(step for path in paths for step in path),
        path_ends=np.cumsum([len(path) for path in paths]).reshape(len(rows), n_outputs),
        contributions=contributions,
        is_in_given_order=bool(given),
        cumulative=np.concatenate([path_means[1:] for path_means in means]),
    )


def _given_steps(
    rows: Table, order: Sequence[str] | None, interactions: bool
) -> list[FeatureGroup]:
    check_flag("interactions", interactions)
    if interactions and order is not None:
        raise InputError("interactions=True chooses its own order. Leave out one of the two.")
    if interactions and len(rows.schema) > MAX_FEATURES_FOR_PAIRS:
        raise InputError(
            f"interactions=True tries every pair of features, of at most {MAX_FEATURES_FOR_PAIRS}, "
            f"and data has {len(rows.schema):,}. Use shapley, which shares interactions out."
        )
    return [] if order is None else [(j,) for j in rows.schema.positions(order, "order")]


def _follow(
    context: Context,
    engine: Engine,
    rows: np.ndarray,
    given: list[FeatureGroup],
    candidates: list[FeatureGroup],
) -> tuple[list[list[FeatureGroup]], list[np.ndarray]]:
    """For each row and output: its steps, and the mean prediction before and after each."""
    data, weights = context.data.values, context.weights
    changes = [Change(step, rows[None][:, :, step]) for step in candidates]
    [baseline], *averages = engine.average(data, weights, [NO_CHANGE, *changes])
    alone = np.stack(averages)  # (candidates, rows, outputs)
    paths = {
        (row, output): _ordered(given, candidates, alone[:, row, output] - baseline[output])
        for row, output in np.ndindex(alone.shape[1:])
    }

    known = {
        (row, step): alone[c, row] for c, step in enumerate(candidates) for row in range(len(rows))
    }
    fixed = {
        key: [tuple(sorted(so_far)) for so_far in accumulate(path)] for key, path in paths.items()
    }
    wanted = {(row, step): None for (row, _), steps in fixed.items() for step in steps}
    unknown = [key for key in wanted if key not in known]
    if unknown:
        changes = [Change(step, rows[row, step][None, None]) for row, step in unknown]
        averages = engine.average(data, weights, changes)
        known |= {key: mean[0] for key, mean in zip(unknown, averages, strict=True)}
    means = [
        np.array([baseline[output], *(known[row, step][output] for step in steps)])
        for (row, output), steps in fixed.items()
    ]
    return list(paths.values()), means


def _ordered(
    given: list[FeatureGroup], candidates: list[FeatureGroup], effects: np.ndarray
) -> list[FeatureGroup]:
    """The given steps, then the candidates by size, skipping any that reuse a feature."""
    singles = [sum(effects[j] for j in step) if len(step) > 1 else 0 for step in candidates]
    sizes = abs(effects - singles)
    sizes[sizes < _NEGLIGIBLE * abs(effects).max()] = 0
    steps: list[FeatureGroup] = []
    used: set[int] = set()
    for step in [*given, *(candidates[c] for c in np.argsort(-sizes, kind="stable"))]:
        if used.isdisjoint(step):
            steps.append(step)
            used.update(step)
    return steps
