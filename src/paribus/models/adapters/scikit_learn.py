"""scikit-learn's estimators, and any others that keep to its conventions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from paribus._runtime import private
from paribus.models.adapters.base import (
    NUMBER,
    Adapter,
    Calling,
    Expected,
    levels_of,
    predict,
    predict_proba,
    real_names,
    several_outcomes,
)
from paribus.models.predicts import Family, Meaning, Quantile
from paribus.models.structure import sklearn_name

_FAMILIES: dict[object, Family] = {
    "poisson": "poisson",
    "gamma": "gamma",
    "PoissonRegressor": "poisson",
    "GammaRegressor": "gamma",
}


class Estimator(Adapter):
    def calling(self) -> Calling | None:
        model, classes = self.fitted, getattr(self.fitted, "classes_", None)
        if isinstance(classes, list) and classes and np.ndim(classes[0]):
            raise several_outcomes()
        classes = np.asarray(classes).tolist() or None  # a CatBoost regressor has an empty array
        if hasattr(model, "predict_proba"):
            return Calling(predict_proba, "classification", classes, gives_probabilities=True)
        if not hasattr(model, "predict"):
            return super().calling()
        if classes is not None:
            return Calling(predict, "classification", classes, gives_labels=True)
        is_regressor = hasattr(model, "get_params") and hasattr(model, "n_features_in_")
        return Calling(predict, "regression" if is_regressor else None)

    def meaning(self) -> Meaning:
        from sklearn.utils import get_tags

        model = self.fitted
        lineage = [cls.__name__ for cls in type(model).__mro__]
        if "SurvivalAnalysisMixin" in lineage:  # scikit-survival
            return Meaning("score")
        if "BaseEstimator" not in lineage:
            return Meaning()
        kind, loss = get_tags(model).estimator_type, getattr(model, "loss", None)
        if kind in ("clusterer", "outlier_detector") or "BaseMixture" in lineage:
            return Meaning("label")
        is_quantile = loss == "quantile" or getattr(model, "strategy", None) == "quantile"
        if is_quantile or "QuantileRegressor" in lineage:
            level = model.alpha if "BaseGradientBoosting" in lineage else model.quantile
            return Meaning(Quantile(level) if 0 < level < 1 else "score")
        if "TweedieRegressor" in lineage:
            return Meaning(None, tweedie_family(model.power))
        names = (str(loss), str(getattr(model, "criterion", None)), *lineage)
        return Meaning(None, next((_FAMILIES[name] for name in names if name in _FAMILIES), None))

    def groups(self) -> list[Any] | None:
        model = self.fitted
        if hasattr(model, "classes_"):
            return None
        if hasattr(model, "offset_"):  # an outlier detector
            return [-1, 1]
        centres = getattr(model, "cluster_centers_", getattr(model, "means_", None))
        return None if centres is None else list(range(len(centres)))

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


def tweedie_family(power: float) -> Family | None:
    return None if power < 1 else "poisson" if power == 1 else "gamma" if power == 2 else "tweedie"


def own_categories(trees: Any) -> dict[int, np.ndarray]:
    """The levels of each column that scikit-learn's trees take as a category, by its position."""
    if getattr(trees, "is_categorical_", None) is None:
        return {}
    parts = private.category_encoder(trees).named_transformers_.values()
    found = next(part.categories_ for part in parts if hasattr(part, "categories_"))
    return dict(zip(np.flatnonzero(trees.is_categorical_).tolist(), found, strict=True))
