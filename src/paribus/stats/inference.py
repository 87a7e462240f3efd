"""The one interval: for a weighted mean of per-row influences, with rows tied in clusters.

To first order every score moves as the weighted mean of its rows' influences does. Its variance is
Liang and Zeger's (1986): sum the terms within each cluster, and square the sums. A paired test is
a difference of influences, and a segment is a part of the design.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Interval(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Design:
    """How the rows were sampled: what each counts for, and which are not independent."""

    weights: np.ndarray
    clusters: np.ndarray | None = None  # numbered from 0; None if each row is its own
    correlation: float = 0.0  # of the residuals of two rows of one cluster

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray) -> "Design":
        if self.clusters is None:
            return Design(self.weights[rows])
        clusters = np.unique(self.clusters[rows], return_inverse=True)[1]
        return Design(self.weights[rows], clusters, self.correlation)

    @property
    def n_clusters(self) -> int:
        return len(self) if self.clusters is None else int(self.clusters.max()) + 1

    @cached_property
    def shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    @cached_property
    def n_effective(self) -> float:
        """How many clusters of equal weight would be as precise, after Kish (1965)."""
        totals = self.totals(self.shares)
        return float(1 / (totals @ totals))

    @cached_property
    def square_weights(self) -> np.ndarray:
        """What stands for a row's squared weight in a sum that holds all of its cluster."""
        if self.clusters is None:
            return self.weights**2
        others = self.totals(self.weights)[self.clusters] - self.weights
        return self.weights * (self.weights + self.correlation * others)

    @property
    def effect(self) -> float:
        """How many times the clusters raise the variance of a mean residual."""
        return float(self.square_weights.sum() / (self.weights @ self.weights))

    def totals(self, terms: np.ndarray) -> np.ndarray:
        """The sums by cluster, which are independent."""
        return terms if self.clusters is None else np.bincount(self.clusters, terms)

    def variance(self, influence: np.ndarray) -> float:
        """Of the weighted mean."""
        totals = self.totals(self.shares * (influence - influence @ self.shares))
        return float(totals @ totals)

    def mean(self, influence: np.ndarray, confidence: float = 0.95) -> Interval:
        mean = float(influence @ self.shares)
        reach = margin(self.variance(influence), self.n_effective, confidence)
        return Interval(mean, mean - reach, mean + reach)

    def proportion(self, is_success: np.ndarray, confidence: float = 0.95) -> Interval:
        """Wilson's interval, on as many trials as the variance implies."""
        successes = is_success.astype(float)
        share = float(successes @ self.shares)
        return self.wilson(share, self.variance(successes), self.n_effective, confidence)

    def wilson(
        self, share: float, variance: float, n_trials: float, confidence: float = 0.95
    ) -> Interval:
        """`n_trials` serves where the share is 0 or 1, and so its variance says nothing."""
        spread = share * (1 - share)
        if min(spread, variance * n_trials) > 1e-12:
            n_trials = spread / variance
        # Independent trials have a known variance, so they need no allowance for estimating it.
        freedom = np.inf if self.clusters is None else self.n_effective
        pull = margin(1 / n_trials, freedom, confidence) ** 2
        center, reach = share + pull / 2, np.sqrt(pull * max(spread, 0) + pull**2 / 4)
        low, high = (center - reach) / (1 + pull), (center + reach) / (1 + pull)
        return Interval(share, min(share, max(low, 0.0)), max(share, min(high, 1.0)))

    def folds(
        self, n_folds: int, rng: np.random.Generator, strata: np.ndarray | None = None
    ) -> np.ndarray:
        """Each row's fold, at random. Clusters stay whole, and each fold gets its share of every
        stratum. A cluster of several strata is dealt with the rarest."""
        clusters = np.arange(len(self)) if self.clusters is None else self.clusters
        rarity = np.zeros(clusters.max() + 1)
        if strata is not None:
            np.maximum.at(rarity, clusters, 1 / np.bincount(strata)[strata] + 1e-12 * strata)
        shuffled = rng.permutation(len(rarity))
        folds = np.empty(len(rarity), dtype=np.intp)
        folds[shuffled[np.argsort(rarity[shuffled], kind="stable")]] = np.arange(len(folds))
        return folds[clusters] % n_folds


def margin(variance: float, n_independent: float, confidence: float = 0.95) -> float:
    """Half the width of Student's interval."""
    return float(stdtrit(max(1, n_independent - 1), (1 + confidence) / 2) * np.sqrt(variance))
