"""Mean profiles, by group, over a sample of single ones."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.plots.layout import figure
from paribus.plots.panels import Look, Panel, line_names, panel_grid, prediction_domain, styled

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


def dependence_chart(
    means: pd.DataFrame,
    singles: pd.DataFrame | None,
    panels: list[Panel],
    by: str | None,
    title: str,
    subtitle: str,
    quantity: str,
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
    look = Look(quantity, prediction_domain(lines["prediction"]), color, dash)
    view = panel_grid(panels, lines, lines[:0], look)
    return figure([view], title, subtitle, width=600 if len(panels) < 2 else 780)
