"""PyArrow tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paribus.data.feature import Feature
from paribus.data.libraries import (
    Labels,
    NativeColumn,
    are_huge,
    as_dates,
    fits_integers,
    level_positions,
)


def read(table: pa.Table) -> list[NativeColumn]:
    return [_column(*named) for named in zip(table.column_names, table.columns, strict=True)]


def levels(feature: Feature) -> pa.Array:
    dtype = feature.dtype
    if not pa.types.is_dictionary(dtype):
        return pa.array([*feature.levels, None]).cast(dtype)
    positions = pa.array([*range(len(feature.levels)), None], dtype.index_type)
    names = pa.array(feature.levels, dtype.value_type)
    return pa.DictionaryArray.from_arrays(positions, names, ordered=dtype.ordered)


def write(features: Sequence[Feature], levels: Sequence[Any], values: np.ndarray) -> pa.Table:
    return pa.table({f.name: _array(f, levels[j], values[:, j]) for j, f in enumerate(features)})


def tidy(columns: dict[str, pa.Array]) -> pa.Table:
    return pa.table(columns)


def _column(name: str, native: pa.ChunkedArray) -> NativeColumn:
    is_integer = pa.types.is_integer(native.type)
    is_huge = is_integer and are_huge(*pc.min_max(native).as_py().values())
    series = native.to_pandas(date_as_object=False, integer_object_nulls=is_huge)
    has_nan = series.isna().sum() > native.null_count
    return NativeColumn(name, series, native.type, is_integer, np.nan if has_nan else None)


def _array(feature: Feature, levels: Any, values: np.ndarray) -> pa.Array:
    if feature.is_categorical:
        return levels.take(level_positions(feature, values))
    if feature.kind == "date":
        return pa.array(as_dates(values)).cast(feature.dtype, safe=False)
    floats = pa.array(values, from_pandas=feature.missing is None)
    if pa.types.is_duration(feature.dtype):
        microseconds = pa.array(np.round(values * 1e6), from_pandas=True).cast(pa.int64())
        return microseconds.cast(pa.duration("us")).cast(feature.dtype, safe=False)
    if feature.is_integer and not fits_integers(values, feature.dtype.to_pandas_dtype()):
        return floats
    return floats.cast(feature.dtype, safe=False)


def tidy_column(values: np.ndarray | Labels) -> pa.Array:
    if isinstance(values, Labels):
        return text_array(values).cast(pa.string())
    return pa.array(values, from_pandas=True)


def text_array(labels: Labels) -> pa.Array:
    names = pa.array([*labels.names, None], pa.large_string())
    texts = names.take(labels.positions % len(names))
    if labels.runs is None or not len(labels):
        return texts[: len(labels)]
    return pc.run_end_decode(pa.RunEndEncodedArray.from_arrays(labels.runs.cumsum(), texts))
