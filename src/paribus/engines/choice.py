"""Choosing the cheapest engine that gives the model's own answer.

The choice depends on the job, the model and the data alone, and never on what ran before.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from paribus._runtime.blocks import Runner
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.costs import Costs
from paribus.engines.generic import GenericEngine
from paribus.engines.interface import Engine, EngineChoice, Job
from paribus.engines.pipeline import is_linear, pipeline_engine
from paribus.engines.preparation import ColumnMap, read_column_map
from paribus.engines.training_rows import has_memorised, was_trained_on
from paribus.engines.tree import TreeEngine, checked_engine, read_trees
from paribus.engines.tree_columns import columns_of
from paribus.errors import InputError
from paribus.models.lineage import NotColumnwiseError
from paribus.models.model import Model
from paribus.models.outcome import Outcome
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader

PREFERENCES = ("auto", "generic", "tree")

_NO_GAIN = "this job would not gain from the {} engine"
_LEAST_PIPELINE_COPIES = 40_000


@dataclass(frozen=True, eq=False)
class Engines:
    """Each attempt at an engine is made once, and leaves either the engine or why there is none."""

    model: Model
    data: Table
    runner: Runner
    preference: str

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
        return find_reader(self.model.structure.estimator) is not None

    def trained_on_data(self, weights: np.ndarray, outcome: Outcome | None) -> bool:
        """Whether the model shows that `data` is what it was fitted to."""
        if self._costs is None:
            return False
        if outcome is not None and has_memorised(self.model.structure, self.data, outcome):
            return True
        return was_trained_on(self.model.structure, self.data, weights)

    def _faster_engine(self, job: Job, schema: Schema) -> Engine | str:
        reason = ""
        if self._costs is not None:
            if not (self.model.is_custom or job.needs_trees or self._costs.trees_pay(job)):
                reason = _NO_GAIN.format("tree")
            elif isinstance(found := self._tree_engine(schema), Engine):
                return found
            else:
                reason = found
        if not job.n_changes or not (self._steps or is_linear(self.model.structure.estimator)):
            return reason
        if job.n_rows * job.n_points < _LEAST_PIPELINE_COPIES * (1 if self._steps else 10):
            return reason or _NO_GAIN.format("pipeline")
        if isinstance(self._pipeline, str):
            return self._pipeline
        return replace(self._pipeline, choice=EngineChoice("pipeline", reason))

    def _tree_engine(self, schema: Schema) -> TreeEngine | str:
        engine = self._trees
        if isinstance(engine, str) or schema is self.data.schema:
            return engine
        try:
            columns = columns_of(engine.ensemble, schema, engine.columns.column_map)
            return replace(engine, columns=columns)
        except Unreadable as reason:
            return str(reason)

    @cached_property
    def _steps(self) -> tuple[Any, ...]:
        return self.model.structure.steps

    @cached_property
    def _costs(self) -> Costs | None:
        """None unless the model is, or ends in, trees."""
        final, n_features = self.model.structure.estimator, len(self.data.schema)
        if (reader := find_reader(final)) is None:
            return None
        try:
            size = reader.size()
        except Exception:  # not fitted, as it need not be under a predict_function
            return None
        n_columns = getattr(final, "n_features_in_", 0) if self._steps else n_features
        return Costs(size, n_features, bool(self._steps), n_columns)

    @cached_property
    def _column_map(self) -> ColumnMap | str:
        try:
            return read_column_map(self.model, self.data)
        except NotColumnwiseError as reason:
            return str(reason)

    @cached_property
    def _trees(self) -> TreeEngine | str:
        final = self.model.structure.estimator
        if self.model.is_custom:
            return "predict_function may do anything with the model"
        if (reader := find_reader(final)) is None:
            return f"{type(final).__name__} is not a tree model that paribus reads"
        column_map = self._column_map if self._steps else None
        if isinstance(column_map, str):
            return column_map
        try:
            return checked_engine(
                self.model, self.data, self.runner, read_trees(reader), column_map
            )
        except Unreadable as reason:
            return str(reason)

    @cached_property
    def _pipeline(self) -> Engine | str:
        if isinstance(self._column_map, str):
            return self._column_map
        try:
            return pipeline_engine(self.model, self.data, self.runner, self._column_map)
        except NotColumnwiseError as reason:
            return str(reason)
