"""Names ranked by one number, with a bar for each model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from paribus.plots.layout import figure
from paribus.plots.theme import by_model, category, quantity, tooltip

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


def ranked_bars(
    bars: pd.DataFrame, order: Sequence[str], title: str, subtitle: str, axis_title: str
) -> "Figure":
    """`bars` has `model`, `name` and `size`. Any other column is a number for the tooltip."""
    models = bars["model"].unique().tolist()
    view = {
        "data": bars[bars["name"].isin(order)],
        "width": 420,
        "height": {"step": 10 + 12 * len(models), "for": "position"},
        "mark": "bar",
        "encoding": {
            "y": category("name", order, width=64),
            "yOffset": {"field": "model", "scale": {"domain": models}},
            "x": quantity("size", axis_title),
            "color": by_model(models),
            "tooltip": tooltip("model", "name", numbers=bars.columns.drop(["model", "name"])),
        },
    }
    return figure([view], title, subtitle)
