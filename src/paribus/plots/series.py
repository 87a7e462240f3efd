"""Telling lines apart: the first thing in which they differ sets the colour, the next the dash."""

from collections.abc import Mapping

import pandas as pd

from paribus.plots.theme import FAINT, PALETTE, Spec, by_model, middle_cut

_DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [12, 4]]


def styled(
    lines: pd.DataFrame, titles: Mapping[str, str | None]
) -> tuple[pd.DataFrame, Spec, Spec | None]:
    """Add `series` and `dash`, from the columns that `titles` names, in that order of priority.

    Returns the lines, the colour encoding, and the dash encoding if one is needed.
    """
    varying = [column for column in titles if lines[column].nunique() > 1]
    first, *rest = varying or ["model"]
    color = _color(lines[first], titles.get(first))
    if not rest or lines[rest[0]].nunique() > len(_DASHES):
        return lines.assign(series=lines[first], dash=""), color, None
    scale = {"domain": lines[rest[0]].unique().tolist(), "range": _DASHES}
    legend = {"title": titles[rest[0]], "symbolType": "stroke"}
    dash = {"field": "dash", "type": "nominal", "scale": scale, "legend": legend}
    return lines.assign(series=lines[first], dash=lines[rest[0]]), color, dash


def line_names(lines: pd.DataFrame, columns: list[str]) -> pd.Series:
    """A name for each line, from those of these columns that vary."""
    first, *rest = [column for column in columns if lines[column].nunique() > 1] or ["model"]
    return lines[first].str.cat(lines[rest], sep=", ") if rest else lines[first]


def _color(values: pd.Series, title: str | None) -> Spec:
    distinct = values.dropna().unique().tolist()
    if values.name == "model":
        color = by_model(distinct)
    elif values.dtype.kind == "f":
        color = {"type": "quantitative", "scale": {"scheme": "viridis"}, "legend": {"title": title}}
    else:
        scale = {"domain": distinct, "range": [*PALETTE, *[FAINT] * len(distinct)][: len(distinct)]}
        color = {
            "type": "nominal",
            "scale": scale,
            "legend": {"title": title, "columns": 4, "symbolLimit": 12, **middle_cut(30)},
        }
    if color["legend"]:
        color["legend"] |= {"symbolOpacity": 1, "symbolStrokeWidth": 3, "symbolType": "stroke"}
    return {**color, "field": "series"}
