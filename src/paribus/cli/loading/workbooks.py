"""The cells of an Excel workbook, as text."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paribus.errors import InputError


def read_workbook(path: Path) -> dict[str, pd.DataFrame]:
    try:
        sheets = _read(path, data_only=True)
        # A script's workbook holds no results for its formulas, and takes "=a" for a formula.
        if any(cells.isna().any(axis=None) for cells in sheets.values()):
            formulas = _read(path, data_only=False)
            sheets = {title: cells.fillna(formulas[title]) for title, cells in sheets.items()}
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML readers raise
        raise InputError(f"Cannot read {path} as an Excel workbook: {error}") from error
    return {title: cells.fillna("") for title, cells in sheets.items()}


def _read(path: Path, data_only: bool) -> dict[str, pd.DataFrame]:
    import openpyxl

    sheets = {}
    with (
        warnings.catch_warnings(action="ignore"),  # about styles and the like
        closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record a wrong size
            rows = [[_text(cell) for cell in row] for row in sheet.rows]
            width = max(map(len, rows), default=0)
            sheets[sheet.title] = pd.DataFrame(
                [row + [""] * (width - len(row)) for row in rows], dtype=object
            )
    return sheets


def _text(cell: Any) -> str | None:
    """None for a cell that is in the file with no value, as a formula with no result is."""
    if cell.value is None:
        return None if cell.data_type == "n" and hasattr(cell, "row") else ""
    if isinstance(cell.value, float) and not cell.value.is_integer():
        return np.format_float_scientific(cell.value)  # so that 1.234 is not taken for a thousand
    return str(int(cell.value) if isinstance(cell.value, float) else cell.value)
