"""SciPy's sparse matrices. They are held dense, and the model is called with sparse rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from paribus.data.feature import Feature
from paribus.data.libraries import NativeColumn, arrays
from paribus.data.libraries.arrays import levels, tidy, tidy_column
from paribus.errors import InputError

__all__ = ["levels", "read", "tidy", "tidy_column", "write"]

MAX_CELLS = 50_000_000


def read(table: Any) -> list[NativeColumn]:
    n_rows, n_columns = table.shape
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"The sparse matrix is {n_rows:,} by {n_columns:,}, and paribus would have to make it "
            f"dense; the limit is {MAX_CELLS:,} cells. Pass fewer rows, or pass the table from "
            "before it was encoded, with the whole pipeline as the model."
        )
    return arrays.read(table.toarray())


def write(features: Sequence[Feature], levels: Sequence[Any], values: np.ndarray) -> Any:
    # Not dense, because XGBoost reads an absent entry as missing and a dense zero as zero.
    return sparse.csr_matrix(arrays.write(features, levels, values))
