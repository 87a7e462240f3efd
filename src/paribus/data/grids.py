"""The values that a profile tries for one feature. Each grid is sorted and distinct."""

import numpy as np

from paribus.data.distribution import Distribution
from paribus.data.feature import Feature

MAX_LEVELS = 256


def quantile_grid(feature: Feature, distribution: Distribution, resolution: int) -> np.ndarray:
    if feature.is_categorical:
        return level_grid(distribution, resolution)
    if not distribution.has_more_than(resolution):
        return distribution.distinct()
    return _grid(feature, typical_values(feature, distribution, np.linspace(0, 1, resolution)))


def typical_values(feature: Feature, distribution: Distribution, shares: np.ndarray) -> np.ndarray:
    """Quantiles that the feature can take."""
    if distribution.has_few_values:
        return distribution.values_at(shares)
    return feature.rounded(distribution.quantiles(shares))


def uniform_grid(feature: Feature, distribution: Distribution, resolution: int) -> np.ndarray:
    """Evenly spaced, as far as the column's type allows."""
    if feature.is_categorical or not len(distribution.values):
        return quantile_grid(feature, distribution, resolution)
    even = np.linspace(distribution.values[0], distribution.values[-1], resolution)
    if _is_encoded(distribution):
        return (
            _occurring(distribution, even)
            if distribution.has_more_than(resolution)
            else distribution.distinct()
        )
    is_discrete = feature.is_integer or feature.kind == "date"
    return _grid(feature, feature.rounded(even) if is_discrete else feature.stored(even))


def step_grid(feature: Feature, distribution: Distribution, steps: np.ndarray) -> np.ndarray:
    """The ends of the data's range, and the first value of each step between them."""
    if not len(distribution.values):
        return distribution.values
    low, high = distribution.values[[0, -1]]
    steps = feature.rounded_up(steps)
    grid = np.unique([low, *steps[(steps > low) & (steps < high)], high])
    return _occurring(distribution, grid) if _is_encoded(distribution) else grid


def level_grid(distribution: Distribution, resolution: int) -> np.ndarray:
    """The levels found in the data, missing last. Of very many, only the most common."""
    codes = distribution.distinct()
    if distribution.missing_share:
        codes = np.append(codes, np.nan)
    by_share = np.argsort(-distribution.level_shares(codes), kind="stable")
    return np.sort(codes[by_share[: max(resolution, MAX_LEVELS)]])


def _grid(feature: Feature, values: np.ndarray) -> np.ndarray:
    """A code for missing may lie among the real values."""
    return np.setdiff1d(values, feature.missing_codes)


def _is_encoded(distribution: Distribution) -> bool:
    """Whether a value between those that occur means nothing. One between two counts may."""
    distinct = distribution.distinct() if distribution.has_few_values else ()
    return 0 < len(distinct) <= 2 or (len(distinct) > 2 and not distribution.is_whole)


def _occurring(distribution: Distribution, values: np.ndarray) -> np.ndarray:
    """The first value of the data at or above each."""
    return np.unique(distribution.values[distribution.values.searchsorted(values)])
