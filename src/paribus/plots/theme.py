"""One look for every chart, and the pieces of Vega-Lite that they share."""

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paribus.quantity import Quantity

Spec = dict[str, Any]

# From the palettes of Okabe and Ito and of Paul Tol, which colour-blind readers can tell apart.
BLUE, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#5AAE61", "#AA4499", "#E69F00", "#56B4E9"
PALETTE = (
    BLUE, ORANGE, PURPLE, "#6B4C2A", SKY, "#999933", "#882255", "#555555", "#EE99AA", "#332288"
)  # fmt: skip
VERMILION, TEAL = "#CC3311", "#009988"
UP, DOWN = VERMILION, TEAL  # no model has either, nor the green of a goal
INK, QUIET, GREY, FAINT = "#1F2933", "#52606D", "#7B8794", "#CBD2D9"

# The description of a layer that a still picture can do without.
FOLLOWS_POINTER = "follows the pointer"

_TITLES = {
    "low": "Interval from",
    "high": "Interval to",
    "n_rows": "Rows",
    "bias": "Outcome less prediction",
    "bias_low": "Interval from",
    "bias_high": "Interval to",
    "p_value": "p-value",
}
_FORMATS = {"n_rows": ",d", "rows": ",d", "count": ",d", "share": ".1~%", "weight": ".1~%"}

FONT = "Helvetica, Arial, Liberation Sans, sans-serif"
CONFIG: Spec = {
    "font": FONT,
    "background": "white",
    "padding": 12,
    "view": {"stroke": None},
    "title": {
        "anchor": "start",
        "color": INK,
        "fontSize": 15,
        "offset": 12,
        "subtitleColor": QUIET,
        "subtitleFontSize": 12,
        "subtitlePadding": 6,
    },
    "axis": {
        "domainColor": FAINT,
        "gridColor": "#EEF1F4",
        "labelColor": QUIET,
        "labelFontSize": 11,
        "labelLimit": 260,
        "labelSeparation": 6,
        "tickColor": FAINT,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    "legend": {
        "labelFontSize": 11,
        "labelLimit": 260,
        "orient": "top",
        "titleFontWeight": "normal",
        "titleLimit": 400,
    },
    "header": {"labelFontSize": 12, "labelLimit": 300},
}


def model_colors(labels: Sequence[str]) -> Spec:
    """A colour scale in which a label keeps its colour from chart to chart, unless two clash."""
    slots: dict[str, int] = {}
    for label in sorted(labels):
        first = zlib.crc32(label.encode()) % 4  # the four that differ most
        free = [s % len(PALETTE) for s in range(first, first + len(PALETTE))]
        slots[label] = next((slot for slot in free if slot not in slots.values()), first)
    return {"domain": list(labels), "range": [PALETTE[slots[label]] for label in labels]}


def by_model(labels: Sequence[str]) -> Spec:
    """The colour encoding for a `model` column, with a legend if there are several."""
    legend = {"title": None, "columns": 4, **middle_cut(36)} if len(labels) > 1 else None
    return {"field": "model", "type": "nominal", "scale": model_colors(labels), "legend": legend}


def quantity(field: str, title: str | None = None, **scale: Any) -> Spec:
    """A numeric axis. Users' text goes in the axis's title: a field's is pasted into code."""
    return {"field": field, "type": "quantitative", "axis": {"title": title}, "scale": scale}


def category(
    field: str, order: Sequence[str] | None = None, title: str | None = None, width: int = 46
) -> Spec:
    """An axis of names, in the given order or else that of the data."""
    scale = {} if order is None else {"domain": list(order)}
    axis = {"title": title, **middle_cut(width)}
    return {
        "field": field,
        "type": "nominal",
        "sort": None,
        "scale": scale,
        "axis": axis,
    }


def middle_cut(width: int) -> Spec:
    """For an axis or legend: cut the middle out of long labels, as they often differ at the end."""
    return {"labelExpr": f"truncate(datum.label, {width}, 'center')", "labelLimit": 0}


def tooltip(*fields: str, numbers: Sequence[str] = (), **titles: str) -> list[Spec]:
    """Text fields, then numeric ones. `titles` has the words for any that `_TITLES` lacks."""

    def titled(field: str) -> Spec:
        words = titles.get(field) or _TITLES.get(field) or field.replace("_", " ").capitalize()
        return {"field": field, "title": words}

    return [titled(field) | {"type": "nominal"} for field in fields] + [
        titled(field) | {"type": "quantitative", "format": _FORMATS.get(field, ",.4~r")}
        for field in numbers
    ]


def prediction_axis(shown: "Quantity", domain: Sequence[float], ticks: int = 5) -> Spec:
    """An encoding that lacks only its field."""
    axis = {"title": shown.title, "tickCount": ticks} | ({"format": "%"} if shown.is_share else {})
    scale = {"domain": list(domain), "nice": False, "zero": False}
    return {"type": "quantitative", "scale": scale, "axis": axis}


def panel_title(text: str) -> Spec:
    return {"text": text, "fontSize": 12, "offset": 4, "frame": "group"}
