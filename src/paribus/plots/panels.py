"""Panels of profiles on one prediction axis: the drawing behind what-if, stability and dependence.

`lines` has `feature`, `value`, `level`, `prediction`, `line` (which points are joined), `series`
(the colour), `dash`, `is_backdrop` (thin, behind the others) and `is_near` (else drawn faint).
`marks`, the dots, has the same columns and `outcome`, to which a bar is drawn where it is known.
"""

import json
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from paribus.plots.layout import cutoff_layers, goal_layer
from paribus.plots.theme import (
    FAINT,
    FOLLOWS_POINTER,
    GREY,
    INK,
    PALETTE,
    QUIET,
    Spec,
    by_model,
    middle_cut,
    panel_title,
    prediction_axis,
    tooltip,
)
from paribus.quantity import Quantity
from paribus.text import MISSING, number, shortened

Values = TypeVar("Values", np.ndarray, pd.Series)

_FAINT = 0.25
MAX_LEVELS = 12
_MISSING_GAP = 30  # pixels from the end of a numeric axis to the place for missing
_MOST_TARGETS = 1200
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
    limits: tuple[float, float] | None = None  # where the rows are, if a long tail lies beyond
    worded: Callable[[float], str] = number  # a number's value, for a tooltip
    has_words: bool = False  # for some of its numbers


@dataclass(frozen=True)
class Look:
    """What the panels of one chart share."""

    quantity: Quantity
    domain: list[float]
    color: Spec
    dash: Spec | None = None
    goal: tuple[float, float] | None = None


def on_axis(values: Values, kind: str) -> Values:
    """A table's `value` as Vega wants it, which for a date is in milliseconds and not days."""
    return values * 86_400_000 if kind == "date" else values


def prediction_domain(*values: object) -> list[float]:
    known = np.concatenate([np.ravel(np.array(some, dtype=float)) for some in values])
    low, high = np.nanmin(known), np.nanmax(known)
    margin = (high - low) or abs(high) or 1.0
    return [low - 0.08 * margin, high + 0.08 * margin]


def fitted(
    points: pd.DataFrame, marks: pd.DataFrame, panels: Sequence[Panel]
) -> tuple[pd.DataFrame, list[Panel]]:
    """Without the long tails. A panel keeps its marks, and its `limits` only if they cut."""
    is_kept, ended = np.ones(len(points), bool), []
    for panel in panels:
        is_own = (points["feature"] == panel.feature).to_numpy()
        values = points["value"].to_numpy()
        if panel.limits is not None and np.isfinite(values[is_own]).any():
            marked = marks["value"][marks["feature"] == panel.feature]
            wanted = np.append(panel.limits, marked[np.isfinite(marked)])
            is_out = is_own & ((values < wanted.min()) | (values > wanted.max()))
            if is_out.any() and len(np.unique(values[is_own & ~is_out])) > 2:
                is_kept &= ~is_out
                ended.append(panel)
                continue
        ended.append(replace(panel, limits=None))
    return points[is_kept], ended


def tails_note(panels: Sequence[Panel]) -> str:
    is_cut = any(panel.limits for panel in panels)
    return " Axes end where the rows thin out, and leave out the most extreme values." * is_cut


def panel_grid(
    panels: Sequence[Panel], lines: pd.DataFrame, marks: pd.DataFrame, look: Look
) -> Spec:
    size = {1: (560, 300), 2: (360, 240)}.get(len(panels), (240, 160))
    views = [panel_view(panel, lines, marks, look, size) for panel in panels]
    for view in views[1::3] + views[2::3]:
        view["encoding"]["y"]["axis"]["title"] = None
    return {"concat": views, "columns": 3, "spacing": 18}


def panel_view(
    panel: Panel,
    lines: pd.DataFrame,
    marks: pd.DataFrame,
    look: Look,
    size: tuple[int, int],
) -> Spec:
    lines, marks = (_placed(f[f["feature"] == panel.feature], panel) for f in (lines, marks))
    title = shortened(panel.label or panel.feature, size[0] // 7 - len(panel.note)) + panel.note
    if panel.kind == "category":
        levels, n_levels = _shown_levels(panel, lines, marks)
        lines, marks = (frame[frame["x"].isin(levels)] for frame in (lines, marks))
        title += f" ({len(levels)} of {n_levels:,})" if len(levels) < n_levels else ""
        x = _level_axis(levels, size[0])
    else:
        x = number_axis("x", panel.kind, panel.x_format, lines["x"])
        x["axis"] |= _worded_ticks(panel, lines)
    y = prediction_axis(look.quantity, look.domain)
    y["axis"]["title"] = _upright_title(look.quantity.title, size[1])
    (lines, gap_lines), (marks, gap_marks) = (
        (frame[frame["x"].notna()], frame[frame["x"].isna()]) for frame in (lines, marks)
    )
    layers = [
        *_rug_layers(panel, lines, size[1]),
        *_line_layers(panel, lines, look),
        *_pointer_layers(lines, look),
        *_mark_layers(marks, look),
    ]
    for layer in layers:
        layer["encoding"] = {"x": x, **layer["encoding"]}
    behind = [goal_layer(look.goal, "y", look.domain)] if look.goal else []
    return {
        "title": panel_title(title),
        "width": size[0] - (_MISSING_GAP + 20) * bool(len(gap_lines)),
        "height": size[1],
        "encoding": {"y": {"field": "prediction", **y}},
        "layer": [
            *behind,
            *cutoff_layers(look.quantity, "y"),
            *layers,
            *_missing_layers(gap_lines, gap_marks, look),
        ],
    }


def _missing_layers(lines: pd.DataFrame, marks: pd.DataFrame, look: Look) -> list[Spec]:
    """A missing number has a place of its own, past the end of the axis."""
    if lines.empty:
        return []
    front = lines[~lines["is_backdrop"]]
    dots = {
        "data": _told(front, look).assign(series=front["series"]),
        "mark": {"type": "circle", "size": 60, "opacity": 1},
        "encoding": {"color": look.color, "tooltip": _tips(front)},
    }
    name = {
        "data": {"values": [{"prediction": look.domain[0]}]},
        "mark": {"type": "text", "text": MISSING, "color": QUIET, "baseline": "top", "dy": 7},
    }
    layers: list[Spec] = [dots, name, *_mark_layers(marks, look)]
    for layer in layers:
        layer["mark"] |= {"x": "width", "xOffset": _MISSING_GAP}
    return layers


def _upright_title(text: str, height: int) -> str | list[str]:
    """On two lines if one is too short."""
    if len(text) <= height // 5:
        return text
    return textwrap.wrap(shortened(text, height // 4), height // 6)


def _placed(points: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """With each point's place on the axis, `x`, which is NaN for missing, and its words, `at`."""
    if panel.kind == "category":
        return points.assign(x=points["level"], at=points["level"])
    x = on_axis(points.get("x", points["value"]), panel.kind)
    words = {value: panel.worded(value) for value in points["value"].dropna().unique()}
    at = points["level"].astype(object).where(points["level"].notna(), points["value"].map(words))
    return points.assign(x=x, at=at)[np.isfinite(x) | points["value"].isna()]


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


def number_axis(
    field: str, kind: str, number_format: str | None = None, values: pd.Series | None = None
) -> Spec:
    axis: Spec = {"title": None, "tickCount": 5, "grid": False, "labelOverlap": True}
    if kind == "date":
        return {"field": field, "type": "temporal", "scale": {"type": "utc"}, "axis": axis}
    if number_format:
        axis["format"] = number_format
    else:  # 1990 and not 1,990; 250k and not 250,000, and then 5k too
        is_large = values is not None and values.abs().max() >= 1e4
        test = "true" if is_large else "abs(datum.value) >= 1e4"
        axis["labelExpr"] = f"format(datum.value, {test} ? '~s' : '~g')"
        axis |= {} if values is None or (values % 1).any() else {"tickMinStep": 1}
    scale = {"zero": False, "nice": False, "padding": 6}
    return {"field": field, "type": "quantitative", "scale": scale, "axis": axis}


def _worded_ticks(panel: Panel, lines: pd.DataFrame) -> Spec:
    """For a few numbers of which some are codes with words: a tick at each."""
    ticks = lines.dropna(subset="x").drop_duplicates("x")
    if not panel.has_words or len(ticks) > MAX_LEVELS:
        return {}
    values, words = ticks["x"].tolist(), [shortened(text, 22) for text in ticks["at"]]
    labels = f"{json.dumps(words)}[indexof({json.dumps(values)}, datum.value)]"
    return {
        "values": values,
        "labelExpr": labels,
        "labelAngle": -40,
        "labelOverlap": False,
        "tickCount": 100,
    }


def _rug_layers(panel: Panel, lines: pd.DataFrame, height: int) -> list[Spec]:
    rug = panel.rug
    if panel.limits is not None:
        rug = rug[(rug >= lines["value"].min()) & (rug <= lines["value"].max())]
    if not len(rug):
        return []
    return [
        {
            "data": pd.DataFrame({"x": on_axis(rug, panel.kind)}),
            "mark": {"type": "tick", "orient": "vertical", "color": GREY, "size": 6},
            "encoding": {
                "y": {"value": height - 3},
                "tooltip": {"value": "The data has rows here"},
            },
        }
    ]


def _line_layers(panel: Panel, lines: pd.DataFrame, look: Look) -> list[Spec]:
    is_category = panel.kind == "category"
    shape = {
        "interpolate": "step-after" if panel.is_steps else "linear",
        "invalid": "break-paths-show-domains",
    }
    joined = {
        "color": look.color,
        "detail": {"field": "line"},
        "tooltip": tooltip("line", line="Line"),
    }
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


def _told(points: pd.DataFrame, look: Look) -> pd.DataFrame:
    """What a tooltip needs."""
    says = [look.quantity.text(prediction) for prediction in points["prediction"]]
    return points[["x", "at", "line", "prediction"]].assign(says=says)


def _tips(points: pd.DataFrame, *more: str) -> list[Spec]:
    whose = ["line"] * (points["line"].nunique() > 1)
    words = {"line": "For", "at": "At", "says": "Prediction", "happened": "Outcome"}
    return tooltip(*whose, "at", "says", *more, **words)


def _mark_layers(marks: pd.DataFrame, look: Look) -> list[Spec]:
    kept = {name: marks[name] for name in ("series", "outcome", "is_backdrop")}
    happened = [_outcome_text(outcome, look.quantity) for outcome in marks["outcome"]]
    data = _told(marks, look).assign(**kept, happened=happened)
    known, tips = data.dropna(subset="outcome"), _tips(marks, "happened")
    bars: list[Spec] = [
        {
            "data": known,
            "mark": {"type": "rule", "color": GREY, "opacity": 0.8},
            "encoding": {"y2": {"field": "outcome"}, "tooltip": tips},
        },
        {
            "data": known,
            "mark": {"type": "point", "shape": "diamond", "size": 40, "filled": True, "color": INK},
            "encoding": {"y": {"field": "outcome", "type": "quantitative"}, "tooltip": tips},
        },
    ]
    size = {"condition": {"test": "datum.is_backdrop", "value": 18}, "value": 80}
    dots = {
        "data": data.sort_values("is_backdrop", ascending=False, kind="stable"),
        "mark": {"type": "circle", "opacity": 1, "stroke": INK, "strokeWidth": 1.5},
        "encoding": {"color": look.color, "size": size, "tooltip": tips},
    }
    return [*(bars if len(known) else []), *([dots] if len(data) else [])]


def _outcome_text(outcome: float, quantity: Quantity) -> str:
    if np.isnan(outcome):
        return ""
    if quantity.is_share and round(outcome, 9) in (0, 1):
        return "it happened" if outcome > 0.5 else "it did not happen"
    return quantity.text(outcome)


def _pointer_layers(lines: pd.DataFrame, look: Look) -> list[Spec]:
    """Unseen targets along the lines, for their tooltips. They lie under the marks."""
    front = lines[~lines["is_backdrop"]]
    front = front[:: 1 + len(front) // _MOST_TARGETS]
    return [
        {
            "description": FOLLOWS_POINTER,
            "data": _told(front, look),
            "mark": {"type": "circle", "size": 300, "opacity": 0, "aria": False},
            "encoding": {"tooltip": _tips(front)},
        }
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
