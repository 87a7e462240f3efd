"""Everything that a method may need, and what is worked out once and shared among methods."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from paribus._runtime.blocks import Runner
from paribus.data.distribution import Distribution
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.choice import Engines
from paribus.engines.folds import Fold, refit_folds
from paribus.engines.interface import Engine, Job
from paribus.engines.scale import check_scale
from paribus.errors import InputError
from paribus.models.model import Model
from paribus.models.outcome import Outcome

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Context:
    label: str
    model: Model
    data: Table
    outcome: "Outcome | None"
    weights: np.ndarray  # all ones unless `is_weighted`
    is_weighted: bool
    residual_function: Callable[[np.ndarray, np.ndarray], Any] | None
    splits: list[tuple[np.ndarray, np.ndarray]] | None  # training and test rows, under `cv`
    engines: Engines
    runner: Runner
    _remembered: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_remembered": {}}

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute once per explainer. Two threads may both compute, and then share one answer."""
        if key not in self._remembered:
            return self._remembered.setdefault(key, compute())
        return self._remembered[key]

    def engine(self, job: Job, schema: Schema | None = None, scale: str = "response") -> Engine:
        """Pass the schema of the rows being explained, which may have categories of their own."""
        check_scale(scale, self.model)
        return self.engines.choose(job, schema or self.data.schema, scale)

    def predict(self, rows: Table, scale: str = "response") -> np.ndarray:
        return self.engine(Job(len(rows)), rows.schema, scale).predict(rows.values)

    def predictions(self, scale: str = "response") -> np.ndarray:
        """The model's predictions for all of `data`."""
        return self.remember(("predictions", scale), lambda: self.predict(self.data, scale))

    def predictions_by(self, engine: Engine) -> np.ndarray:
        """`predictions` on the engine's scale: from the trees, if it has them to hand."""
        if engine.choice.name != "tree":
            return self.predictions(engine.scale)
        return self.remember(("by trees", engine.scale), lambda: engine.predict(self.data.values))

    def mean_prediction(self) -> np.ndarray:
        return self.mean(self.predictions())

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over the rows of `data`, by weight."""
        return np.average(values, axis=0, weights=self.weights)

    def distribution(self, feature: int) -> Distribution:
        column, weights = self.data.values[:, feature], self.weights if self.is_weighted else None
        return self.remember(("distribution", feature), lambda: Distribution.of(column, weights))

    def sample(self, size: int, random_state: int | None = 0) -> np.ndarray:
        """The positions of `size` rows drawn by weight, or of all that count if there are fewer."""
        counted = np.flatnonzero(self.weights)
        if len(counted) <= size:
            return counted
        chances = self.weights[counted] / self.weights.sum() if self.is_weighted else None
        drawn = np.random.default_rng(random_state).choice(counted, size, self.is_weighted, chances)
        return np.sort(drawn)

    def sampled(self, size: int) -> "Context":
        """This context on a sample of its rows, without `cv`."""
        if len(self.data) <= size:
            return self
        drawn = self.sample(size)
        return replace(self.on_rows(drawn), weights=self.sample_weights(drawn))

    def on_rows(self, rows: np.ndarray) -> "Context":
        """This context on some of its rows, without `cv`."""
        return replace(
            self,
            data=self.data.take(rows),
            weights=self.weights[rows],
            outcome=self.outcome and self.outcome.take(rows),
            splits=None,
            _remembered={"is training": self.is_training_data},
        )

    def sample_weights(self, drawn: np.ndarray) -> np.ndarray:
        """Rows that were drawn by weight count alike; all the rows count by their own weights."""
        is_everyone = len(drawn) == np.count_nonzero(self.weights)
        return self.weights[drawn] if is_everyone else np.ones(len(drawn))

    def need_outcome(self, method: str) -> "Outcome":
        if self.outcome is None:
            raise InputError(
                f"{method} compares predictions with true outcomes. Pass y to the Explainer."
            )
        return self.outcome

    @property
    def has_probabilities(self) -> bool:
        """False for a regression, and for a classifier that gives only its decisions."""
        if not self.model.is_classifier or self.model.gives_labels:
            return False
        if not self.model.is_custom and hasattr(self.model.fitted, "predict_proba"):
            return True
        return not np.isin(self.predictions(), (0, 1)).all()

    @property
    def is_training_data(self) -> bool:
        """Whether a tree model shows that it was fitted to `data`."""
        recognise = self.engines.trained_on_data
        return self.remember("is training", lambda: recognise(self.weights, self.outcome))

    @property
    def folds(self) -> list[Fold]:
        """Who predicts each row's residual: a refitted clone under `cv`, else the model itself."""
        if self.splits is None:
            return [Fold(np.arange(len(self.data)), self.engines)]
        splits, y = self.splits, self.need_outcome("cv").given
        weights = self.weights if self.is_weighted else None
        return self.remember("folds", lambda: refit_folds(self.engines, splits, y, weights))

    @property
    def held_out_predictions(self) -> np.ndarray:
        """The predictions that residuals and scores come from: out of fold under `cv`."""
        if self.splits is None:
            return self.predictions()
        return self.remember("held out", self._predict_out_of_fold)

    @property
    def held_out_weights(self) -> np.ndarray:
        """`weights`, but zero for a row that no split of `cv` holds out."""
        if self.splits is None:
            return self.weights
        held_out = np.concatenate([test for _, test in self.splits])
        return self.weights * (np.bincount(held_out, minlength=len(self.data)) > 0)

    def residuals(self, outcomes: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """By the user's residual function, called for each output, or else the difference."""
        if self.residual_function is None:
            return outcomes - predictions
        pairs = zip(outcomes.T.copy(), predictions.T.copy(), strict=True)
        return np.column_stack([_custom_residuals(self.residual_function, *pair) for pair in pairs])

    def _predict_out_of_fold(self) -> np.ndarray:
        predictions = self.predictions().copy()
        for fold in self.folds:
            engine = fold.engines.choose(Job(len(fold.rows)), self.data.schema, "response")
            predictions[fold.rows] = engine.predict(self.data.values[fold.rows])
        return predictions


def _custom_residuals(
    function: Callable[[np.ndarray, np.ndarray], Any], outcomes: np.ndarray, predictions: np.ndarray
) -> np.ndarray:
    try:
        residuals = np.asarray(function(outcomes, predictions), dtype=float).ravel()
    except Exception as error:
        raise InputError(f"residual_function raised {type(error).__name__}: {error}") from error
    if len(residuals) != len(outcomes) or not np.isfinite(residuals).all():
        raise InputError(
            f"residual_function returned {len(residuals):,} values for {len(outcomes):,} rows, "
            f"{(~np.isfinite(residuals)).sum():,} of them NaN or infinite. "
            "It must return one finite number per row."
        )
    return residuals
