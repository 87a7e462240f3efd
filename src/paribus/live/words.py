"""The explorer's short labels. Its sentences are those of the results and the reports."""

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.regions.spots import Spot
from paribus.live.subject import MODEL_IN_USE, Subject
from paribus.report.conclusions import flaw
from paribus.report.story import decision, quantity_of
from paribus.result import About
from paribus.text import counted, listing

# The most worrying first.
VERDICT_LABELS = {
    "uncovered": "Unlike any real row",
    "overpredicts": "Tends to be too high",
    "underpredicts": "Tends to be too low",
    "noisy": "Large errors",
    "inconclusive": "Not certain",
    "fits": "Right on average",
}


def class_names(context: Context) -> list[str]:
    about = About.of(context)
    return [about.wording.level(about.outcome or "y", str(c)) for c in context.model.classes]


def decisions(context: Context, rows: Table, predictions: np.ndarray) -> list[str]:
    """Such as "default = yes", or a number's side of the cut-off. Empty if nothing is decided."""
    if not (context.model.is_classifier and Evaluation.of(_deciding(context)).can_decide):
        return [*map(quantity_of(context).side, predictions)]
    about, names = About.of(context), class_names(context)
    lead = f"{about.wording.label(about.outcome)} =" if about.outcome else "class"
    with MODEL_IN_USE:
        return [f"{lead} {names[k]}" for k in Evaluation.of(_deciding(context)).decide(rows)]


def decision_sentence(context: Context, row: Table) -> str:
    with MODEL_IN_USE:
        return decision(_deciding(context) if context.model.is_classifier else context, row)


def _deciding(context: Context) -> Context:
    """An evaluation first predicts all its rows, or refits, and a decision needs neither."""
    return context.remember("deciding", lambda: context.sampled(1))


def changes(both: Table, changed: list[int]) -> str:
    """Such as "You changed age from 30 to 40."."""
    parts = [
        "{} from {} to {}".format(
            both.schema[j].label, *map(both.schema[j].worded, both.values[:, j])
        )
        for j in changed
    ]
    return f"You changed {listing(parts, 3)}." if parts else ""


def weak_spot(spot: Spot, context: Context) -> tuple[str, str]:
    """Its rule, and what is wrong there."""
    wrong = flaw(spot, About.of(context), quantity_of(context))
    tested = f", judged by {spot.n_tested:,} of them" * (spot.n_tested < spot.n_rows)
    return spot.rule.words(
        True
    ), f"The model on these {counted(spot.n_rows, 'row')}{tested}: {wrong}."


def outcomes(subject: Subject, positions: np.ndarray) -> list[str]:
    context = subject.context
    outcome = context.need_outcome("explore")
    if outcome.class_positions is None:  # on the prediction's scale, which may be a rate
        exposures = 1 if context.exposure is None else context.exposure[positions]
        with np.errstate(all="ignore"):
            return quantity_of(context).column((outcome.values[positions, 0] / exposures).tolist())
    wording = subject.source.schema.wording
    return [wording.level(outcome.name, str(label)) for label in outcome.given[positions]]
