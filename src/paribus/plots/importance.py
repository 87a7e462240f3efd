"""Ranked bars: features by importance or oscillation, and pairs by interaction."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from paribus.plots.layout import figure
from paribus.plots.theme import INK, by_model, category, quantity, tooltip

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


def importance_chart(
    table: pd.DataFrame, axes: dict[str, str], title: str, subtitle: str, max_features: int
) -> "Figure":
    """One panel per score; `axes` gives the title of each one's axis."""
    models = table["model"].unique().tolist()
    panels = []
    for scoring, axis in axes.items():
        part = table[table["scoring"] == scoring]
        order = part.groupby("feature", sort=False)["importance"].max().nlargest(max_features).index
        names = category("feature", order.tolist(), width=40)
        bars = {"x": quantity("importance", axis, nice=False), "color": by_model(models)}
        lines = {"x": quantity("low", axis, nice=False), "x2": {"field": "high"}}
        bars["x"]["axis"]["tickCount"] = 6
        panel = {
            "data": part[part["feature"].isin(order)],
            "width": 420,
            "height": {"step": 10 + 10 * len(models), "for": "position"},
            "encoding": {
                "y": names,
                "yOffset": {"field": "model", "scale": {"domain": models}},
                "tooltip": tooltip(
                    "model", "feature", numbers=["importance", "low", "high"], importance="Worse by"
                ),
            },
            "layer": [
                {"mark": {"type": "bar", "opacity": 0.8}, "encoding": bars},
                {"mark": {"type": "rule", "color": INK}, "encoding": lines},
            ],
        }
        panels.append(panel)
    n_features = table["feature"].nunique()
    if n_features > max_features:
        subtitle += f" The top {max_features} of {n_features:,} features are shown."
    return figure(panels, title, subtitle, width=540)


def ranked_bars(
    bars: pd.DataFrame,
    order: Sequence[str],
    title: str,
    subtitle: str,
    axis_title: str,
    *,
    is_share: bool = False,
) -> "Figure":
    """`bars` has `model`, `name` and `size`. Any other column is a number for the tooltip."""
    models, x = bars["model"].unique().tolist(), quantity("size", axis_title)
    x["axis"] |= {"tickCount": 6} | ({"format": "%"} if is_share else {})
    view = {
        "data": bars[bars["name"].isin(order)],
        "width": 420,
        "height": {"step": 10 + 12 * len(models), "for": "position"},
        "mark": "bar",
        "encoding": {
            "y": category("name", order, width=64),
            "yOffset": {"field": "model", "scale": {"domain": models}},
            "x": x,
            "color": by_model(models),
            "tooltip": tooltip(
                "model",
                "name",
                numbers=bars.columns.drop(["model", "name"]),
                name="For",
                size="Amount",
                strength="Share of the joint effect (H²)",
            ),
        },
    }
    return figure([view], title, subtitle)
