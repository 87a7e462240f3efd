"""The features of `data`, and the way back from coded values to the user's kind of table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data.feature import Feature
from paribus.data.libraries import library
from paribus.errors import InputError
from paribus.text import listing


@dataclass(frozen=True, eq=False)
class Schema:
    features: tuple[Feature, ...]
    library: str  # "pandas", "polars", "pyarrow", "numpy" or "sparse"

    def __len__(self) -> int:
        return len(self.features)

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __getitem__(self, position: int) -> Feature:
        return self.features[position]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether the user's table is one block of numbers, as an array is."""
        is_one_type = all(feature.dtype == self[0].dtype for feature in self)
        is_by_column = self.library in ("polars", "pyarrow")
        return is_one_type and not is_by_column and all(f.kind == "number" for f in self)

    def position(self, name: object, argument: str = "features") -> int:
        return position_of(name, self.names, argument)

    def positions(self, names: object, argument: str = "features") -> list[int]:
        """The positions for one name, for several, or for all features if None."""
        if names is None:
            return list(range(len(self)))
        positions = [self.position(name, argument) for name in as_list(names)]
        if not positions:
            raise InputError(f"{argument} is empty. Name at least one feature.")
        return list(dict.fromkeys(positions))

    def with_features(self, changed: dict[int, Feature]) -> "Schema":
        """This schema with some features replaced, or the same object if none differs."""
        if all(self[position] is feature for position, feature in changed.items()):
            return self
        return Schema(tuple(changed.get(j, f) for j, f in enumerate(self)), self.library)

    def decode(self, values: np.ndarray) -> Any:
        """The user's kind of table, which may share memory with `values` if that is writable."""
        values = values if values.flags.writeable else values.copy(order="K")
        return library(self.library).write(self.features, self._levels, values)

    @cached_property
    def _levels(self) -> list[Any]:
        levels = library(self.library).levels
        return [levels(feature) if feature.is_categorical else None for feature in self]


def as_list(names: object) -> list[Any]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def position_of(name: object, names: tuple[str, ...], argument: str) -> int:
    if str(name) in names:
        return names.index(str(name))
    close = get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has {listing(map(repr, names))}."
    raise InputError(f"{argument} names {name!r}, which is not a feature of data. {hint}")
