"""One adapter for each library: how its models are called, what they expect, and their refit.

An adapter knows one object. Wrappers are the business of `paribus.models.structure`.
A new library is a subclass of `Adapter`, and a line here. None imports its library until it must.
"""

from collections.abc import Iterable
from typing import Any

from paribus.models.adapters.averaged import Averaged, AveragedModels
from paribus.models.adapters.base import Adapter
from paribus.models.adapters.catboost import CatBoost
from paribus.models.adapters.lightgbm import LightGBM
from paribus.models.adapters.mlflow import Mlflow
from paribus.models.adapters.onnx import Onnx, OnnxModel
from paribus.models.adapters.scikit_learn import Estimator, ScikitLearn
from paribus.models.adapters.statsmodels import Statsmodels
from paribus.models.adapters.xgboost import XGBoost

_ADAPTERS: dict[str, type[Adapter]] = {
    "xgboost": XGBoost,
    "lightgbm": LightGBM,
    "catboost": CatBoost,
    "statsmodels": Statsmodels,
}


def adapter_of(fitted: Any) -> Adapter:
    if isinstance(fitted, OnnxModel):
        return Onnx(fitted)
    if isinstance(fitted, AveragedModels):
        return Averaged(fitted)
    if library_of(fitted) == "mlflow" and hasattr(fitted, "loader_module"):
        return Mlflow(fitted)
    if package := package_of(fitted, _ADAPTERS):
        return _ADAPTERS[package](fitted)
    if library_of(fitted) == "sklearn":
        return ScikitLearn(fitted)
    is_estimator = any(hasattr(fitted, name) for name in ("predict", "predict_proba", "transform"))
    return Estimator(fitted) if is_estimator else Adapter(fitted)


def package_of(fitted: Any, packages: Iterable[str]) -> str | None:
    """The first of these that the model's class, or one that it derives from, belongs to."""
    own = {cls.__module__.partition(".")[0] for cls in type(fitted).__mro__}
    return next((package for package in packages if package in own), None)


def library_of(fitted: Any) -> str:
    return type(fitted).__module__.partition(".")[0]
