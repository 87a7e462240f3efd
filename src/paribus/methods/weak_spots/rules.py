"""Rules over the features: a rule's words, and which rows meet it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.data.feature import Feature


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
            f"{feature.name} {sign} {_exactly(feature, bound)}"
            for sign, bound in ((">", self.low), ("<=", self.high))
            if bound is not None
        )
        if self._is_one_value(feature):
            bounds = f"{feature.name} = {bounds.rpartition(' ')[2]}"
        if not bounds:
            return f"{feature.name} is {'missing' if self.has_missing else 'not missing'}"
        return f"({bounds} or {feature.name} is missing)" if self.has_missing else bounds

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
            return f"{feature.name} is {'not missing' if self.is_negated else 'missing'}"
        names = [feature.text(np.nan if code < 0 else code) for code in self.codes]
        if len(names) == 1:
            return f"{feature.name} {'!=' if self.is_negated else '='} {names[0]}"
        return f"{feature.name} {'not in' if self.is_negated else 'in'} {{{', '.join(names)}}}"


@dataclass(frozen=True)
class Rule:
    conditions: tuple[tuple[int, Range | Levels], ...]

    def holds(self, features: Sequence[Feature], values: np.ndarray) -> np.ndarray:
        holds = np.ones(len(values), dtype=bool)
        for position, condition in self.conditions:
            holds &= condition.holds(features[position], values[:, position])
        return holds

    def words(self, features: Sequence[Feature]) -> str:
        parts = [condition.words(features[position]) for position, condition in self.conditions]
        return " and ".join(parts) or "all rows"


def _exactly(feature: Feature, bound: float) -> str:
    return feature.text(bound) if feature.kind == "date" else repr(bound).removesuffix(".0")
