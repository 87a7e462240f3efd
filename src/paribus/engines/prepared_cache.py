"""Values that were prepared before. A search, or a loop over rows, asks about them again.

This changes no answer, and halves the time of advice for many rows through a pipeline.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from paribus.data.feature import Feature
from paribus.data.schema import Schema
from paribus.data.table import Table

Values = Mapping[int, np.ndarray]

_MOST_CELLS = 100_000
_MOST_USUAL_CELLS, _MOST_USUAL_VALUES = 1_000_000, 25_000
_CALLS_IN_A_LOOP = 5  # more than one request makes, with the check of its engine


class PreparedCache:
    """Remembers the last small call and, once there is a loop of them, every usual value."""

    def __init__(self, data: Table, widths: np.ndarray) -> None:
        self._data, self._widths = data, widths
        self._last, self._usual = _Store(), _Store()
        self._n_calls = 0

    def prepared(
        self, schema: Schema, values: Values, prepare: Callable[[Schema, Values], Values]
    ) -> Values:
        if self._n_cells(values) > _MOST_CELLS:
            return prepare(schema, values)
        found = self._last.find(schema, values) or self._usual.find(schema, values)
        if found is None:
            found = prepare(schema, values)
            self._last.keep(schema, values, found)
            self._n_calls += 1
            if self._n_calls == _CALLS_IN_A_LOOP and self._data.values.size <= _MOST_USUAL_CELLS:
                self._keep_usual(prepare)
        return found

    def _keep_usual(self, prepare: Callable[[Schema, Values], Values]) -> None:
        schema = self._data.schema
        values = dict(enumerate(map(_usual_values, schema, self._data.values.T)))
        if all(map(len, values.values())) and self._n_cells(values) <= _MOST_USUAL_CELLS:
            with suppress(Exception):  # the steps may refuse a value that nobody has asked about
                self._usual.keep(schema, values, prepare(schema, values))

    def _n_cells(self, values: Values) -> int:
        return sum(len(column) * (1 + self._widths[j]) for j, column in values.items())


def _usual_values(feature: Feature, column: np.ndarray) -> np.ndarray:
    """Those of `data` and each whole number between, or none if they are too many."""
    values = np.unique(column)
    known = values[np.isfinite(values)]
    if feature.step == 1 and len(known) and np.ptp(known) < _MOST_USUAL_VALUES:
        values = np.union1d(values, np.arange(known[0], known[-1]))
    return values if len(values) <= _MOST_USUAL_VALUES else values[:0]


class _Store:
    """Safe to share among threads: a feature's entry is only ever replaced whole."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Feature, np.ndarray, np.ndarray]] = {}

    def find(self, schema: Schema, values: Values) -> Values | None:
        """What all of these values were prepared to, or None if any is not remembered."""
        found = {}
        for position, column in values.items():
            entry = self._entries.get(position)
            # Past the levels of `data`, one code is another category in another schema.
            if entry is None or entry[0] is not schema[position]:
                return None
            _, known, prepared = entry
            places = known[:-1].searchsorted(_bits(column))
            if (known[places] != _bits(column)).any():
                return None
            found[position] = prepared[places]
        return found

    def keep(self, schema: Schema, values: Values, prepared: Values) -> None:
        for position, column in values.items():
            if len(column):
                order = _bits(column).argsort()
                entry = schema[position], _bits(column)[order], prepared[position][order]
                self._entries[position] = entry


def _bits(column: np.ndarray) -> np.ndarray:
    return np.asarray(column, float).view(np.int64)
