"""From the arguments of `advise` to its result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.engines.interface import Change, Job
from paribus.errors import check_count, check_seed
from paribus.methods.advice.goal import read_goal
from paribus.methods.advice.levers import Lever
from paribus.methods.advice.limits import read_vary
from paribus.methods.advice.models import Models
from paribus.methods.advice.moves import Moves
from paribus.methods.advice.options import Option, option_of
from paribus.methods.advice.pool import Pool
from paribus.methods.advice.reasons import UsualValues
from paribus.methods.advice.result import Advice
from paribus.methods.advice.search import Search, most_plans
from paribus.methods.fidelity import verdicts
from paribus.result import About, distinct_labels


def advise(
    context: Context,
    row: Table,
    vary: Any,
    at_least: float | None,
    at_most: float | None,
    max_changes: int,
    n_options: int,
    others: Sequence[Context],
    random_state: int | None,
) -> Advice:
    goal = read_goal(at_least, at_most, context.model)
    check_count("max_changes", max_changes)
    check_count("n_options", n_options)
    check_seed(random_state)
    levers = [
        Lever(j, row.schema[j], context.distribution(j), row.values[0, j], limits)
        for j, limits in read_vary(vary, row).items()
    ]
    width = min(max_changes, len(levers))
    job = Job(1, most_plans(width), len(levers), width, needs_trees=width == 1)
    models, usual = Models(context, row, others, job), UsualValues.of(context)
    moves = _moves(models, levers, is_exact=width == 1)

    changes = [Change.of(0, row.values[:, 0]), *moves.of_each_lever()]
    answers = models.vary(changes, usual.changes)
    alone = np.concatenate(answers[: len(changes)])
    pool = Pool(models, goal, moves, max(1, min(width, len(moves.levers))), alone)
    search = Search(pool, n_options, alone[0])
    chosen = search.run(np.random.default_rng(random_state))

    rows = Table(row.schema, np.asfortranarray(moves.rows(row.values[0], pool.plans[chosen])))
    return Advice(
        about=About.of(context),
        engine=models.engine.choice,
        rows=row.schema.decode(rows.values),
        options=tuple(
            option_of(moves, pool.plans[plan], search.accepted[plan], verdict)
            for plan, verdict in zip(chosen, _verdicts(context, rows), strict=True)
        ),
        nearest_miss=None if chosen else _nearest_miss(search),
        reasons=usual.reasons(row, alone[0, 0], answers[len(changes) :]),
        predictions=tuple(search.start.tolist()),
        models=tuple(distinct_labels([one.label for one in (context, *others)])),
        goal=goal,
        row_name=row.row_name(0),
        max_changes=width,
        varies_only_numbers=all(lever.feature.kind == "number" for lever in levers),
        has_fragile_plans=search.has_fragile_plans,
    )


def _moves(models: Models, levers: Sequence[Lever], is_exact: bool) -> Moves:
    movable = {}
    for lever in levers:
        has_steps = is_exact and not lever.feature.is_categorical
        values = lever.candidates(models.steps(lever.position) if has_steps else None)
        if len(values):
            movable[lever] = values
    return Moves(list(movable), list(movable.values()))


def _verdicts(context: Context, rows: Table) -> list[str | None]:
    if context.outcome is None or not len(rows) or len(context.data) < 2:
        return [None] * len(rows)
    return list(verdicts(context, rows))


def _nearest_miss(search: Search) -> Option | None:
    pool, plan = search.pool, search.nearest_miss()[None]
    if pool.goal.is_met(search.start) or not plan.any():
        return None
    predictions = pool.models.ask_directly(pool.moves.rows(pool.models.row.values[0], plan))
    return option_of(pool.moves, plan[0], predictions[0])
