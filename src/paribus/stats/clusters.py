"""Finding rows that are not independent: exact copies, and clusters that the residuals show.

Clusters are numbers from 0, one for each row. A model's own flaw also makes residuals alike, but
as much for nearby values as for equal ones. So each test here is a contrast between the two.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_MANY_OUTCOMES, _MANY_ROWS = 20, 100
_BEYOND_CHANCE = 5
_LEAST_CLUSTERS = 25
_LEAST_Z, _LEAST_EFFECT = 4.5, 0.1  # the second is the rise in a mean's variance
_SCREENED_ROWS = 30_000
_LONGEST_RUN = 64
_BLOCK_RUNS = 5  # a block is this many runs long, so that its ends cut few of them


class Finding(NamedTuple):
    z: float
    clusters: np.ndarray


def fingerprints(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A 64-bit hash for each row, which is equal for equal rows."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes


def copies(hashes: np.ndarray, outcomes: np.ndarray) -> np.ndarray | None:
    """Clusters of rows with equal features and an equal outcome.

    Such rows often share a class, or a common number like zero, by chance. They count as copies
    only where chance cannot explain it: equal features almost never differ in outcome, every kind
    of row comes a multiple of times, or the outcome is one that few other rows have.
    """
    if np.diff(np.sort(hashes)).all():
        return None
    cells, (codes, values) = pd.factorize(hashes)[0], pd.factorize(outcomes)
    kind, kinds = pd.factorize(cells * len(values) + codes)
    shuffled = cells * len(values) + np.random.default_rng(0).permutation(codes)
    n_cells = int(cells.max()) + 1
    n_splits, n_chance_splits = len(kinds) - n_cells, len(pd.unique(shuffled)) - n_cells
    if n_cells >= _MANY_ROWS and n_splits + 1 <= n_chance_splits / 10:
        return kind
    if len(kinds) >= _LEAST_CLUSTERS and (times := np.gcd.reduce(np.bincount(kind))) > 1:
        return np.argsort(np.argsort(kind, kind="stable")) // times
    if len(values) <= _MANY_OUTCOMES:
        return None
    is_rare = np.bincount(kinds % len(values)) <= max(1, len(kinds) / 100)
    is_rare_by_chance = is_rare[shuffled % len(values)]
    n_repeats = np.count_nonzero(is_rare[codes]) - len(pd.unique(kind[is_rare[codes]]))
    n_chance = np.count_nonzero(is_rare_by_chance) - len(pd.unique(shuffled[is_rare_by_chance]))
    if n_repeats < _BEYOND_CHANCE * n_chance:  # as rounded wages do, among few kinds of row
        return None
    return joined(np.where(is_rare[codes], kind, len(kinds) + np.arange(len(kind))))


def joined(*groupings: np.ndarray | None) -> np.ndarray | None:
    """The smallest clusters that keep every grouping's own whole, or None if no two rows join."""
    given = [grouping for grouping in groupings if grouping is not None]
    if not given:
        return None
    clusters = given[0]
    for other in given[1:]:
        size = int(clusters.max() + other.max()) + 2
        links = coo_array((np.ones(len(other)), (clusters, size - 1 - other)), (size, size))
        clusters = connected_components(links, directed=False)[1][clusters]
    clusters, distinct = pd.factorize(clusters)
    return clusters if len(distinct) < len(clusters) else None


def intraclass_correlation(residuals: np.ndarray, clusters: np.ndarray) -> float:
    """The mean product of two residuals of one cluster, over their mean square."""
    sizes, squares = np.bincount(clusters), np.bincount(clusters, residuals**2)
    products = np.bincount(clusters, residuals) ** 2 - squares
    return float(np.clip(products.sum() / ((sizes - 1) @ squares or 1), 0, 1))


def within_values(
    residuals: np.ndarray, column: np.ndarray, *, may_be_id: bool = False
) -> Finding | None:
    """Clusters of the rows that share a value, if their residuals are alike.

    A large table is screened on some of its rows first.
    """
    if may_be_id and (np.diff(column) >= 0).all():
        # Ids that follow the table's order say nothing by being close, whatever it was sorted by.
        codes = pd.factorize(column)[0]
        column = np.random.default_rng(0).permutation(codes.max() + 1)[codes] * 1.0
    if len(column) > _SCREENED_ROWS:
        some = _screened(len(column))
        if _within_values(residuals[some], column[some], _LEAST_Z / 2, 0) is None:
            return None
    return _within_values(residuals, column, _LEAST_Z, _LEAST_EFFECT)


@lru_cache(1)
def _screened(n_rows: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(n_rows, _SCREENED_ROWS, replace=False))


def along_order(residuals: np.ndarray) -> Finding | None:
    """Blocks of consecutive rows, if residuals are alike in short runs; or every n-th row, as in
    a panel that is sorted by date."""
    n_rows = len(residuals)
    longest = min(_LONGEST_RUN, n_rows // _LEAST_CLUSTERS)
    if longest < 2:
        return None
    lags = _autocorrelations(residuals[: 10 * _SCREENED_ROWS])
    error = min(n_rows, 10 * _SCREENED_ROWS) ** -0.5
    excess = lags[: longest + 1] - lags[longest : 2 * longest].mean()
    # A flaw along a sorted column fades slowly, and at first no faster than later.
    trend = max(0, lags[longest : 2 * longest].mean() - lags[2 * longest : 3 * longest].mean())
    if (alike := excess[1] - 2 * trend) > max(_LEAST_Z * error, _LEAST_EFFECT / 2):
        run = 1 + 2 * excess[1:].clip(0)[: np.argmax(excess < error)].sum() / excess[1]
        length = int(np.clip(_BLOCK_RUNS * run, 2, n_rows // _LEAST_CLUSTERS))
        return Finding(alike / error, np.arange(n_rows) // length)
    peaks = lags[1:-1] - np.maximum(lags[:-2], lags[2:])
    period = _LEAST_CLUSTERS + int(peaks[_LEAST_CLUSTERS - 1 :].argmax())
    if peaks[period - 1] < 2 * _LEAST_Z * error:
        return None
    # The highest peak may be at a multiple of the period.
    divides = period % np.arange(1, len(peaks) + 1) == 0
    period = 1 + int(np.argmax(divides & (peaks > peaks[period - 1] / 2)))
    return _within_values(residuals, np.arange(n_rows) % period * 1.0, _LEAST_Z, _LEAST_EFFECT)


def _autocorrelations(residuals: np.ndarray) -> np.ndarray:
    """At each lag up to just past half of the rows."""
    size = 1 << (2 * len(residuals) - 1).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(residuals, size)) ** 2)[: len(residuals) // 2 + 2]
    return products / (products[0] or 1)


def _within_values(
    residuals: np.ndarray, column: np.ndarray, least_z: float, least_effect: float
) -> Finding | None:
    n_distinct = np.count_nonzero(np.diff(np.sort(column[np.isfinite(column)]))) + 1
    if not _LEAST_CLUSTERS <= n_distinct <= len(column) - _LEAST_CLUSTERS:
        return None
    codes = pd.factorize(column, sort=True)[0] + 1
    sizes = np.bincount(codes)
    # Missing, and a value as common as a default amount of zero, tie nothing together.
    is_cluster = sizes <= max(2 * _LEAST_CLUSTERS, len(column) / _LEAST_CLUSTERS * 2)
    is_cluster[0] = False
    if np.count_nonzero(is_cluster & (sizes > 1)) < _LEAST_CLUSTERS:
        return None
    totals, squares = (np.bincount(codes, r)[is_cluster] for r in (residuals, residuals**2))
    counts = sizes[is_cluster]
    means = totals / counts
    nearby = np.convolve(means, [0.5, 0, 0.5], "same")
    nearby[[0, -1]] *= 2
    # What each cluster's pairs have in common, less what they share with the next values' rows.
    excess = totals**2 - squares - (counts - 1) * totals * nearby
    z = excess.sum() / (np.sqrt(excess @ excess - excess.sum() ** 2 / len(excess)) or np.inf)
    z_if_independent = excess.sum() / (np.mean(residuals**2) * np.sqrt(3 * counts @ (counts - 1)))
    if z < least_z * 2 / 3 or z_if_independent < least_z:
        return None
    if excess.sum() < least_effect * (residuals @ residuals):
        return None
    alone = len(sizes) + np.arange(len(codes))
    return Finding(z_if_independent, np.where(is_cluster[codes], codes, alone))
