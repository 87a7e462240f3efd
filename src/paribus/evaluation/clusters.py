"""Which rows of `data` are not independent: as the user says, as copies, or as the table shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.table import Table
from paribus.stats import clusters as tests


class Tie(Enum):
    GIVEN = auto()
    COLUMN = auto()
    INDEX = auto()
    ORDER = auto()


@dataclass(frozen=True, eq=False)
class Clusters:
    codes: np.ndarray | None  # by row; None if all are independent
    n_copies: int = 0  # rows that repeat an earlier one
    tie: Tie | None = None  # what else joins rows
    column: str = ""


def clusters_of(context: Context, residuals: np.ndarray, rows: np.ndarray) -> Clusters:
    """From the standardized `residuals` of the `rows` that count. Folds keep their own."""
    if context.splits is not None:
        return clusters_before_fitting(context)
    return context.remember("clusters", lambda: _find(context, residuals, rows, in_levels=True))


def clusters_before_fitting(context: Context) -> Clusters:
    """From the outcomes, since a model that saw part of a cluster hides it from its residuals.

    Groups that the model knows by name are not tried: to hold each out would hide its real effect.
    """
    outcomes, rows = context.need_outcome("cv").values[:, 0], np.flatnonzero(context.weights)
    return context.remember("clusters", lambda: _find(context, outcomes[rows], rows, False))


def _find(context: Context, residuals: np.ndarray, rows: np.ndarray, in_levels: bool) -> Clusters:
    outcome, n_rows = context.need_outcome("clusters"), len(context.data)
    observed = outcome.values[:, 0] if outcome.class_positions is None else outcome.class_positions
    if context.clusters is not None:  # rows that the user tells apart are no copies
        return Clusters(tests.joined(context.clusters), 0, Tie.GIVEN)
    copies = tests.copies(tests.fingerprints(context.data.values.T), observed)
    n_copies = 0 if copies is None else n_rows - int(copies.max()) - 1
    if copies is not None:  # or they would be found again, in any column
        firsts = np.sort(np.unique(copies[rows], return_index=True)[1])
        residuals, rows = residuals[firsts], rows[firsts]
    residuals = _tamed(residuals)
    found = list(_findings(context, residuals, rows, in_levels)) if residuals.any() else []
    if not found:
        return Clusters(copies, n_copies)
    # The order gives only rough blocks, so a column that tells nearly as much is taken first.
    finding, tie, column = max(found, key=lambda one: one[0].z / (1 + (one[1] is Tie.ORDER)))
    codes = np.arange(n_rows) + finding.clusters.max() + 1
    codes[rows] = finding.clusters
    return Clusters(tests.joined(codes, copies), n_copies, tie, column)


def _findings(
    context: Context, residuals: np.ndarray, rows: np.ndarray, in_levels: bool
) -> Iterator[tuple[tests.Finding, Tie, str]]:
    some = slice(None) if len(rows) == len(context.data) else rows
    for tie, name, column in _candidates(context, in_levels):
        may_be_id = name not in context.data.schema.names
        finding = tests.within_values(residuals, column[some], may_be_id=may_be_id)
        if finding and (in_levels or not _is_known_by_name(context.data, column)):
            yield finding, tie, name
    if finding := tests.along_order(residuals):
        yield finding, Tie.ORDER, ""


def _candidates(context: Context, in_levels: bool) -> Iterator[tuple[Tie, str, np.ndarray]]:
    data, outcome = context.data, context.need_outcome("clusters")
    for name, series in data.extra.items():
        if name != outcome.name:
            yield Tie.COLUMN, name, _coded(series)
    if data.index is not None:
        index = pd.Index(data.index.tolist() if isinstance(data.index[0], tuple) else data.index)
        for level in range(index.nlevels):
            yield Tie.INDEX, "", _coded(index.get_level_values(level))
    for feature, column in zip(data.schema, data.values.T, strict=True):
        if in_levels or not feature.is_categorical:
            yield Tie.COLUMN, feature.name, column


def _is_known_by_name(data: Table, column: np.ndarray) -> bool:
    """Whether a feature is a code for these groups, such as a postcode.

    A customer, by contrast, shows in an exact amount or in several features that never change.
    """
    groups, fixed = pd.factorize(column, use_na_sentinel=False)[0], []
    n_groups = groups.max() + 1
    for feature, values in zip(data.schema, data.values.T, strict=True):
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        n_values, n_pairs = codes.max() + 1, len(pd.unique(codes * n_groups + groups))
        if feature.is_categorical and n_pairs == n_values:
            return True
        if n_pairs == n_groups and n_values > 1:
            fixed.append(n_values == n_groups and not np.nan_to_num(values % 1).any())
    return fixed == [True]


def _coded(values: pd.Series | pd.Index) -> np.ndarray:
    try:
        codes = pd.factorize(values, sort=values.dtype.kind in "iufM")[0]
    except (TypeError, NotImplementedError):  # lists and the like tie nothing together
        return np.zeros(len(values))
    return np.where(codes < 0, np.nan, codes)


def _tamed(residuals: np.ndarray) -> np.ndarray:
    """Centered, and without tails so long that a few rows would decide."""
    centered = residuals - residuals.mean()
    limit = np.quantile(np.abs(centered), 0.995)
    centered = centered.clip(-limit, limit)
    return centered - centered.mean()
