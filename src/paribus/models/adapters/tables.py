"""Rows in the form and the types on which an exported model insists."""

import re
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from scipy import sparse

from paribus.errors import InputError


def as_pandas(rows: Any) -> pd.DataFrame:
    """An array's columns are numbered from 0."""
    if sparse.issparse(rows) or isinstance(rows, np.ndarray):
        return pd.DataFrame(rows.toarray() if sparse.issparse(rows) else rows, copy=False)
    return narwhals.from_native(rows, eager_only=True).to_pandas()


def as_identifier(name: str) -> str:
    """As skl2onnx spells a column's name."""
    return re.sub(r"^(?=[0-9])|[^\w+]", "_", name)


def cast(table: pd.DataFrame, dtype: np.dtype) -> np.ndarray:
    """Floats may lose digits, as they do when the model is served. Any other loss is refused."""
    if dtype.kind in "OU":
        return table.astype(object).to_numpy()
    if all(isinstance(own, np.dtype) and _fits(own, dtype) for own in set(table.dtypes)):
        return table.to_numpy(dtype)
    return np.column_stack([_numbers(column, dtype) for _, column in table.items()])


def _fits(own: np.dtype, dtype: np.dtype) -> bool:
    return np.can_cast(own, dtype, "same_kind" if dtype.kind == "f" else "safe")


def _numbers(column: pd.Series, dtype: np.dtype) -> np.ndarray:
    cells = column.to_numpy()
    numbers = cells if cells.dtype.kind in "iufb" else pd.to_numeric(cells.astype(object), "coerce")
    with np.errstate(invalid="ignore"):
        stored = numbers.astype(dtype)
    is_lost = np.isnan(numbers) & column.notna() if dtype.kind == "f" else stored != numbers
    for value in column[is_lost].head(1).tolist():
        raise InputError(
            f"The model takes {dtype} for the column {column.name!r}, which cannot hold {value!r}. "
            "Pass the column as it was when the model was exported."
        )
    return stored
