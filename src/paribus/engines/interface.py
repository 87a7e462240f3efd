"""The one question that methods ask: what is predicted for these rows, with these changes?

Rows are float matrices `(rows, features)` coded by a `Schema`. Predictions end in an `outputs`
axis and are on the engine's scale. An engine answers for one block of rows; this class cuts the
work into blocks and puts the answers together.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from paribus._runtime.blocks import Runner, row_blocks
from paribus.data.schema import Schema
from paribus.models.model import Model

BLOCK_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Change:
    """Values to put in place of some features, all at once.

    `values` is `(rows, points, len(features))`. Its first axis is 1 where every row gets the
    same points, as on a grid.
    """

    features: tuple[int, ...]
    values: np.ndarray

    @classmethod
    def of(cls, feature: int, values: np.ndarray) -> "Change":
        """Change one feature to `(points,)` shared values, or to `(rows, points)` of each row's."""
        return cls((feature,), np.atleast_2d(values)[:, :, None])

    @property
    def n_points(self) -> int:
        return self.values.shape[1]

    def for_rows(self, block: slice) -> "Change":
        return self if len(self.values) == 1 else Change(self.features, self.values[block])


NO_CHANGE = Change((), np.zeros((1, 1, 0)))


@dataclass(frozen=True)
class Job:
    """The size of all that a method is about to ask, from which the cheapest engine is chosen."""

    n_rows: int
    n_points: int = 1  # changed copies of each row, summed over the changes
    n_changes: int = 0  # 0 for plain predictions
    width: int = 1  # features in a typical change
    averaged: bool = False  # only means over the rows are wanted
    needs_trees: bool = False  # `steps` or `shapley` will be called, so take the trees if any


@dataclass(frozen=True)
class EngineChoice:
    """The engine that computed a result and, if a faster one was passed over, why."""

    name: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.reason})" if self.reason else self.name


@dataclass(frozen=True, eq=False)
class Engine(ABC):
    model: Model
    schema: Schema
    scale: str
    runner: Runner
    choice: EngineChoice

    @abstractmethod
    def predict_block(self, rows: np.ndarray) -> np.ndarray:
        """`(rows, outputs)`."""

    @abstractmethod
    def vary_block(self, rows: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        """`(rows, points, outputs)`, with the points of the changes one after another."""

    def for_schema(self, schema: Schema) -> "Engine":
        """This engine for rows that have categories of their own. It may raise `Unreadable`."""
        return replace(self, schema=schema)

    def block_rows(self, n_changes: int, n_points: int) -> int:
        """How many rows go in one block, for changes that have `n_points` in all."""
        return max(1, BLOCK_CELLS // (n_points * self.model.n_outputs + len(self.schema)))

    def changes_at_once(self, n_rows: int, n_changes: int, n_points: int) -> int:
        """How many changes go in one block, of these, which have `n_points` in all."""
        return n_changes

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """`(rows, outputs)`."""
        blocks = row_blocks(len(rows), self.block_rows(0, 1))
        work = partial(_predict, self, rows)
        return np.concatenate(list(self.runner.map(work, blocks)))

    def vary(self, rows: np.ndarray, changes: Sequence[Change]) -> list[np.ndarray]:
        """One `(rows, points, outputs)` array per change. The caller sees to it that they fit."""
        return split_by_change(self.vary_joined(rows, changes), changes)

    def vary_joined(self, rows: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        """`vary` as one array, with the points of the changes one after another."""
        predictions = np.empty((len(rows), _n_points(changes), self.model.n_outputs))
        for points, some, blocks in self._plan(len(rows), changes):
            work = partial(_vary, self, rows, some)
            for block, part in zip(blocks, self.runner.map(work, blocks), strict=True):
                predictions[block, points] = part
        return predictions

    def average(
        self, rows: np.ndarray, weights: np.ndarray, changes: Sequence[Change]
    ) -> list[np.ndarray]:
        """The weighted mean of `vary` over the rows: one `(points, outputs)` array per change."""
        total = np.zeros((_n_points(changes), self.model.n_outputs))
        shares = weights / weights.sum()
        for points, some, blocks in self._plan(len(rows), changes):
            work = partial(_weighted_sum, self, rows, shares, some)
            for part in self.runner.map(work, blocks):
                total[points] += part
        return split_by_change(total, changes)

    def walk(self, starts: np.ndarray, ends: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """`(rows, features + 1, outputs)`, as each start becomes its end one feature at a time.

        For one block. `ranks` has each feature's place in a row's order. A step that changes
        nothing is not scored.
        """
        is_new = np.ones((len(ranks), ranks.shape[1] + 1), bool)
        differs = starts.view(np.int64) != ends.view(np.int64)
        np.put_along_axis(is_new[:, 1:], ranks, differs, axis=1)
        n_scored = is_new.cumsum(axis=1)
        # Along a walk, a feature has a run of the start's value and then a run of the end's.
        before = np.take_along_axis(n_scored, ranks, axis=1)
        runs = np.stack([before.T, (n_scored[:, -1:] - before).T], axis=-1)
        mixed = np.stack([starts.T, ends.T], axis=-1).repeat(runs.ravel()).reshape(len(runs), -1).T
        return self.predict(mixed)[is_new.cumsum().reshape(is_new.shape) - 1]

    def steps(self, feature: int) -> np.ndarray | None:
        """Where the prediction can jump along a numeric or date feature, if the engine knows.

        Sorted, distinct values `s` that the column's type can hold: the prediction is constant
        below `s[0]`, on each `[s[i], s[i + 1])`, and from `s[-1]` up.
        """
        return None

    def shapley(
        self, rows: np.ndarray, background: np.ndarray, weights: np.ndarray
    ) -> np.ndarray | None:
        """Exact interventional Shapley values `(rows, features, outputs)`, if the engine can."""
        return None

    def shapley_against(
        self, background: np.ndarray, weights: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray | None] | None:
        """`shapley` for one background, slow to make and then quick for a row, if it can be."""
        return None

    def _plan(
        self, n_rows: int, changes: Sequence[Change]
    ) -> Iterator[tuple[slice, Sequence[Change], list[slice]]]:
        """Runs of the changes, each with its part of the `points` axis and its blocks of rows."""
        starts = np.cumsum([0, *(change.n_points for change in changes)])
        runs = row_blocks(len(changes), self.changes_at_once(n_rows, len(changes), int(starts[-1])))
        for run in self.runner.each(runs):
            some = changes[run]
            blocks = row_blocks(n_rows, self.block_rows(len(some), _n_points(some)))
            yield slice(starts[run.start], starts[run.stop]), some, blocks


def split_by_change(predictions: np.ndarray, changes: Sequence[Change]) -> list[np.ndarray]:
    """Cut the `points` axis, the last but one, into one view per change."""
    ends = np.cumsum([change.n_points for change in changes])
    return np.split(predictions, ends[:-1], axis=-2)


def _n_points(changes: Sequence[Change]) -> int:
    return sum(change.n_points for change in changes)


def _predict(engine: Engine, rows: np.ndarray, block: slice) -> np.ndarray:
    return engine.predict_block(rows[block])


def _vary(engine: Engine, rows: np.ndarray, changes: Sequence[Change], block: slice) -> np.ndarray:
    return engine.vary_block(rows[block], [change.for_rows(block) for change in changes])


def _weighted_sum(
    engine: Engine, rows: np.ndarray, weights: np.ndarray, changes: Sequence[Change], block: slice
) -> np.ndarray:
    return np.einsum("r,rpo->po", weights[block], _vary(engine, rows, changes, block))
