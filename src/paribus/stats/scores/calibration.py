"""How the outcomes follow the predictions, in groups of rows with similar predictions."""

from typing import NamedTuple

import numpy as np

from paribus.stats.scores import SCORES
from paribus.stats.scores.intervals import effective_rows, margin, score_interval
from paribus.stats.scores.truth import Truth

_MOST_BINS, _BIN_ROWS = 15, 40


class Bin(NamedTuple):
    """Rows with similar predictions: their means, and a 95% interval for that of the outcome."""

    output: str
    rows: int
    prediction: float
    outcome: float
    low: float
    high: float

    @property
    def is_clearly_off(self) -> bool:
        """By one and a half half-widths: about three standard errors, which chance rarely gives."""
        beyond = max(self.low - self.prediction, self.prediction - self.high)
        return beyond > (self.high - self.low) / 4 + 1e-9


def calibration_bins(name: str, truth: Truth, predictions: np.ndarray, output: int) -> list[Bin]:
    """Groups of about equal weight. Equal predictions stay together."""
    predictions = truth.without_rounding_error(predictions[output])
    n_bins = int(np.clip(effective_rows(truth.weights) // _BIN_ROWS, 2, _MOST_BINS))
    shares = np.arange(1, n_bins) / n_bins
    edges = np.quantile(predictions, shares, weights=truth.weights, method="inverted_cdf")
    groups = np.searchsorted(edges, predictions) + np.searchsorted(edges, predictions, "right")
    # A value on an edge forms a group of its own only if many rows share it.
    is_small = np.bincount(groups)[groups] < len(groups) / n_bins / 2
    groups[is_small] = 2 * np.searchsorted(edges, predictions[is_small])
    bins = []
    for group in np.flatnonzero(np.bincount(groups)):
        rows = np.flatnonzero(groups == group)
        weights = truth.weights[rows] / truth.weights[rows].sum()
        outcomes = truth.values[output, rows]
        predicted, observed = predictions[rows] @ weights, outcomes @ weights
        if truth.classes is None:
            terms = weights * (outcomes - predictions[rows] - observed + predicted)
            reach = float(margin(terms @ terms, effective_rows(weights)))
            ends = observed - reach, observed + reach
        else:
            ends = score_interval(SCORES["accuracy"], observed, outcomes, weights)
        bins.append(Bin(name, len(rows), predicted, observed, *ends))
    return bins
