"""What the page on a whole model may hold: nothing about fewer than `FEWEST_SHOWN` rows.

A value may be named if that many rows share it. Any other number gives way to the roundest one
among the values around it, and any other level has no name.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.clocks import DAY
from paribus.data.distribution import Distribution
from paribus.data.feature import Feature
from paribus.data.schema import Schema
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.regions.rules import Levels, Range, Rule
from paribus.methods.compare import Comparison
from paribus.methods.segments import Segmented
from paribus.profiles.grids import Grid, GridRequest
from paribus.stats.segments import FEWEST_SHOWN, Segments
from paribus.text import counted, listing

_MOST_LEVELS, _MOST_NAMED = 40, 6
_REACH = FEWEST_SHOWN // 2


@dataclass(frozen=True, eq=False)
class SharedValues:
    """One column, as far as a page may speak of it."""

    feature: Feature
    known: np.ndarray  # sorted. A cluster's rows count once for each value that they have
    n_missing: int

    @classmethod
    def of(cls, context: Context, name: str) -> Self:
        feature, column = context.data.column(name, "features")
        rows = np.flatnonzero(context.weights)
        if context.clusters is not None:
            pairs = pd.DataFrame({"value": column[rows], "cluster": context.clusters[rows]})
            rows = rows[~pairs.duplicated().to_numpy()]
        column = column[rows]
        return cls(feature, np.sort(column[np.isfinite(column)]), int(np.isnan(column).sum()))

    def count(self, value: float) -> int:
        if np.isnan(value):
            return self.n_missing
        return int(self.known.searchsorted(value, "right") - self.known.searchsorted(value))

    def commonest(self, most: int) -> np.ndarray:
        values, counts = np.unique(self.known, return_counts=True)
        order = np.argsort(-counts, kind="stable")[:most]
        return np.sort(values[order[counts[order] >= FEWEST_SHOWN]])

    def quantiles(self, resolution: int) -> np.ndarray:
        """From the tenth lowest value to the tenth highest."""
        last = len(self.known) - FEWEST_SHOWN
        ranks = np.linspace(FEWEST_SHOWN - 1, last, resolution if last > 0 else 0).astype(int)
        return np.unique([self.blurred(self.known[rank]) for rank in ranks])

    def group_names(
        self, context: Context, rows: np.ndarray, weights: np.ndarray
    ) -> dict[str, str]:
        """From the usual name of a group of these rows to one that may be shown, or to nothing."""
        column = context.data.column(self.feature.name, "by")[1][rows]
        groups = Segments.for_reading(self.feature, column, weights)
        if groups.cuts is None:
            levels = np.unique(column[~np.isnan(column)])
            return {self.feature.worded(x): "" for x in levels if self.count(x) < FEWEST_SHOWN}
        near = replace(groups, cuts=np.array([*map(self.blurred, groups.cuts)]))
        pairs = zip(groups.names(self.feature), near.names(self.feature), strict=True)
        return {name: f"{shown} (roughly)" for name, shown in pairs if name != shown}

    def blurred(self, value: float) -> float:
        """The value itself, unless a few rows have it."""
        if not 0 < self.count(value) < FEWEST_SHOWN:
            return value
        first = max(
            0, min(int(self.known.searchsorted(value)) - _REACH, len(self.known) - 2 * _REACH)
        )
        low, high = self.known[first : first + 2 * _REACH][[0, -1]]
        unit = DAY if self.feature.kind == "date" else 1
        return float(self.feature.rounded(np.array(unit * _roundest(low / unit, high / unit))))


def _roundest(low: float, high: float) -> float:
    if low <= 0 <= high or low == high:
        return 0.0
    power = math.ceil(math.log10(max(abs(low), abs(high))))
    while (found := float(f"{math.ceil(low / 10.0**power)}e{power}")) > high and power > -300:
        power -= 1
    return found


@dataclass(frozen=True)
class SharedGrids(GridRequest):
    """Grids that are ready made, of values that may be shown."""

    made: tuple[Grid, ...]

    @classmethod
    def of(cls, context: Context, features: Sequence[int], resolution: int) -> Self:
        """Without the features that have no such value."""
        grids = [grid for j in features if len(grid := _grid(context, j, resolution))]
        return cls([g.feature for g in grids], "quantile", resolution, "response", tuple(grids))

    def grids(self, context: Context, method: str, n_profiles: int) -> tuple[Schema, list[Grid]]:
        return context.data.schema, list(self.made)


def _grid(context: Context, j: int, resolution: int) -> Grid:
    feature, whole = context.data.schema[j], context.distribution(j)
    shared = SharedValues.of(context, feature.name)
    if feature.is_categorical:
        values, distribution = shared.commonest(_MOST_LEVELS), whole.thinned
    else:
        values = (
            shared.commonest(resolution) if whole.has_few_values else shared.quantiles(resolution)
        )
        # A chart's rug is drawn from this, so it holds the grid's values and no others.
        shares = np.diff(whole.share_up_to(values[:-1]), prepend=0, append=1)[: len(values)]
        cumulative = np.append(0, np.cumsum(shares)) * len(shared.known)
        distribution = Distribution(values, cumulative, whole.missing_share)
    if shared.n_missing >= FEWEST_SHOWN:
        values = np.append(values, np.nan)
    is_partial = feature.is_categorical and whole.level_shares(values).sum() < 1 - 1e-9
    return Grid(j, values, whole.share_up_to(values), distribution, False, False, is_partial)


def without_wild_rows(result: Any) -> Any:
    """A result whose notes name no row."""

    def tame(caveats: Any) -> Any:
        if isinstance(caveats, tuple):
            return tuple(map(tame, caveats))
        return caveats and replace(caveats, wild_rows=())

    return replace(result, caveats=tame(result.caveats))


def wild_note(n_rows: int, model: str = "a model") -> str:
    """In place of the note that names the rows."""
    if not n_rows:
        return ""
    return (
        f"Check the data: {model} is so far off on {counted(n_rows, 'row')} that this sways its "
        "scores. performance() names the rows; this page does not."
    )


def without_values(comparison: Comparison, *contexts: Context) -> Comparison:
    """`contexts` are the two that were compared."""
    regions = [
        region._replace(rule=WordedRule.of(region.rule, *contexts))
        for region in comparison.found_regions
        if region.n_rows >= FEWEST_SHOWN
    ]
    retests = [
        retest._replace(spot=replace(retest.spot, rule=WordedRule.of(retest.spot.rule, *contexts)))
        for retest in comparison.retests or ()
        if retest.spot.n_tested >= FEWEST_SHOWN
    ]
    found = comparison.disagreement
    if found and len(found.rows) < FEWEST_SHOWN:  # who was right would tell their outcomes
        found = replace(found, are_right=None)
    tame = without_wild_rows(comparison)
    return replace(tame, found_regions=tuple(regions), retests=tuple(retests), disagreement=found)


def without_few(result: Segmented, context: Context) -> Segmented | None:
    """For segments by one column: only the groups that may be shown, if the reference is one."""
    evaluation = Evaluation.of(context)
    rows = evaluation.scored.rows if context.outcome else evaluation.counted
    shared = SharedValues.of(context, result.by[0])
    names = shared.group_names(context, rows, evaluation.design.take(rows).weights)
    words = [names.get(name, name) for name in result.group_words]
    kept = [g for g, size in enumerate(result.sizes) if size >= FEWEST_SHOWN and words[g]]
    if result.base not in kept:
        return None
    phrases = [result.phrases[g].removesuffix(result.group_words[g]) + words[g] for g in kept]
    lines = [x._replace(group=kept.index(x.group)) for x in result.lines if x.group in kept]
    return replace(
        without_wild_rows(result),
        groups=tuple(words[g] for g in kept),
        group_words=tuple(words[g] for g in kept),
        phrases=tuple(phrases),
        sizes=tuple(result.sizes[g] for g in kept),
        base=kept.index(result.base),
        lines=tuple(lines),
    )


@dataclass(frozen=True)
class WordedRule(Rule):
    """A rule in the columns' labels and units, and with no value that a few rows have."""

    text: str

    @classmethod
    def of(cls, rule: Rule, *contexts: Context) -> Self:
        """Each column is looked up in the first of the contexts that has it."""
        parts = []
        for (_, part), feature in zip(rule.conditions, rule.features, strict=True):
            having = (c for c in contexts if feature.name in (*c.data.schema.names, *c.data.extra))
            shared = SharedValues.of(next(having), feature.name)
            parts.append(
                _levels(part, shared) if isinstance(part, Levels) else _range(part, shared)
            )
        return cls(rule.conditions, rule.features, " and ".join(parts) or "all rows")

    def words(self, in_labels: bool = True) -> str:
        return self.text


def _levels(levels: Levels, shared: SharedValues) -> str:
    values = [np.nan if code < 0 else code for code in levels.codes]
    named = [value for value in values if shared.count(value) >= FEWEST_SHOWN][:_MOST_NAMED]
    names = [*map(shared.feature.worded, named)]
    if n_rest := len(values) - len(named):
        names.append(counted(n_rest, "other level" if named else "rare level"))
    if len(values) == 1 and named:
        return f"{shared.feature.label} is {'not ' * levels.is_negated}{names[0]}"
    return f"{shared.feature.label} is {'none' if levels.is_negated else 'one'} of {listing(names)}"


def _range(bounds: Range, shared: SharedValues) -> str:
    feature = shared.feature

    def worded(bound: float) -> str:
        stored = float(feature.stored(np.array(bound)))
        if (shown := shared.blurred(stored)) != stored:
            return f"about {feature.worded(shown)}"
        if bound in feature.words:  # nothing is over a word
            return f"{feature.text(bound)} ({feature.worded(bound)})"
        return feature.worded(bound, f"{bound:,.12g}" if _is_long(feature, bound) else None)

    low, high = bounds.low, bounds.high
    over, up_to = ("after", "up to") if feature.kind == "date" else ("over", "at most")
    if low is None and high is None:
        return f"{feature.label} is {'missing' if bounds.has_missing else 'not missing'}"
    if low is None or high is None:
        words = f"{up_to} {worded(high or 0)}" if low is None else f"{over} {worded(low)}"
    elif feature.step == 1 and low + 1 == high and high % 1 == 0:
        words = worded(high)
    else:
        words = f"{over} {worded(low)} but {up_to} {worded(high)}"
    return f"{feature.label} is {words}{' or missing' * bounds.has_missing}"


def _is_long(feature: Feature, bound: float) -> bool:
    """Whether the usual five digits would move the bound."""
    return feature.kind == "number" and not feature.is_duration and float(f"{bound:.5g}") != bound
