"""A model's task, classes and outputs, from the model, the outcomes and a trial call."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from paribus._runtime.blocks import evenly_spaced
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.calling import Calling, calling_of
from paribus.models.classes import (
    REST,
    Classes,
    borne_out,
    labels_given,
    labels_of_columns,
    picked_classes,
)
from paribus.models.guards import Watch, check_feature_order, check_features
from paribus.models.model import Model, Pace, as_numbers, ask
from paribus.models.structure import read_structure

_TRIAL_ROWS = 32


def read_model(
    fitted: Any,
    data: Table,
    y: pd.Series | None,
    predict_function: Callable[[Any, Any], Any] | None,
    task: str,
    target_class: Any,
) -> Model:
    calling = _calling(fitted, predict_function)
    if predict_function is None:
        check_features(fitted, data.schema.model_columns)
    spread = evenly_spaced(len(data), _TRIAL_ROWS)
    rows, start = data.schema.decode(data.values[spread]), time.perf_counter()
    trial = ask(calling.predict, fitted, rows)
    pace = Pace((time.perf_counter() - start) / len(spread))
    is_custom = predict_function is not None

    def predict(some: np.ndarray | slice) -> np.ndarray:
        return ask(calling.predict, fitted, data.schema.decode(data.values[some]))

    if _task(task, calling, is_custom, trial, y) == "regression":
        if target_class is not None:
            raise InputError(
                f"target_class={target_class!r} has no meaning in a regression. Leave it out, "
                "or pass task='classification'."
            )
        name = outcome_name(y, "prediction" if y is None else "y")
        model = Model(fitted, calling.predict, is_custom, (name,))
    else:
        gives_labels = not calling.gives_probabilities and _are_labels(trial)
        classes = _classes(calling, is_custom, predict, trial, y, target_class, gives_labels)
        picked = picked_classes(classes, target_class)
        if len(classes) > 2 and trial.shape[1] == 1 and not gives_labels and len(picked) == 1:
            # One column for one of many classes: that class against the rest.
            classes, picked = (REST, classes[picked[0]]), (1,)
        outputs = tuple(str(classes[position]) for position in picked)
        model = Model(fitted, calling.predict, is_custom, outputs, classes, picked, gives_labels)
    model, sample = replace(model, pace=pace), data.take(spread)
    predictions = model.read_answer(trial)
    check_feature_order(model, sample, predictions)
    return replace(model, watch=Watch(model, sample, predictions))


def default_label(fitted: Any) -> str:
    """The name of the function, or of the class that makes the final prediction."""
    fitted = read_structure(fitted).estimator
    name = getattr(fitted, "__name__", type(fitted).__name__).removesuffix("ResultsWrapper")
    return "model" if name in ("<lambda>", "NoneType") else name


def outcome_name(y: pd.Series | None, default: str) -> str:
    return default if y is None or y.name in (None, "") else str(y.name)


def _calling(fitted: Any, predict_function: Callable[[Any, Any], Any] | None) -> Calling:
    if predict_function is not None:
        classes = getattr(fitted, "classes_", None)
        if classes is None or not len(classes) or np.ndim(classes[0]):
            return Calling(predict_function)
        return Calling(predict_function, "classification", np.asarray(classes).tolist())
    calling = calling_of(fitted)
    if calling is None:
        raise InputError(
            f"model is a {type(fitted).__name__}, which has no predict method and cannot be "
            "called. Pass a fitted model, a function of the rows, or a predict_function."
        )
    return calling


def _task(task: str, calling: Calling, is_custom: bool, trial: np.ndarray, y: Any) -> str:
    if task != "auto":
        return task
    if trial.shape[1] > 1 or not _are_numbers(trial):
        return calling.task or "classification"
    could_be_probabilities = bool(((trial >= 0) & (trial <= 1)).all())
    if calling.task is not None:
        is_score = is_custom and y is None and not could_be_probabilities
        is_label = np.isin(trial, calling.classes or []).all()
        return "regression" if is_score and not is_label else calling.task
    if y is None:
        return "regression"
    if y.to_numpy().dtype.kind not in "iuf":
        return "classification"
    is_binary = y.head(99).nunique() <= 2 and (y.nunique() == 2 or y.isin([0, 1]).all())
    return "classification" if is_binary and could_be_probabilities else "regression"


def _are_numbers(answer: np.ndarray) -> bool:
    return answer.dtype.kind in "iufb" or not any(isinstance(cell, str) for cell in answer.flat)


def _are_labels(trial: np.ndarray) -> bool:
    """Floats that are all 0 or 1 serve as probabilities, whichever they were meant to be."""
    if trial.shape[1] > 1:
        return False
    if trial.dtype.kind in "iub" or not _are_numbers(trial):
        return True
    values = trial.astype(float)
    return bool((values % 1 == 0).all() and ((values < 0) | (values > 1)).any())


def _classes(
    calling: Calling,
    is_custom: bool,
    predict: Callable[[Any], np.ndarray],
    trial: np.ndarray,
    y: pd.Series | None,
    target_class: Any,
    gives_labels: bool,
) -> Classes:
    n_columns = trial.shape[1]
    if calling.classes is not None:
        classes = tuple(calling.classes)
        if gives_labels or not is_custom or n_columns > 1:
            return classes
    elif gives_labels:
        return labels_given(predict(slice(None)) if y is None else trial, y)
    else:
        classes = labels_of_columns(n_columns, y)
    if y is None:
        return classes
    return borne_out(classes, y, target_class, n_columns, lambda rows: as_numbers(predict(rows)))
