"""The values that a profile tries for one feature. Each grid is sorted and distinct."""

import numpy as np

from paribus.data.distribution import Distribution
from paribus.data.feature import DAY, SECOND, Feature
from paribus.data.libraries import as_dates

MAX_LEVELS = 256


def quantile_grid(feature: Feature, distribution: Distribution, resolution: int) -> np.ndarray:
    if feature.is_categorical:
        return level_grid(distribution, resolution)
    if not distribution.has_more_than(resolution):
        return distribution.distinct()
    quantiles = distribution.quantiles(np.linspace(0, 1, resolution))
    return np.unique(_rounded(feature, distribution, quantiles))


def uniform_grid(feature: Feature, distribution: Distribution, resolution: int) -> np.ndarray:
    """Evenly spaced, as far as the column's type allows."""
    if feature.is_categorical or not len(distribution.values):
        return quantile_grid(feature, distribution, resolution)
    even = np.linspace(distribution.values[0], distribution.values[-1], resolution)
    is_discrete = feature.is_integer or feature.kind == "date"
    return np.unique(_rounded(feature, distribution, even) if is_discrete else feature.stored(even))


def step_grid(feature: Feature, distribution: Distribution, steps: np.ndarray) -> np.ndarray:
    """The ends of the data's range, and the first value of each step between them."""
    if not len(distribution.values):
        return distribution.values
    low, high = distribution.values[[0, -1]]
    if feature.step:
        steps = np.ceil(steps / feature.step) * feature.step
    return np.unique([low, *steps[(steps > low) & (steps < high)], high])


def level_grid(distribution: Distribution, resolution: int) -> np.ndarray:
    """The levels found in the data, missing last. Of very many, only the most common."""
    codes = distribution.distinct()
    if distribution.missing_share:
        codes = np.append(codes, np.nan)
    by_share = np.argsort(-distribution.level_shares(codes), kind="stable")
    return np.sort(codes[by_share[: max(resolution, MAX_LEVELS)]])


def _rounded(feature: Feature, distribution: Distribution, values: np.ndarray) -> np.ndarray:
    """Midnights in a time zone are whole days too, though not multiples of a day since 1970."""
    if feature.zone is None or feature.step != SECOND:
        return feature.rounded(values)
    import pandas as pd

    def on_the_clock(moments: np.ndarray) -> "pd.DatetimeIndex":
        local = pd.DatetimeIndex(as_dates(moments), tz="UTC").tz_convert(feature.zone)
        return local.tz_localize(None)

    for some in (distribution.values[:99], distribution.values):
        if (on_the_clock(some).asi8 % int(DAY)).any():
            return feature.rounded(values)
    days, is_first = on_the_clock(values).round("D"), np.ones(len(values), bool)
    starts = days.tz_localize(feature.zone, ambiguous=is_first, nonexistent="shift_forward")
    return starts.asi8.astype(float)
