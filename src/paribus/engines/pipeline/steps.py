"""Taking a pipeline apart, and following each feature through the steps that are understood.

Types are matched exactly, because a subclass may do anything.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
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


def unwrap(fitted: Any) -> tuple[list[Any], Any]:
    """The steps that prepare the rows, in order, and the estimator that then predicts."""
    kind = sklearn_name(fitted)
    if kind in _SEARCHES and hasattr(fitted, "best_estimator_"):
        return unwrap(fitted.best_estimator_)
    if kind == "FrozenEstimator":
        return unwrap(fitted.estimator)
    if kind != "Pipeline":
        return [], fitted
    *first, last = (step for _, step in fitted.steps)
    inner, final = unwrap(last)
    return [step for part in first for step in _flattened(part)] + inner, final


def sklearn_name(estimator: Any) -> str | None:
    """The name of its exact type, if that is one of scikit-learn's own."""
    kind = type(estimator)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else None


def trace(steps: list[Any], owners: np.ndarray) -> np.ndarray:
    """From the feature behind each column that goes in, that behind each that comes out."""
    for step in steps:
        follow = _FOLLOWERS.get(sklearn_name(step))
        if follow is None or "transform" in vars(step):
            raise _unknown(step)
        owners = follow(step, owners)
    return owners


def _flattened(step: Any) -> list[Any]:
    if step is None or (isinstance(step, str) and step == "passthrough"):
        return []
    first, last = unwrap(step)
    return [step] if last is step else first + _flattened(last)


def _unknown(step: Any) -> NotColumnwiseError:
    return NotColumnwiseError(
        f"the step {type(step).__name__} is not known to work column by column"
    )


def _column_transformer(step: Any, owners: np.ndarray) -> np.ndarray:
    parts = [owners[:0]]
    for name, part, _ in step.transformers_:
        place = step.output_indices_[name]
        if place.stop > place.start:
            parts.append(trace(_flattened(part), owners[step._transformer_to_input_indices[name]]))
    return np.concatenate(parts)


def _union(step: Any, owners: np.ndarray) -> np.ndarray:
    parts = [part for _, part in step.transformer_list if part != "drop"]
    return np.concatenate([trace(_flattened(part), owners) for part in parts])


def _function(step: Any, owners: np.ndarray) -> np.ndarray:
    if step.func is not None:  # without one, it is how "passthrough" is stored
        raise _unknown(step)
    return owners


def _one_hot(step: Any, owners: np.ndarray) -> np.ndarray:
    widths = np.array([len(levels) for levels in step.categories_])
    for position, rare in enumerate(getattr(step, "infrequent_categories_", ())):
        widths[position] -= 0 if rare is None else len(rare) - 1
    if step.drop_idx_ is not None:
        widths -= [dropped is not None for dropped in step.drop_idx_]
    return np.repeat(owners, widths)


def _imputer(step: Any, owners: np.ndarray) -> np.ndarray:
    is_kept = (step.statistics_ == step.statistics_) | step.keep_empty_features
    flagged = step.indicator_.features_ if step.add_indicator else []
    return np.concatenate([owners[is_kept], owners[flagged]])


def _target_encoder(step: Any, owners: np.ndarray) -> np.ndarray:
    return np.repeat(owners, len(step.encodings_) // len(owners))


def _bins(step: Any, owners: np.ndarray) -> np.ndarray:
    return owners if step.encode == "ordinal" else np.repeat(owners, step.n_bins_)


_FOLLOWERS: dict[str | None, Callable[[Any, np.ndarray], np.ndarray]] = {
    **dict.fromkeys(_ONE_TO_ONE, lambda _, owners: owners),
    **dict.fromkeys(_SELECTORS, lambda step, owners: owners[step.get_support()]),
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _union,
    "FunctionTransformer": _function,
    "KBinsDiscretizer": _bins,
    "MissingIndicator": lambda step, owners: owners[step.features_],
    "OneHotEncoder": _one_hot,
    "SimpleImputer": _imputer,
    "SplineTransformer": lambda step, owners: owners.repeat(step.n_features_out_ // len(owners)),
    "TargetEncoder": _target_encoder,
}
