"""Rules worth testing: boxes found by a search, and the clearest single conditions."""

from dataclasses import dataclass

import numpy as np

from paribus.evaluation.residuals import Residuals
from paribus.methods.weak_spots.rules import Binning, Rule
from paribus.stats.region_search import Box, BoxSearch, inside, single_conditions

_MOST_BIASED, _MOST_NOISY, _MOST_SINGLE = 6, 3, 8
_WORTH_TESTING, _SINGLE_Z = 1.0, 3.0
_WORTH_GOING_ON = 12.0  # chance rarely gives more, and each rule tested weakens the other tests
_OUTLIER = 5  # in root-mean-square residuals


@dataclass(frozen=True)
class Candidate:
    output: int
    rule: Rule
    is_about_bias: bool  # or else about the size of the errors


def searched_boxes(
    source: Residuals, binning: Binning, rows: np.ndarray, seeks_bias: bool, output: int
) -> list[Candidate]:
    weights, residuals = source.design.weights[rows], source.values[rows, output]
    typical = np.sqrt(np.average(residuals**2, weights=weights))
    if not typical:
        return []
    residuals, expected = residuals / typical, source.variances(output)[rows] / typical**2
    if not source.are_events:
        expected /= np.average(expected, weights=weights)
    if not source.are_events and seeks_bias:
        limit = _OUTLIER * np.sqrt(np.maximum(expected, 1))
        tamed = residuals.clip(-limit, limit)
        residuals = tamed + np.average(residuals - tamed, weights=weights)
    square_weights = source.design.square_weights[rows]
    # The constant part keeps one event among tiny probabilities from looking like a region.
    variance = square_weights * (0.75 * expected + 0.25)
    biased = _cover(binning, residuals, weights, variance, (1, -1), _MOST_BIASED * seeks_bias)
    if not source.are_events:  # a bias is no noise
        residuals = residuals.copy()
        for box in biased:
            _center(residuals, weights, inside(binning.binned, box))
        expected *= np.average(residuals**2, weights=weights)
    excess = residuals**2 - expected
    spread = np.average(excess**2, weights=square_weights)
    noisy = _cover(binning, excess, weights, variance * spread, (1,), _MOST_NOISY * (spread > 0))
    return [
        Candidate(output, binning.rule(box), is_about_bias)
        for boxes, is_about_bias in ((biased, True), (noisy, False))
        for box in boxes
    ]


def single_rules(
    source: Residuals, binning: Binning, rows: np.ndarray, output: int
) -> tuple[list[Candidate], int]:
    """The clearest few, then `all rows`; and of how many they were chosen."""
    design, residuals = source.design, source.values[rows, output]
    variance = design.square_weights[rows] * (source.variances(output)[rows] + residuals**2) / 2
    signal = design.weights[rows] * residuals
    found, n_tried = single_conditions(binning.binned, signal, variance)
    # Where the whole model is off, a condition must be worth more than all the rows are.
    whole = signal.sum() / (np.sqrt(variance.sum()) or np.inf)
    boxes = [box for z, box in found if abs(z) > _SINGLE_Z and not 0 < z / (whole or np.inf) <= 1]
    rules = [binning.rule(box) for box in [*boxes[:_MOST_SINGLE], {}]]
    return [Candidate(output, rule, True) for rule in rules], n_tried + 1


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
