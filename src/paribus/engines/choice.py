"""Choosing the cheapest engine that gives the model's own answer.

The choice depends on the job, the model and the data alone, and never on what ran before.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from paribus._runtime.blocks import Runner
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.any_steps import AnyStepsEngine, Stage, read_stage
from paribus.engines.combination import Combination, read_combination
from paribus.engines.composite import CompositeEngine
from paribus.engines.costs import LEAST_GAIN, Costs, combining_seconds, comparing_seconds
from paribus.engines.generic import GenericEngine
from paribus.engines.interface import Engine, EngineChoice, Job
from paribus.engines.oblivious import oblivious_engine
from paribus.engines.pipeline import is_linear, pipeline_engine
from paribus.engines.preparation import ColumnMap, is_columnwise, read_column_map
from paribus.engines.tree import checked_engine
from paribus.errors import InputError
from paribus.models.lineage import NotColumnwiseError
from paribus.models.model import Model
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader

Made = TypeVar("Made")

PREFERENCES = ("auto", "generic", "tree")

_NO_GAIN = "this job would not gain from the {} engine"
_LEAST_PIPELINE_COPIES = 40_000
_LEAST_CATEGORICAL_SHARE = 0.25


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
            found = self._by_trees(job, -math.inf)
        elif self.preference == "auto" and (job.n_changes or job.needs_trees):
            found = self._faster(job, LEAST_GAIN)
        if isinstance(found, Engine) and schema is not self.data.schema:
            found = _attempt(partial(found.for_schema, schema))
        if isinstance(found, Engine):
            return replace(found, scale=scale)
        if self.preference == "tree":
            raise InputError(f"engine='tree' cannot serve: {found}. Use engine='auto'.")
        return self.generic(schema, scale, found)

    def generic(self, schema: Schema, scale: str, reason: str = "") -> Engine:
        choice = EngineChoice("generic", reason)
        return GenericEngine(self.model, schema, scale, self.runner, choice)

    @property
    def has_trees(self) -> bool:
        """Whether the model, or any member of it, ends in trees, whichever engine runs it."""
        return bool(self._costs)

    def _faster(self, job: Job, least_gain: float) -> Engine | str:
        """An engine that beats the generic one, or why there is none, if one could be expected."""
        reason = self._by_trees(job, least_gain) if self.has_trees else ""
        if isinstance(reason, Engine):
            return reason
        found = self._by_columns(job)
        if isinstance(found, Engine):
            return replace(found, choice=replace(found.choice, reason=reason))
        return reason or found

    def _by_trees(self, job: Job, least_gain: float) -> Engine | str:
        part = self.model.structure
        if self.model.is_custom:
            return "predict_function may do anything with the model"
        if not self.has_trees:
            return f"{type(part.estimator).__name__} is not a tree model that paribus reads"
        gain = sum(max(0, costs.gain(job)) for costs in self._costs)
        gain -= combining_seconds(job, len(list(part.walk())) - 1)
        if gain <= least_gain and not job.needs_trees:
            return _NO_GAIN.format("tree")
        is_prepared = part.steps or self.data.schema.formulas
        is_hashed = not part.members and self._costs[0].size.n_hashed and gain > least_gain
        if is_hashed and (not job.needs_trees or isinstance(self._trees, str)):
            if is_prepared:
                return self._after_steps(job, Engines._by_trees, least_gain)
            return self._oblivious
        if is_prepared and isinstance(obstacle := self._column_map, str):
            if gain <= least_gain:
                return obstacle
            return self._after_steps(job, Engines._by_trees, least_gain)
        if not part.members:
            return self._trees
        return self._composite(job, min(0, least_gain), lambda member: member.has_trees)

    def _by_columns(self, job: Job, least_gain: float = 0) -> Engine | str:
        part = self.model.structure
        has_steps = any(each.steps for each in part.walk())
        if not job.n_changes or not (has_steps or is_linear(part.estimator)):
            return ""
        if job.n_rows * job.n_points < _LEAST_PIPELINE_COPIES * (1 if has_steps else 10):
            return _NO_GAIN.format("pipeline")
        if self.model.is_custom:
            return "predict_function may do anything with the pipeline"
        if has_steps and self.data.schema.formulas and all(map(is_columnwise, part.steps)):
            return self._after_steps(job, Engines._by_columns, least_gain)
        if part.members and not part.steps:
            return self._composite(job, LEAST_GAIN, lambda _: True)
        if isinstance(self._column_map, str) and is_linear(part.estimator) and self._encodes_later:
            return self._after_steps(job, Engines._by_columns, least_gain)
        return self._pipeline

    @property
    def _encodes_later(self) -> bool:
        """Whether the known steps after an unknown one take long enough to be worth sparing."""
        steps = self.model.structure.steps
        if not steps or not is_columnwise(steps[-1]) or isinstance(self._stage, str):
            return False
        stage = self._stage[0]
        categorical = float(np.mean([feature.is_categorical for feature in stage.data.schema]))
        return bool(stage.rest.structure.steps) and categorical >= _LEAST_CATEGORICAL_SHARE

    def _after_steps(
        self, job: Job, find: Callable[["Engines", Job, float], Engine | str], least_gain: float
    ) -> Engine | str:
        """The steps as they are, and then the engine that `find` gives for the rest."""
        if isinstance(self._stage, str):
            return self._stage
        stage, engines = self._stage
        n_columns = len(stage.data.schema)
        width = min(n_columns, max(1, round(job.width * stage.spread)))
        least_gain += comparing_seconds(job, n_columns)
        rest = find(engines, replace(job, width=width, needs_trees=False), least_gain)
        if isinstance(rest, str):
            return rest
        return AnyStepsEngine(*self._common(rest.choice), stage, rest)

    def _composite(
        self, job: Job, least_gain: float, counts: Callable[["Engines"], bool]
    ) -> Engine | str:
        """If some member that `counts` gains from an engine of its own."""
        if isinstance(self._members, str):
            return self._members
        combination, members = self._members
        engines, reasons = [], []
        for member in members:
            found = member._faster(job, least_gain)
            if job.needs_trees and is_linear(member.model.structure.estimator):
                found = member._pipeline  # which has exact Shapley values too
            if isinstance(found, str):
                found = member.generic(self.data.schema, "response", found)
            engines.append(found)
            if counts(member):
                slower = ("generic", "pipeline") if member.has_trees else ("generic",)
                is_faster = found.choice.name not in slower
                reasons.append("" if is_faster else found.choice.reason or "no member would gain")
        if all(reasons):
            return next(iter(reasons), "no member would gain")
        reason = next((f"for one member, {reason}" for reason in reasons if reason), "")
        choice = EngineChoice("composite", reason)
        return CompositeEngine(*self._common(choice), combination, engines)

    def _common(self, choice: EngineChoice) -> tuple[Model, Schema, str, Runner, EngineChoice]:
        return self.model, self.data.schema, "response", self.runner, choice

    @cached_property
    def _costs(self) -> list[Costs]:
        """For each part that is trees."""
        whole, n_features, costs = self.model.structure, len(self.data.schema), []
        for part in (singles := whole.singles()):
            if (reader := find_reader(part.estimator)) is not None:
                has_steps = bool(whole.steps or part.steps)
                n_columns = getattr(part.estimator, "n_features_in_", 0)
                n_sharing = 1 if part.steps else len(singles)
                with suppress(Exception):  # not fitted, as it need not be under a predict_function
                    costs.append(Costs(reader.size(), n_features, has_steps, n_columns, n_sharing))
        return costs

    @cached_property
    def _column_map(self) -> ColumnMap | str:
        return _attempt(partial(read_column_map, self.model, self.data))

    @cached_property
    def _trees(self) -> Engine | str:
        column_map = self._column_map if self.model.structure.steps else None
        if isinstance(column_map, str):
            return column_map
        return _attempt(partial(checked_engine, self.model, self.data, self.runner, column_map))

    @cached_property
    def _oblivious(self) -> Engine | str:
        return _attempt(partial(oblivious_engine, self.model, self.data, self.runner))

    @cached_property
    def _pipeline(self) -> Engine | str:
        if isinstance(column_map := self._column_map, str):
            return column_map
        return _attempt(partial(pipeline_engine, self.model, self.data, self.runner, column_map))

    @cached_property
    def _stage(self) -> "tuple[Stage, Engines] | str":
        if isinstance(stage := _attempt(partial(read_stage, self.model, self.data)), str):
            return stage
        return stage, replace(self, model=stage.rest, data=stage.data)

    @cached_property
    def _members(self) -> "tuple[Combination, list[Engines]] | str":
        if isinstance(found := _attempt(partial(read_combination, self.model, self.data)), str):
            return found
        return found, [replace(self, model=member) for member in found.members]


def _attempt(make: Callable[[], Made]) -> Made | str:
    try:
        return make()
    except (Unreadable, NotColumnwiseError) as reason:
        return str(reason)
