"""Outcomes, weights, exposures and clusters: one value for each row of `data`."""

from typing import Any

import numpy as np
import pandas as pd

from paribus.data.libraries import library, library_name
from paribus.data.schema import position_of
from paribus.errors import InputError

_FEWEST_CLUSTERS = 3


def names_column(vector: object, data: Any) -> bool:
    """Whether an argument is a column's name, and not its values. pandas names may be tuples."""
    if isinstance(vector, tuple) and isinstance(data, pd.DataFrame):
        is_text = all(isinstance(part, str) for part in vector)
        is_like = is_text and len(vector) == data.columns.nlevels != len(data)
        return is_like or str(vector) in map(str, data.columns)
    return isinstance(vector, str)


def read_vector(vector: Any, data: Any, argument: str) -> pd.Series:
    """From values or a column's name: one per row of `data`, none missing, named if they were."""
    if names_column(vector, data):
        vector = _column(data, vector, argument)
    if isinstance(vector, pd.DataFrame) and vector.shape[1] == 1:
        vector = vector.iloc[:, 0]
    if np.isscalar(vector):
        raise InputError(f"{argument}={vector!r} is one value. Pass one for each row of data.")
    try:
        values = np.array(vector)
    except ValueError as error:
        raise InputError(f"{argument} is ragged. Pass one value for each row of data.") from error
    if values.dtype.names:
        raise InputError(
            f"{argument} has the fields {', '.join(values.dtype.names)}, as a survival outcome "
            "does. Pass one value for each row, such as whether the event came by a fixed time."
        )
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != data.shape[:1]:
        raise InputError(
            f"{argument} has shape {values.shape}, and data has {data.shape[0]:,} rows. "
            "Pass one value for each row."
        )
    if isinstance(vector, pd.Series) and isinstance(data, pd.DataFrame):
        _check_same_order(vector.index, data.index, argument)
    series = pd.Series(values, name=getattr(vector, "name", None)).infer_objects()
    levels = getattr(getattr(vector, "dtype", None), "categories", None)
    if levels is not None and hasattr(levels, "to_numpy"):  # their order may be the model's
        series = series.astype(pd.CategoricalDtype(levels.to_numpy()))
    gaps = np.flatnonzero(series.isna())
    if len(gaps):
        raise InputError(
            f"{argument} is missing for {len(gaps):,} of the rows, first at position {gaps[0]}. "
            "Leave those rows out."
        )
    return series


def read_weights(sample_weight: object, data: Any) -> np.ndarray:
    if sample_weight is None:
        return np.ones(data.shape[0])
    return _read_sizes(sample_weight, data, "sample_weight")


def read_exposure(exposure: object, data: Any, y: pd.Series | None) -> np.ndarray | None:
    if exposure is None:
        return None
    sizes = _read_sizes(exposure, data, "exposure")
    totals = np.zeros(1) if y is None else pd.to_numeric(y, errors="coerce").to_numpy(dtype=float)
    for position in np.flatnonzero((sizes == 0) & (np.abs(totals) > 0))[:1]:
        raise InputError(
            f"exposure is 0 at position {position}, where y is not, so that row has no rate. "
            "Correct it, or leave it out."
        )
    return sizes


def read_clusters(clusters: object, data: Any) -> np.ndarray | None:
    if clusters is None:
        return None
    codes, distinct = pd.factorize(read_vector(clusters, data, "clusters"))
    if len(distinct) < _FEWEST_CLUSTERS:
        raise InputError(
            f"clusters has only {len(distinct)} distinct values, and an interval needs at least "
            f"{_FEWEST_CLUSTERS} independent groups. Name the unit that was sampled, such as the "
            "customer."
        )
    return codes


def _read_sizes(vector: object, data: Any, argument: str) -> np.ndarray:
    given = read_vector(vector, data, argument)
    sizes = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float)
    for position in np.flatnonzero(~np.isfinite(sizes) | (sizes < 0) | (given.dtype.kind in "mM"))[
        :1
    ]:
        raise InputError(
            f"{argument} is {given.tolist()[position]!r} at position {position}. "
            "Each must be a finite number, zero or more."
        )
    if not sizes.any():
        raise InputError(f"{argument} is zero for every row. Give at least one row more than that.")
    return sizes


def _column(data: Any, name: object, argument: str) -> pd.Series:
    kind = str(library_name(data))
    if kind in ("polars", "pyarrow"):  # which would convert every column
        names = data.columns if kind == "polars" else data.column_names
        data = data.select([names[position_of(name, tuple(names), argument, "column")]])
    columns = library(kind).read(data)
    column = columns[position_of(name, tuple(str(c.key) for c in columns), argument, "column")]
    return column.series.rename(column.key)


def _check_same_order(labels: pd.Index, data_labels: pd.Index, argument: str) -> None:
    if not labels.equals(data_labels) and labels.isin(data_labels).all():
        raise InputError(
            f"{argument} has the index labels of data in another order, so it is unclear which "
            f"row each value belongs to. Pass {argument}.loc[data.index] to match by label, or "
            f"{argument}.to_numpy() to match by position."
        )
