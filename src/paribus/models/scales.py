"""Bringing predictions to the scale of the outcomes, and noticing when they are on another.

A model that is merely far too high or too low is on the right scale, and is there to be judged. So
another scale must explain the outcomes, and better than any one factor does.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from paribus.errors import InputError
from paribus.models.adapters import adapter_of
from paribus.models.adapters.statsmodels import Statsmodels, inverted
from paribus.models.model import WHICH_SCALE, InverseLink, as_numbers, turned_back
from paribus.models.trial import FEW_ROWS, Trial, are_in, are_probabilities

Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]

_SURELY = 3  # standard errors
_VASTLY = 20
_ROOM = 1.2  # a weak model may do this much worse than the outcomes' mean
_STRAY = 0.05  # a linear model of two classes is on average less far than this outside them
_OTHER_SCALES = {
    "log": "they look like its logarithm. Pass predicts='log'",
    "logit": "they look like its log-odds. Pass predicts='logit'",
    "log10": "they look like its logarithm to base 10. Turn them back in a predict_function",
    "amount": "y looks like their logarithm. Pass y on the scale of the predictions",
}


def on_outcome_scale(trial: Trial, inverse_link: InverseLink | None, *, is_declared: bool) -> Trial:
    """The trial with a logit or a log turned back, or the function around a formula's outcome."""
    adapter = adapter_of(trial.fitted)
    if isinstance(adapter, Statsmodels) and not trial.is_custom:
        if (term := adapter.offset_term()) and trial.exposure is None:
            raise InputError(
                f"The model was fitted with an {term}, which its predict leaves out. Pass "
                "exposure=, with each row's exposure itself and not its logarithm."
            )
        if not is_declared and (transform := adapter.outcome_transform()):
            return _without_transform(trial, *transform)
        if inverse_link or not is_declared:
            _check_expression(replace(trial, inverse_link=inverse_link), adapter)
    if inverse_link is None:
        return trial
    is_probability = trial.calling.gives_probabilities and are_probabilities(trial.answer)
    if trial.answer.shape[1] > 1 or is_probability or trial.calling.gives_labels:
        raise InputError(
            "predicts='logit' or 'log' is for one such number a row, and the model gives "
            "probabilities, labels or several columns. Leave predicts out, or pass a "
            "predict_function."
        )
    return replace(trial, inverse_link=inverse_link)


def _without_transform(trial: Trial, function: str, added: float) -> Trial:
    """Unless `y` has been through that function as well."""
    if (function, added) == ("log", 0):
        undone = replace(trial, inverse_link="exp")
    else:
        call = partial(inverted, trial.calling.predict, function, added)
        undone = replace(trial, calling=replace(trial.calling, predict=call))
    if trial.outcomes is None:
        return undone
    y = (trial.outcomes / (1 if trial.exposure is None else trial.exposure))[trial.more_rows]
    return min(undone, trial, key=lambda one: np.abs(np.sort(one.more[:, 0]) - np.sort(y)).mean())


def _check_expression(trial: Trial, adapter: Statsmodels) -> None:
    """A formula's left side that cannot be undone needs a `y` that has been through it too."""
    expression = adapter.outcome_expression()
    is_mean = trial.calling.task == "regression" and not adapter.is_hazard()
    if expression is None or trial.outcomes is None or not is_mean:
        return
    exposure = 1 if trial.exposure is None else np.where(trial.exposure, trial.exposure, np.nan)
    y, predictions = trial.outcomes / exposure, as_numbers(trial.more)[:, 0]
    y, endog = y[np.isfinite(y)], trial.fitted.model.endog
    fitted_to = predictions if np.ndim(endog) != 1 else turned_back(endog, trial.inverse_link)

    def distance(values: np.ndarray) -> float:
        levels = np.linspace(0.05, 0.95, 19)
        return np.abs(np.nanquantile(values, levels) - np.quantile(y, levels)).mean()

    is_raw = any(distance(raw) < 0.5 * distance(fitted_to) for raw in adapter.outcome_columns())
    if is_raw or _is_far(fitted_to, y):
        raise InputError(
            f"The model predicts {expression}, and y is not on that scale. Turn its predictions "
            "back in a predict_function, or pass that expression's values as y. To judge them as "
            "they are, pass predicts='mean'."
        )


def why_off_scale(trial: Trial, *, is_count: bool) -> str | None:
    """Why the predictions of a regression are no estimates of `y`, if that is plain."""
    y, few = trial.outcomes, as_numbers(trial.values)[:, 0]
    if y is None or not np.isfinite(y).all():
        return None
    exposure = np.ones(len(y)) if trial.exposure is None else trial.exposure
    has_two = len(trial.two_classes) == 2 and not is_count and trial.exposure is None
    if len(y) < FEW_ROWS and not (has_two and are_in(y, (0, 1))):
        return None
    is_outside = few.min() < y.min() or few.max() > y.max()
    if not (is_outside if has_two else _is_far(few * exposure.mean(), y)):
        return None
    predictions, rows = as_numbers(trial.more)[:, 0], trial.more_rows
    if has_two and _off_the_classes(predictions, y[rows]):
        return (
            f"they run from {predictions.min():.3g} to {predictions.max():.3g}, and y has two "
            f"classes. {WHICH_SCALE} If they are means all the same, pass predicts='mean'."
        )
    if not has_two and (scale := _other_scale(predictions, y[rows], exposure[rows])):
        return f"{_OTHER_SCALES[scale]}. To judge them as they are, pass predicts='mean'."
    return None


def _off_the_classes(predictions: np.ndarray, y: np.ndarray) -> bool:
    """For outcomes of two values: whether these are no estimates of their mean."""
    low, span = y.min(), np.ptp(y) or 1
    events, chances = (y - low) / span, ((predictions - low) / span).clip(-1, 2)
    stray = np.abs(chances - chances.clip(0, 1)).mean()
    return bool(stray > _STRAY and _squared_errors(events, chances).mean() > _ROOM * events.var())


def _other_scale(predictions: np.ndarray, y: np.ndarray, exposure: np.ndarray) -> str | None:
    """What they are instead: "log", "log10", "logit", or "amount" for logged outcomes."""
    totals = predictions * exposure
    if not _is_far(totals, y):
        return None
    with np.errstate(all="ignore"):
        candidates: list[tuple[str, np.ndarray, Loss]] = []
        if y.min() >= 0 and y.max() <= 1 and (y % 1).any():
            candidates.append(("logit", turned_back(predictions, "expit"), _squared_errors))
        if y.min() >= 0:
            candidates.append(("log", np.exp(predictions), poisson_deviances))
            candidates.append(("log10", 10**predictions, poisson_deviances))
        if np.median(predictions) > 0:
            logs = np.log(predictions.clip(predictions[predictions > 0].min()))
            if 0.5 < np.cov(logs, y)[0, 1] / logs.var() < 1.5:  # the calibration slope
                candidates.append(("amount", logs, _squared_errors))
        could_be_factor = (predictions < 0).mean() < 0.1
        for name, turned, loss in candidates:
            losses, flat = loss(y, turned * exposure), loss(y, exposure * y.sum() / exposure.sum())
            gains = loss(y, totals * y.sum() / totals.sum()) - losses
            is_better = gains.mean() > _SURELY * gains.std() / np.sqrt(len(y))
            is_fair = losses.mean() < _ROOM * flat.mean() and not _is_far(turned * exposure, y)
            if is_fair and (is_better or not could_be_factor):
                return name
    if y.min() > 0 and y.mean() > _VASTLY * max(totals.mean(), 1):  # the logs of a weak model
        logs = np.log(y / exposure)
        return "log" if _squared_errors(logs, predictions).mean() < _ROOM * logs.var() else None
    return None


def poisson_deviances(y: np.ndarray, means: np.ndarray) -> np.ndarray:
    means = means.clip(1e-3 * np.abs(y).mean() + 1e-300)
    return 2 * (y * np.log(np.where(y > 0, y, 1) / means) - y + means)


def _squared_errors(y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return (y - predictions) ** 2


def _is_far(predictions: np.ndarray, y: np.ndarray) -> bool:
    """By more than a factor of two, unless both means are near 0 for the outcomes' spread."""
    ours, theirs = predictions.mean(), y.mean()
    is_centred = y.min() < 0 and abs(ours - theirs) < y.std()
    return not (is_centred or (ours * theirs > 0 and 0.5 <= ours / theirs <= 2))
