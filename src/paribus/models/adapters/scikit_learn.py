"""scikit-learn's estimators, and any others that keep to its conventions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus._runtime import private
from paribus.errors import InputError
from paribus.models.adapters.base import (
    NUMBER,
    Adapter,
    Calling,
    Expected,
    levels_of,
    predict,
    predict_proba,
    real_names,
)
from paribus.models.structure import sklearn_name


class Estimator(Adapter):
    def calling(self) -> Calling | None:
        model, classes = self.fitted, getattr(self.fitted, "classes_", None)
        if isinstance(classes, list) and classes and np.ndim(classes[0]):
            raise InputError(
                "model predicts several outcomes at once. Pick one with predict_function, such as "
                "lambda model, rows: model.predict_proba(rows)[0]."
            )
        classes = np.asarray(classes).tolist() or None  # a CatBoost regressor has an empty array
        if hasattr(model, "predict_proba"):
            return Calling(predict_proba, "classification", classes, gives_probabilities=True)
        if not hasattr(model, "predict"):
            return super().calling()
        if classes is not None:
            return Calling(predict, "classification", classes)
        is_regressor = hasattr(model, "get_params") and hasattr(model, "n_features_in_")
        return Calling(predict, "regression" if is_regressor else None)

    def feature_names(self) -> list[str] | None:
        return real_names(getattr(self.fitted, "feature_names_in_", None))

    def feature_count(self) -> int | None:
        return getattr(self.fitted, "n_features_in_", None)

    def missing_code(self) -> Any:
        code = getattr(self.fitted, "missing_values", None)
        is_imputer = sklearn_name(self.fitted) is not None  # elsewhere it may name a strategy
        return code if is_imputer and not pd.isna(code) else None

    def unfitted(self) -> Any:
        from sklearn.base import clone

        if not hasattr(self.fitted, "get_params") or not hasattr(self.fitted, "fit"):
            return super().unfitted()
        return clone(self.fitted)


class ScikitLearn(Estimator):
    def expected(self, n_columns: int) -> Sequence[Expected]:
        from sklearn.utils import get_tags

        model = self.fitted
        if hasattr(model, "categories_"):
            return [levels_of(levels) for levels in model.categories_]
        is_open = sklearn_name(model) in ("FunctionTransformer", "SimpleImputer")
        if is_open or get_tags(model).input_tags.string:
            return ()
        found = {j: levels_of(levels) for j, levels in own_categories(model).items()}
        return [found.get(j, NUMBER) for j in range(n_columns)]

    def marks_of_fit(self) -> list[object] | None:
        return [value for name, value in vars(self.fitted).items() if name.endswith("_")]


def own_categories(trees: Any) -> dict[int, np.ndarray]:
    """The levels of each column that scikit-learn's trees take as a category, by its position."""
    if getattr(trees, "is_categorical_", None) is None:
        return {}
    parts = private.category_encoder(trees).named_transformers_.values()
    found = next(part.categories_ for part in parts if hasattr(part, "categories_"))
    return dict(zip(np.flatnonzero(trees.is_categorical_).tolist(), found, strict=True))
