"""A model file and a table file, loaded and fitted to each other."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from paribus.cli.loading.models import load_model
from paribus.cli.loading.outcomes import check_sorted_order, expected_outcome
from paribus.cli.loading.tables import read_data, read_rows
from paribus.cli.options import Inputs
from paribus.cli.terminal import note
from paribus.errors import InputError
from paribus.explainer import Explainer
from paribus.models.calling import calling_of
from paribus.models.model import ask
from paribus.text import counted


@dataclass(frozen=True)
class Study:
    inputs: Inputs
    model: object
    rows: pd.DataFrame  # all those of the file, indexed by position
    y: pd.Series  # of the rows whose outcome is known

    @property
    def data(self) -> pd.DataFrame:
        """The rows that are evidence."""
        return self.rows if len(self.y) == len(self.rows) else self.rows.loc[self.y.index]

    @property
    def rows_without_outcome(self) -> pd.DataFrame:
        return self.rows.drop(self.y.index)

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
        return read_rows(path, self.model, self.rows, self.inputs.file_options)


def load_study(inputs: Inputs) -> Study:
    model: Any = load_model(inputs.model, trust_pickle=inputs.trust_pickle)
    calling = calling_of(model)
    if calling is None:
        raise InputError(
            f"{inputs.model} holds a {type(model).__name__}, which cannot predict. Save the fitted "
            "model alone."
        )
    labels = _split("--classes", inputs.classes)
    classes = tuple(calling.classes or ())
    outcome = expected_outcome(task=calling.task, classes=classes, labels=labels)
    note(f"Reading {inputs.data}...")
    file = read_data(
        inputs.data,
        model,
        calling,
        target=inputs.target,
        outcome=outcome,
        features=_split("--features", inputs.features),
        options=inputs.file_options,
    )
    rows, y = file.rows, file.y
    note(f"Read {counted(len(rows), 'row')} of {counted(rows.shape[1], 'feature')}.")
    if len(y) < len(rows):
        note(f"Not used as evidence: {counted(len(rows) - len(y), 'row')} without an outcome.")
    if labels and calling.classes:
        y = y.map(dict(zip(labels, calling.classes, strict=True)))
    elif labels:
        model.classes_ = labels
    elif calling.task == "classification" and calling.classes is None:
        check_sorted_order(partial(ask, calling.predict, model), rows.loc[y.index], y)
    return Study(replace(inputs, file_options=file.options), model, rows, y)


def _split(option: str, text: str | None) -> list[str] | None:
    names = None if text is None else [name.strip() for name in text.split(",")]
    if names and (not all(names) or len(set(names)) < len(names)):
        raise InputError(f"{option} {text!r} must be different names with commas between them.")
    return names
