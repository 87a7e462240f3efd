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
        limits = np.array(self._limits(self._ranked, coverage))
        return self._around(estimates * units, spreads, limits)

    def out_of_fold(self, coverage: float) -> np.ndarray:
        """For the rows of data, each from the other folds."""
        folds = self._sample.folds
        others = (self._ranked[folds[self._ranked] != fold] for fold in range(N_FOLDS))
        limits = np.array([self._limits(rows, coverage) for rows in others])
        return self._around(self._sample.predictions, self._spreads, limits[folds])

    def _around(self, centers: np.ndarray, spreads: np.ndarray, limits: np.ndarray) -> np.ndarray:
        intervals = centers[:, None] + spreads[:, None] * np.where(spreads[:, None] > 0, limits, 0)
        # Only many rows show that an outcome is never negative.
        if self._spread.trees and self._sample.outcomes[self._ranked].min() >= 0:
            return np.maximum(intervals, 0)
        return intervals

    def _limits(self, ranked: np.ndarray, coverage: float) -> tuple[float, float]:
        """The scores between which a new row's falls with at least this chance."""
        if not len(ranked):
            return -np.inf, np.inf
        scores, weights = self._scores[ranked], self._sample.weights[ranked]
        # A new cluster weighs as much as the cluster of a typical row.
        by_cluster = np.bincount(self._sample.clusters[ranked], weights)
        total = weights.sum() + by_cluster @ by_cluster / weights.sum()
        needed = (1 + coverage) / 2 * total
        high = _reaching(scores, weights, needed)
        if np.isfinite(high):
            return -_reaching(-scores[::-1], weights[::-1], needed), high
        # Too few rows for each tail alone may still be enough for both together.
        order = np.argsort(np.abs(scores))
        reach = _reaching(np.abs(scores)[order], weights[order], coverage * total)
        return -reach, reach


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
