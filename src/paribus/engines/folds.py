"""Clones of the model, each refitted without some rows, for when `data` is the training set."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from paribus.data.table import Table
from paribus.engines.choice import Engines
from paribus.errors import InputError
from paribus.models.model import Model
from paribus.text import listing


@dataclass(frozen=True, eq=False)
class Fold:
    """Some rows of `data`, and the engines of a model that did not see them. No row is in two."""

    rows: np.ndarray
    engines: Engines


def read_splits(
    cv: Any, model: Model, data: Table, y: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows for each split. A row is tested in the first that holds it out."""
    from sklearn.model_selection import KFold, StratifiedKFold, check_cv

    if not hasattr(model.fitted, "get_params") or not hasattr(model.fitted, "fit"):
        raise InputError(
            f"cv refits clones of the model, and a {type(model.fitted).__name__} cannot be cloned. "
            "Use a scikit-learn style estimator, or pass held-out rows as data without cv."
        )
    try:
        if isinstance(cv, Integral):
            kind = StratifiedKFold if model.is_classifier else KFold
            splitter = kind(int(cv), shuffle=True, random_state=0)
        else:
            splitter = check_cv(cv)
        positions = np.arange(len(data))
        given = [(positions[a], positions[b]) for a, b in splitter.split(data.values, y)]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"cv cannot split data: {error} Pass a number of folds, a splitter, or a list of "
            "(train, test) positions such as list(GroupKFold().split(data, y, groups))."
        ) from error
    splits, is_tested = [], np.zeros(len(data), dtype=bool)
    for train, test in given:
        if not is_tested[test].all():
            splits.append((train, test[~is_tested[test]]))
        is_tested[test] = True
    if not splits:
        raise InputError("cv holds out no rows. Pass at least one split with test rows.")
    return splits


def refit_folds(
    engines: Engines,
    splits: list[tuple[np.ndarray, np.ndarray]],
    y: np.ndarray,
    weights: np.ndarray | None,
) -> list[Fold]:
    model, data, runner = engines.model, engines.data, engines.runner
    clones = runner.map(partial(_refit, model, data, y, weights), [train for train, _ in splits])
    return [
        Fold(test, Engines(replace(model, fitted=clone), data, runner, engines.preference))
        for (_, test), clone in zip(splits, clones, strict=True)
    ]


def _refit(
    model: Model, data: Table, y: np.ndarray, weights: np.ndarray | None, train: np.ndarray
) -> Any:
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
    return estimator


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
