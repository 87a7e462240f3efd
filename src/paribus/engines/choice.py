"""Choosing the cheapest engine that gives the model's own answer.

The modules of the faster engines are imported on first use, as they need pandas and SciPy.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from paribus._runtime.blocks import Runner
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.costs import Costs, is_worth_loading
from paribus.engines.generic import GenericEngine
from paribus.engines.interface import Engine, EngineChoice, Job
from paribus.engines.pipeline.linear import is_linear
from paribus.engines.pipeline.steps import NotColumnwiseError, unwrap
from paribus.errors import InputError
from paribus.models.model import Model
from paribus.models.outcome import Outcome
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader

if TYPE_CHECKING:
    from paribus.engines.pipeline.columns import ColumnMap
    from paribus.engines.tree.engine import TreeEngine
PREFERENCES = ("auto", "generic", "tree")

_NO_GAIN = "this job would not gain from the {} engine"
_MARGIN = 1.25  # by which the trees must be expected to win, as the costs are rough
_LEAST_PIPELINE_COPIES, _LEAST_COPIES_ONCE_READ = 40_000, 2_000
# Small jobs pay for reading the trees together, but only once they are plainly a loop.
_JOBS_IN_A_LOOP = 20


@dataclass(frozen=True, eq=False)
class Engines:
    """Each attempt at an engine is made once, and leaves either the engine or why there is none."""

    model: Model
    data: Table
    runner: Runner
    preference: str
    _gains_passed_up: list[float] = field(default_factory=list, init=False, repr=False)

    def choose(self, job: Job, schema: Schema, scale: str) -> Engine:
        found: Engine | str = ""
        if self.preference == "tree":
            found = self._tree_engine(schema)
            if isinstance(found, str):
                raise InputError(f"engine='tree' cannot serve: {found}. Use engine='auto'.")
        elif self.preference == "auto" and (job.n_changes or job.needs_trees):
            found = self._faster_engine(job, schema)
        if isinstance(found, Engine):
            return replace(found, schema=schema, scale=scale)
        return self.generic(schema, scale, found)

    def generic(self, schema: Schema, scale: str, reason: str = "") -> Engine:
        choice = EngineChoice("generic", reason)
        return GenericEngine(self.model, schema, scale, self.runner, choice)

    @property
    def has_trees(self) -> bool:
        """Whether the model is, or ends in, trees, whichever engine runs it."""
        return find_reader(unwrap(self.model.fitted)[1]) is not None

    def trained_on_data(self, weights: np.ndarray, outcome: "Outcome | None") -> bool:
        """Whether the model shows that `data` is what it was fitted to."""
        if self._costs is None:
            return False
        from paribus.engines.tree.memorised import has_memorised
        from paribus.engines.tree.training import was_trained_on

        if outcome is not None and has_memorised(self.model.fitted, self.data, outcome):
            return True
        return was_trained_on(self.model.fitted, self.data, weights)

    def _faster_engine(self, job: Job, schema: Schema) -> Engine | str:
        reason = ""
        if self._costs is not None:
            if not (self.model.is_custom or job.needs_trees or self._trees_pay(job, self._costs)):
                reason = _NO_GAIN.format("tree")
            elif isinstance(found := self._tree_engine(schema), Engine):
                return found
            else:
                reason = found
        if not job.n_changes or not (self._steps or is_linear(unwrap(self.model.fitted)[1])):
            return reason
        least = _LEAST_COPIES_ONCE_READ if "_pipeline" in vars(self) else _LEAST_PIPELINE_COPIES
        if job.n_rows * job.n_points < least * (1 if self._steps else 10):
            return reason or _NO_GAIN.format("pipeline")
        if isinstance(self._pipeline, str):
            return self._pipeline
        return replace(self._pipeline, choice=EngineChoice("pipeline", reason))

    def _trees_pay(self, job: Job, costs: Costs) -> bool:
        gain = costs.generic(job) / _MARGIN - costs.tree(job)
        if gain <= 0:
            return False
        if "_trees" in vars(self):
            return True
        earlier = self._gains_passed_up
        net = gain - costs.reading()
        net += sum(earlier) if len(earlier) >= _JOBS_IN_A_LOOP else 0
        if net > 0 and is_worth_loading(net):
            return True
        earlier.append(gain)
        return False

    def _tree_engine(self, schema: Schema) -> "TreeEngine | str":
        engine = self._trees
        if isinstance(engine, str) or schema is self.data.schema:
            return engine
        from paribus.engines.tree.columns import columns_of

        try:
            columns = columns_of(engine.ensemble, schema, engine.columns.column_map)
            return replace(engine, columns=columns)
        except Unreadable as reason:
            return str(reason)

    @cached_property
    def _steps(self) -> list[Any]:
        return unwrap(self.model.fitted)[0]

    @cached_property
    def _costs(self) -> Costs | None:
        """None unless the model is, or ends in, trees."""
        final, n_features = unwrap(self.model.fitted)[1], len(self.data.schema)
        if (reader := find_reader(final)) is None:
            return None
        try:
            size = reader.size()
        except Exception:  # not fitted, as it need not be under a predict_function
            return None
        n_columns = getattr(final, "n_features_in_", 0) if self._steps else n_features
        return Costs(size, n_features, bool(self._steps), n_columns)

    @cached_property
    def _column_map(self) -> "ColumnMap | str":
        from paribus.engines.pipeline.columns import read_column_map

        try:
            return read_column_map(self.model, self.data)
        except NotColumnwiseError as reason:
            return str(reason)

    @cached_property
    def _trees(self) -> "TreeEngine | str":
        from paribus.engines.tree.check import checked_engine

        final = unwrap(self.model.fitted)[1]
        if self.model.is_custom:
            return "predict_function may do anything with the model"
        if (reader := find_reader(final)) is None:
            return f"{type(final).__name__} is not a tree model that paribus reads"
        column_map = self._column_map if self._steps else None
        if isinstance(column_map, str):
            return column_map
        try:
            return checked_engine(self.model, self.data, self.runner, reader.read(), column_map)
        except Unreadable as reason:
            return str(reason)

    @cached_property
    def _pipeline(self) -> Engine | str:
        from paribus.engines.pipeline.engine import pipeline_engine

        if isinstance(self._column_map, str):
            return self._column_map
        try:
            return pipeline_engine(self.model, self.data, self.runner, self._column_map)
        except NotColumnwiseError as reason:
            return str(reason)
