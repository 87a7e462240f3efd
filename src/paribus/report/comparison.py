"""Several models in one report, and where their decisions differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from paribus.context import Context
from paribus.data.reading import read_rows
from paribus.errors import InputError
from paribus.methods.dependence.groups import MAX_GROUPS, read_groups
from paribus.report.page import Section, Sheet
from paribus.result import About, distinct_labels
from paribus.text import counted

_PLACES = 5
_FEWEST_ROWS = 30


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


def decisions_section(
    contexts: Sequence[Context], row_predictions: Sequence[np.ndarray] = ()
) -> list[Section]:
    """For classifiers: how often, and where, the first model decides otherwise than the rest."""
    own, *others = contexts
    if not others or not own.model.is_classifier:
        return []
    names = _decision_names(own)
    answers = []
    if row_predictions:
        decided = [
            f"{c.label} decides {names[_decide(p[None])[0]]}"
            for c, p in zip(contexts, row_predictions, strict=True)
        ]
        answers.append(f"For this row, {'; '.join(decided)}.")
    ours, places = _decide(own.predictions()), []
    for other in others:
        predictions = _on_our_rows(own, other)
        if predictions is None:
            answers.append(f"{other.label} has other features and rows, so it is not compared.")
            continue
        differs = ours != _decide(predictions)
        answers.append(_how_often(own, other.label, ours, _decide(predictions)))
        places += [(other.label, *place) for place in _places(own, differs)]
    rule = (
        "A decision is the likeliest class."
        if own.model.n_outputs > 1
        else "Decisions are at a cut-off of 0.5."
    )
    sheets = (
        [Sheet(["against", "where", "rows", "decisions that differ"], places)] if places else []
    )
    lead_in = ["They differ most often in these groups:"] if places else []
    return [
        Section(
            "Where do the models' decisions differ?",
            [*answers, rule, *lead_in],
            sheets=sheets,
            answer=" ".join(answers),
        )
    ]


def _decide(predictions: np.ndarray) -> np.ndarray:
    return (
        predictions.argmax(axis=1) if predictions.shape[1] > 1 else (predictions[:, 0] >= 0.5) * 1
    )


def _decision_names(context: Context) -> Sequence[str]:
    model = context.model
    if model.n_outputs > 1:
        return model.outputs
    rest = [str(label) for label in model.classes if str(label) != model.outputs[0]]
    return [rest[0] if len(rest) == 1 else f"not {model.outputs[0]}", model.outputs[0]]


def _on_our_rows(own: Context, other: Context) -> np.ndarray | None:
    """The other model's predictions for our data, or for its own if that has the same outcomes."""
    if set(other.data.schema.names) <= set(own.data.schema.names):
        return other.predict(read_rows(other.data.schema, own.data.schema.decode(own.data.values)))
    if own.outcome and other.outcome and np.array_equal(own.outcome.values, other.outcome.values):
        return other.predictions()
    return None


def _how_often(own: Context, label: str, ours: np.ndarray, theirs: np.ndarray) -> str:
    differs, rows = ours != theirs, counted(len(ours), "row")
    share = np.average(differs, weights=own.weights)
    if not share:
        return f"{own.label} and {label} decide alike on all {rows}."
    sentence = f"{own.label} and {label} decide differently on {share:.1%} of the {rows}."
    if own.outcome is None:
        return sentence
    truth, weights = _decide(own.outcome.values), own.weights * differs
    right = [np.average(decisions == truth, weights=weights) for decisions in (ours, theirs)]
    return (
        f"{sentence} On those, {own.label} is right {right[0]:.0%} of the time, "
        f"and {label} {right[1]:.0%}."
    )


def _places(own: Context, differs: np.ndarray) -> list[tuple[str, str, str]]:
    """For the features that tell most, the quartile or level with the most differences."""
    overall, found = np.average(differs, weights=own.weights), []
    for j, feature in enumerate(own.data.schema):
        if feature.is_categorical and len(own.distribution(j).distinct()) > MAX_GROUPS:
            continue
        names, groups = read_groups(own, feature.name)
        counts, total, differing = (
            np.bincount(groups + 1, w)[1:] for w in (None, own.weights, own.weights * differs)
        )
        excess = np.where(
            counts >= _FEWEST_ROWS, (differing / total - overall) * np.sqrt(counts), 0
        )
        g = int(excess.argmax())
        # Three standard errors, since many groups are searched.
        if excess[g] > 3 * np.sqrt(overall * (1 - overall)):
            found.append(
                (
                    -excess[g],
                    f"{feature.name}: {names[g]}",
                    f"{counts[g]:,}",
                    f"{differing[g] / total[g]:.1%}",
                )
            )
    return [place[1:] for place in sorted(found)[:_PLACES]]
