"""From whatever the user passes as `data` or `rows` to a `Table`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from paribus.data.coding import describe, described, encode
from paribus.data.column import Column, read_columns
from paribus.data.formulas import Coded, read_formulas
from paribus.data.layout import Formula
from paribus.data.libraries import NativeColumn, library, library_name
from paribus.data.schema import Schema, as_list, position_of
from paribus.data.table import Table
from paribus.data.tying import dummy_sets, joined, tied
from paribus.errors import InputError
from paribus.text import listing


def read_data(
    data: Any,
    *,
    outcome_column: object = None,
    outcome_name: object = None,
    categorical_features: object = None,
    features: object = None,
    fitted_features: Sequence[str] | None = None,
    columns: object = None,
    id_column: object = None,
    missing_codes: object = None,
    finds_dummies: bool = True,
) -> Table:
    """Read `data`. Columns that the model does not take, the outcome too, are set apart in `extra`.

    `outcome_name` is that of a `y` given apart. `fitted_features` and `missing_codes` are the
    model's own; the second is a mapping from name to code, or one code for every column.
    """
    kind = library_name(data)
    if kind is None:
        raise InputError(
            f"data is {_described(data)}. Pass a pandas or Polars data frame, a PyArrow table or "
            "a 2-D NumPy array. A lazy table must be collected first."
        )
    natives = _by_name(library(kind).read(data), "data")
    is_named = kind not in ("numpy", "sparse")
    outcome = None if outcome_column is None else _names([outcome_column], natives, "y")[0]
    ids = None if id_column is None else _names([id_column], natives, "id_column")[0]
    offered = {name: native for name, native in natives.items() if name != outcome}
    taken = _taken(offered, outcome, ids, features, fitted_features)
    if not taken or not data.shape[0]:
        raise InputError(f"data has {data.shape[0]} rows and {len(taken)} features: it is empty.")
    categorical = _names(categorical_features, offered, "categorical_features")
    declared = {_spelled(key, natives): column for key, column in read_columns(columns).items()}

    coded = {name: describe(offered[name], name in categorical) for name in taken}
    formulas = _formulas(coded, offered if is_named else {}, declared, kind)
    given = {
        name: _names(column.dummies, {n: offered[n] for n in taken}, f"columns[{name!r}].dummies")
        for name, column in declared.items()
        if column.dummies
    }
    sets = given
    if finds_dummies:
        sets = dummy_sets(coded, declared, given, [outcome] if outcome else [], is_named)
    for name in declared.keys() - {*sets, str(outcome_name)}:
        position_of(name, (*natives, *sets), "columns", "column")
    codes = (
        missing_codes if isinstance(missing_codes, Mapping) else dict.fromkeys(coded, missing_codes)
    )
    codes = {_own_spelling(name, offered): code for name, code in codes.items()}
    for name in coded.keys() - {member for members in sets.values() for member in members}:
        own_codes = () if codes.get(name) is None else (codes[name],)
        coded[name] = described(*coded[name], declared.get(name, Column()), own_codes)
    formulas = {name: replace(each, column=coded[name][0]) for name, each in formulas.items()}
    found, layout = tied(coded, len(taken), sets, formulas, declared, is_named)

    values = np.empty((data.shape[0], len(found)), order="F")
    for j, (_, column) in enumerate(found):
        values[:, j] = column
    others = {name: replace(c, formula=None) for name, c in declared.items() if name not in coded}
    schema = Schema(tuple(f for f, _ in found), kind, layout, tuple(offered), ids, others)
    extra = {name: _kept(native) for name, native in natives.items() if name not in coded}
    for name in set(categorical) & extra.keys():
        extra[name] = extra[name].astype("category")
    return Table(schema, values, _ids(natives[ids], "data") if ids else _index(data), extra)


def read_rows(schema: Schema, rows: Any, argument: str = "rows") -> Table:
    """Match the columns of `rows` to the schema by name, and cast them to its types."""
    columns = _row_columns(schema, rows, argument)
    needed = [
        feature.dummies
        if feature.dummies and (feature.name not in columns or {*feature.dummies} <= {*columns})
        else (feature.name,)
        for feature in schema
    ]
    names = [name for each in needed for name in each]
    absent = [name for name in names if name not in columns]
    if absent:
        raise InputError(
            f"{argument} has no column {listing(map(repr, absent))}. It needs every feature of "
            f"data, and has {listing(map(repr, columns)) or 'no columns'}."
        )
    lengths = {len(columns[name].series) for name in names}
    if len(lengths) > 1:
        raise InputError(f"The columns of {argument} differ in length: {listing(sorted(lengths))}.")
    if lengths == {0}:
        raise InputError(f"{argument} is empty. Pass at least one row.")
    values = np.empty((lengths.pop(), len(schema)), order="F")
    columns = {name: each for name, each in columns.items() if len(each.series) == len(values)}
    ids = _ids(columns[schema.id_column], argument) if schema.id_column in columns else _index(rows)
    features, plain = {}, {column.name: column for column in schema.columns}
    for j, feature in enumerate(schema):
        if needed[j] == feature.dummies:
            members = [encode(plain[n], columns.pop(n).series, argument) for n in feature.dummies]
            values[:, j] = joined(feature, members, argument)
        else:
            features[j], values[:, j] = encode(feature, columns.pop(feature.name).series, argument)
    extra = {name: _kept(each) for name, each in columns.items() if name not in plain}
    return Table(schema.with_features(features), values, ids, extra)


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


def _spelled(key: object, natives: Mapping[str, NativeColumn]) -> str:
    """An array's columns also go by their positions."""
    is_position = isinstance(key, int | np.integer) and str(key) not in natives
    return f"x{key}" if is_position and f"x{key}" in natives else str(key)


def _own_spelling(name: str, natives: Mapping[str, NativeColumn]) -> str:
    """LightGBM records "loan size" as "loan_size"."""
    if name in natives:
        return name
    return next((own for own in natives if own.replace(" ", "_") == name), name)


def _names(keys: object, natives: Mapping[str, NativeColumn], argument: str) -> list[str]:
    is_one = isinstance(keys, tuple) and str(keys) in natives  # a name with two levels
    listed = [] if keys is None else [keys] if is_one else as_list(keys)
    names = [_spelled(key, natives) for key in listed]
    for name in (name for name in names if name not in natives):
        position_of(name, tuple(natives), argument, "column")
    return names


def _taken(
    offered: Mapping[str, NativeColumn],
    outcome: str | None,
    id_column: str | None,
    features: object,
    fitted_features: Sequence[str] | None,
) -> list[str]:
    """The columns that the model takes, in its own order if it knows them."""
    fitted = [_own_spelling(name, offered) for name in fitted_features or ()]
    if features is None:
        is_known = fitted and all(name in offered for name in fitted)
        return fitted if is_known else [name for name in offered if name != id_column]
    if outcome in [str(name) for name in as_list(features)]:
        raise InputError(f"features names {outcome!r}, which is the outcome. Leave it out.")
    named = list(dict.fromkeys(_names(features, offered, "features")))
    return fitted if sorted(fitted) == sorted(named) else named


def _formulas(
    coded: dict[str, Coded],
    offered: Mapping[str, NativeColumn],
    declared: Mapping[str, Column],
    kind: str,
) -> dict[str, Formula]:
    """Those behind the model's columns. `coded` gains any other column that they read."""
    functions = {name: column.formula for name, column in declared.items() if column.formula}
    if functions.keys().isdisjoint(coded):
        return {}
    known = dict(coded)
    for name in (name for name in offered if name not in coded):
        with suppress(InputError):  # an extra column may hold anything
            known[name] = describe(offered[name], is_categorical=False)
    names = list(known)
    formulas = read_formulas({n: f for n, f in functions.items() if n in known}, known, kind)
    for name in reversed(formulas):
        if name in coded:
            coded |= {names[k]: known[names[k]] for k in formulas[name].inputs}
    places = {name: k for k, name in enumerate(coded)}
    return {
        name: replace(formula, inputs=tuple(places[names[k]] for k in formula.inputs))
        for name, formula in formulas.items()
        if name in coded
    }


def _kept(column: NativeColumn) -> pd.Series:
    """A copy, so that a later change to the user's table changes nothing here."""
    return column.series.reset_index(drop=True).rename(column.key).copy()


def _ids(column: NativeColumn, argument: str) -> np.ndarray:
    series = column.series
    for position in np.flatnonzero(series.isna())[:1] if argument == "data" else ():
        raise InputError(
            f"id_column {column.key!r} is missing at position {position}. Give every row a name."
        )
    if series.dtype.kind == "f" and (series % 1 == 0).all():
        series = series.astype(np.int64)
    return series.to_numpy(None if series.dtype.kind in "iu" else object, copy=True)


def _row_columns(schema: Schema, rows: Any, argument: str) -> dict[str, NativeColumn]:
    if isinstance(rows, tuple) and hasattr(rows, "_asdict"):
        rows = rows._asdict()
    if isinstance(rows, list | tuple) and rows and all(isinstance(r, Mapping) for r in rows):
        rows = pd.DataFrame(list(rows))
    if isinstance(rows, pd.Series) and isinstance(rows.index, pd.RangeIndex):
        is_named = set(schema.model_columns.names) <= set(map(str, rows.index))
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
        names = _by_position(schema, len(columns), argument)
        columns = [replace(column, key=key) for column, key in zip(columns, names, strict=True)]
    return _by_name(columns, argument)


def _by_position(schema: Schema, n_values: int, argument: str) -> Sequence[str]:
    """Values without names come in the order of `data`, with or without its extra columns."""
    own = dict.fromkeys(column.name for column in schema.columns)
    used = [name for name in schema.data_names or own if name in own]
    for names in schema.data_names, used:
        if len(names) == n_values:
            return names
    raise InputError(
        f"{argument} has {n_values} values in a row, and data has {len(used)} "
        f"features: {listing(map(repr, used))}."
    )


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
