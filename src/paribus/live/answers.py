"""What the page asks about the row on screen."""

import pandas as pd

from paribus.attribution.reasons import adverse_reasons
from paribus.data.reading import read_rows
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.live import words
from paribus.live.charts import live_panels
from paribus.live.scenario import Scenario, typed
from paribus.live.subject import Answer, Query, Subjects
from paribus.methods.advice import Advice, advise
from paribus.methods.advice.result import CAVEAT
from paribus.methods.fidelity import local_fidelity
from paribus.methods.what_if import WhatIf, what_if
from paribus.plots.panels import prediction_domain
from paribus.profiles.grids import GridRequest
from paribus.report import model_report, row_report
from paribus.result import About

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
    subject = subjects.chosen(query)
    scenario = Scenario.of(subject, query)
    scores = scenario.context.predict(scenario.both)[:, 0]
    sides = zip(scores, subject.decisions(scenario.both), strict=True)
    before, now = (
        {"score": words.score(subject, p), "decision": d, "sentence": ""} for p, d in sides
    )
    return {
        "quantity": About.of(scenario.context).quantity(),
        "before": before if scenario.is_changed else None,
        "now": now,
        "changed": scenario.changed_names(),
        "computed": scenario.computed_values(),
        "problems": [*scenario.problems.items()],
    }


def trust(subjects: Subjects, query: Query) -> Answer:
    scenario = Scenario.of(subjects.chosen(query), query)
    result = local_fidelity(scenario.context, scenario.row)
    verdict = result._frame()["verdict"][0]
    return {"verdict": verdict, "label": words.VERDICT_LABELS[verdict], "text": result.summary}


def reasons(subjects: Subjects, query: Query) -> Answer:
    scenario = Scenario.of(subjects.chosen(query), query)
    found = adverse_reasons(scenario.context, scenario.row).of_row(0)
    return {"reasons": [scenario.row.setting(0, reason.feature) for reason in found]}


def profiles(subjects: Subjects, query: Query) -> Answer:
    """A chart for each field on screen."""
    scenario = Scenario.of(subjects.chosen(query), query)
    features = scenario.row.schema.positions([*query.group("chart")])
    return live_panels(_profiles(scenario, scenario.both, features), scenario.context.cutoff)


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
    page = row_report(contexts, _frame(scenario.row), None, found)
    return {"name": f"{scenario.row.row_name(0)}.html", "html": page.html}


def _frame(rows: Table) -> pd.DataFrame:
    frame = pd.DataFrame(rows.as_columns()).set_axis(rows.ids)
    return frame.drop(columns=rows.schema.id_column or [], errors="ignore")


def _profiles(scenario: Scenario, rows: Table, features: list[int]) -> WhatIf:
    request = GridRequest(features, "quantile", _GRID_POINTS, "response")
    frame = _frame(rows)
    if len(rows) == 2:
        frame.index = ["before", "now"]
    return what_if(scenario.context, frame, request)


def _goal(scenario: Scenario) -> dict[str, float | None]:
    goal: dict[str, float | None] = {"at_least": None, "at_most": None}
    if text := scenario.query.get("target", "").strip():
        side = "at_least" if scenario.query.get("goal") == "at_least" else "at_most"
        return goal | {side: scenario.subject.read_prediction(text)}
    if scenario.context.cutoff is None:
        raise InputError("Enter the prediction to aim for.")
    return goal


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
