"""Each weak spot's rule, beside its bias and its error ratio."""

from typing import TYPE_CHECKING

import pandas as pd

from paribus.plots.layout import figure, guide
from paribus.plots.theme import GREY, by_model, category, quantity, tooltip
from paribus.text import shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_LINE_WIDTH = 56


def weak_spots_chart(
    spots: pd.DataFrame, models: list[str], bias_title: str, title: str, subtitle: str
) -> "Figure":
    """`spots` is the result's table, with a `note` to print under each rule."""
    if spots.empty:
        words = {"type": "text", "text": "No region to show", "color": GREY, "fontSize": 13}
        blank = {"data": pd.DataFrame({"n": [0]}), "width": 540, "height": 40, "mark": words}
        return figure([blank], title, subtitle)
    lines = [
        [*wrapped(rule), note] for rule, note in zip(spots["rule"], spots["note"], strict=True)
    ]
    spots = spots.assign(label=["\n".join(label) for label in lines])
    y = category("label", spots["label"].tolist())
    y["axis"] |= {"labelExpr": "split(datum.label, '\\n')", "labelLimit": 340, "ticks": False}
    y["axis"] |= {"labelBaseline": "bottom", "labelPadding": 8, "domain": False}
    numbers = ["n_rows", "bias", "bias_low", "bias_high", "error_ratio"]
    shared = {
        "color": by_model(models),
        "tooltip": tooltip(
            "model",
            "rule",
            numbers=numbers,
            rule="Where",
            error_ratio="Errors, against the usual size",
        ),
    }
    dot = {"type": "circle", "size": 80, "opacity": 1}
    interval = {"y": y, "x": quantity("bias_low", bias_title), "x2": {"field": "bias_high"}}
    bias = [
        {"mark": {"type": "rule", "strokeWidth": 2}, "encoding": shared | interval},
        {"mark": dot, "encoding": shared | {"y": y, "x": quantity("bias", bias_title)}},
    ]
    ratio = {
        "y": y | {"axis": None},
        "x": quantity("error_ratio", "Errors, against the usual size"),
    }
    ratio["x"]["axis"] |= {"tickCount": 3, "labelExpr": "datum.label + '×'"}
    size = {"data": spots, "height": {"step": 14 + 15 * max(map(len, lines))}}
    errors = [{"mark": dot, "encoding": shared | ratio}, guide("Errors of the expected size", x=1)]
    panels = [
        size | {"width": 300, "layer": [*bias, guide("No bias", x=0)]},
        size | {"width": 160, "layer": errors},
    ]
    return figure([{"hconcat": panels}], title, subtitle, width=680)


def wrapped(rule: str) -> list[str]:
    """Lines that break between conditions."""
    first, *rest = rule.split(" and ")
    lines = [first]
    for condition in rest:
        if len(joined := f"{lines[-1]} and {condition}") <= _LINE_WIDTH:
            lines[-1] = joined
        else:
            lines.append(f"and {condition}")
    return [shortened(line, _LINE_WIDTH) for line in lines]
