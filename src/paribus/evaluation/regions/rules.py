"""Rules over the features: the round thresholds that they may name, their rows and their words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from paribus.data.clocks import DAY, SECOND, from_clock, to_clock
from paribus.data.feature import Feature
from paribus.stats.region_search import Binned, Box
from paribus.stats.segments import Segments


@dataclass(frozen=True)
class Range:
    """Above `low` and at most `high`; None is no bound."""

    low: float | None
    high: float | None
    has_known: bool
    has_missing: bool

    def holds(self, feature: Feature, values: np.ndarray) -> np.ndarray:
        holds = np.full(len(values), self.has_known)
        if self._is_one_value(feature):
            holds &= values == self.high
        if self.low is not None:
            holds &= values > feature.stored(np.array(self.low))
        if self.high is not None:
            holds &= values <= feature.stored(np.array(self.high))
        return np.where(np.isnan(values), self.has_missing, holds)

    def words(self, feature: Feature) -> str:
        bounds = " and ".join(
            f"{feature.label} {sign} {feature.worded(bound, _exactly(feature, bound))}"
            for sign, bound in ((">", self.low), ("<=", self.high))
            if bound is not None
        )
        if self.high is not None and self._is_one_value(feature):
            bounds = f"{feature.label} = {feature.worded(self.high, _exactly(feature, self.high))}"
        if not bounds:
            return f"{feature.label} is {'missing' if self.has_missing else 'not missing'}"
        return f"({bounds} or {feature.label} is missing)" if self.has_missing else bounds

    def _is_one_value(self, feature: Feature) -> bool:
        """Among whole numbers, `x > 1 and x <= 2` reads better as `x = 2`."""
        is_whole = feature.step == 1 and self.high is not None and self.high % 1 == 0
        return is_whole and self.low is not None and self.low + 1 == self.high


@dataclass(frozen=True)
class Levels:
    """Some levels, or all but those. Missing is the level -1."""

    codes: tuple[int, ...]
    is_negated: bool

    def holds(self, feature: Feature, values: np.ndarray) -> np.ndarray:
        return np.isin(np.nan_to_num(values, nan=-1), self.codes) != self.is_negated

    def words(self, feature: Feature) -> str:
        if self.codes == (-1,):
            return f"{feature.label} is {'not missing' if self.is_negated else 'missing'}"
        names = [feature.worded(np.nan if code < 0 else code) for code in self.codes]
        if len(names) == 1:
            return f"{feature.label} {'!=' if self.is_negated else '='} {names[0]}"
        return f"{feature.label} {'not in' if self.is_negated else 'in'} {{{', '.join(names)}}}"


@dataclass(frozen=True)
class Rule:
    conditions: tuple[tuple[int, Range | Levels], ...]  # by position among the searched columns
    features: tuple[Feature, ...]  # one for each condition

    def holds(self, columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
        """From the values of its own `features`."""
        holds = np.ones(n_rows, dtype=bool)
        for (_, condition), feature, column in zip(
            self.conditions, self.features, columns, strict=True
        ):
            holds &= condition.holds(feature, column)
        return holds

    def words(self, in_labels: bool = False) -> str:
        """In the real names and codes, as tables have it, or in the user's labels and units."""
        parts = [
            condition.words(feature if in_labels else unworded(feature))
            for (_, condition), feature in zip(self.conditions, self.features, strict=True)
        ]
        return " and ".join(parts) or "all rows"


def unworded(feature: Feature) -> Feature:
    return replace(feature, given_label=None, unit=None, words={})


def _exactly(feature: Feature, bound: float) -> str:
    return feature.text(bound) if feature.kind == "date" else repr(bound).removesuffix(".0")


_N_CUTS = 50
_TAILS = np.array([0.001, 0.004, 0.01])
_SHARES = np.sort(np.concatenate([_TAILS, np.arange(1, _N_CUTS) / _N_CUTS, 1 - _TAILS]))


@dataclass(frozen=True, eq=False)
class Binning:
    """The searched rows as bins, and the way back from a box of bins to a rule."""

    features: Sequence[Feature]
    binned: list[Binned]
    cuts: list[np.ndarray | None]  # None for a category

    @classmethod
    def of(
        cls, features: Sequence[Feature], columns: Sequence[np.ndarray], rows: np.ndarray
    ) -> "Binning":
        pairs = [_bin(f, column[rows]) for f, column in zip(features, columns, strict=True)]
        return cls(features, [binned for binned, _ in pairs], [cuts for _, cuts in pairs])

    def head(self, n_rows: int) -> "Binning":
        return replace(self, binned=[replace(one, codes=one.codes[:n_rows]) for one in self.binned])

    def rule(self, box: Box) -> Rule:
        conditions = tuple((j, self._condition(j, box[j].allowed)) for j in sorted(box))
        return Rule(conditions, features=tuple(self.features[j] for j in sorted(box)))

    def _condition(self, feature: int, allowed: np.ndarray) -> Range | Levels:
        cuts = self.cuts[feature]
        if cuts is None:
            is_seen = np.bincount(self.binned[feature].codes, minlength=len(allowed)) > 0
            kept, left = np.flatnonzero(allowed & is_seen), np.flatnonzero(~allowed & is_seen)
            is_negated = 0 < len(left) < len(kept)
            codes = left if is_negated else kept
            return Levels(tuple(-1 if c == len(allowed) - 1 else int(c) for c in codes), is_negated)
        bins = np.flatnonzero(allowed[:-1])
        low = float(cuts[bins[0] - 1]) if len(bins) and bins[0] > 0 else None
        high = float(cuts[bins[-1]]) if len(bins) and bins[-1] < len(cuts) else None
        return Range(low, high, bool(len(bins)), bool(allowed[-1]))


def _bin(feature: Feature, column: np.ndarray) -> tuple[Binned, np.ndarray | None]:
    if feature.is_categorical:
        codes = np.nan_to_num(column, nan=len(feature.levels))
        n_bins = len(feature.levels) + 1
        return Binned(codes.astype(np.min_scalar_type(n_bins)), n_bins, False), None
    cuts = _round_cuts(feature, np.sort(column[np.isfinite(column)]))
    segments = Segments.at(column, feature.stored(cuts))
    return Binned(segments.codes, len(segments), True), cuts


def _round_cuts(feature: Feature, known: np.ndarray) -> np.ndarray:
    """The roundest number between each quantile and the next."""
    marks = np.unique(known)
    if len(marks) > _N_CUTS:
        quantiles = known[(_SHARES * len(known)).astype(np.intp)]
        # A value that many rows share, such as zero, can be cut off from the next one up.
        tied = quantiles[1:][np.diff(quantiles) == 0]
        after = marks[np.searchsorted(marks, tied, side="right").clip(max=len(marks) - 1)]
        marks = np.unique(np.concatenate([quantiles, after]))
    marks = feature.shortest(marks)  # or a stored 0.30000001 would rule out a cut at 0.3
    if feature.kind != "date" or len(marks) < 2:
        return _between(marks)
    is_daily = feature.step == DAY or np.ptp(marks) > _N_CUTS * DAY
    unit, zone = (DAY, feature.zone) if is_daily else (SECOND, None)
    return from_clock(unit * _between(np.unique(np.ceil(to_clock(marks, zone) / unit))), zone)


def _between(marks: np.ndarray) -> np.ndarray:
    return np.array([_roundest(*pair) for pair in pairwise(marks.tolist())])


def _roundest(low: float, high: float) -> float:
    """The number from `low` up to, but not, `high` that has the fewest digits."""
    if low <= 0 < high:
        return 0.0
    coarsest = math.floor(math.log10(high - low)) + 2
    for power in range(coarsest, coarsest - 4, -1):
        for multiple in (5, 1):
            below = math.floor(low / (multiple * 10.0**power))
            for count in (below, below + 1):
                if low <= (candidate := float(f"{count * multiple}e{power}")) < high:
                    return candidate
    return low
