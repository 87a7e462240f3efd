"""Training rows that a fully grown scikit-learn tree or forest holds one by one in its leaves."""

from copy import copy
from typing import Any

import numpy as np
from scipy.special import comb

from paribus._runtime import private
from paribus._runtime.blocks import evenly_spaced
from paribus.engines.training_rows.learners import Learner, take_rows
from paribus.engines.training_rows.routes import as_table, route
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader
from paribus.trees.readers.scikit_learn import Forest

_ROWS = 500
_TREES = 64  # one bit each
_HELD_SHARE = 0.3  # a bootstrap sample holds 63% of the rows
_DISTINCT_SHARE = 0.98
_CHANCE_MATCHES = 0.02
_LEAST_TELLING_ROWS = 8
_MATCHED_SHARE = 0.75  # other rows match too, where they are copies of training rows
_LEAVES_PER_ERROR = 4  # on other rows, a tree errs at least once for this many leaves that it grew


def memorised_share(learner: Learner) -> float:
    """Zero unless it is clearly more. Raises `Unreadable`."""
    forest, y = learner.estimator, learner.y
    first, some = find_reader(forest, n_rounds=1), evenly_spaced(learner.n_rows, _ROWS)
    if y is None or not isinstance(first, Forest) or forest.n_outputs_ != 1:
        return 0
    rows = take_rows(learner.rows, some)
    if not hasattr(forest, "classes_"):
        return _share_of_numbers(first, rows, y[some]) / learner.drawn
    return float(_holds_the_classes(forest, rows, y[some].astype(int)) and _are_distinct(rows))


def _are_distinct(rows: Any) -> bool:
    """Where rows repeat one another, new ones repeat the training rows too."""
    values = as_table(rows).values
    return len(np.unique(np.nan_to_num(values), axis=0)) >= _DISTINCT_SHARE * len(values)


def _share_of_numbers(tree: Forest, rows: Any, y: np.ndarray) -> float:
    routes = route(tree, rows)
    is_held = np.isclose(routes.ensemble.values[routes.leaves[0], 0], y, rtol=1e-9, atol=0)
    # Outcomes that repeat could match by chance.
    _, positions, n_alike = np.unique(y, return_inverse=True, return_counts=True)
    is_lone = n_alike[positions] == 1
    if is_lone.sum() < max(10, len(y) / 4) or is_held[is_lone].mean() <= _HELD_SHARE:
        return 0
    return is_held[is_lone].mean() / routes.training.share


def _holds_the_classes(fitted: Any, rows: Any, classes: np.ndarray) -> bool:
    """A tree that was grown on a row has that row's class in the leaf where it lands."""
    forest = copy(fitted)
    if hasattr(fitted, "estimators_"):
        forest.estimators_, forest.n_jobs, forest.verbose = fitted.estimators_[:_TREES], 1, 0
    trees = [each.tree_ for each in getattr(forest, "estimators_", [forest])]
    if hasattr(rows, "columns") != hasattr(fitted, "feature_names_in_"):
        if not hasattr(rows, "columns"):
            return False
        rows = np.asarray(rows)  # or scikit-learn would warn of the names
    try:
        leaves = forest.apply(rows).reshape(len(classes), -1).T
        shares = np.array([t.value[at, 0, classes] for t, at in zip(trees, leaves, strict=True)])
    except Exception as error:  # as under a predict_function with other rows
        raise Unreadable("the forest does not take these rows and classes") from error
    if getattr(forest, "bootstrap", False):
        return _errs_only_out_of_bag(forest, shares == 0)
    errors_due = len(classes) * trees[0].n_leaves / trees[0].n_node_samples[0] / _LEAVES_PER_ERROR
    return bool((shares == 1).all() and errors_due >= _LEAST_TELLING_ROWS)


def _errs_only_out_of_bag(forest: Any, is_wrong: np.ndarray) -> bool:
    """Whether, for most rows, some training row was left out of all the trees that get it wrong.

    `is_wrong` is `(trees, rows)`. Only rows that many trees get wrong can tell.
    """
    n_trees, n_wrong = len(is_wrong), is_wrong.sum(axis=0)
    n_training = private.forest_rows(forest)
    left_out = 1 - forest.estimators_[0].tree_.n_node_samples[0] / n_training
    is_telling = n_training * left_out**n_wrong < _CHANCE_MATCHES
    if not _are_mostly(n_wrong[is_telling] <= n_trees * left_out + 2 * np.sqrt(n_trees)):
        return False  # settled without drawing the samples again
    bits, bags = np.uint64(1) << np.arange(n_trees, dtype="u8"), np.zeros(n_training, "u8")
    for bit, drawn in zip(bits, forest.estimators_samples_, strict=True):
        bags[drawn] |= bit
    # Under weights some rows are seldom drawn, and those match almost any trees by chance.
    by_times_left_out = np.bincount(n_trees - np.bitwise_count(bags), minlength=n_trees + 1)
    chances = comb(np.arange(n_trees + 1), n_wrong[:, None]) @ by_times_left_out
    is_telling &= chances / comb(n_trees, n_wrong) < _CHANCE_MATCHES
    return _are_mostly(np.array([not (bags & w).all() for w in bits @ is_wrong[:, is_telling]]))


def _are_mostly(are_so: np.ndarray) -> bool:
    return len(are_so) >= _LEAST_TELLING_ROWS and bool(are_so.mean() >= _MATCHED_SHARE)
