"""The report on a model as a whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from paribus.context import Context
from paribus.methods.dependence import partial_dependence
from paribus.methods.importance import permutation_importance
from paribus.methods.interactions import interactions
from paribus.methods.performance import performance
from paribus.methods.weak_spots import weak_spots
from paribus.methods.what_if import what_if
from paribus.profiles.grids import GridRequest
from paribus.report.comparison import compared, decisions_section, shared_features
from paribus.report.page import Report, Section, Sheet, assemble
from paribus.result import About
from paribus.stats.scores import in_words, is_error
from paribus.text import counted, listing, number

_FEATURES = 6
_MOST_PAIRED = 12
_IMPORTANCE_ROWS = 25_000  # or up to twice as many
_DEPENDENCE_ROWS = 5000
_RANKING_ROWS = 100


def model_report(contexts: Sequence[Context], features: list[int] | None) -> Report:
    """The first context is the report's subject, and the others are drawn beside it."""
    contexts = compared(contexts)
    own = contexts[0]
    judged = [
        c for c in contexts if c.outcome is not None and np.ptp(c.outcome.values, axis=0).any()
    ]
    if own not in judged:
        cause = "The outcomes are all the same" if own.outcome else "No true outcomes were given"
        text = f"{cause}, so performance, importance and weak spots are unknown."
        opening, ranked = [Section("How good is it?", [text], answer=text)], _by_oscillation(own)
        closing = []
    else:
        importances = [permutation_importance(c, max_rows=_IMPORTANCE_ROWS) for c in judged]
        opening = [
            _performance(judged),
            Section.of("What does it rely on?", importances),
        ]
        sizes = importances[0].falls[0].mean(axis=1)
        ranked = [importances[0].features[j] for j in np.argsort(-sizes, kind="stable")]
        spots = [weak_spots(c) for c in judged if c.model.predicts != "score"]
        closing = [Section.of("Where is it wrong?", spots)] if spots else []
    shown = ranked[:_FEATURES] if features is None else [own.data.schema.names[j] for j in features]
    sections = [
        *opening,
        _dependence(contexts, shown),
        *_interactions(contexts, shown[:_MOST_PAIRED]),
        *closing,
        *decisions_section(contexts),
    ]
    return assemble(f"How {own.label} behaves", _lead(own), sections, contexts, holds_rows=False)


def _lead(context: Context) -> str:
    about = About.of(context)
    mean = (
        f", with a mean of {number(context.mean_prediction()[0])}"
        if len(about.outputs) == 1
        else ""
    )
    return (
        f"{context.label} gives the {about.quantity()} from "
        f"{counted(len(context.data.schema), 'feature')}. "
        f"It is examined here on {counted(len(context.data), 'row')}{mean}."
    )


def _performance(contexts: Sequence[Context]) -> Section:
    import narwhals

    results = [performance(context) for context in contexts]
    cells: dict[str, dict[str, str]] = {}
    for result in results:
        for model, name, *figures in narwhals.from_native(result.table).rows():
            value, *ends = (-figure if is_error(name) else figure for figure in figures)
            interval = " to ".join(map(number, sorted(ends)))
            cells.setdefault(in_words(name), {})[model] = f"{number(value)} ({interval})"
    labels = [context.label for context in contexts]
    lines = [[name, *map(by_model.get, labels)] for name, by_model in cells.items()]
    sheet = Sheet(["score (95% interval)", *labels], lines)
    return replace(Section.of("How good is it?", results), sheets=[sheet])


def _by_oscillation(context: Context) -> list[str]:
    data = context.data
    rows = data.take(context.sample(_RANKING_ROWS)).as_columns()
    request = GridRequest(data.schema.positions(None), "quantile", 11, "response")
    return what_if(context, rows, request).oscillations().ranked_features()


def _dependence(contexts: Sequence[Context], names: Sequence[str]) -> Section:
    results = [
        partial_dependence(
            c.sampled(_DEPENDENCE_ROWS), GridRequest(chosen, "quantile", 41, "response")
        )
        for c, chosen in shared_features(contexts, names)
    ]
    section = Section.of("How do the features act?", results, max_features=len(names))
    if len(contexts[0].data) <= _DEPENDENCE_ROWS:
        return section
    note = f"These curves are from {_DEPENDENCE_ROWS:,} rows drawn at random."
    return replace(section, paragraphs=[*section.paragraphs, note])


def _interactions(contexts: Sequence[Context], names: Sequence[str]) -> list[Section]:
    paired = [pair for pair in shared_features(contexts, names) if len(pair[1]) > 1]
    if not paired:
        return []
    results = [
        interactions(context, chosen, scale="response", max_rows=200, random_state=0)
        for context, chosen in paired
    ]
    section = Section.of("Which features act together?", results, max_pairs=10)
    note = f"Only the pairs among {listing(names, _MOST_PAIRED)} were measured."
    return [replace(section, paragraphs=[*section.paragraphs, note], answer="")]
