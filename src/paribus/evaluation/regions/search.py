"""Rules worth testing: boxes found by a search, and the clearest single conditions."""

from dataclasses import dataclass

import numpy as np

from paribus.evaluation.regions.rules import Binning, Rule
from paribus.evaluation.residuals import Residuals
from paribus.stats.inference import Design
from paribus.stats.region_search import Box, BoxSearch, inside, single_conditions

_MOST_BIASED, _MOST_NOISY, _MOST_SINGLE = 6, 3, 8
_WORTH_TESTING, _SINGLE_Z = 1.0, 3.0
_WORTH_GOING_ON = 12.0  # chance rarely gives more, and each rule tested weakens the other tests
_MOST_SEARCHED_ROWS, _MOST_SEARCHED_CELLS = 150_000, 10_000_000
MOST_OVERLAP = 0.5
_OUTLIER = 5  # in root-mean-square residuals


@dataclass(frozen=True)
class Candidate:
    output: int
    rule: Rule
    is_about_bias: bool  # or else about the size of the errors


def split(design: Design, n_columns: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """The rows in random order, and how many of the first are searched. Clusters stay whole."""
    rows = np.flatnonzero(design.weights)
    clusters = rows if design.clusters is None else design.clusters[rows]
    lots = rng.permutation(design.n_clusters)[clusters]
    order = np.argsort(lots, kind="stable")
    size = min(len(rows) // 2, most_rows(n_columns))
    return rows[order], int(np.searchsorted(lots[order], lots[order[size]]))


def most_rows(n_columns: int) -> int:
    return min(_MOST_SEARCHED_ROWS, _MOST_SEARCHED_CELLS // n_columns)


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Jaccard's index."""
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)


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
    signals = {sign: sign * residuals for sign in (1, -1)}
    biased = _cover(binning, signals, weights, variance, _MOST_BIASED * seeks_bias)
    if not source.are_events:  # a bias is no noise
        residuals = residuals.copy()
        for box in biased:
            _center(residuals, weights, inside(binning.binned, box))
        expected *= np.average(residuals**2, weights=weights)
    excess = residuals**2 - expected
    spread = np.average(excess**2, weights=square_weights)
    noisy = _cover(binning, {1: excess}, weights, variance * spread, _MOST_NOISY * (spread > 0))
    return [
        Candidate(output, binning.rule(box), is_about_bias)
        for boxes, is_about_bias in ((biased, True), (noisy, False))
        for box in boxes
    ]


def gain_rules(
    gains: np.ndarray, spreads: np.ndarray, design: Design, binning: Binning
) -> list[Rule]:
    """Where the mean gain is beyond both zero and that of all the rows, either way.

    A gain's variance goes with its row's spread.
    """
    typical, usual = np.sqrt(gains**2 @ design.shares), spreads @ design.shares
    if not typical or not usual:
        return []
    expected = 0.75 * spreads / usual + 0.25
    limit = _OUTLIER * np.sqrt(np.maximum(expected, 1))
    signal, variance = (gains / typical).clip(-limit, limit), design.square_weights * expected
    whole = signal @ design.shares
    signals = {sign: sign * signal - max(0, sign * whole) for sign in (1, -1)}
    boxes = _cover(binning, signals, design.weights, variance, _MOST_BIASED)
    return [binning.rule(box) for box in boxes if box]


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
    signals: dict[int, np.ndarray],
    weights: np.ndarray,
    variance: np.ndarray,
    most: int,
) -> list[Box]:
    """The best box, then the best once its mean is taken out, and so on.

    It is taken out of that sign's signal alone, in place, so that a box of the other sign still
    avoids its rows.
    """
    bests: dict[int, tuple[float, Box]] = {}
    boxes: list[Box] = []
    while len(boxes) < most:
        for sign in signals:
            if sign not in bests:
                bests[sign] = BoxSearch(binning.binned, signals[sign] * weights, variance).best()
        sign = max(signals, key=lambda sign: bests[sign][0])
        worth, box = bests.pop(sign)
        if worth >= _WORTH_TESTING:
            boxes.append(box)
        if worth < _WORTH_GOING_ON:
            break
        _center(signals[sign], weights, inside(binning.binned, box))
    return boxes


def _center(values: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> None:
    values[rows] -= np.average(values[rows], weights=weights[rows])
