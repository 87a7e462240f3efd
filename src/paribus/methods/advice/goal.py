"""The predictions that would do, and how far a prediction is from them."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from paribus.errors import InputError
from paribus.models.model import Model
from paribus.text import listing, number

_SMOOTHING = 1e-3  # forests predict exactly 0 and 1, which have no logit


@dataclass(frozen=True)
class Goal:
    """Arrays of predictions are `(rows, models)`, and a row must meet the goal on every model."""

    low: float
    high: float
    is_probability: bool

    def is_met(self, predictions: np.ndarray) -> np.ndarray:
        return np.asarray(((predictions >= self.low) & (predictions <= self.high)).all(axis=-1))

    def gap(self, predictions: np.ndarray) -> np.ndarray:
        """How far the worst model falls short, on a scale where effects roughly add."""
        scores = self._linked(predictions)
        below = self._linked(self.low) - scores if self.low > -math.inf else -math.inf
        above = scores - self._linked(self.high) if self.high < math.inf else -math.inf
        return np.maximum(below, above).max(axis=-1)

    def text(self, prediction: float) -> str:
        """A prediction, with enough digits that it is seen on its own side of the goal."""

        def side(value: float) -> tuple[bool, bool]:
            return value >= self.low, value <= self.high

        texts = (number(prediction, digits) for digits in range(3, 18))
        return next(t for t in texts if side(float(t.replace(",", ""))) == side(prediction))

    def __str__(self) -> str:
        low, high = number(self.low, 7), number(self.high, 7)
        if self.high == math.inf:
            return f"at least {low}"
        return f"at most {high}" if self.low == -math.inf else f"between {low} and {high}"

    def _linked(self, values: np.ndarray | float) -> np.ndarray:
        if not self.is_probability:
            return np.asarray(values)
        return np.log((values + _SMOOTHING) / (1 + _SMOOTHING - values))


def read_goal(at_least: float | None, at_most: float | None, model: Model) -> Goal:
    if model.n_outputs > 1:
        raise InputError(
            f"advise needs one prediction to aim for, and the model has {model.n_outputs} classes. "
            f"Pass the Explainer a target_class, one of {listing(map(repr, model.classes))}."
        )
    if at_least is None and at_most is None:
        raise InputError("advise needs a goal. Pass at_least, at_most or both.")
    low = -math.inf if at_least is None else _bound("at_least", at_least, model)
    high = math.inf if at_most is None else _bound("at_most", at_most, model)
    if low > high:
        raise InputError(f"at_least={at_least!r} is above at_most={at_most!r}. Swap them.")
    return Goal(low, high, model.is_classifier)


def _bound(argument: str, value: object, model: Model) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{argument}={value!r} must be a finite number.")
    if model.is_classifier and not 0 <= float(value) <= 1:
        raise InputError(
            f"{argument}={value!r} must be a probability between 0 and 1, such as 0.5."
        )
    return float(value)
