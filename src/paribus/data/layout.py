"""How the columns that the model takes are made from the features, where the two differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from paribus.data.coding import encode
from paribus.data.feature import Feature
from paribus.data.libraries import library
from paribus.errors import InputError


@dataclass(frozen=True)
class Copy:
    """A feature as it is, but with its codes for missing."""

    feature: int

    def made_from(self, feature: Feature, values: np.ndarray) -> np.ndarray:
        return feature.with_codes(values)


@dataclass(frozen=True, eq=False)
class Dummy:
    column: Feature
    feature: int
    level: int
    off: float  # as `column` codes 0 and 1
    on: float

    def made_from(self, feature: Feature, values: np.ndarray) -> np.ndarray:
        return np.where(values == self.level, self.on, self.off)


@dataclass(frozen=True, eq=False)
class Formula:
    column: Feature
    function: Callable[[Any], Any]
    inputs: tuple[int, ...]  # positions in `Layout.parts`
    decimals: int | None = None  # to which `data` has it rounded

    def compute(
        self, inputs: Sequence[Feature], values: np.ndarray, library_name: str
    ) -> tuple[Feature, np.ndarray]:
        """The column, which gains any category that it lacked, and its values for these rows."""
        kind, argument = library(library_name), f"The formula of {self.column.name!r}"
        levels = [kind.levels(each) if each.is_categorical else None for each in inputs]
        table = kind.write(inputs, levels, np.array(values, order="F"))
        try:
            with np.errstate(all="ignore"):
                answer = self.function(table)
            series = answer if isinstance(answer, pd.Series) else pd.Series(np.asarray(answer))
        except Exception as error:
            raise InputError(f"{argument} raised {type(error).__name__}: {error}") from error
        if np.ndim(answer) == 0 or len(series) != len(values):
            raise InputError(f"{argument} must return one value for each of the rows.")
        column, found = encode(self.column, series, argument)
        if self.decimals is not None:
            found = column.stored(np.round(found, self.decimals))
        return column, found


Part = Copy | Dummy | Formula


@dataclass(frozen=True, eq=False)
class Layout:
    parts: tuple[Part, ...]  # the model's columns, and then any that only a formula reads
    n_taken: int  # by the model
    formulas: tuple[int, ...]  # their positions, each after those that it reads

    def columns(self, features: Sequence[Feature]) -> list[Feature]:
        return [
            replace(features[part.feature], missing_codes=())
            if isinstance(part, Copy)
            else part.column
            for part in self.parts
        ]

    def expand(
        self, features: Sequence[Feature], columns: Sequence[Feature], values: np.ndarray, kind: str
    ) -> tuple[dict[int, Feature], np.ndarray]:
        """The formulas' columns, which may have gained categories, and the values of every part."""
        expanded = np.empty((len(values), len(self.parts)), order="F")
        for k, part in enumerate(self.parts):
            if isinstance(part, Formula):
                expanded[:, k] = 0
            else:
                expanded[:, k] = part.made_from(features[part.feature], values[:, part.feature])
        computed: dict[int, Feature] = {}
        for k in self.formulas if len(values) else ():
            formula = self.parts[k]
            assert isinstance(formula, Formula)
            inputs = [computed.get(i, columns[i]) for i in formula.inputs]
            computed[k], expanded[:, k] = formula.compute(inputs, expanded[:, formula.inputs], kind)
        return computed, expanded

    @cached_property
    def sources(self) -> tuple[tuple[int, ...], ...]:
        """For each part, the features that it depends on."""
        found = [set() if isinstance(p, Formula) else {p.feature} for p in self.parts]
        for k in self.formulas:
            formula = self.parts[k]
            assert isinstance(formula, Formula)
            found[k] = set().union(*(found[i] for i in formula.inputs))
        return tuple(tuple(sorted(each)) for each in found)
