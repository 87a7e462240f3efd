"""Panels of profiles on one prediction axis: the drawing behind what-if, stability and dependence.

`lines` has `feature`, `value`, `level`, `prediction`, `line` (which points are joined), `series`
(the colour), `dash`, `is_backdrop` (thin, behind the others) and `is_near` (else drawn faint).
`marks`, the dots, has the same columns and `outcome`, to which a bar is drawn where it is known.
"""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd

from paribus.plots.layout import guide
from paribus.plots.theme import (
    DOWN,
    FAINT,
    FOLLOWS_POINTER,
    GREY,
    INK,
    PALETTE,
    UP,
    Spec,
    by_model,
    middle_cut,
    panel_title,
    tooltip,
)
from paribus.text import number, shortened

Values = TypeVar("Values", np.ndarray, pd.Series)

_FAINT = 0.25
MAX_LEVELS = 12
_DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [12, 4]]


@dataclass(frozen=True)
class Panel:
    feature: str
    kind: str  # "number", "date" or "category"
    is_steps: bool = False
    rug: np.ndarray = field(default_factory=lambda: np.empty(0))
    level_shares: dict[str, float] = field(default_factory=dict)
    x_format: str | None = None
    note: str = ""
    label: str = ""  # for the title, in place of the feature's name


@dataclass(frozen=True)
class Look:
    """What the panels of one chart share."""

    quantity: str
    domain: list[float]
    color: Spec
    dash: Spec | None = None
    cutoff: float | None = None


def on_axis(values: Values, kind: str) -> Values:
    """A table's `value` as Vega wants it, which for a date is in milliseconds and not days."""
    return values * 86_400_000 if kind == "date" else values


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
    title = shortened(panel.label or panel.feature, size[0] // 7 - len(panel.note)) + panel.note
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
        *_rug_layers(panel, size[1]),
        *_line_layers(panel, lines, look),
        *_mark_layers(marks, look),
        *_pointer_layers(lines, key),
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


def _rug_layers(panel: Panel, height: int) -> list[Spec]:
    if not len(panel.rug):
        return []
    ticks = on_axis(panel.rug, panel.kind)
    return [
        {
            "data": pd.DataFrame({"x": ticks, "data at": panel.rug}),
            "mark": {"type": "tick", "orient": "vertical", "color": GREY, "size": 6},
            "encoding": {"y": {"value": height - 3}, "tooltip": tooltip(numbers=["data at"])},
        }
    ]


def _line_layers(panel: Panel, lines: pd.DataFrame, look: Look) -> list[Spec]:
    is_category = panel.kind == "category"
    shape = {
        "interpolate": "step-after" if panel.is_steps else "linear",
        "invalid": "break-paths-show-domains",
    }
    joined = {"color": look.color, "detail": {"field": "line"}, "tooltip": tooltip("line")}
    joined |= {"strokeDash": look.dash} if look.dash else {}
    drawn = lines[["x", "prediction", "line", "series", "dash"]]
    behind, front = drawn[lines["is_backdrop"]], drawn[~lines["is_backdrop"]]
    is_near = lines["is_near"][~lines["is_backdrop"]]
    width = 2.5 if front["line"].nunique() <= 10 else 1.3

    def layer(data: pd.DataFrame, **mark: object) -> list[Spec]:
        return [{"data": data, "mark": mark, "encoding": joined}] if len(data) else []

    layers = layer(behind, type="line", strokeWidth=1, opacity=0.35, **shape)
    if is_category or front["x"].nunique() == 1:
        layers += layer(front, type="line", strokeWidth=1, opacity=_FAINT)
        dots = {"type": "circle", "size": 24 * width}
        joined = {key: value for key, value in joined.items() if key != "strokeDash"}
        return (
            layers
            + layer(front[~is_near], opacity=_FAINT, **dots)
            + layer(front[is_near], opacity=1, **dots)
        )
    if not is_near.all():
        layers += layer(front, type="line", strokeWidth=width, opacity=_FAINT, **shape)
    solid = front.assign(prediction=front["prediction"].where(is_near))
    return layers + layer(solid, type="line", strokeWidth=width, **shape)


def _mark_layers(marks: pd.DataFrame, look: Look) -> list[Spec]:
    marks = marks.assign(residual=marks["outcome"] - marks["prediction"])
    data = marks[["x", "at", "line", "series", "prediction", "outcome", "residual", "is_backdrop"]]
    known = data.dropna(subset="outcome")
    tips = tooltip("line", "at", numbers=["prediction", "outcome", "residual"])
    sign = {"condition": {"test": "datum.residual > 0", "value": UP}, "value": DOWN}
    bars: list[Spec] = [
        {
            "data": known,
            "mark": {"type": "rule", "strokeWidth": 1.5, "opacity": 0.8},
            "encoding": {"y2": {"field": "outcome"}, "color": sign, "tooltip": tips},
        },
        {
            "data": known,
            "mark": {"type": "point", "shape": "diamond", "size": 36, "filled": True},
            "encoding": {
                "y": {"field": "outcome", "type": "quantitative"},
                "color": sign,
                "tooltip": tips,
            },
        },
    ]
    size = {"condition": {"test": "datum.is_backdrop", "value": 18}, "value": 80}
    dots = {
        "data": data,
        "mark": {"type": "circle", "opacity": 1, "stroke": INK, "strokeWidth": 1.5},
        "encoding": {
            "color": look.color,
            "size": size,
            "tooltip": tooltip("line", "at", numbers=["prediction"]),
        },
    }
    return [*(bars if len(known) else []), *([dots] if len(data) else [])]


def _pointer_layers(lines: pd.DataFrame, key: object) -> list[Spec]:
    """A ring at the point nearest to the pointer, and its figures at the top of the panel.

    They are not in a tooltip, where Vega-Lite 6.4 shows the nearest point's text as "undefined".
    """
    data = lines.loc[~lines["is_backdrop"], ["x", "at", "line", "prediction"]]
    # Charts that are combined must not share a name.
    name = f"pointer_{key}_{pd.util.hash_pandas_object(data['prediction']).sum() % 10**9}"
    select = {"type": "point", "nearest": True, "on": "pointerover", "clear": "pointerout"}
    is_picked = {"param": name, "empty": False}
    figures = "format(datum.prediction, '.4~r') + ' at ' + datum.at"
    figures += " + ', ' + datum.line" if data["line"].nunique() > 1 else ""
    label = {"type": "text", "align": "left", "color": INK, "fontWeight": "bold", "limit": 230}
    return [
        {
            "description": FOLLOWS_POINTER,
            "data": data,
            "transform": [{"filter": is_picked}, {"calculate": figures, "as": "figures"}],
            "mark": label,
            "encoding": {"x": {"value": 6}, "y": {"value": 4}, "text": {"field": "figures"}},
        },
        {
            "description": FOLLOWS_POINTER,
            "data": data,
            "params": [{"name": name, "select": select}],
            "mark": {"type": "point", "color": INK, "size": 60, "aria": False},
            "encoding": {
                "opacity": {"condition": {**is_picked, "value": 1}, "value": 0},
                "tooltip": tooltip(numbers=["prediction"]),
            },
        },
    ]


def styled(
    lines: pd.DataFrame, titles: Mapping[str, str | None]
) -> tuple[pd.DataFrame, Spec, Spec | None]:
    """Add `series` and `dash`, from the columns that `titles` names, in that order of priority.

    The first thing in which lines differ sets the colour, and the next the dash.
    Returns the lines, the colour encoding, and the dash encoding if one is needed.
    """
    varying = [column for column in titles if lines[column].nunique() > 1]
    first, *rest = varying or ["model"]
    color = _color(lines[first], titles.get(first))
    if not rest or lines[rest[0]].nunique() > len(_DASHES):
        return lines.assign(series=lines[first], dash=""), color, None
    scale = {"domain": lines[rest[0]].unique().tolist(), "range": _DASHES}
    legend = {"title": titles[rest[0]], "symbolType": "stroke"}
    dash = {"field": "dash", "type": "nominal", "scale": scale, "legend": legend}
    return lines.assign(series=lines[first], dash=lines[rest[0]]), color, dash


def line_names(lines: pd.DataFrame, columns: list[str]) -> pd.Series:
    """A name for each line, from those of these columns that vary."""
    first, *rest = [column for column in columns if lines[column].nunique() > 1] or ["model"]
    return lines[first].str.cat(lines[rest], sep=", ") if rest else lines[first]


def _color(values: pd.Series, title: str | None) -> Spec:
    distinct = values.dropna().unique().tolist()
    if values.name == "model":
        color = by_model(distinct)
    elif values.dtype.kind == "f":
        color = {"type": "quantitative", "scale": {"scheme": "viridis"}, "legend": {"title": title}}
    else:
        scale = {"domain": distinct, "range": [*PALETTE, *[FAINT] * len(distinct)][: len(distinct)]}
        color = {
            "type": "nominal",
            "scale": scale,
            "legend": {"title": title, "columns": 4, "symbolLimit": 12, **middle_cut(30)},
        }
    if color["legend"]:
        color["legend"] |= {"symbolOpacity": 1, "symbolStrokeWidth": 3, "symbolType": "stroke"}
    return {**color, "field": "series"}
