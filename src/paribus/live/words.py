"""The explorer's short labels. Its sentences are those of the results and the reports."""

from dataclasses import replace

import numpy as np

from paribus.evaluation.regions.spots import Spot
from paribus.live.subject import Query, Subject
from paribus.methods.weak_spots import WeakSpots
from paribus.result import About
from paribus.text import number

# The most worrying first.
VERDICT_LABELS = {
    "uncovered": "Unlike any real row",
    "overpredicts": "Tends to be too high",
    "underpredicts": "Tends to be too low",
    "noisy": "Large errors",
    "inconclusive": "Cannot tell",
    "fits": "Right on average",
}


def score(subject: Subject, prediction: float) -> str:
    return f"{prediction:.0%}" if subject.is_in_percent else number(prediction)


def heading(subject: Subject, query: Query) -> str:
    about = About.of(subject.context)
    if len(about.outputs) > 1 and not query.get("class"):
        return "Chance of the likeliest class"
    return about.quantity(query.position("class", len(about.outputs)))


def outcomes(subject: Subject, positions: np.ndarray) -> list[str]:
    outcome = subject.context.need_outcome("explore")
    if outcome.class_positions is None:
        return [number(value, 5) for value in outcome.values[positions, 0]]
    wording = subject.source.schema.wording
    return [wording.level(outcome.name, str(label)) for label in outcome.given[positions]]


def weak_spot(found: WeakSpots, spot: Spot) -> tuple[str, str]:
    return spot.rule.words(True), replace(found, spots=(spot,))._detail()
