"""The last few values that were prepared. A search asks about the same ones again and again."""

from collections.abc import Mapping

import numpy as np

from paribus.data.feature import Feature
from paribus.data.schema import Schema

_MOST_CELLS = 100_000


class Recent:
    """Safe to share among threads: a feature's entry is only ever replaced whole."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Feature, np.ndarray, np.ndarray]] = {}

    def find(
        self, schema: Schema, values: Mapping[int, np.ndarray]
    ) -> dict[int, np.ndarray] | None:
        """What all of these values were prepared to, or None if any is not remembered."""
        found = {}
        for position, column in values.items():
            entry = self._entries.get(position)
            # Past the levels of `data`, one code is another category in another schema.
            if entry is None or entry[0] is not schema[position] or len(column) > _MOST_CELLS:
                return None
            _, known, prepared = entry
            places = known[:-1].searchsorted(_bits(column))
            if (known[places] != _bits(column)).any():
                return None
            found[position] = prepared[places]
        return found

    def keep(
        self, schema: Schema, values: Mapping[int, np.ndarray], prepared: Mapping[int, np.ndarray]
    ) -> None:
        if sum(part.size + len(part) for part in prepared.values()) > _MOST_CELLS:
            return
        for position, column in values.items():
            if len(column):
                order = _bits(column).argsort()
                entry = schema[position], _bits(column)[order], prepared[position][order]
                self._entries[position] = entry


def _bits(column: np.ndarray) -> np.ndarray:
    return np.asarray(column, float).view(np.int64)
