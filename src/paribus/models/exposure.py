"""Models of a rate, whose outcome is a total over some exposure: years insured, miles driven.

One is fitted to the totals with the log of the exposure as an offset, or to the rates themselves.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from paribus.errors import InputError
from paribus.models.adapters import adapter_of
from paribus.models.model import Model
from paribus.models.scales import poisson_deviances
from paribus.models.structure import with_singles
from paribus.models.trial import FEW_ROWS, Trial, spearman
from paribus.text import number

_SURELY = 3  # standard errors
_NEAR, _FAR = 1.15, 1.4  # factors between two levels
_TOTALS = (
    "The model seems to predict totals, which exposure would multiply a second time: {}. Leave "
    "exposure out. If it does predict a rate, pass predicts='mean'."
)
_BASE_RATE = (
    "If its offset held a base rate, as log(exposure * mean_rate) does, pass that product as "
    "exposure."
)


def as_rate(model: Model, trial: Trial, exposure: np.ndarray, *, is_vouched_for: bool) -> Model:
    """The model as it predicts for an exposure of 1, or a refusal if that is plainly no rate."""
    rows = trial.more_rows[exposure[trial.more_rows] > 0]
    if model.predicts != "mean" or not len(rows):
        return model
    y, sizes = None if trial.outcomes is None else trial.outcomes[rows], exposure[rows]

    @cache
    def rates(candidate: Model) -> np.ndarray:
        return candidate.predict(trial.table(rows))[:, 0]

    chosen = _with_or_without_offset(model, rates, y, sizes)
    if is_vouched_for or len(rows) < FEW_ROWS:
        return chosen
    if y is None:
        _check_elasticity(rates(chosen), trial.data.values[rows], sizes)
    elif y.min() >= 0 and y.any() and rates(chosen).mean() > 0:
        _check_is_rate(chosen, rates(chosen), y, sizes)
    return chosen


def _with_or_without_offset(
    model: Model, rates: Callable[[Model], np.ndarray], y: np.ndarray | None, sizes: np.ndarray
) -> Model:
    """Only XGBoost's plain `predict` is wrong if it had an offset, which it does not record."""
    signs = [adapter_of(part.estimator).had_offset() for part in model.structure.singles()]
    if False in signs:
        if y is None or model.family is None or not _are_near(rates(model), y):
            return model
        # It starts from the mean total, so it may have had an offset that needed no correction.
        with_offset = at_unit_exposure(replace(model, has_offset=True), model.fitted)
        is_better = _are_near(rates(with_offset) * sizes, y) and not _are_near(
            rates(model) * sizes, y
        )
        return with_offset if is_better else model
    with_offset = at_unit_exposure(replace(model, has_offset=True), model.fitted)
    if with_offset.fitted is model.fitted:
        return with_offset
    if y is not None:
        return min(with_offset, model, key=lambda m: poisson_deviances(y, rates(m) * sizes).mean())
    if None in signs and not np.allclose(rates(with_offset), rates(model)):
        raise InputError(
            "XGBoost does not record whether it was fitted with base_margin, and its rates depend "
            "on that. Pass y, which shows it, or a predict_function that gives the rate."
        )
    return with_offset


def _check_is_rate(model: Model, rates: np.ndarray, y: np.ndarray, sizes: np.ndarray) -> None:
    """A rate that is merely too high or too low is there to be judged."""
    totals = rates * sizes
    gains = poisson_deviances(y, totals) - poisson_deviances(y, rates)
    in_shape = poisson_deviances(y, totals * y.mean() / totals.mean())
    in_shape -= poisson_deviances(y, rates * y.mean() / rates.mean())
    if _is_positive(gains) and _is_positive(in_shape) and _elasticity(rates, sizes) > 0.5:
        raise InputError(_TOTALS.format("they grow with the exposure, and match y as they are"))
    is_fitted = not (model.is_custom or callable(model.fitted))
    is_off = not _are_near(totals, y, _FAR) and (
        _is_positive(y - totals) or _is_positive(totals - y)
    )
    if not (is_fitted and is_off):
        return
    has_base_rate = _are_near(totals, sizes)
    if _are_near(rates, y) and not (has_base_rate and model.has_offset):
        why = f"they average {number(rates.mean())}, and y itself {number(y.mean())}"
        raise InputError(f"{_TOTALS.format(why)} {_BASE_RATE}")
    if has_base_rate and model.family is not None:
        raise InputError(
            f"The model's rates average {number(totals.sum() / sizes.sum())}, as factors on some "
            f"base rate would, and those of y average {number(y.sum() / sizes.sum())}. "
            f"{_BASE_RATE} To judge them as they are, pass predicts='mean'."
        )


def _check_elasticity(predictions: np.ndarray, features: np.ndarray, sizes: np.ndarray) -> None:
    """Without outcomes, totals show by growing in step with an exposure that is a feature."""
    if _elasticity(predictions, sizes) > 0.7 and any(
        abs(spearman(column, sizes)) > 0.999 for column in features.T
    ):
        raise InputError(_TOTALS.format("the exposure is a feature, and they grow in step with it"))


def _elasticity(predictions: np.ndarray, sizes: np.ndarray) -> float:
    is_positive = predictions > 0
    logs = np.log(sizes[is_positive])
    if len(logs) < 2 or not np.ptp(logs):
        return 0.0
    return np.cov(logs, np.log(predictions[is_positive]), ddof=0)[0, 1] / logs.var()


def _are_near(first: np.ndarray, second: np.ndarray, factor: float = _NEAR) -> bool:
    return bool(second.sum() / factor <= first.sum() <= second.sum() * factor)


def _is_positive(values: np.ndarray) -> bool:
    return bool(values.mean() > _SURELY * values.std() / np.sqrt(len(values)))


def at_unit_exposure(model: Model, fitted: Any) -> Model:
    """`model` with this fit in place of its own, and with an offset of 0 if it has one."""
    if model.has_offset and not model.is_custom:
        fitted = with_singles(fitted, lambda single: adapter_of(single).without_offset())
    return replace(model, fitted=fitted)
