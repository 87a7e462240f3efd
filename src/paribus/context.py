"""Everything that a method may need, and what is worked out once and shared among methods."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from paribus._runtime.blocks import Runner
from paribus.data.distribution import Distribution
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.choice import Engines
from paribus.engines.interface import Engine, Job
from paribus.engines.scale import check_scale
from paribus.errors import InputError
from paribus.models.model import Model
from paribus.models.outcome import Outcome

Value = TypeVar("Value")


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Context:
    label: str
    model: Model
    data: Table
    outcome: Outcome | None
    weights: np.ndarray  # all ones unless `is_weighted`
    is_weighted: bool
    residual_function: Callable[[np.ndarray, np.ndarray], Any] | None
    engines: Engines
    runner: Runner
    exposure: np.ndarray | None = None
    exposure_column: str | None = None
    clusters: np.ndarray | None = None  # as the user gave them, numbered from 0
    given_cutoff: float | None = None
    splits: list[Split] | None = None  # under `cv`
    is_interactive: bool = False  # one row after another will be asked about, so preparing pays
    _remembered: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.exposure is not None and self.model.predicts != "mean":
            raise InputError(
                "exposure is for a model of the mean rate of a count or an amount, and this one is "
                "not. Leave exposure out, or pass predicts='mean'."
            )
        if self.given_cutoff is not None:
            _check_cutoff(self.given_cutoff, self.model)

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
        rows, weights = self.data.values, self.weights if self.is_weighted else None
        return self.remember(
            ("distribution", feature), lambda: Distribution.of_feature(rows, feature, weights)
        )

    def sample(self, size: int, random_state: int | None = 0) -> np.ndarray:
        """The positions of `size` rows drawn by weight, or of all that count if there are fewer."""
        counted = np.flatnonzero(self.weights)
        if len(counted) <= size:
            return counted
        chances = self.weights[counted] / self.weights.sum() if self.is_weighted else None
        drawn = np.random.default_rng(random_state).choice(counted, size, self.is_weighted, chances)
        return np.sort(drawn)

    def sampled(self, size: int) -> "Context":
        """This context on a sample of its rows, for methods that need no outcomes."""
        if len(self.data) <= size:
            return self
        drawn = self.sample(size)
        return replace(
            self,
            data=self.data.take(drawn),
            weights=self.sample_weights(drawn),
            outcome=self.outcome and self.outcome.take(drawn),
            exposure=None,
            clusters=None,
            splits=None,
            _remembered={},
        )

    def sample_weights(self, drawn: np.ndarray) -> np.ndarray:
        """Rows that were drawn by weight count alike; all the rows count by their own weights."""
        is_everyone = len(drawn) == np.count_nonzero(self.weights)
        return self.weights[drawn] if is_everyone else np.ones(len(drawn))

    @property
    def stated_cutoff(self) -> float | None:
        """The user's, or else the model's own."""
        return self.model.threshold if self.given_cutoff is None else self.given_cutoff

    @property
    def cutoff(self) -> float | None:
        """Where the prediction turns into a decision, if it does at any one value."""
        is_halved = len(self.model.classes) == 2 and self.model.predicts != "score"
        return 0.5 if self.stated_cutoff is None and is_halved else self.stated_cutoff

    def need_outcome(self, method: str) -> Outcome:
        if self.outcome is None:
            raise InputError(
                f"{method} compares predictions with true outcomes. Pass y to the Explainer."
            )
        return self.outcome


def _check_cutoff(cutoff: object, model: Model) -> None:
    if isinstance(cutoff, bool) or not isinstance(cutoff, Real) or not np.isfinite(float(cutoff)):
        raise InputError(f"cutoff={cutoff!r} must be a number, such as 0.5.")
    if model.predicts == "label":
        raise InputError(
            f"cutoff={cutoff!r} cannot apply, since the model gives only labels. To cut its "
            "margin, pass predicts='score'."
        )
    if model.n_outputs > 1:
        raise InputError(f"cutoff={cutoff!r} is for one class of many. Pass target_class too.")
    if model.predicts == "probability" and not 0 < float(cutoff) < 1:
        raise InputError(f"cutoff={cutoff!r} must be a probability between 0 and 1, such as 0.08.")
