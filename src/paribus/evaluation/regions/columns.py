"""The columns that a rule may name: the features, and the extra ones that describe a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from paribus._runtime.blocks import evenly_spaced
from paribus.context import Context
from paribus.data.coding import encode
from paribus.data.feature import Feature
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.evaluation.regions.rules import Rule
from paribus.stats.segments import FEWEST_SHOWN, MOST_READ_LEVELS, Segments

_MOST_ROWS, _MOST_RANGES, _RANGE_ROWS = 50_000, 50, 20
_DETERMINED, _SAME_ORDER = 0.9, 0.98


@dataclass(frozen=True, eq=False)
class SearchedColumns:
    features: Sequence[Feature]
    values: Sequence[np.ndarray]  # coded, one array for each
    restating: tuple[Feature, ...] = ()  # left out, since they give the outcome away

    @classmethod
    def of(cls, context: Context) -> Self:
        return context.remember("searched columns", lambda: cls._of(context))

    @classmethod
    def _of(cls, context: Context) -> Self:
        data, outcome = context.data, context.need_outcome("A search for regions")
        features, values, restating = list(data.schema), list(data.values.T), []
        classes, rows = outcome.class_positions, evenly_spaced(len(data), _MOST_ROWS)
        outcomes = (outcome.values[:, 0] if classes is None else 1.0 * classes)[rows]
        for name in data.extra:
            if name in (outcome.name, data.schema.id_column):
                continue
            try:
                feature, column = data.column(name, "data")
            except InputError:  # an extra column may hold anything, such as lists
                continue
            if _is_identifier(feature, column, context.clusters):
                continue
            if _restates(column[rows], feature.is_categorical, outcomes, classes is not None):
                restating.append(feature)
            else:
                features.append(feature)
                values.append(column)
        return cls(features, values, tuple(restating))

    def take(self, rows: np.ndarray) -> "SearchedColumns":
        return SearchedColumns(self.features, [column[rows] for column in self.values])

    def joined(self, other: "SearchedColumns") -> "SearchedColumns":
        """With the columns that only `other` has, for the same rows."""
        own = {feature.name for feature in self.features}
        new = [j for j, feature in enumerate(other.features) if feature.name not in own]
        return SearchedColumns(
            [*self.features, *(other.features[j] for j in new)],
            [*self.values, *(other.values[j] for j in new)],
        )

    def holds(self, rule: Rule) -> np.ndarray:
        return rule.holds([self.values[j] for j, _ in rule.conditions], len(self.values[0]))


def lacking(rule: Rule, rows: Table) -> list[str]:
    """The extra columns that the rule names and these rows do not have."""
    names = (feature.name for feature in rule.features)
    return [name for name in names if name not in rows.schema.names and name not in rows.extra]


def meets(rule: Rule, rows: Table) -> np.ndarray:
    """For any rows that were read by the schema of the data behind the rule."""
    for name in lacking(rule, rows):
        raise InputError(
            f"rows has no column {name!r}. The model does not take it, but the rule "
            f"{rule.words()!r} needs it. Pass rows with that column."
        )
    columns = [
        encode(feature, rows.extra[feature.name], "rows")[1]
        if (j := rows.schema.find(feature.name)) is None
        else rows.values[:, j]
        for feature in rule.features
    ]
    return rule.holds(columns, len(rows))


def _is_identifier(feature: Feature, column: np.ndarray, clusters: np.ndarray | None) -> bool:
    known = column[~np.isnan(column)]
    n_values = len(np.unique(known))
    if clusters is not None and n_values == clusters.max() + 1:
        by_cluster = np.zeros(n_values)
        by_cluster[clusters] = column
        if np.array_equal(by_cluster[clusters], column):
            return True
    if feature.is_categorical:
        return n_values > max(MOST_READ_LEVELS, len(column) / FEWEST_SHOWN)
    return feature.kind == "number" and feature.step == 1 and n_values == len(column)


def _restates(
    column: np.ndarray, is_categorical: bool, outcomes: np.ndarray, are_classes: bool
) -> bool:
    """Whether the column was made from the outcome, so that any model is off along it."""
    n_known = np.count_nonzero(~np.isnan(column))
    n_ranges = int(np.clip(n_known // (_RANGE_ROWS + 1), 2, _MOST_RANGES))
    ours, theirs = (
        Segments.of(values, is_level, n_ranges, _MOST_RANGES).filled().astype(np.intp)
        for values, is_level in ((column, is_categorical), (outcomes, are_classes))
    )
    counts = np.zeros((ours.max() + 1, theirs.max() + 1))
    np.add.at(counts, (ours, theirs), 1)
    if min(counts.shape) < 2:
        return False
    if max(_determined(counts), _determined(counts.T)) > _DETERMINED:
        return True
    # A value that fixes the outcome: to one that no other value has, or to a rare class.
    totals = counts.sum(axis=0)
    is_pure = (counts == counts.sum(axis=1, keepdims=True)) & (counts >= _RANGE_ROWS)
    is_one_value = np.array([np.ptp(outcomes[theirs == k]) == 0 for k in range(len(totals))])
    if (is_pure & is_one_value & (counts == totals)).any():
        return True
    if are_classes:
        return bool(((is_pure * counts).sum(axis=0) > totals / 4)[totals < totals.sum() / 3].any())
    return not is_categorical and abs(np.corrcoef(ours, theirs)[0, 1]) > _SAME_ORDER


def _determined(counts: np.ndarray) -> float:
    """Goodman and Kruskal's tau: how far a table's row tells its column."""
    shares = counts / counts.sum()
    by_chance = (shares.sum(axis=0) ** 2).sum()
    return float(
        ((shares**2 / shares.sum(axis=1, keepdims=True)).sum() - by_chance) / (1 - by_chance)
    )
