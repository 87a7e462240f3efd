"""A classifier's classes, in the order of its columns, and those of them that are explained."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from paribus._runtime.blocks import evenly_spaced
from paribus.errors import InputError
from paribus.models.adapters.base import several_outcomes
from paribus.models.model import WHICH_SCALE, as_numbers
from paribus.models.trial import Trial, are_in, are_numbers, are_probabilities
from paribus.text import listing

REST = "(any other class)"

Classes = tuple[Any, ...]

_SURELY = 4  # standard errors


def read_classes(trial: Trial, target_class: Any, *, gives_labels: bool) -> Classes:
    _check_one_label(trial)
    known, y, n_columns = trial.calling.classes, trial.y, trial.values.shape[1]
    is_one_column = trial.is_custom and n_columns == 1 and not gives_labels
    if is_one_column and trial.two_classes and len(known or ()) > 2 and target_class is None:
        known = None  # one of several labels, which such a model lists as its classes
    if known is not None:
        classes = tuple(known)
        if not is_one_column:
            return classes
    elif gives_labels:
        labels = trial.predict(np.arange(len(trial.data))) if y is None else trial.values
        if (
            trial.two_classes
            and are_numbers(labels)
            and not are_in(labels, [*trial.two_classes, 0, 1])
        ):
            raise InputError(f"The model returned numbers that are no classes of y. {WHICH_SCALE}")
        return _labels_given(labels, y)
    else:
        classes = _labels_of_columns(n_columns, y)
    if y is None or not are_probabilities(trial.values):
        return classes
    return _borne_out(
        classes, y, target_class, n_columns, lambda rows: as_numbers(trial.predict(rows))
    )


def classes_of_score(trial: Trial, target_class: Any) -> Classes:
    """Two classes, with last the one that a high score stands for.

    Unless the model says, that is `target_class`. Else it is the second, or the first if the scores
    surely go with that, as a scorecard's points go with the good payers.
    """
    known, y = trial.calling.classes, trial.y
    if y is None or (known is not None and not trial.is_custom):
        return tuple(known or ())
    classes = _labels_of_columns(1, y)
    if target_class is not None:
        return classes[::-1] if class_position(classes, target_class) == 0 else classes
    fit = _fit(as_numbers(trial.more)[:, -1:], y.to_numpy()[trial.more_rows], classes)
    return classes[::-1] if fit < -_SURELY else classes


def _check_one_label(trial: Trial) -> None:
    """Columns that do not sum to 1 may be several labels, or one class each against the rest."""
    values, fitted = trial.values, trial.fitted
    if values.shape[1] == 1 or not are_probabilities(values):
        return
    if not trial.calling.gives_labels and np.allclose(as_numbers(values).sum(axis=1), 1, atol=0.02):
        return
    has_labels = trial.calling.gives_labels or hasattr(fitted, "predict_proba")
    if has_labels and hasattr(fitted, "predict") and not trial.is_custom:
        if np.size(fitted.predict(trial.table(trial.rows))) > len(values):
            raise several_outcomes()
    elif values.shape[1] == 2:
        raise several_outcomes()


def _labels_given(answer: np.ndarray, y: pd.Series | None) -> Classes:
    """The classes of a model that returns labels and does not list them."""
    labels = {*answer[:, 0].tolist(), *([] if y is None else y.unique().tolist())}
    return _sorted(labels | {0, 1} if labels < {0, 1} else labels)


def _labels_of_columns(n_columns: int, y: pd.Series | None) -> Classes:
    """The likely classes of a model that returns probabilities and does not name them."""
    seen, n_classes = [] if y is None else y.unique().tolist(), max(2, n_columns)
    if len(seen) == n_classes or (len(seen) > 2 and n_columns == 1):
        return _sorted(seen)
    if set(seen) <= set(range(n_classes)):
        return (False, True) if y is not None and y.dtype == bool else tuple(range(n_classes))
    raise InputError(
        f"The model gives probabilities for {n_classes} classes without naming them, and y has "
        f"{len(seen)}: {listing(map(repr, seen))}. Pass y as the classes' positions, from 0."
    )


def _borne_out(
    classes: Classes,
    y: pd.Series,
    target_class: Any,
    n_columns: int,
    predict: Callable[[np.ndarray], np.ndarray],
) -> Classes:
    """The order of the classes, where the model does not say which column is which.

    Besides the usual order it may be that of a categorical `y` or, for a single column, the one
    that ends in `target_class`. Another order is taken only if the predictions surely fit it
    better. Words that fit no order are refused, since their order is only a guess.
    """
    orders = [classes]
    if isinstance(y.dtype, pd.CategoricalDtype):
        orders.append(tuple(label for label in y.cat.categories if label in classes))
    if n_columns == 1 and class_position(classes, target_class) == 0:
        orders.append(classes[::-1])
    orders = [order for order in dict.fromkeys(orders) if len(order) == max(2, n_columns)]
    are_words = isinstance(classes[0], str)
    if len(orders) < 2 - are_words:
        return classes
    rows = evenly_spaced(len(y), 1000)
    probabilities = predict(rows)
    fits = [_fit(probabilities, y.to_numpy()[rows], order) for order in orders]
    best = int(np.argmax(fits))
    if are_words and fits[best] < -_SURELY:
        raise InputError(
            f"The model does not name its classes, and its predictions go against the order "
            f"{listing(map(repr, orders[best]))}. If it returns one probability, name its class in "
            "target_class. Otherwise pass y as a pandas Categorical, in the model's order."
        )
    return orders[best] if fits[best] > fits[0] + _SURELY else classes


def picked_classes(classes: Classes, target_class: Any) -> tuple[int, ...]:
    if len(classes) < 2:
        raise InputError(f"The only class is {classes[0]!r}. A classifier needs two or more.")
    if target_class is None:
        return (1,) if len(classes) == 2 else tuple(range(len(classes)))
    position = class_position(classes, target_class)
    if position is None:
        raise InputError(
            f"target_class={target_class!r} is none of the classes {listing(map(repr, classes))}."
        )
    return (position,)


def class_position(classes: Classes, label: Any) -> int | None:
    """Where a label is among the classes, by value or else by its text."""
    with suppress(ValueError):
        return classes.index(label)
    with suppress(ValueError):
        return [str(known) for known in classes].index(str(label))
    return None


def _fit(probabilities: np.ndarray, labels: np.ndarray, order: Classes) -> float:
    """In standard errors, how well the column that does worst goes with its class."""
    events = np.column_stack([labels == label for label in order[-probabilities.shape[1] :]])
    x, y = probabilities - probabilities.mean(axis=0), events - events.mean(axis=0)
    spreads = np.maximum(x.std(axis=0) * y.std(axis=0), 1e-12)
    return float(((x * y).mean(axis=0) / spreads).min() * np.sqrt(len(labels)))


def _sorted(labels: Any) -> Classes:
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))
