"""Cutting a column into groups of about equal size, or into bins with round edges."""

import numpy as np

_BINS = 20


def grouped(
    column: np.ndarray, is_categorical: bool, n_parts: int, most_levels: int, least_rows: int = 10
) -> np.ndarray:
    """Each row's quantile group, or its level. Missing is a group, and rare levels share one."""
    is_missing = np.isnan(column)
    if is_categorical:
        codes = np.where(is_missing, 0, column + 1).astype(np.intp)
        counts = np.bincount(codes)
        places = np.argsort(np.argsort(-counts, kind="stable"))
        groups = np.minimum(places, min(int(np.sum(counts >= least_rows)), most_levels))[codes]
    else:
        known = np.sort(column[~is_missing])
        cuts = known[np.arange(1, n_parts) * len(known) // n_parts] if len(known) else known
        values, repeats = np.unique(cuts, return_counts=True)
        groups = np.zeros(len(column), dtype=np.uint8)
        for value, count in zip(values, repeats, strict=True):
            groups += column > value
            if count > 1 or value == known[-1]:  # so common that it makes a group of its own
                groups += column >= value
        groups[is_missing] = 2 * n_parts
        groups = (np.cumsum(np.bincount(groups) > 0) - 1)[groups]
    return groups.astype(np.min_scalar_type(groups.max()))


def round_edges(low: float, high: float) -> np.ndarray:
    """About twenty bins with round edges. Each holds its right edge, and no value is left out."""
    wanted = max(high - low, 1e-6 * max(abs(low), abs(high))) / _BINS or 1.0
    power = int(np.floor(np.log10(wanted)))
    step = min((1, 2, 5, 10), key=lambda unit: abs(np.log(unit * 10.0**power / wanted)))
    first, last = np.floor(np.array([low, high]) / (step * 10.0**power))
    edges = np.round(np.arange(first - 1, last + 3) * step * 10.0**power, -power)
    return edges[np.searchsorted(edges, low) - 1 : np.searchsorted(edges, high) + 1]


def bin_of(residuals: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.searchsorted(edges, residuals) - 1
