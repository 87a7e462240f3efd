"""The charts of profiles: ICE curves, alone, among the neighbors' or averaged, and heat maps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus._runtime.blocks import evenly_spaced
from paribus.plots.layout import figure
from paribus.plots.panels import (
    Look,
    Panel,
    fitted,
    line_names,
    number_axis,
    on_axis,
    panel_grid,
    panel_view,
    prediction_domain,
    styled,
    tails_note,
)
from paribus.plots.theme import PALETTE, Spec, middle_cut, panel_title, tooltip
from paribus.quantity import Quantity
from paribus.text import number, shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


_MAX_LEVELS = 25
_MAX_CELLS = 22_500  # in all the maps together; Vega draws 10,000 a second
_QUANTILE_TITLES = {
    "quantile": "share of the data at or below the value",
    "relative quantile": "change in the share of the data at or below the value",
}


def what_if_chart(
    lines: pd.DataFrame,
    panels: list[Panel],
    *,
    x: str,
    color: str | None,
    goal: tuple[float, float] | None,
    title: str,
    note: str,
    quantity: Quantity,
) -> "Figure":
    """`lines` is the result's table, with `name`, `is_near`, `outcome`, and `shade` for `color`."""
    lines = lines.assign(is_backdrop=False, line=line_names(lines, ["model", "output", "name"]))
    if lines["name"].nunique() < lines["row"].nunique():  # an index with repeats
        lines["line"] += " (position " + lines["row"].astype(str) + ")"
    if lines["output"].nunique() > 1 or lines["row"].nunique() > len(PALETTE):
        lines["outcome"] = np.nan  # so many bars would hide the profiles
    titles: dict[str, str | None] = {"shade": color} if color else {}
    titles |= {"model": None, "output": None}
    if not color and lines["name"].nunique() <= len(PALETTE):
        titles["name"] = None
    if x not in _QUANTILE_TITLES:
        lines, panels = fitted(lines, lines[lines["is_actual"]], panels)
        note += tails_note(panels)
    ends = [end for end in goal or () if np.isfinite(end)]
    domain = prediction_domain(lines["prediction"], lines["outcome"], quantity.cutoff, ends)
    subtitle = _key(lines, goal) + note

    numeric = [panel for panel in panels if panel.kind != "category"]
    views = []
    if x in _QUANTILE_TITLES and numeric:
        views.append(_quantile_view(lines, numeric, x, Look(quantity, domain, {}, None, goal)))
        panels = [panel for panel in panels if panel.kind == "category"]
    if x == "offset":
        lines = lines.assign(x=lines["offset"])
        panels = [_from_own_value(panel) for panel in panels]
    if panels:
        lines, colors, dash = styled(lines, titles)
        look = Look(quantity, domain, colors, dash, goal)
        views.append(panel_grid(panels, lines, lines[lines["is_actual"]], look))
    chart = figure(views, title, subtitle, width=600 if len(panels) < 2 else 780)
    chart.resolve = {"scale": {"color": "independent", "strokeDash": "independent"}}
    return chart


def _key(lines: pd.DataFrame, goal: tuple[float, float] | None) -> str:
    own = lines[lines["is_actual"]]
    parts = [
        "One feature changes at a time; the ringed dot is the row as it is.",
        "The diamond is the outcome recorded for these values."
        if own["outcome"].notna().any()
        else "",
        "Faint stretches have no similar row in the data." if not lines["is_near"].all() else "",
        "The goal is shaded." if goal else "",
    ]
    return " ".join(filter(None, parts))


def _from_own_value(panel: Panel) -> Panel:
    if panel.kind == "category":
        return panel
    note = ", change in days" if panel.kind == "date" else ", change" + panel.note.lstrip(",")
    return Panel(
        panel.feature, "number", panel.is_steps, note=note, label=panel.label, worded=panel.worded
    )


def _quantile_view(lines: pd.DataFrame, panels: list[Panel], x: str, look: Look) -> Spec:
    rank = {panel.feature: position for position, panel in enumerate(panels)}
    lines = lines[lines["feature"].isin(rank) & lines["value"].notna()].sort_values(
        "feature", key=lambda s: s.map(rank), kind="stable"
    )
    own = lines["quantile"].where(lines["is_actual"]).groupby([lines["feature"], lines["line"]])
    origin = own.transform("max") if x == "relative quantile" else 0
    labels = lines["feature"].map({panel.feature: panel.label for panel in panels})
    lines = lines.assign(
        x=lines["quantile"] - origin, feature=labels, line=labels + ": " + lines["line"]
    )
    lines, color, dash = styled(lines, {"feature": None, "model": None, "output": None})
    lines["feature"] = ""
    panel = Panel("", "number", panels[0].is_steps, x_format="+.0%" if "relative" in x else ".0%")
    look = replace(look, color=color, dash=dash)
    view = panel_view(panel, lines, lines[lines["is_actual"]], look, (560, 300))
    del view["title"]
    for layer in view["layer"]:
        if "axis" in layer["encoding"].get("x", {}):
            layer["encoding"]["x"]["axis"]["title"] = _QUANTILE_TITLES[x]
    return view


def stability_chart(
    lines: pd.DataFrame,
    marks: pd.DataFrame,
    panels: list[Panel],
    title: str,
    note: str,
    quantity: Quantity,
) -> "Figure":
    """Both frames have `name`, and a null `neighbor` for the row itself. `marks` has `residual`."""
    shown = [panel.feature for panel in panels]
    titles = dict.fromkeys(["model", "output"])
    lines, color, dash = styled(_named(lines[lines["feature"].isin(shown)]), titles)
    marks, _, _ = styled(_named(marks), titles)
    has_bars = marks["output"].nunique() == 1 and marks["residual"].notna().any()
    marks["outcome"] = marks["prediction"] + marks["residual"] if has_bars else np.nan
    lines, panels = fitted(lines, marks, panels)
    note += tails_note(panels)
    domain = prediction_domain(
        lines["prediction"], marks["prediction"], marks["outcome"], quantity.cutoff
    )
    look = Look(quantity, domain, color, dash)
    subtitle = "The bold line is the row, and the thin lines are its neighbors."
    if has_bars:
        subtitle += (
            " Each dot is a neighbor's prediction, and the diamond joined to it the outcome."
        )
    view = panel_grid(panels, lines.assign(is_near=True), marks, look)
    return figure([view], title, subtitle + note, width=600 if len(panels) < 2 else 780)


def _named(points: pd.DataFrame) -> pd.DataFrame:
    points = points.assign(is_backdrop=points["neighbor"].notna())
    return points.assign(line=line_names(points, ["model", "output", "name"]))


@dataclass(frozen=True)
class Axis:
    name: str
    kind: str
    limits: tuple[float, float] | None = None  # as a panel's
    worded: Callable[[float], str] = number


def heat_map_chart(
    maps: dict[str, pd.DataFrame], x: Axis, y: Axis, title: str, quantity: Quantity
) -> "Figure":
    """Each frame is one output's part of the result's table, with `is_actual`."""
    size = 400 if len(maps) == 1 else 280
    n_points = int((_MAX_CELLS / len(maps)) ** 0.5)
    views, is_thinned = [], False
    for name, cells in maps.items():
        shown = cells[_is_shown(cells, "x", x, n_points) & _is_shown(cells, "y", y, n_points)]
        is_thinned |= len(shown) < len(cells)
        view = _heat_map_view(shown, x, y, size, quantity)
        views.append(view | {"title": panel_title(name)} if name else view)
    subtitle = "The ring is the row as it is."
    if is_thinned:
        subtitle += " Some values are left out; the table has them all."
    return figure([{"concat": views, "columns": 2}], title, subtitle)


def _is_shown(cells: pd.DataFrame, side: str, axis: Axis, n_points: int) -> pd.Series:
    """Of too many values: the row's own, and others spread evenly from lowest to highest."""
    keys = cells[f"level_{side}" if axis.kind == "category" else f"value_{side}"]
    means = cells["prediction"].groupby(keys).mean()
    if axis.limits is not None:
        wanted = np.append(axis.limits, keys[cells["is_actual"]].dropna())
        means = means.loc[wanted.min() : wanted.max()]
    ordered = means.sort_values().index if axis.kind == "category" else means.index
    most = _MAX_LEVELS if axis.kind == "category" else n_points
    spread = evenly_spaced(len(ordered), most)
    return keys.isin([*ordered[spread], *keys[cells["is_actual"]].dropna()])


def _heat_map_view(cells: pd.DataFrame, x: Axis, y: Axis, size: int, quantity: Quantity) -> Spec:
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
        data[f"{side} value"] = (
            level
            if axis.kind == "date"
            else values.map({v: axis.worded(v) for v in values.unique()})
        )
        data[side] = on_axis(values, axis.kind)
        data[f"{side}_from"], data[f"{side}_to"] = _edges(data[side].to_numpy())
        middles[side] = number_axis(side, axis.kind, values=data[side])
        middles[side]["axis"] |= label
        middles[side]["scale"]["padding"] = 0
        spans |= {
            side: {**middles[side], "field": f"{side}_from"},
            f"{side}2": {"field": f"{side}_to"},
        }
    legend = {"title": shortened(quantity.title, 60), "type": "gradient"}
    legend |= {"format": "%"} if quantity.is_share else {}
    color = {
        "field": "prediction",
        "type": "quantitative",
        "scale": {"scheme": "viridis"},
        "legend": legend,
    }
    data["says"] = quantity.column(data["prediction"].tolist())
    data["pair"] = data.pop("x value").astype(str) + " and " + data.pop("y value").astype(str)
    tips = tooltip("pair", "says", pair="At", says="Prediction")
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


def dependence_chart(
    means: pd.DataFrame,
    singles: pd.DataFrame | None,
    panels: list[Panel],
    by: str | None,
    title: str,
    subtitle: str,
    quantity: Quantity,
) -> "Figure":
    """Both frames have the columns of the result's table. `singles` repeats it for each row."""
    keys = ["model", "group", "output"]
    lines = means.assign(is_backdrop=False, line=line_names(means, keys))
    if singles is not None:
        point = [*keys, "feature", "value", "level"]
        row = singles.groupby(point, dropna=False, sort=False).cumcount().astype(str)
        names = line_names(singles, keys) + ", single row " + row
        lines = pd.concat([lines, singles.assign(is_backdrop=True, line=names)], ignore_index=True)
    lines = lines[lines["feature"].isin([panel.feature for panel in panels])]
    lines, color, dash = styled(lines, {"group": by, "model": None, "output": None})
    lines = lines.assign(is_near=True, outcome=np.nan)
    lines, panels = fitted(lines, lines[:0], panels)
    subtitle += tails_note(panels)
    # A mean is no decision, so the cut-off is drawn only where it leaves the curves their room.
    domain = prediction_domain(lines["prediction"])
    if quantity.cutoff is not None and not domain[0] < quantity.cutoff < domain[1]:
        quantity = replace(quantity, cutoff=None)
    look = Look(quantity, domain, color, dash)
    view = panel_grid(panels, lines, lines[:0], look)
    return figure([view], title, subtitle, width=600 if len(panels) < 2 else 780)
