"""Which leaves of a model's first trees some rows reach, beside what those leaves record."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array
from scipy.special import expit, softmax

from paribus.data.coding import describe
from paribus.data.libraries import library, library_name
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.tree import read_trees
from paribus.engines.tree_columns import OwnColumns
from paribus.errors import InputError
from paribus.trees.ensemble import LEAF, Ensemble, reached_leaves
from paribus.trees.inputs import Unreadable
from paribus.trees.readers.reader import Reader, Training

_ROWS_PER_LEAF = 10


@dataclass(frozen=True, eq=False)
class Routes:
    ensemble: Ensemble
    training: Training
    leaves: np.ndarray  # (trees, rows), as positions among the nodes

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """The splits at each depth, from the roots down."""
        nodes, at, levels = self.ensemble.nodes, self.ensemble.starts[:-1], []
        while len(at := at[nodes["column"][at] != LEAF]):
            levels.append(at)
            at = nodes["children"][at].ravel()
        return levels

    @cached_property
    def splits(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.intp), *self.levels], dtype=np.intp)

    @cached_property
    def sides(self) -> np.ndarray:
        """`(2, splits)`: their children."""
        return self.ensemble.nodes["children"][self.splits].T.astype(np.intp)

    @cached_property
    def recorded(self) -> np.ndarray:
        """The training rows' count at every node."""
        return self.add_up(self.training.counts.astype(float))

    @cached_property
    def margins(self) -> np.ndarray:
        """`(trees, rows)`: where a booster's prediction stood when it grew each tree."""
        steps, first_sum = self.ensemble.values[self.leaves, 0], self.ensemble.first_sum
        for k, base in enumerate(self.ensemble.base):
            own = steps[first_sum == k]
            steps[first_sum == k] = base + own.cumsum(axis=0) - own
        return steps

    @cached_property
    def predictions(self) -> np.ndarray:
        """`margins` on the scale of the outcome."""
        link, margins = self.ensemble.link, self.margins
        if link == "softmax":
            by_round = margins.reshape(-1, self.ensemble.n_sums, margins.shape[1])
            return softmax(by_round, axis=1).reshape(margins.shape)
        return margins if link == "identity" else (np.exp if link == "exp" else expit)(margins)

    @cached_property
    def hessians(self) -> np.ndarray:
        """Of the link's usual loss: squared error, log loss or Poisson deviance."""
        link = self.ensemble.link
        if link == "identity":
            return np.ones(self.leaves.shape)
        return self.predictions if link == "exp" else self.predictions * (1 - self.predictions)

    def sums(self, values: np.ndarray | float) -> np.ndarray:
        """At every node, of a value for each row or for each tree and row."""
        values = np.broadcast_to(values, self.leaves.shape).ravel()
        return self.add_up(np.bincount(self.leaves.ravel(), values, len(self.ensemble.nodes)))

    def column_sums(self, values: np.ndarray) -> np.ndarray:
        """At every node, of each column of a `(rows, columns)` matrix."""
        return self.add_up(self._indicator @ values)

    def add_up(self, at_leaves: np.ndarray) -> np.ndarray:
        """Give each split the sum of the leaves below it, in place."""
        for splits in reversed(self.levels):
            left, right = self.ensemble.nodes["children"][splits].T
            at_leaves[splits] = at_leaves[left] + at_leaves[right]
        return at_leaves

    def add_down(self, at_nodes: np.ndarray) -> np.ndarray:
        """Give each node the sum over its path from the root, in place."""
        for splits in self.levels:
            at_nodes[self.ensemble.nodes["children"][splits].T] += at_nodes[splits]
        return at_nodes

    @cached_property
    def _indicator(self) -> csc_array:
        (n_trees, n_rows), flat = self.leaves.shape, self.leaves.T.ravel()
        parts = np.ones(len(flat)), flat, np.arange(n_rows + 1) * n_trees
        return csc_array(parts, (len(self.ensemble.nodes), n_rows))


def route(reader: Reader, rows: Any) -> Routes:
    """`rows` are as the model takes them. Raises `Unreadable`."""
    try:
        if found := reader.route(rows):
            return Routes(*found)
    except Exception as error:  # as under a predict_function that passes it other rows
        raise Unreadable(f"{reader.package} does not take these rows") from error
    ensemble, table = read_trees(reader), as_table(rows)
    prepared = OwnColumns(ensemble, table.schema).convert(table.values)[0]
    try:
        training = reader.training()
    except (AttributeError, LookupError, ValueError) as error:
        raise Unreadable(f"{reader.package} keeps its settings in an unknown way") from error
    return Routes(ensemble, training, _walk(ensemble, prepared))


def as_table(rows: Any) -> Table:
    """Each column is a feature of its own, whatever ties them."""
    if (name := library_name(rows)) is None:
        raise Unreadable("the steps give no table")
    try:
        features, values = zip(*(describe(c, False) for c in library(name).read(rows)), strict=True)
    except InputError as error:
        raise Unreadable("the steps give columns of an unknown kind") from error
    return Table(Schema(features, name), np.array(values, float).T)


def _walk(ensemble: Ensemble, rows: np.ndarray) -> np.ndarray:
    """`reached_leaves`, several times faster for small trees: it splits lists of rows."""
    if ensemble.mean_leaves * _ROWS_PER_LEAF > len(rows):
        return np.array([*reached_leaves(ensemble, rows)])
    leaves, columns = np.empty((ensemble.n_trees, len(rows)), np.intp), np.array(rows.T, order="C")
    has_gaps, nodes = np.isnan(columns).any(axis=1).tolist(), ensemble.nodes
    fields = ("column", "threshold", "children", "missing_right", "is_set")
    splits = list(zip(*(nodes[name].tolist() for name in fields), strict=True))
    for reached, root in zip(leaves, ensemble.starts.tolist(), strict=False):
        pending = [(root, np.arange(len(rows)))]
        for at, some in pending:
            column, threshold, (left, right), missing_right, is_set = splits[at]
            if column == LEAF:
                reached[some] = at
                continue
            values = columns[column].take(some)
            if is_set:
                bits = np.unpackbits(ensemble.sets[int(threshold)].view("u1"), bitorder="little")
                is_right = np.isin(values, np.flatnonzero(bits))
            else:
                is_right = values > threshold
            if missing_right and has_gaps[column]:
                is_right |= np.isnan(values)
            pending += (left, some.compress(~is_right)), (right, some.compress(is_right))
    return leaves
