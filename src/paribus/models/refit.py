"""Fitting a model like the given one to other rows, as cross-validation needs."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from inspect import Parameter, signature
from typing import Any

import numpy as np

from paribus._runtime.blocks import evenly_spaced
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.adapters import adapter_of, package_of
from paribus.models.adapters.base import cannot_refit
from paribus.models.calling import meaning_of
from paribus.models.exposure import at_unit_exposure
from paribus.models.model import Model
from paribus.models.structure import (
    estimators_within,
    read_structure,
    sklearn_name,
    wrapper_of,
)
from paribus.models.trial import FEW_ROWS
from paribus.text import listing

Scale = Callable[[np.ndarray], np.ndarray]

_WEIGHTS = "sample_weight"


def check_refittable(model: Model) -> None:
    if model.has_censoring and model.is_classifier:
        raise InputError(
            "cv refits clones of the model to y, which has two classes, and a survival model is "
            "fitted to times. Pass the times as y, negative where censored, or held-out rows as "
            "data without cv."
        )
    for one in estimators_within(model.fitted):
        is_prefit = getattr(one, "prefit", None) is True or str(getattr(one, "cv", "")) == "prefit"
        if is_prefit or sklearn_name(one) == "FrozenEstimator":
            raise cannot_refit(
                f"the {type(one).__name__} holds a frozen or prefit model, which would go on "
                "knowing the held-out rows"
            )
    try:
        _unfitted(model.fitted)
    except InputError:
        raise
    except Exception as error:
        raise cannot_refit(f"cloning raised {type(error).__name__}: {error}") from error


def target_scales(model: Model, data: Table, y: np.ndarray) -> list[Scale | None]:
    """What may have been done to `y` before the fit, likeliest first. None stands for nothing.

    The estimator's own `predict` shows it, unless its objective has a link of its own.
    """
    if model.is_classifier or not (model.is_custom or model.inverse_link):
        return [None]
    rows = data.values[evenly_spaced(len(data), FEW_ROWS)]
    predictions = model.predict(data.schema.decode(rows))[:, 0]
    with suppress(Exception), np.errstate(all="ignore"):  # a predict_function may be the only way
        own = np.asarray(model.fitted.predict(data.schema.decode(rows)), float).reshape(len(rows))
        if meaning_of(model.structure).predicts in ("log", "logit") or _agree(predictions, own):
            return [None]
        for scale in (np.log, np.log1p, np.log10, np.sqrt, _logit):
            if _agree(scale(predictions), own) and np.isfinite(scale(y.astype(float))).all():
                return [scale, None]
    return [None]


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.abs(first - second).max() <= 1e-5 * np.abs(second).max())


def _logit(shares: np.ndarray) -> np.ndarray:
    return np.log(shares / (1 - shares))


def refit(
    model: Model,
    data: Table,
    y: np.ndarray,
    weights: np.ndarray | None,
    train: np.ndarray,
    *,
    exposure: np.ndarray | None = None,
    scale: Scale | None = None,
) -> Model:
    """A clone of the model, fitted to the rows `train` of `data`, with `y` on that `scale`.

    With `exposure`, `y` holds totals. The clone gets an offset if the model had one, and is
    otherwise fitted to the rates, weighted by exposure.
    """
    rows, y, offsets = data.schema.decode(data.values[train]), y[train], None
    weights = None if weights is None else weights[train]
    if exposure is not None and model.has_offset:
        offsets = np.log(exposure[train])
    elif exposure is not None:
        y, weights = y / exposure[train], exposure[train] * (1 if weights is None else weights)
    y = y if scale is None else scale(y.astype(float))
    try:
        estimator = _fitted_like(model.fitted, rows, y, weights, offsets)
    except InputError:
        raise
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
    return at_unit_exposure(replace(model, watch=None), estimator)


def _fitted_like(
    fitted: Any, rows: Any, y: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray | None
) -> Any:
    import sklearn

    estimator, arguments = _unfitted(fitted), _arguments(fitted, weights, offsets)
    is_routable = weights is not None and _arguments(fitted, None, offsets) == {}
    if arguments is None and not is_routable:
        raise cannot_refit("its wrapper cannot hand a member its categories or its offset")
    is_routed = sklearn.get_config()["enable_metadata_routing"]
    if arguments is None or (is_routed and is_routable and wrapper_of(fitted).kind != "single"):
        with sklearn.config_context(enable_metadata_routing=True):
            is_wanted = _request_weights(estimator)
            estimator.fit(rows, y, **({_WEIGHTS: weights} if is_wanted else {}))
    else:
        with sklearn.config_context(**({"enable_metadata_routing": False} if arguments else {})):
            estimator.fit(rows, y, **arguments)
    for old, new in zip(*(read_structure(m).singles() for m in (fitted, estimator)), strict=False):
        if _stopped_inside(old.estimator) and not _stopped_inside(new.estimator):
            raise cannot_refit(
                f"the {type(old.estimator).__name__} holds a booster that was stopped early on "
                "rows that its clones do not get"
            )
    return estimator


def _unfitted(fitted: Any) -> Any:
    """As scikit-learn's `clone`, but each member is as its adapter makes it from the fitted one."""
    from sklearn.base import clone

    kind, _, parameter = wrapper_of(fitted)
    members = _members(fitted)
    if not members:
        return adapter_of(fitted).unfitted()
    if kind == "shell":
        # A search is run again, unless its candidates stopped early, each at a round of its own.
        singles = read_structure(fitted).singles()
        is_settled = any(adapter_of(part.estimator).stopped_at() for part in singles)
        return _unfitted(members[0]) if is_settled else clone(fitted)
    given = getattr(fitted, parameter)
    if kind == "pipeline":
        *steps, (name, _) = given
        made: Any = [
            *((label, clone(step, safe=False)) for label, step in steps),
            (name, _unfitted(*members)),
        ]
    elif parameter == "estimators":
        each = map(_unfitted, members)
        made = [(name, one if one == "drop" else next(each)) for name, one in given]
    else:
        made = _unfitted(members[0])
    emptied = copy(fitted)
    setattr(emptied, parameter, [] if isinstance(made, list) else None)
    wrapper = clone(emptied)
    setattr(wrapper, parameter, made)
    return wrapper


def _members(fitted: Any) -> list[Any]:
    """One fitted member for each that the wrapper was given. Of many, that of middling rounds."""
    kind, attribute, parameter = wrapper_of(fitted)
    if kind in ("pipeline", "shell") and hasattr(fitted, attribute):
        return [fitted.steps[-1][1] if kind == "pipeline" else getattr(fitted, attribute)]
    members = read_structure(fitted).members
    if parameter == "estimators" or not members:
        return [member.fitted for member in members]
    rounds = [adapter_of(member.estimator).stopped_at() or 0 for member in members]
    return [members[np.argsort(rounds)[len(rounds) // 2]].fitted]


def _stopped_inside(fitted: Any) -> bool:
    """Whether a wrapper that is not understood holds a booster that was stopped early."""
    if package_of(fitted, ["xgboost", "lightgbm", "catboost"]):
        return False
    for one in estimators_within(fitted)[1:]:
        with suppress(Exception):  # not fitted
            if adapter_of(one).stopped_at():
                return True
    return False


def _arguments(
    fitted: Any, weights: np.ndarray | None, offsets: np.ndarray | None
) -> dict[str, Any] | None:
    """The keywords that bring each member its weights and its own arguments through `fit`.

    None if some wrapper would refuse or drop them without scikit-learn's metadata routing.
    """
    kind, members = wrapper_of(fitted).kind, _members(fitted)
    if not members:
        is_taken = weights is not None and _takes_weights(fitted)
        adapter = adapter_of(fitted)
        offset = {} if offsets is None else {adapter.offset_argument: offsets}
        return adapter.fit_arguments() | offset | ({_WEIGHTS: weights} if is_taken else {})
    inner = [_arguments(member, weights, offsets) for member in members]
    first = inner[0]
    if first is None or None in inner:
        return None
    if kind == "pipeline":
        return {f"{fitted.steps[-1][0]}__{name}": value for name, value in first.items()}
    if kind in ("shell", "target"):
        return first
    own = {} if weights is None else {_WEIGHTS: weights}
    if kind == "calibration":
        is_dropped = _WEIGHTS in first and _WEIGHTS not in signature(members[0].fit).parameters
        return None if is_dropped else first | own
    is_handed_on = kind in ("vote", "stack", "bag") or not own
    return own if is_handed_on and all([*(one or ())] == [*own] for one in inner) else None


def _takes_weights(estimator: Any) -> bool:
    """If not, the given model had none either, and its clones are like it without them."""
    parameters = signature(estimator.fit).parameters.values()
    return any(one.name == _WEIGHTS or one.kind is Parameter.VAR_KEYWORD for one in parameters)


def _request_weights(estimator: Any) -> bool:
    """Have whatever predicts ask for the weights by metadata routing, and say if anything does.

    Steps go without, as in a pipeline that is not routed, unless their owner said otherwise.
    """
    from sklearn.metrics import get_scorer
    from sklearn.utils.metadata_routing import MetadataRequest

    inner = [one for one in estimators_within(estimator) if hasattr(one, "fit")]
    pipelines = [one for one in inner if wrapper_of(one).kind == "pipeline"]
    steps = {id(s) for one in pipelines for s in estimators_within(one.steps[:-1])}
    is_wanted = False
    for one in inner:
        if isinstance(getattr(one, "scoring", None), str) and wrapper_of(one).kind != "single":
            one.scoring = get_scorer(one.scoring).set_score_request(sample_weight=True)
        is_named = _WEIGHTS in signature(one.fit).parameters
        if not hasattr(one, "get_metadata_routing"):
            if is_named and id(one) not in steps:
                raise cannot_refit(f"its wrapper cannot hand {_WEIGHTS} to a {type(one).__name__}")
        elif isinstance(routing := one.get_metadata_routing(), MetadataRequest):
            for method in ("fit", "score"):
                asked = getattr(routing, method).requests.get(_WEIGHTS, False)
                if not isinstance(asked, bool):
                    asked = id(one) not in steps
                    getattr(one, f"set_{method}_request")(sample_weight=asked)
                is_wanted |= asked and method == "fit"
        elif is_named:  # a wrapper with a use of its own for them, as a calibrator has
            one.set_fit_request(sample_weight=id(one) not in steps)
            is_wanted |= id(one) not in steps
    return is_wanted
