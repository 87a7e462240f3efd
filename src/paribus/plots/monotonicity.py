"""One what-if profile for each feature, with its reversal marked."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from paribus.data.feature import Feature
from paribus.plots.layout import figure
from paribus.plots.panels import number_axis, on_axis, prediction_domain
from paribus.plots.theme import INK, VERMILION, Spec, category, panel_title, quantity, tooltip
from paribus.text import shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_MOST_POINTS = 600


class WorstCase(NamedTuple):
    feature: Feature
    heading: str
    grid: np.ndarray
    curve: np.ndarray
    ends: np.ndarray | None  # of the reversal, as values of the feature
    usual_range: np.ndarray
    is_steps: bool


def monotonicity_chart(
    cases: Sequence[WorstCase], title: str, subtitle: str, axis_title: str
) -> "Figure":
    views = {"concat": [_panel(case, axis_title) for case in cases], "columns": 2, "spacing": 22}
    return figure([views], title, subtitle, width=480 if len(cases) == 1 else 760)


def _panel(case: WorstCase, axis_title: str) -> Spec:
    feature, points = case.feature, _points(case)
    if feature.is_categorical:
        x = category("x", points["x"].tolist(), width=16)
    else:
        x = number_axis("x", feature.kind)
    x["axis"]["title"] = feature.title
    domain = prediction_domain(points["prediction"])
    y = quantity("prediction", shortened(axis_title, 44), domain=domain, nice=False, zero=False)
    is_steps = case.is_steps and not feature.is_categorical
    line = {"type": "line", "interpolate": "step-after" if is_steps else "linear"}
    layers = [
        (points, line | {"color": INK, "strokeWidth": 1.5}),
        (points[points["is_reversal"]], line | {"color": VERMILION, "strokeWidth": 3}),
        (
            points[points["is_end"]],
            {"type": "circle", "color": VERMILION, "size": 70, "opacity": 1},
        ),
    ]
    return {
        "title": panel_title(shortened(case.heading, 64)),
        "width": 340,
        "height": 220,
        "encoding": {"x": x, "y": y, "tooltip": tooltip("value", numbers=["prediction"])},
        "layer": [{"data": data, "mark": mark} for data, mark in layers if len(data)],
    }


def _points(case: WorstCase) -> pd.DataFrame:
    """Those where the rows are, and as far out as the reversal goes."""
    feature, places = case.feature, np.arange(len(case.grid))
    is_end = np.isin(case.grid, [] if case.ends is None else case.ends)
    is_reversal = is_end | (is_end.cumsum() == 1)
    is_shown = is_end | (places % (1 + len(places) // _MOST_POINTS) == 0)
    if not feature.is_categorical:
        reach = [*case.grid.searchsorted(case.usual_range), *places[is_end]]
        is_shown &= (places >= min(reach) - 1) & (places <= max(reach) + 1)
    values = case.grid[is_shown]
    texts = [*map(feature.worded, values)]
    return pd.DataFrame(
        {
            "x": texts
            if feature.is_categorical
            else on_axis(feature.numbers(values), feature.kind),
            "value": texts,
            "prediction": case.curve[is_shown],
            "is_end": is_end[is_shown],
            "is_reversal": is_reversal[is_shown],
        }
    )
