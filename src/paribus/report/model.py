"""The report on a model as a whole. It holds nothing about fewer than ten rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.data.schema import as_list
from paribus.methods.dependence import partial_dependence
from paribus.methods.importance import Importance, permutation_importance
from paribus.methods.interactions import interactions
from paribus.methods.monotonicity import monotonicity
from paribus.methods.performance import performance
from paribus.methods.segments import segments
from paribus.methods.weak_spots import WeakSpots, weak_spots
from paribus.methods.what_if import what_if
from paribus.profiles.grids import GridRequest
from paribus.profiles.panels import omitted
from paribus.quantity import aligned
from paribus.report.classes import commonest_classes, for_class, only_classes
from paribus.report.comparison import (
    BETTER,
    better_section,
    compared,
    comparisons,
    decisions_section,
    shared_features,
)
from paribus.report.conclusions import Findings, choice, flaw
from paribus.report.page import Opening, Report, Section, Sheet, assemble, named, summaries
from paribus.report.privacy import SharedGrids, WordedRule, without_few, without_wild_rows
from paribus.report.story import quantity_of
from paribus.result import About
from paribus.stats.scores import in_words, is_error
from paribus.stats.segments import FEWEST_SHOWN
from paribus.text import counted, listing

_FEATURES, _MOST_PAIRED, _MOST_SPOTS = 6, 12, 100
_IMPORTANCE_ROWS = 25_000  # or up to twice as many
_IMPORTANCE_CELLS, _FEWEST_IMPORTANCE_ROWS = 750_000, 1000  # rows by features by classes
_DEPENDENCE_ROWS = 5000
_MONOTONICITY_ROWS = 5000
_RANKING_ROWS = 100
_GOOD = "How good is it?"


def model_report(
    contexts: Sequence[Context],
    features: list[int] | None,
    *,
    by: object = None,
    directions: object = None,
) -> Report:
    """The first context is the report's subject, and the others are drawn beside it.

    `by` names columns to take segments of, and `directions` is for a check of monotonicity.
    """
    contexts = compared(contexts)
    own = contexts[0]
    title = (
        f"How {listing([c.label for c in contexts], 3)} {'compare' if contexts[1:] else 'behaves'}"
    )
    if (n_rows := min(int(np.count_nonzero(c.weights)) for c in contexts)) < FEWEST_SHOWN:
        lead = (
            f"With only {counted(n_rows, 'row')} of data, any figure could give one of them away, "
            f"so this page has none. It needs {FEWEST_SHOWN} rows or more."
        )
        return assemble(Opening(title, lead), [], contexts, holds_rows=False)
    classes = commonest_classes(own)
    checks = [_segments(contexts, name) for name in ([] if by is None else as_list(by))]
    checks += [] if directions is None else [_monotonicity(contexts, directions)]
    if _has_varied_outcomes(own):
        judged = [context for context in contexts if _has_varied_outcomes(context)]
        found = [_findings(context, classes) for context in judged]
        results, refusals = comparisons(contexts)
        importances = [_importance(context) for context in judged]
        sizes = importances[0].falls[0].mean(axis=1)
        ranked = [importances[0].features[j] for j in np.argsort(-sizes, kind="stable")]
        answers = [(BETTER, " ".join(r.conclusion for r in results))] if results else []
        answers += [
            (f"How good is {one.context.label}?" if contexts[1:] else _GOOD, one.conclusion)
            for one in found
        ]
        steps = [*map(choice, results), *(step for one in found for step in one.steps)]
        evidence = [
            *better_section(results, refusals),
            _performance(found, classes),
            *_spots(found),
        ]
        workings = [Section.of("What does it rely on?", importances)]
    else:
        cause = "The outcomes are all the same" if own.outcome else "No true outcomes were given"
        answers = [(_GOOD, f"{cause}, so performance, importance and weak spots are unknown.")]
        steps = ["Pass the Explainer held-out rows with their true outcomes, as y."]
        ranked, evidence, workings = _by_oscillation(own), [], []
    shown = ranked[:_FEATURES] if features is None else [own.data.schema.names[j] for j in features]
    dependence = _dependence(contexts, shown, classes)
    decisions = decisions_section(contexts)
    answers += [(part.heading, " ".join(part.paragraphs)) for part in decisions]
    answers += [(section.heading, answer) for section, answer, _ in checks]
    answers += [(part.heading, _firsts(part.paragraphs)) for part in workings or dependence]
    steps += [step for _, _, step in checks if step]
    steps = steps or [
        "Nothing here calls for a change, though a small or mild fault can go unseen. Watch new "
        "rows with monitor()."
    ]
    sections = [
        *evidence,
        *(section for section, _, _ in checks),
        *decisions,
        *workings,
        *dependence,
        *_interactions(contexts, shown[:_MOST_PAIRED], classes),
    ]
    lead = _lead(own) + omitted(len(classes), own.model.n_outputs, "commonest", "classes")
    return assemble(Opening(title, lead, "", answers, steps), sections, contexts, holds_rows=False)


def _lead(context: Context) -> str:
    quantity = quantity_of(context)
    has_mean = context.model.n_outputs == 1
    mean = f", where that averages {quantity.text(context.mean_prediction()[0])}" * has_mean
    return (
        f"{context.label} gives the {quantity.name} from "
        f"{counted(len(context.data.schema), 'feature')}. "
        f"It is examined here on {counted(len(context.data), 'row')}{mean}."
    )


def _firsts(paragraphs: Sequence[str]) -> str:
    """The first sentence of each, which is its finding."""
    return " ".join(re.split(r"(?<=\.) (?=[A-Z])", paragraph)[0] for paragraph in paragraphs)


def _has_varied_outcomes(context: Context) -> bool:
    return context.outcome is not None and bool(np.ptp(context.outcome.values, axis=0).any())


def _findings(context: Context, classes: Sequence[int]) -> Findings:
    spots = None if context.model.predicts == "score" else _weak_spots(context, classes)
    return Findings(context, without_wild_rows(performance(context)), spots)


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
        if spot.n_tested >= FEWEST_SHOWN
    ]
    return without_wild_rows(replace(found, spots=tuple(spots)))


def _performance(found: Sequence[Findings], classes: Sequence[int]) -> Section:
    results = [only_classes(one.performance, classes, bins=0) for one in found]
    cells: dict[str, dict[str, str]] = {}
    for result in results:
        for name, figures in zip(result.scorings, result.scores, strict=True):
            value, *ends = figures * (-1 if is_error(name) else 1)
            text = "{} ({} to {})".format(*aligned([value, *sorted(ends)]))
            cells.setdefault(in_words(name), {})[result.about.model] = text
    labels = [result.about.model for result in results]
    lines = [[name, *(texts.get(label, "") for label in labels)] for name, texts in cells.items()]
    scores = Section(
        "Every score, with its 95% interval",
        summaries(results),
        sheets=[Sheet(["Score", *labels], lines)],
    )
    folded = [scores]
    if all(result.steps for result in results):
        chart = results[0].plot_cutoffs(*results[1:])
        folded.append(Section("What other cut-offs would do", charts=[chart]))
    paragraphs = [named(one.quality, one.context.label, len(found)) for one in found]
    charts = [results[0].plot(*results[1:])]
    return Section(_GOOD, paragraphs, charts=charts, folded=folded, results=results)


def _spots(found: Sequence[Findings]) -> list[Section]:
    heading, results = "Where is it wrong?", [one.spots for one in found if one.spots]
    if not any(result.spots for result in results):
        return [Section(heading, summaries(results), results=results)] if results else []
    lines = [
        [
            one.context.label,
            spot.rule.words(),
            flaw(spot, one.spots.about, quantity_of(one.context)),
            f"{spot.n_rows:,}",
            f"{spot.n_tested:,}",
        ]
        for one in found
        if one.spots
        for spot in one.spots.spots[:_MOST_SPOTS]
    ]
    first = 0 if len(found) > 1 else 1
    header = ["Model", "Where", "Its predictions there", "Rows", "Rows measured"]
    counts = (f"{r.about.model} has {counted(len(r.spots), 'weak spot')}" for r in results)
    note = (
        "A rule that a search found is measured on rows that the search did not see. "
        "weak_spots().contains(rows) picks out the rows themselves."
    )
    return [
        Section(
            heading,
            [f"{'; '.join(counts)}. The worst comes first."],
            sheets=[Sheet(header[first:], [line[first:] for line in lines])],
            note=note,
            folded=[Section.of("The intervals of these figures", results)],
        )
    ]


def _segments(contexts: Sequence[Context], name: object) -> tuple[Section, str, str]:
    """With its answer for the opening, and any step to take."""
    label = contexts[0].data.column(name, "segments")[0].label
    heading = f"Does it differ by {label}?"
    having = [c for c in contexts if str(name) in (*c.data.schema.names, *c.data.extra)]
    results = [r for c in having or contexts[:1] if (r := without_few(segments(c, name), c))]
    if not results:
        text = f"No group of {label} has {FEWEST_SHOWN} rows, so none is shown."
        return Section(heading, [text]), text, ""
    section = Section.of(heading, results)
    chart = Section("Each group's figures, with their intervals", charts=section.charts)
    section, answer = replace(section, charts=(), folded=[chart]), _firsts(section.paragraphs)
    models = listing(
        result.about.model
        for result in results
        if any(
            x.p_value < 0.05 and x.measure not in ("predicted", "observed") for x in result.lines
        )
    )
    step = f"Review whether the gaps of {models} by {label} are justified."
    return section, answer, step if models else ""


def _monotonicity(contexts: Sequence[Context], directions: Any) -> tuple[Section, str, str]:
    """As `_segments`. The result's own summary and chart show a row, so neither is used."""
    results = [monotonicity(contexts[0], directions, max_rows=_MONOTONICITY_ROWS)]
    for context in contexts[1:]:
        if shared := {
            k: way for k, way in directions.items() if context.data.schema.find(k) is not None
        }:
            results.append(monotonicity(context, shared, max_rows=_MONOTONICITY_ROWS))
    quantity, lines, sentences = quantity_of(contexts[0]), [], []
    for result in results:
        model, broken = result.about.model, [one for one in result.found if len(one.rows)]
        shares = [f"with {one.feature.label} for {len(one.rows):,}" for one in broken]
        sentences.append(
            f"{model} moves the wrong way {listing(shares, 4)} of {counted(result.n_rows, 'row')}."
            if broken
            else f"{model} never moves the wrong way, for any of {counted(result.n_rows, 'row')}."
        )
        lines += [
            [
                model,
                one.feature.label,
                "never fall" if one.direction == "up" else "never rise",
                f"{len(one.rows):,}",
                quantity.change(one.sizes[0]) if len(one.rows) else "",
            ]
            for one in result.found
        ]
    header = [
        "Model",
        "As this rises",
        "The prediction should",
        "Rows that break this",
        "By at most",
    ]
    heading, answer = "Does it move the way it should?", " ".join(sentences)
    note = "monotonicity() names the rows, and draws the worst."
    models = listing(result.about.model for result in results if not result.is_monotone)
    step = f"Refit {models} with monotonic constraints." if models else ""
    return (
        Section(heading, [answer], sheets=[Sheet(header, lines)], note=note, results=results),
        answer,
        step,
    )


def _by_oscillation(context: Context) -> list[str]:
    data = context.data
    rows = data.take(context.sample(_RANKING_ROWS)).as_columns()
    request = GridRequest(data.schema.positions(None), "quantile", 11, "response")
    return what_if(context, rows, request).oscillations().ranked_features()


def _dependence(
    contexts: Sequence[Context], names: Sequence[str], classes: Sequence[int]
) -> list[Section]:
    results = []
    for context, chosen in shared_features(contexts, names):
        if (request := SharedGrids.of(context, chosen, 41)).made:
            result = partial_dependence(context.sampled(_DEPENDENCE_ROWS), request)
            result = replace(
                result, about=replace(result.about, cutoff=context.cutoff), at_missing={}
            )
            results.append(only_classes(result, classes, means=2, sample_profiles=2))
    if not results:
        return []
    section = Section.of("How do the features act?", results, max_features=len(names))
    note = f"These curves are from {_DEPENDENCE_ROWS:,} rows drawn at random."
    return [replace(section, note=note * (len(contexts[0].data) > _DEPENDENCE_ROWS))]


def _interactions(
    contexts: Sequence[Context], names: Sequence[str], classes: Sequence[int]
) -> list[Section]:
    results = [
        interactions(context, chosen, scale="response", max_rows=200, random_state=0)
        for context, chosen in shared_features(contexts, names)
        if len(chosen) > 1
    ]
    if not results:
        return []
    results = [only_classes(result, classes, strength=0, numerator=0) for result in results]
    section = Section.of("Which features act together?", results, max_pairs=10)
    labels = map(contexts[0].data.schema.wording.label, names)
    note = f"Only the pairs among {listing(labels, _MOST_PAIRED)} were measured."
    has_any = any(result.numerator.any() for result in results)
    return [replace(section, note=note, charts=section.charts if has_any else ())]
