"""How the outcomes follow the predictions: by segments of like predictions, and by one slope."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from paribus.stats.inference import Design
from paribus.stats.scores.truth import Scored, Truth
from paribus.stats.segments import FEWEST_SHOWN, Segments

_MOST_BINS, _BIN_ROWS = 15, 40
_WIDEST = 0.25  # of a segment of probabilities
_SURE = 0.997  # which chance seldom exceeds in any of the bins
_NEAREST = 1e-4  # to 0 or 1, for a probability's log-odds


class Bin(NamedTuple):
    """Rows with similar predictions: their means, and a 95% interval for that of the outcome."""

    rows: int
    prediction: float
    outcome: float
    low: float
    high: float
    spread: float  # the standard deviation of the residuals
    is_clearly_off: bool


def calibration_bins(
    predictions: np.ndarray, outcomes: np.ndarray, claimed: np.ndarray | None, design: Design
) -> list[Bin]:
    """Segments of about equal weight. `claimed` is what the model says each outcome averages.

    Equal predictions stay together. A few rows between two such heaps are not shown.
    """
    n_bins = int(np.clip(design.n_effective // _BIN_ROWS, 2, _MOST_BINS))
    n_bins = min(n_bins, max(1, len(design) // FEWEST_SHOWN))
    segments = Segments.by_quantile(predictions, n_bins, design.weights).members().values()
    are_events, bins = np.isin(outcomes, (0, 1)).all(), []
    is_chance = are_events and predictions.min() >= 0 and predictions.max() <= 1
    parts = [
        part for rows in segments for part in (_narrow(rows, predictions) if is_chance else [rows])
    ]
    for rows in [rows for rows in parts if len(rows) >= FEWEST_SHOWN] or [np.arange(len(design))]:
        part = design.take(rows)
        claims = np.zeros(len(rows)) if claimed is None else claimed[rows]
        claim, residuals = float(claims @ part.shares), outcomes[rows] - claims
        usual, sure = (
            part.proportion(outcomes[rows], level)
            if are_events
            else part.mean(residuals + claim, level)
            for level in (0.95, _SURE)
        )
        slack = 1e-9 * (1 + abs(claim))
        is_off = claimed is not None and not sure.low - slack <= claim <= sure.high + slack
        spread = float(np.sqrt((residuals - residuals @ part.shares) ** 2 @ part.shares))
        bins.append(Bin(len(rows), float(predictions[rows] @ part.shares), *usual, spread, is_off))
    return bins


def _narrow(rows: np.ndarray, predictions: np.ndarray) -> list[np.ndarray]:
    """Of a rare event, the top segment spans most probabilities. Halve it while rows allow."""
    own = predictions[rows]
    is_low = own <= (own.min() + own.max()) / 2
    if np.ptp(own) <= _WIDEST or min(is_low.sum(), (~is_low).sum()) < FEWEST_SHOWN:
        return [rows]
    return [*_narrow(rows[is_low], predictions), *_narrow(rows[~is_low], predictions)]


def calibration_slope(truth: Truth, predictions: np.ndarray) -> Scored:
    """Of the outcome on the prediction; for probabilities, on the log-odds (Cox, 1958).

    Under 1, the predictions are too extreme. Many classes give the mean of their slopes.
    """
    varied = np.flatnonzero(np.ptp(truth.values, axis=1)).tolist()
    outputs = varied if truth.target is None else [truth.target_output]
    slopes, influence = np.zeros(len(predictions)), np.zeros(predictions[:, 0].shape)
    for k, output in product(range(len(predictions)), outputs):
        slope, of_rows = _slope(truth, truth.values[output], predictions[k, output])
        slopes[k] += slope / len(outputs)
        influence[k] += of_rows / len(outputs)
    return slopes, influence


def _slope(truth: Truth, outcomes: np.ndarray, predicted: np.ndarray) -> tuple[float, np.ndarray]:
    """By Newton's method. NaN if the predictions do not vary, or part the classes perfectly."""
    is_logistic = truth.classes is not None
    x = logit(predicted.clip(_NEAREST, 1 - _NEAREST)) if is_logistic else predicted
    center, slope = x @ truth.weights, 0.0
    x = x - center
    intercept = float(logit(outcomes @ truth.weights)) if is_logistic else 0.0
    for _ in range(25 if np.ptp(x) > 1e-9 * abs(center) else 0):
        mean = expit(intercept + slope * x) if is_logistic else intercept + slope * x
        curvature = truth.weights * (mean * (1 - mean) if is_logistic else 1)
        tilted = x - curvature @ x / curvature.sum()
        if not (information := curvature @ tilted**2) > 0:
            break
        influence = (outcomes - mean) * tilted / information
        step, shift = influence @ truth.weights, (outcomes - mean) @ truth.weights / curvature.sum()
        slope, intercept = slope + step, intercept + shift - step * (x[0] - tilted[0])
        if abs(step) < 1e-7 and abs(shift) < 1e-7 * (1 + abs(intercept)):
            return slope, influence
    return np.nan, np.zeros(len(x))
