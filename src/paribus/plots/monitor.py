"""Shifts: their size and effect in one period, and their course over several."""

from typing import TYPE_CHECKING

import pandas as pd

from paribus.plots.layout import figure, guide
from paribus.plots.theme import (
    GREY,
    VERMILION,
    Spec,
    by_model,
    category,
    panel_title,
    quantity,
    tooltip,
)
from paribus.text import shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_STATES = {"domain": ["shifted", "not shifted"], "range": [VERMILION, GREY]}
_TIPS = tooltip("model", "period", "feature", "state", numbers=["psi", "effect"])


def monitor_chart(
    lines: pd.DataFrame, title: str, subtitle: str, predicted: str, min_psi: float, most: int
) -> "Figure":
    """`lines` is the result's table, with `is_prediction` and, for one period, `is_shown`."""
    lines = lines.assign(state=lines["is_shifted"].map({True: "shifted", False: "not shifted"}))
    features = lines[~lines["is_prediction"]]
    ranked = features.groupby("feature", sort=False)[["is_shifted", "psi"]].max()
    order = ranked.sort_values(["is_shifted", "psi"], ascending=False).index[:most].tolist()
    if len(ranked) > most:
        subtitle += f" The {most} features that moved most are shown, of {len(ranked):,}."
    features, has_periods = features[features["feature"].isin(order)], lines["period"].nunique() > 1
    shown = features[features["is_shown"]]
    when = f" in {shortened(shown['period'].iloc[0], 20)}" if has_periods else ""
    sizes = _bars(shown, order, "psi", "PSI", f"How far each feature moved{when}")
    sizes["layer"].append(guide("the least size that counts", x=min_psi))
    change = f"Change in the mean {shortened(predicted, 36)}"
    moved = _bars(shown, order, "effect", change, "What that did to the predictions")
    moved["layer"][0]["encoding"]["y"]["axis"] = None
    views = [{"hconcat": [sizes, moved], "spacing": 24}]
    if has_periods:
        own = features[features["model"] == features["model"].iloc[0]]
        views += [_calendar(own, order), _course(lines[lines["is_prediction"]], change)]
    chart = {"vconcat": views, "resolve": {"scale": {"color": "independent"}}}
    return figure([chart], title, subtitle, width=680)


def _colors(lines: pd.DataFrame) -> Spec:
    if lines["model"].nunique() > 1:
        return by_model(lines["model"].unique().tolist())
    return {"field": "state", "type": "nominal", "scale": _STATES, "legend": {"title": None}}


def _bars(lines: pd.DataFrame, order: list[str], field: str, axis: str, heading: str) -> Spec:
    models = lines["model"].unique().tolist()
    encoding: Spec = {
        "x": quantity(field, axis),
        "y": category("feature", order, width=28),
        "yOffset": {"field": "model", "scale": {"domain": models}},
        "color": _colors(lines),
        "tooltip": _TIPS,
    }
    encoding["x"]["axis"]["tickCount"] = 4
    return {
        "title": panel_title(heading),
        "width": 270,
        "height": len(order) * (10 + 10 * len(models)),
        "layer": [{"data": lines, "mark": "bar", "encoding": encoding}],
    }


def _period_axis(lines: pd.DataFrame) -> Spec:
    x = category("period", lines["period"].unique().tolist(), width=14)
    x["axis"] |= {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 6}
    return x


def _calendar(lines: pd.DataFrame, order: list[str]) -> Spec:
    size = {"field": "psi", "type": "quantitative", "legend": None}
    return {
        "title": panel_title("Each period: the larger the dot, the further the feature moved"),
        "data": lines,
        "width": 564,
        "height": 20 * len(order),
        "mark": {"type": "circle", "opacity": 1},
        "encoding": {
            "x": _period_axis(lines),
            "y": category("feature", order, width=28),
            "size": size | {"scale": {"domain": [0, 0.5], "range": [12, 260], "clamp": True}},
            "color": _colors(lines) | {"legend": None},
            "tooltip": _TIPS,
        },
    }


def _course(lines: pd.DataFrame, heading: str) -> Spec:
    models = lines["model"].unique().tolist()
    return {
        "title": panel_title(heading),
        "data": lines,
        "width": 564,
        "height": 110,
        "mark": "bar",
        "encoding": {
            "x": _period_axis(lines),
            "xOffset": {"field": "model", "scale": {"domain": models}},
            "y": quantity("effect"),
            "color": _colors(lines) | {"legend": None},
            "tooltip": _TIPS,
        },
    }
