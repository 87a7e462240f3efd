"""One row's story in plain words: the decision, whether to trust it, why, and what would help."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import narwhals
import numpy as np

from paribus.attribution.reasons import AdverseReasons, Side, adverse_reasons
from paribus.context import Context
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.evaluation.estimates import Estimates
from paribus.evaluation.evaluation import Evaluation
from paribus.methods.advice import Advice
from paribus.methods.fidelity import LocalFidelity, local_fidelity
from paribus.methods.prediction_interval import predict_interval
from paribus.quantity import Quantity
from paribus.report.classes import for_class
from paribus.report.page import Factor
from paribus.result import About
from paribus.text import listing

_MOST_IN_FAVOUR, _MOST_NAMED = 3, 3
_OWN_ERROR = "The error is this prediction's own: on average, similar rows do not share it."
_TRUST = {
    "fits": "Yes: the model is right on average for rows like this one.",
    "overpredicts": "No: this prediction is too high.",
    "underpredicts": "No: this prediction is too low.",
    "noisy": "With care: the model's errors are unusually large for rows like this one.",
    "uncovered": "No one can tell: the data has too few rows like this one.",
    "inconclusive": (
        "Not certain: the data neither confirms this prediction nor shows it wrong. "
        "Look closer if the case is near the line."
    ),
}


@dataclass(frozen=True, eq=False)
class Trust:
    answer: str  # yes or no, in a sentence
    verdict: str | None = None  # its name, as in `local_fidelity`
    estimate: str = ""  # the second opinion and, for a numeric outcome, where it is likely to fall
    evidence: str = ""  # what the model expected of similar rows, and what came of them
    caveat: str = ""  # why the data may flatter the model
    fidelity: LocalFidelity | None = None

    @property
    def sentence(self) -> str:
        return " ".join(filter(None, [self.answer, self.estimate, self.caveat]))


@dataclass(frozen=True, eq=False)
class RowStory:
    """It speaks of one class, and `context` is the explainer's for that class alone."""

    context: Context
    quantity: Quantity
    prediction: float
    score: str  # the prediction as it is to be read, such as "73%"
    decision: str  # a sentence or two, with the score, the cut-off and the average
    trust: Trust
    raises: tuple[Factor, ...]  # those of the adverse side are the ones that `reasons` gives
    lowers: tuple[Factor, ...]
    why: str  # the first few of them, in a sentence
    found: AdverseReasons
    advice: str  # the goal and the easiest option, or nothing if no advice was given
    options: tuple[str, ...]


def row_story(context: Context, row: Table, advice: Advice | None = None) -> RowStory:
    """Of many classes, it is about that of the advice, or else the likeliest."""
    if context.model.n_outputs > 1:
        likeliest = context.model.outputs[int(context.predict(row)[0].argmax())]
        context = for_class(context, advice.about.outputs[0] if advice else likeliest)
    quantity, prediction = quantity_of(context), float(context.predict(row)[0, 0])
    found = adverse_reasons(context, row, adverse=advice.side if advice else None)
    factors = _factors(found, row)
    mean = float(context.mean_prediction()[0])
    average = f" The average is {quantity.text(mean)}."
    return RowStory(
        context=context,
        quantity=quantity,
        prediction=prediction,
        score=quantity.text(prediction),
        decision=decision(context, row) + average * (context.model.predicts != "label"),
        trust=trust(context, row),
        raises=factors["higher"],
        lowers=factors["lower"],
        why=_why(factors, "higher" if prediction >= mean else "lower"),
        found=found,
        advice=f"The goal is {advice.goal_text}. {advice.finding}" if advice else "",
        options=tuple(advice.sentences) if advice else (),
    )


def quantity_of(context: Context) -> Quantity:
    """With the cut-off that decides, even where that is only the default."""
    return Quantity.of(replace(About.of(context), cutoff=context.cutoff), context.data.schema)


def decision(context: Context, row: Table) -> str:
    """For a context with one output."""
    about, quantity, prediction = (
        About.of(context),
        quantity_of(context),
        context.predict(row)[0, 0],
    )
    side = quantity.side(prediction)
    stated = f"The {quantity.name} is {quantity.text(prediction)}{side and ', '}{side}"
    if not context.model.is_classifier or not (evaluation := Evaluation.of(context)).can_decide:
        return f"{stated}."
    position = int(evaluation.decide(row)[0])
    level = about.wording.level(about.outcome or "y", str(context.model.classes[position]))
    decided = (
        f"{about.wording.label(about.outcome)} = {level}" if about.outcome else f"class {level}"
    )
    if about.predicts == "label":
        return f"The model decides: {decided}."
    is_flagged = position == context.model.picked[0]
    if quantity.cutoff is not None and is_flagged != (prediction >= quantity.cutoff):
        return f"{stated}. But by its own rule the model decides: {decided}."
    return f"{stated}, {'so' if side else 'and'} the model decides: {decided}."


def trust(context: Context, row: Table) -> Trust:
    """For a context with one output."""
    if context.outcome is None:
        return Trust("Unknown: no true outcomes were given, so the model's errors cannot be seen.")
    if context.model.predicts == "score":
        return Trust("The model's score only ranks rows, so it cannot be too high or too low.")
    fidelity = local_fidelity(context, row)
    line: dict[str, Any] = narwhals.from_native(fidelity.table).rows(named=True)[0]
    verdict, caveat = line["verdict"], Evaluation.of(context).caveats.for_verdicts()
    if verdict == "uncovered" or not Evaluation.of(context).claims_a_level:
        return Trust(_TRUST[verdict], verdict, evidence=line["reason"], fidelity=fidelity)
    estimate = f"{_estimate(context, line)} {_interval(context, row)}".strip()
    is_own_error = line["bias"] * {"underpredicts": 1, "overpredicts": -1}.get(verdict, 0) < 0
    evidence = _OWN_ERROR if is_own_error else fidelity.evidence
    return Trust(_TRUST[verdict], verdict, estimate, evidence, caveat, fidelity)


def _estimate(context: Context, line: dict[str, Any]) -> str:
    if not Estimates.of(context).is_helpful:
        return ""
    quantity = quantity_of(context)
    if (text := quantity.text(line["estimate"])) == quantity.text(line["prediction"]):
        return "What really happened to other rows suggests the same figure."
    side = quantity.side(line["estimate"])
    crosses = side != quantity.side(line["prediction"])
    return f"What really happened to other rows suggests {text}{f', {side}' * crosses}."


def _interval(context: Context, row: Table) -> str:
    with suppress(InputError):  # there is none for classes, a quantile, or too few rows
        result = predict_interval(context, row, coverage=0.9)
        low, high = replace(quantity_of(context), cutoff=None).texts(result.figures[0, 2:].tolist())
        exposure = ", at an exposure of 1" * result.is_at_unit_exposure
        return f"Of 10 rows like this one, 9 come to between {low} and {high}{exposure}."
    return ""


def _factors(found: AdverseReasons, row: Table) -> dict[Side, tuple[Factor, ...]]:
    """The adverse reasons, and then the features that pull most the other way."""
    against, schema = found.of_row(0), row.schema
    favours = found.shapley.contributions[0, 0] * (-1 if found.adverse == "higher" else 1)
    given = {reason.text for reason in against}
    totals: dict[str, tuple[int, float]] = {}
    for j in np.argsort(-favours, kind="stable").tolist():  # features that share a reason add up
        leader, total = totals.get(text := schema[j].reason or schema[j].label, (j, 0.0))
        totals[text] = leader, total + favours[j]
    sizes = {
        found.adverse: [(reason.feature, reason.contribution) for reason in against],
        "lower" if found.adverse == "higher" else "higher": sorted(
            (pair for text, pair in totals.items() if text not in given),
            key=lambda pair: -pair[1],
        )[:_MOST_IN_FAVOUR],
    }
    largest = max((size for pairs in sizes.values() for _, size in pairs), default=0)

    def factor(j: int, size: float) -> Factor:
        setting = f"{schema[j].label}: {schema[j].worded(row.values[0, j])}"
        return Factor(schema[j].reason or "", setting, schema[j].name, float(size / largest))

    floors = {side: 0 if side == found.adverse else 0.05 * abs(largest) + 1e-12 for side in sizes}
    return {
        side: tuple(factor(j, size) for j, size in sizes[side] if size > floors[side])
        for side in ("higher", "lower")
    }


def _why(factors: dict[Side, tuple[Factor, ...]], side: Side) -> str:
    """First the side on which the prediction lies from the average; the other if it is strong."""
    parts = []
    for own in sorted(factors, key=lambda other: other != side):
        floor = 0.05 if own == side else 0.5
        named = [
            f"“{factor.text.rstrip('.')}” ({factor.setting})"
            if factor.text
            else "{} ({})".format(*factor.setting.split(": ", 1))
            for factor in factors[own][:_MOST_NAMED]
            if factor.strength >= floor
        ]
        if named:
            parts.append(f"{'raised' if own == 'higher' else 'lowered'} most by {listing(named)}")
    return (
        f"It is {', and '.join(parts)}." if parts else "No feature sets it apart from the average."
    )
