"""Finding the model's features among a sheet's cells, and the rows below them."""

import difflib
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from paribus.cli.loading.columns import FileColumn, folded
from paribus.cli.loading.sheets import SEARCHED_ROWS, Sheet
from paribus.cli.loading.totals import LABEL, summary_lines
from paribus.errors import InputError
from paribus.models.adapters.tables import as_identifier
from paribus.text import counted, listing, shortened

_SAVED_INDEX = re.compile(r"(Unnamed: \d+|__index_level_\d+__)?")


@dataclass(frozen=True)
class Header:
    sheet: Sheet
    row: int  # -1 if the names are not among the rows
    cells: Sequence[str | None]  # None past the end of the line

    @property
    def names(self) -> list[str]:
        return [(cell or "").strip().removeprefix("\ufeff") for cell in self.cells]

    def positions(self, name: str) -> list[int]:
        exact = [i for i, cell in enumerate(self.names) if cell == name]
        alike = [i for i, cell in enumerate(self.names) if folded(cell) == folded(name)]
        return exact or alike or [i for i, c in enumerate(self.names) if as_identifier(c) == name]

    def names_besides(self, taken: Iterable[str]) -> list[str]:
        skipped = {position for name in taken for position in self.positions(name)}
        names = (name for i, name in enumerate(self.names) if i not in skipped)
        return [name for name in names if not _SAVED_INDEX.fullmatch(name)]


def find_header(path: Path, sheets: list[Sheet], wanted: Sequence[str]) -> Header:
    """The first row that holds the most of the wanted names."""
    keys = set(map(folded, wanted))

    def matches(header: Header) -> int:
        return len(keys & set(map(folded, header.names)))

    rows = [header for sheet in sheets for header in _candidates(sheet) if any(header.names)]
    if not rows:
        raise InputError(f"{path} is empty.")
    best = max(rows, key=matches)
    titles = dict.fromkeys(h.sheet.title for h in rows if matches(h) == len(keys))
    if len(titles) > 1:
        raise InputError(
            f"The sheets {listing(map(repr, titles))} of {path} all have the model's columns. "
            "Pick one with --sheet."
        )
    return best


def columns_below(path: Path, header: Header, wanted: Sequence[str]) -> dict[str, FileColumn]:
    positions = _positions(path, header, wanted)
    database, table = header.sheet.database, header.sheet.table
    cells = database.table(table).columns
    columns = _columns(path, header, positions)
    if header.row >= 0:
        blank = " AND ".join(f"trim(coalesce({cell}, '')) = ''" for cell in cells)
        database.execute(f"DELETE FROM {table} WHERE rowid <= {header.row} OR ({blank})")
        if _drop_summary_lines(path, header, {positions[name]: columns[name] for name in columns}):
            columns = _columns(path, header, positions)  # without what they remember
        _check_line_lengths(path, header, cells)
    if not database.table(table).limit(1).fetchall():
        raise InputError(f"{path} has a header and no rows below it.")
    return columns


def other_columns(path: Path, header: Header, taken: Iterable[str]) -> dict[str, FileColumn]:
    """Call after `columns_below`. Columns that share a name, or hold lists, are left out."""
    counts = Counter(header.names_besides(taken))
    positions = {name: i for i, name in enumerate(header.names) if counts[name] == 1}
    return {
        name: column
        for name, column in _columns(path, header, positions).items()
        if column.cells.types[0].id not in ("list", "array", "struct", "map", "blob")
    }


def _columns(path: Path, header: Header, positions: Mapping[str, int]) -> dict[str, FileColumn]:
    sheet = header.sheet
    return {
        name: FileColumn(
            path,
            name,
            sheet.database.table(sheet.table).select(f"column{i} AS cell"),
            writes_points=sheet.writes_points,
            read_typed=sheet.read_typed and partial(sheet.read_typed, i),
        )
        for name, i in positions.items()
    }


def _drop_summary_lines(path: Path, header: Header, columns: Mapping[int, FileColumn]) -> bool:
    database, table = header.sheet.database, header.sheet.table
    ids = database.sql(f"SELECT rowid FROM {table}").fetchnumpy()["rowid"]
    numeric = [one for column in columns.values() if (one := column.likely_numbers()) is not None]
    labels = (
        database.sql(
            f"SELECT rowid FROM {table} WHERE regexp_full_match(trim(column{i}), '{LABEL}')"
        ).fetchnumpy()["rowid"]
        for i in range(len(header.cells))
        if i not in columns or columns[i].plain_numbers is None
    )
    lines = summary_lines(
        np.array(numeric).reshape(len(numeric), len(ids)).T,
        (np.searchsorted(ids, found) for found in labels),
    )
    if lines:
        where = f"FROM {table} WHERE rowid IN (SELECT unnest(?))"
        dropped = database.execute(where, [ids[lines].tolist()]).fetchall()
        database.execute(f"DELETE {where}", [ids[lines].tolist()])
        warnings.warn(
            f"{path}: left out {counted(len(lines), 'line')} with a total or a mean of other rows: "
            f"{listing(map(_shown, dropped), most=3)}.",
            stacklevel=1,
        )
    return bool(lines)


def _shown(line: Iterable[str | None]) -> str:
    return repr(shortened(" | ".join(cell for cell in line if cell is not None), 120))


def _candidates(sheet: Sheet) -> list[Header]:
    if sheet.header is not None:
        return [Header(sheet, -1, sheet.header)]
    top = sheet.database.table(sheet.table).limit(SEARCHED_ROWS).fetchall()
    return [Header(sheet, row, cells) for row, cells in enumerate(top)]


def _positions(path: Path, header: Header, wanted: Sequence[str]) -> dict[str, int]:
    found = {name: header.positions(name) for name in wanted}
    if absent := [name for name in wanted if not found[name]]:
        taken = {position for positions in found.values() for position in positions}
        others = [name for i, name in enumerate(header.names) if name and i not in taken]
        close = difflib.get_close_matches(absent[0], others, n=1)
        shown = listing((repr(shortened(name)) for name in header.names if name), most=30)
        raise InputError(
            f"{path} has no column {listing(map(repr, absent))}. "
            + (f"Is it {close[0]!r}? " if close else "")
            + f"Its header reads {shown}."
        )
    readers: dict[int, str] = {}
    for name, positions in found.items():
        if len(positions) > 1:
            raise InputError(f"{path} has {len(positions)} columns named {name!r}. Keep one.")
        if (other := readers.setdefault(positions[0], name)) != name:
            raise InputError(f"{path} has one column for both {other!r} and {name!r}.")
    return {name: position for position, name in readers.items()}


def _check_line_lengths(path: Path, header: Header, cells: list[str]) -> None:
    """A stray or a lost separator would move values into the wrong columns."""
    last_named = max(i for i, name in enumerate(header.names) if name)
    beyond = [cell for cell, name in zip(cells, header.cells, strict=True) if name is None]
    faults = {"fewer": f"{cells[last_named]} IS NULL"}
    faults["more"] = " OR ".join(f"trim({cell}) != ''" for cell in beyond) or "false"
    for amount, fault in faults.items():
        for row in (
            header.sheet.database.table(header.sheet.table).filter(fault).limit(1).fetchall()
        ):
            raise InputError(
                f"{path} has a line with {amount} cells than its header: {_shown(row)}. Remove "
                "the line if it is not data, and put quotes round any cell that holds the "
                "separator."
            )
