"""From the arguments of `advise` to its result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from paribus.attribution.reasons import Side, adverse_reasons, adverse_side
from paribus.context import Context
from paribus.data.table import Table
from paribus.data.ties import find_ties
from paribus.engines.interface import Change, Job
from paribus.errors import check_count, check_seed
from paribus.evaluation.coverage import Combinations
from paribus.evaluation.estimates import Estimates
from paribus.evaluation.local_tests import FINDING, VERDICT_NAMES, Verdict
from paribus.evaluation.verdicts import VerdictOptions, judge_rows
from paribus.methods.advice.candidates import ActionSet, FeatureDomain
from paribus.methods.advice.followers import Followers
from paribus.methods.advice.request import (
    Goal,
    Models,
    Vary,
    read_goal,
    read_vary,
    without_followers,
)
from paribus.methods.advice.result import (
    Advice,
    DeferredReasons,
    Option,
    Reason,
    Step,
    side_against,
)
from paribus.methods.advice.search import Archive, CounterfactualSearch, most_plans
from paribus.quantity import Quantity
from paribus.result import About, distinct_labels
from paribus.stats.ruling import FLAGGED_GAP

_UNHEARD_OF = "Hardly any real case has these values together."


class _Found(NamedTuple):
    search: CounterfactualSearch
    chosen: list[int]
    rows: Table
    findings: np.ndarray  # of each row's verdict; none without outcomes


def advise(
    context: Context,
    row: Table,
    vary: Vary,
    *,
    at_least: float | None,
    at_most: float | None,
    max_changes: int,
    n_options: int,
    others: Sequence[Context],
    random_state: int | None,
) -> Advice:
    goal = read_goal(at_least, at_most, context, row)
    check_count("max_changes", max_changes)
    check_count("n_options", n_options)
    check_seed(random_state)
    limits = read_vary(vary, row)
    followers = Followers.of(row, context.remember("ties", lambda: find_ties(context.data)), limits)
    domains = [
        FeatureDomain(j, row.schema[j], context.distribution(j), row.values[0, j], own)
        for j, own in without_followers(limits, followers).items()
    ]
    width = min(max_changes, len(domains))
    job = Job(1, most_plans(width), len(domains), width, needs_trees=width == 1)
    n_models = 1 + len(others)

    def find(second_opinion: Callable[[Table], np.ndarray] | None) -> _Found:
        models = Models(context, row, others, job, followers, limits, second_opinion)
        actions = _actions(models, domains, is_exact=width == 1)
        changes = [Change.of(0, row.values[:, 0]), *actions.of_each_domain()]
        alone = np.concatenate(models.vary(changes))
        archive = Archive(models, goal, actions, max(1, min(width, len(actions.domains))), alone)
        search = CounterfactualSearch(archive, n_options, alone[0])
        chosen = search.run(np.random.default_rng(random_state))
        rows = Table(
            row.schema, followers.applied(actions.rows(row.values[0], archive.plans[chosen]))
        )
        return _Found(search, chosen, rows, _judged(context, rows))

    found, passed_over = find(None), None
    is_doubted = _is_doubted(goal, found.findings)
    if is_doubted.any():  # it may rest on a quirk of the model
        slack = FLAGGED_GAP * float(np.nanmin(found.findings["tolerance"]))
        again = find(partial(_beyond_slack, Estimates.of(context), slack))
        if again.chosen:
            passed_over = _options(found, goal, n_models)[0] if is_doubted[0] else None
            found = again
    search, chosen, rows, archive = found.search, found.chosen, found.rows, found.search.archive
    columns, cells = row.schema.untie(rows.values)
    return Advice(
        about=About.of(context),
        engine=archive.models.engine.choice,
        rows=columns.decode(cells),
        options=_options(found, goal, n_models),
        passed_over=passed_over,
        nearest_miss=None if chosen else _nearest_miss(search),
        deferred_reasons=DeferredReasons(
            partial(_reasons, context, row, side_against(goal, search.start[0]))
        ),
        predictions=tuple(search.start[:n_models].tolist()),
        models=tuple(distinct_labels([one.label for one in (context, *others)])),
        goal=goal,
        row_name=row.row_name(0),
        max_changes=width,
        varies_only_numbers=all(domain.feature.kind == "number" for domain in domains),
        has_fragile_plans=search.has_fragile_plans,
        unit=Quantity.of(About.of(context), row.schema).unit,
        adverse=adverse_side(context) if _is_decision(goal, context) else None,
    )


def _actions(models: Models, domains: Sequence[FeatureDomain], *, is_exact: bool) -> ActionSet:
    candidates = {}
    for domain in domains:
        has_thresholds = is_exact and not domain.feature.is_categorical
        values = domain.candidates(models.thresholds(domain.position) if has_thresholds else None)
        if len(values):
            candidates[domain] = values
    return ActionSet(list(candidates), list(candidates.values()))


def _options(found: _Found, goal: Goal, n_models: int) -> tuple[Option, ...]:
    archive, findings = found.search.archive, found.findings
    options = [
        _option(archive, archive.plans[plan], found.search.accepted[plan][:n_models])
        for plan in found.chosen
    ]
    if not len(findings):
        return tuple(options)
    context = archive.models.context
    quantity = Quantity.of(About.of(context), found.rows.schema)
    is_rare = Combinations.of(context).are_rare(found.rows.values, False)
    is_rare &= findings["verdict"] != Verdict.UNCOVERED  # which says as much
    for k, is_doubted in enumerate(_is_doubted(goal, findings)):
        estimate = quantity.text(float(findings["estimate"][k]), goal.low, goal.high)
        doubts = [f"Real cases suggest {estimate} after that change, which misses the goal."]
        doubts = doubts * int(is_doubted) + [_UNHEARD_OF] * int(is_rare[k])
        verdict = VERDICT_NAMES[findings["verdict"][k]]
        options[k] = replace(options[k], verdict=verdict, doubts=tuple(doubts))
    return tuple(options)


def _option(archive: Archive, plan: np.ndarray, predictions: np.ndarray) -> Option:
    actions, models, steps = archive.actions, archive.models, []
    for number in sorted(plan[plan > 0], key=lambda number: (-actions.effort[number], number)):
        domain, value = actions.domains[actions.domain[number]], actions.value[number]
        n_rows = np.count_nonzero(models.context.data.values[:, domain.position] == value)
        cost = float(actions.cost[number])
        steps.append(Step.of(domain.feature, domain.current, value, cost, int(n_rows)))
    before = actions.rows(models.row.values[0], plan[None])
    after = models.followers.applied(before)[0]
    moved = np.flatnonzero((after != before[0]) & ~np.isnan(after)).tolist()
    follows = [
        f"{models.row.schema[j].label} becomes {models.row.schema[j].worded(after[j])}"
        for j in moved
    ]
    return Option(tuple(steps), tuple(predictions.tolist()), follows=tuple(follows))


def _judged(context: Context, rows: Table) -> np.ndarray:
    can_judge = context.outcome is not None and context.model.predicts != "score"
    if not can_judge or not len(rows) or len(context.data) < 2:
        return np.zeros(0, FINDING)
    return judge_rows(context, rows, VerdictOptions()).judged.findings[:, 0]


def _is_doubted(goal: Goal, findings: np.ndarray) -> np.ndarray:
    """Whether each estimate misses the goal, and is clearly not the prediction."""
    estimates = findings["estimate"]
    is_off = np.abs(estimates - findings["prediction"]) > FLAGGED_GAP * findings["tolerance"]
    return is_off & ~goal.is_met(estimates[:, None])


def _beyond_slack(estimates: Estimates, slack: float, rows: Table) -> np.ndarray:
    """The estimate where it is over `slack` from the prediction, and elsewhere the prediction."""
    predictions, opinion = estimates.consult(rows)
    is_off = np.abs(opinion.estimate - predictions) > slack
    return np.where(is_off, opinion.estimate, predictions)[:, 0]


def _nearest_miss(search: CounterfactualSearch) -> Option | None:
    archive, plan = search.archive, search.nearest_miss()[None]
    if archive.goal.is_met(search.start) or not plan.any():
        return None
    predictions = archive.models.ask_directly(
        archive.actions.rows(archive.models.row.values[0], plan)
    )
    return _option(archive, plan[0], predictions[0])


def _reasons(context: Context, row: Table, side: Side) -> tuple[Reason, ...]:
    context.model.check_unchanged()
    sign = 1 if side == "higher" else -1
    return tuple(
        Reason.of(row.schema[j], row.values[0, j], sign * contribution)
        for _, j, contribution in adverse_reasons(context, row, adverse=side).of_row(0)
    )


def _is_decision(goal: Goal, context: Context) -> bool:
    """Whether to reach the goal is to cross a classifier's cut-off."""
    if not context.model.is_classifier or context.cutoff is None:
        return False
    return bool(np.isclose([goal.low, goal.high], context.cutoff).any())
