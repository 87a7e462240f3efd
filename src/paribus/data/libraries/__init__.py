"""The only code that knows pandas from Polars: one small module per kind of table."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from importlib import import_module
from numbers import Integral
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd

from paribus.data.feature import Feature

_MODULES = {
    "pandas": "pandas_frames",
    "polars": "polars_frames",
    "pyarrow": "arrow_tables",
    "numpy": "arrays",
    "sparse": "sparse_matrices",
}


@dataclass(frozen=True)
class NativeColumn:
    """A column of any library, seen through pandas."""

    key: Hashable
    series: pd.Series
    dtype: Any  # in its own library
    is_integer: bool = False  # set where gaps made `series` a float
    missing: Any = np.nan


@dataclass(frozen=True)
class Labels:
    """A text column of a result, as positions in `names`. Position -1 is null."""

    names: Sequence[str | None]
    positions: np.ndarray
    runs: np.ndarray | None = None  # the lines that each position stands for, if not just one

    @classmethod
    def repeated(cls, name: str | None, n_lines: int) -> "Labels":
        return cls([name], np.array([0]), np.array([n_lines]))

    def __len__(self) -> int:
        return len(self.positions) if self.runs is None else int(self.runs.sum())

    @property
    def by_line(self) -> np.ndarray:
        return self.positions if self.runs is None else self.positions.repeat(self.runs)


class Library(Protocol):
    def read(self, table: Any) -> list[NativeColumn]:
        """The columns of a user's table."""

    def levels(self, feature: Feature) -> Any:
        """A categorical feature's levels, in whatever form lets `write` pick from them quickly."""

    def write(self, features: Sequence[Feature], levels: Sequence[Any], values: np.ndarray) -> Any:
        """Coded values as a table with the user's own names and types."""

    def tidy_column(self, values: "np.ndarray | Labels") -> Any:
        """One column of a result. NaN and masked integers become null."""

    def tidy(self, columns: dict[str, Any]) -> Any:
        """A result's table, from what `tidy_column` gave."""


def library(name: str) -> Library:
    return cast(Library, import_module(f"{__name__}.{_MODULES[name]}"))


def library_name(table: object) -> str | None:
    """Which library a table belongs to, found without importing any."""
    from narwhals import dependencies

    if dependencies.is_pandas_dataframe(table):
        return "pandas"
    if dependencies.is_polars_dataframe(table):
        return "polars"
    if dependencies.is_pyarrow_table(table):
        return "pyarrow"
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return "numpy"
    sparse = sys.modules.get("scipy.sparse")
    return "sparse" if sparse and sparse.issparse(table) else None


def are_huge(*integers: Any) -> bool:
    """Whether floats would merge numbers as large as these, which are identifiers in practice."""
    return any(isinstance(each, Integral) and abs(int(each)) > 2**53 for each in integers)


def level_positions(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Positions in the feature's levels, with one past the last for a missing value."""
    return np.fmin(values, len(feature.levels)).astype(np.intp)


def fits_integers(values: np.ndarray, dtype: Any) -> bool:
    """Whether the known values survive a cast to this NumPy integer type."""
    known = values[~np.isnan(values)]
    with np.errstate(invalid="ignore"):
        return bool((known.astype(dtype) == known).all())


def as_objects(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Numbers for a column of Python objects, in which whole numbers were `int`."""
    objects = values.astype(object)
    if feature.is_integer:
        is_whole = np.isfinite(values) & (np.floor(values) == values)
        objects[is_whole] = values[is_whole].astype(np.int64).astype(object)
    objects[np.isnan(values)] = feature.missing
    return objects


def as_dates(values: np.ndarray) -> np.ndarray:
    not_a_time = np.iinfo(np.int64).min
    return np.where(np.isnan(values), not_a_time, values).astype(np.int64).view("datetime64[us]")
