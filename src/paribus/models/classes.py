"""A classifier's classes, in the order of its columns, and those of them that are explained."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from paribus._runtime.blocks import evenly_spaced
from paribus.errors import InputError
from paribus.text import listing

REST = "(any other class)"

Classes = tuple[Any, ...]

_SURELY = 4  # standard errors


def labels_given(answer: np.ndarray, y: pd.Series | None) -> Classes:
    """The classes of a model that returns labels and does not list them."""
    labels = {*answer[:, 0].tolist(), *([] if y is None else y.unique().tolist())}
    return _sorted(labels | {0, 1} if labels < {0, 1} else labels)


def labels_of_columns(n_columns: int, y: pd.Series | None) -> Classes:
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


def borne_out(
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
