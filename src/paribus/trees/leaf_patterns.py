"""A background grouped once at every leaf, for exact Shapley values of one row after another.

It trades memory for time, as Fast TreeSHAP v2 does (Yang, 2021).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from paribus.trees.ensemble import LEAF, Ensemble
from paribus.trees.kernels.leaf_patterns import MOST_SLOTS, STEP, group_by_leaf, leaf_shares
from paribus.trees.kernels.treeshap import Attributions

_MOST_PATTERNS = 20_000_000  # of 12 bytes each
_MOST_NODES = 200_000


@dataclass(frozen=True, eq=False)
class LeafPatterns:
    ensemble: Ensemble
    n_features: int
    steps: np.ndarray
    leaves: np.ndarray
    features: np.ndarray  # (leaves, slots)
    patterns: np.ndarray
    weights: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(
        cls,
        ensemble: Ensemble,
        owners: np.ndarray,
        n_features: int,
        background: np.ndarray,
        weights: np.ndarray,
    ) -> Self | None:
        """For prepared rows. None if the trees are too many or too deep for it to fit."""
        if len(ensemble.nodes) > _MOST_NODES:
            return None
        steps, paths = _walk(ensemble, owners)
        if not 0 < max(map(len, paths.values()), default=0) <= MOST_SLOTS:
            return None
        features = np.array([path + (0,) * (MOST_SLOTS - len(path)) for path in paths.values()])
        groups = _grouped(ensemble, steps, background, weights / weights.sum())
        return groups and cls(ensemble, n_features, steps, np.array([*paths]), features, *groups)

    def shapley(self, row: np.ndarray) -> np.ndarray:
        """`(features, sums)`, as `tree_shapley` gives for a prepared row."""
        ensemble, own = self.ensemble, _grouped(self.ensemble, self.steps, row[None], np.ones(1))
        assert own is not None
        gains = Attributions.of(1, np.ones(1), MOST_SLOTS, 1).gains
        shares = leaf_shares(own[0], self.patterns, self.weights, self.ends, gains)
        first_sums = ensemble.first_sum[np.searchsorted(ensemble.starts, self.leaves, "right") - 1]
        cells = (self.features * ensemble.n_sums + first_sums[:, None]).ravel()
        totals = sum(
            np.bincount(
                cells + k, (shares * values[:, None]).ravel(), self.n_features * ensemble.n_sums
            )
            for k, values in enumerate(ensemble.values[self.leaves].T)
        )
        return np.reshape(totals, (self.n_features, ensemble.n_sums))


def _walk(ensemble: Ensemble, owners: np.ndarray) -> tuple[np.ndarray, dict[int, tuple[int, ...]]]:
    """The steps, depth first, and for each leaf in that order the feature in each slot."""
    columns, children = ensemble.nodes["column"].tolist(), ensemble.nodes["children"].tolist()
    steps, paths = [], {}
    waiting: list[tuple[int, int, int, tuple[int, ...]]] = [
        (root, side, 0, ())
        for root in ensemble.starts[:-1]
        if columns[root] != LEAF
        for side in (0, 1)
    ]
    while waiting:
        split, side, level, path = waiting.pop()
        feature, child = int(owners[columns[split]]), children[split][side]
        path = path if feature in path else (*path, feature)
        steps.append((split, level, path.index(feature), side, columns[child] == LEAF))
        if columns[child] == LEAF:
            paths[child] = path
        else:
            waiting += [(child, side, level + 1, path) for side in (0, 1)]
    return np.array(steps, STEP), paths


def _grouped(
    ensemble: Ensemble, steps: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    ends = np.empty(np.count_nonzero(steps["is_last"]), np.int64)
    size = min(_MOST_PATTERNS, len(ends) * len(rows))
    patterns, totals = np.empty(size, np.uint32), np.empty(size)  # untouched pages cost nothing
    columns = np.ascontiguousarray(rows.T)
    fits = group_by_leaf(
        ensemble.nodes, ensemble.sets, steps, columns, weights, patterns, totals, ends
    )
    return (patterns[: ends[-1]], totals[: ends[-1]], ends) if fits else None
