"""The one way to cut rows into segments: by level, or at quantiles. Missing is a segment too."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from paribus.data.distribution import Distribution
from paribus.data.feature import Feature

FEWEST_SHOWN = 10  # a figure about fewer rows could give one of them away
OTHERS = "(all others)"
MOST_READ_LEVELS, _FEW_VALUES = 50, 8
_FEW_CUTS = 24  # up to here, comparing with each is quicker than bisecting


@dataclass(frozen=True, eq=False)
class Segments:
    """`codes` has each row's segment: one per range or level, then the rest, then missing.

    Some segments may be empty. A range holds its upper cut.
    """

    codes: np.ndarray
    cuts: np.ndarray | None = None
    levels: np.ndarray | None = None

    @classmethod
    def of(
        cls, column: np.ndarray, is_categorical: bool, n_ranges: int, most_levels: int,
        *, least_rows: int = 1,
    ) -> Self:  # fmt: skip
        if is_categorical:
            return cls.by_level(column, most_levels, least_rows=least_rows)
        return cls.by_quantile(column, n_ranges)

    @classmethod
    def for_reading(cls, feature: Feature, column: np.ndarray, weights: np.ndarray) -> Self:
        """A segment for each level, or each of a few values. Other numbers go by quartile."""
        if feature.is_categorical or not Distribution.of(column, None).has_more_than(_FEW_VALUES):
            return cls.by_level(column, MOST_READ_LEVELS)
        return cls.by_quantile(column, 4, weights)

    @classmethod
    def by_level(cls, column: np.ndarray, most: int, *, least_rows: int = 1) -> Self:
        """A segment for each of the commonest values, in the values' order."""
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:most]
        levels = np.sort(values[commonest[counts[commonest] >= least_rows]])
        return cls.at_levels(column, levels)

    @classmethod
    def at_levels(cls, column: np.ndarray, levels: np.ndarray) -> Self:
        places = np.searchsorted(levels, column)
        places[np.append(levels, np.nan)[places] != column] = len(levels)
        places[np.isnan(column)] = len(levels) + 1
        return cls(places.astype(np.min_scalar_type(len(levels) + 2)), levels=levels)

    @classmethod
    def by_quantile(
        cls, column: np.ndarray, n_ranges: int, weights: np.ndarray | None = None
    ) -> Self:
        """Ranges of about equal weight. A value that fills a range on its own gets one."""
        known = Distribution.of(column, weights)
        if not len(known.values):
            return cls.at(column, np.empty(0))
        marks = known.values_at(np.arange(1, n_ranges + 1) / n_ranges)
        common = np.searchsorted(known.values, marks[1:][np.diff(marks) == 0])
        cuts = np.union1d(marks, known.values[common[common > 0] - 1])
        return cls.at(column, cuts[cuts < known.values[-1]])

    @classmethod
    def at(cls, column: np.ndarray, cuts: np.ndarray) -> Self:
        codes = np.zeros(len(column), np.min_scalar_type(len(cuts) + 2))
        if len(cuts) > _FEW_CUTS:
            codes[:] = np.searchsorted(cuts, column)
        else:
            for cut in cuts:
                codes += column > cut
        codes[np.isnan(column)] = len(cuts) + 1
        return cls(codes, cuts=cuts)

    def __len__(self) -> int:
        bounds = self.levels if self.cuts is None else self.cuts
        assert bounds is not None
        return len(bounds) + 2

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self))

    def codes_of(self, column: np.ndarray) -> np.ndarray:
        """The segments of other rows."""
        if self.cuts is not None:
            return self.at(column, self.cuts).codes
        return self.at_levels(column, np.asarray(self.levels)).codes

    def filled(self) -> np.ndarray:
        """Each row's segment, numbered without the empty ones."""
        return (np.cumsum(self.counts > 0) - 1).astype(self.codes.dtype)[self.codes]

    def members(self) -> dict[int, np.ndarray]:
        """The rows of each segment that has any."""
        parts = np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.counts)[:-1])
        return {segment: rows for segment, rows in enumerate(parts) if len(rows)}

    def names(self, feature: Feature) -> list[str]:
        missing = feature.text(np.nan)
        if self.levels is not None:
            return [*map(feature.worded, self.levels), OTHERS, missing]
        assert self.cuts is not None
        texts = [*map(feature.worded, self.cuts)]
        between = [f"over {low}, up to {high}" for low, high in pairwise(texts)]
        ranges = [f"up to {texts[0]}", *between, f"over {texts[-1]}"] if texts else ["any"]
        return [*ranges, missing]
