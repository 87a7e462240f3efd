"""Recognising a part of a full-depth forest's training rows, from the outcomes in its leaves."""

from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np

from paribus.blocks import evenly_spaced
from paribus.data.table import Table
from paribus.engines.pipeline.steps import unwrap
from paribus.engines.tree.columns import OwnColumns
from paribus.engines.tree.training import as_table, prepared
from paribus.models.outcome import Outcome
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader
from paribus.trees.readers.reader import Reader
from paribus.trees.readers.scikit_learn import Forest
from paribus.trees.walking import reached_leaves

_ROWS = 500
_TREES = 64  # one bit each
_HELD_SHARE = 0.3  # a bootstrap sample holds 63% of the rows
_CHANCE_MATCHES = 0.02
_LEAST_TELLING_ROWS = 8
_MATCHED_SHARE = 0.75  # other rows match too, where they are copies of training rows
_LEAVES_PER_ERROR = 4  # on other rows, a tree errs at least once for this many leaves that it grew


def has_memorised(fitted: Any, data: Table, outcome: Outcome) -> bool:
    steps, final = unwrap(fitted)
    first, some = find_reader(final, n_rounds=1), evenly_spaced(len(data), _ROWS)
    if not isinstance(first, Forest):
        return False
    with suppress(Unreadable):
        if not hasattr(final, "classes_"):
            return _holds_the_numbers(first, steps, data.take(some), outcome.values[some, 0])
        if outcome.class_positions is not None and final.n_outputs_ == 1:
            rows = prepared(steps, data.take(some))
            return _holds_the_classes(final, rows, outcome.class_positions[some])
    return False


def _holds_the_numbers(tree: Reader, steps: list[Any], data: Table, y: np.ndarray) -> bool:
    if len(np.unique(y)) < max(10, len(y) / 2):
        return False  # repeated outcomes could match by chance
    ensemble, table = tree.read(), as_table(steps, data)
    rows = OwnColumns(ensemble, table.schema).convert(table.values)[0]
    held = ensemble.values[next(reached_leaves(ensemble, rows)), 0]
    return bool(np.isclose(held, y, rtol=1e-9, atol=0).mean() > _HELD_SHARE)


def _holds_the_classes(fitted: Any, rows: Any, classes: np.ndarray) -> bool:
    """A tree that was grown on a row has that row's class in the leaf where it lands."""
    forest = copy(fitted)
    if hasattr(fitted, "estimators_"):
        forest.estimators_, forest.n_jobs, forest.verbose = fitted.estimators_[:_TREES], 1, 0
    trees = [each.tree_ for each in getattr(forest, "estimators_", [forest])]
    try:
        leaves = forest.apply(rows).reshape(len(classes), -1).T
        shares = np.array([t.value[at, 0, classes] for t, at in zip(trees, leaves, strict=True)])
    except (ValueError, IndexError) as error:  # as under a predict_function with other rows
        raise Unreadable("the forest does not take these rows and classes") from error
    if getattr(forest, "bootstrap", False):
        return _errs_only_out_of_bag(forest, shares == 0)
    errors_due = len(classes) * trees[0].n_leaves / trees[0].n_node_samples[0] / _LEAVES_PER_ERROR
    return bool((shares == 1).all() and errors_due >= _LEAST_TELLING_ROWS)


def _errs_only_out_of_bag(forest: Any, is_wrong: np.ndarray) -> bool:
    """Whether, for most rows, some training row was left out of all the trees that get it wrong.

    `is_wrong` is `(trees, rows)`. Only rows that many trees get wrong can tell.
    """
    first = forest.estimators_[0].tree_
    n_training, n_wrong = forest._n_samples, is_wrong.sum(axis=0)
    left_out = 1 - first.n_node_samples[0] / n_training
    telling = np.flatnonzero(n_training * left_out**n_wrong < _CHANCE_MATCHES)
    most_left_out = len(is_wrong) * left_out + 2 * np.sqrt(len(is_wrong))
    if len(telling) < _LEAST_TELLING_ROWS:
        return False
    if np.mean(n_wrong[telling] <= most_left_out) < _MATCHED_SHARE:
        return False  # settled without drawing the samples again
    bits, bags = np.uint64(1) << np.arange(len(is_wrong), dtype="u8"), np.zeros(n_training, "u8")
    for bit, drawn in zip(bits, forest.estimators_samples_, strict=True):
        bags[drawn] |= bit
    matches = [not (bags & wrong).all() for wrong in bits @ is_wrong[:, telling]]
    return bool(np.mean(matches) >= _MATCHED_SHARE)
