"""Each row's prediction interval, with the prediction and the estimate on it."""

from typing import TYPE_CHECKING

import pandas as pd

from paribus.plots.layout import figure
from paribus.plots.theme import INK, Spec, by_model, category, quantity, tooltip

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


def intervals_chart(lines: pd.DataFrame, axis: str, title: str, note: str) -> "Figure":
    """`lines` is the result's table, with each row's `name`."""
    models = lines["model"].unique().tolist()
    shared = {
        "y": category("name"),
        "yOffset": {"field": "model", "scale": {"domain": models}},
        "tooltip": tooltip("model", "name", numbers=["prediction", "estimate", "low", "high"]),
    }

    def at(field: str) -> Spec:
        return shared | {"x": quantity(field, axis, zero=False)}

    point: Spec = {"type": "point", "filled": True, "opacity": 1, "size": 70}
    color = {"color": by_model(models)}
    layers = [
        {
            "mark": {"type": "rule", "strokeWidth": 6, "opacity": 0.35},
            "encoding": at("low") | color | {"x2": {"field": "high"}},
        },
        {"mark": point, "encoding": at("prediction") | color},
        {"mark": point | {"shape": "diamond", "color": INK}, "encoding": at("estimate")},
    ]
    height = {"step": 10 + 12 * len(models), "for": "position"}
    view = {"data": lines, "width": 420, "height": height, "layer": layers}
    key = "The dot is the model's prediction, and the diamond what the held-out rows suggest."
    return figure([view], title, key + note)
