"""Which features a chart of profiles shows, and what it needs to know of each."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Protocol

import numpy as np

from paribus.data.feature import Feature
from paribus.data.schema import Schema
from paribus.errors import InputError
from paribus.plots.panels import Panel
from paribus.profiles.grids import Grid
from paribus.text import listing

_RUG_MARKS = 100
_OFTEN = 0.01
_TAIL, _SQUEEZED = 0.05, 0.7


class OnGrids(Protocol):
    @property
    def schema(self) -> Schema: ...

    @property
    def grids(self) -> tuple[Grid, ...]: ...


def shown_features(rankings: Sequence[Sequence[str]], most: int) -> list[str]:
    """The top features of each model's ranking, taken in turn."""
    for ranking in rankings[1:]:
        if set(ranking).isdisjoint(rankings[0]):
            raise InputError(
                f"These results cannot share a chart: one is about {listing(rankings[0])}, and "
                f"the other about {listing(ranking)}. Ask each model for the same features."
            )
    in_turn = (name for names in zip_longest(*rankings) for name in names if name is not None)
    return list(dict.fromkeys(in_turn))[:most]


def panels(results: Sequence[OnGrids], names: Sequence[str]) -> list["Panel"]:
    found: dict[str, Panel] = {}
    for result in results:
        for grid in result.grids:
            feature, distribution = result.schema[grid.feature], grid.distribution
            if feature.name not in names:
                continue
            if feature.is_categorical:
                shares = distribution.level_shares(grid.values)
                levels = dict(zip(map(feature.worded, grid.values), shares, strict=True))
                panel = Panel(feature.name, feature.kind, level_shares=levels, label=feature.title)
            else:
                marks = np.linspace(0, 1, _RUG_MARKS if len(distribution.values) else 0)
                rug = feature.numbers(np.unique(distribution.values_at(marks)))
                unit = ", in seconds" if feature.is_duration else ""
                panel = Panel(
                    feature.name,
                    feature.kind,
                    grid.is_steps,
                    rug,
                    note=unit,
                    label=feature.title,
                    limits=usual_range(feature, grid),
                    worded=feature.worded if feature.kind == "number" else str,
                    has_words=bool(feature.words),
                )
            if found.setdefault(feature.name, panel).kind != panel.kind:
                raise InputError(
                    f"These results cannot share a chart: {feature.name!r} is a {panel.kind} in "
                    f"one and a {found[feature.name].kind} in the other."
                )
    return [found[name] for name in names]


def usual_range(feature: Feature, grid: Grid) -> tuple[float, float] | None:
    """Where the rows are, in a table's `value`, if a long tail would squeeze them together."""
    if feature.is_categorical or grid.is_given or len(grid.distribution.values) < 2:
        return None
    shares = np.array([0, _TAIL, 1 - _TAIL, 1])
    least, low, high, most = feature.numbers(grid.distribution.values_at(shares))
    low, high = max(least, low - (high - low) / 2), min(most, high + (high - low) / 2)
    return (low, high) if 0 < high - low < _SQUEEZED * (most - least) else None


def lacking_missing(grids: Sequence[Grid]) -> list[int]:
    """The features that are often missing and whose grid is not. A chart has a point for that."""
    return [
        grid.feature
        for grid in grids
        if grid.distribution.missing_share >= _OFTEN
        and not (grid.is_given or np.isnan(grid.values).any())
    ]


def among(n_examined: int, n_all: int) -> str:
    """For a sentence that ranks features, if it knows only some of them."""
    return f", of the {n_examined:,} features examined" if 1 < n_examined < n_all else ""


def omitted(n_shown: int, n_all: int, which: str, things: str) -> str:
    """A sentence for a subtitle, if the chart leaves something out."""
    return f" The {which} {n_shown} of {n_all:,} {things} are shown." if n_shown < n_all else ""
