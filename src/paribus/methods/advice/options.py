"""One piece of advice, in the user's own names and values."""

from dataclasses import dataclass

import numpy as np

from paribus.data.feature import Feature
from paribus.methods.advice.limits import has_order
from paribus.methods.advice.moves import Moves
from paribus.text import listing


@dataclass(frozen=True)
class Step:
    """One feature's change. The values are numbers, or the text of a category or date."""

    feature: str
    current: float | str | None  # None if missing
    suggested: float | str
    cost: float
    words: str  # such as "lower amount from 5951 to 4500"


@dataclass(frozen=True)
class Option:
    """A set of changes, the costliest first, and what the models predict once all are made."""

    steps: tuple[Step, ...]
    predictions: tuple[float, ...]  # the explainer's own model, then each of `compare_with`
    verdict: str | None = None  # local fidelity at the suggested row, if there is a `y`

    @property
    def prediction(self) -> float:
        return self.predictions[0]

    @property
    def cost(self) -> float:
        return sum(step.cost for step in self.steps)

    @property
    def words(self) -> str:
        return listing((step.words for step in self.steps), len(self.steps))


def option_of(
    moves: Moves, plan: np.ndarray, predictions: np.ndarray, verdict: str | None = None
) -> Option:
    numbers = sorted(plan[plan > 0], key=lambda number: (-moves.effort[number], number))
    steps = tuple(_step(moves, number) for number in numbers)
    return Option(steps, tuple(predictions.tolist()), verdict)


def exact_text(value: float, grouping: str = "") -> str:
    """Every digit that the number has, so that to follow the words is to follow the advice."""
    return f"{value:{grouping}}".removesuffix(".0")


def _step(moves: Moves, number: int) -> Step:
    lever, value = moves.levers[moves.lever[number]], moves.value[number]
    feature, current = lever.feature, lever.current
    if np.isnan(current):
        words = f"supply {feature.name}, if it is {_text(feature, value)}"
    else:
        is_amount = has_order(feature) and feature.kind != "date"
        verb = ("raise" if value > current else "lower") if is_amount else "change"
        before, after = _text(feature, current), _text(feature, value)
        is_plain = feature.kind == "number" and not feature.is_duration
        if is_plain and feature.text(current) != feature.text(value):
            before = feature.text(current)
        words = f"{verb} {feature.name} from {before} to {after}"
    shown = None if np.isnan(current) else _cell(feature, current)
    return Step(feature.name, shown, _cell(feature, value), float(moves.cost[number]), words)


def _cell(feature: Feature, value: float) -> float | str:
    return float(value) if feature.kind == "number" else feature.text(value)


def _text(feature: Feature, value: float) -> str:
    if feature.kind != "number" or feature.is_duration:
        return f"“{feature.text(value)}”" if feature.is_categorical else feature.text(value)
    shortest = float(feature.shortest(np.array(value)))
    return exact_text(shortest, "," if abs(value) >= 10_000 else "")
