"""What predictions are scored against."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

# Probabilities this close are one number, reached by sums in another order.
ROUNDING = 1e-12


@dataclass(frozen=True)
class DecisionRule:
    """From predictions to a class: the likeliest, or the target class from a cut-off up."""

    target: int | None = None  # the class that counts as the event, if there is one
    cutoff: float | None = None
    is_inclusive: bool = False  # a prediction at the cut-off decides for the target class

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        """`(sets, rows)`. A tie goes to the earlier class by default."""
        has_many = predictions.shape[1] > 1
        if has_many and self.cutoff is None:
            return _likeliest(predictions)
        cutoff = 0.5 if self.cutoff is None else self.cutoff
        slack = -ROUNDING if self.is_inclusive or self.target == 0 else ROUNDING
        is_event = predictions[:, self.target if has_many else 0] > cutoff + slack
        if not has_many:
            return (is_event if self.target else ~is_event).astype(np.intp)
        is_target = (np.arange(predictions.shape[1]) == self.target)[:, None]
        return np.where(
            is_event, self.target or 0, _likeliest(np.where(is_target, -1, predictions))
        )


def _likeliest(predictions: np.ndarray) -> np.ndarray:
    return (predictions >= predictions.max(axis=1, keepdims=True) - ROUNDING).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Truth:
    """Scores take predictions as `(sets, outputs, rows)`: many sets at once for the same rows.

    A regression and a two-class model have one output. Any other has one for each class.
    """

    values: np.ndarray  # (outputs, rows): the number, or 1 where the output's class occurred
    weights: np.ndarray  # positive, and summing to 1
    classes: np.ndarray | None = None  # each row's position among the model's classes
    rule: DecisionRule = field(default_factory=DecisionRule)
    is_saturated: bool = False  # probabilities come so near 0 or 1 that tiny gaps are real
    level: float | None = None  # of the quantile that is predicted, if one is
    is_reversed: bool = False  # a higher prediction stands for a lower value
    has_censoring: bool = False  # the values are times, and negative where censored

    @property
    def n_classes(self) -> int:
        return max(2, len(self.values))

    @property
    def target(self) -> int | None:
        return self.rule.target

    @property
    def target_output(self) -> int:
        return (self.target or 0) if len(self.values) > 1 else 0

    @cached_property
    def class_shares(self) -> np.ndarray:
        assert self.classes is not None
        return np.bincount(self.classes, self.weights, self.n_classes)

    def take(self, rows: np.ndarray) -> "Truth":
        classes, weights = None if self.classes is None else self.classes[rows], self.weights[rows]
        values = self.values[:, rows]
        return replace(self, values=values, weights=weights / weights.sum(), classes=classes)

    def without_rounding_error(self, predictions: np.ndarray) -> np.ndarray:
        """Probabilities that are equal, and exactly 0 or 1, whichever engine summed them."""
        if self.classes is None or np.abs(predictions - 0.5).max() > 0.501:  # or they are scores
            return predictions
        return np.clip(predictions if self.is_saturated else predictions.round(12), 0, 1)


# Each set's score, and each row's influence on it, `(sets, rows)`: to first order, the score moves
# as the weighted mean of the influences does. They need not be centered.
Scored = tuple[np.ndarray, np.ndarray]
Formula = Callable[[Truth, np.ndarray], Scored]


def are_saturated(probabilities: np.ndarray) -> bool:
    """True for a model such as naive Bayes, which tells 1e-13 from 1e-20."""
    margin = np.minimum(probabilities, 1 - probabilities)
    return bool(((margin > 1e-14) & (margin < 1e-9)).any())
