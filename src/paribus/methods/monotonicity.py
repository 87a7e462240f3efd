"""Whether each row's ICE curve keeps to the direction that the user expects.

A curve's reversal is its drawdown: the most that it moves the wrong way between any two values.
The engine finds where that is, and the model itself is then asked at both ends.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.context import Context
from paribus.data import grids
from paribus.data.feature import Feature
from paribus.data.libraries import Labels
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.interface import BLOCK_CELLS, Change, Engine, Job
from paribus.errors import InputError, check_choice, check_count
from paribus.plots.monotonicity import WorstCase, monotonicity_chart
from paribus.profiles.ice import point_columns
from paribus.result import About, Columns, Result
from paribus.text import contrasted, counted, listing

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_RESOLUTION = 101
_MOST_POINTS, _FEWEST_ROWS = 20_000_000, 200  # for one feature: a forest has very many steps
_ROUNDING = {np.float32: 5e-7, np.float64: 1e-11}  # of the prediction


@dataclass(frozen=True, eq=False)
class Reversals:
    """One feature's. The arrays from `rows` on have a line for each reversal, the largest first."""

    feature: Feature
    direction: str
    is_exact: bool
    share: float
    grid: np.ndarray
    usual_range: np.ndarray  # where nearly all the rows are
    curve: np.ndarray  # of the worst row, or of any if none reverses
    row_name: str
    rows: np.ndarray  # positions in `data`
    values: np.ndarray  # (reversals, 2): the lower value of the feature, and the higher
    predictions: np.ndarray  # the model's own, at those

    @property
    def sizes(self) -> np.ndarray:
        return abs(np.diff(self.predictions)[:, 0])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Monotonicity(Result):
    """Table columns: `feature`, `direction`, `share`, `largest_reversal`, `row`.

    `share` is that of the rows whose prediction anywhere moves against `direction` as the feature
    rises. `row` is the position in `data` of the one where it moves most, or null.

    Attributes
    ----------
    n_rows
        How many rows were examined.
    """

    found: tuple[Reversals, ...]
    n_rows: int

    @property
    def is_monotone(self) -> bool:
        """Whether no row has any reversal."""
        return not self._reversed

    @cached_property
    def reversals(self) -> Any:
        """A line for each feature and row with a reversal, and the two values that show it."""
        n_lines = [len(one.rows) for one in self.found]
        features = [one.feature for one in self.found]
        columns: Columns = {
            "feature": Labels([f.name for f in features], np.arange(len(n_lines)).repeat(n_lines)),
            "row": np.concatenate([one.rows for one in self.found]),
            "reversal": np.concatenate([one.sizes for one in self.found]),
        }
        for end, name in enumerate(("from", "to")):
            values = [one.values[:, end] for one in self.found]
            points = point_columns(Schema(tuple(features), "pandas"), range(len(values)), values)
            columns[f"value_{name}"], columns[f"level_{name}"] = points
            columns[f"prediction_{name}"] = np.concatenate(
                [one.predictions[:, end] for one in self.found]
            )
        return self.about.table(columns, rows=self._explained)

    @property
    def summary(self) -> str:
        if not self._reversed:
            return f"{self._finding()}. {self._method()}"
        worst = max(self._reversed, key=lambda one: one.sizes[0])
        kept = [one.feature.label for one in self.found if not len(one.rows)]
        holds = f" It never does with {listing(kept)}." if kept else ""
        return (
            f"{self._finding()}.{holds} The worst case is {self._case(worst)}, though it should "
            f"never {'fall' if worst.direction == 'up' else 'rise'}. {self._method()}"
        )

    @property
    def _reversed(self) -> list[Reversals]:
        return sorted((one for one in self.found if len(one.rows)), key=lambda one: -one.share)

    def _finding(self) -> str:
        quantity = self.about.quantity()
        if not self._reversed:
            labels = listing(one.feature.label for one in self.found)
            return f"The {quantity} never moves the wrong way with {labels}"
        counts = [f"for {len(one.rows):,} as {one.feature.label} rises" for one in self._reversed]
        rows = counted(self.n_rows, "row")
        return f"Of {rows}, the {quantity} moves the wrong way {listing(counts, 3)}"

    def _case(self, one: Reversals) -> str:
        before, after = contrasted(*one.predictions[0])
        low, high = map(one.feature.worded, one.values[0])
        if low == high:
            low, high = contrasted(*one.values[0])
        return (
            f"{one.row_name}: as {one.feature.label} goes from {low} to {high}, it "
            f"{'falls' if one.direction == 'up' else 'rises'} from {before} to {after}"
        )

    def _method(self) -> str:
        n_all = len(self.about.data_ids)
        rows = counted(self.n_rows, "row")
        if self.n_rows < n_all:
            rows = f"a sample of {self.n_rows:,} of the {n_all:,} rows"
        if all(one.is_exact for one in self.found):
            return f"Every step within the data's range was tried, for {rows}."
        return f"Up to {_RESOLUTION} values across the data's range were tried, for {rows}."

    def plot(self, *others: Self) -> "Figure":
        """For each feature, the profile of the row with the largest reversal."""
        results = self._together(others)
        cases = [
            WorstCase(
                one.feature,
                (f"{label}, " if others else "") + result._heading(one),
                one.grid,
                one.curve,
                one.values[0] if len(one.rows) else None,
                one.usual_range,
                one.is_exact,
            )
            for label, result in results.items()
            for one in result.found
        ]
        note = f"Each panel shows the worst case, with its reversal marked. {self._method()}"
        note = note if any(r._reversed for r in results.values()) else self._method()
        return monotonicity_chart(cases, self._finding(), note, self.about.quantity())

    def _heading(self, one: Reversals) -> str:
        wrong = "falls" if one.direction == "up" else "rises"
        if len(one.rows):
            return f"It {wrong} for {counted(len(one.rows), 'row')}, most for {one.row_name}"
        return f"It never {wrong}; this is {one.row_name}"

    @property
    def _explained(self) -> Table:
        return self.about.data_ids

    def _columns(self) -> Columns:
        lines = np.arange(len(self.found))
        rows = np.array([one.rows[0] if len(one.rows) else -1 for one in self.found])
        return {
            "feature": Labels([one.feature.name for one in self.found], lines),
            "direction": Labels([one.direction for one in self.found], lines),
            "share": np.array([one.share for one in self.found]),
            "largest_reversal": np.array([one.sizes.max(initial=0) for one in self.found]),
            "row": np.ma.masked_less(rows, 0),
        }


def monotonicity(context: Context, directions: object, *, max_rows: int) -> Monotonicity:
    check_count("max_rows", max_rows)
    expected = _read_directions(context, directions)
    trees = context.engine(Job(1, needs_trees=True))
    made = {j: _grid(context, trees, j) for j in expected}
    sizes = [len(grid) for grid, _ in made.values()]
    rows = context.sample(min(max_rows, max(_FEWEST_ROWS, _MOST_POINTS // max(sizes))))
    engine = context.engine(Job(len(rows), sum(sizes), len(sizes)))
    found = [_reversals(context, engine, rows, j, expected[j], *made[j]) for j in expected]
    return Monotonicity(
        about=About.of(context), engine=engine.choice, found=tuple(found), n_rows=len(rows)
    )


def _read_directions(context: Context, directions: object) -> dict[int, str]:
    if not isinstance(directions, Mapping) or not directions:
        raise InputError(
            f"directions={directions!r} must map each feature to 'up' or 'down', such as "
            "{'income': 'down'} if the prediction should never rise as income does."
        )
    if context.model.n_outputs > 1:
        raise InputError(
            "A direction is for one class of many. Pass target_class to the Explainer."
        )
    expected = {}
    for name, direction in directions.items():
        j = context.data.schema.position(name, "directions")
        check_choice(f"directions[{name!r}]", direction, ("up", "down"))
        feature = context.data.schema[j]
        is_number = all(isinstance(level, Real | np.bool_) for level in feature.levels)
        if feature.is_categorical and not (feature.is_ordered or is_number):
            raise InputError(
                f"directions names {name!r}, whose levels have no order. Make it an ordered "
                "category, or see its effect with partial_dependence."
            )
        if not len(context.distribution(j).values):
            raise InputError(f"directions names {name!r}, which is missing in every row of data.")
        expected[j] = direction
    return expected


def _grid(context: Context, trees: Engine, j: int) -> tuple[np.ndarray, bool]:
    """The values to try, in their order, and whether the prediction changes at no others."""
    feature, distribution = context.data.schema[j], context.distribution(j)
    if feature.is_categorical:
        codes = distribution.distinct()
        levels = [feature.levels[int(code)] for code in codes]
        return codes if feature.is_ordered else codes[np.argsort(levels)], True
    if (steps := trees.steps(j)) is not None:
        grid = grids.step_grid(feature, distribution, steps)
        # A step that starts at a code for missing is tried at the next value that is real.
        at_codes = distribution.values.searchsorted(np.intersect1d(grid, feature.missing_codes))
        return np.setdiff1d([*grid, *distribution.values[at_codes]], feature.missing_codes), True
    return grids.quantile_grid(feature, distribution, _RESOLUTION), False


def _reversals(
    context: Context,
    engine: Engine,
    sample: np.ndarray,
    j: int,
    direction: str,
    grid: np.ndarray,
    is_exact: bool,
) -> Reversals:
    data, sign, change = context.data, 1 if direction == "up" else -1, Change.of(j, grid)
    ends = np.concatenate(
        [
            _drawdowns(sign * engine.vary_joined(data.values[sample[block]], [change])[..., 0])
            for block in row_blocks(len(sample), BLOCK_CELLS // len(grid))
        ]
    )
    found = np.flatnonzero(ends[:, 0] < ends[:, 1])
    predictions = np.empty((0, 2))
    if len(found):
        model = context.engines.generic(data.schema, "response")
        at_ends = Change.of(j, grid[ends[found]])
        predictions = model.vary_joined(data.values[sample[found]], [at_ends])[..., 0]
    sizes = -sign * np.diff(predictions)[:, 0]
    order = np.argsort(-sizes, kind="stable")
    order = order[sizes[order] > _rounding(predictions)[order]]
    found, weights = found[order], context.sample_weights(sample)
    shown = int(sample[found[0] if len(found) else 0])
    return Reversals(
        feature=data.schema[j],
        direction=direction,
        is_exact=is_exact,
        share=float(min(1, weights[found].sum() / weights.sum())),
        grid=grid,
        usual_range=context.distribution(j).values_at(np.array([0.01, 0.99])),
        curve=engine.vary_joined(data.values[[shown]], [change])[0, :, 0],
        row_name=data.row_name(shown),
        rows=sample[found],
        values=grid[ends[found]],
        predictions=predictions[order],
    )


def _drawdowns(curves: np.ndarray) -> np.ndarray:
    """`(curves, 2)`: where each one's largest fall starts and ends. Both are 0 if it has none."""
    falls = np.maximum.accumulate(curves, axis=1) - curves
    # Points that differ only by rounding count as level, so that every engine finds the same ends.
    slack = _ROUNDING[np.float64] * abs(curves).max(axis=1, keepdims=True)
    ends = (falls >= falls.max(axis=1, keepdims=True) - slack).argmax(axis=1)
    is_peak = (falls <= slack) & (np.arange(curves.shape[1]) <= ends[:, None])
    return np.column_stack([curves.shape[1] - 1 - is_peak[:, ::-1].argmax(axis=1), ends])


def _rounding(predictions: np.ndarray) -> np.ndarray:
    """For each pair of the model's answers, the most by which they can differ and mean the same."""
    is_single = np.array_equal(predictions.astype(np.float32), predictions)
    return _ROUNDING[np.float32 if is_single else np.float64] * abs(predictions).max(axis=1)
