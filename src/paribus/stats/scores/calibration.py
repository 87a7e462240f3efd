"""How the outcomes follow the predictions, in segments of rows with similar predictions."""

from typing import NamedTuple

import numpy as np

from paribus.stats.inference import Design
from paribus.stats.scores.truth import Truth
from paribus.stats.segments import Segments

_MOST_BINS, _BIN_ROWS = 15, 40
_SURE = 0.997  # which chance seldom exceeds in any of the bins


class Bin(NamedTuple):
    """Rows with similar predictions: their means, and a 95% interval for that of the outcome."""

    output: str
    rows: int
    prediction: float
    outcome: float
    low: float
    high: float
    is_clearly_off: bool


def calibration_bins(
    name: str, truth: Truth, predictions: np.ndarray, output: int, design: Design
) -> list[Bin]:
    """Segments of about equal weight. Equal predictions stay together."""
    predictions = truth.without_rounding_error(predictions[output])
    n_bins = int(np.clip(design.n_effective // _BIN_ROWS, 2, _MOST_BINS))
    bins = []
    for rows in Segments.by_quantile(predictions, n_bins, design.weights).members().values():
        part, outcomes = design.take(rows), truth.values[output, rows]
        predicted = float(predictions[rows] @ part.shares)
        if truth.classes is None:
            shifted = outcomes - predictions[rows] + predicted
            usual, sure = (part.mean(shifted, level) for level in (0.95, _SURE))
        else:
            usual, sure = (part.proportion(outcomes, level) for level in (0.95, _SURE))
        slack = 1e-9 * (1 + abs(predicted))
        is_off = not sure.low - slack <= predicted <= sure.high + slack
        bins.append(Bin(name, len(rows), predicted, *usual, is_off))
    return bins
