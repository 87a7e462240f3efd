"""The true outcomes, in the shape of the predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.errors import InputError
from paribus.models.adapters import adapter_of
from paribus.models.classes import REST, class_position
from paribus.models.model import Model
from paribus.models.reading import outcome_name
from paribus.text import listing


@dataclass(frozen=True, eq=False)
class Outcome:
    name: str
    given: np.ndarray  # as the user has them
    values: np.ndarray  # (rows, outputs): the number, or 1 where the output's class occurred
    class_positions: np.ndarray | None = None  # into the model's classes

    def take(self, rows: np.ndarray) -> "Outcome":
        positions = None if self.class_positions is None else self.class_positions[rows]
        return Outcome(self.name, self.given[rows], self.values[rows], positions)


def read_outcome(y: pd.Series, model: Model) -> Outcome:
    if not model.is_classifier:
        numbers = pd.to_numeric(pd.Series(y.to_numpy()), errors="coerce").to_numpy(dtype=float)
        for value in y[~np.isfinite(numbers)][:1]:
            raise InputError(
                f"y has {value!r}, and a regression needs finite numbers. If the model is a "
                "classifier, pass task='classification' and have it return probabilities."
            )
        return Outcome(outcome_name(y, "y"), y.to_numpy(), numbers[:, None])
    codes, labels = pd.factorize(y)
    positions = np.array([_position(model, label) for label in labels.tolist()])[codes]
    values = (positions[:, None] == np.array(model.picked)).astype(float)
    return Outcome(outcome_name(y, "y"), y.to_numpy(), values, positions)


def _position(model: Model, label: object) -> int:
    position = class_position(model.classes, label)
    if position is None and adapter_of(model.structure.estimator).groups() == list(model.classes):
        raise InputError(
            f"y has {label!r}, and the model only sorts rows into groups of its own, such as "
            "clusters, which predict no outcome. Leave y out."
        )
    if position is None and model.classes[0] != REST:
        raise InputError(
            f"y has {label!r}, which is none of the model's classes "
            f"{listing(map(repr, model.classes))}. Pass y as it was when the model was fitted."
        )
    return position or 0
