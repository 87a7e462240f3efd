"""The least change in one feature that matters to a row's prediction, and that is realistic."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.data.feature import Feature
from paribus.profiles.ice import Profiles
from paribus.quantity import Quantity
from paribus.stats.support import near_data

_MATTERS = 0.5  # of the most that the feature can realistically do
_MOST_TRIED = 12
_TAIL = 0.02  # of the rows, at either end


@dataclass(frozen=True)
class NearestChange:
    """`feature` is None if no realistic value of any feature moves the prediction."""

    quantity: Quantity
    now: float
    feature: Feature | None = None
    current: float = np.nan
    value: float = np.nan
    prediction: float = np.nan

    @property
    def crosses_cutoff(self) -> bool:
        cutoff = self.quantity.cutoff
        if self.feature is None or cutoff is None:
            return False
        return (self.prediction >= cutoff) != (self.now >= cutoff)

    @property
    def sentence(self) -> str:
        if self.feature is None:
            towards = "" if self.quantity.cutoff is None else " towards the cut-off"
            return f"No realistic change in one feature moves it{towards}."
        after, _ = self.quantity.texts([self.prediction, self.now])
        value, current = map(self.feature.worded, (self.value, self.current))
        change = f"If {self.feature.label} were {value} instead of {current}, it would be {after}"
        if self.quantity.cutoff is None:
            return f"{change}."
        if self.crosses_cutoff:
            return f"{change}, {self.quantity.side(self.prediction)}."
        return f"No realistic change in one feature was found to cross the cut-off. {change}."


def nearest_change(
    profiles: Profiles,
    order: Sequence[int],
    row: np.ndarray,
    sample: np.ndarray,
    quantity: Quantity,
) -> NearestChange:
    """For the first row and its likeliest class. Of the grids in `order`, the first that crosses
    the cut-off, or else the first that moves the prediction."""
    output = int(profiles.at_anchors[0, 0].argmax())
    now, starts = float(profiles.at_anchors[0, 0, output]), profiles.starts
    is_near = near_data(sample, np.array([feature.is_categorical for feature in profiles.schema]))
    curves = {g: profiles.along[0, starts[g] : starts[g + 1], output] for g in order}
    cutoff = np.inf if quantity.cutoff is None else quantity.cutoff
    crossings = {g: (curve >= cutoff) != (now >= cutoff) for g, curve in curves.items()}
    attempts = [(g, True) for g in order if crossings[g].any()][:_MOST_TRIED]
    for g, must_cross in [*attempts, *((g, False) for g in order[:_MOST_TRIED])]:
        grid = profiles.grids[g]
        feature, current = profiles.schema[grid.feature], row[grid.feature]
        is_tail = (grid.quantiles < _TAIL) | (np.append(0, grid.quantiles[:-1]) > 1 - _TAIL)
        is_real = is_near(row[None], grid.feature, grid.values[None])[0] & ~is_tail
        is_real = (is_real | grid.is_given) & ~np.isnan(grid.values)
        gains = abs(curves[g] - now) * is_real
        if quantity.cutoff is not None:  # a change away from the cut-off decides nothing
            gains *= (curves[g] < now) == (now >= cutoff)
        matters = crossings[g] if must_cross else gains >= _MATTERS * gains.max()
        if not (matters := matters & (gains > 1e-9 * abs(now))).any():
            continue
        if feature.is_categorical or not np.isfinite(current):
            distances = -grid.shares(grid.values[None], profiles.schema)[0]
        else:
            distances = abs(grid.values - current)
        best = np.flatnonzero(matters)[distances[matters].argmin()]
        return NearestChange(quantity, now, feature, current, grid.values[best], curves[g][best])
    return NearestChange(quantity, now)
