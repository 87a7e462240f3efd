"""The features of `data`, and the way back from coded values to the user's kind of table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np

from paribus.data.column import Column, Wording
from paribus.data.feature import Feature
from paribus.data.layout import Formula, Layout
from paribus.data.libraries import library
from paribus.errors import InputError
from paribus.text import listing


@dataclass(frozen=True, eq=False)
class Schema:
    """A set of dummies is one feature, and a column that a formula computes is none."""

    features: tuple[Feature, ...]
    library: str  # "pandas", "polars", "pyarrow", "numpy" or "sparse"
    layout: Layout | None = None  # None if the model takes the features as they are
    data_names: tuple[str, ...] = ()  # every column of `data`, in its order, but the outcome
    id_column: str | None = None
    declared: Mapping[str, Column] = field(default_factory=dict)  # for columns that are no feature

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
    def labels(self) -> tuple[str, ...]:
        return tuple(feature.label for feature in self.features)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether the user's table is one block of numbers, as an array is."""
        is_one_type = all(feature.dtype == self[0].dtype for feature in self)
        is_by_column = self.library in ("polars", "pyarrow")
        return is_one_type and not is_by_column and all(f.kind == "number" for f in self)

    @cached_property
    def columns(self) -> tuple[Feature, ...]:
        """The user's columns behind the features: the model's, then any that only formulas read."""
        return tuple(self.layout.columns(self.features)) if self.layout else self.features

    @property
    def model_columns(self) -> "Schema":
        """The columns that the model takes, untied. This very schema if nothing is tied."""
        return self._untied if self.layout else self

    @property
    def sources(self) -> tuple[tuple[int, ...], ...]:
        """For each of `model_columns`, the positions of the features that it depends on."""
        if self.layout is None:
            return tuple((j,) for j in range(len(self)))
        return self.layout.sources[: self.layout.n_taken]

    @cached_property
    def formulas(self) -> dict[str, tuple[int, ...]]:
        """The name of each computed column, and the features that it depends on."""
        parts = zip(self.layout.parts, self.layout.sources, strict=True) if self.layout else ()
        return {p.column.name: sources for p, sources in parts if isinstance(p, Formula)}

    @cached_property
    def wording(self) -> Wording:
        labels = {name: column.label for name, column in self.declared.items() if column.label}
        labels |= {f.name: f.label for f in self if f.given_label}
        levels = {
            name: {str(code): words for code, words in column.levels.items()}
            for name, column in self.declared.items()
            if column.levels
        }
        levels |= {f.name: {f.text(c): w for c, w in f.words.items()} for f in self if f.words}
        return Wording(labels, levels)

    def find(self, name: object) -> int | None:
        """The position of the feature of this name, or of the set that has this dummy."""
        return self._positions.get(str(name))

    def position(self, name: object, argument: str = "features") -> int:
        if str(name) in self.formulas:
            inputs = listing(repr(self.names[j]) for j in self.formulas[str(name)])
            raise InputError(
                f"{argument} names {name!r}, which its formula computes from {inputs}. "
                "Name those instead."
            )
        if (found := self.find(name)) is not None:
            return found
        if str(name) in self.data_names:
            raise InputError(
                f"{argument} names {name!r}, an extra column, which the model does not take. Its "
                f"features are {listing(map(repr, self.names))}."
            )
        return position_of(name, self.names, argument)

    def positions(self, names: object, argument: str = "features") -> list[int]:
        """The positions for one name, for several, or for all features if None."""
        if names is None:
            return list(range(len(self)))
        listed = [names] if isinstance(names, tuple) and str(names) in self.names else names
        positions = [self.position(name, argument) for name in as_list(listed)]
        if not positions:
            raise InputError(f"{argument} is empty. Name at least one feature.")
        return list(dict.fromkeys(positions))

    def with_features(self, changed: dict[int, Feature]) -> "Schema":
        """This schema with some features replaced, or the same object if none differs."""
        if all(self[position] is feature for position, feature in changed.items()):
            return self
        return replace(self, features=tuple(changed.get(j, f) for j, f in enumerate(self)))

    def expand(self, values: np.ndarray) -> np.ndarray:
        """From `(rows, features)` to the same rows as `model_columns` codes them."""
        if self.layout is None:
            return values
        schema, expanded = self.untie(values)
        for k in (k for k in self.layout.formulas if schema[k] is not self.columns[k]):
            raise InputError(f"The formula of {schema[k].name!r} gave a level that data lacks.")
        return expanded[:, : self.layout.n_taken]

    def expand_features(
        self, features: Sequence[int], values: np.ndarray
    ) -> tuple[tuple[int, ...], np.ndarray]:
        """The model's columns for some features, formulas apart, and values for the last axis."""
        if self.layout is None or not features:
            return tuple(features), values
        places = {j: place for place, j in enumerate(features)}
        made = {
            k: part.made_from(self[part.feature], values[..., places[part.feature]])
            for k, part in enumerate(self.layout.parts)
            if not isinstance(part, Formula) and part.feature in places
        }
        return tuple(made), np.stack(list(made.values()), axis=-1)

    def untie(self, values: np.ndarray) -> tuple["Schema", np.ndarray]:
        """A plain schema of `columns`, with any new level that a formula gave, and their values."""
        if self.layout is None:
            return self, values
        computed, expanded = self.layout.expand(self.features, self.columns, values, self.library)
        return self._all_columns.with_features(computed), expanded

    def decode(self, values: np.ndarray) -> Any:
        """The table that the model takes, which may share memory with writable `values`."""
        if self.layout is not None:
            (schema, expanded), n_taken = self.untie(values), self.layout.n_taken
            taken = self._untied.with_features(dict(enumerate(schema.features[:n_taken])))
            return taken.decode(expanded[:, :n_taken])
        values = values if values.flags.writeable else values.copy(order="K")
        return library(self.library).write(self.features, self._levels, values)

    @cached_property
    def _all_columns(self) -> "Schema":
        return Schema(self.columns, self.library)

    @cached_property
    def _untied(self) -> "Schema":
        return Schema(self.columns[: len(self.sources)], self.library)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, f in enumerate(self) for name in (f.name, *f.dummies)}

    @cached_property
    def _levels(self) -> list[Any]:
        levels = library(self.library).levels
        return [levels(feature) if feature.is_categorical else None for feature in self]


def as_list(names: object) -> list[Any]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def position_of(name: object, names: tuple[str, ...], argument: str, noun: str = "feature") -> int:
    if str(name) in names:
        return names.index(str(name))
    close = get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has {listing(map(repr, names))}."
    raise InputError(f"{argument} names {name!r}, which is not a {noun} of data. {hint}")
