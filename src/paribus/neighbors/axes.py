"""Both kinds of Gower distance as one formula: a weighted mean of `min(|a - b|, cap)` over axes.

A number is an axis with no cap. A category is an axis whose levels lie more than a cap apart.
"""

from typing import NamedTuple

import numpy as np

from paribus.data.table import Table

# Without a limit, a level that one row in a thousand has would outweigh every other feature.
_LEAST_TYPICAL_MISMATCH = 0.2
_TRIMMED_SHARE = 0.01


class Axis(NamedTuple):
    """A row's coordinate is `(value - center) * stretch`, or `missing` if it has no value."""

    feature: int
    stretch: float
    center: float = 0.0
    cap: float = np.inf
    missing: float = np.nan
    least: float = 0.0  # these two stand in for the infinities
    greatest: float = 0.0


def gower_axes(data: Table, features: list[int]) -> list[Axis]:
    """Gower's own: differences over the range, and a missing value has no coordinate."""
    axes = []
    for j in features:
        low, high = _finite_range(data.values[:, j])
        if high > low and data.schema[j].is_categorical:
            axes.append(Axis(j, stretch=2, cap=1))
        elif high > low:
            axes.append(Axis(j, 1 / (high - low), low, least=low, greatest=high))
    return axes


def typical_axes(data: Table) -> list[Axis]:
    """Differences over the typical difference, with missing as a value of its own.

    A missing number sits at the median, and one step away along an axis of its own.
    """
    axes = []
    for j, column in enumerate(data.values.T):
        is_missing = np.isnan(column)
        if data.schema[j].is_categorical:
            if step := _mismatch_step(np.where(is_missing, 0, column + 1)):
                axes.append(Axis(j, stretch=2 * step, cap=step, missing=-2 * step))
            continue
        known = np.sort(column[np.isfinite(column)])
        if len(known) and known[-1] > known[0]:
            stretch, median = 1 / _typical_difference(known), known[len(known) // 2]
            axes.append(Axis(j, stretch, median, missing=0, least=known[0], greatest=known[-1]))
        if is_missing.any() and (step := _mismatch_step(is_missing)):
            axes.append(Axis(j, stretch=0, missing=step))
    return axes


def _finite_range(column: np.ndarray) -> tuple[float, float]:
    """The least and greatest finite values, or infinities the wrong way round if there is none."""
    low, high = column.min(), column.max()
    if not np.isfinite([low, high]).all():
        known = column[np.isfinite(column)]
        low, high = known.min(initial=np.inf), known.max(initial=-np.inf)
    return float(low), float(high)


def _mismatch_step(codes: np.ndarray) -> float:
    """One over the chance that two rows differ, or zero if none do."""
    chance = 1 - np.sum((np.bincount(codes.astype(np.intp)) / len(codes)) ** 2)
    return 1 / max(chance, _LEAST_TYPICAL_MISMATCH) if chance > 0 else 0.0


def _typical_difference(ordered: np.ndarray) -> float:
    """The mean gap between two values, after pulling in the most extreme at each end."""
    n = len(ordered)
    n_trimmed = max(1, int(n * _TRIMMED_SHARE))
    kept = np.clip(ordered, ordered[n_trimmed], ordered[-1 - n_trimmed])
    gaps = np.diff(kept if kept[-1] > kept[0] else ordered)
    below = np.arange(1, n) / n
    return float(2 * np.sum(gaps * below * (1 - below)))
