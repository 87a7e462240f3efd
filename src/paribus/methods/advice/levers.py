"""The values that one feature may be advised to take, and what each costs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.data.distribution import Distribution
from paribus.data.feature import Feature
from paribus.data.grids import level_grid
from paribus.methods.advice.limits import Limits, has_order
from paribus.methods.advice.rounding import multiples, round_units, roundest

_MOST_LEVELS = 5000
_FEW_VALUES = 100
_FEW_SETTINGS = 10  # a number with so few values, each on as many rows, takes no others
_COST_RATIO = 1.03  # from one candidate to the next, which bounds what rounding can cost
_COSTS = np.append(np.arange(1, 33) / 1000, 0.033 * _COST_RATIO ** np.arange(116))
_EVEN_CUTS = np.linspace(0, 1, 33)
_MOST_UNITS = 1000  # or up to ten times as many, as a unit is a power of ten
_QUARTILES = np.array([0.25, 0.75])


@dataclass(frozen=True, eq=False)
class Lever:
    """A feature that may change, for one row."""

    position: int
    feature: Feature
    distribution: Distribution
    current: float
    limits: Limits

    @property
    def has_distance(self) -> bool:
        """Whether some values are further from the row's than others."""
        return has_order(self.feature) and not np.isnan(self.current)

    @cached_property
    def is_continuous(self) -> bool:
        """Whether there may be values between two candidates."""
        if self.feature.is_categorical or self.limits.allowed is not None:
            return False
        values = self.distribution.values
        has_many_rows = len(values) >= _FEW_SETTINGS**2
        return not has_many_rows or self.distribution.has_more_than(_FEW_SETTINGS)

    @property
    def has_gaps(self) -> bool:
        """Whether this is an amount with more values than candidates."""
        low, high = self.limits.within(self.distribution)
        is_long = high - low > _FEW_VALUES * self.feature.step
        is_amount = self.feature.kind == "number" and self.has_distance
        return is_amount and is_long and self.is_continuous

    @property
    def span(self) -> float:
        return float(self.distribution.values[-1] - self.distribution.values[0]) or 1.0

    def costs(self, values: np.ndarray) -> np.ndarray:
        """The change in the share of the data at or below the value, or 1 without an order."""
        if not self.has_distance:
            return np.ones(len(values))
        shares = self.distribution.share_up_to(np.append(values, self.current))
        return np.abs(shares[:-1] - shares[-1])

    def tails(self, values: np.ndarray) -> np.ndarray:
        """The share of the data at or beyond each value, as seen from the row's own."""
        if not self.has_distance:
            return np.ones(len(values))
        is_down = values < self.current
        shares = self.distribution.share_up_to(
            np.where(is_down, values, np.nextafter(values, -np.inf))
        )
        return np.where(is_down, shares, 1 - shares)

    def candidates(self, steps: np.ndarray | None) -> np.ndarray:
        """Sorted values to try. With a tree model's `steps`, the cheapest on every step."""
        if not len(self.distribution.values):
            return np.empty(0)
        low, high = self.limits.within(self.distribution)
        if self.limits.allowed is not None:
            values = self.limits.allowed
        elif self.feature.is_categorical:
            values = level_grid(self.distribution, _MOST_LEVELS)
            values = values[values != self.feature.codes.get(None, -1)]  # a kind of missing
        elif low >= high:
            values = np.array([low])
        elif steps is None and not self.is_continuous:
            values = self.distribution.distinct()
        elif self.feature.step and high - low <= _FEW_VALUES * self.feature.step:
            first, last = np.round(self.feature.in_steps(np.array([low, high])))
            values = self.feature.at_steps(np.arange(first, last + 1))
        else:
            values = self._ladder(low, high) if steps is None else self._on_steps(steps, low, high)
        return self._permitted(values)

    def between(self, start: float, end: float) -> np.ndarray:
        """Finer and less round values, for a goal that falls between two candidates."""
        cuts = start + (end - start) * _EVEN_CUTS
        units = round_units(self.feature, (cuts[1] - cuts[0]) or 1.0)
        return self._permitted(roundest(self.feature, cuts[:-1], cuts[1:], units))

    def round_values_under(self, cost: float) -> np.ndarray:
        """Every round value that costs less, the roundest first."""
        distribution = self.distribution
        start = distribution.share_up_to(np.array([self.current]))
        reach = np.clip(start + np.array([-1, 1]) * (cost + 1 / distribution.total), 0, 1)
        low, high = np.clip(distribution.quantiles(reach), *self.limits.within(distribution))
        units = round_units(self.feature, max(self._precision, (high - low) / _MOST_UNITS))
        values = np.concatenate([_every(unit, low, high) for unit in units])
        values = self.feature.stored(values)
        values = values[np.sort(np.unique(values, return_index=True)[1])]
        return values[np.isin(values, self._permitted(values)) & (self.costs(values) < cost)]

    @cached_property
    def _precision(self) -> float:
        """How finely a value may be given and still count as round."""
        low, high = self.limits.within(self.distribution)
        spread = np.diff(self.distribution.quantiles(_QUARTILES))[0] or np.inf
        return float(min(spread, high - low) / 200)

    def _permitted(self, values: np.ndarray) -> np.ndarray:
        low, high = self.limits.within(self.distribution)
        values = self.feature.stored(values)
        is_whole = self.feature.rounded(values) == values
        return np.unique(
            values[is_whole & (values >= low) & (values <= high) & (values != self.current)]
        )

    def _ladder(self, low: float, high: float) -> np.ndarray:
        """Cut the range into cells of rising cost, and take the roundest value of each."""
        distribution, units = self.distribution, round_units(self.feature, self._precision)
        if self.has_distance:
            start = distribution.share_up_to(np.array([self.current]))
            shares = np.append(start - _COSTS, start + _COSTS)
        else:
            shares = _EVEN_CUTS
        # No cell is narrower than the gap between two rows, so a small table gives rounder values.
        shares = np.round(shares[(shares >= 0) & (shares <= 1)] * distribution.total)
        cuts = distribution.quantiles(shares / distribution.total)
        cuts = np.unique(np.append(cuts[(cuts > low) & (cuts < high)], (low, high)))
        even = low + (high - low) * _EVEN_CUTS
        starts, ends = np.append(cuts[:-1], even[:-1]), np.append(cuts[1:], even[1:])
        # The ends of the data's range are some other row's values, so they are rounded too.
        limits = np.array([low, high])
        inmost = roundest(self.feature, limits, limits[::-1], units[-1:])
        given = (self.limits.low, self.limits.high)
        return np.concatenate([roundest(self.feature, starts, ends, units), inmost, given])

    def _on_steps(self, steps: np.ndarray, low: float, high: float) -> np.ndarray:
        """The near end of each step, rounded only as far as costs nothing and stays on it."""
        steps = steps[(steps > low) & (steps <= high)]
        first = self.feature.rounded_up(np.append(low, steps))
        last = np.append(self._just_below(steps), high)
        first, last = first[first <= last], last[first <= last]
        data = np.append(self.distribution.values, np.inf)
        is_up = first > self.current
        near = np.where(is_up, first, last)
        after = np.searchsorted(data, near, side="right")
        far = np.where(
            is_up,
            np.minimum(last, self._just_below(data[after])),
            np.maximum(first, data[after - 1]) if self.has_distance else first,
        )
        units = round_units(self.feature, (high - low) * 1e-9)
        rounded = roundest(self.feature, near, far, units)
        return np.where(np.isnan(rounded), near, rounded)

    def _just_below(self, values: np.ndarray) -> np.ndarray:
        feature, kind = self.feature, self.feature.precision
        if feature.step or feature.kind == "date":
            return feature.at_steps(np.round(feature.in_steps(feature.rounded_up(values))) - 1)
        return np.nextafter(values.astype(kind), kind(-np.inf)).astype(float)


def _every(step: float, low: float, high: float) -> np.ndarray:
    return multiples(np.arange(np.ceil(low / step), np.floor(high / step) + 1), np.array(step))
