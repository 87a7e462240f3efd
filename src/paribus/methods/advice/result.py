"""Advice as a table, as sentences, as a chart and as a page."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from paribus.attribution.reasons import Side
from paribus.data.feature import Feature
from paribus.data.libraries import Labels
from paribus.errors import InputError
from paribus.files import write_page
from paribus.methods.advice.request import Goal, has_order
from paribus.pages import render
from paribus.plots.advice import Arrows, advice_chart, padded_range
from paribus.quantity import Quantity
from paribus.result import Columns, Result
from paribus.stats.segments import FEWEST_SHOWN
from paribus.text import counted, listing

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

CAVEAT = (
    "This describes the model, not cause and effect: a change that moves the prediction need not "
    "change what really happens, and no decision is promised."
)

# In place of a verdict's own reason, which may tell of the neighbors' values and outcomes.
VERDICT_WORDS = {
    "fits": "The model is right on average for cases like this.",
    "overpredicts": "The model tends to predict too high for cases like this.",
    "underpredicts": "The model tends to predict too low for cases like this.",
    "noisy": "The model's errors are unusually large for cases like this.",
    "uncovered": "The data has few cases like this, so the model is untested here.",
    "inconclusive": "The data cannot settle whether the model is right for cases like this.",
}
_VERDICT_HEADINGS = {
    "fits": "the model is right on average there",
    "overpredicts": "the model predicts too high there",
    "underpredicts": "the model predicts too low there",
    "noisy": "the model's errors are large there",
    "uncovered": "the model is untested there",
    "inconclusive": "the data cannot confirm it",
}


def side_against(goal: Goal, prediction: float) -> Side:
    return "lower" if prediction < goal.low or goal.high == math.inf else "higher"


@dataclass(frozen=True)
class Reason:
    """`effect` is the contribution that `reasons` gives, with the sign of its direction."""

    feature: str
    value: str
    effect: float
    label: str  # the feature and its value, as the user has them worded
    worded: str
    text: str  # the column's `reason`, or nothing

    @classmethod
    def of(cls, feature: Feature, value: float, effect: float) -> Self:
        words = feature.label, feature.worded(value), feature.reason or ""
        return cls(feature.name, feature.text(value), effect, *words)


class DeferredReasons:
    """Shapley values can cost more than the search, so they wait until someone reads them."""

    def __init__(self, find: Callable[[], tuple[Reason, ...]]) -> None:
        self._find = find

    @cached_property
    def found(self) -> tuple[Reason, ...]:
        return self._find()

    def __getstate__(self) -> dict[str, Any]:
        return {"found": self.found}  # and not the model


@dataclass(frozen=True)
class Step:
    """One feature's change. The values are numbers, or the text of a category or date."""

    feature: str
    current: float | str | None  # None if missing
    suggested: float | str
    cost: float
    words: str  # such as "lower amount from 5951 to 4500"
    page_words: str  # the same, but for a value that would give someone away

    @classmethod
    def of(cls, feature: Feature, current: float, value: float, cost: float, n_rows: int) -> Self:
        """From coded values. `n_rows` of `data` have the new one."""
        shown = None if np.isnan(current) else _cell(feature, current)
        text = _text(feature, value)
        page_text = _blurred(feature, value) if 0 < n_rows < FEWEST_SHOWN else text
        words, page_words = (_instruction(feature, current, value, t) for t in (text, page_text))
        return cls(feature.name, shown, _cell(feature, value), cost, words, page_words)


@dataclass(frozen=True)
class Option:
    """A set of changes, the costliest first, and what the models predict once all are made."""

    steps: tuple[Step, ...]
    predictions: tuple[float, ...]  # the explainer's own model, then each of `compare_with`
    verdict: str | None = None  # local fidelity at the suggested row, if there is a `y`
    follows: tuple[str, ...] = ()  # such as "ltv becomes 0.6", for a column tied to a changed one
    doubts: tuple[str, ...] = ()  # where the second opinion disagrees, or no real row is alike

    @property
    def prediction(self) -> float:
        return self.predictions[0]

    @property
    def cost(self) -> float:
        return sum(step.cost for step in self.steps)

    @property
    def trust(self) -> str:
        """The verdict and any doubts, in words."""
        return " ".join([VERDICT_WORDS[self.verdict], *self.doubts]) if self.verdict else ""

    @property
    def words(self) -> str:
        words = listing((step.words for step in self.steps), len(self.steps))
        return f"{words} (so that {listing(self.follows)})" if self.follows else words


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Advice(Result):
    """The cheapest few sets of changes that bring one row's prediction to a goal.

    `table` has a line for each change of each option. Options are numbered from 1, cheapest
    first, and `prediction`, `cost` and `verdict` are those of the whole option.

    Attributes
    ----------
    rows
        The suggested rows, whole, one per option, in the same kind of table as `data`.
    options
        Each option's `steps`, `prediction`, `cost` and `verdict`.
    nearest_miss
        If no option was found, the changes that came closest; None if none helped.
    passed_over
        The easiest option that meets the goal by the model, but was dropped because the second
        opinion says that it would not; or None.
    reasons
        What counts against reaching the goal: the same as `Explainer.reasons` gives.
    predictions
        For the row as it is: by the explainer's own model, then by each of `compare_with`.
    """

    rows: Any
    options: tuple[Option, ...]
    nearest_miss: Option | None
    passed_over: Option | None
    deferred_reasons: DeferredReasons
    predictions: tuple[float, ...]
    models: tuple[str, ...]
    goal: Goal
    row_name: str
    max_changes: int
    varies_only_numbers: bool
    has_fragile_plans: bool
    unit: str | None  # of the prediction
    adverse: Side | None  # the side of a decision that people do not want, if it decides

    @property
    def prediction(self) -> float:
        """The prediction for the row as it is."""
        return self.predictions[0]

    @property
    def reasons(self) -> tuple[Reason, ...]:
        return self.deferred_reasons.found

    @property
    def side(self) -> Side:
        """The side of the prediction that counts against the goal."""
        return side_against(self.goal, self.prediction)

    @property
    def quantity(self) -> Quantity:
        return replace(Quantity.of(self.about, self.about.data_ids.schema), unit=self.unit)

    @property
    def goal_text(self) -> str:
        """Such as "at most 40%"."""
        low, high = self.goal.low, self.goal.high
        if high == math.inf:
            return f"at least {self.quantity.exact(low)}"
        if low > -math.inf:
            return f"between {self.quantity.exact(low)} and {self.quantity.exact(high)}"
        is_short_of_round = float(f"{high:.7g}") == math.nextafter(high, math.inf)
        return f"{'under' if is_short_of_round else 'at most'} {self.quantity.exact(high)}"

    def text(self, prediction: float) -> str:
        """A prediction, with enough digits that it is seen on its own side of the goal."""
        return self.quantity.text(prediction, self.goal.low, self.goal.high)

    @property
    def is_needed(self) -> bool:
        """False if the row meets the goal already."""
        return not self.goal.is_met(np.array(self.predictions))

    @property
    def summary(self) -> str:
        now = f"The {self.quantity.name} for {self.row_name} is {self.scores(self.predictions)}"
        if not self.is_needed:
            return f"{now}, which already meets the goal of {self.goal_text}. No change is needed."
        notes = [f"{now}, and the goal is {self.goal_text}.", self.finding]
        notes += self.options[0].doubts if self.options else ()
        if other := self.passed_over:
            notes += [f"By the model alone it would be enough to {other.words}.", other.doubts[0]]
        return " ".join(notes)

    @property
    def finding(self) -> str:
        """What the search found, in a sentence or two."""
        if not self.is_needed:
            return "The goal is already met, so no change is needed."
        if self.options:
            count, best = len(self.options), self.options[0]
            lead = "The one option found" if count == 1 else f"The easiest of {count} options"
            return f"{lead} is to {best.words}, which gives {self.scores(best.predictions)}."
        found = (
            f"No way to reach the goal was found with at most {counted(self.max_changes, 'change')}"
        )
        if self.has_fragile_plans:
            found += ", except on a narrow spike of the model or far from the data"
        if self.nearest_miss is None:
            return f"{found}. No allowed change comes nearer."
        miss = self.nearest_miss
        return (
            f"{found}. The nearest miss is to {miss.words}, "
            f"which gives {self.scores(miss.predictions)}."
        )

    @property
    def sentences(self) -> list[str]:
        """Each option in plain words, with its verdict."""
        return [
            f"{option.words[0].upper()}{option.words[1:]}. The {self.quantity.name} becomes "
            f"{self.scores(option.predictions)}." + f" {option.trust}".rstrip()
            for option in self.options
        ]

    def scores(self, predictions: tuple[float, ...]) -> str:
        """One prediction per model, as text: `0.52 (0.55 by forest)`."""
        own, *others = map(self.text, predictions)
        theirs = [f"{text} by {name}" for text, name in zip(others, self.models[1:], strict=True)]
        return f"{own} ({listing(theirs)})" if theirs else own

    def plot(self, *others: Self) -> "Figure":
        """An arrow for each option, from the prediction now to the prediction after it."""
        return _chart(self._together(others))

    def to_html(self) -> str:
        """The page that `save` writes."""
        return _page(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one printable, offline HTML page for the person concerned."""
        write_page(path, self.to_html())

    def __repr__(self) -> str:
        listed = [f"{k}. {sentence}" for k, sentence in enumerate(self.sentences, 1)]
        return "\n\n".join([self.summary, "\n".join(listed), CAVEAT] if listed else [self.summary])

    def _repr_html_(self) -> str:
        return render("advice_cell.html", advice=self, caveat=CAVEAT)

    def _check_comparable(self, other: Self) -> None:
        if other.goal != self.goal:
            raise InputError(
                f"Advice for different goals cannot share a chart: {self.goal}, and {other.goal}."
            )

    def _columns(self) -> Columns:
        steps = [step for option in self.options for step in option.steps]
        owners = np.repeat(np.arange(len(self.options)), [len(o.steps) for o in self.options])
        return {
            "option": owners + 1,
            "feature": Labels([step.feature for step in steps], np.arange(len(steps))),
            "current": self._cells([step.current for step in steps]),
            "suggested": self._cells([step.suggested for step in steps]),
            "prediction": np.array([option.prediction for option in self.options])[owners],
            "cost": np.array([option.cost for option in self.options])[owners],
            "verdict": Labels([option.verdict for option in self.options], owners),
        }

    def _cells(self, values: Sequence[float | str | None]) -> np.ndarray | Labels:
        """Numbers if nothing else may vary, and otherwise text, so that no column mixes types."""
        if self.varies_only_numbers:
            return np.array(values, dtype=float)
        texts = [_exact_text(value) if isinstance(value, float) else value for value in values]
        return Labels(texts, np.arange(len(texts)))


def _exact_text(value: float, grouping: str = "") -> str:
    """Every digit that the number has, so that to follow the words is to follow the advice."""
    return f"{value:{grouping}}".removesuffix(".0")


def _instruction(feature: Feature, current: float, value: float, after: str) -> str:
    if np.isnan(current):
        return f"supply {feature.label}, if it is {after}"
    is_worded = current in feature.words or value in feature.words
    is_amount = has_order(feature) and feature.kind != "date" and not is_worded
    verb = ("raise" if value > current else "lower") if is_amount else "change"
    before = _text(feature, current)
    is_plain = feature.kind == "number" and not feature.is_duration and not is_worded
    if is_plain and feature.text(current) != feature.text(value):
        before = feature.worded(current)
    return f"{verb} {feature.label} from {before} to {after}"


def _blurred(feature: Feature, value: float) -> str:
    """In place of a value that a few people have. A round number tells of nobody."""
    if feature.is_categorical:
        return "a rare value, which this page does not name"
    if feature.kind == "date":
        return f"a day in {feature.text(value)[:7]}"
    exact = float(feature.shortest(np.array(value)))
    near = round(exact, 2 - math.floor(math.log10(abs(exact) or 1)))
    return _text(feature, value) if near == exact else f"about {_text(feature, near)}"


def _cell(feature: Feature, value: float) -> float | str:
    return float(value) if feature.kind == "number" else feature.text(value)


def _text(feature: Feature, value: float) -> str:
    if feature.is_categorical or value in feature.words:
        return f"“{feature.worded(value)}”"
    if feature.kind != "number" or feature.is_duration:
        return feature.worded(value)
    shortest = float(feature.shortest(np.array(value)))
    return feature.worded(value, _exact_text(shortest, "," if abs(value) >= 10_000 else ""))


def _chart(results: Mapping[str, Advice]) -> "Figure":
    first = next(iter(results.values()))
    arrows = [
        one for label, advice in results.items() for one in _arrows(advice, label, len(results) > 1)
    ]
    subtitle = f"The circle is the prediction now, and the goal is shaded. {CAVEAT}"
    goal = first.goal.low, first.goal.high
    return advice_chart(arrows, goal, _headline(results), subtitle, first.quantity)


def _page(advice: Advice) -> str:
    def discreet(option: Option) -> Option:
        steps = tuple(replace(step, words=step.page_words) for step in option.steps)
        is_blurred = steps != option.steps  # then what follows would give the value back
        return replace(option, steps=steps, follows=() if is_blurred else option.follows)

    advice = replace(
        advice,
        options=tuple(map(discreet, advice.options)),
        nearest_miss=advice.nearest_miss and discreet(advice.nearest_miss),
        passed_over=None,
    )
    shown = [advice.nearest_miss] if advice.nearest_miss else advice.options
    goal = advice.goal
    left, right = padded_range(
        [goal.low, goal.high, advice.prediction, *(o.prediction for o in shown)]
    )

    def percent(value: float) -> float:
        return round(100 * (min(max(value, left), right) - left) / (right - left), 2)

    factors = [
        {
            "text": r.text,
            "setting": f"{r.label}: {r.worded}",
            "strength": r.effect / advice.reasons[0].effect,
        }
        for r in advice.reasons
    ]
    return render(
        "advice.html",
        title="Your result, and what would change it",
        decision=_decision(advice),
        factors=factors,
        advice=advice,
        shown=shown,
        percent=percent,
        caveat=CAVEAT,
    )


def _decision(advice: Advice) -> str:
    """Against the goal; and for or against the person, where the goal is the model's decision."""
    goal, quantity = advice.goal, advice.quantity
    meets = "does not meet" if advice.is_needed else "meets"
    limit = goal.high if advice.side == "higher" else goal.low
    stated = f"Your score {meets} the goal, which is {advice.goal_text}."
    if quantity.cutoff is not None and not math.isclose(limit, quantity.cutoff):
        return f"{stated} It is {quantity.side(advice.prediction)}."
    is_own_to_decide = advice.is_needed != goal.is_met(np.array(advice.predictions[:1]))
    if advice.adverse != advice.side or not is_own_to_decide:
        return stated
    if advice.is_needed:
        return f"The decision goes against you: your score needs to be {advice.goal_text}."
    return f"The decision is in your favour: your score is {advice.goal_text}, as it needs to be."


def _headline(results: Mapping[str, Advice]) -> str:
    first = next(iter(results.values()))
    aim = f"the {first.quantity.name} for {first.row_name}"
    if not any(advice.is_needed for advice in results.values()):
        return f"No change is needed: {aim} is already {first.goal_text}"
    count = sum(len(advice.options) for advice in results.values())
    if not count:
        return f"No way was found to make {aim} {first.goal_text}"
    return f"{counted(count, 'way')} to make {aim} {first.goal_text}"


def _arrows(advice: Advice, label: str, names_model: bool) -> Iterator[Arrows]:
    def arrows(heading: str, option: Option) -> Arrows:
        heading += f": {_VERDICT_HEADINGS[option.verdict]}" if option.verdict else ""
        return Arrows(
            f"{label}: {heading}" if names_model else heading,
            [*(step.words for step in option.steps), *option.follows] or ["no change"],
            [label, *advice.models[1:]],
            advice.predictions,
            option.predictions,
            [advice.text(prediction) for prediction in option.predictions],
        )

    for k, option in enumerate(advice.options, 1):
        yield arrows(f"Option {k}", option)
    if advice.nearest_miss:
        yield arrows("Nearest miss", advice.nearest_miss)
    elif not advice.options:
        yield arrows("As it is", Option((), advice.predictions))
