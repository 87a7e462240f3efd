"""The report on a model as a whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from paribus.context import Context
from paribus.evaluation.evaluation import Evaluation
from paribus.methods.dependence import partial_dependence
from paribus.methods.importance import Importance, permutation_importance
from paribus.methods.interactions import interactions
from paribus.methods.performance import performance
from paribus.methods.weak_spots import WeakSpots, weak_spots
from paribus.methods.what_if import what_if
from paribus.profiles.grids import GridRequest
from paribus.profiles.panels import omitted
from paribus.report.classes import commonest_classes, for_class, only_classes
from paribus.report.comparison import compared, decisions_section, shared_features
from paribus.report.page import Report, Section, Sheet, assemble
from paribus.report.privacy import SharedGrids, WordedRule, wild_note, without_wild_rows
from paribus.result import About
from paribus.stats.scores import in_words, is_error
from paribus.stats.segments import FEWEST_SHOWN
from paribus.text import counted, listing, number

_FEATURES = 6
_MOST_PAIRED = 12
_IMPORTANCE_ROWS = 25_000  # or up to twice as many
_IMPORTANCE_CELLS, _FEWEST_IMPORTANCE_ROWS = 750_000, 1000  # rows by features by classes
_DEPENDENCE_ROWS = 5000
_RANKING_ROWS = 100


def model_report(contexts: Sequence[Context], features: list[int] | None) -> Report:
    """The first context is the report's subject, and the others are drawn beside it."""
    contexts = compared(contexts)
    own, title = contexts[0], f"How {contexts[0].label} behaves"
    if (n_rows := min(int(np.count_nonzero(c.weights)) for c in contexts)) < FEWEST_SHOWN:
        lead = (
            f"With only {counted(n_rows, 'row')} of data, any figure could give one of them away, "
            f"so this page has none. It needs {FEWEST_SHOWN} rows or more."
        )
        return assemble(title, lead, [], contexts, holds_rows=False)
    classes = commonest_classes(own)
    judged = [c for c in contexts if _has_varied_outcomes(c)]
    if own not in judged:
        cause = "The outcomes are all the same" if own.outcome else "No true outcomes were given"
        text = f"{cause}, so performance, importance and weak spots are unknown."
        opening = [Section("How good is it?", [text], answer=text)]
        ranked, closing = _by_oscillation(own), []
    else:
        importances = [_importance(context) for context in judged]
        opening = [
            _performance(judged, classes),
            Section.of("What does it rely on?", importances),
        ]
        sizes = importances[0].falls[0].mean(axis=1)
        ranked = [importances[0].features[j] for j in np.argsort(-sizes, kind="stable")]
        spots = [_weak_spots(c, classes) for c in judged if c.model.predicts != "score"]
        closing = [Section.of("Where is it wrong?", spots)] if spots else []
    shown = ranked[:_FEATURES] if features is None else [own.data.schema.names[j] for j in features]
    sections = [
        *opening,
        *_dependence(contexts, shown, classes),
        *_interactions(contexts, shown[:_MOST_PAIRED], classes),
        *closing,
        *decisions_section(contexts),
    ]
    lead = _lead(own) + omitted(len(classes), own.model.n_outputs, "commonest", "classes")
    return assemble(title, lead, sections, contexts, holds_rows=False)


def _has_varied_outcomes(context: Context) -> bool:
    return context.outcome is not None and bool(np.ptp(context.outcome.values, axis=0).any())


def _importance(context: Context) -> Importance:
    n_rows = _IMPORTANCE_CELLS // (len(context.data.schema) * context.model.n_outputs)
    most_rows = min(_IMPORTANCE_ROWS, max(n_rows, _FEWEST_IMPORTANCE_ROWS))
    return without_wild_rows(permutation_importance(context, max_rows=most_rows))


def _weak_spots(context: Context, classes: Sequence[int]) -> WeakSpots:
    if len(classes) == context.model.n_outputs:
        found = weak_spots(context)
    else:  # Bonferroni's correction, over the classes that are searched
        names, confidence = context.model.outputs, 1 - 0.05 / len(classes)
        parts = {
            k: weak_spots(for_class(context, names[k]), confidence=confidence) for k in classes
        }
        every = [replace(spot, output=k) for k, part in parts.items() for spot in part.spots]
        every.sort(key=lambda spot: (not spot.is_about_bias, -spot.severity))
        found = replace(parts[classes[0]], about=About.of(context), spots=tuple(every))
    spots = [
        replace(spot, rule=WordedRule.of(spot.rule, context))
        for spot in found.spots
        if spot.n_rows >= FEWEST_SHOWN
    ]
    return without_wild_rows(replace(found, spots=tuple(spots)))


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


def _performance(contexts: Sequence[Context], classes: Sequence[int]) -> Section:
    import narwhals

    results = [without_wild_rows(performance(context)) for context in contexts]
    cells: dict[str, dict[str, str]] = {}
    for result in results:
        for model, name, *figures in narwhals.from_native(result.table).rows():
            value, *ends = (-figure if is_error(name) else figure for figure in figures)
            interval = " to ".join(map(number, sorted(ends)))
            cells.setdefault(in_words(name), {})[model] = f"{number(value)} ({interval})"
    labels = [context.label for context in contexts]
    lines = [[name, *map(by_model.get, labels)] for name, by_model in cells.items()]
    sheet = Sheet(["score (95% interval)", *labels], lines)
    drawn = [only_classes(result, classes, bins=0) for result in results]
    section = Section.of("How good is it?", drawn)
    wild = wild_note(max(len(Evaluation.of(context).wild_rows) for context in contexts))
    return replace(section, paragraphs=[*section.paragraphs, *filter(None, [wild])], sheets=[sheet])


def _by_oscillation(context: Context) -> list[str]:
    data = context.data
    rows = data.take(context.sample(_RANKING_ROWS)).as_columns()
    request = GridRequest(data.schema.positions(None), "quantile", 11, "response")
    return what_if(context, rows, request).oscillations().ranked_features()


def _dependence(
    contexts: Sequence[Context], names: Sequence[str], classes: Sequence[int]
) -> list[Section]:
    requests = [
        (c, SharedGrids.of(c, chosen, 41)) for c, chosen in shared_features(contexts, names)
    ]
    results = [partial_dependence(c.sampled(_DEPENDENCE_ROWS), r) for c, r in requests if r.made]
    results = [only_classes(r, classes, means=2, sample_profiles=2) for r in results]
    if not results:
        return []
    section = Section.of("How do the features act?", results, max_features=len(names))
    if len(contexts[0].data) <= _DEPENDENCE_ROWS:
        return [section]
    note = f"These curves are from {_DEPENDENCE_ROWS:,} rows drawn at random."
    return [replace(section, paragraphs=[*section.paragraphs, note])]


def _interactions(
    contexts: Sequence[Context], names: Sequence[str], classes: Sequence[int]
) -> list[Section]:
    paired = [pair for pair in shared_features(contexts, names) if len(pair[1]) > 1]
    if not paired:
        return []
    results = [
        interactions(context, chosen, scale="response", max_rows=200, random_state=0)
        for context, chosen in paired
    ]
    results = [only_classes(r, classes, strength=0, numerator=0) for r in results]
    section = Section.of("Which features act together?", results, max_pairs=10)
    note = f"Only the pairs among {listing(names, _MOST_PAIRED)} were measured."
    return [replace(section, paragraphs=[*section.paragraphs, note], answer="")]
