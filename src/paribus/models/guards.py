"""Refusals of a model whose answers would be misread, or would not stay the same."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import narwhals
import numpy as np

from paribus._runtime.blocks import evenly_spaced
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.adapters import adapter_of, package_of
from paribus.models.expected import first_readers, fitted_features, respelled
from paribus.models.model import Model
from paribus.models.structure import estimators_within, read_structure
from paribus.text import listing

_TRIED_ROWS = 10_000


class Watch:
    """When called, refuses a model that was refitted or changed since the watch began.

    A call to a large forest takes longer than many an answer. So the model is asked only if its
    library leaves no marks of a new fit, or if those of a step have changed.
    """

    def __init__(self, model: Model, rows: Table, predictions: np.ndarray) -> None:
        self._model, self._rows, self._predictions = model, rows, predictions
        self._marks = _marks(model)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_marks": None}  # a copy has other objects

    def __call__(self) -> None:
        before, now = self._marks, _marks(self._model)
        if before is None or now is None:
            is_same = self._answers_as_before()
        else:
            is_same = _identical(before[0], now[0])
            is_same = is_same and (_identical(before[1], now[1]) or self._answers_as_before())
        if not is_same:
            raise InputError(
                "The model was refitted or changed after this explainer was made, so old and new "
                "answers would mix. Make a new Explainer."
            )
        self._marks = now

    def _answers_as_before(self) -> bool:
        return _agree(_predict(self._model, self._rows), self._predictions)


def check_repeatable(model: Model, rows: Table, predictions: np.ndarray) -> None:
    """Each row must get its own prediction again, in another place and among other rows."""
    order = np.arange(len(rows))[::-1].clip(len(rows) // 4)
    if _agree(_predict(model, rows.take(order)), predictions[order]):
        return
    if _agree(_predict(model, rows), predictions):
        raise InputError(
            "The model's prediction for a row depends on the other rows that it is given, so no "
            "change can be put down to a feature. Pass a model or predict_function that treats "
            "each row alone, with any means, ranks or levels fixed at the fit."
        )
    raise InputError(
        "The model answers differently each time for the same rows, and that noise would pass for "
        "effects. Pass a model or predict_function without randomness: turn dropout off, or "
        "return the mean and not a draw."
    )


def check_features(fitted: Any, schema: Schema) -> None:
    """LightGBM would take other columns for its own unawares."""
    for reader in first_readers(read_structure(fitted)):
        if _is_named(schema) and package_of(reader, ["lightgbm"]):
            theirs = fitted_features(reader, schema.names) or []
            if theirs != list(schema.names) and not set(theirs).isdisjoint(schema.names):
                raise _misread(theirs)


def check_feature_order(model: Model, rows: Table, predictions: np.ndarray) -> None:
    """If something inside was fitted on these columns in another order, that must not matter."""
    ours = list(rows.schema.model_columns.names)
    if not _is_named(rows.schema) or fitted_features(model.fitted, ours) == ours:
        return
    theirs = ours
    for estimator in reversed(estimators_within(model.fitted)):
        with suppress(AttributeError, ValueError):  # not fitted
            names = respelled(adapter_of(estimator).feature_names() or [], ours)
            theirs = names if sorted(names) == sorted(ours) else theirs
    if theirs == ours:
        return
    frame = narwhals.from_native(rows.schema.decode(rows.values.copy()), eager_only=True)
    try:
        reordered = model.predict(frame[:, [ours.index(name) for name in theirs]].to_native())
    except InputError:  # so it minds the order, and has accepted ours
        return
    if not _agree(reordered, predictions):
        raise _misread(theirs)


def check_stored_zeros(model: Model, given: Any, data: Table) -> None:
    """Sparse data is held dense, so a zero that it stores reaches the model as an absent entry.

    Refuse `given` if the model tells the two apart, as XGBoost does.
    """
    if data.schema.library != "sparse":
        return
    matrix = given.tocsr()
    rows = np.unique(np.searchsorted(matrix.indptr, np.flatnonzero(matrix.data == 0), "right") - 1)
    if not len(rows) or matrix.shape[1] != len(data.schema.model_columns):
        return
    rows = rows[evenly_spaced(len(rows), _TRIED_ROWS)]
    stored, absent = map(model.predict, (matrix[rows], data.schema.decode(data.values[rows])))
    if not np.allclose(stored, absent, rtol=1e-5, atol=1e-7 * np.abs(stored).max()):
        raise InputError(
            "data is a sparse matrix that stores zeros, and the model predicts otherwise for those "
            "than for absent entries. Pass a dense array, with NaN wherever the model should see "
            "a missing value, or the table from before it was encoded, with the whole pipeline."
        )


def _marks(model: Model) -> tuple[list[object], list[object]] | None:
    """Those of the estimators, and those of the steps, which two pipelines often share."""
    if model.is_custom:
        return None
    parts = list(read_structure(model.fitted).walk())
    estimators = [adapter_of(part.estimator).marks_of_fit() for part in parts]
    steps = [adapter_of(step).marks_of_fit() for part in parts for step in part.steps]
    if None in estimators + steps:
        return None
    return [m for marks in estimators for m in marks or ()], [m for s in steps for m in s or ()]


def _identical(these: list[object], those: list[object]) -> bool:
    return [*map(id, these)] == [*map(id, those)]


def _predict(model: Model, rows: Table) -> np.ndarray:
    return model.predict(rows.schema.decode(rows.values.copy()))


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    """Up to single precision, in which the order of a sum shows."""
    return np.allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max() + 1e-12)


def _is_named(schema: Schema) -> bool:
    return schema.library not in ("numpy", "sparse")


def _misread(theirs: Sequence[str]) -> InputError:
    return InputError(
        "The columns of data are not those that the model was fitted on, and it reads them by "
        f"position. Pass exactly these, in the order {listing(map(repr, theirs))}."
    )
