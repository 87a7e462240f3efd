"""What predictions are scored against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Probabilities this close are one number, reached by sums in another order.
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Truth:
    """Scores take predictions as `(sets, outputs, rows)`: many sets at once for the same rows.

    A regression and a two-class model have one output. Any other has one for each class.
    """

    values: np.ndarray  # (outputs, rows): the number, or 1 where the output's class occurred
    weights: np.ndarray  # positive, and summing to 1
    classes: np.ndarray | None = None  # each row's position among the model's classes
    target: int | None = None  # the class that counts as the event, if there is one
    is_saturated: bool = False  # probabilities come so near 0 or 1 that tiny gaps are real
    half_is_event: bool = False  # a probability of one half decides for the target class

    @property
    def n_classes(self) -> int:
        return max(2, len(self.values))

    @property
    def target_output(self) -> int:
        return (self.target or 0) if len(self.values) > 1 else 0

    @cached_property
    def class_shares(self) -> np.ndarray:
        assert self.classes is not None
        return np.bincount(self.classes, self.weights, self.n_classes)

    def decisions(self, predictions: np.ndarray) -> np.ndarray:
        """The likeliest class, `(sets, rows)`. A tie goes to the earlier one by default."""
        if len(self.values) > 1:
            best = predictions.max(axis=1, keepdims=True)
            return (predictions >= best - ROUNDING).argmax(axis=1)
        ties_to_target = self.half_is_event or self.target == 0
        is_event = predictions[:, 0] > (0.5 - ROUNDING if ties_to_target else 0.5 + ROUNDING)
        return (is_event if self.target else ~is_event).astype(np.intp)

    def without_rounding_error(self, predictions: np.ndarray) -> np.ndarray:
        """Probabilities that are equal, and exactly 0 or 1, whichever engine summed them."""
        if self.classes is None:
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
