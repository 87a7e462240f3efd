"""Named values with their intervals, in panels that each have an axis of their own."""

from typing import TYPE_CHECKING

import pandas as pd

from paribus.plots.layout import figure, guide
from paribus.plots.theme import Spec, by_model, category, quantity, tooltip

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


def interval_panels(lines: pd.DataFrame, title: str, subtitle: str, *, zero: str) -> "Figure":
    """One panel above the other. `lines` has `model`, `panel`, `name`, `rows`, `value`, `low` and
    `high`, and `zero` is what zero means."""
    models = lines["model"].unique().tolist()
    panels = [
        _panel(part, str(axis), models, zero, width=380)
        for axis, part in lines.groupby("panel", sort=False)
    ]
    return figure(panels, title, subtitle, width=560)


def interval_grid(
    lines: pd.DataFrame, zeros: dict[str, str], shares: set[str], title: str, subtitle: str
) -> "Figure":
    """Two panels abreast, with the same names. Some have a line at zero, and some are shares."""
    models, names = lines["model"].unique().tolist(), lines["name"].unique().tolist()
    panels = []
    for k, (axis, part) in enumerate(lines.groupby("panel", sort=False)):
        panel = _panel(part, str(axis), models, zeros.get(str(axis)), width=230)
        for layer in panel["layer"][:2]:
            y, x = category("name", names), layer["encoding"]["x"]
            layer["encoding"]["y"] = y | {"axis": None} if k % 2 else y
            x["axis"] |= {"format": ".1~%"} if axis in shares else {}
        panels.append(panel)
    rows = [{"hconcat": panels[start : start + 2]} for start in range(0, len(panels), 2)]
    return figure(rows, title, subtitle, width=580)


def _panel(lines: pd.DataFrame, axis: str, models: list[str], zero: str | None, width: int) -> Spec:
    def along(field: str) -> Spec:
        x = quantity(field, axis, zero=zero is not None)
        return x | {"axis": x["axis"] | {"tickCount": width // 75}}

    y, n_lines = category("name", lines["name"].unique().tolist(), width=60), 1
    if lines["name"].str.contains("\n").any():
        y["axis"] |= {"labelExpr": "split(datum.label, '\\n')", "labelBaseline": "bottom"}
        n_lines += int(lines["name"].str.count("\n").max())
    shared = {
        "y": y,
        "yOffset": {"field": "model", "scale": {"domain": models}},
        "color": by_model(models),
        "tooltip": tooltip("model", "name", numbers=["rows", "value", "low", "high"]),
    }
    ends = {"x": along("low"), "x2": {"field": "high"}}
    dot = {"type": "circle", "size": 70, "opacity": 1}
    layers = [
        {"mark": {"type": "rule", "strokeWidth": 2}, "encoding": shared | ends},
        {"mark": dot, "encoding": shared | {"x": along("value")}},
    ]
    return {
        "data": lines,
        "width": width,
        "height": {"step": 8 + 14 * max(n_lines, len(models)), "for": "position"},
        "layer": [*layers, guide(zero, x=0)] if zero else layers,
    }
