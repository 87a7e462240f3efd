"""Views with their guide lines and headings, as one chart. Only here is Altair loaded."""

import hashlib
import json
import textwrap
from typing import TYPE_CHECKING, Any

import pandas as pd

from paribus.plots.theme import GREEN, GREY, QUIET, Spec
from paribus.quantity import Quantity
from paribus.text import shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


def figure(parts: list[Spec], title: str, subtitle: str = "", width: int = 600) -> "Figure":
    """Stack Vega-Lite views under a title, which is wrapped to about `width` pixels.

    Wherever a view has `"data": frame`, the frame is stored once and referred to by name. Keep its
    column names fixed, and users' text in its cells.
    """
    from paribus.plots.figure import Figure

    datasets: dict[str, Any] = {}
    chart = Figure(_hoisted(parts, datasets, {}), datasets=datasets)
    chart.title = {"text": textwrap.wrap(title, width // 8)}
    if subtitle:
        chart.title["subtitle"] = textwrap.wrap(subtitle, int(width / 5.7), break_on_hyphens=False)
    return chart


def _hoisted(node: Any, datasets: dict[str, Any], names: dict[int, str]) -> Any:
    if isinstance(node, pd.DataFrame):
        if id(node) not in names:
            records = node.to_json(orient="records", double_precision=15)
            names[id(node)] = f"data-{hashlib.sha256(records.encode()).hexdigest()[:12]}"
            datasets[names[id(node)]] = json.loads(records)
        return {"name": names[id(node)]}
    if isinstance(node, dict):
        return {key: _hoisted(value, datasets, names) for key, value in node.items()}
    if isinstance(node, list):
        return [_hoisted(value, datasets, names) for value in node]
    return node


def guide(meaning: str, **places: float) -> Spec:
    """A dashed line at `x` or `y`, or from there to `x2` and `y2`, whose tooltip is its meaning."""
    encoding: Spec = {channel: {"datum": place} for channel, place in places.items()}
    return {
        "data": {"values": [{}]},
        "mark": {"type": "rule", "color": GREY, "strokeDash": [4, 3]},
        "encoding": encoding | {"tooltip": {"value": meaning}},
    }


def cutoff_layers(shown: Quantity, channel: str, is_named: bool = True) -> list[Spec]:
    """The cut-off, if there is one, as a dashed line across `channel` with its name beside it."""
    if shown.cutoff is None:
        return []
    words = f"cut-off {shown.exact(shown.cutoff)}"
    line: Spec = guide(words) | {"data": {"values": [{"prediction": shown.cutoff}]}}
    line["encoding"][channel] = {"field": "prediction", "type": "quantitative"}
    place = (
        {"x": "width", "align": "right", "baseline": "bottom", "dy": -2}
        if channel == "y"
        else {"y": 0, "align": "center", "baseline": "bottom", "dy": -2}
    )
    name = line | {"mark": {"type": "text", "text": words, "color": QUIET, **place}}
    return [line, name] if is_named else [line]


def goal_layer(goal: tuple[float, float], channel: str, domain: list[float]) -> Spec:
    """A shaded band. An open end of the goal is infinite."""
    low, high = (min(max(end, domain[0]), domain[1]) for end in goal)
    ends = {
        channel: {"field": "prediction", "type": "quantitative"},
        f"{channel}2": {"field": "end"},
    }
    return {
        "data": {"values": [{"prediction": low, "end": high}]},
        "mark": {"type": "rect", "color": GREEN, "opacity": 0.16},
        "encoding": ends | {"tooltip": {"value": "The goal"}},
    }


def headed(views: Spec, heading: str) -> Spec:
    """Some views under one heading, if there is one."""
    title = {"text": shortened(heading, 110), "fontSize": 13, "offset": 6}
    return views | {"title": title} if heading else views
