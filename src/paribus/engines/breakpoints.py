"""Breakpoints: where along a feature the trees' prediction can jump.

The thresholds are on the model's columns, after any scaling and rounding. So each is found again
on the feature itself, by narrowing down where a value changes sides, to the last bit.
"""

from collections.abc import Callable

import numpy as np

from paribus.data.feature import Feature
from paribus.data.table import Table
from paribus.engines.interface import Change
from paribus.engines.tree_columns import Columns
from paribus.trees.ensemble import Ensemble
from paribus.trees.inputs import Unreadable

_VALUES_PER_ROUND = 4096  # a pipeline's steps take little longer for these than for one


def find_breakpoints(
    ensemble: Ensemble, columns: Columns, data: Table, feature: int
) -> np.ndarray | None:
    """As `Engine.steps`. None if the model refuses the values that have to be tried."""
    own = np.flatnonzero((columns.owners == feature) & ensemble.is_used).tolist()
    if not own:
        return np.empty(0)
    cuts = {column: _cuts(ensemble, column) for column in own}

    def sides(values: np.ndarray) -> np.ndarray:
        """`(values, columns)`: two values that agree on all take the same path in every tree."""
        changed, made = columns.convert(data.values[:1], [Change.of(feature, values)])[1][0]
        found = zip(changed, made[0].T, strict=True)
        return np.column_stack(
            [np.where(np.isnan(x), -1, np.searchsorted(cuts[column], x)) for column, x in found]
        )

    described, known = data.schema[feature], data.values[:, feature]
    labels = [np.asarray(columns.inputs.labels.get(column, ()), float) for column in own]
    for start in _starts(described, known[np.isfinite(known)], np.concatenate(labels)):
        try:
            return _narrowed(sides, described, start)
        except Unreadable:
            continue
    return None


def _cuts(ensemble: Ensemble, column: int) -> np.ndarray:
    splits = ensemble.nodes[ensemble.nodes["column"] == column]
    between_codes = np.arange(32 * ensemble.sets.shape[1] + 1) - 0.5
    is_set = splits["is_set"]
    return np.unique(np.append(splits["threshold"][~is_set], between_codes if is_set.any() else []))


def _starts(feature: Feature, known: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Values to start from: out to far beyond the data, or less far if the model refuses that."""
    inside = np.unique(np.append(known, labels)) if len(known) else np.zeros(1)
    inside = inside[:: 1 + len(inside) // _VALUES_PER_ROUND] if not len(labels) else inside
    ends = np.array([known.min(initial=inside[0]), known.max(initial=inside[-1])])
    if feature.kind == "date":
        return [np.append(inside, ends)]
    distances = (np.abs(ends).max() or 1) * 2.0 ** np.arange(-8, 24)
    above = np.concatenate([inside, ends, ends[1] + distances])
    return [np.concatenate([above, ends[0] - distances, [0]]), above, np.append(inside, ends)]


def _narrowed(
    sides: Callable[[np.ndarray], np.ndarray], feature: Feature, start: np.ndarray
) -> np.ndarray:
    """Cut each gap whose ends differ into parts, until its ends are next to each other."""
    places, breakpoints = np.unique(_places(feature, start))[None], []
    while len(places):
        found = sides(_values(feature, places.ravel())).reshape(*places.shape, -1)
        differs = (found[:, 1:] != found[:, :-1]).any(axis=2)
        low, high = places[:, :-1][differs], places[:, 1:][differs]
        is_open = low + 1 < high
        breakpoints.append(high[~is_open])
        low, high = low[is_open, None], high[is_open, None]
        n_parts = max(2, min(256, _VALUES_PER_ROUND // max(1, len(low))))
        stride = np.maximum(1, high // n_parts - low // n_parts - 1)
        places = np.hstack([np.minimum(low + stride * np.arange(n_parts), high), high])
    return np.unique(feature.stored(_values(feature, np.concatenate(breakpoints))))


def _places(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Whole numbers in the order of the values, one for each that the column's type can hold."""
    if feature.is_integer or feature.kind == "date":
        return np.round(np.clip(feature.in_steps(values), -(2**53), 2**53)).astype(np.int64)
    with np.errstate(over="ignore"):
        stored = np.abs(values).astype(feature.precision)
    return stored.view(f"i{stored.itemsize}") * np.where(values < 0, -1, 1)


def _values(feature: Feature, places: np.ndarray) -> np.ndarray:
    if feature.is_integer or feature.kind == "date":
        return feature.at_steps(places)
    size = np.dtype(feature.precision).itemsize
    return np.abs(places).astype(f"i{size}").view(f"f{size}") * np.where(places < 0, -1.0, 1.0)
