"""From the mean prediction to one row's, a feature at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.plots.layout import figure
from paribus.plots.theme import DOWN, GREY, INK, UP, Spec, panel_title, tooltip
from paribus.text import counted, number, shortened, signed

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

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
) -> "Figure":
    """Past `max_features`, neighboring small steps share a bar."""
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
    errors = np.zeros(len(steps.labels)) if steps.errors is None else steps.errors
    labels, amounts, texts = [], [], []
    for run in _runs(steps.contributions, max_features):
        is_one = len(run) == 1
        labels.append(steps.labels[run[0]] if is_one else counted(len(run), "other feature"))
        amounts.append(steps.contributions[run].sum())
        margin = f" ± {number(errors[run[0]], 1)}" if is_one and errors[run[0]] else ""
        texts.append(signed(amounts[-1]) + margin)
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
    ).assign(label=lambda bars: bars["step"].map(_label))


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
