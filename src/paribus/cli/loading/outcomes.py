"""The outcome's column: which rows have one, and how its labels match the model's classes."""

import warnings
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd

from paribus.cli.loading.ambiguity import Predict
from paribus.cli.loading.columns import FileColumn, folded
from paribus.errors import InputError
from paribus.models.expected import NUMBER, Expected
from paribus.text import counted, listing

_UNKNOWN_HINT = "If it marks an outcome that is not known yet, name it in --unknown-outcome."

_PLAIN_ORDERS = (["no", "yes"], ["n", "y"], ["false", "true"])
_ROWS_PER_CLASS = 2000
_MOST_CLASSES = 1000


def expected_outcome(
    *, task: str | None, classes: tuple[object, ...], labels: list[str] | None
) -> Expected:
    """`classes` are the model's own, and `labels` what the user says that the file calls them."""
    if labels is None:
        if classes:
            return Expected("levels", classes)
        return NUMBER if task == "regression" else Expected()
    if task != "classification":
        raise InputError("--classes is for classifiers, and this model is not one.")
    if classes and list(classes) != list(range(len(labels))):
        raise InputError(
            f"--classes names {len(labels)} classes that a model has numbered from 0, and this "
            f"model's classes are {listing(map(repr, classes))}."
        )
    return Expected("levels", tuple(labels))


def without_marks(column: FileColumn, marks: list[str]) -> FileColumn:
    """With an empty cell for each of the marks that stand for an unknown outcome."""
    column = replace(column, hint=f" {_UNKNOWN_HINT}")
    if not marks:
        return column
    text = duckdb.SQLExpression("lower(trim(cell::VARCHAR))")
    is_mark = text.isin(*(duckdb.ConstantExpression(mark.lower()) for mark in marks))
    cell = duckdb.CaseExpression(is_mark, duckdb.ConstantExpression(None))
    cells = column.cells.select(cell.otherwise(duckdb.ColumnExpression("cell")).alias("cell"))
    return replace(column, cells=cells)


def known_outcomes(column: FileColumn, outcomes: pd.Series, expected: Expected) -> pd.Series:
    """The outcomes of the rows that have one, with one spelling for each label."""
    known = outcomes.dropna()
    if known.empty:
        raise InputError(f"{column.path}: column {column.name!r} holds no outcome in any row.")
    if expected.levels:
        if (is_odd := ~known.isin(expected.levels)).any():
            are_numbered = list(expected.levels) == list(range(len(expected.levels)))
            raise column.error(
                column.text_at(is_odd.idxmax()),
                f"which is none of the classes {listing(map(repr, expected.levels))}. "
                + (
                    "If the model knows its classes only by number, name them with --classes."
                    if are_numbered and is_odd.all()
                    else _UNKNOWN_HINT
                ),
            )
        return known.astype(pd.Index(expected.levels).dtype)
    if known.dtype.kind == "O":
        spellings = known.value_counts().index
        commonest = {folded(str(one)): one for one in spellings[::-1]}
        return known.map({one: commonest[folded(str(one))] for one in spellings})
    is_whole = known.dtype.kind == "f" and outcomes.hasnans and (known % 1 == 0).all()
    return known.astype(np.int64) if is_whole else known


def as_numbers(y: pd.Series, expected: Expected, task: str | None) -> np.ndarray:
    """In the shape of the predictions: the number, or a 0/1 column for each class."""
    if task != "classification" and y.dtype.kind in "iufb":
        return y.to_numpy(dtype=float)[:, None]
    return np.column_stack([y == label for label in expected.levels or sorted(y.unique())])


def check_class_count(column: FileColumn, y: pd.Series, n_classes: int) -> None:
    """For a model that does not name its classes, the rarest label is the odd one."""
    counts = y.value_counts()
    if len(counts) > n_classes:
        raise column.error(
            column.text_at(y.eq(counts.index[-1]).idxmax()),
            f"which is in {counted(counts.iloc[-1], 'row')}. The model has {n_classes} classes, "
            f"and the commonest labels are {listing(map(repr, counts.index[:n_classes]))}. "
            + _UNKNOWN_HINT,
        )


def check_sorted_order(predict: Predict, data: pd.DataFrame, y: pd.Series) -> None:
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
        mean = predict(rows).mean(axis=0)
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
