"""The ways of being alike that a verdict tests.

Weights taken from the model are blind wherever the model is. So `metric="auto"` adds a
neighborhood for the features that the residuals depend on, and one for the pairs, if any exist.
"""

from dataclasses import dataclass

import numpy as np

from paribus.context import Context
from paribus.evaluation.residuals import Residuals
from paribus.neighbors.metrics import Metric
from paribus.neighbors.nearest import feature_weights, leading_features, named_weights, search_for
from paribus.neighbors.search import Search
from paribus.stats.residual_patterns import pair_effects, single_effects
from paribus.stats.segments import Segments

_LEVEL = 0.01
_ADDED_WEIGHT = 3
_MOST_LEVELS = 5000
_MOST_PAIRED_LEVELS = 7
_MOST_PAIRED_FEATURES = 500


@dataclass(frozen=True, eq=False)
class Neighborhood:
    search: Search
    features: list[str]  # those that it rests on most, if a few stand out


def neighborhoods(context: Context, metric: Metric) -> list[Neighborhood]:
    """The first is that of the metric itself, or of the model's weights."""
    if metric == "auto":
        found = context.remember("residual neighborhoods", lambda: _from_residuals(context))
        return neighborhoods(context, "weighted_gower") + found
    leading = leading_features(named_weights(context, feature_weights(context, metric)))
    return [Neighborhood(search_for(context, metric), leading)]


def _from_residuals(context: Context) -> list[Neighborhood]:
    base, names = feature_weights(context, "weighted_gower"), context.data.schema.names
    first = search_for(context, "weighted_gower")
    assert base is not None
    found = []
    for strengths in _strengths(context, base):
        if strengths.any():
            added = np.round(_ADDED_WEIGHT * strengths / strengths.sum(), 2)
            chosen = np.argsort(-added, kind="stable")[: np.count_nonzero(added)]
            search = first.reweighted(context.data.values, base + added)
            found.append(Neighborhood(search, [names[j] for j in chosen]))
    return found


def _strengths(context: Context, base: np.ndarray) -> np.ndarray:
    """How strongly the residuals depend on each feature alone, and on each within a pair."""
    residuals, data = Residuals.of(context), context.data
    columns = list(zip(data.values.T, (f.is_categorical for f in data.schema), strict=True))
    deciles = [Segments.of(*column, 10, _MOST_LEVELS, least_rows=10).filled() for column in columns]
    quartiles = [
        Segments.of(*column, 4, _MOST_PAIRED_LEVELS, least_rows=10).filled() for column in columns
    ]
    paired = np.argsort(-base, kind="stable")[:_MOST_PAIRED_FEATURES]
    level = _LEVEL / context.model.n_outputs
    strengths = np.zeros((2, len(base)))
    for output in range(context.model.n_outputs):
        singles, rest = single_effects(residuals.pattern_terms(output), deciles, quartiles, level)
        pairs = pair_effects(rest, [quartiles[j] for j in paired], level, context.runner)
        strengths[0] = np.maximum(strengths[0], singles)
        strengths[1, paired] = np.maximum(strengths[1, paired], pairs)
    return strengths
