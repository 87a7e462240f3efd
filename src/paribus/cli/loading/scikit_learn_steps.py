"""Following a table's columns through scikit-learn's composite estimators."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from paribus.cli.loading.expected import NUMBER, Expected, Names, by_name, levels_of


def follow_columns(
    model: Any, names: Names, expectations: Callable[[Any, Names], dict[str, Expected]]
) -> dict[str, Expected]:
    """`expectations` is asked about each estimator inside, which may be of another library."""
    found: dict[str, Expected] = {}
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            found = expectations(step, names) | found
            if not any(names := _names_after(step, names)):
                break
    elif parts := _parts(model, names):
        for part, part_names in parts:
            found |= {
                n: e
                for n, e in expectations(part, part_names).items()
                if e.levels or n not in found
            }
    elif hasattr(model, "categories_"):
        found = by_name(names, [levels_of(levels) for levels in model.categories_])
    elif (
        not isinstance(model, FunctionTransformer | SimpleImputer)
        and not get_tags(model).input_tags.string
    ):
        found = by_name(names, [NUMBER] * len(names))
    return found


def _parts(model: Any, names: Names) -> list[tuple[Any, Names]]:
    """The fitted estimators to which a composite one hands its own input."""
    if isinstance(model, ColumnTransformer):
        return [
            (part, _select(model, names, columns))
            for _, part, columns in model.transformers_
            if np.size(columns)
        ]
    if isinstance(model, FeatureUnion):
        return [(part, names) for _, part in model.transformer_list]
    if hasattr(model, "calibrated_classifiers_"):
        return [(model.calibrated_classifiers_[0].estimator, names)]
    if hasattr(model, "named_estimators_"):
        return [(part, names) for part in model.estimators_]
    # The last is the encoder inside a histogram gradient booster.
    for attribute in ("best_estimator_", "regressor_", "estimator_", "_preprocessor"):
        if hasattr(inner := getattr(model, attribute, None), "n_features_in_"):
            return [(inner, names)]
    return [(model.estimator, names)] if isinstance(model, FrozenEstimator) else []


def _select(step: ColumnTransformer, names: Names, columns: Any) -> Names:
    by_label = pd.Series(names, index=getattr(step, "feature_names_in_", None), dtype=object)
    ends = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
    picked = columns if isinstance(columns, slice) else ends
    is_labelled = any(isinstance(end, str) for end in ends)
    return (by_label.loc if is_labelled else by_label.iloc)[picked].tolist()


def _names_after(step: Any, names: Names) -> Names:
    """Which columns come out of a step with their values as they went in."""
    if step in (None, "passthrough") or (isinstance(step, FunctionTransformer) and not step.func):
        return names
    if isinstance(step, SimpleImputer):
        own = getattr(step, "feature_names_in_", [f"x{i}" for i in range(len(names))])
        ours = dict(zip(own, names, strict=True))
        return [ours.get(name) for name in step.get_feature_names_out()]
    if not isinstance(step, ColumnTransformer):
        return []
    after: list[str | None] = []
    for label, part, columns in step.transformers_:
        if width := step.output_indices_[label].stop - step.output_indices_[label].start:
            after += _names_after(part, _select(step, names, columns)) or [None] * width
    return after
