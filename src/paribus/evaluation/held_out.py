"""The rows that scores are taken on, and who predicts for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.context import Context
from paribus.data.table import Table
from paribus.engines.choice import Engines
from paribus.engines.folds import Fold
from paribus.engines.interface import BLOCK_CELLS, Engine, Job
from paribus.models.model import ask
from paribus.stats.scores.truth import Truth, are_saturated


@dataclass(frozen=True, eq=False)
class Part:
    """The rows that one model scores: all of them, or a fold's under `cv`."""

    span: slice  # of `HeldOut.rows`
    engine: Engine


@dataclass(frozen=True, eq=False)
class HeldOut:
    rows: np.ndarray  # positions in `data`, fold after fold, without those of no weight
    weights: np.ndarray  # as the user gave them
    parts: Sequence[Part]
    predictions: np.ndarray  # (1, outputs, rows), as scores take them
    truth: Truth
    data: Table

    @classmethod
    def of(cls, context: Context, method: str, job: Job) -> "HeldOut":
        """`job` is what the method will go on to ask of each row."""
        outcome, model, data = context.need_outcome(method), context.model, context.data
        folds = _weighted_folds(context)
        rows = np.concatenate([fold.rows for fold in folds])
        parts, predicted, start = [], [], 0
        for fold in folds:
            engines = _with_every_class(fold.engines)
            engine = engines.choose(replace(job, n_rows=len(fold.rows)), data.schema, "response")
            parts.append(Part(slice(start, start + len(fold.rows)), engine))
            predicted.append(engine.predict(take_rows(data.values, fold.rows)))
            start += len(fold.rows)
        predictions = np.ascontiguousarray(np.concatenate(predicted).T)[None]
        weights = context.weights[rows]
        truth = Truth(outcome.values[rows].T.copy(), weights / weights.sum())
        if outcome.class_positions is not None:
            classes = outcome.class_positions[rows]
            events = np.array(parts[0].engine.model.picked)[:, None] == classes
            target = model.picked[0] if model.n_outputs == 1 else None
            # An estimator breaks a tie as scikit-learn does, and a bare function as R does.
            truth = Truth(
                events * 1.0, truth.weights, classes, target, are_saturated(predictions),
                half_is_event=not hasattr(model.fitted, "predict_proba"),
            )  # fmt: skip
        return cls(rows, weights, parts, predictions, truth, data)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def own_decisions(self) -> np.ndarray | None:
        """The classes that the model's `predict` gives, if they are not always the likeliest.

        A classifier with a tuned threshold is one such model.
        """
        model = self.parts[0].engine.model
        has_both = hasattr(model.fitted, "predict") and hasattr(model.fitted, "predict_proba")
        if model.is_custom or not model.is_classifier or not has_both:
            return None
        labels = np.concatenate([self._ask_decisions(part) for part in self.parts])
        matches = labels == np.array(model.classes, dtype=object)
        decisions = matches.argmax(axis=1)
        is_plain = (decisions == self.truth.decisions(self.predictions)).all()
        return None if is_plain or not matches.any(axis=1).all() else decisions

    def _ask_decisions(self, part: Part) -> np.ndarray:
        rows, fitted = self.rows[part.span], part.engine.model.fitted
        blocks = row_blocks(len(rows), BLOCK_CELLS // len(self.data.schema))
        tables = (self.data.schema.decode(self.data.values[rows[block]]) for block in blocks)
        return np.concatenate([ask(_decide, fitted, table) for table in tables])


def _weighted_folds(context: Context) -> list[Fold]:
    folds = (replace(f, rows=np.sort(f.rows[context.weights[f.rows] > 0])) for f in context.folds)
    return [fold for fold in folds if len(fold.rows)]


def take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]` for ascending rows, without a copy if they are consecutive."""
    return values[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] == len(rows) - 1 else values[rows]


def caveat(context: Context) -> str:
    """A sentence for the summary if the rows were not held out from the model, else nothing."""
    if context.splits is not None:
        return (
            "With cv, these figures are out of fold: they describe refitted clones, not this one "
            "fit. Pass held-out rows as data to judge the model itself."
        )
    if context.is_training_data:
        return (
            "These are the model's own training rows, which flatter it. "
            "Pass held-out rows as data, or cv=5."
        )
    return ""


def _with_every_class(engines: Engines) -> Engines:
    """Accuracy and log loss need all the classes, even where `target_class` picks one of many."""
    model = engines.model
    if len(model.classes) <= 2 or model.n_outputs > 1:
        return engines
    outputs, picked = tuple(map(str, model.classes)), tuple(range(len(model.classes)))
    whole = replace(model, outputs=outputs, picked=picked)
    return Engines(whole, engines.data, engines.runner, engines.preference)


def _decide(fitted: Any, table: Any) -> Any:
    return fitted.predict(table)
