"""Each option as an arrow, from the prediction now to the prediction once it is followed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.plots.layout import figure
from paribus.plots.theme import FAINT, GREEN, INK, Spec, by_model, panel_title, tooltip
from paribus.text import shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_WIDTH = 360
_LINE_HEIGHT = 15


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
    options: Sequence[Arrows], goal: tuple[float, float], title: str, subtitle: str, quantity: str
) -> "Figure":
    """An open end of the goal is infinite."""
    domain = padded_range([*goal, *(x for o in options for x in (*o.starts, *o.ends))])
    band = pd.DataFrame([np.clip(goal, domain[0], domain[1])], columns=["low", "high"]).assign(
        zone="goal"
    )
    color = by_model(list(dict.fromkeys(model for o in options for model in o.models)))
    views = []
    for option in options:
        axis = {"title": quantity, "tickCount": 6, "grid": False} if option is options[-1] else None
        scale = {"domain": domain, "nice": False, "zero": False}
        x = {"type": "quantitative", "scale": scale, "axis": axis}
        views.append(_view(option, band, x, color))
    chart = figure(views, title, subtitle, width=640)
    chart.spacing = 10
    return chart


def padded_range(values: Sequence[float]) -> list[float]:
    """The range of the finite values, with room for a label at each end."""
    finite = [value for value in values if np.isfinite(value)]
    margin = 0.2 * (max(finite) - min(finite) or abs(finite[0]) or 1)
    return [min(finite) - margin, max(finite) + margin]


def _view(option: Arrows, band: pd.DataFrame, x: Spec, color: Spec) -> Spec:
    height = max(_LINE_HEIGHT * len(option.changes), 20 * len(option.models)) + 10
    changes = pd.DataFrame(
        {"change": option.changes, "label": [shortened(text, 70) for text in option.changes]}
    ).assign(top=lambda frame: height / 2 + _LINE_HEIGHT * (frame.index - (len(frame) - 1) / 2))
    return {
        "title": panel_title(shortened(option.heading, 60)),
        "width": _WIDTH,
        "height": height,
        "layer": [
            {
                "data": band,
                "mark": {"type": "rect", "color": GREEN, "opacity": 0.14},
                "encoding": {
                    "x": {"field": "low", **x},
                    "x2": {"field": "high"},
                    "tooltip": tooltip("zone"),
                },
            },
            {
                "data": changes,
                "mark": {"type": "text", "align": "right", "x": -12, "color": INK, "fontSize": 12},
                "encoding": {
                    "y": {"field": "top", "type": "quantitative", "scale": None},
                    "text": {"field": "label"},
                    "tooltip": tooltip("change"),
                },
            },
            _arrows(option, height, x, color),
        ],
    }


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
            "tooltip": tooltip("model", numbers=["now", "after"]),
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
