"""Recognising a tree model's own training rows, from what its leaves counted.

A tree grown on all the rows counted exactly those that reach each leaf. One grown on a share `q`
of them counted Binomial(c, q) of the `c` that reach it, with variance `c q (1 - q)`. Other rows
from the same source add their own noise, which makes it `c q`.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from paribus.blocks import row_blocks
from paribus.data.reading import read_data
from paribus.data.table import Table
from paribus.engines.interface import BLOCK_CELLS
from paribus.engines.pipeline.steps import unwrap
from paribus.engines.tree.columns import OwnColumns
from paribus.trees.ensemble import LEAF
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader
from paribus.trees.readers.reader import Reader, Training
from paribus.trees.walking import reached_leaves

_LEAVES_WANTED = 1000
_MOST_ROUNDS = 50
_LEAST_EVIDENCE = 8  # a log likelihood ratio
_LEAST_FREE_LEAVES = 3  # fewer counts could agree by chance
_MEMORY_ROWS = 500
_MEMORISED_SHARE = 0.3  # a bootstrap sample holds 63% of the rows


def was_trained_on(fitted: Any, data: Table, weights: np.ndarray) -> bool:
    steps, final = unwrap(fitted)
    first = find_reader(final, n_rounds=1)
    if first is None:
        return False
    with suppress(Unreadable):
        if not _has_the_size(first, len(data)):
            return False
        table = _prepared(steps, data)
        if _evidence(first, table, weights) < 0:
            return False
        n_rounds = int(np.clip(_LEAVES_WANTED // first.size().n_leaves, 1, _MOST_ROUNDS))
        more = type(first)(final, first.package, n_rounds)
        return _evidence(more, table, weights) >= _LEAST_EVIDENCE
    return False


def has_memorised(fitted: Any, data: Table, outcomes: np.ndarray) -> bool:
    """Whether a full-depth regression tree holds these very outcomes in its leaves.

    Unlike the counts, this also shows a mere part of the training rows.
    """
    steps, final = unwrap(fitted)
    first = find_reader(final, n_rounds=1)
    some = slice(None, None, 1 + len(data) // _MEMORY_ROWS)
    y = outcomes[some, 0]
    if first is None or first.package != "sklearn" or len(np.unique(y)) < max(10, len(y) / 2):
        return False  # repeated outcomes could match by chance
    with suppress(Unreadable):
        ensemble, table = first.read(), _prepared(steps, data.take(some))
        rows = OwnColumns(ensemble, table.schema).convert(table.values)[0]
        held = ensemble.values[next(reached_leaves(ensemble, rows)), 0]
        return bool(np.isclose(held, y, rtol=1e-9, atol=0).mean() > _MEMORISED_SHARE)
    return False


def _has_the_size(reader: Reader, n_rows: int) -> bool:
    ensemble, training = reader.read(), reader.training()
    if not training.is_rows and training.share == 1:
        return True
    tree = slice(ensemble.starts[1])
    counted = training.counts[tree][ensemble.nodes["column"][tree] == LEAF].sum()
    expected = training.share * n_rows
    return abs(counted - expected) <= 4 * np.sqrt(expected * (1 - training.share))


def _prepared(steps: list[Any], data: Table) -> Table:
    if not steps:
        return data
    table = data.schema.decode(np.array(data.values, order="F"))
    try:
        for step in steps:
            table = step.transform(table)
        return read_data(table, None, None)
    except Exception as error:
        raise Unreadable("the pipeline gives no table") from error


def _evidence(reader: Reader, table: Table, weights: np.ndarray) -> float:
    """For the training rows against others. Negative only if the counts rule them out."""
    ensemble, training = reader.read(), reader.training()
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
