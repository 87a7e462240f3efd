"""What-if profiles on the feature's values, on the offset from the row's, or on quantiles."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.plots.layout import figure
from paribus.plots.profile_layers import Look, Panel
from paribus.plots.profiles import panel_grid, panel_view, prediction_domain
from paribus.plots.series import line_names, styled
from paribus.plots.theme import PALETTE, Spec

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_QUANTILE_TITLES = {
    "quantile": "share of the data at or below the value",
    "relative quantile": "change in the share of the data at or below the value",
}


def what_if_chart(
    lines: pd.DataFrame,
    panels: list[Panel],
    x: str,
    color: str | None,
    cutoff: float | None,
    title: str,
    note: str,
    quantity: str,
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
    domain = prediction_domain(lines["prediction"], lines["outcome"], cutoff)
    subtitle = _key(lines, cutoff) + note

    numeric = [panel for panel in panels if panel.kind != "category"]
    views = []
    if x in _QUANTILE_TITLES and numeric:
        views.append(_quantile_view(lines, numeric, x, Look(quantity, domain, {}, None, cutoff)))
        panels = [panel for panel in panels if panel.kind == "category"]
    if x == "offset":
        lines["x"] = lines["offset"]
        panels = [_from_own_value(panel) for panel in panels]
    if panels:
        lines, colors, dash = styled(lines, titles)
        look = Look(quantity, domain, colors, dash, cutoff)
        views.append(panel_grid(panels, lines, lines[lines["is_actual"]], look))
    chart = figure(views, title, subtitle, width=600 if len(panels) < 2 else 780)
    chart.resolve = {"scale": {"color": "independent", "strokeDash": "independent"}}
    return chart


def _key(lines: pd.DataFrame, cutoff: float | None) -> str:
    own = lines[lines["is_actual"]]
    parts = [
        "One feature changes at a time; the ringed dot is the row as it is.",
        "The diamond is the outcome recorded for these values."
        if own["outcome"].notna().any()
        else "",
        "Faint stretches have no similar row in the data." if not lines["is_near"].all() else "",
        "The dashed line is the cut-off." if cutoff is not None else "",
        "A missing number has no dot."
        if (own["value"].isna() & own["level"].eq("missing")).any()
        else "",
    ]
    return " ".join(filter(None, parts))


def _from_own_value(panel: Panel) -> Panel:
    if panel.kind == "category":
        return panel
    note = ", change in days" if panel.kind == "date" else ", change" + panel.note.lstrip(",")
    return Panel(panel.feature, "number", panel.is_steps, note=note)


def _quantile_view(lines: pd.DataFrame, panels: list[Panel], x: str, look: Look) -> Spec:
    rank = {panel.feature: position for position, panel in enumerate(panels)}
    lines = lines[lines["feature"].isin(rank)].sort_values(
        "feature", key=lambda s: s.map(rank), kind="stable"
    )
    own = lines["quantile"].where(lines["is_actual"]).groupby([lines["feature"], lines["line"]])
    origin = own.transform("max") if x == "relative quantile" else 0
    lines = lines.assign(x=lines["quantile"] - origin, line=lines["feature"] + ": " + lines["line"])
    lines, color, dash = styled(lines, {"feature": None, "model": None, "output": None})
    lines["feature"] = ""
    panel = Panel("", "number", panels[0].is_steps, x_format="+.0%" if "relative" in x else ".0%")
    look = replace(look, color=color, dash=dash)
    view = panel_view(panel, lines, lines[lines["is_actual"]], look, (560, 300), "quantiles")
    del view["title"]
    view["layer"][-1]["encoding"]["x"]["axis"]["title"] = _QUANTILE_TITLES[x]
    return view
