"""How a whole model is asked for predictions, and what its parts say of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from paribus._runtime import private
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.adapters import adapter_of
from paribus.models.adapters.averaged import AveragedModels, joint_calling
from paribus.models.adapters.base import Calling, predict, predict_proba
from paribus.models.adapters.scikit_learn import Estimator
from paribus.models.model import Model, as_numbers, ask
from paribus.models.predicts import Declared, Meaning, Quantile
from paribus.models.structure import Part, estimators_within, read_structure

_MARGINS = "decision_function"


def calling_of(fitted: Any, declared: Declared | None = None) -> Calling | None:
    """None if there is no known way to call this object.

    A classifier that can answer in several ways does so in the way that is `declared`.
    """
    calling, part = adapter_of(fitted).calling(), read_structure(fitted)
    if calling is None:
        return None
    own = meaning_of(part).predicts
    if "label" in (own, declared) and calling.predict in (predict, predict_proba):
        classes = calling.classes or adapter_of(part.estimator).groups()
        calling = Calling(predict, "classification", classes, gives_labels=True)
    if own == "logit" and calling.predict is predict_proba:
        return Calling(_second_column, "classification", calling.classes)
    if declared in ("score", "logit") and calling.gives_labels and hasattr(fitted, _MARGINS):
        return Calling(_margins, calling.task if calling.classes else None, calling.classes)
    return calling


def tried_calling(fitted: Any, data: Table, declared: Declared | None) -> Calling | None:
    """A better one, for a model that must be run to learn what its outputs are."""
    if not isinstance(fitted, AveragedModels):
        return adapter_of(fitted).calling_after_trial(data, declared)
    pairs = zip(fitted.models, fitted.callings, strict=True)
    return joint_calling([tried_calling(model, data, None) or own for model, own in pairs])


def custom_meaning(fitted: Any) -> Meaning:
    """A predict function may turn a log or a score into anything, but hardly a quantile."""
    with suppress(InputError):
        meaning = meaning_of(read_structure(fitted))
        return meaning if isinstance(meaning.predicts, Quantile) else Meaning(None, meaning.family)
    return Meaning()


def custom_calling(fitted: Any, predict_function: Callable[[Any, Any], Any]) -> Calling:
    classes = getattr(fitted, "classes_", None)
    if classes is None or not len(classes) or np.ndim(classes[0]):
        return Calling(predict_function)
    return Calling(predict_function, "classification", np.asarray(classes).tolist())


def by_keys(calling: Calling, answer: dict[Any, float]) -> Calling:
    """For a model that gives each row a dict from class to probability, as skl2onnx's do."""
    classes = sorted(answer)
    return Calling(partial(_values, calling.predict, classes), "classification", classes, True)


def meaning_of(part: Part, *, looks_inside: bool = True) -> Meaning:
    """What the objective says of the whole model's number."""
    if part.final is not None:
        return meaning_of(part.final, looks_inside=looks_inside)
    if part.kind in ("calibration", "one_vs_rest"):
        return Meaning()
    if part.members:
        meanings = [meaning_of(member, looks_inside=looks_inside) for member in part.members]
        kinds, families = ({*each} for each in zip(*meanings, strict=True))
        predicts: Declared | None
        predicts = kinds.pop() if len(kinds) == 1 else "score" if "score" in kinds else None
        if part.kind == "target":  # a quantile and a rank pass through its inverse; nothing else
            return Meaning(None if predicts in ("log", "logit") else predicts)
        if predicts == "label" and hasattr(part.estimator, "predict_proba"):  # as shares of votes
            return Meaning()
        return Meaning(predicts, families.pop() if len(families) == 1 else None)
    adapter = adapter_of(part.estimator)
    with suppress(AttributeError):  # not fitted, which the first call will say
        meaning = adapter.meaning()
        is_unknown = type(adapter) is Estimator or not hasattr(part.estimator, "predict")
        is_open = looks_inside and is_unknown and not any(meaning)
        return _quantile_within(part.estimator) if is_open else meaning
    return Meaning()


def _quantile_within(wrapper: Any) -> Meaning:
    """Code that is not understood gives a quantile, if all the models that it holds give that."""
    found, nested = set(), {id(wrapper)}
    for one in estimators_within(wrapper):
        if id(one) not in nested and hasattr(one, "predict"):
            nested |= {*map(id, estimators_within(one))}
            with suppress(InputError):
                found.add(meaning_of(read_structure(one), looks_inside=False).predicts)
    only = found.pop() if len(found) == 1 else None
    return Meaning(only if isinstance(only, Quantile) else None)


def own_threshold(model: Model, rows: Any, predictions: np.ndarray) -> float | None:
    """The model's own cut-off, if it has one, on the output whose `predictions` these are."""
    from scipy.special import expit

    part, fitted = model.structure, model.fitted
    if len(model.classes) != 2 or model.predicts == "label":
        return None
    if part.kind == "mean":
        return _mean_threshold(model, rows)
    if part.kind == "threshold":
        value, position, is_margin = _wrappers_threshold(part.estimator)
    else:
        value, position, is_margin = adapter_of(part.estimator).threshold(), 1, False
    if value is None:
        return 0.0 if model.call is _margins and model.predicts == "score" else None
    is_other = list(fitted.classes_).index(model.classes[model.picked[0]]) != position
    own = ask(_margins if is_margin else _second_column, fitted, rows)
    if position == 0:
        own = -own if is_margin else 1 - own
    # The output may be that number, or the probability that a margin is the logit of.
    both = np.append(own, value)
    for form in (both, expit(both)) if is_margin else (both,):
        if is_other:
            form = -form if is_margin and form is both else 1 - form
        if np.allclose(form[:-1], predictions[:, 0], atol=1e-6):
            return float(form[-1])
    return None


def _mean_threshold(model: Model, rows: Any) -> float | None:
    """Of a list of models. One that has no cut-off of its own counts with 0.5."""
    averaged, found = model.structure.estimator, []
    classes = list(joint_calling(averaged.callings).classes or model.classes)
    is_first = classes[0] == model.classes[model.picked[0]]
    for fitted, calling in zip(averaged.models, averaged.callings, strict=True):
        second = as_numbers(ask(calling.predict, fitted, rows))[:, -1:]
        member = replace(model, fitted=fitted)
        found.append(own_threshold(member, rows, 1 - second if is_first else second))
    if all(value is None for value in found):
        return None
    return float(np.mean([0.5 if value is None else value for value in found]))


def _wrappers_threshold(wrapper: Any) -> tuple[float | None, int, bool]:
    """Its value, the position of the class that it is for, and whether it is on the margin."""
    is_tuned = hasattr(wrapper, "best_threshold_")
    value = wrapper.best_threshold_ if is_tuned else wrapper.threshold
    label = private.decided_class(wrapper) if is_tuned else wrapper.pos_label
    position = 1 if label is None else list(wrapper.classes_).index(label)
    is_margin = wrapper.response_method == _MARGINS or not hasattr(wrapper, "predict_proba")
    return None if value == "auto" else value, position, is_margin


def _second_column(model: Any, rows: Any) -> Any:
    return model.predict_proba(rows)[:, 1]


def _margins(model: Any, rows: Any) -> Any:
    return model.decision_function(rows)


def _values(call: Callable[[Any, Any], Any], classes: list[Any], model: Any, rows: Any) -> Any:
    return [[answer[label] for label in classes] for answer in ask(call, model, rows)[:, 0]]
