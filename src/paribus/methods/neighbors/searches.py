"""The search of `data` for a metric, built once per explainer, and asking it for neighbors."""

from functools import partial
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.errors import InputError, check_count
from paribus.methods.neighbors.weights import feature_weights
from paribus.methods.result import check_fits
from paribus.neighbors.axes import gower_axes, typical_axes
from paribus.neighbors.search import Search


def nearest(
    context: Context, rows: Table, n_neighbors: int, metric: Any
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


def search_for(context: Context, metric: Any) -> Search:
    weights = feature_weights(context, metric)
    if isinstance(metric, str):
        return context.remember(("search", metric), lambda: _search(context, metric, weights))
    # A search is as large as the data, so of the user's own metrics only the last is kept.
    key = metric if weights is None else weights.tobytes()
    last: list[tuple[Any, Search]] = context.remember("last search", list)
    kept = [pair for pair in last if pair[0] == key] or [(key, _search(context, metric, weights))]
    last[:] = kept
    return kept[0][1]


def _search(context: Context, metric: Any, weights: np.ndarray | None) -> Search:
    if weights is None:
        from paribus.neighbors.standardized import FunctionSearch, MinkowskiSearch

        return (FunctionSearch if callable(metric) else MinkowskiSearch)(context.data, metric)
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
