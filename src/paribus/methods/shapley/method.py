"""From the arguments to the result."""

from typing import Any

import numpy as np

from paribus.context import Context
from paribus.data.reading import read_rows
from paribus.data.table import Table
from paribus.engines.interface import EngineChoice, Job
from paribus.errors import check_seed
from paribus.methods.shapley.draws import Design
from paribus.methods.shapley.enumeration import enumerated, is_enumerable
from paribus.methods.shapley.result import Shapley
from paribus.methods.shapley.sampling import sampled
from paribus.result import About


def shapley(
    context: Context, rows: Table, background: Any, scale: str, random_state: int | None
) -> Shapley:
    check_seed(random_state)
    n_rows, n_features = rows.values.shape
    others, weights = _background(context, rows, background)
    errors, n_orders = None, 0

    engine = context.engine(Job(n_rows + len(others), needs_trees=True), others.schema, scale)
    values, reason = engine.shapley(rows.values, others.values, weights), engine.choice.reason
    if values is None and engine.choice.name == "tree":
        reason = "the trees give no exact values on this scale"
    if values is not None:
        means = np.average(engine.predict(others.values), axis=0, weights=weights)
    elif is_enumerable(n_features, len(others)):
        n_sets = 2**n_features
        job = Job(len(others), n_rows * n_sets, n_sets, max(1, n_features // 2), averaged=True)
        engine = context.engine(job, others.schema, scale)
        values, means = enumerated(engine, rows.values, others.values, weights)
    else:
        design = Design.of(others.values, weights, _model_predictions(context, others, scale))
        n_orders, means = design.n_orders, design.means
        job = Job(n_rows * n_orders, n_features + 1, n_changes=n_features, width=n_features // 2)
        engine = context.engine(job, others.schema, scale)
        values, errors = sampled(engine, rows.values, design, random_state)
    return Shapley(
        about=About.of(context, scale),
        engine=EngineChoice(engine.choice.name, reason or engine.choice.reason),
        rows=rows.bare(),
        means=means,
        contributions=np.ascontiguousarray(values.transpose(0, 2, 1)),
        errors=None if errors is None else np.ascontiguousarray(errors.transpose(0, 2, 1)),
        n_background=len(others),
        n_orders=n_orders,
    )


def _model_predictions(context: Context, rows: Table, scale: str) -> np.ndarray:
    """Never from the trees: the draws follow their order, which a last digit could change."""
    if rows.values is context.data.values and context.engines.preference != "tree":
        return context.predictions(scale)
    return context.engines.generic(rows.schema, scale).predict(rows.values)


def _background(context: Context, rows: Table, background: Any) -> tuple[Table, np.ndarray]:
    """The background, under a schema that also has the categories of `rows`, and its weights."""
    if background is not None:
        given = read_rows(rows.schema, background, "background")
        return given, np.ones(len(given))
    data, counts = Table(rows.schema, context.data.values), context.weights > 0
    return data if counts.all() else data.take(counts), context.weights[counts]
