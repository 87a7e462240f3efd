"""Models of a rate, whose outcome is a total over some exposure: years insured, miles driven.

One is fitted to the totals with the log of the exposure as an offset, or to the rates themselves.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from paribus.models.adapters import adapter_of
from paribus.models.model import Model
from paribus.models.scales import poisson_deviances
from paribus.models.structure import with_singles
from paribus.models.trial import Trial


def as_rate(model: Model, trial: Trial, exposure: np.ndarray) -> Model:
    """The model as it predicts for an exposure of 1.

    XGBoost alone then differs from its plain `predict`, and does not record that it had an offset.
    Unless its first tree shows that it had none, the outcomes decide.
    """
    if not all(adapter_of(part.estimator).had_offset() for part in model.structure.singles()):
        return model
    with_offset = at_unit_exposure(replace(model, has_offset=True), model.fitted)
    y, rows = trial.outcomes, trial.more_rows
    if y is None or with_offset.fitted is model.fitted:
        return with_offset

    def deviance(candidate: Model) -> float:
        rates = candidate.predict(trial.table(rows))[:, 0]
        return poisson_deviances(y[rows], rates * exposure[rows]).mean()

    return min(with_offset, model, key=deviance)


def at_unit_exposure(model: Model, fitted: Any) -> Model:
    """`model` with this fit in place of its own, and with an offset of 0 if it has one."""
    if model.has_offset and not model.is_custom:
        fitted = with_singles(fitted, lambda single: adapter_of(single).without_offset())
    return replace(model, fitted=fitted)
