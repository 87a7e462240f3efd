"""Reading `vary`: where each feature may go."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.data.distribution import Distribution
from paribus.data.feature import Feature
from paribus.data.reading import read_values
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.text import listing

_RULES = "'any', 'up', 'down', a (low, high) tuple or a list of allowed values"


@dataclass(frozen=True, eq=False)
class Limits:
    """Coded values. Both ends are allowed."""

    low: float = -np.inf
    high: float = np.inf
    allowed: np.ndarray | None = None

    def within(self, distribution: Distribution) -> tuple[float, float]:
        return max(self.low, distribution.values[0]), min(self.high, distribution.values[-1])


def read_vary(vary: Any, row: Table) -> dict[int, Limits]:
    """The limits of each feature that may change, by its position, in the order of `data`."""
    if vary is None:
        raise InputError("vary=None names nothing. List the features that can be changed.")
    positions = row.schema.positions(vary, "vary")
    rules = {str(name): rule for name, rule in vary.items()} if isinstance(vary, Mapping) else {}
    return {j: _limits(row, j, rules.get(row.schema[j].name, "any")) for j in sorted(positions)}


def has_order(feature: Feature) -> bool:
    return not feature.is_categorical or feature.is_ordered


def _limits(row: Table, position: int, rule: Any) -> Limits:
    feature, current = row.schema[position], row.values[0, position]
    argument = f"vary[{feature.name!r}]"
    if isinstance(rule, str) and rule == "any":
        return Limits()
    if isinstance(rule, str) and rule in ("up", "down"):
        _check_order(feature, argument, rule)
        if np.isnan(current):  # nothing is above or below a missing value
            return Limits(allowed=np.empty(0))
        return Limits(low=current) if rule == "up" else Limits(high=current)
    if isinstance(rule, tuple) and len(rule) == 2:
        _check_order(feature, argument, rule)
        low, high = _coded(row, position, rule, argument)
        if low > high:
            raise InputError(f"{argument}={rule!r} has its low end above its high end. Swap them.")
        return Limits(np.fmax(low, -np.inf), np.fmin(high, np.inf))  # None leaves an end open
    if isinstance(rule, str | tuple | Mapping) or not isinstance(rule, Iterable):
        raise InputError(f"{argument}={rule!r} is not known. Use {_RULES}.")
    allowed = _coded(row, position, rule, argument)
    if not len(allowed) or np.isnan(allowed).any():
        raise InputError(f"{argument}={rule!r} must list one value or more, and none missing.")
    return Limits(allowed=np.unique(allowed))


def _check_order(feature: Feature, argument: str, rule: object) -> None:
    is_boolean = [str(level) for level in feature.levels[:3]] == ["False", "True"]
    if not has_order(feature) and not is_boolean:
        raise InputError(
            f"{argument}={rule!r} needs an order, and {feature.name!r} is a category without one. "
            f"Give a list of allowed values, from {listing(map(repr, feature.levels))}."
        )


def _coded(row: Table, position: int, values: Any, argument: str) -> np.ndarray:
    known = row.schema[position].levels
    schema, coded = read_values(row.schema, position, values, argument)
    for level in schema[position].levels[len(known) :]:
        raise InputError(
            f"{argument} has {level!r}, which data does not. It has {listing(map(repr, known))}."
        )
    return coded
