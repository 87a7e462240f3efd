"""Prediction intervals: normalized cross-conformal prediction (Vovk, 2015) around an estimate.

Trees fitted to the absolute residuals give each row a spread, and an interval runs between two
quantiles of the out-of-fold residuals over their spreads.
"""

from dataclasses import dataclass, replace

import numpy as np

from paribus.stats.boosting import N_FOLDS, Binning, Booster, Link, Trees
from paribus.stats.second_opinion import BLOCK_ROWS, MOST_ROWS_FITTED, Sample, relevant_columns

_SPREAD = Booster(depth=6, rate=0.08, most_rounds=200, ridge_rows=20.0)
_ROUNDING = 1e-9
_LEAST_HEAP, _MOST_BANDS = 8, 20


@dataclass(frozen=True, eq=False)
class ConformalIntervals:
    """For one numeric outcome. Intervals are `(rows, 2)`, and infinite if there are too few rows.

    With exposure, estimates are rates and intervals are of totals.
    """

    _sample: Sample  # of the totals, and their estimates
    _spread: "_Spread"
    _spreads: np.ndarray  # out of fold
    _ranked: np.ndarray  # the rows that count, from the lowest score to the highest
    _scores: np.ndarray  # each row's residual over its spread

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        is_categorical: np.ndarray,
        outcomes: np.ndarray,
        estimates: np.ndarray,
        *,
        weights: np.ndarray | None = None,
        clusters: np.ndarray | None = None,
        exposure: np.ndarray | None = None,
    ) -> "ConformalIntervals":
        """`outcomes` and `estimates` are `(rows,)`, and no estimate has seen its own outcome."""
        units = _units(exposure, len(values))
        weights = (units > 0) * (1.0 if weights is None else weights)
        sample = Sample.of(outcomes, estimates * units, weights, clusters)
        spread = _Spread.fit(values, is_categorical, sample, estimates, units)
        spreads = spread(values, estimates, units, sample.folds)
        scores = (sample.outcomes - sample.predictions) / np.where(units > 0, spreads, 1)
        ranked = np.argsort(scores, kind="stable")
        return cls(sample, spread, spreads, ranked[sample.weights[ranked] > 0], scores)

    def predict(
        self,
        values: np.ndarray,
        estimates: np.ndarray,
        coverage: float,
        *,
        exposure: np.ndarray | None = None,
    ) -> np.ndarray:
        """For new rows. Without `exposure`, each has one unit of it."""
        units = _units(exposure, len(values))
        spreads = self._spread(values, estimates, units, None)
        return self._around(estimates * units, spreads, self._ranked, coverage)

    def out_of_fold(self, coverage: float) -> np.ndarray:
        """For the rows of data, each from the other folds."""
        folds, centers = self._sample.folds, self._sample.predictions
        intervals = np.empty((len(folds), 2))
        for fold in range(N_FOLDS):
            own, others = folds == fold, self._ranked[folds[self._ranked] != fold]
            intervals[own] = self._around(centers[own], self._spreads[own], others, coverage)
        return intervals

    @np.errstate(divide="ignore", invalid="ignore")
    def _around(
        self, centers: np.ndarray, spreads: np.ndarray, ranked: np.ndarray, coverage: float
    ) -> np.ndarray:
        """Where outcomes heap on their least value, as claims do on zero, a row that may well have
        it gets an interval from there. Such rows and the others are calibrated apart."""
        outcomes = self._sample.outcomes[ranked]
        floor = outcomes.min(initial=np.inf)
        heights = (self._sample.predictions[ranked] - floor) / self._spreads[ranked]
        clear = _clear_of_the_heap(heights, outcomes == floor, (1 - coverage) / 2)
        is_low, are_low = (centers - floor) / spreads < clear, heights < clear
        limits = np.where(
            is_low[:, None],
            (-np.inf, self._highest(ranked[are_low], coverage)),
            self._limits(ranked[~are_low], coverage),
        )
        intervals = centers[:, None] + spreads[:, None] * np.where(spreads[:, None] > 0, limits, 0)
        intervals[is_low] = np.maximum(intervals[is_low], floor)
        # Only many rows show that an outcome is never negative.
        return np.maximum(intervals, 0) if self._spread.trees and floor >= 0 else intervals

    def _highest(self, ranked: np.ndarray, chance: float) -> float:
        """The score that a new row's stays below with at least this chance."""
        weights = self._sample.weights[ranked]
        return _reaching(self._scores[ranked], weights, chance * self._total(ranked))

    def _total(self, ranked: np.ndarray) -> float:
        """With a new cluster, which weighs as much as the cluster of a typical row."""
        by_cluster = np.bincount(self._sample.clusters[ranked], self._sample.weights[ranked])
        return float(by_cluster.sum() + by_cluster @ by_cluster / (by_cluster.sum() or 1))

    def _limits(self, ranked: np.ndarray, coverage: float) -> tuple[float, float]:
        """The scores between which a new row's falls with at least this chance."""
        scores, weights = self._scores[ranked], self._sample.weights[ranked]
        total = self._total(ranked)
        needed = (1 + coverage) / 2 * total
        high = _reaching(scores, weights, needed)
        if np.isfinite(high):
            return -_reaching(-scores[::-1], weights[::-1], needed), high
        # Too few rows for each tail alone may still be enough for both together.
        order = np.argsort(np.abs(scores))
        reach = _reaching(np.abs(scores)[order], weights[order], coverage * total)
        return -reach, reach


def _clear_of_the_heap(heights: np.ndarray, is_at_floor: np.ndarray, tail: float) -> float:
    """The height, in spreads above the least outcome, from which rows seldom have that outcome."""
    if np.count_nonzero(is_at_floor) < max(_LEAST_HEAP, tail / 2 * len(heights)):
        return -np.inf
    n_bands = np.clip(int(len(heights) * tail / _LEAST_HEAP), 1, _MOST_BANDS)
    clear = np.inf
    for band in np.array_split(np.argsort(-heights, kind="stable"), n_bands):
        if is_at_floor[band].mean() > tail:
            # Rows of one height stay together, so as to leave enough on either side.
            return clear if clear > heights[band[0]] else np.inf
        clear = heights[band[-1]]
    return -np.inf


def _units(exposure: np.ndarray | None, n_rows: int) -> np.ndarray:
    return np.ones(n_rows) if exposure is None else np.asarray(exposure, float)


def _reaching(ascending: np.ndarray, weights: np.ndarray, needed: float) -> float:
    """The least score with that much weight at or below it."""
    place = np.searchsorted(np.cumsum(weights), needed * (1 - _ROUNDING))
    return float(ascending[place]) if place < len(ascending) else np.inf


@dataclass(frozen=True, eq=False)
class _Spread:
    """A row's expected absolute residual, but for a constant factor."""

    binning: Binning
    view_binning: Binning  # of the estimate and the exposure
    trees: list[Trees]  # by fold; none if there are too few rows

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        is_categorical: np.ndarray,
        sample: Sample,
        estimates: np.ndarray,
        units: np.ndarray,
    ) -> "_Spread":
        # The noise in a total grows as the root of its exposure.
        sizes = np.abs(sample.outcomes - sample.predictions) / np.sqrt(
            np.where(units > 0, units, 1)
        )
        sizes = np.minimum(sizes, np.quantile(sizes[sample.weights > 0], 0.995, method="lower"))
        sample = replace(sample, outcomes=sizes[:, None], predictions=np.zeros((len(sizes), 1)))
        rows, sample = sample.thinned(MOST_ROWS_FITTED)
        mean = np.average(sizes[rows], weights=sample.weights)
        if not sample.can_be_learnt or mean == 0:
            return cls(Binning({}), Binning({}), [])

        values, views = values[rows], np.column_stack([estimates, units])[rows]
        sample = replace(sample, predictions=views[:, :1])
        binning = relevant_columns(values, is_categorical, sample, sample.outcomes, None)
        view_binning = Binning.of(views)
        trees, _ = _SPREAD.cross_fit(
            np.vstack([binning(values), view_binning(views)]),
            np.append(binning.is_categorical, view_binning.is_categorical),
            sizes[rows] / mean,
            weights=sample.weights,
            folds=sample.folds,
            starts=0.0,
            link=Link.LOG,
        )
        return cls(binning, view_binning, trees)

    def __call__(
        self, values: np.ndarray, estimates: np.ndarray, units: np.ndarray, folds: np.ndarray | None
    ) -> np.ndarray:
        """By each row's own fold or, without folds, by the mean of all."""
        logs, views = np.zeros(len(values)), np.column_stack([estimates, units])
        for start in range(0, len(values), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            codes = np.vstack([self.binning(values[block]), self.view_binning(views[block])])
            for fold, trees in enumerate(self.trees):
                if folds is None:
                    logs[block] += trees(codes) / N_FOLDS
                else:
                    rows = folds[block] == fold
                    logs[block][rows] = trees(codes[:, rows])
        return np.sqrt(units) * np.exp(logs)
