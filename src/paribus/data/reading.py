"""From whatever the user passes as `data` or `rows` to a `Table`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from paribus.data.coding import describe, encode
from paribus.data.libraries import NativeColumn, library, library_name
from paribus.data.schema import Schema, as_list, position_of
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.text import listing


def read_data(data: Any, outcome_column: str | None, categorical_features: object) -> Table:
    """Read `data`. The outcome's column, if one is named, is set apart in `extra`."""
    name = library_name(data)
    if name is None:
        raise InputError(
            f"data is {_described(data)}. Pass a pandas or Polars data frame, a PyArrow table or "
            "a 2-D NumPy array. A lazy table must be collected first."
        )
    columns = _by_name(library(name).read(data), "data")
    extra = {}
    if outcome_column is not None:
        position_of(outcome_column, tuple(columns), "y")
        extra[outcome_column] = columns.pop(outcome_column).series
    if not columns or not data.shape[0]:
        raise InputError(f"data has {data.shape[0]} rows and {len(columns)} features: it is empty.")
    named = [] if categorical_features is None else as_list(categorical_features)
    if name in ("numpy", "sparse"):
        named = [f"x{item}" if isinstance(item, int | np.integer) else item for item in named]
    categorical = {position_of(item, tuple(columns), "categorical_features") for item in named}

    values = np.empty((data.shape[0], len(columns)), order="F")
    features = []
    for j, column in enumerate(columns.values()):
        feature, values[:, j] = describe(column, j in categorical)
        features.append(feature)
    return Table(Schema(tuple(features), name), values, _index(data), extra)


def read_rows(schema: Schema, rows: Any, argument: str = "rows") -> Table:
    """Match the columns of `rows` to the schema by name, and cast them to its types."""
    columns = _row_columns(schema, rows, argument)
    absent = [name for name in schema.names if name not in columns]
    if absent:
        raise InputError(
            f"{argument} has no column {listing(map(repr, absent))}. It needs every feature of "
            f"data, and has {listing(map(repr, columns)) or 'no columns'}."
        )
    lengths = {len(columns[name].series) for name in schema.names}
    if len(lengths) > 1:
        raise InputError(f"The columns of {argument} differ in length: {listing(sorted(lengths))}.")
    if lengths == {0}:
        raise InputError(f"{argument} is empty. Pass at least one row.")
    values = np.empty((lengths.pop(), len(schema)), order="F")
    features = {}
    for j, feature in enumerate(schema):
        features[j], values[:, j] = encode(feature, columns.pop(feature.name).series, argument)
    extra = {name: column.series for name, column in columns.items()}
    return Table(schema.with_features(features), values, _index(rows), extra)


def read_row(schema: Schema, row: Any) -> Table:
    table = read_rows(schema, row, "row")
    if len(table) != 1:
        raise InputError(f"row holds {len(table):,} rows. Pass exactly one.")
    return table


def count_rows(rows: Any) -> int:
    """How many rows a table has, without reading it. Anything else counts as one row."""
    return rows.shape[0] if library_name(rows) else 1


def read_values(
    schema: Schema, position: int, values: Any, argument: str
) -> tuple[Schema, np.ndarray]:
    """Code values given for one feature. The schema gains any category that it lacked."""
    feature, coded = encode(schema[position], _series(values), argument)
    return schema.with_features({position: feature}), coded


def _row_columns(schema: Schema, rows: Any, argument: str) -> dict[str, NativeColumn]:
    if isinstance(rows, tuple) and hasattr(rows, "_asdict"):
        rows = rows._asdict()
    if isinstance(rows, list | tuple) and rows and all(isinstance(r, Mapping) for r in rows):
        rows = pd.DataFrame(list(rows))
    if isinstance(rows, pd.Series) and isinstance(rows.index, pd.RangeIndex):
        is_named = set(schema.names) <= set(map(str, rows.index))
        rows = rows if is_named else rows.to_numpy()
    if isinstance(rows, pd.Series | Mapping):
        columns = [NativeColumn(key, _series(cell), None) for key, cell in rows.items()]
        return _by_name(columns, argument)
    if isinstance(rows, list | tuple) or getattr(rows, "shape", ())[1:] == ():
        rows = np.array(rows, dtype=getattr(rows, "dtype", object) if _is_array(rows) else object)
        rows = rows[None] if rows.ndim == 1 else rows
    name = library_name(rows)
    if name is None:
        raise InputError(
            f"{argument} is {_described(rows)}. Pass a table, a Series, a dict or a 1-D array "
            "that holds the features' values, such as data.iloc[[0]]."
        )
    columns = library(name).read(rows)
    if name in ("numpy", "sparse"):
        if len(columns) != len(schema):
            raise InputError(
                f"{argument} has {len(columns)} values in a row, and data has {len(schema)} "
                f"features: {listing(map(repr, schema.names))}."
            )
        columns = [replace(c, key=key) for c, key in zip(columns, schema.names, strict=True)]
    return _by_name(columns, argument)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def _series(cells: Any) -> pd.Series:
    if isinstance(cells, pd.Series):
        return cells
    return pd.Series(cells if _is_array(cells) and cells.ndim == 1 else as_list(cells))


def _by_name(columns: list[NativeColumn], argument: str) -> dict[str, NativeColumn]:
    for name, count in Counter(str(column.key) for column in columns).items():
        if count > 1:
            raise InputError(f"{argument} has {count} columns named {name!r}. Rename all but one.")
    return {str(column.key): column for column in columns}


def _index(table: Any) -> np.ndarray | None:
    if isinstance(table, pd.DataFrame):
        return (
            None
            if table.index.equals(pd.RangeIndex(len(table)))
            else table.index.to_numpy(copy=True)
        )
    if isinstance(table, pd.Series) and table.name is not None:
        return np.fromiter([table.name], object)
    return None


def _described(value: Any) -> str:
    if _is_array(value):
        return f"an array with {value.ndim} dimensions" if value.ndim else repr(value.item())
    return f"a {type(value).__name__}"
