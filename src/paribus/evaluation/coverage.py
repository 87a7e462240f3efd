"""Values of a row, and combinations of them, that `data` has nothing like."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paribus.context import Context
from paribus.data.feature import Feature
from paribus.data.table import Table
from paribus.engines.interface import NO_CHANGE, Change, Job
from paribus.neighbors.nearest import feature_weights, used_features
from paribus.stats.segments import Segments

_TAIL_ROWS = 10
_LEADING, _LEADING_SHARE = 4, 0.2
_RANGES, _MOST_LEVELS, _FEWEST_ALIKE = 10, 12, 2


@dataclass(frozen=True, eq=False)
class _Seen:
    """What one feature holds in `data`."""

    has_missing: bool
    levels: np.ndarray  # of a category
    ends: tuple[float, float]  # of a number or date
    limits: tuple[float, float]  # beyond these, it is well outside

    @classmethod
    def of(cls, column: np.ndarray, feature: Feature) -> "_Seen":
        known = column[~np.isnan(column)]
        has_missing, finite = len(known) < len(column), known[np.isfinite(known)]
        if feature.is_categorical or not len(finite):
            return cls(has_missing, np.unique(known), (np.nan, np.nan), (np.inf, -np.inf))
        depth = min(_TAIL_ROWS, len(finite) - 1)
        inner = np.partition(finite, [depth, len(finite) - 1 - depth])[[depth, -1 - depth]]
        ends = np.array([finite.min(), finite.max()])
        # New rows often pass the end of a long tail, and seldom that of a short one.
        span = ends[1] - ends[0]
        low, high = ends + [-1, 1] * np.clip(2 * np.abs(ends - inner), span / 10, span / 2)
        return cls(has_missing, known[np.isinf(known)][:1], (ends[0], ends[1]), (low, high))

    def is_unlike(self, values: np.ndarray) -> np.ndarray:
        is_inside = (values >= self.limits[0]) & (values <= self.limits[1])
        is_seen = is_inside | np.isin(values, self.levels) if len(self.levels) else is_inside
        return np.where(np.isnan(values), not self.has_missing, ~is_seen)


class Novelty(NamedTuple):
    """A row's value that `data` has nothing like, in a feature that the model uses."""

    feature: int
    ends: tuple[float, float]  # of the feature in `data`; NaN for a category


def novelties(context: Context, rows: Table) -> dict[int, list[Novelty]]:
    """For each row with an unseen category or a number well out of range."""
    data = context.data
    seen = context.remember("seen", lambda: list(map(_Seen.of, data.values.T, data.schema)))
    is_novel = np.column_stack([s.is_unlike(v) for s, v in zip(seen, rows.values.T, strict=True)])
    for j in np.flatnonzero(is_novel.any(axis=0) & ~used_features(context)).tolist():
        is_novel[is_novel[:, j], j] = _matters(context, rows.take(is_novel[:, j]), j)
    return {
        row: [Novelty(j, seen[j].ends) for j in np.flatnonzero(is_novel[row]).tolist()]
        for row in np.flatnonzero(is_novel.any(axis=1)).tolist()
    }


def _matters(context: Context, rows: Table, feature: int) -> np.ndarray:
    """A feature that moves no prediction within `data` may yet move one beyond it."""
    usual = Change.of(feature, context.data.values[:1, feature])
    engine = context.engine(Job(len(rows), 2, 2), rows.schema)
    own, replaced = engine.vary(rows.values, [NO_CHANGE, usual])
    return ~np.isclose(own, replaced, rtol=1e-9, atol=0).all(axis=(1, 2))


@dataclass(frozen=True, eq=False)
class Combinations:
    """How many rows of `data` are about alike in the model's leading features, all at once.

    A distance is a mean over the features, so a row can be near others and yet have a combination
    that none of them has.
    """

    features: list[int]
    segments: list[Segments]
    counts: np.ndarray  # an axis for each feature; a number's count takes in the next tenths

    @classmethod
    def of(cls, context: Context) -> "Combinations":
        return context.remember("combinations", lambda: cls._of(context))

    @classmethod
    def _of(cls, context: Context) -> "Combinations":
        weights, data = np.asarray(feature_weights(context, "weighted_gower")), context.data
        leading = np.argsort(-weights, kind="stable")[:_LEADING]
        features = leading[weights[leading] >= _LEADING_SHARE * weights.max()].tolist()
        are_levels = [
            data.schema[j].is_categorical or not context.distribution(j).has_more_than(_RANGES)
            for j in features
        ]
        segments = [
            Segments.of(data.values[:, j], is_level, _RANGES, _MOST_LEVELS, least_rows=20)
            for j, is_level in zip(features, are_levels, strict=True)
        ]
        shape = tuple(map(len, segments))
        cells = np.ravel_multi_index([one.codes for one in segments], shape)
        counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        for axis in np.flatnonzero(~np.array(are_levels)):
            known = np.moveaxis(counts, axis, 0)[:-1]  # a view, without missing
            own = known.copy()
            known[1:] += own[:-1]
            known[:-1] += own[1:]
        return cls(features, segments, counts)

    def are_rare(self, rows: np.ndarray, is_own: np.ndarray | bool) -> np.ndarray:
        pairs = zip(self.segments, self.features, strict=True)
        codes = tuple(segments.codes_of(rows[:, j]) for segments, j in pairs)
        return self.counts[codes] - is_own < _FEWEST_ALIKE
