"""A model file and a table file, loaded and fitted to each other."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import pandas as pd

from paribus.api import Column, Quantile
from paribus.cli.loading.ambiguity import Trial
from paribus.cli.loading.column_notes import (
    check_codes_are_named,
    read_column_notes,
    with_nan_for_codes,
    with_typed_levels,
)
from paribus.cli.loading.models import load_model
from paribus.cli.loading.outcomes import check_sorted_order, expected_outcome
from paribus.cli.loading.tables import Roles, read_data, read_rows
from paribus.cli.options import Inputs
from paribus.cli.terminal import note
from paribus.errors import InputError
from paribus.explainer import Explainer
from paribus.models.adapters import library_of
from paribus.models.calling import calling_of
from paribus.models.model import ask
from paribus.models.predicts import Declared
from paribus.text import counted

_PREDICTS = ("mean", "probability", "logit", "log", "label", "score")


@dataclass(frozen=True)
class Study:
    inputs: Inputs
    model: object
    rows: pd.DataFrame  # all those of the file, indexed by position, with the extra columns
    features: list[str]
    y: pd.Series  # of the rows whose outcome is known
    predicts: Declared | None
    columns: dict[str, Column]
    missing_codes: dict[str, tuple[object, ...]]  # those that the model must get as NaN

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
            features=self.features,
            columns=self.columns,
            id_column=self.inputs.id_column,
            predicts=self.predicts,
            exposure=self.inputs.exposure,
            clusters=self.inputs.clusters,
            cutoff=self.inputs.cutoff,
            sample_weight=self.inputs.sample_weight,
            target_class=self.inputs.target_class,
            n_jobs=self.inputs.jobs,
        )

    def read_rows(self, path: Path, periods: str | None = None) -> pd.DataFrame:
        """The rows of another file, with the same features. `periods` may name their dates."""
        like, options = self.rows[self.features], self.inputs.file_options
        rows = read_rows(path, self.model, like, options, _roles(self.inputs))
        if options.date_format and periods in rows and periods not in self.features:
            with suppress(ValueError):  # periods need not be dates
                rows[periods] = pd.to_datetime(rows[periods], format=options.date_format)
        return with_nan_for_codes(rows, self.missing_codes)

    def row_names(self, rows: pd.DataFrame) -> pd.Series:
        """Indexed by position in the file."""
        return rows.get(self.inputs.id_column, rows.index.to_series())


def load_study(inputs: Inputs) -> Study:
    predicts = _predicts(inputs.predicts)
    notes = read_column_notes(inputs.columns) if inputs.columns else {}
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
        roles=_roles(inputs),
        options=inputs.file_options,
    )
    predict, codes = partial(ask, calling.predict, model), {}
    if library_of(model) == "xgboost" and not hasattr(model, "get_booster"):
        codes = {
            name: one.missing_codes
            for name, one in notes.items()
            if name in file.features and one.missing is not None
        }
        check_codes_are_named(file.rows[file.features], codes, Trial(predict))
        notes |= {name: replace(notes[name], missing=None) for name in codes}
    rows, y = with_nan_for_codes(file.rows, codes), file.y
    note(f"Read {counted(len(rows), 'row')} of {counted(len(file.features), 'feature')}.")
    if len(y) < len(rows):
        note(f"Not used as evidence: {counted(len(rows) - len(y), 'row')} without an outcome.")
    if labels and calling.classes:
        y = y.map(dict(zip(labels, calling.classes, strict=True)))
    elif labels:
        model.classes_ = labels
    elif calling.task == "classification" and calling.classes is None:
        check_sorted_order(predict, rows.loc[y.index, file.features], y)
    return Study(
        inputs=replace(inputs, file_options=file.options),
        model=model,
        rows=rows,
        features=file.features,
        y=y,
        predicts=predicts,
        columns={
            name: with_typed_levels(one, y if name == inputs.target else rows.get(name))
            for name, one in notes.items()
        },
        missing_codes=codes,
    )


def _roles(inputs: Inputs) -> Roles:
    return Roles(
        names=tuple(filter(None, [inputs.id_column, inputs.clusters])),
        numbers=tuple(filter(None, [inputs.exposure, inputs.sample_weight])),
    )


def _predicts(text: str | None) -> Declared | None:
    if text is None or text in _PREDICTS:
        return cast(Declared | None, text)
    if level := re.fullmatch(r"quantile:(0?\.\d*[1-9]\d*)", text):
        return Quantile(float(level[1]))
    raise InputError(
        f"--predicts {text} is not known. Use {', '.join(_PREDICTS)}, or a quantile between 0 and "
        "1, such as quantile:0.9."
    )


def _split(option: str, text: str | None) -> list[str] | None:
    names = None if text is None else [name.strip() for name in text.split(",")]
    if names and (not all(names) or len(set(names)) < len(names)):
        raise InputError(f"{option} {text!r} must be different names with commas between them.")
    return names
