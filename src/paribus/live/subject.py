"""What a request is about: one of the models, on the first explainer's rows."""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.data.reading import read_rows
from paribus.data.table import Table
from paribus.engines.interface import Job
from paribus.errors import InputError
from paribus.report.classes import for_class
from paribus.report.comparison import compared

Answer = dict[str, Any]  # JSON

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, ]\d{3})+(\.\d*)?")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
MODEL_IN_USE = threading.RLock()


class Query(dict[str, str]):
    """The page's state, as its address holds it."""

    def position(self, key: str, size: int) -> int:
        text = self.get(key) or "0"
        if not text.isdecimal() or int(text) >= size:
            raise InputError(f"The address asks for {key} {text}, and there is no such {key}.")
        return int(text)

    def group(self, prefix: str) -> dict[str, str]:
        """For `set:age=40&set:city=Rome`, what is under `set`."""
        pairs = ((key.partition(":"), value) for key, value in self.items())
        return {name: value for (head, colon, name), value in pairs if colon and head == prefix}


def read_number(text: str) -> float:
    """A comma may only group thousands, since "1,5" could mean two things."""
    text = text.strip().replace("−", "-")
    text = re.sub("[, ]", "", text) if _GROUPED.fullmatch(text) else text
    if not _NUMBER.fullmatch(text):
        raise InputError("Enter a number, such as 1200 or 0.5.")
    if not np.isfinite(float(text)):
        raise InputError("That number is too large.")
    return float(text)


@dataclass(frozen=True, eq=False)
class Subject:
    """A model, and the rows on show as it codes them."""

    context: Context
    source: Table

    @cached_property
    def table(self) -> Table:
        return self._recoded(self.source)

    @cached_property
    def predictions(self) -> np.ndarray:
        """Of every row, for sorting and filtering. The list opens without them."""
        engine = self.context.engine(Job(len(self.table), needs_trees=True), self.table.schema)
        return engine.predict(self.table.values)

    @property
    def has_verdicts(self) -> bool:
        context = self.context
        return bool(context.outcome) and context.model.predicts != "score" and len(context.data) > 1

    @property
    def is_in_percent(self) -> bool:
        return self.context.model.predicts == "probability"

    def rows(self, positions: np.ndarray) -> Table:
        return self._recoded(self.source.take(positions))

    def output(self, query: Query, predictions: np.ndarray) -> np.ndarray:
        """The class that each row is spoken of in: the one asked for, or else its likeliest."""
        if not query.get("class"):
            return np.asarray(predictions.argmax(axis=1))
        return np.full(len(predictions), query.position("class", predictions.shape[1]))

    def shown(self, query: Query, predictions: np.ndarray) -> np.ndarray:
        """Each row's prediction for its `output`."""
        return predictions[np.arange(len(predictions)), self.output(query, predictions)]

    def for_output(self, output: int) -> Context:
        return for_class(self.context, self.context.model.outputs[output])

    def read_prediction(self, text: str) -> float:
        if not self.is_in_percent:
            return read_number(text)
        if not 0 <= (percent := read_number(text.strip().removesuffix("%"))) <= 100:
            raise InputError("Enter a percentage from 0 to 100.")
        return percent / 100

    def _recoded(self, rows: Table) -> Table:
        schema = self.context.data.schema
        if schema is rows.schema:
            return rows
        argument = f"The data, for {self.context.label!r} in compare_with,"
        return replace(read_rows(schema, rows.as_columns(), argument), index=rows.ids)


class Subjects(list[Subject]):
    def __init__(self, contexts: Sequence[Context]) -> None:
        super().__init__(Subject(_for_threads(c), contexts[0].data) for c in compared(contexts))
        for subject in self:
            subject.rows(np.arange(1))  # a model that needs other columns is refused at once

    def chosen(self, query: Query) -> Subject:
        return self[query.position("model", len(self))]

    def check_unchanged(self) -> None:
        with MODEL_IN_USE:
            for subject in self:
                subject.context.model.check_unchanged()


def _for_threads(context: Context) -> Context:
    """With no progress bar, and one call of the model at a time unless `n_jobs` allows more."""
    model, runner = context.model, replace(context.runner, progress=False)
    if runner.n_jobs in (None, 1):
        model = replace(model, call=_InTurn(model.call))
    engines = replace(context.engines, model=model, runner=runner)
    return replace(
        context, model=model, runner=runner, engines=engines, is_interactive=True, _remembered={}
    )


@dataclass(frozen=True)
class _InTurn:
    call: Callable[[Any, Any], Any]

    def __call__(self, fitted: Any, rows: Any) -> Any:
        with MODEL_IN_USE:
            return self.call(fitted, rows)
