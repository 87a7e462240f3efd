"""The engine that walks the model's trees itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.data.table import Table
from paribus.engines.costs import COUNTED_ROWS, row_seconds, suits_leaf_counts
from paribus.engines.generic import GenericEngine
from paribus.engines.interface import BLOCK_CELLS, Change, Job, split_by_change
from paribus.engines.scale import rescale
from paribus.engines.tree.columns import Columns
from paribus.engines.tree.steps import find_steps
from paribus.trees.ensemble import Ensemble
from paribus.trees.inputs import Unreadable
from paribus.trees.packs import is_short
from paribus.trees.sums import changed_sums, row_sums, total_sums, walked_sums

_BLOCK_SECONDS = 0.25
_COUNTED_NODES = 16_000_000  # in one block, over all its changes
_WALKED_ROWS = 4096
_SHAPLEY_CELLS = 4 * BLOCK_CELLS


@dataclass(frozen=True, eq=False)
class TreeEngine(GenericEngine):
    """A block with a value that the model may refuse is left to the model."""

    ensemble: Ensemble
    columns: Columns
    data: Table
    is_saturated: bool = False  # its probabilities are so extreme that their logits are cut off

    @property
    def is_additive(self) -> bool:
        """Whether predictions on this scale are the sums themselves, shifted and stretched."""
        own_scale = {"identity": "response", "exp": "log", "sigmoid": "logit"}
        return own_scale.get(self.ensemble.link) == self.scale and not self.is_saturated

    def block_rows(self, n_changes: int, n_points: int) -> int:
        n_columns, ensemble = len(self.columns.owners), self.ensemble
        cells = n_points * max(ensemble.n_sums, n_columns // len(self.schema)) + n_columns
        job = Job(max(1, BLOCK_CELLS // 4 // cells), n_points, n_changes)
        seconds = row_seconds(ensemble.n_trees, ensemble.mean_leaves, job, len(self.schema))
        return min(job.n_rows, max(64, int(_BLOCK_SECONDS / seconds)))

    def predict_block(self, rows: np.ndarray) -> np.ndarray:
        try:
            prepared, _ = self.columns.convert(rows)
        except Unreadable:
            return super().predict_block(rows)
        return self.predictions(row_sums(self.ensemble, prepared))

    def vary_block(self, rows: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        try:
            prepared, points = self.columns.convert(rows, changes)
        except Unreadable:
            return super().vary_block(rows, changes)
        return self.predictions(changed_sums(self.ensemble, prepared, points))

    def average(
        self, rows: np.ndarray, weights: np.ndarray, changes: Sequence[Change]
    ) -> list[np.ndarray]:
        is_shared = all(len(change.values) == 1 for change in changes)
        are_short = all(is_short(change.values) for change in changes)
        is_suited = suits_leaf_counts(self.ensemble.mean_leaves, len(rows), are_short)
        if not (self.is_additive and is_shared and is_suited):
            return super().average(rows, weights, changes)
        most_rows = min(COUNTED_ROWS, BLOCK_CELLS // len(self.columns.owners))
        groups = row_blocks(
            len(changes), min(128, max(8, _COUNTED_NODES // len(self.ensemble.nodes)))
        )
        blocks = list(product(row_blocks(len(rows), most_rows), groups))
        work = partial(_total, self, rows, weights / weights.sum(), changes)
        starts = np.cumsum([0, *(change.n_points for change in changes)])
        sums = np.zeros((starts[-1], self.ensemble.n_sums))
        try:
            for (_, group), part in zip(blocks, self.runner.map(work, blocks), strict=True):
                sums[starts[group.start] : starts[group.stop]] += part
        except Unreadable:
            return super().average(rows, weights, changes)
        return split_by_change(self.predictions(sums), changes)

    def walk(self, starts: np.ndarray, ends: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        owners, n_steps, sums = self.columns.owners, ranks.shape[1] + 1, []
        for some in row_blocks(len(ranks), min(_WALKED_ROWS, BLOCK_CELLS // 4 // len(owners))):
            try:
                both = self.columns.convert(np.concatenate([starts[some], ends[some]]))[0]
            except Unreadable:
                return super().walk(starts, ends, ranks)
            first, last = np.split(both, 2)
            sums.append(walked_sums(self.ensemble, first, last, ranks[some][:, owners], n_steps))
        return self.predictions(np.concatenate(sums))

    def steps(self, feature: int) -> np.ndarray | None:
        if self.schema[feature].is_categorical:
            return None
        return find_steps(self.ensemble, self.columns, self.data, feature)

    def shapley(
        self, rows: np.ndarray, background: np.ndarray, weights: np.ndarray
    ) -> np.ndarray | None:
        if not self.is_additive:
            return None
        from paribus.trees.shapley import tree_shapley

        owners, n_features = self.columns.owners, len(self.schema)
        sums = np.zeros((len(rows), n_features, self.ensemble.n_sums))
        # The values are linear in the background, so that too can be taken in blocks.
        blocks = [
            row_blocks(len(each), _SHAPLEY_CELLS // len(owners)) for each in (rows, background)
        ]
        for block, part in product(*blocks):
            try:
                own, others = (self.columns.convert(x)[0] for x in (rows[block], background[part]))
            except Unreadable:
                return None
            found = tree_shapley(
                self.ensemble, owners, n_features, own, others, weights[part], self.runner
            )
            sums[block] += found * (weights[part].sum() / weights.sum())
        shift = self._outputs(np.zeros(self.ensemble.n_sums))
        return self._outputs(sums / self.ensemble.divisor) - shift

    def predictions(self, sums: np.ndarray) -> np.ndarray:
        """From a last axis of sums, which are overwritten, to one of outputs."""
        margins = self.ensemble.margins(sums)
        if self.is_additive:
            return self._outputs(margins)
        return rescale(self.model.select(self.ensemble.response(margins)), self.scale, self.model)

    def _outputs(self, margins: np.ndarray) -> np.ndarray:
        if self.scale == "logit" and margins.shape[-1] == 1:
            return -margins if self.model.picked == (0,) else margins
        return self.model.select(margins)


def _total(
    engine: TreeEngine,
    rows: np.ndarray,
    weights: np.ndarray,
    changes: Sequence[Change],
    block: tuple[slice, slice],
) -> np.ndarray:
    prepared, points = engine.columns.convert(rows[block[0]], changes[block[1]])
    return total_sums(engine.ensemble, prepared, weights[block[0]], points)
