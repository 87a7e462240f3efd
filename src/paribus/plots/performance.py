"""Outcomes against predictions: calibration for classifiers, residuals for regressions."""

from typing import TYPE_CHECKING

import pandas as pd

from paribus.plots.layout import cutoff_layers, figure, guide, headed
from paribus.plots.theme import PALETTE, Spec, by_model, quantity, tooltip
from paribus.quantity import Quantity

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_UNBIASED = "Right on average"
_SHARES = {
    "true_positive_rate": "True cases that are flagged",
    "precision": "Flags that are right",
    "flagged": "All rows that are flagged",
    "false_positive_rate": "Other cases that are flagged",
}


def calibration_chart(
    bins: pd.DataFrame, axes: dict[str, str], title: str, notes: str, cutoff: float | None = None
) -> "Figure":
    """One panel per output; `axes` names the probability of each."""
    size = 360 if len(axes) == 1 else 220
    panels = []
    for output, axis in axes.items():
        part = bins[bins["output"] == output]
        top = min(1.0, 1.05 * part[["prediction", "high"]].max(axis=None)) if len(part) else 1.0
        x = quantity("prediction", f"Predicted {axis}", domain=[0, top], nice=False)
        y = quantity("outcome", "Observed share", domain=[0, top], nice=False)
        x["axis"]["format"] = y["axis"]["format"] = "%"
        x["axis"]["tickCount"] = y["axis"]["tickCount"] = 5
        diagonal = guide(_UNBIASED, x=0, y=0, x2=top, y2=top)
        layers = [*_means(part, bins["model"].unique().tolist(), x, y), diagonal]
        if cutoff is not None and cutoff < top:
            layers += cutoff_layers(Quantity(axis, is_share=True, cutoff=cutoff), "x")
        panels.append({"width": size, "height": size, "layer": layers})
    subtitle = (
        "Each point is a group of rows with similar predictions, with its 95% interval. "
        f"Probabilities that can be taken at face value lie on the diagonal. {notes}"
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
            "tooltip": tooltip(
                "model",
                numbers=["prediction", "spread"],
                prediction="Mean prediction",
                spread="Usual size of an error",
            ),
        },
    }
    if legend := band["encoding"]["color"]["legend"]:
        legend["symbolOpacity"] = 1
    layers = [band, guide(_UNBIASED, y=0), *_means(means, models, x, y)]
    subtitle = (
        "The line joins the mean errors of groups of rows, with 95% intervals, and the band is "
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


def cutoff_chart(
    steps: pd.DataFrame, cutoffs: dict[str, float], predicted: str, title: str, notes: str
) -> "Figure":
    """One panel per model, with a line for each share, and the model's own cut-off dashed."""
    x, y = quantity("cutoff", f"Cut-off on the {predicted}", zero=False), quantity("share")
    x["axis"]["tickCount"] = 8
    y |= {"axis": {"title": None, "format": "%"}, "scale": {"domain": [0, 1]}}
    color = {
        "field": "measure",
        "type": "nominal",
        "scale": {"domain": list(_SHARES.values()), "range": list(PALETTE[4:8])},
        "legend": {"title": None, "columns": 2},
    }
    hints = tooltip("model", "measure", numbers=["cutoff", "share"], cutoff="Cut-off")
    panels, has_several = [], steps["model"].nunique() > 1
    for label, part in steps.rename(columns=_SHARES).groupby("model", sort=False):
        shares = part.melt(["model", "cutoff"], list(_SHARES.values()), "measure", "share")
        lines = {
            "data": shares,
            "mark": {"type": "line", "point": {"size": 12}},
            "encoding": {"x": x, "y": y, "color": color, "tooltip": hints},
        }
        marks = [guide("The model's cut-off", x=cutoffs[str(label)])] if label in cutoffs else []
        view = {"width": 540, "height": 280, "layer": [lines, *marks]}
        panels.append(headed(view, str(label) if has_several else ""))
    subtitle = "A row is flagged if its prediction is at or above the cut-off."
    subtitle += " The dashed line is the one in use." if cutoffs else ""
    return figure(panels, title, f"{subtitle} {notes}")


def _means(bins: pd.DataFrame, models: list[str], x: Spec, y: Spec) -> list[Spec]:
    numbers = ["rows", "prediction", y["field"], "low", "high"]
    hints = tooltip(
        "model",
        numbers=numbers,
        prediction="Mean prediction",
        outcome="What happened",
        residual="Outcome less prediction",
    )
    if x["axis"].get("format") == "%":
        hints[2:] = [hint | {"format": ".3~p"} for hint in hints[2:]]
    shared = {"x": x, "color": by_model(models), "tooltip": hints}
    marks: list[tuple[Spec, Spec]] = [
        ({"type": "line", "strokeWidth": 1.5}, {"y": y}),
        ({"type": "rule"}, {"y": {**y, "field": "low"}, "y2": {"field": "high"}}),
        ({"type": "circle", "size": 45, "opacity": 1}, {"y": y}),
    ]
    return [{"data": bins, "mark": mark, "encoding": shared | own} for mark, own in marks]
