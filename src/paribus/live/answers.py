"""What the page asks about the row on screen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from paribus.data.reading import read_rows
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.evaluation.coverage import Combinations, novelties
from paribus.live import words
from paribus.live.charts import live_panels
from paribus.live.scenario import Scenario, typed
from paribus.live.subject import Answer, Query, Subjects
from paribus.methods.advice import Advice, advise
from paribus.methods.advice.request import read_goal
from paribus.methods.advice.result import CAVEAT
from paribus.methods.what_if import WhatIf, what_if
from paribus.neighbors.nearest import MOST_REMOTE, remoteness
from paribus.plots.panels import prediction_domain
from paribus.profiles.grids import GridRequest
from paribus.report import model_report, row_report, story

MOST_BACKGROUND_ROWS = 50_000
_GRID_POINTS = 41


def form(subjects: Subjects, query: Query) -> Answer:
    """The row's fields, the most influential first."""
    scenario = Scenario.of(subjects.chosen(query), query)
    original = scenario.original
    result = _profiles(scenario, original, [*range(len(original.schema))])
    return {
        "title": original.row_name(0),
        "fields": scenario.fields(result.oscillations().order()),
        "domain": prediction_domain(result.profiles.along, result.profiles.at_anchors),
    }


def prediction(subjects: Subjects, query: Query) -> Answer:
    scenario = Scenario.of(subjects.chosen(query), query)
    context, quantity = scenario.context, story.quantity_of(scenario.context)
    predictions = context.predict(scenario.both)[:, 0]
    scores = ["", ""] if context.model.predicts == "label" else quantity.texts(predictions.tolist())
    before, now = zip(scores, words.decisions(context, scenario.both, predictions), strict=True)
    return {
        "quantity": quantity.name,
        "before": before if scenario.is_changed else None,
        "now": now,
        "sentence": words.decision_sentence(context, scenario.row),
        "changed": [scenario.row.schema.names[j] for j in scenario.changed],
        "changes": words.changes(scenario.both, scenario.changed),
        "computed": scenario.computed_values(),
        "problems": [*scenario.problems.items()],
    }


def trust(subjects: Subjects, query: Query) -> Answer:
    scenario = Scenario.of(subjects.chosen(query), query)

    def badge(found: story.Trust) -> tuple[str, str] | None:
        return (found.verdict, words.VERDICT_LABELS[found.verdict]) if found.verdict else None

    found = story.trust(scenario.context, scenario.row)
    return {
        "before": scenario.as_recorded(
            "trust", lambda row: badge(story.trust(scenario.context, row))
        ),
        "now": badge(found),
        "text": found.sentence,
        "evidence": found.evidence,
        "oddity": _oddity(scenario, found.verdict) if scenario.is_changed else "",
    }


def _oddity(scenario: Scenario, verdict: str | None) -> str:
    """What a verdict leaves unsaid. Without outcomes there is none, and a row can still be odd."""
    context, row = scenario.context, scenario.row
    if verdict == "uncovered":
        return ""
    if not verdict and (novelties(context, row) or remoteness(context, row)[0] > MOST_REMOTE):
        return words.VERDICT_LABELS["uncovered"]
    is_rare = Combinations.of(context).are_rare(row.values, False)[0]
    return "Hardly any real row has these values together" if is_rare else ""


def reasons(subjects: Subjects, query: Query) -> Answer:
    scenario = Scenario.of(subjects.chosen(query), query)
    whole = scenario.context
    context = whole.remember("background of reasons", lambda: whole.sampled(MOST_BACKGROUND_ROWS))
    told = story.row_story(context, scenario.row)
    sides = [("raises", told.raises), ("lowers", told.lowers)]
    is_lower_first = told.prediction < context.mean_prediction()[0]
    sampled = f" It and the reasons come from a sample of {len(context.data):,} rows."
    return {
        "lead": f"The average is {told.quantity.text(context.mean_prediction()[0])}."
        + sampled * (context is not whole),
        "sides": [
            (side, [(factor.text, factor.setting, factor.strength) for factor in factors])
            for side, factors in sides[:: -1 if is_lower_first else 1]
            if factors
        ],
        "before": scenario.as_recorded("why", lambda row: story.row_story(context, row).why),
    }


def profiles(subjects: Subjects, query: Query) -> Answer:
    """A chart for each field on screen."""
    scenario = Scenario.of(subjects.chosen(query), query)
    features = scenario.row.schema.positions([*query.group("chart")])
    result = _profiles(scenario, scenario.both, features)
    return live_panels(_with_followers(scenario, result), scenario.context.cutoff)


def advice(subjects: Subjects, query: Query) -> Answer:
    scenario = Scenario.of(subjects.chosen(query), query, "from")
    try:
        goal = _goal(scenario)
    except InputError as error:
        return {"problem": str(error)}
    found = _advice(scenario, goal)
    if not found.options:
        return {"note": found.summary}
    schema = scenario.row.schema
    suggested = read_rows(schema, found.rows).values
    options = []
    for option, sentence, values in zip(found.options, found.sentences, suggested, strict=True):
        positions = [schema.position(step.feature) for step in option.steps]
        changes = [(schema.names[j], typed(schema[j], values[j])) for j in positions]
        options.append({"text": sentence, "changes": changes})
    return {"options": options, "note": CAVEAT}


def report(subjects: Subjects, query: Query) -> Answer:
    """The page for what is on screen: the row with its changes and advice, or else the model."""
    subject = subjects.chosen(query)
    ordered = [subject, *(other for other in subjects if other is not subject)]
    if not query.get("row"):
        page = model_report([each.context for each in ordered], None)
        return {"name": f"{subject.context.label}.html", "html": page.html}
    scenario = Scenario.of(subject, query)
    is_advised = "advise" in query and query.group("from") == query.group("set")
    found = _advice(scenario, _goal(scenario)) if is_advised else None
    contexts = [each.for_output(scenario.output) for each in ordered]
    page = row_report(contexts, _series(scenario.row), None, found)
    return {"name": f"{scenario.row.row_name(0)}.html", "html": page.html}


def _series(row: Table) -> pd.Series:
    """As a user would pass the row, under its name."""
    extra = {name: x for name, x in row.extra.items() if name != row.schema.id_column}
    cells = {name: x.iloc[0] for name, x in replace(row, extra=extra).as_columns().items()}
    return pd.Series(cells, name=row.ids[0], dtype=object)


def _profiles(scenario: Scenario, rows: Table, features: list[int]) -> WhatIf:
    names = [f"{scenario.original.ids[0]} {when}" for when in ("as recorded", "now")]
    frame = pd.DataFrame(rows.bare().as_columns()).set_axis(names[: len(rows)])
    return what_if(
        scenario.context, frame, GridRequest(features, "quantile", _GRID_POINTS, "response")
    )


def _with_followers(scenario: Scenario, result: WhatIf) -> WhatIf:
    """A curve must show what typing the value would give, and there tied columns follow."""
    profiles, followers = result.profiles, scenario.followers
    along = profiles.along.copy()
    for grid, start in zip(profiles.grids, profiles.starts, strict=False):
        if followers.leads(grid.feature):
            rows = np.repeat(scenario.both.values, len(grid), axis=0)
            rows[:, grid.feature] = np.tile(grid.values, 2)
            tied = Table(scenario.row.schema, followers.applied(rows))
            along[:, start : start + len(grid)] = scenario.context.predict(tied).reshape(2, -1, 1)
    return replace(result, profiles=replace(profiles, along=along))


def _goal(scenario: Scenario) -> dict[str, float | None]:
    """By default the other side of the cut-off from the row as recorded, wherever it is now."""
    goal: dict[str, float | None] = {"at_least": None, "at_most": None}
    side = scenario.query.get("goal") or ("at_most" if scenario.context.cutoff is None else "")
    if side in goal:
        goal[side] = scenario.subject.read_prediction(scenario.query.get("target", ""))
        return goal
    across = read_goal(None, None, scenario.context, scenario.original)
    return goal | ({"at_most": across.high} if np.isinf(across.low) else {"at_least": across.low})


def _advice(scenario: Scenario, goal: dict[str, float | None]) -> Advice:
    names = scenario.row.schema.names
    ticked = {name: rule for name, rule in scenario.query.group("vary").items() if name in names}
    return advise(
        scenario.context,
        scenario.row,
        ticked or [*names],
        at_least=goal["at_least"],
        at_most=goal["at_most"],
        max_changes=3,
        n_options=3,
        others=(),
        random_state=0,
    )
