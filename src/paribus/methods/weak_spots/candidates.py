"""Rules worth testing, found on the searched rows alone."""

from dataclasses import dataclass

import numpy as np

from paribus.evaluation.evidence import Evidence
from paribus.methods.weak_spots.rules import Rule
from paribus.methods.weak_spots.thresholds import Binning
from paribus.stats.region_search import Box, BoxSearch, inside

_MOST_BIASED, _MOST_NOISY = 6, 3
_WORTH_TESTING = 1.0
_WORTH_GOING_ON = 12.0  # chance rarely gives more, and each rule tested weakens the other tests
_OUTLIER = 5  # in root-mean-square residuals


@dataclass(frozen=True)
class Candidate:
    output: int
    rule: Rule
    is_about_bias: bool  # or else about the size of the errors


def candidates(
    evidence: Evidence, binning: Binning, rows: np.ndarray, seeks_bias: bool, output: int
) -> list[Candidate]:
    weights, residuals = evidence.weights[rows], evidence.residuals[rows, output]
    typical = np.sqrt(np.average(residuals**2, weights=weights))
    if not typical:
        return []
    residuals, expected = residuals / typical, np.ones(len(rows))
    if evidence.has_probabilities:
        predictions = evidence.predictions[rows, output]
        expected = predictions * (1 - predictions) / typical**2
    elif seeks_bias:
        tamed = residuals.clip(-_OUTLIER, _OUTLIER)
        residuals = tamed + np.average(residuals - tamed, weights=weights)
    square_weights = weights * evidence.copy_weights[rows]
    # The constant part keeps one event among tiny probabilities from looking like a region.
    variance = square_weights * (0.75 * expected + 0.25)

    biased = _cover(binning, residuals, weights, variance, (1, -1), _MOST_BIASED * seeks_bias)
    excess = residuals**2 - expected
    if not evidence.has_probabilities:
        excess = _excess_beyond_bias(binning, biased, residuals, weights)
    spread = np.average(excess**2, weights=square_weights)
    noisy = _cover(binning, excess, weights, variance * spread, (1,), _MOST_NOISY * (spread > 0))
    return [
        Candidate(output, binning.rule(box), is_about_bias)
        for boxes, is_about_bias in ((biased, True), (noisy, False))
        for box in boxes
    ]


def _cover(
    binning: Binning,
    signal: np.ndarray,
    weights: np.ndarray,
    variance: np.ndarray,
    signs: tuple[int, ...],
    most: int,
) -> list[Box]:
    """The best box, then the best once its mean is taken out, and so on.

    It is taken out for its own sign alone, so that a box of the other sign still avoids its rows.
    """
    signals = {sign: sign * signal for sign in signs}
    bests: dict[int, tuple[float, Box]] = {}
    boxes: list[Box] = []
    while len(boxes) < most:
        for sign in signs:
            if sign not in bests:
                bests[sign] = BoxSearch(binning.binned, signals[sign] * weights, variance).best()
        sign = max(signs, key=lambda sign: bests[sign][0])
        worth, box = bests.pop(sign)
        if worth >= _WORTH_TESTING:
            boxes.append(box)
        if worth < _WORTH_GOING_ON:
            break
        _center(signals[sign], weights, inside(binning.binned, box))
    return boxes


def _center(values: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> None:
    values[rows] -= np.average(values[rows], weights=weights[rows])


def _excess_beyond_bias(
    binning: Binning, biased: list[Box], residuals: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Squared residuals less their mean, once each biased box has had its own mean taken out."""
    residuals = residuals.copy()
    for box in biased:
        _center(residuals, weights, inside(binning.binned, box))
    return residuals**2 - np.average(residuals**2, weights=weights)
