"""The groups that some columns make: levels, periods or quartiles, and their combinations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from paribus.data.clocks import to_clock
from paribus.data.feature import Feature
from paribus.data.libraries import as_dates
from paribus.data.schema import as_list
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.evaluation.regions.rules import unworded
from paribus.stats.segments import Segments
from paribus.text import MISSING, listing

_MOST_GROUPS, _MOST_PERIODS, _MOST_WHOLE_VALUES = 500, 24, 12


@dataclass(frozen=True, eq=False)
class Groups:
    columns: tuple[Feature, ...]
    members: Sequence[np.ndarray]  # positions among the rows that count
    names: Sequence[str]  # in the columns' own values, as tables have them
    words: Sequence[str]  # in the user's words
    phrases: Sequence[str]  # those with the columns' labels, such as "age over 50"

    @classmethod
    def of(cls, data: Table, by: object, rows: np.ndarray, weights: np.ndarray) -> Self:
        listed = as_list(by)
        if by is None or not listed or (hasattr(by, "shape") and len(listed) == len(data)):
            raise InputError("by must name a column of data, or several, such as by='sex'.")
        columns = [data.column(name, "by") for name in dict.fromkeys(map(str, listed))]
        cuts = [_cut(feature, values[rows], weights) for feature, values in columns]
        codes = np.zeros(len(rows), np.intp)
        for own, names, _ in cuts:
            codes = pd.factorize(codes * len(names) + own, sort=True)[0]
        if codes.max() >= _MOST_GROUPS:
            raise InputError(
                f"by={by!r} makes {codes.max() + 1:,} groups, and the limit is {_MOST_GROUPS}. "
                "Name fewer columns."
            )
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        phrases = [
            " and ".join(
                _phrase(feature, words[own[part[0]]])
                for (feature, _), (own, _, words) in zip(columns, cuts, strict=True)
            )
            for part in members
        ]
        return cls(
            tuple(feature for feature, _ in columns),
            members,
            [", ".join(names[own[part[0]]] for own, names, _ in cuts) for part in members],
            [", ".join(words[own[part[0]]] for own, _, words in cuts) for part in members],
            phrases,
        )

    def position(self, reference: object) -> int:
        """By its name, its words or its values. By default the largest."""
        if reference is None:
            return int(np.argmax([len(rows) for rows in self.members]))
        values = reference if isinstance(reference, list | tuple) else [reference]
        texts = [str(value) for value in values]
        for spelled in ", ".join(texts), ", ".join(text.removesuffix(".0") for text in texts):
            for known in self.names, self.words:
                if spelled in known:
                    return known.index(spelled)
        raise InputError(
            f"reference={reference!r} is none of the groups {listing(map(repr, self.names), 12)}."
        )


def _phrase(feature: Feature, words: str) -> str:
    is_range = feature.kind == "number" and words.startswith(("up to ", "over "))
    return f"{feature.label} {'' if is_range else '= '}{words}"


def _cut(
    feature: Feature, column: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, list[str], list[str]]:
    """Each row's group, and the groups' names and words."""
    if feature.kind == "date":
        codes, names = _periods(feature, column)
        return codes, names, names
    if feature.step == 1 and len(pd.unique(column)) <= _MOST_WHOLE_VALUES:  # such as months
        segments = Segments.by_level(column, _MOST_WHOLE_VALUES)
    else:
        segments = Segments.for_reading(feature, column, weights)
    return segments.codes, segments.names(unworded(feature)), segments.names(feature)


def _periods(feature: Feature, column: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The shortest of days, months, quarters and years of which there are not too many."""
    moments, codes = np.unique(column, return_inverse=True)
    dates = pd.DatetimeIndex(as_dates(to_clock(moments, feature.zone)))
    for unit in "DMQY":
        places, periods = pd.factorize(dates.to_period(unit), sort=True)
        if len(periods) <= _MOST_PERIODS:
            break
    return (places % (len(periods) + 1))[codes], [*map(str, periods), MISSING]
