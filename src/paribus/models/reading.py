"""What a model predicts, from the model, the outcomes and a trial call."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.adapters import adapter_of
from paribus.models.adapters.base import Calling
from paribus.models.adapters.statsmodels import Statsmodels
from paribus.models.calling import (
    by_keys,
    calling_of,
    custom_calling,
    custom_meaning,
    meaning_of,
    own_threshold,
    tried_calling,
)
from paribus.models.classes import REST, classes_of_score, picked_classes, read_classes
from paribus.models.exposure import as_rate
from paribus.models.guards import Watch, check_feature_order, check_features, check_repeatable
from paribus.models.model import InverseLink, Model, Pace, as_numbers
from paribus.models.predicts import Declared, Family, Predicts, Quantile, check_predicts
from paribus.models.scales import on_outcome_scale, why_off_scale
from paribus.models.structure import read_structure
from paribus.models.trial import FEW_ROWS, Trial, are_in, are_numbers, are_probabilities, spearman

_SURELY = 3  # standard errors
_INVERSE_LINKS: dict[object, InverseLink] = {"log": "exp", "logit": "expit"}


def read_model(
    fitted: Any,
    data: Table,
    y: pd.Series | None,
    *,
    predict_function: Callable[[Any, Any], Any] | None = None,
    task: str = "auto",
    target_class: Any = None,
    predicts: Declared | None = None,
    exposure: np.ndarray | None = None,
) -> Model:
    _check_arguments(y, task, predicts)
    if predict_function is None:
        calling, meaning = _own_calling(fitted, data, predicts), meaning_of(read_structure(fitted))
    else:
        calling, meaning = custom_calling(fitted, predict_function), custom_meaning(fitted)
    trial = Trial(fitted, calling, predict_function is not None, data, y, exposure)
    start, first = time.perf_counter(), trial.answer.flat[0]
    pace = Pace((time.perf_counter() - start) / len(trial.answer))
    if isinstance(first, dict):
        trial = replace(trial, calling=by_keys(calling, first))

    said, is_declared = predicts or meaning.predicts, predicts is not None
    trial = on_outcome_scale(trial, _INVERSE_LINKS.get(said), is_declared=is_declared)
    if trial.inverse_link and not isinstance(said, Quantile):
        said = meaning.predicts if isinstance(meaning.predicts, Quantile) else None
    if _is_classifier(trial, task, said):
        model = _classifier(trial, said, target_class)
    elif target_class is not None:
        raise InputError(
            f"target_class={target_class!r} has no meaning in a regression. Leave it out, "
            "or pass task='classification'."
        )
    else:
        model = _regression(trial, said, meaning.family, task, is_declared=is_declared)

    if model.predicts == "score":
        model = _oriented(model, trial)

    sample, predictions = data.take(trial.rows), model.read_answer(trial.answer)
    check_repeatable(model, sample, predictions)
    check_feature_order(model, sample, predictions)
    threshold = own_threshold(model, trial.table(trial.rows), predictions)
    model = replace(model, pace=pace, threshold=threshold, watch=Watch(model, sample, predictions))
    if exposure is None:
        return model
    return as_rate(model, trial, exposure, is_vouched_for=predicts == "mean")


def default_label(fitted: Any) -> str:
    """The name of the function, or of the class that makes the final prediction."""
    fitted = read_structure(fitted).estimator
    if isinstance(adapter_of(fitted), Statsmodels):
        fitted = getattr(fitted, "model", fitted)
    name = getattr(fitted, "__name__", type(fitted).__name__)
    return "model" if name in ("<lambda>", "NoneType") else name


def outcome_name(y: pd.Series | None, default: str) -> str:
    return default if y is None or y.name in (None, "") else str(y.name)


def _check_arguments(y: pd.Series | None, task: str, predicts: Declared | None) -> None:
    check_predicts(predicts)
    if task not in ("auto", _task_of(predicts) or task):
        raise InputError(f"task={task!r} does not go with predicts={predicts!r}. Leave task out.")
    if predicts == "probability" and y is not None and y.dtype.kind == "f" and (y % 1).any():
        raise InputError(
            "predicts='probability' needs classes in y, which has fractions. For a share or a "
            "rate, pass predicts='mean'."
        )
    if y is not None and isinstance(y.iloc[0], tuple | np.void):
        raise InputError(
            "y holds several values for each row, as a survival outcome does. Pass one of them, "
            "such as whether the event came by a fixed time, with predicts='score' for a risk."
        )


def _own_calling(fitted: Any, data: Table, predicts: Declared | None) -> Calling:
    calling = calling_of(fitted, predicts)
    if calling is None:
        raise InputError(
            f"model is a {type(fitted).__name__}, which has no predict method and cannot be "
            "called. Pass a fitted model, a function of the rows, or a predict_function."
        )
    check_features(fitted, data.schema.model_columns)
    return tried_calling(fitted, data, predicts) or calling


def _task_of(predicts: Declared | None) -> str | None:
    if predicts == "mean" or isinstance(predicts, Quantile):
        return "regression"
    return "classification" if predicts in ("label", "probability") else None


def _is_classifier(trial: Trial, task: str, said: Declared | None) -> bool:
    calling, y, values = trial.calling, trial.y, trial.values
    if said == "score":
        n_classes = len(calling.classes or ()) if y is None else len(trial.two_classes)
        return n_classes == 2 and task != "regression"
    if told := _task_of(said) if task == "auto" else task:
        return told == "classification"
    if values.shape[1] > 1 or not are_numbers(values):
        return calling.task != "regression"
    if trial.inverse_link == "expit":
        return trial.outcomes is None or bool(trial.two_classes)
    if calling.task is not None:
        is_known = are_probabilities(values) or are_in(values, calling.classes or ())
        is_score = trial.is_custom and y is None and not is_known
        return calling.task == "classification" and not is_score
    if y is None or trial.exposure is not None:
        return False
    if y.to_numpy().dtype.kind not in "iuf":
        return True
    is_label = len(y) > FEW_ROWS and are_in(values, trial.two_classes)
    return bool(trial.two_classes) and (are_probabilities(values) or is_label)


def _regression(
    trial: Trial, said: Declared | None, family: Family | None, task: str, *, is_declared: bool
) -> Model:
    name = outcome_name(trial.y, "prediction" if trial.y is None else "y")
    model = Model(
        trial.fitted,
        trial.calling.predict,
        trial.is_custom,
        outputs=("score" if said == "score" else name,),
        predicts=said if said == "score" or isinstance(said, Quantile) else "mean",
        inverse_link=trial.inverse_link,
        family=family,
    )
    predictions = model.read_answer(trial.answer)
    if is_declared or said == "score":
        return model
    if why := why_off_scale(trial, is_count=family is not None):
        if task != "regression" or not trial.two_classes:
            raise InputError(f"The predictions are not on the scale of y: {why}")
        return replace(model, predicts="score")
    is_margin = trial.calling.task == "classification" and not are_probabilities(predictions)
    return replace(model, predicts="score") if is_margin else model


def _oriented(model: Model, trial: Trial) -> Model:
    """A score runs against the outcome if it is a hazard, or if the data clearly show that."""
    is_cox = False
    with suppress(InputError):  # a predict function's model may be anything
        is_cox = all(adapter_of(part.estimator).is_hazard() for part in model.structure.singles())
    model = replace(model, has_censoring=is_cox)
    if model.is_classifier or trial.outcomes is None:
        return model
    if is_cox and not model.is_custom:
        return replace(model, is_reversed=True)
    y = trial.outcomes[trial.more_rows]
    correlation = spearman(as_numbers(trial.more)[:, 0], np.abs(y) if is_cox else y)
    return replace(model, is_reversed=bool(correlation * np.sqrt(len(y)) < -_SURELY))


def _classifier(trial: Trial, said: Declared | None, target_class: Any) -> Model:
    if trial.exposure is not None:
        raise InputError(
            "exposure is for a model of a rate, and this one predicts classes. Leave it out, or "
            "pass predicts='mean'."
        )
    gives_labels, is_one_column = _gives_labels(trial, said), trial.values.shape[1] == 1
    predicts: Predicts
    if said == "score":
        predicts, classes = "score", classes_of_score(trial, target_class)
    else:
        is_open = said is None and not trial.calling.gives_probabilities and is_one_column
        is_label = gives_labels or (is_open and are_in(trial.values, (0, 1)))
        predicts = "label" if is_label else "probability"
        classes = read_classes(trial, target_class, gives_labels=gives_labels)
    picked = picked_classes(classes, target_class)
    if len(classes) > 2 and is_one_column and not gives_labels and len(picked) == 1:
        # One column for one of many classes: that class against the rest.
        classes, picked = (REST, classes[picked[0]]), (1,)
    return Model(
        trial.fitted,
        trial.calling.predict,
        trial.is_custom,
        outputs=tuple(str(classes[position]) for position in picked),
        classes=classes,
        picked=picked,
        gives_labels=gives_labels,
        predicts=predicts,
        inverse_link=trial.inverse_link,
    )


def _gives_labels(trial: Trial, said: Declared | None) -> bool:
    """Floats that are all 0 or 1 serve as probabilities, unless they are known to be labels."""
    calling, values = trial.calling, trial.values
    if calling.gives_labels:
        if said in ("probability", "score"):
            raise InputError(f"predicts={said!r} does not suit a model that gives only labels.")
        return True
    is_float = values.dtype.kind not in "iub" and are_numbers(values)
    could_be = values.shape[1] == 1 and not (is_float and (values.astype(float) % 1).any())
    if said == "label" and not could_be:
        raise InputError(
            "predicts='label' needs one class a row, and the model gives fractions or several "
            "columns. Leave predicts out, or pass predicts='score'."
        )
    if said is not None or calling.gives_probabilities or not could_be:
        return said == "label"
    known = calling.classes or trial.two_classes
    is_among_others = are_in(values, known) and not set(known) <= {0, 1}
    return not is_float or not are_in(values, (0, 1)) or is_among_others
