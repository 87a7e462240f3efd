"""From the arguments to the result."""

from typing import Any

from paribus.context import Context
from paribus.data.table import Table
from paribus.methods.neighbors.result import Neighbors
from paribus.methods.neighbors.rows import NeighborRows
from paribus.methods.neighbors.searches import nearest
from paribus.methods.neighbors.weights import (
    feature_weights,
    metric_engine,
    named_weights,
    sampled_rows,
)
from paribus.methods.result import About
from paribus.neighbors.metrics import metric_name


def neighbors(context: Context, rows: Table, n_neighbors: int, metric: Any) -> Neighbors:
    positions, distances = nearest(context, rows, n_neighbors, metric)
    weights = feature_weights(context, metric)
    return Neighbors(
        about=About.of(context),
        engine=metric_engine(context, metric),
        positions=positions,
        distances=distances,
        metric=metric_name(metric),
        feature_weights=named_weights(context, weights),
        n_sampled=len(sampled_rows(context)) if metric == "weighted_gower" else 0,
        _rows=NeighborRows.of(context, rows, positions),
    )
