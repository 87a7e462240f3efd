"""The models that advice must satisfy: the explainer's own, then those of `compare_with`."""

from collections.abc import Sequence

import numpy as np

from paribus.context import Context
from paribus.data.libraries import library
from paribus.data.reading import read_rows
from paribus.data.table import Table
from paribus.engines.interface import Change, Job
from paribus.engines.pipeline.steps import unwrap
from paribus.errors import InputError
from paribus.text import listing
from paribus.trees.readers import find_reader


class Models:
    """Predictions are `(rows, models)`, for changed copies of one row."""

    def __init__(self, context: Context, row: Table, others: Sequence[Context], job: Job) -> None:
        self.context, self.row, self.job = context, row, job
        self.others = [(other, _output_like(context, other)) for other in others]
        self.engine = context.engine(job, row.schema)

    @property
    def has_trees(self) -> bool:
        """Whether the explainer's own model is, or ends in, trees, whichever engine runs it."""
        return find_reader(unwrap(self.context.model.fitted)[1]) is not None

    def steps(self, feature: int) -> np.ndarray | None:
        """Where any of the models can jump along a feature, if they are all trees."""
        name, steps = self.row.schema[feature].name, [self.engine.steps(feature)]
        for other, _ in self.others:
            if name in other.data.schema.names:
                steps.append(other.engine(self.job).steps(other.data.schema.position(name)))
        known = [part for part in steps if part is not None]
        return np.unique(np.concatenate(known)) if len(known) == len(steps) else None

    def vary(self, changes: Sequence[Change], asides: Sequence[Change] = ()) -> list[np.ndarray]:
        """The engines' predictions for each change. `asides` are put to the first model only."""
        answers = [part[0] for part in self.engine.vary(self.row.values, [*changes, *asides])]
        for k, change in enumerate(changes if self.others else ()):
            rows = np.tile(self.row.values, (change.n_points, 1))
            rows[:, change.features] = change.values[0]
            theirs = [o.predict(self._for(o, rows))[:, output] for o, output in self.others]
            answers[k] = np.column_stack([answers[k], *theirs])
        return answers

    def ask_directly(self, rows: np.ndarray) -> np.ndarray:
        """What the real models say, with no engine between."""
        tables = [(other, output, self._for(other, rows)) for other, output in self.others]
        own = self.context.model.predict(self.row.schema.decode(rows.copy(order="F")))
        theirs = [o.model.predict(t.schema.decode(t.values))[:, output] for o, output, t in tables]
        return np.column_stack([own, *theirs])

    def _for(self, other: Context, rows: np.ndarray) -> Table:
        """Rows as another explainer codes them. It may need columns that only `row` has."""
        schema, table = self.row.schema, self.row.schema.decode(rows)
        extra = [name for name in other.data.schema.names if name in self.row.extra]
        if extra:
            table = {column.key: column.series for column in library(schema.library).read(table)}
            table |= {name: self.row.extra[name].repeat(len(rows)) for name in extra}
        return read_rows(other.data.schema, table, f"The row, for {other.label!r} in compare_with,")


def _output_like(context: Context, other: Context) -> int:
    """Which output of another model the goal is about."""
    wanted, model = context.model.outputs[0], other.model
    if wanted in model.outputs:
        return model.outputs.index(wanted)
    is_other_class = wanted in map(str, model.classes)
    if model.n_outputs > 1 or is_other_class or _tasks_differ(context, other):
        raise InputError(
            f"compare_with holds {other.label!r}, which predicts "
            f"{listing(map(repr, model.outputs))}, and the goal is about {wanted!r}. "
            "Give its Explainer the same outcome and target_class."
        )
    return 0


def _tasks_differ(context: Context, other: Context) -> bool:
    # Without outcomes, a function that returns probabilities passes for a regression.
    are_known = context.outcome is not None and other.outcome is not None
    return are_known and context.model.is_classifier != other.model.is_classifier
