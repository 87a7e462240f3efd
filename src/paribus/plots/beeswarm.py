"""Each feature's contributions to many rows, one dot a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.data.table import Table
from paribus.plots.layout import figure
from paribus.plots.theme import FAINT, GREY, INK, Spec, panel_title, quantity, tooltip
from paribus.text import counted, shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_WIDTH, _LINE_HEIGHT = 460, 30
_MOST_DOTS, _MOST_ROWS, _FEWEST_ROWS = 12_000, 600, 100
_COLUMNS = 110  # dots this close together are stacked
_LOW_TO_HIGH = ["#E69F00", "#B5667F", "#332288"]  # darker is higher, in any colour vision


@dataclass(frozen=True)
class Swarm:
    """One panel, for one model and output."""

    title: str  # shown if the chart has several
    rows: Table
    contributions: np.ndarray  # (rows, features)


def beeswarm_chart(
    swarms: Sequence[Swarm], title: str, subtitle: str, outcome: str, max_features: int
) -> "Figure":
    """The features past `max_features` are summed into one line."""
    n_rows, n_features = swarms[0].contributions.shape
    n_lines = len(swarms) * min(n_features, max_features + 1)
    n_shown = min(n_rows, _MOST_ROWS, max(_FEWEST_ROWS, _MOST_DOTS // n_lines))
    shown = np.sort(np.random.default_rng(0).choice(n_rows, n_shown, replace=False))
    frames = [_dots(swarm, shown, max_features) for swarm in swarms]
    amounts = np.concatenate([[0], *(frame["contribution"] for frame in frames)])
    margin = 0.02 * (np.ptp(amounts) or 1.0)
    domain = [amounts.min() - margin, amounts.max() + margin]
    views = [_view(_stacked(frame, domain), outcome, domain) for frame in frames]
    if len(views) > 1:
        for view, swarm in zip(views, swarms, strict=True):
            view["title"] = panel_title(shortened(swarm.title, 70))
    subtitle += " Each dot is a row"
    subtitle += f", for {n_shown:,} of the {n_rows:,} drawn at random." if n_shown < n_rows else "."
    if any(frame["rank"].isna().any() for frame in frames):
        subtitle += " Grey dots have no value that is high or low."
    return figure(views, title, subtitle)


def _dots(swarm: Swarm, shown: np.ndarray, max_features: int) -> pd.DataFrame:
    rows, contributions = swarm.rows, swarm.contributions[shown]
    order = np.argsort(-abs(swarm.contributions).mean(axis=0), kind="stable")
    n_named = max_features if len(order) > max_features + 1 else len(order)
    lines = []
    for j in order[:n_named]:
        feature, values = rows.schema[j], rows.values[shown, j]
        has_order = not feature.is_categorical or feature.is_ordered
        ranks = pd.Series(values).rank()
        lines.append(
            {
                "feature": feature.name,
                "value": [feature.text(value) for value in values],
                "rank": (ranks - 0.5) / ranks.count() if has_order else np.nan,
                "contribution": contributions[:, j],
            }
        )
    if n_named < len(order):
        name, rest = counted(len(order) - n_named, "other feature"), order[n_named:]
        total = contributions[:, rest].sum(axis=1)
        lines.append({"feature": name, "value": "", "rank": np.nan, "contribution": total})
    names = [rows.row_name(position).removeprefix("row ") for position in shown]
    frames = [pd.DataFrame({**line, "row": names, "line": i}) for i, line in enumerate(lines)]
    return pd.concat(frames, ignore_index=True)


def _stacked(dots: pd.DataFrame, domain: list[float]) -> pd.DataFrame:
    """Add `y`: dots that would overlap go above and below their line in turn."""
    column = ((dots["contribution"] - domain[0]) / np.ptp(domain) * _COLUMNS).astype(int)
    place = dots.groupby([dots["line"], column]).cumcount()
    height = (place + 1) // 2 * (-1) ** place
    tallest = height.abs().groupby(dots["line"]).transform("max").clip(lower=4)
    return dots.assign(y=(dots["line"] + 0.4 * height / tallest).round(3))


def _view(dots: pd.DataFrame, outcome: str, domain: list[float]) -> Spec:
    lines = dots.drop_duplicates("line")
    labels = pd.DataFrame(
        {"y": lines["line"], "feature": lines["feature"], "label": lines["feature"].map(shortened)}
    )
    x = quantity("contribution", f"contribution to the {outcome}", domain=domain, nice=False)
    x["axis"]["tickCount"] = 7
    y = {**quantity("y", domain=[len(lines) - 0.5, -0.5], nice=False, zero=False), "axis": None}
    legend = {
        "title": "the feature's value",
        "values": [0, 1],
        "labelExpr": "datum.value ? 'high' : 'low'",
        "gradientLength": 120,
        "gradientThickness": 8,
    }
    color = {
        "field": "rank",
        "type": "quantitative",
        "scale": {"domain": [0, 0.5, 1], "range": _LOW_TO_HIGH, "interpolate": "lab"},
        "legend": legend if dots["rank"].notna().any() else None,
    }
    dot = {"type": "circle", "size": 18, "opacity": 0.8, "color": GREY}
    place = {
        "x": x,
        "y": y,
        "tooltip": tooltip("row", "feature", "value", numbers=["contribution"]),
    }
    return {
        "data": dots,
        "width": _WIDTH,
        "height": _LINE_HEIGHT * len(lines),
        "layer": [
            {
                "data": labels,
                "mark": {"type": "text", "align": "right", "x": -8, "color": INK},
                "encoding": {"y": y, "text": {"field": "label"}, "tooltip": tooltip("feature")},
            },
            {
                "data": pd.DataFrame({"contribution": [0.0]}),
                "mark": {"type": "rule", "color": FAINT},
                "encoding": {"x": x, "tooltip": tooltip(numbers=["contribution"])},
            },
            {"transform": [{"filter": "!isValid(datum.rank)"}], "mark": dot, "encoding": place},
            {
                "transform": [{"filter": "isValid(datum.rank)"}],
                "mark": dot,
                "encoding": {**place, "color": color},
            },
        ],
    }
