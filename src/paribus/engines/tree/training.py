"""Recognising a tree model's own training rows, from what its leaves counted.

A tree grown on all the rows counted exactly those that reach each leaf. One grown on a share `q`
of them counted Binomial(c, q) of the `c` that reach it, with variance `c q (1 - q)`. Other rows
from the same source add their own noise, which makes it `c q`.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.data.reading import read_data
from paribus.data.table import Table
from paribus.engines.interface import BLOCK_CELLS
from paribus.engines.pipeline.columns import run_steps
from paribus.engines.pipeline.steps import unwrap
from paribus.engines.tree.columns import OwnColumns
from paribus.errors import InputError
from paribus.trees.ensemble import LEAF
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader
from paribus.trees.readers.reader import Reader, Training
from paribus.trees.walking import reached_leaves

_LEAVES_WANTED = 1000
_MOST_ROUNDS = 50
_LEAST_EVIDENCE = 8  # a log likelihood ratio
_LEAST_FREE_LEAVES = 3  # fewer counts could agree by chance


def was_trained_on(fitted: Any, data: Table, weights: np.ndarray) -> bool:
    steps, final = unwrap(fitted)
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


def prepared(steps: list[Any], data: Table) -> Any:
    """The rows as a pipeline's last step receives them."""
    try:
        return run_steps(steps, data.schema, data.values)
    except Exception as error:
        raise Unreadable("the pipeline refuses the rows") from error


def as_table(steps: list[Any], data: Table) -> Table:
    try:
        return read_data(prepared(steps, data), None, None) if steps else data
    except InputError as error:
        raise Unreadable("the pipeline gives no table") from error


def _has_the_size(reader: Reader, n_rows: int) -> bool:
    ensemble, training = reader.read(), reader.training()
    if not training.is_rows and training.share == 1:
        return True
    tree = slice(ensemble.starts[1])
    counted = training.counts[tree][ensemble.nodes["column"][tree] == LEAF].sum()
    expected = training.share * n_rows
    return abs(counted - expected) <= 4 * np.sqrt(expected * (1 - training.share))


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
