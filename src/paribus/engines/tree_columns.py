"""From features to the columns that the trees test.

Each conversion raises `Unreadable` for a value that only the model itself can judge.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Real

import numpy as np

from paribus.data.feature import Feature
from paribus.data.schema import Schema
from paribus.engines.interface import Change
from paribus.engines.preparation import ColumnMap, coded_by_value
from paribus.trees.ensemble import Ensemble
from paribus.trees.inputs import Inputs, Unreadable
from paribus.trees.oblivious import ObliviousTrees
from paribus.trees.packets import UNCHANGED, Points


class Columns(ABC):
    column_map: ColumnMap | None = None

    def __init__(
        self, ensemble: Ensemble | ObliviousTrees, inputs: Inputs, owners: np.ndarray
    ) -> None:
        if len(owners) != inputs.n_columns:
            raise Unreadable(f"the model has {inputs.n_columns} columns, not {len(owners)}")
        self.inputs, self.owners, self.is_used = inputs, owners, ensemble.is_used

    def convert(
        self, rows: np.ndarray, changes: Sequence[Change] = ()
    ) -> tuple[np.ndarray, list[Points]]:
        """The prepared rows, and each change as points of the columns that some tree tests."""
        matrix, found = self._unprepared(rows, changes)
        points = []
        for columns, values in found:
            prepared, is_used = self.inputs.prepare(values, columns), self.is_used[columns]
            kept = slice(None) if is_used.all() else is_used
            points.append(Points(columns[kept], prepared[..., kept]))
        return self.inputs.prepare(matrix, np.arange(len(self.owners))), points

    @abstractmethod
    def _unprepared(
        self, rows: np.ndarray, changes: Sequence[Change]
    ) -> tuple[np.ndarray, list[Points]]: ...

    def _coded(self, column: int, numbers: np.ndarray) -> np.ndarray:
        """The model's codes, if it takes the numbers in this column for labels."""
        if column not in self.inputs.labels:
            return numbers
        if np.isinf(numbers).any():
            raise Unreadable("the model may not take infinite values")
        distinct, positions = np.unique(numbers, return_inverse=True)
        return self.inputs.codes(column, distinct)[positions].reshape(numbers.shape)


class OwnColumns(Columns):
    """The model takes the features as they are."""

    def __init__(self, ensemble: Ensemble | ObliviousTrees, schema: Schema) -> None:
        inputs = ensemble.inputs.given(schema.features, schema.library)
        super().__init__(ensemble, inputs, np.arange(len(schema)))
        self.schema = schema
        for feature in schema:  # each library turns these into numbers in a unit of its own
            if feature.kind == "date" or feature.is_duration:
                times = "durations" if feature.is_duration else "dates"
                raise Unreadable(f"{feature.name!r} holds {times}")
        self.levels = {j: self._levels(j, f) for j, f in enumerate(schema) if f.kind != "number"}
        self.recoded = {*self.levels, *inputs.labels}
        wide_enough = (np.float64, np.float32) if inputs.is_float32 else (np.float64,)
        self.recoded |= {j for j, f in enumerate(schema) if f.precision not in wide_enough}
        self.recoded |= {j for j, feature in enumerate(schema) if feature.decimals is not None}

    def _levels(self, column: int, feature: Feature) -> np.ndarray:
        """What each level is to the model, and then what a missing value is."""
        if column in self.inputs.labels:
            return np.append(self.inputs.codes(column, feature.levels), np.nan)
        if not all(isinstance(level, Real) for level in feature.levels):
            raise Unreadable(f"the model's codes for {feature.name!r} are not known")
        return np.array([*feature.levels, np.nan], float)

    def _unprepared(
        self, rows: np.ndarray, changes: Sequence[Change]
    ) -> tuple[np.ndarray, list[Points]]:
        points = [
            Points(np.array(c.features, int), self._recode(c.features, c.values)) for c in changes
        ]
        return self._recode(range(len(self.schema)), rows), points

    def _recode(self, features: Sequence[int], values: np.ndarray) -> np.ndarray:
        if self.recoded.isdisjoint(features):
            return values
        values = values.astype(float)
        for position, j in enumerate(features):
            cells = values[..., position]
            if j in self.levels:
                cells[...] = self.levels[j][np.where(np.isnan(cells), -1, cells).astype(int)]
            elif j in self.recoded:
                cells[...] = self._coded(j, self.schema[j].stored(cells))
        return values


class PipelineColumns(Columns):
    """The model takes what a pipeline's steps make of the features."""

    column_map: ColumnMap

    def __init__(
        self, ensemble: Ensemble | ObliviousTrees, schema: Schema, column_map: ColumnMap
    ) -> None:
        super().__init__(ensemble, ensemble.inputs.given((), column_map.library), column_map.owners)
        self.schema, self.column_map = schema, column_map

    def _unprepared(
        self, rows: np.ndarray, changes: Sequence[Change]
    ) -> tuple[np.ndarray, list[Points]]:
        codes, coded_changes, distinct = coded_by_value(rows, changes)
        made, columns = self._transformed(distinct), self.column_map.columns
        matrix = np.empty((len(rows), len(self.owners)))
        for j, own in enumerate(columns):
            matrix[:, own] = made[j][codes[:, j]]
        points = []
        for change in coded_changes:
            parts = [made[j][change.values[..., i]] for i, j in enumerate(change.features)]
            changed = [columns[j] for j in change.features]
            unchanged = Points(UNCHANGED.columns, change.values.astype(float))
            points.append(Points(np.concatenate(changed), np.dstack(parts)) if parts else unchanged)
        return matrix, points

    def _transformed(self, values: list[np.ndarray]) -> dict[int, np.ndarray]:
        try:
            made = self.column_map.transform(self.schema, dict(enumerate(values)))
        except Exception as error:
            raise Unreadable(f"the pipeline raised {type(error).__name__}: {error}") from error
        for column in self.inputs.labels:
            j = self.owners[column]
            place = np.searchsorted(self.column_map.columns[j], column)
            made[j][:, place] = self._coded(column, made[j][:, place])
        return made


class TiedColumns(OwnColumns):
    """The model takes a category as its dummies, and a missing value as its code."""

    def __init__(self, ensemble: Ensemble | ObliviousTrees, schema: Schema) -> None:
        if schema.formulas:
            raise Unreadable("a formula ties several features to one column")
        super().__init__(ensemble, schema.model_columns)
        self.tied, self.owners = schema, np.ravel(schema.sources)

    def _unprepared(
        self, rows: np.ndarray, changes: Sequence[Change]
    ) -> tuple[np.ndarray, list[Points]]:
        expanded = [Change(*self.tied.expand_features(c.features, c.values)) for c in changes]
        return super()._unprepared(self.tied.expand(rows), expanded)


def columns_of(
    ensemble: Ensemble | ObliviousTrees, schema: Schema, column_map: ColumnMap | None
) -> Columns:
    if column_map is None:
        return TiedColumns(ensemble, schema) if schema.layout else OwnColumns(ensemble, schema)
    return PipelineColumns(ensemble, schema, column_map)
