"""The report on one row: can this prediction be trusted, and what would change it?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals
import numpy as np

from paribus.context import Context
from paribus.data.feature import Feature
from paribus.data.reading import read_row, read_rows
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.evaluation.evaluation import Evaluation
from paribus.methods.advice import Advice
from paribus.methods.advice.result import CAVEAT
from paribus.methods.shapley import Shapley
from paribus.methods.stability import stability_among
from paribus.methods.what_if import WhatIf, what_if
from paribus.neighbors.nearest import nearest
from paribus.profiles.grids import GridRequest
from paribus.quantity import aligned
from paribus.report.classes import for_class
from paribus.report.comparison import compared, decisions_section, shared_features
from paribus.report.page import Opening, Report, Section, Sheet, assemble, named
from paribus.report.story import RowStory, Trust, decision, row_story, trust
from paribus.result import About

__all__ = ["RowStory", "row_report", "row_story"]

_NEIGHBORS, _NEIGHBOR_FEATURES = 10, 6
_PROFILES, _STABILITY_PANELS = 6, 3
_TRUSTED, _WHY, _CHANGE = "Can it be trusted?", "What are the reasons?", "What would change it?"


def row_report(
    contexts: Sequence[Context], row: Any, features: list[int] | None, advice: Advice | None
) -> Report:
    """The first context is the report's subject, and the others are drawn beside it."""
    whole = compared(contexts)
    rows = [read_row(context.data.schema, row) for context in whole]
    if advice is not None:
        _check_advice(advice, whole[0], rows[0])
    story = row_story(whole[0], rows[0], advice)
    own = story.context
    contexts = [own, *(for_class(context, own.model.outputs[0]) for context in whole[1:])]
    others = list(zip(contexts[1:], rows[1:], strict=True))
    trusts = [story.trust, *(trust(*other) for other in others)]

    profile = _what_if(own, row, features or own.data.schema.positions(None))
    leading = _leading(story, profile, advice)
    shown = leading[: max(_PROFILES, len(_advised(advice)))]
    if features is not None:
        shown = [*dict.fromkeys([*profile.profiles.names, *_advised(advice)])]
    change = story.advice or _nearest_change(profile)
    answers = [(_TRUSTED, story.trust.sentence), (_WHY, story.why), (_CHANGE, change)]
    answers += [
        (
            f"What does {context.label} say?",
            f"{decision(context, table)} Can it be trusted? {its.answer}",
        )
        for (context, table), its in zip(others, trusts[1:], strict=True)
    ]
    sections = [
        _trust(contexts, trusts),
        _reasons(story, rows[0]),
        _changes(contexts, row, shown, profile, advice),
        *_neighbors(story, rows[0], leading),
        *decisions_section(whole),
    ]
    title = f"The prediction of {own.label} for {rows[0].row_name(0)}"
    figure = "" if own.model.predicts == "label" else story.score
    opening = Opening(title, story.decision, figure, answers)
    return assemble(opening, sections, whole, holds_rows=True)


def _what_if(context: Context, row: Any, features: list[int]) -> WhatIf:
    result = what_if(context, row, GridRequest(features, "quantile", 101, "response"))
    return replace(result, about=replace(result.about, cutoff=context.cutoff))


def _nearest_change(profile: WhatIf) -> str:
    return (
        profile.nearest_change.sentence
        if profile.oscillations().responds.any()
        else profile.finding
    )


def _advised(advice: Advice | None) -> list[str]:
    options = advice.options if advice else ()
    return [*dict.fromkeys(step.feature for option in options for step in option.steps)]


def _leading(story: RowStory, profile: WhatIf, advice: Advice | None) -> list[str]:
    """The features that the page's sentences name, and then the most influential."""
    changed = profile.nearest_change.feature
    factors = sorted((*story.raises, *story.lowers), key=lambda factor: -factor.strength)
    names = [
        *_advised(advice),
        *([changed.name] if changed else []),
        *(factor.feature for factor in factors),
        *profile.oscillations().ranked_features(),
    ]
    return [*dict.fromkeys(names)]


def _trust(contexts: Sequence[Context], trusts: Sequence[Trust]) -> Section:
    paragraphs = [
        named(f"{its.answer} {its.evidence}".strip(), context.label, len(contexts))
        for context, its in zip(contexts, trusts, strict=True)
    ]
    results = [its.fidelity for its in trusts if its.fidelity]
    if not results:
        return Section(_TRUSTED, paragraphs)
    statistics = Section.of("The statistics behind this verdict", results)
    return Section(_TRUSTED, paragraphs, folded=[statistics])


def _reasons(story: RowStory, row: Table) -> Section:
    about = About.of(story.context, story.found.scale)
    if about.scale == "response":
        about = replace(about, cutoff=story.context.cutoff)
    values = Shapley(about=about, rows=row.bare(), **story.found.shapley._asdict())
    sides = {"raises": story.raises, "lowers": story.lowers}
    is_lower_first = story.prediction < story.context.mean_prediction()[0]
    statistics = Section("How each feature adds to it", charts=[values.plot()], results=[values])
    return Section(
        _WHY,
        [] if story.raises or story.lowers else [story.why],
        factors=dict(reversed(sides.items()) if is_lower_first else sides.items()),
        note="Each is set against the data as a whole. A longer bar counts for more.",
        folded=[statistics],
    )


def _changes(
    contexts: Sequence[Context],
    row: Any,
    shown: Sequence[str],
    profile: WhatIf,
    advice: Advice | None,
) -> Section:
    results = [_what_if(c, row, chosen) for c, chosen in shared_features(contexts, shown)]
    goal = (advice.goal.low, advice.goal.high) if advice else None
    chart = results[0].plot(*results[1:], max_features=len(shown), goal=goal)
    if advice is None:
        paragraphs = [_nearest_change(profile)]
    elif advice.options:
        how = "Any one of these options" if advice.options[1:] else "This"
        paragraphs = [f"The goal is {advice.goal_text}. {how} reaches it:"]
    else:
        paragraphs = [advice.summary]
    return Section(
        _CHANGE,
        paragraphs,
        steps=advice.sentences if advice else (),
        charts=[chart],
        note=CAVEAT,
        results=[*results, *([advice] if advice else [])],
    )


def _neighbors(story: RowStory, row: Table, leading: Sequence[str]) -> list[Section]:
    """One set of rows for the table and the chart: the nearest of those behind the verdict."""
    context, data = story.context, story.context.data
    if story.trust.fidelity:
        table = narwhals.from_native(story.trust.fidelity.side_by_side(), eager_only=True)
        near = table["neighbor"][1 : _NEIGHBORS + 2].to_numpy().astype(int)
    else:
        near = nearest(context, row, min(_NEIGHBORS + 1, len(data)), "weighted_gower")[0][0]
    are_twins = np.isclose(data.values[near], row.values, 0, 0, equal_nan=True).all(axis=1)
    if (
        row.index is not None
        and (is_named := np.array([*map(str, data.ids[near])]) == str(row.index[0])).any()
    ):
        are_twins &= is_named
    near = np.delete(near, np.flatnonzero(are_twins)[:1])[:_NEIGHBORS]  # not the row itself
    if not len(near):
        return []
    request = GridRequest(
        row.schema.positions(leading[:_STABILITY_PANELS]), "quantile", 41, "response"
    )
    _, grids = request.grids(context, "report", len(near) + 1)
    stability = stability_among(context, row, near[None], request, grids)
    stability = replace(stability, about=replace(stability.about, cutoff=context.cutoff))
    text = (
        f"The row itself is in bold. Under it are the {len(near)} most similar rows of the data, "
        "with the features that matter most here."
    )
    return [
        Section(
            "The rows most like it",
            [text],
            sheets=[_side_by_side(story, row, near, leading[:_NEIGHBOR_FEATURES])],
            folded=[Section.of("Does the model treat these rows alike?", [stability])],
        )
    ]


def _side_by_side(story: RowStory, row: Table, near: np.ndarray, names: Sequence[str]) -> Sheet:
    context, quantity, outcome = story.context, story.quantity, story.context.outcome
    honest = Evaluation.of(context).predictions if outcome else context.predictions()
    columns = {
        "Row": [row.row_name(0), *map(context.data.row_name, near)],
        quantity.title: quantity.column([story.prediction, *honest[near, 0]]),
    }
    if outcome is not None and context.model.is_classifier:
        level = row.schema.wording.level
        columns["What happened"] = ["", *(level(outcome.name, str(x)) for x in outcome.given[near])]
    elif outcome is not None:
        columns["What happened"] = aligned([np.nan, *Evaluation.of(context).outcomes[near, 0]])
    header, cells = [*columns], [*columns.values()]
    for j in row.schema.positions(list(names)):
        header.append(row.schema[j].title)
        cells.append(
            _cells(row.schema[j], np.append(row.values[0, j], context.data.values[near, j]))
        )
    return Sheet(
        [text[0].upper() + text[1:] for text in header[:2]] + header[2:],
        [*zip(*cells, strict=True)],
        marks_first=True,
    )


def _cells(feature: Feature, values: np.ndarray) -> list[str]:
    if feature.kind != "number" or feature.is_duration or feature.words:
        return [replace(feature, unit=None).worded(value) for value in values]
    return [text or feature.text(np.nan) for text in aligned(values.tolist(), digits=4)]


def _check_advice(advice: Advice, context: Context, row: Table) -> None:
    if not isinstance(advice, Advice):
        raise InputError(f"advice is a {type(advice).__name__}. Pass what advise() returns.")
    is_ours = np.isclose(advice.prediction, context.predict(row)[0], rtol=1e-4, atol=1e-6).any()
    if advice.options:
        suggested = read_rows(row.schema, advice.rows, "advice").values[0]
        differs = ~np.isclose(suggested, row.values[0], rtol=0, atol=0, equal_nan=True)
        first = advice.options[0]
        is_ours &= len(first.steps) <= differs.sum() <= len(first.steps) + len(first.follows)
    if not is_ours:
        raise InputError(
            f"advice was made for another row or model. Pass advice from {context.label}."
        )
