"""Each option as an arrow, from the prediction now to the prediction once it is followed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.plots.layout import cutoff_layers, figure, goal_layer
from paribus.plots.theme import FAINT, INK, Spec, by_model, panel_title, prediction_axis, tooltip
from paribus.quantity import Quantity
from paribus.text import shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_WIDTH = 540


@dataclass(frozen=True)
class Arrows:
    """One option, with an arrow for each model that it was tried on."""

    heading: str
    changes: Sequence[str]
    models: Sequence[str]
    starts: Sequence[float]
    ends: Sequence[float]
    texts: Sequence[str]  # the ends, as they are to be read


def advice_chart(
    options: Sequence[Arrows],
    goal: tuple[float, float],
    title: str,
    subtitle: str,
    quantity: Quantity,
) -> "Figure":
    """An open end of the goal is infinite."""
    domain = padded_range([*goal, *(x for o in options for x in (*o.starts, *o.ends))])
    color = by_model(list(dict.fromkeys(model for o in options for model in o.models)))
    views = []
    for option in options:
        x = prediction_axis(quantity, domain, 6)
        x["axis"] = x["axis"] | {"grid": False} if option is options[-1] else None
        has_cutoff = quantity.cutoff is not None and domain[0] < quantity.cutoff < domain[1]
        behind = [goal_layer(goal, "x", domain)]
        behind += cutoff_layers(quantity, "x", is_named=False) if has_cutoff else []
        for layer in behind:
            layer["encoding"]["x"] |= x
        height = 20 * len(option.models) + 6
        changes = [shortened(text, 95) for text in option.changes]
        heading = panel_title(shortened(option.heading, 80))
        views.append(
            {
                "title": heading | {"subtitle": changes, "subtitleColor": INK, "anchor": "start"},
                "width": _WIDTH,
                "height": height,
                "layer": [*behind, _arrows(option, height, x, color)],
            }
        )
    chart = figure(views, title, subtitle, width=_WIDTH)
    chart.spacing = 16
    return chart


def padded_range(values: Sequence[float]) -> list[float]:
    """The range of the finite values, with room for a label at each end."""
    finite = [value for value in values if np.isfinite(value)]
    margin = 0.2 * (max(finite) - min(finite) or abs(finite[0]) or 1)
    return [min(finite) - margin, max(finite) + margin]


def _arrows(option: Arrows, height: int, x: Spec, color: Spec) -> Spec:
    lines = pd.DataFrame(
        {"model": option.models, "now": option.starts, "after": option.ends, "text": option.texts}
    ).assign(top=lambda frame: height * (frame.index + 0.5) / len(frame))
    now, after = {"field": "now", **x}, {"field": "after", **x}
    is_up = "datum.after >= datum.now"
    return {
        "data": lines,
        "encoding": {
            "y": {"field": "top", "type": "quantitative", "scale": None},
            "tooltip": tooltip("model", "text", text="Prediction"),
        },
        "layer": [
            {
                "mark": {"type": "rule", "strokeWidth": 2},
                "encoding": {"x": now, "x2": {"field": "after"}, "color": color},
            },
            {
                "mark": {"type": "circle", "color": FAINT, "stroke": INK, "size": 60, "opacity": 1},
                "encoding": {"x": now},
            },
            {
                "transform": [{"filter": "datum.after != datum.now"}],
                "mark": {
                    "type": "point",
                    "filled": True,
                    "size": 110,
                    "opacity": 1,
                    "shape": {"expr": f"{is_up} ? 'triangle-right' : 'triangle-left'"},
                },
                "encoding": {"x": after, "color": color},
            },
            {
                "mark": {
                    "type": "text",
                    "color": INK,
                    "align": {"expr": f"{is_up} ? 'left' : 'right'"},
                    "dx": {"expr": f"{is_up} ? 9 : -9"},
                },
                "encoding": {"x": after, "text": {"field": "text"}},
            },
        ],
    }
