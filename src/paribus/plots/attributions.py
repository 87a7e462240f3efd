"""Features' contributions to predictions: a waterfall for one row, and a beeswarm for many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.data.table import Table
from paribus.plots.layout import cutoff_layers, figure
from paribus.plots.theme import (
    DOWN,
    FAINT,
    GREY,
    INK,
    UP,
    Spec,
    category,
    panel_title,
    prediction_axis,
    quantity,
    tooltip,
)
from paribus.quantity import Quantity
from paribus.text import counted, shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


MOST_OUTPUTS = 6
_WATERFALL_WIDTH, _SWARM_WIDTH, _LINE_HEIGHT = 420, 460, 30
_MOST_DOTS, _MOST_ROWS, _FEWEST_ROWS = 12_000, 600, 100
_COLUMNS = 110  # dots this close together are stacked
_LOW_TO_HIGH = ["#E69F00", "#B5667F", "#332288"]  # darker is higher, in any colour vision


@dataclass(frozen=True)
class Waterfall:
    """One waterfall, for one model, row and output."""

    title: str  # shown if the chart has several
    baseline: float
    labels: Sequence[str]  # such as "age = 47", in the order to draw
    contributions: np.ndarray
    errors: np.ndarray | None = None  # standard errors, if the contributions were sampled


def waterfall_chart(
    waterfalls: Sequence[Waterfall],
    title: str,
    subtitle: str,
    quantity: Quantity,
    max_features: int,
) -> "Figure":
    """Past `max_features`, neighboring small steps share a bar."""
    frames = [_bars(waterfall, quantity, max_features) for waterfall in waterfalls]
    ends = np.concatenate([frame[["start", "end"]].to_numpy().ravel() for frame in frames])
    ends = np.append(ends, [] if quantity.cutoff is None else quantity.cutoff)
    margin = np.ptp(ends) or 1.0
    domain = [ends.min() - 0.04 * margin, ends.max() + 0.24 * margin]  # room for the figures
    views = [_waterfall_view(frame, quantity, domain) for frame in frames]
    if len(views) > 1:
        for view, waterfall in zip(views, waterfalls, strict=True):
            view["title"] = panel_title(shortened(waterfall.title, 70))
    return figure(views, title, subtitle)


def _bars(waterfall: Waterfall, quantity: Quantity, max_features: int) -> pd.DataFrame:
    labels, amounts, errors = [], [], []
    for run in _runs(waterfall.contributions, max_features):
        is_one = len(run) == 1
        labels.append(waterfall.labels[run[0]] if is_one else counted(len(run), "other feature"))
        amounts.append(waterfall.contributions[run].sum())
        errors.append(waterfall.errors[run[0]] if is_one and waterfall.errors is not None else 0)
    path = waterfall.baseline + np.cumsum([0, *amounts])
    first, last = quantity.texts([path[0], path[-1]])
    told = [
        quantity.signed(amount) + (f", give or take {quantity.change(error)}" if error else "")
        for amount, error in zip(amounts, errors, strict=True)
    ]
    steps = ["the average prediction", *labels, "this prediction"]
    return pd.DataFrame(
        {
            "order": range(len(steps)),
            "step": steps,
            "label": _distinct([*map(_label, steps)]),
            "start": [path[0], *path],
            "end": [*path, path[-1]],
            "effect": ["total", *("raises" if a > 0 else "lowers" for a in amounts), "total"],
            "amount": [first, *quantity.column(amounts, "+"), last],
            "told": [first, *told, last],
        }
    )


def _distinct(labels: list[str]) -> list[str]:
    """An axis takes equal names for one, so a repeat gets spaces that have no width."""
    return [label + "\u200b" * labels[:k].count(label) for k, label in enumerate(labels)]


def _names(labels: list[str]) -> Spec:
    y = category("label", labels, width=64)
    y["axis"] |= {"ticks": False, "domain": False, "labelColor": INK, "labelPadding": 8}
    return y


def _label(step: str) -> str:
    return " = ".join(shortened(part, 30) for part in step.split(" = "))


def _runs(contributions: np.ndarray, max_features: int) -> list[np.ndarray]:
    """Runs of steps, one per bar: as many of the largest alone as fit, and those between as one."""
    positions, by_size = (
        np.arange(len(contributions)),
        np.argsort(-abs(contributions), kind="stable"),
    )
    for n_alone in range(max_features, -1, -1):
        cuts = np.unique([by_size[:n_alone], by_size[:n_alone] + 1])
        runs = [run for run in np.split(positions, cuts) if len(run)]
        if len(runs) <= max_features + 1:
            break
    return runs


def _waterfall_view(bars: pd.DataFrame, quantity: Quantity, domain: list[float]) -> Spec:
    x = prediction_axis(quantity, domain)
    is_total = "datum.effect == 'total'"
    colors = {"domain": ["raises", "lowers"], "range": [UP, DOWN]}
    steps = {
        "data": bars,
        "transform": [{"calculate": "max(datum.start, datum.end)", "as": "right"}],
        "encoding": {
            "y": _names(bars["label"].tolist()),
            "tooltip": tooltip("step", "told", step="With", told="Prediction"),
        },
        "layer": [
            {
                "transform": [{"filter": f"datum.order < {len(bars) - 1}"}],
                "mark": {"type": "tick", "color": GREY, "thickness": 1, "size": 20},
                "encoding": {"x": {"field": "end", **x}},
            },
            {
                "transform": [{"filter": f"!({is_total})"}],
                "mark": {"type": "bar", "size": 16},
                "encoding": {
                    "x": {"field": "start", **x},
                    "x2": {"field": "end"},
                    "color": {"field": "effect", "scale": colors, "legend": None},
                },
            },
            {
                "transform": [{"filter": is_total}],
                "mark": {"type": "circle", "color": INK, "size": 90, "opacity": 1},
                "encoding": {"x": {"field": "end", **x}},
            },
            {
                "mark": {"type": "text", "align": "left", "dx": 8, "color": INK},
                "encoding": {"x": {"field": "right", **x}, "text": {"field": "amount"}},
            },
        ],
    }
    layers = [*cutoff_layers(quantity, "x"), steps]
    return {"width": _WATERFALL_WIDTH, "height": {"step": 24}, "layer": layers}


@dataclass(frozen=True)
class Swarm:
    """One panel, for one model and output."""

    title: str  # shown if the chart has several
    rows: Table
    contributions: np.ndarray  # (rows, features)


def beeswarm_chart(
    swarms: Sequence[Swarm], title: str, subtitle: str, outcome: Quantity, max_features: int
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
    views = [_swarm_view(_stacked(frame, domain), outcome, domain) for frame in frames]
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
                "feature": feature.label,
                "value": [feature.worded(value) for value in values],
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
    return dots.assign(y=(height / tallest).round(3))


def _swarm_view(dots: pd.DataFrame, outcome: Quantity, domain: list[float]) -> Spec:
    lines = dots.drop_duplicates("line")
    labels = _distinct([*map(shortened, lines["feature"])])
    dots = dots.assign(label=np.array(labels)[dots["line"]])
    x = quantity("contribution", f"how far it moves the {outcome.title}", domain=domain, nice=False)
    x["axis"] |= {"tickCount": 7} | ({"format": "+%"} if outcome.is_share else {})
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
        "y": _names(labels),
        "yOffset": {"field": "y", "type": "quantitative", "scale": {"domain": [-1.2, 1.2]}},
        "tooltip": tooltip(
            "row", "feature", "value", numbers=["contribution"], contribution="Moves it by"
        ),
    }
    return {
        "data": dots,
        "width": _SWARM_WIDTH,
        "height": {"step": _LINE_HEIGHT},
        "layer": [
            {
                "data": pd.DataFrame({"contribution": [0.0]}),
                "mark": {"type": "rule", "color": FAINT},
                "encoding": {"x": x, "tooltip": {"value": "No effect"}},
            },
            {"transform": [{"filter": "!isValid(datum.rank)"}], "mark": dot, "encoding": place},
            {
                "transform": [{"filter": "isValid(datum.rank)"}],
                "mark": dot,
                "encoding": {**place, "color": color},
            },
        ],
    }
