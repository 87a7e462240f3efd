"""Views with their guide lines and headings, as one chart. Only here is Altair loaded."""

import hashlib
import json
import textwrap
from typing import TYPE_CHECKING, Any

import pandas as pd

from paribus.plots.theme import GREY, Spec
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


def headed(views: Spec, heading: str) -> Spec:
    """Some views under one heading, if there is one."""
    title = {"text": shortened(heading, 110), "fontSize": 13, "offset": 6}
    return views | {"title": title} if heading else views
