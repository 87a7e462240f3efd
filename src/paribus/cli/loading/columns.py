"""One column of a file: its cells, cast to the numbers, dates or levels that the model expects."""

import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import duckdb
import numpy as np
import pandas as pd

from paribus.cli.options import FileOptions
from paribus.errors import InputError
from paribus.models.expected import Expected
from paribus.text import shortened

Values: TypeAlias = np.ndarray | pd.Series | pd.api.extensions.ExtensionArray

MISSING_MARKS = (
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NaT",
    "NULL",
    "null",
    "None",
)

_GROUP_MARKS = "[, \u00a0\u202f’]"
_GROUPED = rf"[+-]?[1-9]\d{{0,2}}({_GROUP_MARKS}\d{{3}})+(\.\d*)?"
# Numbers with a decimal comma are read by swapping the two marks.
_WITH_POINTS = {".": "cell", ",": "translate(cell, ',.', '.,')"}


def folded(text: str) -> str:
    """The same for spellings that differ in letter case, in spacing or in Unicode form."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", text).strip().casefold())


@dataclass(frozen=True)
class FileColumn:
    path: Path
    name: str
    cells: duckdb.DuckDBPyRelation  # one column, named `cell`
    writes_points: bool  # nothing about the file suggests decimal commas

    @property
    def is_text(self) -> bool:
        return self.cells.types[0] == "VARCHAR"

    def stored(self) -> pd.Series:
        """The values in the file's own type."""
        return self.cells.df()["cell"]

    def texts(self) -> tuple[np.ndarray, list[str]]:
        """The distinct texts, and each row's position among them."""
        cells = self.cells.select("coalesce(cell::VARCHAR, '') AS cell").fetchnumpy()["cell"]
        codes, distinct = pd.factorize(cells)
        is_boolean = self.cells.types[0] == "BOOLEAN"
        return codes, [text.title() if is_boolean else text for text in distinct]

    def first_texts(self) -> list[str]:
        """The distinct texts of the top rows, without missing values."""
        top = self.cells.limit(10_000).select("trim(cell::VARCHAR)").distinct().fetchall()
        return [text for (text,) in top if text not in (None, *MISSING_MARKS)]

    def text_at(self, row: int) -> str:
        codes, distinct = self.texts()
        return distinct[codes[row]]

    @cached_property
    def decimal_marks(self) -> str:
        """The marks under which every cell is a number: none, one or, as for 1.234, both."""
        return "".join(mark for mark in ".," if self._first_non_number(mark) is None)

    def first_with_mark(self) -> str | None:
        return self._first("contains(cell, '.') OR contains(cell, ',')")

    def numbers(self, mark: str) -> np.ndarray:
        values = self.cells.select(f"coalesce({_number(mark)}, 'nan') AS cell").fetchnumpy()
        return np.asarray(values["cell"])

    def non_number(self) -> str:
        """The cell that stops the reading that gets furthest."""
        cells = [self._first_non_number(mark) or "" for mark in ".,"]
        return max(cells, key=self._row_of)

    def error(self, cell: str, problem: str) -> InputError:
        return InputError(self._about(cell, problem))

    def warn(self, cell: str, problem: str) -> None:
        warnings.warn(self._about(cell, problem), stacklevel=1)

    def _about(self, cell: str, problem: str) -> str:
        shown = repr(shortened(cell)) if cell.strip() else "an empty cell"
        return (
            f"{self.path}: column {self.name!r} has {shown} in row {self._row_of(cell)} "
            f"(counted from 0 below the header), {problem}"
        )

    def _row_of(self, cell: str) -> int:
        codes, distinct = self.texts()
        return int(np.argmax(codes == distinct.index(cell)))

    def _first_non_number(self, mark: str) -> str | None:
        return self._first(
            f"CASE WHEN {_number(mark)} IS NULL THEN trim(cell) NOT IN {MISSING_MARKS} END"
        )

    def _first(self, condition: str) -> str | None:
        found = self.cells.filter(condition).limit(1).fetchall()
        return found[0][0] if found else None


def _number(mark: str) -> str:
    cell = _WITH_POINTS[mark]
    ungrouped = f"try_cast(regexp_replace({cell}, '{_GROUP_MARKS}', '', 'g') AS DOUBLE)"
    return (
        f"coalesce(try_cast({cell} AS DOUBLE), "
        f"CASE WHEN regexp_full_match(trim({cell}), '{_GROUPED}') THEN {ungrouped} END)"
    )


_BOOLEANS = {"false": False, "true": True}
_ANSWERS = _BOOLEANS | {"no": False, "yes": True}
_YEAR_FIRST_DATE = r"\d{4}[-/]\d\d[-/]\d\d([ T]\d\d:.*)?"
_OTHER_DATE = r"\d{1,2}[-/. ](\d{1,2}|[^\W\d]{3,9})[-/. ]\d{4}( \d\d?:.*)?"
_NEARLY_ALL = 0.9


def cast_columns(
    columns: Mapping[str, FileColumn], expected: Mapping[str, Expected], options: FileOptions
) -> pd.DataFrame:
    numeric = {
        name: column.decimal_marks
        for name, column in columns.items()
        if column.is_text and expected[name].kind in ("number", "anything") and column.decimal_marks
    }
    marks_in_use = {marks for marks in numeric.values() if len(marks) == 1}
    values = {
        name: _whole_if_possible(column.numbers(_mark(column, marks_in_use, options)))
        if name in numeric
        else _cast(column, expected[name], options)
        for name, column in columns.items()
    }
    return pd.DataFrame(values, copy=False)


def place_levels(
    unplaced: list[Expected], columns: Mapping[str, FileColumn]
) -> dict[str, Expected]:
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


def _level_key(level: object) -> Decimal | bool | str:
    """The same for a level and for the ways that a file may spell it."""
    text = folded(str(level)).removesuffix("_00:00:00")
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?(e[+-]?\d{1,3})?", text):
        return Decimal(text.replace(",", "."))
    return _ANSWERS.get(text, text)


def _cast(column: FileColumn, expected: Expected, options: FileOptions) -> Values:
    if expected.kind == "levels":
        return _levels(column, expected.levels)
    if expected.kind == "text":
        codes, texts = column.texts()
        return np.array([_tidied(text) for text in texts], dtype=object)[codes]
    return _words(column, expected, options) if column.is_text else _stored(column)


def _mark(column: FileColumn, marks_in_use: set[str], options: FileOptions) -> str:
    if len(column.decimal_marks) == 1 or (cell := column.first_with_mark()) is None:
        return column.decimal_marks[0]
    if options.decimal:
        return options.decimal
    if len(marks_in_use) == 1:
        return min(marks_in_use)
    if column.writes_points and "," not in cell and not marks_in_use:
        return "."
    raise column.error(
        cell, "where the mark may be for decimals or for thousands. Add --decimal . or --decimal ,"
    )


def _whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    is_whole = (np.abs(numbers) < 2**53).all() and (numbers == np.rint(numbers)).all()
    return numbers.astype(np.int64) if is_whole else numbers


def _stored(column: FileColumn) -> Values:
    values = column.stored()
    if values.dtype.kind == "b" and not values.hasnans:
        return values.to_numpy(dtype=bool)
    if values.dtype.kind in "iufb":
        return _whole_if_possible(values.to_numpy(dtype=float, na_value=np.nan))
    return values


def _words(column: FileColumn, expected: Expected, options: FileOptions) -> Values:
    codes, texts = column.texts()
    words = pd.Series(map(_tidied, texts), dtype=object)
    words = words.mask(words.isin(MISSING_MARKS))
    truths = words.str.lower().map(_ANSWERS if expected.kind == "number" else _BOOLEANS)
    if truths.count() == words.count():
        return truths.to_numpy(dtype=float if truths.hasnans else bool)[codes]
    if expected.kind == "number":
        raise column.error(column.non_number(), "where the model needs a number.")
    if (dates := _dates(column, words, options.date_format)) is not None:
        return dates.array[codes]
    if pd.to_numeric(words, errors="coerce").notna().to_numpy()[codes].mean() > _NEARLY_ALL:
        column.warn(column.non_number(), "so it is read as text, and not as numbers.")
    return words.to_numpy()[codes]


def _dates(column: FileColumn, words: pd.Series, date_format: str | None) -> pd.Series | None:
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


def _levels(column: FileColumn, levels: tuple[object, ...]) -> pd.Categorical:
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


def _new_level(text: str, levels: tuple[object, ...]) -> int | float | str:
    """An unknown code among numbers is a number too."""
    key = _level_key(text)
    if isinstance(key, Decimal) and not any(isinstance(level, str) for level in levels):
        return int(key) if key == int(key) else float(key)
    return text
