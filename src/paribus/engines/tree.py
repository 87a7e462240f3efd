"""The engine that walks the model's trees itself, once they have matched the model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from paribus._runtime.blocks import Runner, row_blocks
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.breakpoints import find_breakpoints
from paribus.engines.costs import COUNTED_ROWS, row_seconds, suits_partial_dependence
from paribus.engines.generic import GenericEngine
from paribus.engines.interface import (
    BLOCK_CELLS,
    Change,
    Engine,
    EngineChoice,
    Job,
    split_by_change,
)
from paribus.engines.preparation import ColumnMap, checked_rows
from paribus.engines.scale import (
    SMALLEST_PROBABILITY,
    additive_outputs,
    from_margins,
    is_additive,
    link_of,
)
from paribus.engines.tree_columns import Columns, columns_of
from paribus.errors import InputError
from paribus.models.model import Model
from paribus.trees.ensemble import LEAF, Ensemble, Link
from paribus.trees.inputs import Unreadable
from paribus.trees.packets import is_short
from paribus.trees.readers import find_reader
from paribus.trees.readers.reader import Reader
from paribus.trees.sums import changed_sums, path_sums, row_sums, total_sums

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
    def link(self) -> Link:
        return link_of(self.model, self.ensemble.link)

    @property
    def is_additive(self) -> bool:
        """Whether predictions on this scale are the sums themselves, shifted and stretched."""
        return is_additive(self.link, self.scale) and not self.is_saturated

    def for_schema(self, schema: Schema) -> Engine:
        columns = columns_of(self.ensemble, schema, self.columns.column_map)
        return replace(self, schema=schema, columns=columns)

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
        is_suited = suits_partial_dependence(self.ensemble.mean_leaves, len(rows), are_short)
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
            sums.append(path_sums(self.ensemble, first, last, ranks[some][:, owners], n_steps))
        return self.predictions(np.concatenate(sums))

    def steps(self, feature: int) -> np.ndarray | None:
        if self.schema[feature].is_categorical:
            return None
        return find_breakpoints(self.ensemble, self.columns, self.data, feature)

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
        return self._contributions(sums)

    def shapley_against(
        self, background: np.ndarray, weights: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray | None] | None:
        owners = self.columns.owners
        if not self.is_additive or len(background) * len(owners) > _SHAPLEY_CELLS:
            return None
        from paribus.trees.leaf_patterns import LeafPatterns

        try:
            others = self.columns.convert(background)[0]
        except Unreadable:
            return None
        patterns = LeafPatterns.of(self.ensemble, owners, len(self.schema), others, weights)
        if patterns is None:
            return None

        def of_rows(rows: np.ndarray) -> np.ndarray | None:
            try:
                own = self.columns.convert(rows)[0]
            except Unreadable:
                return None
            return self._contributions(np.array([*map(patterns.shapley, own)]))

        return of_rows

    def _contributions(self, sums: np.ndarray) -> np.ndarray:
        shift = self._outputs(np.zeros(self.ensemble.n_sums))
        return self._outputs(sums / self.ensemble.divisor) - shift

    def predictions(self, sums: np.ndarray) -> np.ndarray:
        """From a last axis of sums, which are overwritten, to one of outputs."""
        margins = self.ensemble.margins(sums)
        if self.is_additive:
            return self._outputs(margins)
        return from_margins(margins, self.link, self.scale, self.model)

    def _outputs(self, margins: np.ndarray) -> np.ndarray:
        return additive_outputs(margins, self.scale, self.model)


def _total(
    engine: TreeEngine,
    rows: np.ndarray,
    weights: np.ndarray,
    changes: Sequence[Change],
    block: tuple[slice, slice],
) -> np.ndarray:
    prepared, points = engine.columns.convert(rows[block[0]], changes[block[1]])
    return total_sums(engine.ensemble, prepared, weights[block[0]], points)


_CHECKED_SPLITS = 32


def read_trees(reader: Reader) -> Ensemble:
    with giving_up_trees(reader):
        return reader.read()


@contextmanager
def giving_up_trees(reader: Reader) -> Iterator[None]:
    """A library that will not give up its trees can still predict, whatever it raises."""
    try:
        yield
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"{reader.package} raised {type(error).__name__}: {error}") from error


def checked_engine(
    model: Model, data: Table, runner: Runner, column_map: ColumnMap | None
) -> TreeEngine:
    """An engine on the response scale and the schema of `data`, or `Unreadable` with the reason."""
    if (reader := find_reader(model.structure.estimator)) is None:
        raise Unreadable("the model has no trees")
    ensemble = read_trees(reader)
    columns = columns_of(ensemble, data.schema, column_map)
    choice = EngineChoice("tree")
    engine = TreeEngine(model, data.schema, "response", runner, choice, ensemble, columns, data)
    if column_map is None:
        rows = checked_rows(data)
        rows = np.concatenate([rows, _at_thresholds(ensemble, data, rows)])
    else:
        rows = column_map.checked
    sums = row_sums(ensemble, columns.convert(rows)[0])
    expected = model_predictions(model, data, rows)
    largest_margin = np.abs(ensemble.margins(sums.copy())).max()
    found = engine.predictions(sums)
    # XGBoost adds in single precision.
    rounding = 2e-7 * (8 + np.sqrt(ensemble.n_trees))
    size = np.abs(expected).max() * (1 if engine.link == "identity" else 1 + largest_margin)
    if found.shape != expected.shape or not np.abs(found - expected).max() <= rounding * size:
        raise Unreadable("the trees as read predict otherwise than the model")
    is_extreme = largest_margin > -0.75 * np.log(SMALLEST_PROBABILITY)
    return replace(engine, is_saturated=bool(engine.link == "sigmoid" and is_extreme))


def model_predictions(model: Model, data: Table, rows: np.ndarray) -> np.ndarray:
    """To check the trees against."""
    try:
        return model.predict(data.schema.decode(np.array(rows, order="F")))
    except InputError as error:
        raise Unreadable(f"the trees could not be checked: {error}") from error


def _at_thresholds(ensemble: Ensemble, data: Table, rows: np.ndarray) -> np.ndarray:
    """Rows on each side of some trees' first splits, which every row meets."""
    roots = ensemble.nodes[ensemble.starts[:-1]]
    roots = roots[
        (roots["column"] != LEAF) & ~roots["is_set"] & (np.abs(roots["threshold"]) < 1e30)
    ]
    placed = []
    for root, row in zip(roots[:: 1 + len(roots) // _CHECKED_SPLITS], rows, strict=False):
        [position] = data.schema.sources[root["column"]]
        feature, threshold = data.schema[position], root["threshold"]
        if feature.is_categorical:
            continue
        if feature.is_integer:
            values = np.floor(threshold) + np.arange(2)
        elif feature.precision is np.float64 and not ensemble.inputs.is_float32:
            values = np.nextafter(threshold, [threshold, np.inf])
        else:
            kind = np.float16 if feature.precision is np.float16 else np.float32
            values = np.nextafter(kind(threshold), np.array([-np.inf, threshold, np.inf], kind))
        for value in values:
            placed.append(row.copy())
            placed[-1][position] = value
    return np.reshape(placed, (-1, rows.shape[1]))
