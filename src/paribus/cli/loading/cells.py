"""One column of a file, read as numbers or as text."""

import re
import unicodedata
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from paribus.errors import InputError
from paribus.text import shortened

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
class Column:
    path: Path
    name: str
    cells: duckdb.DuckDBPyRelation  # one column, named `cell`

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
