"""Reading `cv`: which rows each refitted clone is fitted to, and which it predicts."""

from numbers import Integral
from typing import Any

import numpy as np

from paribus.context import Context, Split
from paribus.errors import InputError
from paribus.evaluation.clusters import clusters_before_fitting
from paribus.models.refit import check_refittable


def read_splits(cv: object, context: Context) -> list[Split]:
    """No cluster is on both sides of a split. A row is tested in the first that holds it out."""
    if context.outcome is None:
        raise InputError("cv refits the model, which needs the outcomes. Pass y too.")
    check_refittable(context.model)
    clusters = clusters_before_fitting(context).codes
    try:
        given = _split(cv, context, clusters)
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"cv cannot split data: {error} Pass a number of folds, a splitter, or a list of "
            "(train, test) positions such as list(GroupKFold().split(data, y, groups))."
        ) from error
    splits, is_tested = [], np.zeros(len(context.data), dtype=bool)
    for train, test in given:
        if not is_tested[test].all():
            splits.append(Split(_apart_from(test, train, clusters), test[~is_tested[test]]))
        is_tested[test] = True
    if not splits:
        raise InputError("cv holds out no rows. Pass at least one split with test rows.")
    return splits


def _split(cv: Any, context: Context, clusters: np.ndarray | None) -> list[Split]:
    from sklearn.model_selection import KFold, StratifiedKFold, check_cv

    values, y = context.data.values, context.need_outcome("cv").given
    if isinstance(cv, Integral):
        kind = StratifiedKFold if context.model.is_classifier else KFold
        cv = kind(int(cv), shuffle=True, random_state=0)
    splitter, positions = check_cv(cv), np.arange(len(y))
    groups = {"groups": clusters} if "Group" in type(splitter).__name__ else {}
    if clusters is None or groups or not hasattr(splitter, "random_state"):
        return [Split(positions[a], positions[b]) for a, b in splitter.split(values, y, **groups)]
    firsts = np.unique(clusters, return_index=True)[1]  # each stands for its cluster
    parts = splitter.split(values[firsts], y[firsts])
    return [Split(*(positions[np.isin(clusters, side)] for side in part)) for part in parts]


def _apart_from(test: np.ndarray, train: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    """A split forward in time stays whole: in use, too, a model knows a customer's past."""
    if clusters is None or not len(train) or train.max() < test.min():
        return train
    kept = train[~np.isin(clusters[train], clusters[test])]
    if 2 * len(kept) < len(train):
        raise InputError(
            "cv puts copies of a row, or rows of one cluster, on both sides of a split, which "
            "flatters the model. Pass a number of folds, which keeps them together; or, if "
            "the rows are independent, clusters=range(len(data))."
        )
    return kept
