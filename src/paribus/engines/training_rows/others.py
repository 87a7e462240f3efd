"""Signs of training rows in models that have no leaves."""

from copy import copy

import numpy as np
import pandas as pd

from paribus._runtime.blocks import evenly_spaced, row_blocks
from paribus.data.table import Table
from paribus.engines.training_rows.learners import Learner, take_rows
from paribus.models.structure import sklearn_name

_ASKED_ROWS = 300
_LEAST_SHARE = 0.4
_MOST_TWICE = 0.1  # where the training rows repeat one another, new rows repeat them too
_FEWEST_MATCHES = 10
_STORES = ("support_vectors_", "X_fit_", "X_train_")

_POOL, _CENTRES, _N_NEIGHBORS, _MOST_FEATURES = 4000, 1500, 4, 50
_LEAST_Z = 3.3


def stored_share(learner: Learner) -> float:
    """Of the rows that a model of neighbors or kernels keeps. Zero unless it is clearly more."""
    model, name = learner.estimator, sklearn_name(learner.estimator) or ""
    try:
        if name.startswith("KNeighbors"):
            n_matches, kept = _matching_neighbors(learner), 1.0
        elif stores := [getattr(model, one) for one in _STORES if name and hasattr(model, one)]:
            rows = take_rows(learner.rows, evenly_spaced(learner.n_rows, _POOL))
            n_matches = _hashes(rows).map(_hashes(stores[0]).value_counts()).fillna(0).to_numpy()
            kept = len(stores[0]) / getattr(model, "shape_fit_", stores[0].shape)[0]
        else:
            return 0
    except Exception:  # as under a predict_function that passes it other rows
        return 0
    n_found, n_twice = np.count_nonzero(n_matches), np.count_nonzero(n_matches > 1)
    if n_found < _FEWEST_MATCHES or n_twice > _MOST_TWICE * n_found:
        return 0
    share = n_found / len(n_matches) / kept / learner.drawn
    return share if share > _LEAST_SHARE else 0


def do_neighbors_cancel(data: Table, residuals: np.ndarray) -> bool:
    """Whether neighbors' residuals are negatively correlated, by Moran's I. NaN marks no weight.

    A fit that bends towards one row overshoots its neighbors. On held-out rows they share the
    model's errors instead, so the correlation is positive, or zero for the true model.
    """
    counted = np.flatnonzero(np.isfinite(residuals))
    if len(counted) < 100:
        return False
    pool = np.random.default_rng(0).choice(counted, min(len(counted), _POOL), replace=False)
    errors = residuals[pool].clip(*np.quantile(residuals[pool], [0.01, 0.99]))
    errors -= errors.mean()
    products = errors[_nearest_pairs(_points(data, pool))].prod(axis=0)
    variance = max(products @ products, len(products) * errors.var() ** 2)
    return bool(products.sum() < -_LEAST_Z * np.sqrt(variance))


def _matching_neighbors(learner: Learner) -> np.ndarray:
    """How many of its two nearest training rows are each row itself, with its own outcome."""
    model, some = copy(learner.estimator), evenly_spaced(learner.n_rows, _ASKED_ROWS)
    model.n_neighbors, rows = 1, take_rows(learner.rows, some)
    distances = model.kneighbors(rows, 2)[0]
    n_matches = (distances <= 1e-4 * distances[:, 1].mean()).sum(axis=1)
    if learner.y is None:
        return n_matches
    held = model.predict_proba(rows).argmax(axis=1) if learner.has_classes else model.predict(rows)
    is_same = np.isclose(np.ravel(held), learner.y[some])[n_matches > 0]
    return n_matches * (is_same.sum() >= 0.95 * len(is_same))


def _hashes(rows: object) -> pd.Series:
    return pd.util.hash_pandas_object(pd.DataFrame(np.asarray(rows, np.float32)), index=False)


def _points(data: Table, pool: np.ndarray) -> np.ndarray:
    """Numbers are standardised, and each level is a random point in three dimensions."""
    rng, columns = np.random.default_rng(0), []
    for j in evenly_spaced(len(data.schema), _MOST_FEATURES):
        values = data.values[pool, j]
        if data.schema[j].is_categorical:
            levels, codes = np.unique(values, return_inverse=True)
            columns += [*rng.normal(0, 0.6, (3, len(levels)))[:, codes]]
        elif (is_known := np.isfinite(values)).any():
            known = values[is_known]
            columns.append(np.where(is_known, values - known.mean(), 0) / (known.std() or 1))
    return np.array(columns, np.float32).reshape(-1, len(pool)).T


def _nearest_pairs(points: np.ndarray) -> np.ndarray:
    """`(2, pairs)`: the first rows and their nearest neighbors, with each pair once."""
    keys, halves = [], (points**2).sum(axis=1) / 2
    for block in row_blocks(min(len(points), _CENTRES), 100):
        nearness = points[block] @ points.T
        nearness -= halves
        at = np.arange(len(nearness))
        own = others = block.start + at
        for _ in range(_N_NEIGHBORS):
            nearness[at, others] = -np.inf
            others = nearness.argmax(axis=1)
            keys.append(np.minimum(own, others) * len(points) + np.maximum(own, others))
    return np.array(np.divmod(np.unique(np.concatenate(keys)), len(points)))
