"""The true outcomes of the rows being explained, where they can be told."""

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.outcome import read_outcome

_LOOKED_UP_ROWS = 30  # charts draw no more by default, and each look-up scans the data


def known_outcomes(context: Context, rows: Table, scale: str) -> np.ndarray:
    """`(rows, outputs)`, NaN where unknown: from the rows' own outcome column, or else from a
    row's only twin in `data`. An outcome has no place on the logit or log scale."""
    known = np.full((len(rows), context.model.n_outputs), np.nan)
    if context.outcome is None or scale != "response":
        return known
    given = rows.extra.get(context.outcome.name)
    if given is not None and len(given) == len(rows):
        is_given = given.notna().to_numpy()
        try:
            if is_given.any():
                known[is_given] = read_outcome(given[is_given], context.model).values
        except InputError:
            pass  # extra columns may hold anything, and only a marker on the chart is at stake
        return known
    for i, row in enumerate(rows.values[:_LOOKED_UP_ROWS]):
        twins = _twins(context.data.values, row)
        if len(twins) == 1:
            known[i] = context.outcome.values[twins[0]]
    return known


def _twins(data: np.ndarray, row: np.ndarray) -> np.ndarray:
    twins = np.flatnonzero(_same(data[:, 0], row[0]))
    for j in range(1, len(row)):
        if len(twins) < 20:
            return twins[_same(data[twins], row).all(axis=1)]
        twins = twins[_same(data[twins, j], row[j])]
    return twins


def _same(values: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (values == other) | (np.isnan(values) & np.isnan(other))
