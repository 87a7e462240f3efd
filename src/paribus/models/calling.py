"""How each library's model is asked for predictions, and what it says about itself."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from paribus.errors import InputError


@dataclass(frozen=True)
class Calling:
    predict: Callable[[Any, Any], Any]
    task: str | None = None
    classes: Sequence[Any] | None = None
    gives_probabilities: bool = False
    # The features that it was fitted on, where it would read others in their place unawares.
    positional_features: Sequence[str] | None = None


def calling_of(model: Any) -> Calling | None:
    """None if there is no known way to call this object."""
    if package := package_of(model, _LIBRARIES):
        return _LIBRARIES[package](model)
    if hasattr(model, "predict") or hasattr(model, "predict_proba"):
        return _estimator(model)
    return Calling(_call) if callable(model) else None


def package_of(model: Any, packages: Iterable[str]) -> str | None:
    """The first of these that the model's class, or one that it derives from, belongs to."""
    own = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    return next((package for package in packages if package in own), None)


def _estimator(model: Any) -> Calling:
    classes = getattr(model, "classes_", None)
    if isinstance(classes, list) and classes and np.ndim(classes[0]):
        raise InputError(
            "model predicts several outcomes at once. Pick one with predict_function, such as "
            "lambda model, rows: model.predict_proba(rows)[0]."
        )
    classes = np.asarray(classes).tolist() or None  # a CatBoost regressor has an empty array
    if hasattr(model, "predict_proba"):
        return Calling(_predict_proba, "classification", classes, gives_probabilities=True)
    if classes is not None:
        return Calling(_predict, "classification", classes)
    is_regressor = hasattr(model, "get_params") and hasattr(model, "n_features_in_")
    return Calling(_predict, "regression" if is_regressor else None)


def _xgboost(model: Any) -> Calling:
    if hasattr(model, "get_booster"):
        return _estimator(model)
    classes = getattr(model, "classes_", None)  # a booster has none unless its owner gave it some
    objective = json.loads(model.save_config())["learner"]["objective"]["name"]
    if objective in ("binary:logistic", "multi:softprob"):
        return Calling(_xgboost_predict, "classification", classes, gives_probabilities=True)
    if objective == "multi:softmax":
        return Calling(_xgboost_softmax, "classification", classes, gives_probabilities=True)
    return Calling(_xgboost_predict, "classification" if objective.startswith("binary") else None)


def _lightgbm(model: Any) -> Calling:
    if hasattr(model, "get_params"):
        names = getattr(model, "feature_name_", None)
        return replace(_estimator(model), positional_features=names)
    # LightGBM 4.6 has no parameters for a model that it read from text.
    objective = str(model.params.get("objective") or model.dump_model(1).get("objective"))
    is_classifier = objective.startswith(("binary", "multiclass", "softmax", "ova", "ovr"))
    task = "classification" if is_classifier else None
    classes = getattr(model, "classes_", None)
    return Calling(_predict, task, classes, is_classifier, model.feature_name())


def _catboost(model: Any) -> Calling:
    classes = np.asarray(model.classes_).tolist() if model.is_fitted() else []
    if hasattr(model, "predict_proba"):
        return Calling(_predict_proba, "classification", classes or None, True)
    if classes:
        return Calling(_catboost_probabilities, "classification", classes, True)
    return Calling(_predict, "regression")


def _statsmodels(fit: Any) -> Calling:
    from paribus.models.statsmodels_fits import describe

    return describe(fit)


_LIBRARIES = {
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "catboost": _catboost,
    "statsmodels": _statsmodels,
}


def _call(model: Any, rows: Any) -> Any:
    return model(rows)


def _predict(model: Any, rows: Any) -> Any:
    return model.predict(rows)


def _predict_proba(model: Any, rows: Any) -> Any:
    return model.predict_proba(rows)


def _xgboost_predict(booster: Any, rows: Any, output_margin: bool = False) -> Any:
    import xgboost

    matrix = xgboost.DMatrix(rows, enable_categorical=True)
    if matrix.num_col() != booster.num_features():  # XGBoost would take the rest as missing
        raise ValueError(f"expected {booster.num_features()} features, got {matrix.num_col()}")
    has_names = matrix.feature_names is not None
    return booster.predict(matrix, output_margin=output_margin, validate_features=has_names)


def _xgboost_softmax(booster: Any, rows: Any) -> Any:
    from scipy.special import softmax

    return softmax(_xgboost_predict(booster, rows, output_margin=True), axis=1)


def _catboost_probabilities(model: Any, rows: Any) -> Any:
    return model.predict(rows, prediction_type="Probability")
