"""Copying the cells of a CSV, Excel or Parquet file into DuckDB, as they are."""

import glob
import gzip
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet

from paribus.cli.loading.columns import folded
from paribus.errors import InputError

SEARCHED_ROWS = 200

# Quoting is not left to the sniffer, which would miss a quote that first comes late in the file.
_CSV = "header = false, quote = '\"', escape = '\"', comment = ''"
# An empty cell stays '', so that NULL marks a line that ends early.
_EVERY_LINE = "auto_detect = false, null_padding = true, nullstr = '\x1f', parallel = false"


@dataclass(frozen=True)
class Sheet:
    """A grid of cells in a DuckDB table."""

    database: duckdb.DuckDBPyConnection
    table: str
    title: str = ""
    header: list[str] | None = None  # None while it is still one of the rows
    writes_points: bool = True  # nothing about the file suggests decimal commas
    read_typed: Callable[[int], pd.Series] | None = None  # a column, if the file records types


@contextmanager
def offline_database() -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A database that downloads and prints nothing, and its scratch folder."""
    with tempfile.TemporaryDirectory(prefix="paribus-") as folder:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield database, Path(folder)


@contextmanager
def open_sheets(path: Path, encoding: str, wanted: Sequence[str]) -> Iterator[list[Sheet]]:
    with offline_database() as (database, scratch):
        try:
            match path.suffix.lower():
                case ".parquet" | ".pq":
                    sheets = [_parquet(database, path)]
                case ".xlsx" | ".xlsm":
                    sheets = _excel(database, path)
                case ".xls" | ".xlsb" | ".ods" | ".numbers":
                    raise InputError(
                        f"{path} is in a format that is not read. Save it as .xlsx or CSV."
                    )
                case _:
                    sheets = [_csv(database, _as_utf8(path, encoding, scratch), wanted)]
        except (duckdb.Error, pyarrow.ArrowException, OSError, EOFError) as error:
            cause = str(error).partition("\nPossible")[0].partition("\nThe search space")[0]
            cause = " ".join(cause.replace(str(scratch / "text"), str(path)).splitlines()[:3])
            raise InputError(f"Cannot read {path}: {cause}") from error
        yield sheets


def _as_utf8(path: Path, encoding: str, scratch: Path) -> Path:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    copy = scratch / "text"
    try:
        with (
            opener(path, "rt", encoding=encoding) as source,
            copy.open("w", encoding="utf-8") as out,
        ):
            shutil.copyfileobj(source, out)
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is not known. Try cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.upper()} text. Name its encoding, such as --encoding cp1252 "
            "(Western Windows) or --encoding utf-16. An Excel or Parquet file must end in .xlsx or "
            ".parquet."
        ) from error
    if not copy.stat().st_size:
        raise InputError(f"{path} is empty.")
    return copy


def _csv(database: duckdb.DuckDBPyConnection, path: Path, wanted: Sequence[str]) -> Sheet:
    where = glob.escape(str(path))
    with path.open(encoding="utf-8") as file:
        top = list(islice(file, SEARCHED_ROWS))
    # A title would mislead the sniffer, so it starts at the line that has the wanted names.
    sniffing = f"sniff_csv(?, {_CSV}, all_varchar = true, ignore_errors = true, skip = ?)"
    sniffed = database.execute(
        f"SELECT Delimiter FROM {sniffing}", [where, _line_with_most(wanted, top)]
    )
    [(separator,)] = sniffed.fetchall()
    width = max(line.count(separator) for line in top) + 1
    database.execute(
        f"CREATE TABLE cells AS FROM read_csv(?, {_CSV}, {_EVERY_LINE}, delim = ?, columns = ?)",
        [where, separator, {f"column{i}": "VARCHAR" for i in range(width)}],
    )
    return Sheet(database, "cells", writes_points=separator == ",")


def _line_with_most(names: Sequence[str], lines: list[str]) -> int:
    wanted = _words(" ".join(names))
    # Where a title names the outcome too, the header is the one with more words.
    scores = [(len(words & wanted), len(words)) for words in map(_words, lines)]
    return scores.index(max(scores))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", folded(text)))


def _parquet(database: duckdb.DuckDBPyConnection, path: Path) -> Sheet:
    where = glob.escape(str(path.resolve()))
    stored = database.read_parquet(where, hive_partitioning=False)
    columns = ", ".join(f"#{i + 1} AS column{i}" for i in range(len(stored.columns)))
    stored.select(columns).to_view("cells")
    # DuckDB turns time zones into UTC, durations into integers, and `A` beside `a` into `A_1`.
    with path.open("rb") as file:
        names = pyarrow.parquet.read_schema(file).names
    return Sheet(database, "cells", header=names, read_typed=partial(_parquet_column, path, names))


def _parquet_column(path: Path, names: list[str], position: int) -> pd.Series:
    with path.open("rb") as file:
        table = pyarrow.parquet.ParquetFile(file).read([names[position]])
    return table.column(0).to_pandas(date_as_object=False)


def _excel(database: duckdb.DuckDBPyConnection, path: Path) -> list[Sheet]:
    sheets = []
    for number, (title, cells) in enumerate(_read_workbook(path).items()):
        if not cells.empty:
            database.from_df(cells.add_prefix("column")).to_table(f"cells{number}")
            sheets.append(Sheet(database, f"cells{number}", title))
    return sheets


def _read_workbook(path: Path) -> dict[str, pd.DataFrame]:
    try:
        sheets = _workbook_cells(path, data_only=True)
        # A script's workbook holds no results for its formulas, and takes "=a" for a formula.
        if any(cells.isna().any(axis=None) for cells in sheets.values()):
            formulas = _workbook_cells(path, data_only=False)
            sheets = {title: cells.fillna(formulas[title]) for title, cells in sheets.items()}
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML readers raise
        raise InputError(f"Cannot read {path} as an Excel workbook: {error}") from error
    return {title: cells.fillna("") for title, cells in sheets.items()}


def _workbook_cells(path: Path, data_only: bool) -> dict[str, pd.DataFrame]:
    import openpyxl  # slow to load, and only workbooks need it

    sheets = {}
    with (
        warnings.catch_warnings(action="ignore"),  # about styles and the like
        closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record a wrong size
            rows = [[_cell_text(cell) for cell in row] for row in sheet.rows]
            width = max(map(len, rows), default=0)
            sheets[sheet.title] = pd.DataFrame(
                [row + [""] * (width - len(row)) for row in rows], dtype=object
            )
    return sheets


def _cell_text(cell: Any) -> str | None:
    """None for a cell that is in the file with no value, as a formula with no result is."""
    if cell.value is None:
        return None if cell.data_type == "n" and hasattr(cell, "row") else ""
    if isinstance(cell.value, float) and not cell.value.is_integer():
        return np.format_float_scientific(cell.value)  # so that 1.234 is not taken for a thousand
    return str(int(cell.value) if isinstance(cell.value, float) else cell.value)
