"""The user's model as a function from their kind of table to `(rows, outputs)`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from paribus._runtime.broadcast import Broadcast
from paribus.errors import InputError
from paribus.models.predicts import Family, Predicts
from paribus.models.structure import Part, read_structure
from paribus.text import listing

InverseLink = Literal["exp", "expit"]

WHICH_SCALE = (
    "Say what they are: predicts='logit' for log-odds, or predicts='score' for points or a margin. "
    "Divide a percentage by 100 in a predict_function."
)

_ROUNDING = 1e-6
_SECONDS_PER_CALL = 1.0
_ALIGNMENT = 64  # vector arithmetic then treats each row as it would in one long call


@dataclass
class Pace:
    """Keeps each call to a slow model short, since Ctrl-C is not heard inside compiled code."""

    seconds_per_row: float = 0.0  # the best yet, so the fixed cost of a small call wears off

    def call(self, predict: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """`predict(rows)`, in pieces if the whole could take long."""
        pieces = []
        while (
            len(rows) * self.seconds_per_row > 2 * _SECONDS_PER_CALL and len(rows) > 2 * _ALIGNMENT
        ):
            size = max(1, int(_SECONDS_PER_CALL / self.seconds_per_row) // _ALIGNMENT) * _ALIGNMENT
            start = time.perf_counter()
            pieces.append(predict(rows[:size]))
            self.seconds_per_row = min(self.seconds_per_row, (time.perf_counter() - start) / size)
            rows = rows[size:]
        return np.concatenate([*pieces, predict(rows)]) if pieces else predict(rows)


@dataclass(frozen=True, eq=False)
class Model(Broadcast):
    fitted: Any
    call: Callable[[Any, Any], Any]
    is_custom: bool  # `call` is the user's predict function, so `fitted` says nothing about it
    outputs: tuple[str, ...]
    classes: tuple[Any, ...] = ()  # in the model's order; empty in a regression
    picked: tuple[int, ...] = (0,)  # the class behind each output
    gives_labels: bool = False  # `call` returns classes, which count as probabilities 0 and 1
    predicts: Predicts = "mean"  # a "score" may have two classes, and yet has no bounds
    inverse_link: InverseLink | None = None  # applied here to what `call` returns
    family: Family | None = None
    threshold: float | None = None  # the model's own cut-off, on the output
    has_offset: bool = False  # it was fitted to totals, with the log of the exposure as an offset
    is_reversed: bool = False  # a higher score stands for a lower outcome, as a hazard does
    has_censoring: bool = False  # it is a Cox model, whose times are negative where censored
    pace: Pace = field(default_factory=Pace)
    watch: Callable[[], None] | None = None

    @cached_property
    def structure(self) -> Part:
        """What `fitted` is made of. If `is_custom`, the predictions need not come from it."""
        return read_structure(self.fitted)

    @property
    def is_classifier(self) -> bool:
        return bool(self.classes)

    @property
    def n_outputs(self) -> int:
        return len(self.outputs)

    def check_unchanged(self) -> None:
        """Refuse a model that was refitted since it was read. Call this before each job."""
        if self.watch is not None:
            self.watch()

    def predict(self, table: Any) -> np.ndarray:
        """The real model's checked predictions for the user's kind of table."""
        return self.read_answer(ask(self.call, self.fitted, table))

    def read_answer(self, answer: np.ndarray) -> np.ndarray:
        if self.gives_labels:
            return self.select(self._indicators(answer[:, 0]))
        return self.select(self._checked(turned_back(as_numbers(answer), self.inverse_link)))

    def select(self, response: np.ndarray) -> np.ndarray:
        """The outputs, from a last axis of one column per class or of the second class alone."""
        if response.shape[-1] == 1:
            if not self.is_classifier or self.picked != (0,):
                return response
            return -response if self.predicts == "score" else 1 - response
        return response[..., self.picked] if self.n_outputs == 1 else response

    def _indicators(self, labels: np.ndarray) -> np.ndarray:
        matches = np.column_stack([labels == label for label in self.classes])
        for label in labels[~matches.any(axis=1)][:1].tolist():
            raise InputError(
                f"The model returned {label!r}, which is none of the classes "
                f"{listing(map(repr, self.classes))}."
            )
        return matches.astype(float)

    def _checked(self, response: np.ndarray) -> np.ndarray:
        widths = {len(self.classes), 1} if len(self.classes) <= 2 else {len(self.classes)}
        if response.shape[1] not in widths:
            wanted = f"one for each of {len(self.classes)} classes" if self.classes else "one"
            raise InputError(
                f"The model returned {response.shape[1]} columns; {wanted} was expected. "
                "Pass a predict_function that returns that."
            )
        low, high = response.min(), response.max()
        if not np.isfinite([low, high]).all():
            bad = ~np.isfinite(response)
            raise InputError(
                f"The model returned {'NaN' if np.isnan(low) else 'an infinite value'} for "
                f"{bad.any(axis=1).sum():,} of {len(response):,} rows. Predictions must be finite; "
                "if the rows have missing values, the model must handle them."
            )
        if self.predicts == "probability" and (low < -_ROUNDING or high > 1 + _ROUNDING):
            raise InputError(
                f"The model returned values from {low:.3g} to {high:.3g}, which are not "
                f"probabilities. {WHICH_SCALE}"
            )
        return response


def attempt(call: Callable[[Any, Any], Any], fitted: Any, table: Any) -> Any:
    """Whatever the model returns, or an `InputError` with whatever it raises."""
    try:
        return call(fitted, table)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model raised {type(error).__name__} when asked to predict: {error}"
        ) from error


def ask(call: Callable[[Any, Any], Any], fitted: Any, table: Any) -> np.ndarray:
    """Whatever the model returns, as an array `(rows, columns)`."""
    n_rows, returned = table.shape[0], attempt(call, fitted, table)
    if isinstance(returned, list) and len(returned) == 2 and _are_dicts(returned[1]):
        returned = returned[1]  # an ONNX session's labels, and then its probabilities
    try:
        answer = np.asarray(returned)
    except ValueError:  # parts of different shapes
        answer = np.empty(0)
    if n_rows == 1 and returned is not None and answer.ndim < 2 and answer.size == 1:
        answer = answer.reshape(1)
    if answer.ndim not in (1, 2) or len(answer) != n_rows or not answer.size:
        raise InputError(
            f"The model returned {type(returned).__name__} of shape {answer.shape} for "
            f"{n_rows:,} rows. It must return one prediction, or one row of probabilities, per row."
        )
    return answer.reshape(n_rows, -1)


def _are_dicts(part: object) -> bool:
    return isinstance(part, list) and bool(part) and isinstance(part[0], dict)


def turned_back(numbers: np.ndarray, inverse_link: InverseLink | None) -> np.ndarray:
    if inverse_link is None:
        return numbers
    with np.errstate(over="ignore"):
        return np.exp(numbers) if inverse_link == "exp" else 1 / (1 + np.exp(-numbers))


def as_numbers(answer: np.ndarray) -> np.ndarray:
    try:
        return answer.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The model returned values such as {answer.flat[0]!r}, where numbers were expected."
        ) from error
