"""Outcomes against predictions: calibration for classifiers, residuals for regressions."""

from typing import TYPE_CHECKING

import pandas as pd

from paribus.plots.layout import figure, guide
from paribus.plots.theme import Spec, by_model, quantity, tooltip

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_UNBIASED = "Right on average"


def calibration_chart(bins: pd.DataFrame, axes: dict[str, str], title: str, notes: str) -> "Figure":
    """One panel per output; `axes` names the probability of each."""
    size = 360 if len(axes) == 1 else 220
    panels = []
    for output, axis in axes.items():
        part = bins[bins["output"] == output]
        top = min(1.0, 1.05 * part[["prediction", "high"]].max(axis=None))
        x = quantity("prediction", f"Predicted {axis}", domain=[0, top], nice=False)
        y = quantity("outcome", "Observed share", domain=[0, top], nice=False)
        diagonal = guide(_UNBIASED, x=0, y=0, x2=top, y2=top)
        layers = [*_means(part, bins["model"].unique().tolist(), x, y), diagonal]
        panels.append({"width": size, "height": size, "layer": layers})
    subtitle = (
        "Each point is a group of rows with similar predictions, with its 95% interval. "
        f"Probabilities that can be taken at face value lie on the dashed line. {notes}"
    )
    rows = [{"hconcat": panels[start : start + 3]} for start in range(0, len(panels), 3)]
    return figure(rows, title, subtitle, width=max(460, min(3, len(panels)) * (size + 50)))


def residual_chart(bins: pd.DataFrame, predicted: str, title: str, notes: str) -> "Figure":
    models, residual = bins["model"].unique().tolist(), bins["outcome"] - bins["prediction"]
    means = bins.assign(
        residual=residual,
        low=bins["low"] - bins["prediction"],
        high=bins["high"] - bins["prediction"],
        below=residual - bins["spread"],
        above=residual + bins["spread"],
    )
    x = quantity("prediction", predicted[0].upper() + predicted[1:], zero=False)
    y = quantity("residual", "Residual: outcome less prediction")
    ends = {"y": {**y, "field": "below"}, "y2": {"field": "above"}}
    band: Spec = {
        "data": means,
        "mark": {"type": "area", "opacity": 0.12},
        "encoding": {
            "x": x,
            "color": by_model(models),
            **ends,
            "tooltip": tooltip("model", numbers=["prediction", "spread"]),
        },
    }
    if legend := band["encoding"]["color"]["legend"]:
        legend["symbolOpacity"] = 1
    layers = [band, guide(_UNBIASED, y=0), *_means(means, models, x, y)]
    subtitle = (
        "The line joins the mean residuals of groups of rows, with 95% intervals, and the band is "
        f"one standard deviation each way. Above zero, the model predicts too little. {notes}"
    )
    return figure([{"width": 540, "height": 320, "layer": layers}], title, subtitle)


def trend_chart(
    bins: pd.DataFrame, axes: tuple[str, str], level: float | None, title: str, notes: str
) -> "Figure":
    """For a score; or for a quantile, whose coverage should be at its `level` throughout."""
    x = quantity("prediction", axes[0][0].upper() + axes[0][1:], zero=False)
    y = quantity("outcome", axes[1], zero=False)
    layers = _means(bins, bins["model"].unique().tolist(), x, y)
    subtitle = "Each point is a group of rows with similar predictions, with its 95% interval."
    if level is not None:
        layers.append(guide("As the model claims", y=level))
        subtitle += " A right quantile lies on the dashed line."
    return figure([{"width": 540, "height": 320, "layer": layers}], title, f"{subtitle} {notes}")


def _means(bins: pd.DataFrame, models: list[str], x: Spec, y: Spec) -> list[Spec]:
    numbers = ["rows", "prediction", y["field"], "low", "high"]
    shared = {"x": x, "color": by_model(models), "tooltip": tooltip("model", numbers=numbers)}
    marks: list[tuple[Spec, Spec]] = [
        ({"type": "line", "strokeWidth": 1.5}, {"y": y}),
        ({"type": "rule"}, {"y": {**y, "field": "low"}, "y2": {"field": "high"}}),
        ({"type": "circle", "size": 45, "opacity": 1}, {"y": y}),
    ]
    return [{"data": bins, "mark": mark, "encoding": shared | own} for mark, own in marks]
