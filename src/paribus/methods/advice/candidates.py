"""The action set: the round values that each feature may be advised to take, and their costs.

An action gives one feature one new value. A plan is a few actions, each on another feature, and
turns the row into a counterfactual. Plans are integer arrays `(plans, slots)` of action numbers, in
which 0 is an empty slot.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.data.clocks import DAY, SECOND, from_clock, to_clock
from paribus.data.distribution import Distribution
from paribus.data.feature import Feature
from paribus.data.grids import level_grid
from paribus.engines.interface import Change
from paribus.methods.advice.request import Limits, has_order

_MOST_LEVELS = 5000
_FEW_VALUES = 100
_COST_RATIO = 1.03  # from one candidate to the next, which bounds what rounding can cost
_COSTS = np.append(np.arange(1, 33) / 1000, 0.033 * _COST_RATIO ** np.arange(116))
_EVEN_CUTS = np.linspace(0, 1, 33)
_MOST_UNITS = 1000  # or up to ten times as many, as a unit is a power of ten
_QUARTILES = np.array([0.25, 0.75])
_DATE_UNITS = np.array([DAY, 3600 * SECOND, 60 * SECOND, SECOND, 1.0])
_POWERS_OF_TEN = 12
# Of actions that pass the same rows of the data, the shortest comes first.
_TIE_BREAK = 1e-9


@dataclass(frozen=True, eq=False)
class FeatureDomain:
    """The values that one actionable feature of the row may take, and what each costs."""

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
        return not self.distribution.has_few_values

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

    def candidates(self, thresholds: np.ndarray | None) -> np.ndarray:
        """Sorted values to try. With trees' `thresholds`, the cheapest between every two."""
        if not len(self.distribution.values):
            return np.empty(0)
        low, high = self.limits.within(self.distribution)
        if self.limits.allowed is not None:
            values = self.limits.allowed
        elif self.feature.is_categorical:
            values = level_grid(self.distribution, _MOST_LEVELS)
            values = values[values != self.feature.codes.get(None, -1)]  # a kind of missing
        elif not self.is_continuous:
            values = self.distribution.distinct()
        elif low >= high:
            values = np.array([low])
        elif self.feature.step and high - low <= _FEW_VALUES * self.feature.step:
            first, last = np.round(self.feature.in_steps(np.array([low, high])))
            values = self.feature.at_steps(np.arange(first, last + 1))
        elif thresholds is None:
            values = self._by_rising_cost(low, high)
        else:
            values = self._at_thresholds(thresholds, low, high)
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
        values = self.feature.without_codes(self.feature.stored(values))
        is_whole = self.feature.rounded(values) == values
        return np.unique(
            values[is_whole & (values >= low) & (values <= high) & (values != self.current)]
        )

    def _by_rising_cost(self, low: float, high: float) -> np.ndarray:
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

    def _at_thresholds(self, thresholds: np.ndarray, low: float, high: float) -> np.ndarray:
        """The near end of each interval, rounded only as far as costs nothing and stays in it."""
        thresholds = thresholds[(thresholds > low) & (thresholds <= high)]
        first = self.feature.rounded_up(np.append(low, thresholds))
        last = np.append(self._just_below(thresholds), high)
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


def _every(unit: float, low: float, high: float) -> np.ndarray:
    return multiples(np.arange(np.ceil(low / unit), np.floor(high / unit) + 1), np.array(unit))


class ActionSet:
    """Every candidate action, by number. Action 0 changes nothing."""

    def __init__(self, domains: Sequence[FeatureDomain], candidates: Sequence[np.ndarray]) -> None:
        self.domains = domains
        self.domain = np.array([-1])  # for each action, a position in `domains`
        self.value = np.array([np.nan])
        self.cost = np.zeros(1)
        self.effort = np.zeros(1)  # the cost, with ties broken
        self.tail = np.ones(1)
        self.by_domain = [np.empty(0, dtype=int) for _ in domains]  # numbers, by rising value
        for k, values in enumerate(candidates):
            self.add(k, values)

    def __len__(self) -> int:
        return len(self.domain)

    def add(self, k: int, values: np.ndarray) -> None:
        domain, known = self.domains[k], self.by_domain[k]
        if len(known):
            values = np.setdiff1d(values, self.value[known])
        costs = domain.costs(values)
        lengths = np.fmin(np.abs(values - domain.current) / domain.span, 1)
        numbers = np.append(known, len(self) + np.arange(len(values)))
        self.domain = np.append(self.domain, np.full(len(values), k))
        self.value = np.append(self.value, values)
        self.cost = np.append(self.cost, costs)
        self.effort = np.append(self.effort, costs + _TIE_BREAK * (1 + lengths))
        self.tail = np.append(self.tail, domain.tails(values))
        self.by_domain[k] = numbers[np.argsort(self.value[numbers], kind="stable")]

    def of_each_domain(self) -> list[Change]:
        """Every action alone, feature by feature."""
        pairs = zip(self.domains, self.by_domain, strict=True)
        return [Change.of(domain.position, self.value[numbers]) for domain, numbers in pairs]

    def change(self, plans: np.ndarray) -> Change:
        """The plans as values for all the actionable features at once."""
        # Empty slots write to the spare last column.
        current = [*(domain.current for domain in self.domains), np.nan]
        values = np.tile(current, (len(plans), 1))
        values[np.arange(len(plans))[:, None], self.domain[plans]] = self.value[plans]
        return Change(tuple(domain.position for domain in self.domains), values[None, :, :-1])

    def rows(self, row: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """Whole copies of a row, one for each plan."""
        change = self.change(plans)
        rows = np.tile(row, (len(plans), 1))
        rows[:, change.features] = change.values[0]
        return rows

    def is_coherent(self, plans: np.ndarray) -> np.ndarray:
        """Whether each plan changes no feature twice."""
        domains = np.sort(self.domain[plans], axis=1)
        return ((domains[:, 1:] != domains[:, :-1]) | (domains[:, 1:] < 0)).all(axis=1)


def replaced(plans: np.ndarray, slot: int, numbers: np.ndarray) -> np.ndarray:
    """Each of the plans with each of these actions in one slot."""
    copies = np.repeat(plans, len(numbers), axis=0)
    copies[:, slot] = np.tile(numbers, len(plans))
    return copies


def fingerprints(numbers: np.ndarray) -> np.ndarray:
    """One integer per line, the same for lines that hold the same numbers in any order."""
    bits = (numbers + 2).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return ((bits ^ (bits >> np.uint64(29))) * bits).sum(axis=1)


def round_units(feature: Feature, precision: float) -> np.ndarray:
    """What a value may be a multiple of, coarsest first, down to `precision` or just under.

    No unit is finer than the feature's own step, so whole numbers stay whole.
    """
    precision = max(precision, feature.step)
    if feature.kind == "date":
        return _DATE_UNITS[: np.count_nonzero(precision < _DATE_UNITS) + 1]
    if feature.is_duration and precision >= 1:
        return _DATE_UNITS[: np.count_nonzero(precision * SECOND < _DATE_UNITS) + 1] / SECOND
    powers = 10.0 ** (math.floor(math.log10(precision)) + np.arange(_POWERS_OF_TEN, -1, -1))
    return np.outer(powers, (5, 1)).ravel()


def roundest(feature: Feature, near: np.ndarray, far: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Between each `near` and `far`, the first multiple of the coarsest unit that has one.

    NaN where no unit has. A date is round on the clock of its own time zone.
    """
    zone = feature.step_zone if feature.step == DAY else feature.zone
    return from_clock(_roundest(to_clock(near, zone), to_clock(far, zone), units), zone)


def _roundest(near: np.ndarray, far: np.ndarray, units: np.ndarray) -> np.ndarray:
    sign = np.where(far < near, -1.0, 1.0)
    start, end = (sign * near)[:, None], (sign * far)[:, None]
    candidates = multiples(np.ceil(start / units), units)
    fits = (candidates >= start) & (candidates <= end)
    best = candidates[np.arange(len(near)), fits.argmax(axis=1)]
    return np.where(fits.any(axis=1), sign * best + 0.0, np.nan)  # adding zero turns -0 into 0


def multiples(counts: np.ndarray, units: np.ndarray) -> np.ndarray:
    """`counts * units`, such that 3 tenths is 0.3 and not 0.30000000000000004."""
    return counts * np.maximum(units, 1) / np.round(1 / np.minimum(units, 1))
