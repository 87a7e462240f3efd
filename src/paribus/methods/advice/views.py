"""What goes on the chart and on the page."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from paribus.methods.advice.options import Option
from paribus.methods.advice.result import CAVEAT, VERDICT_WORDS, Advice
from paribus.pages import render
from paribus.plots.advice import Arrows, advice_chart, padded_range
from paribus.text import counted, number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


def chart(results: Mapping[str, Advice]) -> "Figure":
    first = next(iter(results.values()))
    arrows = [
        one for label, advice in results.items() for one in _arrows(advice, label, len(results) > 1)
    ]
    subtitle = f"The circle is the prediction now, and the goal is shaded. {CAVEAT}"
    goal = first.goal.low, first.goal.high
    return advice_chart(arrows, goal, _headline(results), subtitle, first.about.quantity())


def page(advice: Advice) -> str:
    shown = [advice.nearest_miss] if advice.nearest_miss else advice.options
    goal = advice.goal
    left, right = padded_range(
        [goal.low, goal.high, advice.prediction, *(o.prediction for o in shown)]
    )

    def percent(value: float) -> float:
        return round(100 * (min(max(value, left), right) - left) / (right - left), 2)

    return render(
        "advice.html",
        title="Your score, and what would change it",
        advice=advice,
        shown=shown,
        percent=percent,
        verdict_words=VERDICT_WORDS,
        caveat=CAVEAT,
    )


def _headline(results: Mapping[str, Advice]) -> str:
    first = next(iter(results.values()))
    aim = f"the {first.about.quantity()} for {first.row_name}"
    if not any(advice.is_needed for advice in results.values()):
        return f"No change is needed: {aim} is already {first.goal}"
    count = sum(len(advice.options) for advice in results.values())
    if not count:
        return f"No way was found to make {aim} {first.goal}"
    return f"{counted(count, 'way')} to make {aim} {first.goal}"


def _arrows(advice: Advice, label: str, names_model: bool) -> Iterator[Arrows]:
    def arrows(heading: str, option: Option) -> Arrows:
        notes = [f"cost {number(option.cost, 2)}"] if option.steps else []
        notes += [f"verdict: {option.verdict}"] if option.verdict else []
        heading += f" ({', '.join(notes)})" if notes else ""
        return Arrows(
            f"{label}: {heading}" if names_model else heading,
            [step.words for step in option.steps] or ["no change"],
            [label, *advice.models[1:]],
            advice.predictions,
            option.predictions,
            [advice.goal.text(prediction) for prediction in option.predictions],
        )

    for k, option in enumerate(advice.options, 1):
        yield arrows(f"Option {k}", option)
    if advice.nearest_miss:
        yield arrows("Nearest miss", advice.nearest_miss)
    elif not advice.options:
        yield arrows("As it is", Option((), advice.predictions))
