"""Recognising a tree model's own training rows, from the counts and the outcomes in its leaves.

A tree grown on all the rows counted exactly those that reach each leaf. One grown on a share `q`
of them counted Binomial(c, q) of the `c` that reach it, with variance `c q (1 - q)`. Other rows
from the same source add their own noise, which makes it `c q`.
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
from scipy.special import comb

from paribus._runtime import private
from paribus._runtime.blocks import evenly_spaced, row_blocks
from paribus.data.reading import read_data
from paribus.data.table import Table
from paribus.engines.interface import BLOCK_CELLS
from paribus.engines.preparation import run_steps
from paribus.engines.tree import read_trees
from paribus.engines.tree_columns import OwnColumns
from paribus.errors import InputError
from paribus.models.outcome import Outcome
from paribus.models.structure import Part
from paribus.trees.ensemble import LEAF, reached_leaves
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader
from paribus.trees.readers.reader import Reader, Training
from paribus.trees.readers.scikit_learn import Forest

_LEAVES_WANTED = 1000
_MOST_ROUNDS = 50
_LEAST_EVIDENCE = 8  # a log likelihood ratio
_LEAST_FREE_LEAVES = 3  # fewer counts could agree by chance


def was_trained_on(part: Part, data: Table, weights: np.ndarray) -> bool:
    steps, final = part.steps, part.estimator
    first = find_reader(final, n_rounds=1)
    if first is None:
        return False
    with suppress(Unreadable):
        if not _has_the_size(first, len(data)):
            return False
        table = as_table(steps, data)
        if _evidence(first, table, weights) < 0:
            return False
        n_rounds = int(np.clip(_LEAVES_WANTED // first.size().n_leaves, 1, _MOST_ROUNDS))
        more = type(first)(final, first.package, n_rounds)
        return _evidence(more, table, weights) >= _LEAST_EVIDENCE
    return False


def prepared(steps: Sequence[Any], data: Table) -> Any:
    """The rows as a pipeline's last step receives them."""
    try:
        return run_steps(steps, data.schema, data.values)
    except Exception as error:
        raise Unreadable("the pipeline refuses the rows") from error


def as_table(steps: Sequence[Any], data: Table) -> Table:
    try:
        return read_data(prepared(steps, data), finds_dummies=False) if steps else data.untied()
    except InputError as error:
        raise Unreadable("the pipeline gives no table") from error


def _has_the_size(reader: Reader, n_rows: int) -> bool:
    ensemble, training = read_trees(reader), reader.training()
    if not training.is_rows and training.share == 1:
        return True
    tree = slice(ensemble.starts[1])
    counted = training.counts[tree][ensemble.nodes["column"][tree] == LEAF].sum()
    expected = training.share * n_rows
    return abs(counted - expected) <= 4 * np.sqrt(expected * (1 - training.share))


def _evidence(reader: Reader, table: Table, weights: np.ndarray) -> float:
    """For the training rows against others. Negative only if the counts rule them out."""
    ensemble, training = read_trees(reader), reader.training()
    columns = OwnColumns(ensemble, table.schema)
    # A leaf's sum of random marks tells which leaves hold the very same rows.
    marks = np.random.default_rng(0).integers(2**20, size=len(table))
    tallies = np.zeros((3, len(ensemble.nodes)))
    for block in row_blocks(len(table), BLOCK_CELLS // len(table.schema)):
        for leaves in reached_leaves(ensemble, columns.convert(table.values[block])[0]):
            for tally, each in zip(tallies, (None, weights[block], marks[block]), strict=True):
                tally += np.bincount(leaves, each, len(tally))
    recorded = np.where(ensemble.nodes["column"] == LEAF, training.counts, 0)
    is_counted = np.add.reduceat(recorded, ensemble.starts[:-1]) > 0
    kept = np.repeat(is_counted, np.diff(ensemble.starts)) & (recorded + tallies[0] > 0)
    n_rows, weight, mark = tallies[:, kept]
    # Each tree's last count follows from its others, but trees may repeat one another.
    n_distinct = len(np.unique(mark))
    n_free = n_distinct - min(is_counted.sum(), (n_distinct + 1) // 2)
    if training.share < 1:
        return _evidence_of_samples(training, recorded[kept], n_rows, n_free)
    if not any(_are_proportional(recorded[kept], found) for found in (n_rows, weight)):
        return -np.inf
    return np.inf if n_free >= _LEAST_FREE_LEAVES else 0


def _are_proportional(recorded: np.ndarray, found: np.ndarray) -> bool:
    return np.allclose(recorded * found.sum(), found * recorded.sum(), rtol=1e-5, atol=0)


def _evidence_of_samples(
    training: Training, recorded: np.ndarray, found: np.ndarray, n_free: int
) -> float:
    if not len(found) or (recorded > found * (1 + 1e-4)).any():
        return -np.inf
    q = training.share
    scatter = np.mean((recorded - q * found) ** 2 / (q * (1 - q) * found))
    return max(0, n_free * (-np.log(1 - q) - q * scatter) / 2)


_ROWS = 500
_TREES = 64  # one bit each
_HELD_SHARE = 0.3  # a bootstrap sample holds 63% of the rows
_DISTINCT_SHARE = 0.98
_CHANCE_MATCHES = 0.02
_LEAST_TELLING_ROWS = 8
_MATCHED_SHARE = 0.75  # other rows match too, where they are copies of training rows
_LEAVES_PER_ERROR = 4  # on other rows, a tree errs at least once for this many leaves that it grew


def has_memorised(part: Part, data: Table, outcome: Outcome) -> bool:
    steps, final = part.steps, part.estimator
    first, some = find_reader(final, n_rounds=1), evenly_spaced(len(data), _ROWS)
    if not isinstance(first, Forest):
        return False
    with suppress(Unreadable):
        if not hasattr(final, "classes_"):
            return _holds_the_numbers(first, steps, data.take(some), outcome.values[some, 0])
        if outcome.class_positions is not None and final.n_outputs_ == 1:
            sample, classes = data.take(some), outcome.class_positions[some]
            holds_them = _holds_the_classes(final, prepared(steps, sample), classes)
            return holds_them and _are_distinct(as_table(steps, sample))
    return False


def _are_distinct(table: Table) -> bool:
    """Where rows repeat one another, new ones repeat the training rows too."""
    return len(np.unique(np.nan_to_num(table.values), axis=0)) >= _DISTINCT_SHARE * len(table)


def _holds_the_numbers(tree: Reader, steps: Sequence[Any], data: Table, y: np.ndarray) -> bool:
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
