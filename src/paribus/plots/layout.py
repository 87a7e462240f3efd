"""Views under a title, as one chart. Altair is slow to import, so it is loaded only here."""

import hashlib
import json
import textwrap
from typing import TYPE_CHECKING, Any

import pandas as pd

from paribus.plots.theme import Spec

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
