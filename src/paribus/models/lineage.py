"""Following each of the table's columns through a model's steps and into its members.

`trace` says which feature is behind each prepared column, and `readers` which estimators meet a
feature's values as the table has them. Steps are matched by exact type, because a subclass may do
anything. A new step that works column by column is one line of `_SOURCES`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from paribus._runtime import private
from paribus.models.structure import Part, flat_steps, sklearn_name

NO_FEATURE = -1

_ONE_TO_ONE = (
    "Binarizer", "MaxAbsScaler", "MinMaxScaler", "OrdinalEncoder", "PowerTransformer",
    "QuantileTransformer", "RobustScaler", "StandardScaler",
)  # fmt: skip
_SELECTORS = (
    "GenericUnivariateSelect", "RFE", "RFECV", "SelectFdr", "SelectFpr", "SelectFromModel",
    "SelectFwe", "SelectKBest", "SelectPercentile", "SequentialFeatureSelector",
    "VarianceThreshold",
)  # fmt: skip


class NotColumnwiseError(Exception):
    """Why a pipeline's preparation cannot be split up by feature."""


class Reading(NamedTuple):
    """A step or a single part's estimator, and the feature in each of the columns that it gets.

    That is `NO_FEATURE` where a step before it made or changed the column.
    """

    estimator: Any
    features: np.ndarray


def trace(steps: Sequence[Any], owners: np.ndarray) -> np.ndarray:
    """From the feature behind each column that goes in, that behind each that comes out.

    Raises `NotColumnwiseError` unless every step is known to make each column from one other.
    """
    walk = _Walk()
    columns = walk.through(steps, np.column_stack([owners, owners]))
    for step in walk.unknown[:1]:
        raise NotColumnwiseError(
            f"the step {type(step).__name__} is not known to work column by column"
        )
    return columns[:, _OWNER]


def readers(part: Part, features: np.ndarray) -> list[Reading]:
    """Whatever meets some feature unchanged, in the order in which the rows come to it.

    `features` numbers the columns that `part` gets, in the order in which it was fitted to them.
    """
    walk = _Walk()
    walk.into(part, np.column_stack([features, features]))
    return [reading for reading in walk.readings if (reading.features != NO_FEATURE).any()]


# A walk has a line for each column: the feature behind it, and the same if its values are intact.
_OWNER, _INTACT = 0, 1
_LOST = np.empty((0, 2), int)


@dataclass
class _Walk:
    readings: list[Reading] = field(default_factory=list)
    unknown: list[Any] = field(default_factory=list)

    def into(self, part: Part, columns: np.ndarray) -> None:
        columns = self.through(part.steps, columns)
        if columns is _LOST:
            return
        if not part.members:
            self.readings.append(Reading(part.estimator, columns[:, _INTACT]))
        for member in part.members:
            self.into(member, columns if member.columns is None else columns[member.columns])

    def through(self, steps: Sequence[Any], columns: np.ndarray) -> np.ndarray:
        """`_LOST` once not even the number of columns is known."""
        for step in steps:
            if (columns := self._step(step, columns)) is _LOST:
                break
        return columns

    def _step(self, step: Any, columns: np.ndarray) -> np.ndarray:
        name = None if "transform" in getattr(step, "__dict__", ()) else sklearn_name(step)
        if name == "ColumnTransformer":
            return self._column_transformer(step, columns)
        if name == "FeatureUnion":
            kept = (flat_steps(one) for _, one in step.transformer_list if one != "drop")
            parts = [self.through(steps, columns) for steps in kept]
            return _LOST if any(part is _LOST for part in parts) else np.concatenate(parts)
        if name == "FunctionTransformer" and step.func is None:  # how "passthrough" is stored
            return columns
        self.readings.append(Reading(step, columns[:, _INTACT]))
        if name not in _SOURCES:
            self.unknown.append(step)
            return _LOST
        made = columns[_SOURCES[name](step, np.arange(len(columns)))]
        n_intact = len(made) if name in _SELECTORS else 0
        if name == "SimpleImputer":
            n_intact = int(_imputed(step).sum())
        made[n_intact:, _INTACT] = NO_FEATURE
        return made

    def _column_transformer(self, step: Any, columns: np.ndarray) -> np.ndarray:
        parts = [columns[:0]]
        for name, transformer, _ in step.transformers_:
            if width := step.output_indices_[name].stop - step.output_indices_[name].start:
                given = columns[private.transformer_inputs(step, name)]
                made = self.through(flat_steps(transformer), given)
                parts.append(np.full((width, 2), NO_FEATURE) if made is _LOST else made)
        return np.concatenate(parts)


def _one_hot(step: Any, inputs: np.ndarray) -> np.ndarray:
    widths = np.array([len(levels) for levels in step.categories_])
    for position, rare in enumerate(getattr(step, "infrequent_categories_", ())):
        widths[position] -= 0 if rare is None else len(rare) - 1
    if step.drop_idx_ is not None:
        widths -= [dropped is not None for dropped in step.drop_idx_]
    return np.repeat(inputs, widths)


def _imputed(step: Any) -> np.ndarray:
    return (step.statistics_ == step.statistics_) | step.keep_empty_features


def _imputer(step: Any, inputs: np.ndarray) -> np.ndarray:
    flagged = step.indicator_.features_ if step.add_indicator else []
    return np.concatenate([inputs[_imputed(step)], inputs[flagged]])


def _bins(step: Any, inputs: np.ndarray) -> np.ndarray:
    return inputs if step.encode == "ordinal" else np.repeat(inputs, step.n_bins_)


# From the positions of the columns that go into a step, the one behind each that comes out.
_SOURCES: dict[str | None, Callable[[Any, np.ndarray], np.ndarray]] = {
    **dict.fromkeys(_ONE_TO_ONE, lambda _, inputs: inputs),
    **dict.fromkeys(_SELECTORS, lambda step, inputs: inputs[step.get_support()]),
    "KBinsDiscretizer": _bins,
    "MissingIndicator": lambda step, inputs: inputs[step.features_],
    "OneHotEncoder": _one_hot,
    "SimpleImputer": _imputer,
    "SplineTransformer": lambda step, inputs: inputs.repeat(step.n_features_out_ // len(inputs)),
    "TargetEncoder": lambda step, inputs: inputs.repeat(len(step.encodings_) // len(inputs)),
}
