"""One column of a file: its cells, cast to the numbers, dates or levels that the model expects."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Mapping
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
from paribus.text import listing, shortened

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
_UNIT = (
    r"%|(?:US|AU?|CA?|NZ|HK|R|S)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr|zł"
)
_GAP = "[ \u00a0\u202f]*"
_DIGITS = rf"[\d.](?:[\d.]|{_GROUP_MARKS}\d)*"
# Digits with a unit on one side, and a sign or an accountant's brackets inside or outside that.
_SIGNED = "(?:[+−-]?{0}|{0}[−-]|\\({0}\\))"
_WITH_UNIT = f"(?:(?:{{unit}}){_GAP}{{digits}}|{{digits}}{_GAP}(?:{{unit}})?)"
_DRESSED = "|".join(
    [
        _SIGNED.format(_WITH_UNIT.format(unit=_UNIT, digits=_DIGITS)),
        _WITH_UNIT.format(unit=_UNIT, digits=_SIGNED.format(_DIGITS)),
    ]
)


def folded(text: str) -> str:
    """The same for spellings that differ in letter case, in spacing or in Unicode form."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", text).strip().casefold())


@dataclass(frozen=True)
class FileColumn:
    path: Path
    name: str
    cells: duckdb.DuckDBPyRelation  # one column, named `cell`
    writes_points: bool  # nothing about the file suggests decimal commas
    read_typed: Callable[[], pd.Series] | None  # as pandas reads it, if the file records types
    hint: str = ""  # what else to do about a word among numbers

    @property
    def is_text(self) -> bool:
        return self.cells.types[0] == "VARCHAR"

    def stored(self) -> pd.Series:
        """The values in the file's own type."""
        if self.read_typed is None or self.cells.types[0].id == "decimal":
            return self.cells.df()["cell"]
        return self.read_typed()

    def texts(self) -> tuple[np.ndarray, list[str]]:
        """The distinct texts, and each row's position among them."""
        cells = self.cells.select("coalesce(cell::VARCHAR, '') AS cell").fetchnumpy()["cell"]
        codes, distinct = pd.factorize(cells)
        is_boolean = self.cells.types[0] == "BOOLEAN"
        return codes, [text.title() if is_boolean else text for text in distinct]

    def tidy_texts(self) -> np.ndarray:
        """Each row's text, or NaN."""
        codes, texts = self.texts()
        return _tidy_words(texts).to_numpy()[codes]

    def first_texts(self) -> list[str]:
        """The distinct texts of the top rows, without missing values."""
        top = self.cells.limit(10_000).select("trim(cell::VARCHAR)").distinct().fetchall()
        return [text for (text,) in top if text not in (None, *MISSING_MARKS)]

    def text_at(self, row: int) -> str:
        codes, distinct = self.texts()
        return distinct[codes[row]]

    @cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """If every cell is missing or written as a program would, which takes one pass to read."""
        missing = f"CASE WHEN trim(cell) IN {MISSING_MARKS} THEN 'nan'::DOUBLE END"
        cells = self.cells.select(f"coalesce(try_cast(cell AS DOUBLE), {missing}) AS cell")
        values = cells.fetchnumpy()["cell"]
        return None if np.ma.is_masked(values) else np.asarray(values)

    @cached_property
    def decimal_marks(self) -> str:
        """The marks under which every cell is a number: none, one or, as for 1.234, both."""
        if self.plain_numbers is not None and self.first_with_mark is None:
            return ".,"
        return "".join(mark for mark in ".," if self._first_non_number(mark) is None)

    @cached_property
    def units(self) -> dict[str, str]:
        """A cell for each unit, such as % or €, in a column of numbers; '' is a sign alone."""
        if not self.is_text or self.plain_numbers is not None or not self.decimal_marks:
            return {}
        dressed = self.cells.filter(_is_no(_plain_number(_WITH_POINTS[self.decimal_marks[0]])))
        found = dressed.aggregate(f"regexp_extract(cell, '{_UNIT}') AS unit, min(cell)", "unit")
        return dict(sorted(found.fetchall()))

    def first_without_unit(self) -> str | None:
        return self._first(
            f"NOT regexp_matches(cell, '{_UNIT}') AND {_number(self.decimal_marks[0])} != 0"
        )

    def first_in_another_unit(self) -> str | None:
        """Among percents a bare 0.2 may be either kind, while among dollars 200 is dollars."""
        cells = [cell for unit, cell in self.units.items() if unit]
        if len(cells) > 1:
            return max(cells, key=self._row_of)
        return self.first_without_unit() if "%" in self.units else None

    def likely_numbers(self) -> np.ndarray | None:
        """With NaN for any other cell; None if the top rows are mostly not numbers."""
        if self.plain_numbers is not None:
            return self.plain_numbers
        counts = ", ".join(f"count({_number(mark)})" for mark in ".,")
        top = self.cells.limit(1000).filter(f"trim(cell) NOT IN {MISSING_MARKS}")
        [(cells, points, commas)] = top.aggregate(f"count(cell), {counts}").fetchall()
        if 2 * max(points, commas) <= cells:
            return None
        return self.numbers("," if commas >= points + self.writes_points else ".")

    @cached_property
    def first_with_mark(self) -> str | None:
        return self._first("contains(cell, '.') OR contains(cell, ',')")

    def numbers(self, mark: str) -> np.ndarray:
        if mark == "." and self.plain_numbers is not None:
            return self.plain_numbers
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
        if mark == "." and self.plain_numbers is not None:
            return None
        return self._first(_is_no(_number(mark)))

    def _first(self, condition: str) -> str | None:
        found = self.cells.filter(condition).limit(1).fetchall()
        return found[0][0] if found else None


def _is_no(number: str) -> str:
    return f"CASE WHEN {number} IS NULL THEN trim(cell) NOT IN {MISSING_MARKS} END"


def _number(mark: str) -> str:
    """SQL for the cell's number, or NULL. 19.9% is 19.9, and (1,200) is -1200."""
    cell = _WITH_POINTS[mark]
    size = _plain_number(f"regexp_extract({cell}, '{_DIGITS}')")
    sign = "CASE WHEN regexp_matches(cell, '[(−-]') THEN -1 ELSE 1 END"
    return (
        f"coalesce({_plain_number(cell)}, "
        f"CASE WHEN regexp_full_match(trim({cell}), '{_DRESSED}') THEN {sign} * {size} END)"
    )


def _plain_number(cell: str) -> str:
    ungrouped = f"try_cast(regexp_replace({cell}, '{_GROUP_MARKS}', '', 'g') AS DOUBLE)"
    return (
        f"coalesce(try_cast({cell} AS DOUBLE), "
        f"CASE WHEN regexp_full_match(trim({cell}), '{_GROUPED}') THEN {ungrouped} END)"
    )


_BOOLEANS = {"false": False, "true": True}
_ANSWERS = _BOOLEANS | {"no": False, "yes": True}
_YEAR_FIRST_DATE = r"\d{4}[-/]\d\d[-/]\d\d([ T]\d\d:.*)?"
_ANY_DATE = (
    r"(\d{1,2}([-/. ])(\d{1,2}|[^\W\d]{3,9})\2(\d\d){1,2}|\d{4}([-/.])\d\d?\5\d\d?"
    r"|[^\W\d]{3,9}\.? \d\d?,? \d{4})([ T]\d\d?:.*)?"
)
_NEARLY_ALL = 0.9


def cast_columns(
    columns: Mapping[str, FileColumn], expected: Mapping[str, Expected], options: FileOptions
) -> pd.DataFrame:
    numeric = {
        name: column.decimal_marks
        for name, column in columns.items()
        if column.is_text
        and expected[name].kind in ("number", "anything")
        and column.decimal_marks
        and column.first_in_another_unit() is None
    }
    marks_in_use = {marks for marks in numeric.values() if len(marks) == 1}
    values = {
        name: _whole_if_possible(column.numbers(_mark(column, marks_in_use, options)))
        if name in numeric
        else _cast(column, expected[name], options)
        for name, column in columns.items()
    }
    return pd.DataFrame(values, copy=False)


def cast_extra(column: FileColumn, *, is_name: bool = False) -> Values:
    """A column that the model never sees, so no cell is a fault. Names keep their every digit."""
    if not column.is_text:
        return column.stored()
    numbers = column.plain_numbers
    if numbers is not None and not is_name and not (np.abs(numbers) >= 2**53).any():
        return _whole_if_possible(numbers)
    codes, texts = column.texts()
    words = _tidy_words(texts)
    if numbers is not None and words.str.fullmatch(r"0|[1-9]\d{0,17}", na=False).all():
        return words.to_numpy().astype(np.int64)[codes]
    if not is_name and words.dropna().str.fullmatch(_YEAR_FIRST_DATE).all():
        with suppress(ValueError):
            return pd.to_datetime(words, format="ISO8601").array[codes]
    return words.to_numpy()[codes]


def place_levels(
    unplaced: list[Expected], columns: Mapping[str, FileColumn]
) -> dict[str, Expected]:
    """Give each list of levels to the column that has them."""
    if not unplaced:
        return {}
    found = {name: set(map(level_key, column.first_texts())) for name, column in columns.items()}

    def holds(name: str, expected: Expected) -> bool:
        return 2 * len(found[name] & set(map(level_key, expected.levels))) > len(found[name])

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


def level_key(level: object) -> Decimal | bool | str:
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
    if len(column.decimal_marks) == 1 or (cell := column.first_with_mark) is None:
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
    if column.cells.types[0] == "BOOLEAN" or values.dtype.kind in "iuf":
        return _whole_if_possible(values.to_numpy(dtype=float, na_value=np.nan))
    return values


def _words(column: FileColumn, expected: Expected, options: FileOptions) -> Values:
    codes, texts = column.texts()
    words = _tidy_words(texts)
    truths = words.str.lower().map(_ANSWERS if expected.kind == "number" else _BOOLEANS)
    if truths.count() == words.count():
        return truths.to_numpy(dtype=float if truths.hasnans else bool)[codes]
    if column.decimal_marks:
        problem = f"and other cells are in {listing(filter(None, column.units))}. Use one unit."
        if expected.kind == "number":
            raise column.error(str(column.first_in_another_unit()), problem)
        column.warn(str(column.first_in_another_unit()), f"{problem} It is read as text.")
        return words.to_numpy()[codes]
    if expected.kind == "number":
        raise column.error(column.non_number(), f"where the model needs a number.{column.hint}")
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
    if known.str.fullmatch(_ANY_DATE).mean() > 0.5:
        codes, _ = column.texts()
        column.warn(
            column.text_at(int(words.notna().to_numpy()[codes].argmax())),
            "and is read as text. To read dates, give the --date-format of every row, such as "
            "%d/%m/%Y, %d/%m/%y or %m/%d/%Y.",
        )
    return None


def _tidy_words(texts: list[str]) -> pd.Series:
    words = pd.Series(map(_tidied, texts), dtype=object)
    return words.mask(words.isin(MISSING_MARKS))


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _levels(column: FileColumn, levels: tuple[object, ...]) -> pd.Categorical:
    codes, texts = column.texts()
    spelled = {str(level): level for level in levels}
    keyed = {level_key(level): level for level in levels}
    values = []
    for text in texts:
        if text in spelled or text.strip() in spelled:
            values.append(spelled.get(text, spelled.get(text.strip())))
        elif text.strip() in MISSING_MARKS:
            values.append(None)
        else:
            values.append(keyed.get(level_key(text), _new_level(_tidied(text), levels)))
    new = sorted(set(values) - {None, *levels}, key=str)
    categories = pd.Index([*levels, *new])
    return pd.Categorical.from_codes(categories.get_indexer(values)[codes], categories)


def _new_level(text: str, levels: tuple[object, ...]) -> int | float | str:
    """An unknown code among numbers is a number too."""
    key = level_key(text)
    if isinstance(key, Decimal) and not any(isinstance(level, str) for level in levels):
        return int(key) if key == int(key) else float(key)
    return text
