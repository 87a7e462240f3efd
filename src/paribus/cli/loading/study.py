"""A model file and a table file, loaded and fitted to each other."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paribus.cli.loading.models import load_model
from paribus.cli.loading.tables import read_data, read_rows
from paribus.cli.options import Inputs
from paribus.cli.terminal import note
from paribus.errors import InputError
from paribus.explainer import Explainer
from paribus.models.adapters.catboost_files import fit_to_catboost
from paribus.models.calling import Calling, calling_of
from paribus.models.expected import NUMBER, Expected, library_of
from paribus.models.model import ask
from paribus.text import counted, listing

_PLAIN_ORDERS = (["no", "yes"], ["n", "y"], ["false", "true"])
_ROWS_PER_CLASS = 2000
_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Study:
    inputs: Inputs
    model: object
    data: pd.DataFrame
    y: pd.Series

    def explainer(self) -> Explainer:
        return Explainer(
            self.model,
            self.data,
            self.y,
            label=self.inputs.model.stem,
            target_class=self.inputs.target_class,
            n_jobs=self.inputs.jobs,
        )

    def read_rows(self, path: Path) -> pd.DataFrame:
        """The rows of another file, with the same features."""
        return read_rows(path, self.model, self.data, self.inputs.file_options)


def load_study(inputs: Inputs) -> Study:
    model: Any = load_model(inputs.model, trust_pickle=inputs.trust_pickle)
    calling = calling_of(model)
    if calling is None:
        raise InputError(
            f"{inputs.model} holds a {type(model).__name__}, which cannot predict. Save the fitted "
            "model alone."
        )
    labels = _split("--classes", inputs.classes)
    outcome = _expected_outcome(calling, labels)
    note(f"Reading {inputs.data}...")
    data, y = read_data(
        inputs.data,
        model,
        target=inputs.target,
        outcome=outcome,
        features=_split("--features", inputs.features),
        options=inputs.file_options,
    )
    note(f"Read {counted(len(data), 'row')} of {counted(data.shape[1], 'feature')}.")
    if library_of(model) == "catboost":
        fit_to_catboost(model, data)
    if labels and calling.classes:
        y = y.map(dict(zip(labels, calling.classes, strict=True)))
    elif labels:
        model.classes_ = labels
    elif calling.task == "classification" and calling.classes is None:
        _check_sorted_order(calling, model, data, y)
    return Study(inputs, model, data, y)


def _split(option: str, text: str | None) -> list[str] | None:
    names = None if text is None else [name.strip() for name in text.split(",")]
    if names and (not all(names) or len(set(names)) < len(names)):
        raise InputError(f"{option} {text!r} must be different names with commas between them.")
    return names


def _expected_outcome(calling: Calling, labels: list[str] | None) -> Expected:
    if labels is None:
        if calling.classes:
            return Expected("levels", tuple(calling.classes))
        return NUMBER if calling.task == "regression" else Expected()
    if calling.task != "classification":
        raise InputError("--classes is for classifiers, and this model is not one.")
    if calling.classes and list(calling.classes) != list(range(len(labels))):
        raise InputError(
            f"--classes names {len(labels)} classes that a model has numbered from 0, and this "
            f"model's classes are {listing(map(repr, calling.classes))}."
        )
    return Expected("levels", tuple(labels))


def _check_sorted_order(calling: Calling, model: object, data: pd.DataFrame, y: pd.Series) -> None:
    """Labels are matched to numbered classes in sorted order, if the predictions bear that out.

    The library refuses only an order that is surely wrong, as its caller chose `y` to suit the
    model. A file's labels come with no such promise, so here the order must also look right.
    """
    labels = sorted(y.unique().tolist())
    if set(labels) <= set(range(len(labels))) or [str(x).lower() for x in labels] in _PLAIN_ORDERS:
        return
    means = []
    for label in labels[:_MOST_CLASSES]:
        rows = data.iloc[np.flatnonzero(y == label)[:_ROWS_PER_CLASS]]
        mean = ask(calling.predict, model, rows).mean(axis=0)
        means.append(np.append(1 - mean, mean) if len(mean) == 1 else mean)
    # Each class should be likeliest in its own rows.
    if np.argmax(means, axis=0).tolist() != list(range(len(labels))):
        raise InputError(
            f"The model file numbers its {len(means[0])} classes without naming them, and its "
            f"predictions do not fit the labels {listing(map(repr, labels))} in that order. List "
            "the labels in the model's order, as --classes FIRST,SECOND,..."
        )
    order = listing(f"{position} as {label!r}" for position, label in enumerate(labels))
    warnings.warn(
        f"The model file does not name its classes. Taking {order}; --classes sets another order.",
        stacklevel=1,
    )
