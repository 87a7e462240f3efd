"""The engine for steps that may do anything with a row, and for columns that formulas compute.

They are run as they are on the changed rows, which assumes no more than the generic engine does.
The engine of what follows them is then told only of the columns that came out different.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, pairwise
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from paribus.data.coding import describe, encode
from paribus.data.libraries import library, library_name
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.generic import GenericEngine, build_copies, distinct_copies
from paribus.engines.interface import BLOCK_CELLS, NO_CHANGE, Change, Engine, split_by_change
from paribus.engines.preparation import (
    checked_rows,
    is_columnwise,
    run_steps,
    transformed,
    with_steps,
)
from paribus.models.model import Model
from paribus.trees.inputs import Unreadable

_MOST_COPIES = 131_072  # in one call of the steps, which Ctrl-C has to wait for
_ROWS_WANTED = 1024  # in a block, for the trees' sake
_PROBED_ROWS, _PROBED_FEATURES = 8, 32
_SPARING_SECONDS = 1e-7  # for a copy: quicker steps cannot repay the search for equal ones


class Columns(NamedTuple):
    schema: Schema
    values: list[np.ndarray]

    def as_table(self) -> Table:
        return Table(self.schema, np.array(self.values, float).T)


@dataclass
class StepPace:
    """The least time that the steps have taken for a row. It decides no answer."""

    seconds: float = np.inf

    @property
    def is_quick(self) -> bool:
        return self.seconds < _SPARING_SECONDS

    @contextmanager
    def timing(self, n_rows: int) -> Iterator[None]:
        began = perf_counter()
        yield
        self.seconds = min(self.seconds, (perf_counter() - began) / n_rows)


@dataclass(frozen=True, eq=False)
class Stage:
    """Some first steps, what they make of typical rows, and the model that takes it from there."""

    steps: Sequence[Any]
    data: Table
    rest: Model
    spread: float = 1  # how many of the columns change with a typical feature
    pace: StepPace = field(default_factory=StepPace)

    def run(self, schema: Schema, rows: np.ndarray) -> Columns:
        """May overwrite `rows`. `Unreadable` if the steps raise, or give a new kind of table."""
        try:
            if not self.steps:  # formulas alone, whose columns are coded already
                made, values = schema.untie(rows)
                taken = dict(enumerate(made.features[: len(self.data.schema)]))
                return Columns(self.data.schema.with_features(taken), list(values.T[: len(taken)]))
            table = schema.decode(rows)
            with self.pace.timing(len(rows)):
                output = transformed(self.steps, table)
            return _coded(self.data.schema, output, len(rows))
        except Exception as error:
            raise Unreadable(f"its steps raised {type(error).__name__}: {error}") from error


def read_stage(model: Model, data: Table) -> Stage:
    """Up to the last step that is not known to work column by column.

    If there is none, then the formulas alone, or else all the steps.

    It has matched the whole model, or raises `Unreadable` with the reason.
    """
    part, rows = model.structure, checked_rows(data)
    unknown = [k for k, step in enumerate(part.steps) if not is_columnwise(step)]
    if data.schema.formulas and not unknown:
        return _with_spread(Stage((), Table(data.schema, rows).untied(), model), data.schema, rows)
    end = unknown[-1] + 1 if unknown else len(part.steps)
    rest = replace(model, fitted=with_steps(part.steps[end:], part.estimator))
    try:
        output = run_steps(part.steps[:end], data.schema, rows)
        if (kind := library_name(output)) is None:
            raise TypeError(f"{type(output).__name__} is no table")
        features = tuple(describe(column, False)[0] for column in library(kind).read(output))
        prepared = _coded(Schema(features, kind), output, len(rows)).as_table()
        found = rest.predict(prepared.schema.decode(prepared.values.copy(order="F")))
        expected = model.predict(data.schema.decode(np.array(rows, order="F")))
    except Exception as error:
        raise Unreadable(f"its steps raised {type(error).__name__}: {error}") from error
    if not np.allclose(found, expected, rtol=0, atol=1e-6 * np.abs(expected).max()):
        raise Unreadable("its parts predict otherwise than the whole pipeline")
    return _with_spread(Stage(part.steps[:end], prepared, rest), data.schema, rows)


def _with_spread(stage: Stage, schema: Schema, rows: np.ndarray) -> Stage:
    probed = np.unique(np.linspace(0, rows.shape[1] - 1, _PROBED_FEATURES).astype(int)).tolist()
    swaps = [Change.of(j, rows[-_PROBED_ROWS:, j : j + 1]) for j in probed]
    changes = _prepare(stage, schema, rows[:_PROBED_ROWS], swaps)[1]
    return replace(stage, spread=float(np.mean([len(change.features) for change in changes])))


@dataclass(frozen=True, eq=False)
class AnyStepsEngine(GenericEngine):
    """A block that the steps refuse is left to the whole model, for its own error."""

    stage: Stage
    rest: Engine

    @property
    def _most_copies(self) -> int:
        return min(_MOST_COPIES, BLOCK_CELLS // max(len(self.schema), len(self.rest.schema)))

    def block_rows(self, n_changes: int, n_points: int) -> int:
        return max(1, self._most_copies // n_points)

    def changes_at_once(self, n_rows: int, n_changes: int, n_points: int) -> int:
        return max(1, n_changes * self._most_copies // (n_points * min(n_rows, _ROWS_WANTED)))

    def predict_block(self, rows: np.ndarray) -> np.ndarray:
        with suppress(Unreadable):
            prepared = self.stage.run(self.schema, np.array(rows, order="F")).as_table()
            return self._rest_for(prepared).predict(prepared.values)
        return super().predict_block(rows)

    def vary_block(self, rows: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        if len(rows) * sum(change.n_points for change in changes) <= 4 * self._most_copies:
            with suppress(Unreadable):
                prepared, differences = _prepare(self.stage, self.schema, rows, changes)
                return self._rest_for(prepared).vary_joined(prepared.values, differences)
        return super().vary_block(rows, changes)

    def average(
        self, rows: np.ndarray, weights: np.ndarray, changes: Sequence[Change]
    ) -> list[np.ndarray]:
        total = np.zeros((sum(change.n_points for change in changes), self.model.n_outputs))
        for points, some, blocks in self._plan(len(rows), changes):
            if len(rows[blocks[0]]) * (points.stop - points.start) > 4 * self._most_copies:
                return super().average(rows, weights, changes)
            work = partial(_total, self, rows, weights / weights.sum(), some)
            total[points] = sum(self.runner.map(work, blocks))
        return split_by_change(total, changes)

    def _rest_for(self, prepared: Table) -> Engine:
        is_known = prepared.schema is self.rest.schema
        rest = self.rest if is_known else self.rest.for_schema(prepared.schema)
        return replace(rest, scale=self.scale)


def _total(
    engine: AnyStepsEngine,
    rows: np.ndarray,
    weights: np.ndarray,
    changes: Sequence[Change],
    block: slice,
) -> np.ndarray:
    rows, weights, changes = rows[block], weights[block], [c.for_rows(block) for c in changes]
    if weights.any():
        with suppress(Unreadable):
            prepared, differences = _prepare(engine.stage, engine.schema, rows, changes)
            rest, means = engine._rest_for(prepared), []
            # Apart, as the trees have a quicker way for points that all the rows share.
            for _, run in groupby(differences, lambda change: len(change.values)):
                means += rest.average(prepared.values, weights, list(run))
            return np.concatenate(means) * weights.sum()
    return np.einsum("r,rpo->po", weights, engine.vary_block(rows, changes))


def _prepare(
    stage: Stage, schema: Schema, rows: np.ndarray, changes: Sequence[Change]
) -> tuple[Table, list[Change]]:
    """The prepared rows, and each change as one of the prepared columns that it moves."""
    if stage.steps:
        return _compare(stage, schema, rows, changes)
    read = {feature for inputs in schema.formulas.values() for feature in inputs}
    feeding = [change for change in changes if read.intersection(change.features)]
    prepared, found = _compare(stage, schema, rows, feeding)
    compared = dict(zip(feeding, found, strict=True))
    for change in changes:
        if change not in compared:  # it feeds no formula, so no row need be built
            compared[change] = Change(*schema.expand_features(change.features, change.values))
    return prepared, [compared[change] for change in changes]


def _compare(
    stage: Stage, schema: Schema, rows: np.ndarray, changes: Sequence[Change]
) -> tuple[Table, list[Change]]:
    everything = [NO_CHANGE, *changes]
    starts = np.cumsum([0, *(change.n_points for change in everything)])
    if stage.pace.is_quick:
        copies, kinds = _every_copy(rows, everything, starts), None
    else:
        firsts, kinds = distinct_copies(rows, everything)
        kinds = np.ascontiguousarray(kinds.reshape(len(rows), -1).T)
        copies = build_copies(schema, rows, everything, *np.divmod(firsts, len(kinds)))
    made_schema, columns = stage.run(schema, copies)
    own = np.empty((len(rows), len(columns)), order="F")
    moved: list[dict[int, np.ndarray]] = [{} for _ in everything]
    for k, column in enumerate(columns):
        cells = column.reshape(-1, len(rows)) if kinds is None else column.take(kinds, mode="wrap")
        bits = cells.view(f"u{cells.itemsize}")  # so NaN equals NaN
        own[:, k], differs = cells[0], (bits != bits[0]).any(axis=1)
        for c in np.flatnonzero(np.logical_or.reduceat(differs, starts[:-1])):
            moved[c][k] = cells[starts[c] : starts[c + 1]].T
    return Table(made_schema, own), list(map(_as_change, moved[1:], changes))


def _every_copy(rows: np.ndarray, changes: Sequence[Change], starts: np.ndarray) -> np.ndarray:
    """All the rows at one point, and then at the next. Each column is in one piece."""
    cells = np.empty((rows.shape[1], starts[-1], len(rows)))
    cells[:] = np.ascontiguousarray(rows.T)[:, None]
    for change, (start, stop) in zip(changes, pairwise(starts), strict=True):
        cells[list(change.features), start:stop] = change.values.T
    return cells.reshape(len(cells), -1).T


def _as_change(moved: dict[int, np.ndarray], original: Change) -> Change:
    """With one line of values if all the rows share them, which the trees are quicker for."""
    if not moved:
        return Change((), np.zeros((1, original.n_points, 0)))
    values = np.stack([*moved.values()], axis=-1, dtype=float)
    bits = values.view(np.int64)
    is_shared = (bits[-1] == bits[0]).all() and (bits == bits[0]).all()
    return Change(tuple(moved), values[:1] if is_shared else values)


def _coded(schema: Schema, output: Any, n_rows: int) -> Columns:
    """The steps' output under a schema, which gains any category that it lacked."""
    if library_name(output) != schema.library or output.shape != (n_rows, len(schema)):
        raise ValueError("the table that they give changes its shape")
    if sparse.issparse(output):
        if not output.tocsr().data.all():  # a stored zero is no absent entry to XGBoost
            raise ValueError("they store zeros in a sparse matrix")
        output = output.toarray(order="F")
    if isinstance(output, np.ndarray) and output.dtype == schema[0].dtype == np.float64:
        return Columns(schema, list(np.asfortranarray(output).T))
    values, features = [], {}
    for k, column in enumerate(library(library_name(output) or "").read(output)):
        if column.key != schema[k].key or not _holds(schema, k, column.dtype):
            raise ValueError(f"the column {column.key!r} changes its name or type")
        if schema[k].kind == "number" and column.series.dtype == np.dtype(np.int64):
            values.append(column.series.to_numpy())  # most never need to become floats
        elif isinstance(column.series.dtype, pd.CategoricalDtype):
            levels, codes = column.series.cat.categories, column.series.array.codes
            features[k], coded = encode(schema[k], levels.to_series(), "Their table")
            values.append(np.append(coded, np.nan).take(codes))
        else:
            features[k], coded = encode(schema[k], column.series, "Their table")
            values.append(coded)
    return Columns(schema.with_features(features), values)


def _holds(schema: Schema, k: int, dtype: Any) -> bool:
    """A step may make its categories anew, or whole numbers where there happen to be no gaps."""
    names = str(schema[k].dtype), str(dtype)
    return names[0] == names[1] or (schema.library == "pandas" and {*names} == {"int64", "float64"})
