"""Polars data frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from paribus.data.feature import Feature
from paribus.data.libraries import Labels, NativeColumn, are_huge, as_dates, level_positions


def read(table: pl.DataFrame) -> list[NativeColumn]:
    return [_column(series) for series in table.get_columns()]


def levels(feature: Feature) -> pl.Series:
    dtype = pl.Enum(feature.levels) if isinstance(feature.dtype, pl.Enum) else feature.dtype
    return pl.Series(feature.name, [*feature.levels, None], strict=False).cast(dtype)


def write(features: Sequence[Feature], levels: Sequence[Any], values: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame([_series(f, levels[j], values[:, j]) for j, f in enumerate(features)])


def tidy(columns: dict[str, pl.Series]) -> pl.DataFrame:
    return pl.DataFrame(columns)


def _column(native: pl.Series) -> NativeColumn:
    dtype = native.dtype
    if dtype.is_nested() or (dtype.is_integer() and are_huge(native.min(), native.max())):
        series = pd.Series(native.to_list(), dtype=object)
    else:
        is_wide = dtype.is_decimal() or (dtype.is_integer() and "128" in str(dtype))
        series = pd.Series((native.cast(float) if is_wide else native).to_numpy())
    if isinstance(dtype, pl.Enum):
        series = series.astype(pd.CategoricalDtype(dtype.categories.to_list(), ordered=True))
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        series = series.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    has_nan = dtype.is_float() and native.is_nan().any()
    return NativeColumn(native.name, series, dtype, dtype.is_integer(), np.nan if has_nan else None)


def _series(feature: Feature, levels: Any, values: np.ndarray) -> pl.Series:
    if feature.is_categorical:
        return levels.gather(level_positions(feature, values))
    if feature.kind == "date":
        dates = pl.Series(feature.name, as_dates(values))
        return (dates.dt.replace_time_zone("UTC") if feature.zone else dates).cast(feature.dtype)
    if feature.decimals is not None:  # older releases cut 2.72, a float just under it, to 2.71
        values = values + np.copysign(0.25 * 10.0**-feature.decimals, values)
    floats = pl.Series(feature.name, values, nan_to_null=feature.missing is None)
    if isinstance(feature.dtype, pl.Duration):
        return (floats * 1e6).round().cast(int).cast(pl.Duration("us")).cast(feature.dtype)
    typed = floats.cast(feature.dtype, strict=False)
    return floats if feature.is_integer and not typed.cast(float).equals(floats) else typed


def tidy_column(values: np.ndarray | Labels) -> pl.Series:
    if isinstance(values, Labels):
        return pl.Series([*values.names, None], dtype=pl.String).gather(values.by_line)
    if isinstance(values, np.ma.MaskedArray):
        return pl.Series(np.ma.filled(values.astype(float), np.nan), nan_to_null=True).cast(int)
    return pl.Series(values, nan_to_null=True)
