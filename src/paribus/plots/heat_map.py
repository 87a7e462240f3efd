"""Predictions over two features, as coloured cells."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus._runtime.blocks import evenly_spaced
from paribus.plots.layout import figure
from paribus.plots.profile_layers import on_axis
from paribus.plots.profiles import number_axis
from paribus.plots.theme import Spec, middle_cut, panel_title, tooltip
from paribus.text import shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_MAX_LEVELS = 25
_MAX_CELLS = 22_500  # in all the maps together; Vega draws 10,000 a second


@dataclass(frozen=True)
class Axis:
    name: str
    kind: str


def heat_map_chart(
    maps: dict[str, pd.DataFrame], x: Axis, y: Axis, title: str, quantity: str
) -> "Figure":
    """Each frame is one output's part of the result's table, with `is_actual`."""
    size = 400 if len(maps) == 1 else 280
    n_points = int((_MAX_CELLS / len(maps)) ** 0.5)
    views, subtitle = [], "The ring is the row as it is."
    for name, cells in maps.items():
        shown = cells[_is_shown(cells, "x", x, n_points) & _is_shown(cells, "y", y, n_points)]
        if len(shown) < len(cells) and "left out" not in subtitle:
            subtitle += " Some values are left out; the table has them all."
        views.append(
            _view(shown, x, y, size, quantity) | ({"title": panel_title(name)} if name else {})
        )
    return figure([{"concat": views, "columns": 2}], title, subtitle)


def _is_shown(cells: pd.DataFrame, side: str, axis: Axis, n_points: int) -> pd.Series:
    """Of too many values: the row's own, and others spread evenly from lowest to highest."""
    keys = cells[f"level_{side}" if axis.kind == "category" else f"value_{side}"]
    means = cells["prediction"].groupby(keys).mean()
    ordered = means.sort_values().index if axis.kind == "category" else means.index
    most = _MAX_LEVELS if axis.kind == "category" else n_points
    spread = evenly_spaced(len(ordered), most)
    return keys.isin([*ordered[spread], *keys[cells["is_actual"]].dropna()])


def _view(cells: pd.DataFrame, x: Axis, y: Axis, size: int, quantity: str) -> Spec:
    data = cells[["prediction", "is_actual"]].copy()
    spans: Spec = {}
    middles: Spec = {}
    for side, axis in (("x", x), ("y", y)):
        label: Spec = {"title": shortened(axis.name, size // 6)}
        if axis.kind == "category":
            data[side] = data[f"{side} value"] = cells[f"level_{side}"]
            label |= {"labelAngle": -40 if side == "x" else 0, **middle_cut(28)}
            spans[side] = middles[side] = {
                "field": side,
                "type": "nominal",
                "sort": None,
                "axis": label,
            }
            continue
        values, level = cells[f"value_{side}"], cells[f"level_{side}"]
        data[f"{side} value"] = level if axis.kind == "date" else values.map("{:.6g}".format)
        data[side] = on_axis(values, axis.kind)
        data[f"{side}_from"], data[f"{side}_to"] = _edges(data[side].to_numpy())
        middles[side] = number_axis(side, axis.kind)
        middles[side]["axis"] |= label
        middles[side]["scale"]["padding"] = 0
        spans |= {
            side: {**middles[side], "field": f"{side}_from"},
            f"{side}2": {"field": f"{side}_to"},
        }
    legend = {"title": shortened(quantity, 60), "type": "gradient"}
    color = {
        "field": "prediction",
        "type": "quantitative",
        "scale": {"scheme": "viridis"},
        "legend": legend,
    }
    tips = tooltip("x value", "y value", numbers=["prediction"])
    ring = {"type": "point", "size": 130, "opacity": 1}
    own = {"transform": [{"filter": "datum.is_actual"}], "encoding": {**middles, "tooltip": tips}}
    return {
        "data": data,
        "width": size,
        "height": size,
        "layer": [
            {
                # The stroke hides the hairlines between cells.
                "transform": [{"calculate": "datum.prediction", "as": "edge"}],
                "mark": {"type": "rect", "strokeWidth": 0.6, "aria": False},
                "encoding": {
                    **spans,
                    "fill": color,
                    "stroke": {**color, "field": "edge", "legend": None},
                    "tooltip": tips,
                },
            },
            {**own, "mark": {**ring, "stroke": "black", "strokeWidth": 5}},
            {**own, "mark": {**ring, "stroke": "white", "strokeWidth": 2.5}},
        ],
    }


def _edges(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell reaches halfway to the next."""
    distinct, position = np.unique(values, return_inverse=True)
    gaps = np.diff(distinct) if len(distinct) > 1 else np.ones(1)
    ends = min(gaps[0], gaps[-1]) / 2
    edges = np.concatenate(
        [distinct[:1] - ends, distinct[:-1] + np.diff(distinct) / 2, distinct[-1:] + ends]
    )
    return edges[position], edges[position + 1]
