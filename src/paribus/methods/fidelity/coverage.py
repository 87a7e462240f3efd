"""Values of a row that `data` has nothing like."""

from dataclasses import dataclass

import numpy as np

from paribus.context import Context
from paribus.data.feature import Feature
from paribus.data.table import Table
from paribus.text import counted, listing

_TAIL_ROWS = 10
_NAMED = 3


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

    def complaint(self, feature: Feature, value: float) -> str:
        if np.isnan(value):
            return f"{feature.name} is missing, which it never is in data"
        if np.isnan(self.ends[0]):
            return f"{feature.name} = {feature.text(value)} never occurs in data"
        low, high = map(feature.text, self.ends)
        span = f"which runs from {low} to {high}" if low != high else f"where it is always {low}"
        return f"{feature.name} = {feature.text(value)} is well outside data, {span}"


def unlike_data(context: Context, rows: Table) -> dict[int, str]:
    """For each row with an unseen category or a number well out of range: which, in words."""
    data = context.data
    seen = context.remember("seen", lambda: list(map(_Seen.of, data.values.T, data.schema)))
    is_unlike = np.column_stack([s.is_unlike(v) for s, v in zip(seen, rows.values.T, strict=True)])
    complaints = {}
    for row in np.flatnonzero(is_unlike.any(axis=1)).tolist():
        features = np.flatnonzero(is_unlike[row]).tolist()
        parts = [seen[j].complaint(rows.schema[j], rows.values[row, j]) for j in features[:_NAMED]]
        if rest := [rows.schema.names[j] for j in features[_NAMED:]]:
            parts.append(f"likewise {counted(len(rest), 'other feature')}: {listing(rest, 4)}")
        complaints[row] = "; ".join(parts)
    return complaints
