"""How one feature's values are spread over `data`."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

_THINNED_SIZE = 4000
_HANDFUL, _MOST_ROUND_CODES, _MOST_CODES = 10, 50, 2000
_LEAST_REPEATS = 5
_MOST_LONE_SHARE = 0.05  # the Good-Turing chance that the next row brings a new value
_ROUND_DECIMALS = 4


@dataclass(frozen=True, eq=False)
class Distribution:
    """A row of weight 3 counts as three rows, and one of weight 0 as none."""

    values: np.ndarray  # finite and sorted, repeats included
    cumulative: np.ndarray | None  # the weight before each position, if the rows have weights
    missing_share: float
    source: tuple[np.ndarray, int] | None = field(default=None, repr=False)  # rows and feature

    @classmethod
    def of_feature(
        cls, rows: np.ndarray, feature: int, weights: np.ndarray | None
    ) -> "Distribution":
        return replace(cls.of(rows[:, feature], weights), source=(rows, feature))

    @classmethod
    def of(cls, column: np.ndarray, weights: np.ndarray | None) -> "Distribution":
        if weights is None:
            ordered = np.sort(column)
            first = ordered.searchsorted(-np.inf, side="right")
            end, first_missing = ordered.searchsorted([np.inf, np.nan])
            return cls(ordered[first:end], None, float(len(column) - first_missing) / len(column))
        missing_share = float(np.average(np.isnan(column), weights=weights))
        kept = np.flatnonzero(np.isfinite(column) & (weights > 0))
        order = kept[np.argsort(column[kept])]
        counts = weights[order]
        if (counts % 1).any():  # not counts of rows, so only their ratios mean anything
            counts = counts / counts.mean()
        return cls(column[order], np.append(0, np.cumsum(counts)), missing_share)

    @property
    def total(self) -> float:
        return len(self.values) if self.cumulative is None else self.cumulative[-1]

    def distinct(self) -> np.ndarray:
        return self.values[np.append(True, self.values[1:] != self.values[:-1])[: len(self.values)]]

    def has_more_than(self, n_values: int) -> bool:
        """Whether more than so many values are distinct."""
        return bool(np.count_nonzero(self.values[1:] != self.values[:-1]) >= n_values)

    @cached_property
    def has_few_values(self) -> bool:
        """Whether the values that occur seem to be the only ones, as in an encoded category."""
        if not len(self.values) or self.has_more_than(
            min(_MOST_CODES, len(self.values) // _LEAST_REPEATS)
        ):
            return False
        distinct, counts = np.unique(self.values, return_counts=True)
        if np.count_nonzero(counts == 1) > _MOST_LONE_SHARE * len(self.values):
            return False
        if len(distinct) <= _HANDFUL and len(self.values) >= _HANDFUL**2:
            return True
        if len(distinct) > 2 and self._repeats_only_in_copies():
            return False
        is_round = np.isclose(np.round(distinct, _ROUND_DECIMALS), distinct, rtol=2e-7, atol=0)
        if len(distinct) <= 2 or is_round.mean() < 0.5:
            return True
        # A count or a rounded measure repeats too, but takes many values or evenly spaced ones.
        gaps = np.diff(distinct)
        is_even = self.is_whole or np.median(gaps) < 3 * gaps.min()
        return len(distinct) <= _MOST_ROUND_CODES and not is_even

    @property
    def is_whole(self) -> bool:
        return not (self.distinct() % 1).any()

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Type 7, as in R and NumPy."""
        ranks = np.round(probabilities * (self.total - 1), 8)
        below, above = self._at(np.floor(ranks)), self._at(np.ceil(ranks))
        return below + (above - below) * (ranks % 1)

    def values_at(self, probabilities: np.ndarray) -> np.ndarray:
        """The values of the data that are nearest to these quantiles."""
        return self._at(np.round(probabilities * (self.total - 1)))

    @cached_property
    def thinned(self) -> "Distribution":
        """A stand-in that is small enough for a result to keep."""
        if len(self.values) <= _THINNED_SIZE:
            return Distribution(self.values, self.cumulative, self.missing_share)
        middles = (np.arange(_THINNED_SIZE) + 0.5) / _THINNED_SIZE
        return Distribution(self.values_at(middles), None, self.missing_share)

    def share_up_to(self, values: np.ndarray) -> np.ndarray:
        """The share of the known values that are at or below each of these. NaN stays NaN."""
        positions = np.searchsorted(self.values, values, side="right")
        weight = positions if self.cumulative is None else self.cumulative[positions]
        return np.where(np.isnan(values), np.nan, weight / (self.total or 1))

    def level_shares(self, codes: np.ndarray) -> np.ndarray:
        """The share of all rows at each level of a category, missing being one."""
        shares = (self.share_up_to(codes) - self.share_up_to(codes - 1)) * (1 - self.missing_share)
        return np.where(np.isnan(codes), self.missing_share, shares)

    def _repeats_only_in_copies(self) -> bool:
        """Any value repeats if whole rows do, which says nothing of the feature."""
        if self.source is None or self.source[0].shape[1] == 1:
            return False
        rows, feature = self.source
        rows = rows[:: 1 + len(rows) // _THINNED_SIZE]
        rows = rows[np.argsort(rows[:, feature])]
        repeats = np.flatnonzero(rows[1:, feature] == rows[:-1, feature])
        return np.array_equal(rows[repeats], rows[repeats + 1], equal_nan=True)

    def _at(self, ranks: np.ndarray) -> np.ndarray:
        if self.cumulative is not None:
            ranks = np.searchsorted(self.cumulative, ranks, side="right") - 1
        return self.values[np.minimum(ranks, len(self.values) - 1).astype(np.intp)]
