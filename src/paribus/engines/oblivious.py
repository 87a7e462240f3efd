"""The tree engine for CatBoost with target statistics, which no `Ensemble` can hold."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from paribus._runtime.blocks import Runner, row_blocks
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.costs import OBLIVIOUS_ROWS, suits_stepping
from paribus.engines.generic import GenericEngine
from paribus.engines.interface import BLOCK_CELLS, Change, Engine, EngineChoice
from paribus.engines.preparation import checked_rows
from paribus.engines.scale import from_margins, link_of
from paribus.engines.tree import giving_up_trees, model_predictions
from paribus.engines.tree_columns import Columns, columns_of
from paribus.models.model import Model
from paribus.trees.inputs import Unreadable
from paribus.trees.oblivious import ObliviousTrees
from paribus.trees.oblivious_sums import changed_margins
from paribus.trees.packets import UNCHANGED, Points
from paribus.trees.readers.catboost import CatBoost

_USUAL_BINS = 256  # at most, of a column that is swept


@dataclass(frozen=True, eq=False)
class ObliviousEngine(GenericEngine):
    """A block with a value that the model may refuse is left to the model."""

    trees: ObliviousTrees
    columns: Columns

    def for_schema(self, schema: Schema) -> Engine:
        return replace(self, schema=schema, columns=columns_of(self.trees, schema, None))

    def block_rows(self, n_changes: int, n_points: int) -> int:
        cells = (n_points + _USUAL_BINS) * len(self.trees.base) + len(self.schema)
        return max(1, min(OBLIVIOUS_ROWS, BLOCK_CELLS // cells))

    def changes_at_once(self, n_rows: int, n_changes: int, n_points: int) -> int:
        cells = min(n_rows, OBLIVIOUS_ROWS) * n_points * len(self.trees.base)
        return max(1, min(n_changes, n_changes * BLOCK_CELLS // max(1, cells)))

    def vary_block(self, rows: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        if suits_stepping(len(rows), sum(change.n_points for change in changes), len(changes)):
            with suppress(Unreadable):
                return self._predictions(*self.columns.convert(rows, changes))
        return super().vary_block(rows, changes)

    def by_trees(self, rows: np.ndarray) -> np.ndarray:
        prepared, _ = self.columns.convert(rows)
        blocks = row_blocks(len(rows), OBLIVIOUS_ROWS)
        found = [self._predictions(prepared[some], [UNCHANGED]) for some in blocks]
        return np.concatenate(found)[:, 0]

    def _call_model(self, rows: np.ndarray) -> np.ndarray:
        with suppress(Unreadable):
            return self.by_trees(rows)
        return super()._call_model(rows)

    def _predictions(self, rows: np.ndarray, changes: Sequence[Points]) -> np.ndarray:
        margins = changed_margins(self.trees, self.columns.inputs, rows, changes)
        return from_margins(margins, link_of(self.model, self.trees.link), self.scale, self.model)


def oblivious_engine(model: Model, data: Table, runner: Runner) -> ObliviousEngine:
    """One that has matched the model, or `Unreadable` with the reason."""
    reader = CatBoost(model.structure.estimator, "catboost", None)
    with giving_up_trees(reader):
        trees, choice = reader.read_oblivious(), EngineChoice("tree")
        columns = columns_of(trees, data.schema, None)
    engine = ObliviousEngine(model, data.schema, "response", runner, choice, trees, columns)
    rows = checked_rows(data)
    found, expected = engine.by_trees(rows), model_predictions(model, data, rows)
    tolerance = 1e-7 * np.abs(expected).max()
    if found.shape != expected.shape or not np.abs(found - expected).max() <= tolerance:
        raise Unreadable("the trees as read predict otherwise than the model")
    return engine
