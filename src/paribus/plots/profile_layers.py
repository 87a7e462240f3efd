"""What is drawn inside one panel of profiles. `profiles` describes the tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from paribus.plots.theme import DOWN, FOLLOWS_POINTER, GREY, INK, UP, Spec, tooltip

_FAINT = 0.25


@dataclass(frozen=True)
class Panel:
    feature: str
    kind: str  # "number", "date" or "category"
    is_steps: bool = False
    rug: np.ndarray = field(default_factory=lambda: np.empty(0))
    level_shares: dict[str, float] = field(default_factory=dict)
    x_format: str | None = None
    note: str = ""


@dataclass(frozen=True)
class Look:
    """What the panels of one chart share."""

    quantity: str
    domain: list[float]
    color: Spec
    dash: Spec | None = None
    cutoff: float | None = None


def on_axis(values: Any, kind: str) -> Any:
    """A table's `value` as Vega wants it, which for a date is in milliseconds and not days."""
    return values * 86_400_000 if kind == "date" else values


def rug_layers(panel: Panel, height: int) -> list[Spec]:
    if not len(panel.rug):
        return []
    ticks = on_axis(panel.rug, panel.kind)
    return [
        {
            "data": pd.DataFrame({"x": ticks, "data at": panel.rug}),
            "mark": {"type": "tick", "orient": "vertical", "color": GREY, "size": 6},
            "encoding": {"y": {"value": height - 3}, "tooltip": tooltip(numbers=["data at"])},
        }
    ]


def line_layers(panel: Panel, lines: pd.DataFrame, look: Look) -> list[Spec]:
    is_category = panel.kind == "category"
    shape = {
        "interpolate": "step-after" if panel.is_steps else "linear",
        "invalid": "break-paths-show-domains",
    }
    joined = {"color": look.color, "detail": {"field": "line"}, "tooltip": tooltip("line")}
    joined |= {"strokeDash": look.dash} if look.dash else {}
    drawn = lines[["x", "prediction", "line", "series", "dash"]]
    behind, front = drawn[lines["is_backdrop"]], drawn[~lines["is_backdrop"]]
    is_near = lines["is_near"][~lines["is_backdrop"]]
    width = 2.5 if front["line"].nunique() <= 10 else 1.3

    def layer(data: pd.DataFrame, **mark: object) -> list[Spec]:
        return [{"data": data, "mark": mark, "encoding": joined}] if len(data) else []

    layers = layer(behind, type="line", strokeWidth=1, opacity=0.35, **shape)
    if is_category or front["x"].nunique() == 1:
        layers += layer(front, type="line", strokeWidth=1, opacity=_FAINT)
        dots = {"type": "circle", "size": 24 * width}
        joined = {key: value for key, value in joined.items() if key != "strokeDash"}
        return (
            layers
            + layer(front[~is_near], opacity=_FAINT, **dots)
            + layer(front[is_near], opacity=1, **dots)
        )
    if not is_near.all():
        layers += layer(front, type="line", strokeWidth=width, opacity=_FAINT, **shape)
    solid = front.assign(prediction=front["prediction"].where(is_near))
    return layers + layer(solid, type="line", strokeWidth=width, **shape)


def mark_layers(marks: pd.DataFrame, look: Look) -> list[Spec]:
    marks = marks.assign(residual=marks["outcome"] - marks["prediction"])
    data = marks[["x", "at", "line", "series", "prediction", "outcome", "residual", "is_backdrop"]]
    known = data.dropna(subset="outcome")
    tips = tooltip("line", "at", numbers=["prediction", "outcome", "residual"])
    sign = {"condition": {"test": "datum.residual > 0", "value": UP}, "value": DOWN}
    bars: list[Spec] = [
        {
            "data": known,
            "mark": {"type": "rule", "strokeWidth": 1.5, "opacity": 0.8},
            "encoding": {"y2": {"field": "outcome"}, "color": sign, "tooltip": tips},
        },
        {
            "data": known,
            "mark": {"type": "point", "shape": "diamond", "size": 36, "filled": True},
            "encoding": {
                "y": {"field": "outcome", "type": "quantitative"},
                "color": sign,
                "tooltip": tips,
            },
        },
    ]
    size = {"condition": {"test": "datum.is_backdrop", "value": 18}, "value": 80}
    dots = {
        "data": data,
        "mark": {"type": "circle", "opacity": 1, "stroke": INK, "strokeWidth": 1.5},
        "encoding": {
            "color": look.color,
            "size": size,
            "tooltip": tooltip("line", "at", numbers=["prediction"]),
        },
    }
    return [*(bars if len(known) else []), *([dots] if len(data) else [])]


def pointer_layers(lines: pd.DataFrame, key: object) -> list[Spec]:
    """A ring at the point nearest to the pointer, and its figures at the top of the panel.

    They are not in a tooltip, where Vega-Lite 6.4 shows the nearest point's text as "undefined".
    """
    data = lines.loc[~lines["is_backdrop"], ["x", "at", "line", "prediction"]]
    # Charts that are combined must not share a name.
    name = f"pointer_{key}_{pd.util.hash_pandas_object(data['prediction']).sum() % 10**9}"
    select = {"type": "point", "nearest": True, "on": "pointerover", "clear": "pointerout"}
    is_picked = {"param": name, "empty": False}
    figures = "format(datum.prediction, '.4~r') + ' at ' + datum.at"
    figures += " + ', ' + datum.line" if data["line"].nunique() > 1 else ""
    label = {"type": "text", "align": "left", "color": INK, "fontWeight": "bold", "limit": 230}
    return [
        {
            "description": FOLLOWS_POINTER,
            "data": data,
            "transform": [{"filter": is_picked}, {"calculate": figures, "as": "figures"}],
            "mark": label,
            "encoding": {"x": {"value": 6}, "y": {"value": 4}, "text": {"field": "figures"}},
        },
        {
            "description": FOLLOWS_POINTER,
            "data": data,
            "params": [{"name": name, "select": select}],
            "mark": {"type": "point", "color": INK, "size": 60, "aria": False},
            "encoding": {
                "opacity": {"condition": {**is_picked, "value": 1}, "value": 0},
                "tooltip": tooltip(numbers=["prediction"]),
            },
        },
    ]
