"""A row's profiles among its neighbors', with a bar for each neighbor's residual."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.plots.layout import figure
from paribus.plots.profile_layers import Look, Panel
from paribus.plots.profiles import panel_grid, prediction_domain
from paribus.plots.series import line_names, styled

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


def stability_chart(
    lines: pd.DataFrame,
    marks: pd.DataFrame,
    panels: list[Panel],
    title: str,
    note: str,
    quantity: str,
) -> "Figure":
    """Both frames have a null `neighbor` for the row itself, and `marks` has `residual`."""
    shown = [panel.feature for panel in panels]
    titles = dict.fromkeys(["model", "output"])
    lines, color, dash = styled(_named(lines[lines["feature"].isin(shown)]), titles)
    marks, _, _ = styled(_named(marks), titles)
    has_bars = marks["output"].nunique() == 1 and marks["residual"].notna().any()
    marks["outcome"] = marks["prediction"] + marks["residual"] if has_bars else np.nan
    look = Look(quantity, prediction_domain(lines["prediction"], marks["outcome"]), color, dash)
    subtitle = "The bold line is the row, and the thin lines are its neighbors."
    if has_bars:
        subtitle += (
            " Bars run from each neighbor's prediction to its outcome: blue up, orange down."
        )
    view = panel_grid(panels, lines.assign(is_near=True), marks, look)
    return figure([view], title, subtitle + note, width=600 if len(panels) < 2 else 780)


def _named(points: pd.DataFrame) -> pd.DataFrame:
    is_neighbor = points["neighbor"].notna()
    name = ("neighbor " + points["neighbor"].astype(str)).where(is_neighbor, "the row")
    points = points.assign(name=name, is_backdrop=is_neighbor)
    return points.assign(line=line_names(points, ["model", "output", "name"]))
