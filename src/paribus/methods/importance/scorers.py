"""The three ways to take a score: by a formula, by the user's function of the predictions, or by
the user's function of the model itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from paribus.errors import InputError
from paribus.evaluation.held_out import HeldOut
from paribus.stats.scores.truth import Formula

_MOST_REPEATED_ROWS = 10_000_000


@dataclass(frozen=True, eq=False)
class FormulaScorer:
    has_influence: ClassVar[bool] = True
    formula: Formula


@dataclass(frozen=True, eq=False)
class UserFunction:
    """A function that returns a score, and how it is given the rows' weights."""

    name: str
    function: Callable[..., Any]
    weights: np.ndarray | None
    takes_weights: bool

    def __post_init__(self) -> None:
        if self.weights is None or self.takes_weights:
            return
        if (self.weights % 1).any() or self.weights.sum() > _MOST_REPEATED_ROWS:
            raise InputError(
                f"scoring {self.name!r} takes no sample_weight, so it cannot honour the weights. "
                "Give it an argument of that name, or use a score that has one."
            )

    def __call__(self, rows: np.ndarray, arguments: Callable[[np.ndarray], tuple]) -> float:
        """The score of some rows. A function that takes no weights gets the rows repeated."""
        weighting = {}
        if self.weights is not None and self.takes_weights:
            weighting["sample_weight"] = self.weights[rows]
        elif self.weights is not None:
            rows = np.repeat(rows, self.weights[rows].astype(np.intp))
        try:
            score = float(self.function(*arguments(rows), **weighting))
        except Exception as error:
            raise InputError(
                f"scoring {self.name!r} raised {type(error).__name__}: {error} "
                "It must return one number for this kind of model and outcome."
            ) from error
        if not np.isfinite(score):
            raise InputError(
                f"scoring {self.name!r} returned {score} for {len(rows):,} of the rows. "
                "It must return a finite number."
            )
        return score


@dataclass(frozen=True, eq=False)
class PredictionScorer:
    has_influence: ClassVar[bool] = False
    function: UserFunction
    outcomes: np.ndarray
    present: Callable[[np.ndarray], np.ndarray]  # from `(outputs, rows)` to what the function reads
    stand_in: Any = None  # the estimator to pass first, if the function is a scikit-learn scorer
    sign: float = 1.0

    def scores(self, predictions: np.ndarray, batches: list[np.ndarray]) -> np.ndarray:
        """One score per batch of rows, for predictions `(outputs, rows)`."""
        shown = self.present(predictions)

        def arguments(rows: np.ndarray) -> tuple:
            if self.stand_in is None:
                return self.outcomes[rows], shown[rows]
            return self.stand_in, shown[rows], self.outcomes[rows]

        return self.sign * np.array([self.function(batch, arguments) for batch in batches])


@dataclass(frozen=True, eq=False)
class ModelScorer:
    """`scorer(estimator, X, y)` may read `X` or call any method, so no engine can stand in."""

    has_influence: ClassVar[bool] = False
    function: UserFunction
    outcomes: np.ndarray
    held_out: HeldOut
    sign: float = 1.0

    def scores(
        self, values_of: Callable[[np.ndarray], np.ndarray], batches: list[np.ndarray]
    ) -> np.ndarray:
        """One score per batch of rows: under `cv`, the mean of the folds' scores."""
        return self.sign * np.array([self._score(values_of, batch) for batch in batches])

    def _score(self, values_of: Callable[[np.ndarray], np.ndarray], batch: np.ndarray) -> float:
        scores, sizes = [], []
        for part in self.held_out.parts:
            rows = batch[(batch >= part.span.start) & (batch < part.span.stop)]

            def arguments(rows: np.ndarray, fitted: Any = part.engine.model.fitted) -> tuple:
                return (
                    fitted,
                    self.held_out.data.schema.decode(values_of(rows)),
                    self.outcomes[rows],
                )

            if len(rows):
                scores.append(self.function(rows, arguments))
                sizes.append(self.held_out.weights[rows].sum())
        return float(np.average(scores, weights=sizes))


EngineScorer = FormulaScorer | PredictionScorer
Scorer = EngineScorer | ModelScorer
