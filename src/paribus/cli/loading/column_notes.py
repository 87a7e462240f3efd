"""The TOML file of --columns: a table for each column, with the fields of `paribus.Column`."""

import tomllib
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from paribus.api import Column
from paribus.cli.loading.ambiguity import Trial
from paribus.cli.loading.columns import level_key
from paribus.errors import InputError
from paribus.text import counted, listing

_FIELDS = ("label", "unit", "levels", "missing", "dummies", "reason")
_USUAL_CODES = (-99, -999, -9999, -99999, -999999)


def read_column_notes(path: Path) -> dict[str, Column]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"Cannot read --columns {path} as TOML in UTF-8: {error}") from error
    return {name: _column(path, name, fields) for name, fields in tables.items()}


def _column(path: Path, name: str, fields: object) -> Column:
    if not isinstance(fields, dict):
        raise InputError(
            f"{path}: {name} = {fields!r} is under no column. Put a column's name, such as "
            "[income], on a line above its fields."
        )
    for field in (field for field in fields if field not in _FIELDS):
        if field == "formula":
            advice = "A formula is code, so it can only be given in Python."
        elif isinstance(fields[field], dict):
            advice = f'If the column is called {name}.{field}, write ["{name}.{field}"].'
        else:
            advice = f"The fields are {listing(_FIELDS)}."
        raise InputError(f"{path}: [{name}] cannot have {field!r}. {advice}")
    try:
        return Column(**fields)
    except InputError as error:
        raise InputError(f"{path}: in [{name}], {error}") from error


def with_typed_levels(note: Column, values: pd.Series | None) -> Column:
    """TOML's keys are always text, while a column's codes may be numbers or booleans."""
    if not note.levels or values is None:
        return note
    codes = values.dropna().unique().tolist()
    spelled, keyed = {str(code): code for code in codes}, {level_key(code): code for code in codes}
    are_numbers = not any(isinstance(code, str) for code in codes)

    def typed(key: str) -> object:
        number = pd.to_numeric([key], errors="coerce").item()
        absent = number if are_numbers and pd.notna(number) else key
        return spelled.get(key, keyed.get(level_key(key), absent))

    return replace(note, levels={typed(key): words for key, words in note.levels.items()})


def check_codes_are_named(rows: pd.DataFrame, named: Container[str], trial: Trial) -> None:
    """An XGBoost file does not show whether -999 meant missing, so stop where that matters."""
    for name in (name for name in rows.select_dtypes("number") if name not in named):
        code = rows[name].min()
        if code not in _USUAL_CODES or rows[name].between(code, code / 2, inclusive="right").any():
            continue
        coded = rows[rows[name] == code]
        if (trial.answers(coded) != trial.answers(coded.assign(**{name: np.nan}))).any():
            raise InputError(
                f"{name!r} has {code:.0f} in {counted(len(coded), 'row')}, and an XGBoost file "
                f"does not record whether it was fitted with missing={code:.0f}. Say so in a file "
                f"for --columns: under [{name}], write missing = {code:.0f} if it was, or "
                "missing = [] if that is an ordinary number to the model."
            )


def with_nan_for_codes(rows: pd.DataFrame, codes: Mapping[str, tuple[object, ...]]) -> pd.DataFrame:
    """For an XGBoost booster, which forgets the `missing` code that it was fitted with."""
    names = (name for name in codes if name in rows)
    return rows.assign(**{name: rows[name].mask(rows[name].isin(codes[name])) for name in names})
