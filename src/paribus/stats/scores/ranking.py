"""Scores of how predictions rank the rows: the areas under the ROC and precision-recall curves."""

from collections.abc import Callable

import numpy as np

from paribus.stats.scores.truth import Scored, Truth

Curve = Callable[[np.ndarray, float], Scored]

_PRECISION_BITS = 40
_WIDEST_LOG_ODDS = 746


def of_target(curve: Curve, truth: Truth, predictions: np.ndarray) -> Scored:
    """The target class against the rest."""
    return _of_output(curve, truth, predictions, truth.target_output)


def of_each_class(
    curve: Curve, truth: Truth, predictions: np.ndarray, by_size: bool = False
) -> Scored:
    """The mean over the classes that occur, each against the rest."""
    if len(truth.values) == 1:
        return of_target(curve, truth, predictions)
    present = np.flatnonzero(truth.class_shares).tolist()
    scores, influence = np.zeros(len(predictions)), np.zeros(predictions[:, 0].shape)
    for output in present:
        share = truth.class_shares[output] if by_size else 1 / len(present)
        part, part_influence = _of_output(curve, truth, predictions, output)
        scores += share * part
        influence += share * part_influence
        if by_size:
            influence += part[:, None] * truth.values[output]
    return scores, influence


def rank_correlation(truth: Truth, predictions: np.ndarray) -> Scored:
    """Spearman's. A row moves it through its own ranks, and by shifting those of the others."""
    weights, outcomes = truth.weights, truth.values[0]
    theirs = _weight_below(outcomes, weights) - 0.5
    scores, influence = [], []
    for predicted in predictions[:, 0]:
        ours = _weight_below(predicted, weights) - 0.5
        scale = np.sqrt((ours**2 @ weights) * (theirs**2 @ weights)) or np.inf
        shifts = _weight_below(predicted, weights * theirs) + _weight_below(
            outcomes, weights * ours
        )
        scores.append((ours * theirs) @ weights / scale)
        influence.append((ours * theirs - shifts) / scale)
    return np.array(scores), np.array(influence)


def _weight_below(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each value, the weight of the smaller ones and half that of the equal ones."""
    places = np.unique(values, return_inverse=True)[1]
    masses = np.bincount(places, weights)
    return (np.cumsum(masses) - masses / 2)[places]


def roc_area(masses: np.ndarray, event_share: float) -> Scored:
    """The chance that an event outranks a non-event, a tie counting half."""
    below = np.cumsum(masses, axis=2)
    below -= masses / 2
    pairs = event_share * (1 - event_share)
    area = np.einsum("sr,sr->s", masses[1], below[0]) / pairs
    np.subtract((event_share * (1 - area))[:, None], below[1], out=below[1])
    below[0] -= ((1 - event_share) * area)[:, None]
    return area, below[::-1] / pairs


def gini(masses: np.ndarray, event_share: float) -> Scored:
    """The accuracy ratio, or Somers' D."""
    area, influence = roc_area(masses, event_share)
    return 2 * area - 1, 2 * influence


def kolmogorov_smirnov(masses: np.ndarray, event_share: float) -> Scored:
    """The widest gap between the events' and the others' distributions of the prediction.

    To first order, the place of that gap can be taken as fixed.
    """
    shares = np.array([1 - event_share, event_share])[:, None, None]
    below = np.cumsum(masses, axis=2) / shares
    gaps = below[0] - below[1]
    places = np.abs(gaps).argmax(axis=1)[:, None]
    widest = np.take_along_axis(gaps, places, axis=1)
    is_below = np.arange(gaps.shape[1]) <= places
    influence = (is_below - np.take_along_axis(below, places[None], axis=2)) / shares
    influence[1] *= -1
    return np.abs(widest[:, 0]).clip(max=1), influence * np.sign(widest)


def average_precision(masses: np.ndarray, event_share: float) -> Scored:
    """The mean, over the events, of the precision among the rows ranked at least as high."""
    above = np.cumsum(masses[:, :, ::-1], axis=2)[:, :, ::-1]
    flagged = np.maximum(above.sum(axis=0), np.finfo(float).tiny)
    precision, pull = above[1] / flagged, masses[1] / flagged
    area = np.einsum("sr,sr->s", masses[1], precision) / event_share
    of_others = -np.cumsum(pull * precision, axis=1)
    of_events = of_others + np.cumsum(pull, axis=1) + precision - area[:, None]
    return area, np.stack([of_others, of_events]) / event_share


def _of_output(curve: Curve, truth: Truth, predictions: np.ndarray, output: int) -> Scored:
    """A curve gets the weight in each cell `(is event, set, rank)`, and gives each's influence."""
    events = truth.values[output]
    cells = _rank_cells(predictions[:, output], truth.is_saturated)
    cells += events.astype(np.intp) * cells.size
    masses = np.bincount(cells.ravel(), np.tile(truth.weights, len(cells)), 2 * cells.size)
    area, influence = curve(masses.reshape(2, *cells.shape), float(events @ truth.weights))
    return area, influence.take(cells)


def _rank_cells(probabilities: np.ndarray, is_saturated: bool) -> np.ndarray:
    """`set * rows + rank`, where probabilities within rounding error of each other share a rank.

    Sorting integers that carry their own position is several times faster than `argsort`.
    """
    if is_saturated:
        probabilities = _spread_tails(probabilities)
    elif (largest := max(probabilities.max(), -probabilities.min())) > 1.5:  # scores
        probabilities = probabilities / largest
    position_bits = probabilities.size.bit_length()
    keys = (probabilities * 2.0 ** min(_PRECISION_BITS, 62 - position_bits)).astype(np.int64)
    keys <<= position_bits
    keys |= np.arange(keys.size).reshape(keys.shape)
    keys.sort(axis=1)
    positions = keys & ((1 << position_bits) - 1)
    keys >>= position_bits
    ranks = np.empty_like(keys)
    ranks[:, 0] = np.arange(0, keys.size, keys.shape[1])
    ranks[:, 1:] = keys[:, 1:] - keys[:, :-1] > 1
    keys.ravel()[positions] = np.cumsum(ranks, axis=1, out=ranks)
    return keys


def _spread_tails(probabilities: np.ndarray) -> np.ndarray:
    """Log-odds, scaled to lie between -1 and 1."""
    bounded = np.clip(probabilities, 0, 1)
    with np.errstate(divide="ignore"):
        return np.clip((np.log(bounded) - np.log1p(-bounded)) / _WIDEST_LOG_ODDS, -1, 1)
