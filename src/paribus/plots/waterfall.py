"""From the mean prediction to one row's, a feature at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.plots.figure import Figure, figure
from paribus.plots.theme import DOWN, GREY, INK, UP, Spec, panel_title, tooltip
from paribus.text import counted, number, shortened, signed

_WIDTH = 420


@dataclass(frozen=True)
class Steps:
    """One waterfall, for one model, row and output."""

    title: str  # shown if the chart has several
    baseline: float
    labels: Sequence[str]  # such as "age = 47", in the order to draw
    contributions: np.ndarray
    errors: np.ndarray | None = None  # standard errors, if the contributions were sampled


def waterfall_chart(
    waterfalls: Sequence[Steps], title: str, subtitle: str, quantity: str, max_features: int
) -> Figure:
    """The steps past `max_features` are drawn as one."""
    frames = [_bars(steps, max_features) for steps in waterfalls]
    ends = np.concatenate([frame[["start", "end"]].to_numpy().ravel() for frame in frames])
    margin = np.ptp(ends) or 1.0
    domain = [ends.min() - 0.04 * margin, ends.max() + 0.18 * margin]  # room for the figures
    views = [_view(frame, quantity, domain) for frame in frames]
    if len(views) > 1:
        for view, steps in zip(views, waterfalls, strict=True):
            view["title"] = panel_title(shortened(steps.title, 70))
    return figure(views, title, subtitle)


def _bars(steps: Steps, max_features: int) -> pd.DataFrame:
    labels, amounts = list(steps.labels), list(steps.contributions)
    errors = np.zeros(len(labels)) if steps.errors is None else steps.errors
    texts = [
        signed(a) + (f" ± {number(e, 1)}" if e else "")
        for a, e in zip(amounts, errors, strict=True)
    ]
    if len(labels) > max_features + 1:
        labels[max_features:] = [counted(len(labels) - max_features, "other feature")]
        amounts[max_features:] = [sum(amounts[max_features:])]
        texts[max_features:] = [signed(amounts[-1])]
    path = steps.baseline + np.cumsum([0, *amounts])
    return pd.DataFrame(
        {
            "order": range(len(labels) + 2),
            "step": ["mean prediction", *labels, "prediction"],
            "start": [path[0], *path],
            "end": [*path, path[-1]],
            "effect": ["total", *("raises" if a > 0 else "lowers" for a in amounts), "total"],
            "amount": [number(path[0]), *texts, number(path[-1])],
        }
    ).assign(label=lambda bars: bars["step"].map(lambda text: shortened(text, 46)))


def _view(bars: pd.DataFrame, quantity: str, domain: list[float]) -> Spec:
    scale = {"domain": domain, "nice": False, "zero": False}
    x = {"type": "quantitative", "scale": scale, "axis": {"title": quantity, "tickCount": 6}}
    is_total = "datum.effect == 'total'"
    colors = {"domain": ["raises", "lowers"], "range": [UP, DOWN]}
    return {
        "data": bars,
        "width": _WIDTH,
        "height": {"step": 24},
        "transform": [{"calculate": "max(datum.start, datum.end)", "as": "right"}],
        "encoding": {
            "y": {"field": "order", "type": "ordinal", "axis": None},
            "tooltip": tooltip("step", "amount", numbers=["start", "end"]),
        },
        "layer": [
            {
                "mark": {"type": "text", "align": "right", "x": -8, "color": INK},
                "encoding": {"text": {"field": "label"}},
            },
            {
                "transform": [{"filter": f"datum.order < {len(bars) - 1}"}],
                "mark": {"type": "tick", "color": GREY, "thickness": 1, "size": 24, "yOffset": 12},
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
