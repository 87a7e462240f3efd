"""The engine for any model: build the changed rows, once each, and call it in batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.engines.distinct import distinct_copies, replacements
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
        rows = np.asarray(rows, order="C" if self.schema.is_uniform else "F")
        for batch in row_blocks(len(row), self.batch_rows):
            counts = np.bincount(row[batch], minlength=len(rows))
            if self.schema.is_uniform:
                copies = np.repeat(rows, counts, axis=0)
            else:  # each column is converted on its own, so keep it in one piece
                copies = np.repeat(rows.T, counts, axis=1).T
            for change, positions, values in replacements(changes, row[batch], point[batch]):
                _assign(copies, positions, change.features, values)
            predictions.append(self._call_model(copies))
        return np.concatenate(predictions)

    def _call_model(self, rows: np.ndarray) -> np.ndarray:
        model = self.model
        response = model.pace.call(lambda some: model.predict(self.schema.decode(some)), rows)
        return rescale(response, self.scale, model)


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
