"""pandas data frames."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from paribus.data.clocks import DAY
from paribus.data.feature import Feature
from paribus.data.libraries import (
    Labels,
    NativeColumn,
    as_dates,
    as_objects,
    fits_integers,
    level_positions,
)


def read(table: pd.DataFrame) -> list[NativeColumn]:
    return [column(key, series) for key, series in table.items()]


def column(key: Any, series: pd.Series) -> NativeColumn:
    if series.dtype != object:
        return NativeColumn(key, series, series.dtype)
    cells = series.to_numpy()
    gaps = cells[pd.isna(cells)]
    missing = next((gap for gap in gaps if gap is not None), None if len(gaps) else np.nan)
    return NativeColumn(key, series, series.dtype, missing=missing)


def levels(feature: Feature) -> Any:
    if isinstance(feature.dtype, pd.CategoricalDtype):
        is_extended = len(feature.levels) > len(feature.dtype.categories)
        dtype = pd.CategoricalDtype(feature.levels, feature.is_ordered)
        codes = np.append(np.arange(len(feature.levels)), -1)
        return pd.Categorical.from_codes(codes, dtype=dtype if is_extended else feature.dtype)
    if feature.dtype == np.dtype(object):
        return np.fromiter([*feature.levels, feature.missing], object)
    known = pd.Series(feature.levels, dtype=feature.dtype)
    return known.to_numpy() if isinstance(feature.dtype, np.dtype) else known.array


def write(features: Sequence[Feature], levels: Sequence[Any], values: np.ndarray) -> pd.DataFrame:
    keys = [feature.key for feature in features]
    dtypes = {feature.dtype for feature in features}
    if dtypes in ({np.dtype("float64")}, {np.dtype("float32")}) and all(
        feature.kind == "number" for feature in features
    ):
        return pd.DataFrame(values.astype(dtypes.pop(), copy=False), columns=keys, copy=False)
    columns, index = {}, pd.RangeIndex(len(values))
    for j, feature in enumerate(features):
        array = _array(feature, levels[j], values[:, j])
        # Left to itself, pandas would turn an object column of text into its string type.
        is_object = array.dtype == object
        columns[feature.key] = pd.Series(array, index, object, copy=False) if is_object else array
    return pd.DataFrame(columns, index, copy=False)


def tidy(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(columns, copy=False)


def _array(feature: Feature, levels: Any, values: np.ndarray) -> Any:
    if feature.kind == "number":
        return _numbers(feature, values)
    if feature.kind == "date":
        return _dates(feature, values)
    positions = level_positions(feature, values)
    if len(levels) > len(feature.levels):
        return levels.take(positions)
    positions[positions == len(levels)] = -1
    return pd.api.extensions.take(levels, positions, allow_fill=True)


def _numbers(feature: Feature, values: np.ndarray) -> Any:
    dtype = feature.dtype
    if dtype == np.dtype(object):
        return as_objects(feature, values)
    if isinstance(dtype, pd.SparseDtype):
        dense = _numbers(replace(feature, dtype=dtype.subtype), values)
        return pd.arrays.SparseArray(dense, fill_value=dtype.fill_value)
    is_numpy = isinstance(dtype, np.dtype)
    if feature.is_integer:
        has_no_room = is_numpy and np.isnan(values).any()
        if has_no_room or not fits_integers(values, dtype if is_numpy else dtype.numpy_dtype):
            return values
    if dtype.kind == "m":
        return pd.to_timedelta(values, unit="s").astype(dtype).array
    return values.astype(dtype, copy=False) if is_numpy else pd.array(values).astype(dtype)


def _dates(feature: Feature, values: np.ndarray) -> Any:
    dates = pd.DatetimeIndex(as_dates(values))
    if feature.zone:
        dates = dates.tz_localize("UTC").tz_convert(feature.zone)
    elif feature.dtype == np.dtype(object) and feature.step == DAY:
        return dates.date
    return dates.astype(feature.dtype).array


def tidy_column(values: np.ndarray | Labels) -> Any:
    if isinstance(values, Labels):
        return _texts(values)
    if isinstance(values, np.ma.MaskedArray):
        return pd.arrays.IntegerArray(values.filled(0), np.ma.getmaskarray(values))
    return values


def _texts(labels: Labels) -> pd.Series:
    """In the type that pandas itself gives to text."""
    names = pd.Series([*labels.names, "", None])  # "" keeps that type when every name is None
    if getattr(names.dtype, "storage", "") == "pyarrow":
        from paribus.data.libraries.arrow_tables import text_array

        return pd.Series(pd.array(text_array(labels), names.dtype), copy=False)
    if names.dtype != object:
        return pd.Series(names.array.take(labels.by_line), copy=False)
    return pd.Series(names.to_numpy().take(labels.by_line), dtype=object, copy=False)
