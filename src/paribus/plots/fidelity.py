"""Verdicts: the residuals and the bias around one row, or where the verdicts of many rows fall."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.plots.layout import figure, guide, headed
from paribus.plots.theme import (
    DOWN,
    FAINT,
    GREY,
    INK,
    UP,
    Spec,
    category,
    model_colors,
    panel_title,
    quantity,
    tooltip,
)
from paribus.text import counted, number, shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


_WIDTH = 360
_COLORS = {
    "overpredicts": DOWN,
    "underpredicts": UP,
    "noisy": "#DDCC77",
    "uncovered": INK,
    "inconclusive": FAINT,
    "fits": "#B8E0A8",
}


@dataclass(frozen=True, eq=False)
class RowPanel:
    model: str
    title: str
    quantity: str
    histogram: pd.DataFrame  # group, low, high, count, share
    by_size: pd.DataFrame  # size, bias, low, high
    n_neighbors: int
    tolerance: float
    ks: tuple[float, float] | None  # only the book's own chart shows its test
    prediction: float
    estimate: float | None
    cutoff: float | None


def fidelity_chart(panels: list[RowPanel], title: str, subtitle: str) -> "Figure":
    scale = model_colors(list(dict.fromkeys(panel.model for panel in panels)))
    colors = dict(zip(scale["domain"], scale["range"], strict=True))
    height = 220 if len(panels) == 1 else 150
    # Shared axes, so that models and classes can be compared by eye.
    edges = pd.concat(panel.histogram[["low", "high"]] for panel in panels).to_numpy()
    limits = pd.concat(panel.by_size[["bias", "low", "high"]] for panel in panels).to_numpy()
    tolerances = np.array([panel.tolerance for panel in panels])
    biases = _span(np.concatenate([limits.ravel(), tolerances, -tolerances]))
    parts = []
    for panel in panels:
        color = colors[panel.model]
        views = [
            _histograms(panel, color, [edges.min(), edges.max()]),
            _curve(panel, color, biases),
        ]
        part: Spec = {
            "hconcat": [{**view, "width": _WIDTH, "height": height} for view in views],
            "spacing": 30,
        }
        if panel.estimate is not None and np.isfinite(panel.tolerance):
            part = {"vconcat": [_second_opinion(panel, panel.estimate, color), part], "spacing": 24}
        parts.append(headed(part, panel.title))
    return figure(parts, title, subtitle, width=2 * _WIDTH + 110)


def _second_opinion(panel: RowPanel, estimate: float, color: str) -> Spec:
    """The prediction within its tolerance, and the estimate beside it."""
    low, high = panel.prediction - panel.tolerance, panel.prediction + panel.tolerance
    ends = np.array([min(low, estimate), max(high, estimate)])
    domain = (ends + np.array([-0.3, 0.3]) * (np.ptp(ends) or 1)).tolist()
    x = quantity("value", shortened(panel.quantity, 60), domain=domain, nice=False, zero=False)
    x["axis"] |= {"tickCount": 5, "grid": False}
    band = pd.DataFrame({"value": [low], "high": [high]})
    layers = [
        {
            "data": band,
            "mark": {"type": "rect", "color": FAINT, "opacity": 0.45},
            "encoding": {"x": x, "x2": {"field": "high"}, "tooltip": {"value": "The tolerance"}},
        }
    ]
    for name, value, shape, ink, top in (
        ("The model says", panel.prediction, "circle", color, 22),
        ("The held-out rows suggest", estimate, "diamond", INK, 36),
    ):
        mark = pd.DataFrame({"value": [value], "text": [f"{name} {number(value)}"]})
        place = {"x": x, "y": {"value": top}, "tooltip": {"field": "text"}}
        point = {"type": "point", "filled": True, "size": 110, "opacity": 1, "color": ink}
        words = {"type": "text", "dy": -13 if top < 30 else 15, "color": ink, "fontSize": 12}
        layers.append({"data": mark, "mark": point | {"shape": shape}, "encoding": place})
        layers.append(
            {"data": mark, "mark": words, "encoding": place | {"text": {"field": "text"}}}
        )
    if panel.cutoff is not None and domain[0] < panel.cutoff < domain[1]:
        layers.append(guide("The cut-off", x=panel.cutoff))
    title = panel_title("This prediction") | _subtitle("The grey band is the tolerance")
    return {"title": title, "width": _WIDTH, "height": 60, "layer": layers}


def _histograms(panel: RowPanel, color: str, domain: list[float]) -> Spec:
    frame = panel.histogram[["group", "low", "high", "count", "share"]]
    frame = frame.assign(
        height=frame["share"].where(frame["group"] == "neighbors", -frame["share"])
    )
    reach = 1.25 * frame["share"].max()
    y = quantity("height", "Share of rows", domain=[-reach, reach], nice=False)
    y["axis"]["labelExpr"] = "format(abs(datum.value), '.0%')"
    bars = {
        "data": frame[frame["count"] > 0],
        "mark": {"type": "rect", "stroke": "white", "strokeWidth": 0.6},
        "encoding": {
            "x": quantity(
                "low", f"Residual of the {shortened(panel.quantity, 48)}", domain=domain, nice=False
            ),
            "x2": {"field": "high"},
            "y": y,
            "y2": {"datum": 0},
            "color": {
                "condition": {"test": "datum.group == 'neighbors'", "value": color},
                "value": GREY,
            },
            "tooltip": tooltip(
                "group",
                numbers=["low", "high", "count", "share"],
                low="Outcome less prediction, from",
                high="Up to",
                count="Rows",
            ),
        },
    }
    n_others = frame["count"].sum() - panel.n_neighbors
    test = "Outcome less prediction"
    if panel.ks:
        test = f"Kolmogorov-Smirnov {number(panel.ks[0], 2)}, p = {number(panel.ks[1], 2)}"
    return {
        "title": panel_title("Residuals nearby and elsewhere") | _subtitle(test),
        "layer": [
            bars,
            _note(counted(panel.n_neighbors, "neighbor"), "top", color),
            _note(counted(n_others, "other row"), "bottom", GREY),
        ],
    }


def _curve(panel: RowPanel, color: str, domain: list[float]) -> Spec:
    frame = panel.by_size.dropna()
    frame = frame.assign(low=frame["low"].clip(*domain), high=frame["high"].clip(*domain))
    sizes = panel.by_size["size"].tolist()
    x = quantity(
        "size",
        "Number of neighbors",
        type="log",
        domain=[sizes[0] / 1.3, sizes[-1] * 1.3],
        nice=False,
    )
    x["axis"] |= {"values": sizes, "format": ",d"}

    def y(field: str) -> Spec:
        return quantity(field, "Outcome less prediction, on average", domain=domain, nice=False)

    hint = tooltip(numbers=["size", "bias", "low", "high"], size="Similar rows")
    band = {"x": x, "y": y("low"), "y2": {"field": "high"}, "tooltip": hint}
    points = {"x": x, "y": y("bias"), "tooltip": hint}
    tolerated = pd.DataFrame({"low": [-panel.tolerance], "high": [panel.tolerance], "bias": [0.0]})
    tolerated = tolerated.fillna(0).clip(*domain)
    within = {"y": y("low"), "y2": {"field": "high"}, "tooltip": {"value": "The tolerance"}}
    ring = {"type": "point", "size": 170, "color": INK, "strokeWidth": 1.5}
    layers = [
        (tolerated, {"type": "rect", "color": FAINT, "opacity": 0.45}, within),
        (
            tolerated,
            {"type": "rule", "color": INK},
            {"y": y("bias"), "tooltip": {"value": "No bias"}},
        ),
        (frame, {"type": "area", "color": color, "opacity": 0.18}, band),
        (frame, {"type": "rule", "color": color, "opacity": 0.6}, band),
        (frame, {"type": "line", "color": color, "point": {"color": color}}, points),
        (frame[frame["size"] == panel.n_neighbors], ring, points),
    ]
    key = "The grey strip is the tolerance; the ring marks the size reported"
    return {
        "title": panel_title("Bias by neighborhood size, with its interval") | _subtitle(key),
        "layer": [
            *({"data": data, "mark": mark, "encoding": fields} for data, mark, fields in layers),
            _note("↑ underpredicts", "top", GREY),
            _note("↓ overpredicts", "bottom", GREY),
        ],
    }


def _span(values: np.ndarray) -> list[float]:
    known = np.append(values[np.isfinite(values)], 0)
    room = 0.15 * np.ptp(known) or 1.0
    return [float(known.min() - room), float(known.max() + room)]


def _subtitle(text: str) -> Spec:
    return {"subtitle": text, "subtitleFontSize": 11, "subtitlePadding": 3}


def _note(text: str, edge: str, color: str) -> Spec:
    is_top = edge == "top"
    place = {"x": "width", "dx": -4, "y": 0 if is_top else "height", "dy": 3 if is_top else -3}
    return {
        "data": {"values": [{}]},
        "mark": {"type": "text", "text": text, "align": "right", "baseline": edge, "color": color}
        | place,
    }


@dataclass(frozen=True, eq=False)
class VerdictPanel:
    title: str
    breakdowns: list[tuple[str, pd.DataFrame]]  # a name, and the columns group, verdict, rows


def verdicts_chart(panels: list[VerdictPanel], title: str, subtitle: str) -> "Figure":
    parts = []
    for panel in panels:
        views = [_bars(name, frame) for name, frame in panel.breakdowns]
        is_alone = len(panels) == 1
        part: Spec = {"concat": views, "columns": 2 if is_alone else 4}
        for view in views:
            view["width"] = 270 if is_alone else 130
        parts.append(headed(part, panel.title))
    return figure(parts, title, subtitle, width=760)


def _bars(name: str, frame: pd.DataFrame) -> Spec:
    x = quantity("rows", "Share of rows")
    x["stack"] = "normalize"
    x["axis"] |= {"format": ".0%", "values": [0, 0.5, 1]}
    y = category("group")
    y["axis"]["labelLimit"] = 150
    return {
        "title": panel_title(f"By {shortened(name, 36)}"),
        "data": frame.assign(place=frame["verdict"].map(list(_COLORS).index)),
        "height": {"step": 17},
        "mark": "bar",
        "encoding": {
            "x": x,
            "y": y,
            "color": {
                "field": "verdict",
                "type": "nominal",
                "scale": {"domain": list(_COLORS), "range": list(_COLORS.values())},
                "legend": {"title": None},
            },
            "order": {"field": "place", "type": "quantitative"},
            "tooltip": tooltip("group", "verdict", numbers=["rows"]),
        },
    }
