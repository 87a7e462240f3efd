"""Casting the columns of a file to what the model expects."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from paribus.cli.loading.cells import MISSING_MARKS, Column, folded
from paribus.errors import InputError
from paribus.models.expected import Expected

_BOOLEANS = {"false": False, "true": True}
_ANSWERS = _BOOLEANS | {"no": False, "yes": True}
_YEAR_FIRST_DATE = r"\d{4}[-/]\d\d[-/]\d\d([ T]\d\d:.*)?"
_OTHER_DATE = r"\d{1,2}[-/. ](\d{1,2}|[^\W\d]{3,9})[-/. ]\d{4}( \d\d?:.*)?"
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Spelling:
    """How a file writes the numbers and dates that could be read in two ways."""

    decimal: str | None
    date_format: str | None
    writes_points: bool


def cast_columns(
    columns: Mapping[str, Column], expected: Mapping[str, Expected], spelling: Spelling
) -> pd.DataFrame:
    numeric = {
        name: column.decimal_marks
        for name, column in columns.items()
        if column.is_text and expected[name].kind in ("number", "anything") and column.decimal_marks
    }
    marks_in_use = {marks for marks in numeric.values() if len(marks) == 1}
    values = {
        name: _whole_if_possible(column.numbers(_mark(column, marks_in_use, spelling)))
        if name in numeric
        else _cast(column, expected[name], spelling)
        for name, column in columns.items()
    }
    return pd.DataFrame(values, copy=False)


def place_levels(unplaced: list[Expected], columns: Mapping[str, Column]) -> dict[str, Expected]:
    """Give each list of levels to the column that has them."""
    if not unplaced:
        return {}
    found = {name: set(map(_level_key, column.first_texts())) for name, column in columns.items()}

    def holds(name: str, expected: Expected) -> bool:
        return 2 * len(found[name] & set(map(_level_key, expected.levels))) > len(found[name])

    def matched(names: Iterator[str], wanted: list[Expected]) -> list[str | None]:
        return [next((name for name in names if holds(name, one)), None) for one in wanted]

    # The match is the only one if it is the same from both ends.
    forwards = matched(iter(found), unplaced)
    if None in forwards or forwards != matched(reversed(found), unplaced[::-1])[::-1]:
        raise InputError(
            "The LightGBM model does not say which features its levels belong to, and the columns "
            "do not show it. Fit it with every category column listed in categorical_feature."
        )
    return dict(zip(map(str, forwards), unplaced, strict=True))


def _level_key(level: Any) -> Any:
    """The same for a level and for the ways that a file may spell it."""
    text = folded(str(level)).removesuffix("_00:00:00")
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?(e[+-]?\d{1,3})?", text):
        return Decimal(text.replace(",", "."))
    return _ANSWERS.get(text, text)


def _cast(column: Column, expected: Expected, spelling: Spelling) -> Any:
    if expected.kind == "levels":
        return _levels(column, expected.levels)
    if expected.kind == "text":
        codes, texts = column.texts()
        return np.array([_tidied(text) for text in texts], dtype=object)[codes]
    return _words(column, expected, spelling) if column.is_text else _stored(column)


def _mark(column: Column, marks_in_use: set[str], spelling: Spelling) -> str:
    if len(column.decimal_marks) == 1 or (cell := column.first_with_mark()) is None:
        return column.decimal_marks[0]
    if spelling.decimal:
        return spelling.decimal
    if len(marks_in_use) == 1:
        return min(marks_in_use)
    if spelling.writes_points and "," not in cell and not marks_in_use:
        return "."
    raise column.error(
        cell, "where the mark may be for decimals or for thousands. Add --decimal . or --decimal ,"
    )


def _whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    is_whole = (np.abs(numbers) < 2**53).all() and (numbers == np.rint(numbers)).all()
    return numbers.astype(np.int64) if is_whole else numbers


def _stored(column: Column) -> Any:
    values = column.stored()
    if values.dtype.kind == "b" and not values.hasnans:
        return values.to_numpy(dtype=bool)
    if values.dtype.kind in "iufb":
        return _whole_if_possible(values.to_numpy(dtype=float, na_value=np.nan))
    return values


def _words(column: Column, expected: Expected, spelling: Spelling) -> Any:
    codes, texts = column.texts()
    words = pd.Series(map(_tidied, texts), dtype=object)
    words = words.mask(words.isin(MISSING_MARKS))
    truths = words.str.lower().map(_ANSWERS if expected.kind == "number" else _BOOLEANS)
    if truths.count() == words.count():
        return truths.to_numpy(dtype=float if truths.hasnans else bool)[codes]
    if expected.kind == "number":
        raise column.error(column.non_number(), "where the model needs a number.")
    if (dates := _dates(column, words, spelling.date_format)) is not None:
        return dates.array[codes]
    if pd.to_numeric(words, errors="coerce").notna().to_numpy()[codes].mean() > _NEARLY_ALL:
        column.warn(column.non_number(), "so it is read as text, and not as numbers.")
    return words.to_numpy()[codes]


def _dates(column: Column, words: pd.Series, date_format: str | None) -> pd.Series | None:
    known = words.dropna()
    for candidate in filter(None, [date_format, "ISO8601"]):
        if candidate == date_format or known.str.fullmatch(_YEAR_FIRST_DATE).all():
            with suppress(ValueError):
                return pd.to_datetime(words, format=candidate)
    if known.str.fullmatch(_OTHER_DATE).all():
        column.warn(
            column.text_at(0),
            "and is read as text. To read dates, give the --date-format of every row, such as "
            "%d/%m/%Y or %m/%d/%Y.",
        )
    return None


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _levels(column: Column, levels: tuple[Any, ...]) -> pd.Categorical:
    codes, texts = column.texts()
    spelled = {str(level): level for level in levels}
    keyed = {_level_key(level): level for level in levels}
    values = []
    for text in texts:
        if text in spelled or text.strip() in spelled:
            values.append(spelled.get(text, spelled.get(text.strip())))
        elif text.strip() in MISSING_MARKS:
            values.append(None)
        else:
            values.append(keyed.get(_level_key(text), _new_level(_tidied(text), levels)))
    new = sorted(set(values) - {None, *levels}, key=str)
    categories = pd.Index([*levels, *new])
    return pd.Categorical.from_codes(categories.get_indexer(values)[codes], categories)


def _new_level(text: str, levels: tuple[Any, ...]) -> Any:
    """An unknown code among numbers is a number too."""
    key = _level_key(text)
    if isinstance(key, Decimal) and not any(isinstance(level, str) for level in levels):
        return int(key) if key == int(key) else float(key)
    return text
