"""The neighbors of a row in `data`: the features' weights, the search, and remoteness."""

from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.engines.interface import NO_CHANGE, Change, EngineChoice, Job
from paribus.errors import InputError, check_count
from paribus.neighbors.axes import gower_axes, typical_axes
from paribus.neighbors.metrics import Gower, Metric, Minkowski, check_metric
from paribus.neighbors.search import Search
from paribus.result import check_fits

MOST_REMOTE = 0.99
_SAMPLE_ROWS = 1000
_FLOOR = 0.1
_NO_ENGINE = EngineChoice("generic", "this metric does not call the model")


def feature_weights(context: Context, metric: Metric) -> np.ndarray | None:
    """The weight of each feature in a Gower distance, or None for any other metric."""
    check_metric(metric)
    if metric == "weighted_gower":
        shares, is_used, _ = _movements(context)
        is_counted = is_used if is_used.any() else ~is_used
        return shares + _FLOOR * is_counted / is_counted.sum()
    gower = Gower() if metric == "gower" else metric
    return gower.feature_weights(context.data.schema) if isinstance(gower, Gower) else None


def metric_engine(context: Context, metric: Metric) -> EngineChoice:
    return _movements(context).engine if metric == "weighted_gower" else _NO_ENGINE


def named_weights(context: Context, weights: np.ndarray | None) -> dict[str, float]:
    if weights is None:
        return {}
    return dict(zip(context.data.schema.names, (weights / weights.sum()).tolist(), strict=True))


def leading_features(weights: dict[str, float]) -> list[str]:
    """The few features that carry over half of the weight, or none if it is spread out."""
    names = sorted(weights, key=lambda name: -weights[name])
    if not names or weights[names[0]] == weights[names[-1]]:
        return []
    leading = [name for name in names[:4] if weights[name] >= weights[names[0]] / 3]
    return leading if sum(weights[name] for name in leading) > 0.5 else []


def sampled_rows(context: Context) -> np.ndarray:
    """The fixed rows behind the model's weights and the scale of remoteness, in random order."""
    n_rows = len(context.data)
    return np.random.default_rng(1).choice(n_rows, min(n_rows, _SAMPLE_ROWS), replace=False)


def used_features(context: Context) -> np.ndarray:
    """Whether shuffling each feature moves any prediction of the sample."""
    return _movements(context).is_used


class _Movements(NamedTuple):
    shares: np.ndarray  # of each feature, in how far shuffling moves the prediction
    is_used: np.ndarray
    engine: EngineChoice


def _movements(context: Context) -> _Movements:
    return context.remember("movements", lambda: _shuffle(context))


def _shuffle(context: Context) -> _Movements:
    rows = context.data.values[sampled_rows(context)]
    n_rows, n_features = rows.shape
    # The sample is in random order, so the rows that follow each are a fair draw of donors.
    shifts = np.arange(1, 1 + min(n_rows, _SAMPLE_ROWS // n_rows, 10))
    donors = (np.arange(n_rows)[:, None] + shifts) % n_rows
    changes = [Change.of(j, rows[donors, j]) for j in range(n_features)]
    engine = context.engine(Job(n_rows, n_features * len(shifts), n_features))
    before, *shuffled = engine.vary(rows, [NO_CHANGE, *changes])
    moved = np.array([np.abs(after - before).mean() for after in shuffled])
    is_used = moved > 1e-12 * np.abs(before).mean()
    # Engines differ in the last digits, which must not change who is a neighbor.
    return _Movements(np.round(is_used * moved / (moved.sum() or 1), 3), is_used, engine.choice)


def nearest(
    context: Context, rows: Table, n_neighbors: int, metric: Metric
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `data` and distances, each `(rows, neighbors)` and nearest first."""
    check_neighbor_count(n_neighbors, len(context.data))
    check_fits(len(rows) * n_neighbors, f"n_neighbors={n_neighbors}", "Pass fewer rows at a time.")
    search = search_for(context, metric)
    positions = np.empty((len(rows), n_neighbors), dtype=np.int64)
    distances = np.empty(positions.shape)
    blocks = search.blocks(rows.values, n_neighbors)
    work = partial(_measured, search, rows.values, int(n_neighbors))
    for block, part in zip(blocks, context.runner.map(work, blocks), strict=True):
        positions[block], distances[block] = part
    return positions, distances


def check_neighbor_count(n_neighbors: Any, n_available: int) -> None:
    check_count("n_neighbors", n_neighbors)
    if n_neighbors > n_available:
        raise InputError(
            f"n_neighbors={n_neighbors} is more than data can give. Use {n_available:,} or fewer."
        )


def search_for(context: Context, metric: Metric) -> Search:
    weights = feature_weights(context, metric)
    if isinstance(metric, str):
        return context.remember(("search", metric), lambda: _search(context, metric, weights))
    # A search is as large as the data, so of the user's own metrics only the last is kept.
    key = metric if weights is None else weights.tobytes()
    last: list[tuple[Any, Search]] = context.remember("last search", list)
    kept = [pair for pair in last if pair[0] == key] or [(key, _search(context, metric, weights))]
    last[:] = kept
    return kept[0][1]


def _search(context: Context, metric: Metric, weights: np.ndarray | None) -> Search:
    if weights is None:
        from paribus.neighbors.standardized import FunctionSearch, MinkowskiSearch

        if isinstance(metric, str | Minkowski):
            return MinkowskiSearch(context.data, metric)
        return FunctionSearch(context.data, metric)
    from paribus.neighbors.leaves import LeafSearch

    data, used = context.data, np.flatnonzero(weights).tolist()
    axes = typical_axes(data) if metric == "weighted_gower" else gower_axes(data, used)
    return LeafSearch(data.values, axes, weights)


def _measured(
    search: Search, rows: np.ndarray, count: int, block: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    positions, _ = search.find(rows[block], count)
    distances = search.distances(rows[block], positions)
    # Tied neighbors may differ in the last digit, and should still read as sorted.
    return positions, np.maximum.accumulate(distances, axis=1)


_REACHED_NEIGHBORS = 20


def remoteness(context: Context, rows: Table, metric: Metric = "weighted_gower") -> np.ndarray:
    """The share of the data's rows whose 20th neighbor is strictly closer than each row's."""
    search = search_for(context, metric)
    reach = search.reach(rows.values, reach_count(len(context.data)), context.runner)
    return share_closer(usual_reach(context, search), reach)


def reach_count(n_rows: int) -> int:
    return max(1, min(_REACHED_NEIGHBORS, n_rows - 1))


def share_closer(usual: np.ndarray, reach: np.ndarray) -> np.ndarray:
    return np.searchsorted(usual, reach) / len(usual)


def usual_reach(context: Context, search: Search) -> np.ndarray:
    """The distances from the sample's rows to their 20th neighbors, ascending."""
    known: WeakKeyDictionary[Search, np.ndarray] = context.remember("reach", WeakKeyDictionary)
    if len(context.data) == 1:
        return np.zeros(1)
    if search not in known:
        own, count = sampled_rows(context), reach_count(len(context.data))
        known[search] = np.sort(search.reach(context.data.values[own], count, context.runner, own))
    return known[search]
