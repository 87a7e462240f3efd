"""A curve in words: where it rises and falls, or that it has no simple shape."""

import numpy as np

from paribus.data.feature import Feature
from paribus.quantity import Quantity

_RIPPLE = 0.2  # of the curve's range: a smaller turn is no part of its shape


def shape(feature: Feature, values: np.ndarray, curve: np.ndarray, quantity: Quantity) -> str:
    """Such as "falls from 5200 at 1920 to 4500 at 1970, then rises to 5200 at 2020"."""
    is_known = ~np.isnan(values)
    if feature.is_categorical or is_known.sum() < 2 or not np.ptp(curve[is_known]):
        ends = [curve.argmin(), curve.argmax()]
        low, high = _points(feature, values[ends], curve[ends], quantity, "for")
        return f"runs from {low} to {high}"
    gap = "" if is_known.all() else f", and is {quantity.text(curve[-1])} where that is missing"
    values, curve = values[is_known], curve[is_known]
    turns = _turns(curve)
    if len(turns) > 3:
        ends = [curve.argmin(), curve.argmax()]
        low, high = _points(feature, values[ends], curve[ends], quantity, "at")
        return f"goes up and down, between {low} and {high}{gap}"
    first, second, *third = _points(feature, values[turns], curve[turns], quantity, "at")
    verbs = ("rises", "falls") if curve[turns[1]] > curve[turns[0]] else ("falls", "rises")
    then = f", then {verbs[1]} to {third[0]}" if third else ""
    return f"{verbs[0]} from {first} to {second}{then}{gap}"


def _points(
    feature: Feature, values: np.ndarray, curve: np.ndarray, quantity: Quantity, joint: str
) -> list[str]:
    pairs = zip(quantity.texts(curve.tolist()), values, strict=True)
    return [f"{text} {joint} {feature.worded(value)}" for text, value in pairs]


def _turns(curve: np.ndarray) -> list[int]:
    """The alternating highs and lows that differ by more than a ripple."""
    least = _RIPPLE * np.ptp(curve)
    start = int((np.maximum.accumulate(curve) - np.minimum.accumulate(curve) > least).argmax())
    is_rising = curve[start] > curve[0]
    turns = [int(curve[:start].argmin() if is_rising else curve[:start].argmax()), start]
    for i in range(start + 1, len(curve)):
        gain = (curve[i] - curve[turns[-1]]) * (1 if is_rising else -1)
        if gain > 0:
            turns[-1] = i
        elif -gain > least:
            turns.append(i)
            is_rising = not is_rising
    return turns
