"""The verdict on a prediction itself, from its neighbors' test and the second opinion."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

# In tolerances. An estimate is shrunk and has its own error, so a true gap is often larger.
FLAGGED_GAP = 0.8
# A more jagged model's estimates are less sure, so they must be nearer for a prediction to fit.
_JAGGEDNESSES, _FITTING_GAPS = (0.15, 0.4), (0.65, 0.4)
_CONFIRMING_GAP = 0.5
_SHARED_BIAS = 0.4  # the least part of its neighbors' bias that a flagged row's estimate shows
_RELATIVE_GAP = 0.2  # of the prediction: a quarter of an estimate that is this much lower
_UNLIKE_SPREADS = 1.2


class Opinion(NamedTuple):
    """Arrays of `(rows, outputs)`, on the prediction's scale."""

    estimate: np.ndarray
    # The estimate less the prediction, even where the second opinion was not shown to help and the
    # estimate is the prediction. It is then enough to withhold a verdict, but not to give one.
    lean: np.ndarray
    # The part of the lean that undoes the model's jaggedness, which similar rows do not share.
    # The rest is an error of the whole region.
    quirk: np.ndarray


class Doubt(IntEnum):
    """Why the neighbors' verdict is withdrawn, with none in its place."""

    NONE = 0
    UNCONFIRMED = 1  # they are biased, but this prediction does not seem to share their bias
    GAP = 2  # they fit, but this prediction seems off by much of the tolerance
    RELATIVE_GAP = 3  # or by much of itself
    UNLIKE_NEIGHBORS = 4  # or their predictions are not like this one
    RARE_COMBINATION = 5  # or hardly any real row has its leading features together


class Ruling(NamedTuple):
    sign: np.ndarray  # 1 underpredicts, -1 overpredicts, 0 is not flagged
    doubt: np.ndarray  # of `Doubt`; any but NONE is inconclusive
    is_quirk: np.ndarray  # the gap is mostly this prediction's own, and not its region's


def rule(
    predictions: np.ndarray,
    opinion: Opinion,
    *,
    is_biased: np.ndarray,
    fits: np.ndarray,
    bias: np.ndarray,
    tolerance: np.ndarray,
    near_mean: np.ndarray,
    near_spread: np.ndarray,
    jaggedness: float,
    size: np.ndarray | None = None,
    is_rare: np.ndarray | bool = False,
    are_blind: np.ndarray | bool = False,
) -> Ruling:
    """Judge each prediction. Where there is no sign and no doubt, the neighbors' verdict stands.

    All arrays have one shape. `is_biased`, `fits` and `bias` are the findings on the neighbors,
    whose predictions have the mean `near_mean` and the standard deviation `near_spread`. Where
    errors are relative, `size` is what they are relative to: a prediction that cannot be negative,
    or a probability's distance from the nearer of 0 and 1. Neighbors `are_blind` if they were
    chosen without regard to a pattern that the residuals are known to have.
    """
    estimate, lean, quirk = opinion
    gap, side = np.abs(lean), np.sign(np.nan_to_num(bias))
    is_off = np.abs(estimate - predictions) > FLAGGED_GAP * tolerance
    # A jagged model's prediction need not share its neighbors' bias, so that takes confirming. A
    # smooth model's does, and there it is enough that the second opinion does not lean against it.
    needed = np.minimum(_CONFIRMING_GAP * tolerance, 10 * np.abs(quirk))
    is_confirmed = is_biased & (side * (lean + quirk + bias / 10) > needed)
    # Blind neighbors may differ from this row in just what the model misses.
    least = are_blind * np.minimum(FLAGGED_GAP * tolerance, _SHARED_BIAS * np.abs(bias))
    is_confirmed &= (estimate == predictions) | (side * lean > least)
    sign = np.select([is_off, is_confirmed], [np.sign(lean), side], 0).astype(np.int8)

    # A region's error is known more surely than a quirk.
    clear_gap = np.maximum(np.minimum(gap, np.abs(lean - quirk)), gap / 2)
    distance = np.abs(predictions - near_mean)
    doubts = {
        Doubt.NONE: sign != 0,
        Doubt.UNCONFIRMED: is_biased,
        Doubt.GAP: fits & (gap > np.interp(jaggedness, _JAGGEDNESSES, _FITTING_GAPS) * tolerance),
        Doubt.RELATIVE_GAP: fits & (clear_gap > _RELATIVE_GAP * (np.inf if size is None else size)),
        Doubt.UNLIKE_NEIGHBORS: fits
        & (distance > np.maximum(tolerance, _UNLIKE_SPREADS * near_spread)),
        Doubt.RARE_COMBINATION: fits & is_rare,
    }
    doubt = np.select(list(doubts.values()), list(doubts), Doubt.NONE).astype(np.int8)
    return Ruling(sign, doubt, 2 * quirk * lean > lean**2)
