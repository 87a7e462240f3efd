"""The round thresholds and the levels that a rule may name, as bins for the search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from paribus.data.clocks import DAY, SECOND, from_clock, to_clock
from paribus.data.feature import Feature
from paribus.methods.weak_spots.rules import Levels, Range, Rule
from paribus.stats.region_search import Binned, Box

_N_CUTS = 50
_TAILS = np.array([0.001, 0.004, 0.01])
_SHARES = np.sort(np.concatenate([_TAILS, np.arange(1, _N_CUTS) / _N_CUTS, 1 - _TAILS]))


@dataclass(frozen=True, eq=False)
class Binning:
    """The searched rows as bins, and the way back from a box of bins to a rule."""

    binned: list[Binned]
    cuts: list[np.ndarray | None]  # None for a category

    @classmethod
    def of(cls, features: Sequence[Feature], values: np.ndarray, rows: np.ndarray) -> "Binning":
        pairs = [_bin(feature, values[:, j][rows]) for j, feature in enumerate(features)]
        return cls([binned for binned, _ in pairs], [cuts for _, cuts in pairs])

    def rule(self, box: Box) -> Rule:
        return Rule(tuple((j, self._condition(j, box[j].allowed)) for j in sorted(box)))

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
    codes = np.where(np.isnan(column), len(cuts) + 1, np.searchsorted(feature.stored(cuts), column))
    return Binned(codes.astype(np.uint8), len(cuts) + 2, True), cuts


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
