"""The ways of being alike that a verdict tests.

Weights taken from the model are blind wherever the model is. So `metric="auto"` adds a
neighborhood for the features that the residuals depend on, and one for the pairs, if any exist.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.evaluation.evidence import Evidence
from paribus.neighbors.leaves import LeafSearch
from paribus.neighbors.metrics import metric_name
from paribus.neighbors.nearest import feature_weights, leading_features, named_weights, search_for
from paribus.neighbors.search import Search
from paribus.stats.binning import grouped
from paribus.stats.residual_patterns import pair_effects, single_effects
from paribus.text import listing

_LEVEL = 0.01
_ADDED_WEIGHT = 3
_MOST_LEVELS = 5000
_MOST_PAIRED_LEVELS = 7
_MOST_PAIRED_FEATURES = 500


@dataclass(frozen=True, eq=False)
class Neighborhood:
    search: Search
    likeness: str  # completes "the 20 rows ..."


def neighborhoods(context: Context, metric: Any) -> list[Neighborhood]:
    """The first is that of the metric itself, or of the model's weights."""
    if metric == "auto":
        found = context.remember("residual neighborhoods", lambda: _from_residuals(context))
        return neighborhoods(context, "weighted_gower") + found
    leading = leading_features(named_weights(context, feature_weights(context, metric)))
    likeness = _likeness(leading) if leading else f"nearest by {metric_name(metric)}"
    return [Neighborhood(search_for(context, metric), likeness)]


def _from_residuals(context: Context) -> list[Neighborhood]:
    base, names = feature_weights(context, "weighted_gower"), context.data.schema.names
    first = search_for(context, "weighted_gower")
    assert base is not None and isinstance(first, LeafSearch)
    found = []
    for strengths in _strengths(context, base):
        if strengths.any():
            added = np.round(_ADDED_WEIGHT * strengths / strengths.sum(), 2)
            chosen = np.argsort(-added, kind="stable")[: np.count_nonzero(added)]
            search = LeafSearch(context.data.values, first.axes, base + added, first.points)
            found.append(Neighborhood(search, _likeness([names[j] for j in chosen])))
    return found


def _strengths(context: Context, base: np.ndarray) -> np.ndarray:
    """How strongly the residuals depend on each feature alone, and on each within a pair."""
    evidence, data = Evidence.of(context), context.data
    columns = list(zip(data.values.T, (f.is_categorical for f in data.schema), strict=True))
    deciles = [grouped(*column, 10, _MOST_LEVELS) for column in columns]
    quartiles = [grouped(*column, 4, _MOST_PAIRED_LEVELS) for column in columns]
    paired = np.argsort(-base, kind="stable")[:_MOST_PAIRED_FEATURES]
    level = _LEVEL / context.model.n_outputs
    strengths = np.zeros((2, len(base)))
    for output in range(context.model.n_outputs):
        singles, rest = single_effects(evidence.terms(output), deciles, quartiles, level)
        pairs = pair_effects(rest, [quartiles[j] for j in paired], level, context.runner)
        strengths[0] = np.maximum(strengths[0], singles)
        strengths[1, paired] = np.maximum(strengths[1, paired], pairs)
    return strengths


def _likeness(names: list[str]) -> str:
    return f"most alike in {listing(names, 6)}"
