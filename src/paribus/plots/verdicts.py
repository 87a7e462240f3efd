"""Where the verdicts of many rows fall."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from paribus.plots.layout import figure, headed
from paribus.plots.theme import (
    DOWN,
    FAINT,
    GREEN,
    INK,
    ORANGE,
    UP,
    Spec,
    category,
    panel_title,
    quantity,
    tooltip,
)
from paribus.text import shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_COLORS = {
    "overpredicts": DOWN,
    "underpredicts": UP,
    "noisy": ORANGE,
    "uncovered": INK,
    "inconclusive": FAINT,
    "fits": GREEN,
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
