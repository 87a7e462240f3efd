"""Panels of profiles on one prediction axis: the drawing behind what-if, stability and dependence.

`lines` has `feature`, `value`, `level`, `prediction`, `line` (which points are joined), `series`
(the colour), `dash`, `is_backdrop` (thin, behind the others) and `is_near` (else drawn faint).
`marks`, the dots, has the same columns and `outcome`, to which a bar is drawn where it is known.
"""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from paribus.plots.annotations import guide
from paribus.plots.profile_layers import (
    Look,
    Panel,
    line_layers,
    mark_layers,
    on_axis,
    pointer_layers,
    rug_layers,
)
from paribus.plots.theme import Spec, middle_cut, panel_title
from paribus.text import number, shortened

MAX_LEVELS = 12


def prediction_domain(*values: object) -> list[float]:
    known = np.concatenate([np.ravel(np.array(some, dtype=float)) for some in values])
    low, high = np.nanmin(known), np.nanmax(known)
    margin = (high - low) or abs(high) or 1.0
    return [low - 0.08 * margin, high + 0.08 * margin]


def panel_grid(
    panels: Sequence[Panel], lines: pd.DataFrame, marks: pd.DataFrame, look: Look
) -> Spec:
    size = {1: (560, 300), 2: (360, 240)}.get(len(panels), (240, 160))
    views = [panel_view(panel, lines, marks, look, size, i) for i, panel in enumerate(panels)]
    for view in views[1::3] + views[2::3]:
        view["encoding"]["y"]["axis"]["title"] = None
    return {"concat": views, "columns": 3, "spacing": 18}


def panel_view(
    panel: Panel,
    lines: pd.DataFrame,
    marks: pd.DataFrame,
    look: Look,
    size: tuple[int, int],
    key: object,
) -> Spec:
    lines, marks = (_placed(f[f["feature"] == panel.feature], panel) for f in (lines, marks))
    title = shortened(panel.feature, size[0] // 7 - len(panel.note)) + panel.note
    if panel.kind == "category":
        levels, n_levels = _shown_levels(panel, lines, marks)
        lines, marks = (frame[frame["x"].isin(levels)] for frame in (lines, marks))
        title += f" ({len(levels)} of {n_levels:,})" if len(levels) < n_levels else ""
        x = _level_axis(levels, size[0])
    else:
        x = number_axis("x", panel.kind, panel.x_format)
    y_axis = {"title": _upright_title(look.quantity, size[1]), "tickCount": 5}
    y = {"type": "quantitative", "scale": {"domain": look.domain, "nice": False, "zero": False}}
    layers = [
        *rug_layers(panel, size[1]),
        *line_layers(panel, lines, look),
        *mark_layers(marks, look),
        *pointer_layers(lines, key),
    ]
    for layer in layers:
        layer["encoding"] = {"x": x, **layer["encoding"]}
    if look.cutoff is not None:
        data = {"values": [{"prediction": look.cutoff}]}
        layers.insert(0, guide(f"cut-off: {number(look.cutoff)}") | {"data": data})
    return {
        "title": panel_title(title),
        "width": size[0],
        "height": size[1],
        "encoding": {"y": {"field": "prediction", **y, "axis": y_axis}},
        "layer": layers,
    }


def _upright_title(text: str, height: int) -> str | list[str]:
    """On two lines if one is too short."""
    if len(text) <= height // 5:
        return text
    return textwrap.wrap(shortened(text, height // 4), height // 6)


def _placed(points: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """With each point's place on the axis, `x`. A missing number has none."""
    if panel.kind == "category":
        return points.assign(x=points["level"], at=points["level"])
    x = on_axis(points.get("x", points["value"]), panel.kind)
    at = (
        points["level"]
        .astype(object)
        .where(points["level"].notna(), points["value"].map("{:.6g}".format))
    )
    return points.assign(x=x, at=at)[np.isfinite(x)]


def _shown_levels(panel: Panel, lines: pd.DataFrame, marks: pd.DataFrame) -> tuple[list[str], int]:
    """Of too many: the marked ones, the highest, the lowest, and then the most common."""
    means = lines.groupby("x", sort=False)["prediction"].mean()
    levels = list(
        dict.fromkeys([*(name for name in panel.level_shares if name in means), *means.index])
    )
    by_share = sorted(levels, key=lambda level: -panel.level_shares.get(level, 0))
    wanted = [*marks["x"].unique()[: MAX_LEVELS // 2], means.idxmax(), means.idxmin(), *by_share]
    kept = list(dict.fromkeys(wanted))[:MAX_LEVELS]
    return [level for level in levels if level in kept], len(levels)


def _level_axis(levels: list[str], width: int) -> Spec:
    is_crowded = max(map(len, levels)) * 6.5 > width / len(levels)
    axis = {"title": None, "labelAngle": -40 if is_crowded else 0, **middle_cut(22)}
    return {"field": "x", "type": "nominal", "scale": {"domain": levels}, "axis": axis}


def number_axis(field: str, kind: str, number_format: str | None = None) -> Spec:
    axis: Spec = {"title": None, "tickCount": 5, "grid": False}
    if kind == "date":
        return {"field": field, "type": "temporal", "scale": {"type": "utc"}, "axis": axis}
    if number_format:
        axis["format"] = number_format
    else:  # 1990 and not 1,990; 250k and not 250,000
        axis["labelExpr"] = "format(datum.value, abs(datum.value) >= 1e4 ? '~s' : '~g')"
    scale = {"zero": False, "nice": False, "padding": 6}
    return {"field": field, "type": "quantitative", "scale": scale, "axis": axis}
