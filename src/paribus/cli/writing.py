"""Checking where a command is to write, and writing tables there."""

import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from paribus.cli.loading.sheets import offline_database
from paribus.errors import InputError
from paribus.files import replacing

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def check_output(path: Path, suffixes: Sequence[str], inputs: Iterable[Path | None]) -> None:
    """Refuse now what would otherwise fail, or do harm, after the long work."""
    if path.exists() and any(source and path.samefile(source) for source in inputs):
        raise InputError(f"--output {path} is one of the input files. Choose another name.")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"--output {path} must end in {' or '.join(suffixes)}.")
    check_writable(path)


def check_writable(path: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path} in its folder: {error.strerror}.") from error


def write_table(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as scratch:
        if path.suffix.lower() == ".csv":
            texts = table.select_dtypes(exclude=["number", "bool"])
            shielded = {
                name: texts[name].astype("category").map(_as_text, na_action="ignore")
                for name in texts
            }
            table.assign(**shielded).to_csv(scratch, index=False)
        else:
            with offline_database() as (database, _):
                database.from_df(table).write_parquet(str(scratch))


def _as_text(cell: object) -> str:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
