"""Choosing the cheapest engine that gives the model's own answer."""

from dataclasses import dataclass

import numpy as np

from paribus.blocks import Runner
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.generic import GenericEngine
from paribus.engines.interface import Engine, EngineChoice, Job
from paribus.models.model import Model

PREFERENCES = ("auto", "generic", "tree")


@dataclass(frozen=True, eq=False)
class Engines:
    model: Model
    data: Table
    runner: Runner
    preference: str

    def choose(self, job: Job, schema: Schema, scale: str) -> Engine:
        return GenericEngine(self.model, schema, scale, self.runner, EngineChoice("generic"))

    def trained_on_data(self, weights: np.ndarray) -> bool:
        """Whether the model shows that `data` is what it was fitted to."""
        return False
