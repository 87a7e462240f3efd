"""New rows cut into periods, with the weights and clusters that their own columns give."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.feature import Feature
from paribus.data.table import Table
from paribus.data.vectors import read_exposure, read_weights
from paribus.errors import InputError
from paribus.evaluation.evaluation import Evaluation
from paribus.stats.inference import Design
from paribus.text import MISSING, listing

_MOST_PERIODS, _FEW_DATES = 120, 24
_SCREENED_ROWS = 1000


class Batch(NamedTuple):
    period: str
    positions: np.ndarray  # in the new rows
    design: Design
    has_unknown_clusters: bool  # `data` has clusters, and these rows do not show theirs


def batches(context: Context, rows: Table, by: object) -> list[Batch]:
    weights, clusters = np.ones(len(rows)), None
    if context.is_weighted and (name := _column_like(context, rows, context.weights, _are_equal)):
        weights = read_weights(name, rows.extra[name].to_frame(name))
    known = Evaluation.of(context).design.clusters if context.clusters is None else context.clusters
    if known is not None and (name := _column_like(context, rows, known, _group_alike)):
        codes = pd.factorize(rows.extra[name])[0]
        clusters = np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)
    design, is_unknown = Design(weights, clusters), known is not None and clusters is None
    names, codes = _periods(rows, by)
    members = (np.flatnonzero((codes == k) & (weights > 0)) for k in range(len(names)))
    return [
        Batch(name, positions, design.take(positions), is_unknown)
        for name, positions in zip(names, members, strict=True)
        if len(positions)
    ]


def exposures(context: Context, rows: Table) -> np.ndarray | None:
    """Those of the new rows, if they have the column that holds those of `data`."""
    name = context.exposure_column
    if name is None or not (name in rows.extra or name in rows.schema.names):
        return None
    column = rows.column(name, "exposure")[1]
    return read_exposure(column, column, None)


def _column_like(
    context: Context,
    rows: Table,
    vector: np.ndarray,
    matches: Callable[[pd.Series, np.ndarray], bool],
) -> str | None:
    """The extra column, of both `data` and `rows`, that an argument's values came from."""
    for name, column in context.data.extra.items():
        parts = slice(_SCREENED_ROWS), slice(None)
        if name in rows.extra and all(matches(column.iloc[part], vector[part]) for part in parts):
            return name
    return None


def _are_equal(column: pd.Series, sizes: np.ndarray) -> bool:
    return column.dtype.kind in "iuf" and np.array_equal(column, sizes)


def _group_alike(column: pd.Series, clusters: np.ndarray) -> bool:
    return np.array_equal(pd.factorize(column.astype(str))[0], pd.factorize(clusters)[0])


def _periods(rows: Table, by: object) -> tuple[list[str], np.ndarray]:
    """Their names in order, and each row's position among them."""
    if by is None:
        return ["all"], np.zeros(len(rows), int)
    if not isinstance(by, str):
        raise InputError(f"by is a {type(by).__name__}. Pass the name of a column of rows.")
    if by not in rows.extra and rows.schema.find(by) is None and by not in rows.schema.formulas:
        raise InputError(
            f"by names {by!r}, which is not a column of rows. Besides the features it has "
            f"{listing(map(repr, rows.extra)) or 'none'}."
        )
    feature, values = rows.column(by, "by")
    distinct, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
    if feature.kind == "date" and len(distinct) > _FEW_DATES:
        places, names = pd.factorize(_calendar_periods(feature, distinct))
        return names.tolist(), places[codes]
    if len(distinct) > _MOST_PERIODS:
        raise InputError(
            f"by names {by!r}, which has {len(distinct):,} values, and the limit is "
            f"{_MOST_PERIODS} periods. Pass a column of dates, or of months or the like."
        )
    is_whole = feature.kind == "number" and not (distinct % 1 > 0).any()
    names = [  # 202403, and not 202,403
        feature.worded(value, f"{value:.0f}" if is_whole and np.isfinite(value) else None)
        for value in distinct
    ]
    if feature.is_categorical and not feature.is_ordered and not names[0][:1].isdigit():
        order = np.argsort(firsts)  # the alphabet is no order for the names of months
        return [names[k] for k in order], np.argsort(order)[codes]
    return names, codes


def _calendar_periods(feature: Feature, dates: np.ndarray) -> np.ndarray:
    """Each one's month; or its day if they span a month at most, or its year if very many."""
    moments = pd.to_datetime(dates, unit="us", utc=True).tz_convert(feature.zone or "UTC")
    n_days = (moments.max() - moments.min()).days
    unit = "D" if n_days < 31 else "M" if n_days < 30 * _MOST_PERIODS else "Y"
    starts = moments.tz_localize(None).to_numpy().astype(f"datetime64[{unit}]")
    return np.where(np.isnan(dates), MISSING, starts.astype(str))
