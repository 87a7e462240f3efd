"""Several models in one report, and where their decisions differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.reading import read_rows
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.evaluation.caveats import Flattery
from paribus.evaluation.evaluation import Evaluation
from paribus.models.classes import class_position
from paribus.report.page import Section, Sheet
from paribus.report.privacy import SharedValues
from paribus.result import About, distinct_labels
from paribus.stats.segments import Segments
from paribus.text import counted, listing, number

_PLACES = 5
_FEWEST_ROWS = 30
_SURE = 0.997  # since many groups are searched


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


def decisions_section(contexts: Sequence[Context], rows: Sequence[Table] = ()) -> list[Section]:
    """For classifiers: how often, and where, the first model decides otherwise than the rest."""
    if len(contexts) < 2 or not all(Evaluation.of(context).can_decide for context in contexts):
        return []
    own, *others = evaluations = [Evaluation.of(context) for context in contexts]
    answers, places = [], []
    if rows:
        decided = (
            f"{e.context.label} decides {e.model.classes[e.decide(row)[0]]}"
            for e, row in zip(evaluations, rows, strict=True)
        )
        answers.append(f"For this row, {'; '.join(decided)}.")
    for other in others:
        label = other.context.label
        if (theirs := _decisions_on(own, other)) is None:
            answers.append(f"{label} has other rows, so its decisions are not compared.")
            continue
        differs = _is_decided(own, own.decisions) != _is_decided(own, theirs)
        answers.append(_how_often(own, other, differs, theirs))
        places += [(label, *place) for place in _places(own, differs)]
    caveats = [
        f"{e.context.label}: {e.caveats.for_scores()}"
        for e in evaluations
        if e.context.outcome and e.flattery is not Flattery.NONE
    ]
    header = ["against", "where", "rows", "decisions that differ"]
    paragraphs = [*answers, *caveats, _rules(evaluations)]
    paragraphs += ["They differ most often in these groups:"] if places else []
    sheets = [Sheet(header, places)] if places else []
    heading = "Where do the models' decisions differ?"
    return [Section(heading, paragraphs, sheets=sheets, answer=" ".join([*answers, *caveats]))]


def _rules(evaluations: Sequence[Evaluation]) -> str:
    def rule(evaluation: Evaluation) -> str:
        if evaluation.has_own_decisions:
            return "by its own predict"
        cutoff = evaluation.context.cutoff
        return "for the likeliest class" if cutoff is None else f"at a cut-off of {number(cutoff)}"

    return f"{'; '.join(f'{e.context.label} decides {rule(e)}' for e in evaluations)}."


def _decisions_on(own: Evaluation, other: Evaluation) -> np.ndarray | None:
    """The other model's decisions on our rows, as positions among our classes."""
    ours, theirs = own.context.data, other.context.data
    if _has_same_rows(own.context, other.context):
        decisions = other.decisions
    elif ours.has_features(theirs.schema) and not (
        own.context.splits or other.context.splits  # for these may be its training rows
    ):
        decisions = other.decide(read_rows(theirs.schema, ours.as_columns()))
    else:
        return None
    found = [class_position(own.model.classes, label) for label in other.model.classes]
    return np.array([k if at is None else at for k, at in enumerate(found)])[decisions]


def _has_same_rows(own: Context, other: Context) -> bool:
    ours, theirs = own.data, other.data
    if len(ours) != len(theirs):
        return False
    if own.outcome and other.outcome:
        if not np.array_equal(own.outcome.values, other.outcome.values):
            return False
    elif not set(theirs.schema.names) <= set(ours.schema.names):
        return False
    # Equal rows are grouped alike by each feature that the two share, however it is coded.
    shared = [name for name in theirs.schema.names if name in ours.schema.names]
    columns = ([t.values[:, t.schema.position(name)] for t in (ours, theirs)] for name in shared)
    return all(np.array_equal(*(pd.factorize(x)[0] for x in pair)) for pair in columns)


def _is_decided(own: Evaluation, classes: np.ndarray) -> np.ndarray:
    """Where one of many classes is explained, a decision is for or against it."""
    return classes if own.rule.target is None else classes == own.rule.target


def _how_often(own: Evaluation, other: Evaluation, differs: np.ndarray, theirs: np.ndarray) -> str:
    labels, rows = (own.context.label, other.context.label), counted(len(own.counted), "row")
    weights, outcome = own.weights * differs, own.context.outcome
    if not weights.any():
        return f"{listing(labels)} decide alike on all {rows}."
    sentence = (
        f"{listing(labels)} decide differently on {weights.sum() / own.weights.sum():.1%} of the "
        f"{rows}."
    )
    if outcome is None or outcome.class_positions is None or differs.sum() < _FEWEST_ROWS:
        return sentence
    truth = _is_decided(own, outcome.class_positions)
    right = [
        np.average(_is_decided(own, decisions) == truth, weights=weights)
        for decisions in (own.decisions, theirs)
    ]
    return (
        f"{sentence} On those {np.count_nonzero(weights):,}, {labels[0]} is right {right[0]:.0%} "
        f"of the time, and {labels[1]} {right[1]:.0%}."
    )


def _places(own: Evaluation, differs: np.ndarray) -> list[tuple[str, str, str]]:
    """For the features that tell most, the quartile or level with the most differences."""
    data, rows, found = own.context.data, own.counted, []
    weights, differs = own.weights[rows], differs[rows]
    overall = np.average(differs, weights=weights)
    for feature, column in zip(data.schema, data.values.T, strict=True):
        segments = Segments.for_reading(feature, column[rows], weights)
        if segments.cuts is not None:
            cuts = map(SharedValues.of(own.context, feature.name).blurred, segments.cuts)
            segments = Segments.at(column[rows], np.unique([*cuts]))
        total, differing = (
            np.bincount(segments.codes, w, len(segments)) for w in (weights, weights * differs)
        )
        shares = differing / np.where(total > 0, total, 1)
        excess = (segments.counts >= _FEWEST_ROWS) * (shares - overall) * np.sqrt(segments.counts)
        best = int(excess.argmax())
        if not excess[best] > 0:
            continue
        members = np.flatnonzero(segments.codes == best)
        if own.design.take(rows[members]).proportion(differs[members], _SURE).low > overall:
            where = f"{feature.name}: {segments.names(feature)[best]}"
            found.append((-excess[best], where, f"{len(members):,}", f"{shares[best]:.1%}"))
    return [place[1:] for place in sorted(found)[:_PLACES]]
