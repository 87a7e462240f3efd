"""Both kinds of Gower distance as one formula: the sum over axes of `min(|a - b|, cap)`.

A number is an axis with no cap. A category is an axis whose levels lie a cap or more apart.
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
    weight: float
    stretch: float
    center: float = 0.0
    cap: float = np.inf
    missing: float = np.nan
    least: float = 0.0  # these two stand in for the infinities
    greatest: float = 0.0


def gower_axes(data: Table, weights: np.ndarray) -> list[Axis]:
    """Gower's own distance: differences over the range, and a missing value has no coordinate."""
    ends = {j: finite_range(data.values[:, j]) for j in np.flatnonzero(weights).tolist()}
    varied = {j: (low, high) for j, (low, high) in ends.items() if high > low}
    total = weights[list(varied)].sum()
    axes = []
    for j, (low, high) in varied.items():
        weight = weights[j] / total
        if data.schema[j].is_categorical:
            axes.append(Axis(j, weight, stretch=2 * weight, cap=weight))
        else:
            axes.append(Axis(j, weight, weight / (high - low), low, least=low, greatest=high))
    return axes


def weighted_axes(data: Table, weights: np.ndarray) -> list[Axis]:
    """Differences over the typical difference, with missing as a value of its own.

    A missing number sits at the median, and one step away along an axis of its own.
    """
    axes = []
    for j, weight in enumerate((weights / weights.sum()).tolist()):
        column = data.values[:, j]
        is_missing = np.isnan(column)
        if data.schema[j].is_categorical:
            if step := _mismatch_step(np.where(is_missing, 0, column + 1), weight):
                axes.append(Axis(j, weight, stretch=2 * step, cap=step, missing=-2 * step))
            continue
        known = np.sort(column[np.isfinite(column)])
        if len(known) and known[-1] > known[0]:
            stretch, median = weight / _typical_difference(known), known[len(known) // 2]
            axes.append(
                Axis(j, weight, stretch, median, missing=0, least=known[0], greatest=known[-1])
            )
        if step := _mismatch_step(is_missing, weight):
            axes.append(Axis(j, weight, stretch=0, missing=step))
    return axes


def finite_range(column: np.ndarray) -> tuple[float, float]:
    """The least and greatest finite values, or infinities the wrong way round if there is none."""
    low, high = column.min(), column.max()
    if not np.isfinite([low, high]).all():
        known = column[np.isfinite(column)]
        low, high = known.min(initial=np.inf), known.max(initial=-np.inf)
    return float(low), float(high)


def _mismatch_step(codes: np.ndarray, weight: float) -> float:
    """The weight over the chance that two rows differ, or zero if none do."""
    chance = 1 - np.sum((np.bincount(codes.astype(np.intp)) / len(codes)) ** 2)
    return weight / max(chance, _LEAST_TYPICAL_MISMATCH) if chance > 0 else 0.0


def _typical_difference(ordered: np.ndarray) -> float:
    """The mean gap between two values, after pulling in the most extreme at each end."""
    n = len(ordered)
    n_trimmed = max(1, int(n * _TRIMMED_SHARE))
    kept = np.clip(ordered, ordered[n_trimmed], ordered[-1 - n_trimmed])
    gaps = np.diff(kept if kept[-1] > kept[0] else ordered)
    below = np.arange(1, n) / n
    return float(2 * np.sum(gaps * below * (1 - below)))
