"""A sparse matrix is held dense, so a zero that it stores reaches the model as an absent entry."""

from typing import Any

import numpy as np

from paribus._runtime.blocks import evenly_spaced
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.model import Model

_TRIED_ROWS = 10_000


def check_stored_zeros(model: Model, given: Any, data: Table) -> None:
    """Refuse `given` if the model tells the two apart, as XGBoost does."""
    if data.schema.library != "sparse":
        return
    matrix = given.tocsr()
    rows = np.unique(np.searchsorted(matrix.indptr, np.flatnonzero(matrix.data == 0), "right") - 1)
    if not len(rows) or matrix.shape[1] != len(data.schema):
        return
    rows = rows[evenly_spaced(len(rows), _TRIED_ROWS)]
    stored, absent = map(model.predict, (matrix[rows], data.schema.decode(data.values[rows])))
    if not np.allclose(stored, absent, rtol=1e-5, atol=1e-7 * np.abs(stored).max()):
        raise InputError(
            "data is a sparse matrix that stores zeros, and the model predicts otherwise for those "
            "than for absent entries. Pass a dense array, with NaN wherever the model should see "
            "a missing value, or the table from before it was encoded, with the whole pipeline."
        )
