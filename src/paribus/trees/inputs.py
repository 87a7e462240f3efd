"""What a model does to its input before any tree sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from paribus.data.feature import Feature

NEARLY_ZERO = float(np.float32(1e-35))


class Unreadable(Exception):
    """The trees cannot stand in for the model here. The message says why."""


@dataclass(frozen=True, eq=False)
class Inputs:
    n_columns: int
    is_float32: bool = False
    allows_missing: bool = True
    allows_infinite: bool = False
    never_missing: tuple[int, ...] = ()  # columns that are exceptions to `allows_missing`
    skips_zero: bool = False  # a sparse matrix stores no zeros, and the model finds them missing
    missing_mark: float | None = None  # a value that means "missing" in every column
    missing_near_zero: tuple[int, ...] = ()  # columns where so does anything within NEARLY_ZERO
    truncated: tuple[int, ...] = ()  # columns whose fractions are dropped
    # Columns looked up by label, with the labels in the order of their codes.
    labels: Mapping[int, Sequence[Any]] = field(default_factory=dict)

    def given(self, features: Sequence[Feature], library: str) -> Self:
        """These rules for one kind of table. A pipeline's matrix of floats has no `features`."""
        return self

    def codes(self, column: int, values: Sequence[Any] | np.ndarray) -> np.ndarray:
        """The model's codes for some labels. One that it never saw counts as missing."""
        labels = pd.Index(self.labels[column], dtype=object)
        positions = labels.get_indexer(pd.Index(values, dtype=object))
        return np.where(positions < 0, np.nan, positions)

    def hashed(self, column: int, prepared: np.ndarray) -> np.ndarray:
        """What a model that hashes its categories makes of some."""
        raise Unreadable("the model does not hash its categories")

    def prepare(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A copy of `values`, whose last axis is `columns`, as the splits see it.

        Raises `Unreadable` for a value that the model may refuse: only it can say.
        """
        with np.errstate(over="ignore"):
            stored = values.astype(np.float32) if self.is_float32 else values
        prepared = np.array(stored, float, order="C")
        if not np.isfinite(prepared).all():
            is_required = np.isin(columns, self.never_missing) | (not self.allows_missing)
            if (is_required & np.isnan(prepared)).any():
                raise Unreadable("the model does not take missing values")
            if not self.allows_infinite and np.isinf(prepared).any():
                raise Unreadable("the model may not take infinite values")
        if self.skips_zero:
            prepared[values == 0] = np.nan
        if self.missing_mark is not None:
            prepared[prepared == self.missing_mark] = np.nan
        if self.missing_near_zero:
            is_marked = np.isin(columns, self.missing_near_zero)
            prepared[is_marked & (np.abs(prepared) <= NEARLY_ZERO)] = np.nan
        if self.truncated:
            np.trunc(prepared, out=prepared, where=np.isin(columns, self.truncated))
        return prepared
