"""The engine for any model: build the changed rows, once each, and call it in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus._runtime.blocks import row_blocks
from paribus.data.schema import Schema
from paribus.engines.interface import BLOCK_CELLS, Change, Engine
from paribus.engines.scale import rescale

# Enough to hide the fixed cost of a call, and few enough that one call is short.
BATCH_ROWS = 32_768
_BATCHES_PER_BLOCK = 4
_CHANGES_PER_BLOCK = 48


@dataclass(frozen=True, eq=False)
class GenericEngine(Engine):
    @property
    def batch_rows(self) -> int:
        return max(1, min(BATCH_ROWS, BLOCK_CELLS // len(self.schema)))

    def block_rows(self, n_changes: int, n_points: int) -> int:
        return max(1, self.batch_rows * min(n_points, _BATCHES_PER_BLOCK) // n_points)

    def changes_at_once(self, n_rows: int, n_changes: int, n_points: int) -> int:
        # Each change costs a few NumPy calls in each block, which a block of few rows cannot repay.
        return n_changes if n_rows <= self.block_rows(n_changes, n_points) else _CHANGES_PER_BLOCK

    def predict_block(self, rows: np.ndarray) -> np.ndarray:
        return self._call_model(np.array(rows, order="F"))

    def vary_block(self, rows: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        firsts, kinds = distinct_copies(rows, changes)
        row, point = np.divmod(firsts, len(kinds) // len(rows))
        predictions = self.predict_copies(rows, changes, row, point)
        return predictions.take(kinds, axis=0).reshape(len(rows), -1, self.model.n_outputs)

    def predict_copies(
        self, rows: np.ndarray, changes: Sequence[Change], row: np.ndarray, point: np.ndarray
    ) -> np.ndarray:
        """Predictions for copy `point[i]` of row `row[i]`.

        `row` ascends, which lets a tree model take the same branches many times in a run.
        """
        predictions = []
        for batch in row_blocks(len(row), self.batch_rows):
            copies = build_copies(self.schema, rows, changes, row[batch], point[batch])
            predictions.append(self._call_model(copies))
        return np.concatenate(predictions)

    def _call_model(self, rows: np.ndarray) -> np.ndarray:
        model = self.model
        response = model.pace.call(lambda some: model.predict(self.schema.decode(some)), rows)
        return rescale(response, self.scale, model)


def build_copies(
    schema: Schema, rows: np.ndarray, changes: Sequence[Change], row: np.ndarray, point: np.ndarray
) -> np.ndarray:
    """Copy `point[i]` of row `row[i]`, for each `i`. `row` must ascend."""
    some, counts = rows[row[0] : row[-1] + 1], np.bincount(row - row[0])
    if schema.is_uniform:
        copies = np.repeat(np.ascontiguousarray(some), counts, axis=0)
    else:  # each column is converted on its own, so keep it in one piece
        copies = np.repeat(np.ascontiguousarray(some.T), counts, axis=1).T
    for change, positions, values in _replacements(changes, row, point):
        _assign(copies, positions, change.features, values)
    return copies


def _assign(
    copies: np.ndarray, positions: np.ndarray, features: tuple[int, ...], values: np.ndarray
) -> None:
    if len(features) > 8 and len(values) == 1:  # whole rows move faster than scattered cells
        is_changed, new = (
            np.zeros(copies.shape[1], dtype=bool),
            np.empty(copies.shape[1], copies.dtype),
        )
        is_changed[list(features)], new[list(features)] = True, values[0]
        copies[positions] = np.where(is_changed, new, copies[positions])
    else:
        copies[positions[:, None], np.array(features, int)] = values


def distinct_copies(rows: np.ndarray, changes: Sequence[Change]) -> tuple[np.ndarray, np.ndarray]:
    """Number the changed copies `row * n_points + point`, and find the distinct ones.

    Returns the number of the first copy of each kind, ascending, and each copy's kind. A row's
    fingerprint is the sum of its cells' 64-bit hashes, so a change only swaps a few terms.
    """
    cells = _hashes(rows, np.arange(rows.shape[1]))
    whole = cells.sum(axis=1)
    fingerprints = [
        (whole - cells[:, change.features].sum(axis=1))[:, None]
        + _hashes(change.values, np.array(change.features, dtype=int)).sum(axis=2)
        for change in changes
    ]
    return _first_of_each_kind(np.concatenate(fingerprints, axis=1).ravel())


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `distinct_copies`, for rows that are already built."""
    return _first_of_each_kind(_hashes(rows, np.arange(rows.shape[1])).sum(axis=1))


def _first_of_each_kind(fingerprints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kinds, _ = pd.factorize(fingerprints)
    # Kinds are numbered as they first appear, so each first copy sets a new maximum.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
    return firsts, kinds


def _replacements(
    changes: Sequence[Change], row: np.ndarray, point: np.ndarray
) -> Iterator[tuple[Change, np.ndarray, np.ndarray]]:
    """For copies given by row and point: each change, which copies it makes, and their values."""
    starts = np.cumsum([0, *(change.n_points for change in changes)])
    numbers = np.arange(len(changes), dtype=np.min_scalar_type(len(changes)))
    owner = np.repeat(numbers, np.diff(starts))[point]
    order = np.argsort(owner, kind="stable")
    bounds = np.searchsorted(owner[order], np.arange(len(changes) + 1))
    for position in np.flatnonzero(np.diff(bounds)).tolist():
        change, copies = changes[position], order[bounds[position] : bounds[position + 1]]
        source = row[copies] if len(change.values) > 1 else [0]
        points = point[copies] - starts[position] if change.n_points > 1 else [0]
        yield change, copies, change.values[source, points]


def _hashes(values: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The SplitMix64 finalizer of each value's bits, salted by its feature."""
    salt = (features.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = np.asarray(values, dtype=float).view(np.uint64) + salt
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
