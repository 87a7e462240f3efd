"""Two-dimensional NumPy arrays, whose features are named `x0`, `x1` and so on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus.data.feature import Feature
from paribus.data.libraries import (
    NativeColumn,
    as_dates,
    as_objects,
    fits_integers,
    level_positions,
)
from paribus.data.libraries.pandas_frames import column, tidy, tidy_column

__all__ = ["levels", "read", "tidy", "tidy_column", "write"]


def read(table: Any) -> list[NativeColumn]:
    dtype = object if table.dtype.kind in "OSU" else None
    columns = np.asarray(table.astype(float).filled(np.nan) if np.ma.is_masked(table) else table).T
    return [column(f"x{j}", pd.Series(x, dtype=dtype, copy=False)) for j, x in enumerate(columns)]


def levels(feature: Feature) -> np.ndarray:
    return np.array([*feature.levels, feature.missing], dtype=_storage(feature))


def write(features: Sequence[Feature], levels: Sequence[Any], values: np.ndarray) -> np.ndarray:
    dtype = features[0].dtype
    if dtype.kind == "M":
        return as_dates(values).astype(dtype)
    table: np.ndarray = values.astype(
        _storage(features[0]), copy=any(f.is_categorical for f in features)
    )
    for j, feature in enumerate(features):
        if feature.is_categorical:
            table[:, j] = levels[j].take(level_positions(feature, values[:, j]))
        elif feature.kind == "date":
            table[:, j] = as_dates(values[:, j]).astype(object)
        elif dtype.kind == "O":
            table[:, j] = as_objects(feature, values[:, j])
    if dtype.kind in "iub" and (np.isnan(table).any() or not fits_integers(table, dtype)):
        return table
    return table.astype(dtype, copy=False)


def _storage(feature: Feature) -> type:
    return object if feature.dtype.kind == "O" else float
