"""Differences: Student's test of one, and the gap between two groups' estimates."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from paribus.stats.inference import Interval


def p_value(difference: float, variance: float, n_independent: float) -> float:
    """Two-sided, and below 0.05 just where `margin` leaves out zero."""
    if not difference or not variance:
        return float(not difference)
    return float(2 * stdtr(max(1, n_independent - 1), -abs(difference) / np.sqrt(variance)))


@dataclass(frozen=True, eq=False)
class Estimate:
    """One group's value of some measure, with what a comparison with another group needs."""

    interval: Interval
    variance: float
    n_independent: float  # trials or clusters
    exposure: float  # the variance in like groups is in proportion to this
    clusters: np.ndarray | None = None  # those that it has rows of, ascending
    terms: np.ndarray | None = None  # what each of them adds to its error

    def correlation(self, other: "Estimate") -> float:
        """Not zero if a cluster has rows in both groups."""
        if self.terms is None or other.terms is None or not self.variance * other.variance:
            return 0.0
        assert self.clusters is not None and other.clusters is not None
        _, ours, theirs = np.intersect1d(self.clusters, other.clusters, True, True)
        return float(
            self.terms[ours] @ other.terms[theirs] / np.sqrt(self.variance * other.variance)
        )


def gap(one: Interval, other: Interval, correlation: float) -> Interval:
    """By the MOVER of Zou and Donner (2008), which for two proportions is Newcombe's interval."""

    def joined(first: float, second: float) -> float:
        return float(np.sqrt(max(0, first**2 + second**2 - 2 * correlation * first * second)))

    difference = one.value - other.value
    below = joined(one.value - one.low, other.high - other.value)
    above = joined(one.high - one.value, other.value - other.low)
    return Interval(difference, difference - below, difference + above)


def ratio(one: Interval, other: Interval, correlation: float) -> Interval:
    """Of two proportions, by the gap between their logarithms. The other is above zero."""
    if not one.value:
        return Interval(0.0, 0.0, one.high / other.value)
    return Interval(*np.exp(gap(Interval(*np.log(one)), Interval(*np.log(other)), correlation)))


def gap_p_value(one: Estimate, other: Estimate) -> float:
    """Welch's test. The smaller group is taken to vary at least as its like would: otherwise one
    that happens to have no event or no large error would look both different and precise."""
    small, large = sorted((one, other), key=lambda estimate: estimate.n_independent)
    least = large.variance * small.exposure / large.exposure if large.exposure else 0
    first, second = max(small.variance, least), large.variance
    variance = first + second - 2 * one.correlation(other) * np.sqrt(small.variance * second)
    difference = one.interval.value - other.interval.value
    if abs(difference) <= 1e-9 * abs(other.interval.value) + 1e-14:
        return 1.0
    parts = first**2 / max(1, small.n_independent - 1) + second**2 / max(1, large.n_independent - 1)
    return p_value(difference, max(variance, 0), (first + second) ** 2 / parts + 1 if parts else 1)
