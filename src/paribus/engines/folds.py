"""Clones of the model, each refitted without some rows, for when `data` is the training set."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from paribus.data.table import Table
from paribus.engines.choice import Engines
from paribus.errors import InputError
from paribus.models.model import Model
from paribus.models.refit import check_refittable, refit


@dataclass(frozen=True, eq=False)
class Fold:
    """Some rows of `data`, and the engines of a model that did not see them. No row is in two."""

    rows: np.ndarray
    engines: Engines


def read_splits(
    cv: Any, model: Model, data: Table, y: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows for each split. A row is tested in the first that holds it out."""
    from sklearn.model_selection import KFold, StratifiedKFold, check_cv

    check_refittable(model)
    try:
        if isinstance(cv, Integral):
            kind = StratifiedKFold if model.is_classifier else KFold
            splitter = kind(int(cv), shuffle=True, random_state=0)
        else:
            splitter = check_cv(cv)
        positions = np.arange(len(data))
        given = [(positions[a], positions[b]) for a, b in splitter.split(data.values, y)]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"cv cannot split data: {error} Pass a number of folds, a splitter, or a list of "
            "(train, test) positions such as list(GroupKFold().split(data, y, groups))."
        ) from error
    splits, is_tested = [], np.zeros(len(data), dtype=bool)
    for train, test in given:
        if not is_tested[test].all():
            splits.append((train, test[~is_tested[test]]))
        is_tested[test] = True
    if not splits:
        raise InputError("cv holds out no rows. Pass at least one split with test rows.")
    return splits


def refit_folds(
    engines: Engines,
    splits: list[tuple[np.ndarray, np.ndarray]],
    y: np.ndarray,
    weights: np.ndarray | None,
) -> list[Fold]:
    model, data, runner = engines.model, engines.data, engines.runner
    clones = runner.map(partial(refit, model, data, y, weights), [train for train, _ in splits])
    return [
        Fold(test, Engines(clone, data, runner, engines.preference))
        for (_, test), clone in zip(splits, clones, strict=True)
    ]
