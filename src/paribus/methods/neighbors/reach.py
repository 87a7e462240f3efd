"""Remoteness: a row's reach, the distance to its 20th neighbor, against that of the data's rows."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.methods.neighbors.searches import search_for
from paribus.methods.neighbors.weights import sampled_rows
from paribus.neighbors.search import Search

_REACHED_NEIGHBORS = 20


def remoteness(context: Context, rows: Table, metric: Any = "weighted_gower") -> np.ndarray:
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
