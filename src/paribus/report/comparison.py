"""Several models in one report: which is better, and where their decisions differ."""

from collections.abc import Sequence
from dataclasses import replace

from paribus.context import Context
from paribus.errors import InputError
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.pairing import Pair
from paribus.methods.compare import Comparison, compare
from paribus.methods.compare.decisions import Disagreement
from paribus.report.page import Section, Sheet
from paribus.report.privacy import SharedValues, without_values
from paribus.result import About, distinct_labels
from paribus.stats.segments import FEWEST_SHOWN

BETTER = "Which model is better?"


def compared(contexts: Sequence[Context]) -> list[Context]:
    """The contexts under labels that differ."""
    own, *others = map(About.of, contexts)
    for other in others:
        if not own.is_like(other):
            raise InputError(
                f"compare_with has {other.model!r}, which gives the {other.quantity()}, and "
                f"{own.model!r} gives the {own.quantity()}. Use one outcome and target_class."
            )
    labels = distinct_labels([context.label for context in contexts])
    return [replace(context, label=label) for context, label in zip(contexts, labels, strict=True)]


def shared_features(
    contexts: Sequence[Context], names: Sequence[str]
) -> list[tuple[Context, list[int]]]:
    """Each context that has any of these features, with their positions in it."""
    found = [
        (c, [c.data.schema.position(n) for n in names if n in c.data.schema.names])
        for c in contexts
    ]
    return [(context, positions) for context, positions in found if positions]


def comparisons(contexts: Sequence[Context]) -> tuple[list[Comparison], list[str]]:
    """The first model against each other one, fit to be shown; and why any could not be."""
    own, found, refusals = contexts[0], [], []
    for other in contexts[1:]:
        try:
            result = compare(own, other)
        except InputError as error:
            refusals.append(f"{other.label} is not compared. {error}")
            continue
        found.append(without_values(result, own, other))
    return found, refusals


def better_section(results: Sequence[Comparison], refusals: Sequence[str]) -> list[Section]:
    paragraphs = [
        " ".join(filter(None, [r.conclusion, r.on_regions, r.on_weak_spots, r.notes]))
        for r in results
    ]
    charts = [result.plot() for result in results]
    section = Section(BETTER, [*paragraphs, *refusals], charts=charts, results=results)
    return [section] if section.paragraphs else []


def decisions_section(contexts: Sequence[Context]) -> list[Section]:
    """For classifiers: how often, and where, the first model decides otherwise than the rest."""
    if len(contexts) < 2 or not all(Evaluation.of(context).can_decide for context in contexts):
        return []
    own, paragraphs, places = contexts[0], [], []
    for other in contexts[1:]:
        try:
            pair = Pair.of(own, other)
        except InputError:
            paragraphs.append(f"{other.label} has other rows, so its decisions are not compared.")
            continue
        found = Disagreement.of(pair, (own.label, other.label))
        if len(found.rows) < FEWEST_SHOWN:  # who was right would tell their outcomes
            found = replace(found, are_right=None)
        paragraphs.append(found.sentence.replace("They", f"{own.label} and {other.label}", 1))
        for place in found.places:
            feature = next(f for f in own.data.schema if place.group.startswith(f"{f.label}: "))
            names = SharedValues.of(own, feature.name).group_names(
                own, pair.rows, pair.design.weights
            )
            group = place.group.removeprefix(f"{feature.label}: ")
            where = f"{feature.label}: {names.get(group, group) or 'a rare value'}"
            places.append((other.label, where, f"{place.n_rows:,}", f"{place.share:.1%}"))
    header = ["Compared with", "Where they differ most", "Rows", "Decided differently"]
    sheets = [Sheet(header, places)] if places else []
    return [Section("Where do the models' decisions differ?", paragraphs, sheets=sheets)]
