"""Adverse reasons: the features that count against a row, by Shapley value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from paribus.attribution.shapley import LINEAR_TERMS, ShapleyValues, shapley_values
from paribus.context import Context
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.interface import Job
from paribus.errors import InputError, check_choice, check_count
from paribus.text import listing

Side = Literal["higher", "lower"]

# Classes that nobody is refused for. An outcome so named makes its "yes" one of them.
_FAVOURABLE = {
    "good", "good credit", "good loan", "good risk", "creditworthy", "approve", "approved",
    "approval", "accept", "accepted", "granted", "admitted", "eligible", "hired", "paid",
    "repaid", "fully paid", "paid off", "no default", "non default",
}  # fmt: skip
_UNFAVOURABLE = {
    "bad", "bad credit", "bad loan", "bad risk", "default", "defaulted", "defaults", "delinquent",
    "charged off", "fraud", "churn", "churned", "declined", "denied", "deny", "refused", "rejected",
}  # fmt: skip
_YES, _NO = {"1", "1 0", "true", "yes", "y"}, {"0", "0 0", "false", "no", "n"}
_ROUNDING = 1e-9  # of all that moves a row
_SURELY = 2  # standard errors, where the values are sampled


class Reason(NamedTuple):
    text: str  # the column's `reason`, or else its label
    feature: int  # of the features that share the text, the one that counts most
    contribution: float  # how far it moves the prediction to the adverse side: above zero


@dataclass(frozen=True, eq=False)
class AdverseReasons:
    """The first three arrays are `(rows, ranks)`. A row with fewer reasons ends in -1 and 0."""

    codes: np.ndarray  # positions in `texts`
    features: np.ndarray
    contributions: np.ndarray
    texts: tuple[str, ...]
    withheld: dict[int, np.ndarray]  # for each excluded feature, whose reason it would have been
    adverse: Side
    scale: str
    shapley: ShapleyValues

    def of_row(self, row: int) -> list[Reason]:
        """The strongest first."""
        lines = zip(self.codes[row], self.features[row], self.contributions[row], strict=True)
        return [Reason(self.texts[code], int(j), float(by)) for code, j, by in lines if code >= 0]


def adverse_reasons(
    context: Context,
    rows: Table,
    *,
    n_reasons: int = 4,
    exclude: Sequence[int] = (),
    background: object = None,
    adverse: Side | None = None,
    scale: str | None = None,
) -> AdverseReasons:
    """Up to `n_reasons` for each row. `adverse` is the side of the prediction that is unwanted."""
    check_count("n_reasons", n_reasons)
    if context.model.n_outputs > 1:
        raise InputError(
            "Reasons are for one unwanted class, and the model has the classes "
            f"{listing(map(repr, context.model.outputs))}. Pass target_class to the Explainer."
        )
    adverse = adverse_side(context) if adverse is None else adverse
    check_choice("adverse", adverse, ("higher", "lower"))
    scale = additive_scale(context) if scale is None else scale
    shapley = shapley_values(context, rows, background=background, scale=scale, random_state=0)
    amounts = shapley.contributions[:, 0] * (1 if adverse == "higher" else -1)
    errors = np.zeros_like(amounts) if shapley.errors is None else shapley.errors[:, 0]
    floors = _SURELY * errors + _ROUNDING * abs(amounts).sum(axis=1, keepdims=True)

    texts, owners = _shared_texts(rows.schema)
    codes, features, contributions = _ranked(amounts, floors, owners, n_reasons)
    withheld = {
        j: (codes == owners[j]).any(axis=1) & (amounts[:, j] > floors[:, j]) for j in exclude
    }
    if withheld:
        amounts[:, list(exclude)] = floors[:, list(exclude)] = 0
        codes, features, contributions = _ranked(amounts, floors, owners, n_reasons)
    return AdverseReasons(codes, features, contributions, texts, withheld, adverse, scale, shapley)


def adverse_side(context: Context) -> Side:
    """By the names of the classes or else, of two, the second is the unwanted one."""
    model = context.model
    is_first_of_two = len(model.classes) == 2 and model.picked == (0,)
    return named_adverse_side(context) or ("lower" if is_first_of_two else "higher")


def named_adverse_side(context: Context) -> Side | None:
    """None unless a name shows which class people hope for."""
    model, wording = context.model, context.data.schema.wording
    if not model.is_classifier:
        return None
    outcome = context.outcome.name if context.outcome else "y"

    def welcome(*words: str) -> int:
        plain = set(map(_plain, words))
        return bool(plain & _FAVOURABLE) - bool(plain & _UNFAVOURABLE)

    def of_class(level: str) -> int:
        spellings = {_plain(level), _plain(wording.level(outcome, level))}
        answer = bool(spellings & _YES) - bool(spellings & _NO)
        return welcome(*spellings) or answer * welcome(outcome, wording.label(outcome))

    sign = of_class(model.outputs[0])
    if not sign and len(model.classes) == 2:
        sign = -of_class(str(model.classes[1 - model.picked[0]]))
    return None if not sign else "lower" if sign > 0 else "higher"


def additive_scale(context: Context) -> str:
    """The scale on which the model's leaves or terms add up, where the values are exact.

    It is read from the model, so that the choice of engine cannot change a reason.
    """

    def find() -> str:
        engines, row = replace(context.engines, preference="auto"), context.data.values[:1]
        if context.engines.preference != "generic":
            engines = context.engines  # which has read the trees already
        scales = ["response"]
        if context.model.predicts == "probability":
            scales.append("logit")
        elif (
            not context.model.is_classifier
            and context.predict(context.data.take(slice(1)))[0, 0] > 0
        ):
            scales.append("log")
        job = Job(2, needs_trees=True) if engines.has_trees else LINEAR_TERMS
        for scale in scales:
            engine = engines.choose(job, context.data.schema, scale)
            if engine.shapley(row, row, np.ones(1)) is not None:
                return scale
        return "response"

    return context.remember("additive scale", find)


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower())).removeprefix("is ")


def _shared_texts(schema: Schema) -> tuple[tuple[str, ...], np.ndarray]:
    """The distinct reasons, and each feature's position among them."""
    own = [feature.reason or feature.label for feature in schema]
    codes = {text: code for code, text in enumerate(dict.fromkeys(own))}
    return tuple(codes), np.array([codes[text] for text in own])


def _ranked(
    amounts: np.ndarray, floors: np.ndarray, owners: np.ndarray, n_reasons: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Codes, leading features and contributions. Features that share a text are summed first."""
    shape = (len(amounts), owners.max() + 1)
    totals, leaders = np.empty(shape), np.empty(shape, int)
    for code in range(shape[1]):
        members = np.flatnonzero(owners == code)
        total = amounts[:, members].sum(axis=1)
        totals[:, code] = np.where(total > np.linalg.norm(floors[:, members], axis=1), total, 0)
        leaders[:, code] = members[amounts[:, members].argmax(axis=1)]
    codes = np.argsort(-totals, axis=1, kind="stable")[:, :n_reasons]
    totals, leaders = (np.take_along_axis(part, codes, axis=1) for part in (totals, leaders))
    return np.where(totals > 0, codes, -1), np.where(totals > 0, leaders, -1), totals
