"""A plain walk down a few trees, for jobs too small to wait for a kernel."""

from collections.abc import Iterator

import numpy as np

from paribus.trees.ensemble import LEAF, Ensemble


def reached_leaves(ensemble: Ensemble, rows: np.ndarray) -> Iterator[np.ndarray]:
    """For each tree, the position of the leaf that each prepared row reaches."""
    for root in ensemble.starts[:-1]:
        at, walking = np.full(len(rows), root), np.arange(len(rows))
        while len(walking := walking[ensemble.nodes["column"][at[walking]] != LEAF]):
            nodes = ensemble.nodes.take(at[walking])
            right = _go_right(nodes, rows[walking, nodes["column"]], ensemble.sets)
            at[walking] = np.where(right, nodes["children"][:, 1], nodes["children"][:, 0])
        yield at


def _go_right(nodes: np.ndarray, values: np.ndarray, sets: np.ndarray) -> np.ndarray:
    right = ~nodes["is_set"] & (values > nodes["threshold"])
    inside = np.flatnonzero(nodes["is_set"] & (values >= 0) & (values < 32 * sets.shape[1]))
    word, bit = np.divmod(values[inside].astype(int), 32)
    right[inside] = sets[nodes["threshold"][inside].astype(int), word] >> bit & 1
    return right | (np.isnan(values) & nodes["missing_right"])
