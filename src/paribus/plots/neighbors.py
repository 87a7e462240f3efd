"""How far away the neighbors are, and what they were matched on."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.plots.layout import figure
from paribus.plots.theme import Spec, by_model, category, panel_title, quantity, tooltip

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_MOST_FEATURES = 12
_MOST_RANKS = 200


def neighbors_chart(
    table: pd.DataFrame, weights: dict[str, dict[str, float]], title: str, metric: str
) -> "Figure":
    """`table` is that of `Neighbors`, and `weights` maps each model to its features' shares."""
    panels = [_distances(table, list(weights), metric)]
    if any(weights.values()):
        panels.append(_weights(weights))
    is_many = table["row"].max() > 0
    note = "The line is the median over the rows, and the band holds 80% of them." * is_many.item()
    return figure([{"hconcat": panels}], title, note, width=700)


def _distances(table: pd.DataFrame, models: list[str], metric: str) -> Spec:
    ranks = np.unique(np.linspace(1, table["rank"].max(), _MOST_RANKS).round())
    shown = table[table["rank"].isin(ranks) & np.isfinite(table["distance"])]
    groups = shown.groupby(["model", "rank"], sort=False)["distance"]
    frame = pd.DataFrame(
        {"low": groups.quantile(0.1), "distance": groups.median(), "high": groups.quantile(0.9)}
    ).reset_index()
    axis = f"{metric[0].upper()}{metric[1:]}"
    x = quantity("rank", "Neighbor, from the nearest", nice=False)
    x["axis"] |= {"format": "d", "tickMinStep": 1}
    return {
        "title": panel_title("How far away they are"),
        "data": frame,
        "width": 340,
        "height": 220,
        "encoding": {
            "x": x,
            "color": by_model(models),
            "tooltip": tooltip("model", numbers=["rank", "distance"], rank="Neighbor number"),
        },
        "layer": [
            {
                "mark": {"type": "area", "fillOpacity": 0.18},
                "encoding": {"y": quantity("low", axis), "y2": {"field": "high"}},
            },
            {
                "mark": {"type": "line", "point": len(ranks) <= 50},
                "encoding": {"y": quantity("distance", axis)},
            },
        ],
    }


def _weights(weights: dict[str, dict[str, float]]) -> Spec:
    frame = pd.DataFrame(
        [(model, *pair) for model, shares in weights.items() for pair in shares.items()],
        columns=["model", "feature", "weight"],
    )
    heaviest = frame.groupby("feature", sort=False)["weight"].max().nlargest(_MOST_FEATURES).index
    n_features = frame["feature"].nunique()
    part = f" ({len(heaviest)} of {n_features} features)" if len(heaviest) < n_features else ""
    x = quantity("weight", "Share of the distance")
    x["axis"] |= {"format": "%", "tickCount": 4}
    return {
        "title": panel_title(f"What they are matched on{part}"),
        "data": frame[frame["feature"].isin(heaviest)],
        "width": 200,
        "height": max(220, 9 * len(heaviest) * len(weights)),
        "mark": "bar",
        "encoding": {
            "x": x,
            "y": category("feature", heaviest.tolist(), width=36),
            "yOffset": {"field": "model", "type": "nominal", "sort": None},
            "color": by_model(list(weights)),
            "tooltip": tooltip(
                "model", "feature", numbers=["weight"], weight="Share of the distance"
            ),
        },
    }
