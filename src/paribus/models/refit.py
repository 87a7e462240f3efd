"""Fitting a clone of the model to other rows, as cross-validation needs."""

from dataclasses import replace
from typing import Any

import numpy as np

from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.model import Model
from paribus.text import listing


def check_refittable(model: Model) -> None:
    if not hasattr(model.fitted, "get_params") or not hasattr(model.fitted, "fit"):
        raise InputError(
            f"cv refits clones of the model, and a {type(model.fitted).__name__} cannot be cloned. "
            "Use a scikit-learn style estimator, or pass held-out rows as data without cv."
        )


def refit(
    model: Model, data: Table, y: np.ndarray, weights: np.ndarray | None, train: np.ndarray
) -> Model:
    """A clone of the model, fitted to the rows `train` of `data`."""
    from sklearn.base import clone

    try:
        estimator = clone(model.fitted)
        weighting = {} if weights is None else _weighting(estimator, weights[train])
        estimator.fit(data.schema.decode(data.values[train]), y[train], **weighting)
    except Exception as error:
        raise InputError(
            f"cv could not refit the model: {type(error).__name__}: {error}"
        ) from error
    classes = np.asarray(getattr(estimator, "classes_", model.classes)).tolist()
    if model.is_classifier and len(classes) < len(model.classes):
        absent = [label for label in model.classes if label not in classes]
        raise InputError(
            f"A training part of cv has no row of class {listing(map(repr, absent))}. "
            "Use fewer folds, or stratified ones."
        )
    return replace(model, fitted=estimator)


def _weighting(estimator: Any, weights: np.ndarray) -> dict[str, np.ndarray]:
    """The argument that hands weights to the last step, if that step takes any."""
    from sklearn import get_config
    from sklearn.utils.validation import has_fit_parameter

    prefix = ""
    while hasattr(estimator, "steps") and not get_config()["enable_metadata_routing"]:
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    is_taken = has_fit_parameter(estimator, "sample_weight")
    return {f"{prefix}sample_weight": weights} if is_taken else {}
