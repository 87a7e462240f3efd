"""The groups of rows that `by` asks for."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from paribus.context import Context
from paribus.errors import InputError
from paribus.result import distinct_labels

MAX_GROUPS = 50
_FEW_VALUES = 8


@dataclass(frozen=True, eq=False)
class Group:
    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, context: Context, is_member: np.ndarray) -> Self:
        if is_member.all():
            return cls(context.data.values, context.weights)
        return cls(context.data.values.T[:, is_member].T, context.weights[is_member])

    def ends(self, feature: int) -> np.ndarray:
        """The feature's lowest and highest finite value, or NaN twice."""
        column = self.rows[:, feature]
        known = column[np.isfinite(column)]
        return np.array([known.min(), known.max()] if len(known) else [np.nan, np.nan])

    def sums(self, bins: np.ndarray, values: np.ndarray, n_bins: int) -> np.ndarray:
        """For each bin, the weight of its rows and then their weighted sums of `values`.

        `bins` is `(rows,)` or `(rows, several)`, and `values` has one more axis. A bin that is
        negative or past the last counts for nothing.
        """
        weights = np.repeat(self.weights, bins.size // len(bins))
        slots = np.maximum(bins.ravel(), -1) + 1
        columns = [1, *values.reshape(len(slots), -1).T]
        sums = [np.bincount(slots, weights * some, n_bins + 1) for some in columns]
        return np.column_stack(sums)[1 : n_bins + 1]

    def means(self, bins: np.ndarray, values: np.ndarray, n_bins: int) -> np.ndarray:
        """The weighted means behind `sums`. An empty bin gives NaN."""
        sums = self.sums(bins, values, n_bins)
        return sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], np.nan)


def read_groups(context: Context, by: str | None) -> tuple[list[str | None], np.ndarray]:
    """The groups' names, and each row's group: -1 for a row of weight zero.

    A category, or a number with few values, has a group for each. Other numbers go by quartile.
    """
    is_counted = context.weights > 0
    if by is None:
        return [None], np.where(is_counted, 0, -1)
    j = context.data.schema.position(by, "by")
    feature, distribution = context.data.schema[j], context.distribution(j)
    column, distinct = context.data.values[:, j], distribution.distinct()
    if feature.is_categorical or len(distinct) <= _FEW_VALUES:
        if len(distinct) > MAX_GROUPS:
            raise InputError(
                f"by={by!r} has {len(distinct):,} levels, and the limit is {MAX_GROUPS}. "
                "Group by a feature with fewer."
            )
        cuts, names = distinct[:-1], [*map(feature.text, distinct)] or [""]
    else:
        cuts = np.unique(distribution.values_at(np.array([0.25, 0.5, 0.75])))
        texts = [*map(feature.text, cuts)]
        between = [f"over {low}, up to {high}" for low, high in pairwise(texts)]
        names = [f"up to {texts[0]}", *between, f"over {texts[-1]}"]
    positions = np.where(np.isnan(column), len(names), np.searchsorted(cuts, column))
    names.append(feature.text(np.nan))
    found = np.unique(positions[is_counted])
    return [*distinct_labels([names[i] for i in found])], np.where(
        is_counted, np.searchsorted(found, positions), -1
    )
