"""SciPy's metrics and the user's own, on standardized numbers."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from paribus.data.table import Table
from paribus.errors import InputError
from paribus.neighbors.metrics import Minkowski
from paribus.neighbors.search import Search
from paribus.text import listing

_BLOCK_PAIRS = 2_000_000
_BLOCK_CALLS = 50_000
_WAY_ROUND = "Use metric='weighted_gower' or 'gower', which take any kind of feature."


class PairwiseSearch(Search):
    def __init__(self, data: Table, metric: Any) -> None:
        super().__init__(
            len(data), (_BLOCK_CALLS if callable(metric) else _BLOCK_PAIRS) // len(data)
        )
        self.metric, self.names = metric, np.array(data.schema.names, dtype=object)
        if categorical := [repr(feature.name) for feature in data.schema if feature.is_categorical]:
            raise InputError(
                f"metric={metric!r} needs numbers, and data has categories in "
                f"{listing(categorical)}. {_WAY_ROUND}"
            )
        self._check_finite(data.values, "data")
        self.values = data.values
        self.center = data.values.mean(axis=0)
        is_varied = np.ptp(data.values, axis=0) > 0
        self.stretch = is_varied / np.where(is_varied, data.values.std(axis=0), 1)
        self.whitening = None
        if metric == "mahalanobis":
            self.whitening = _whitening(self._placed(data.values))
        self.points = self._placed(data.values)
        self.lifted = None  # times (query, 1): the squared distances, less the query's own square
        if metric in ("euclidean", "mahalanobis"):
            squares = (self.points**2).sum(axis=1)
            self.lifted = np.vstack([-2 * self.points.T, squares]).astype(np.float32, order="C")

    def least_keys(self, rows: np.ndarray, count: int, own: np.ndarray | None) -> np.ndarray:
        self._check_finite(rows, "rows")
        queries, least = self._placed(rows), np.empty((len(rows), count), dtype=np.int64)
        for i, near in enumerate(self._shortlists(queries, count + 1)):
            bits = self._between(queries[[i]], self.points[near])[0].view(np.int64)
            ranks = self.rank_of_row[near]
            keys = (bits + (self.rank_mask >> 1)) & ~self.rank_mask | ranks
            keys = keys if own is None else keys[ranks != self.rank_of_row[own[i]]]
            least[i] = np.sort(np.partition(keys, count - 1)[:count])
        return least

    def _shortlists(self, queries: np.ndarray, count: int) -> list[np.ndarray | slice]:
        """For each query, rows among which its `count` nearest surely are.

        A matrix product in single precision ranks Euclidean distances ten times as fast as they
        can be taken exactly. The `count`-th of a part of the rows bounds that of them all.
        """
        if self.lifted is None or count >= len(self.points):
            return [slice(None)] * len(queries)
        scores = np.column_stack([queries, np.ones(len(queries))]).astype(np.float32) @ self.lifted
        stride = int(np.clip(len(self.points) // (8 * count), 1, 16))
        bounds = np.partition(scores[:, ::stride], count - 1, axis=1)[:, count - 1]
        sizes = (queries**2).sum(axis=1) + self.lifted[-1].max()
        bounds += 4 * np.finfo(np.float32).eps * (len(self.lifted) + 2) * sizes
        return [np.flatnonzero(~(row > bound)) for row, bound in zip(scores, bounds, strict=True)]

    def distances(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        pairs = zip(self._placed(rows), self.points[positions], strict=True)
        return np.concatenate([self._between(row[None], near) for row, near in pairs])

    def gaps(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return np.abs(self.values[positions] - rows[:, None]).mean(axis=1) * self.stretch

    def _placed(self, rows: np.ndarray) -> np.ndarray:
        points = np.ascontiguousarray((rows - self.center) * self.stretch)
        return points if self.whitening is None else points @ self.whitening

    def _between(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        if callable(self.metric):
            return _by_function(self.metric, queries, points)
        if isinstance(self.metric, Minkowski):
            return cdist(queries, points, "minkowski", p=self.metric.p)
        name = {"manhattan": "cityblock", "mahalanobis": "euclidean"}.get(self.metric, self.metric)
        # A row at the very center has no direction, so its cosine with any other counts as 0.
        return np.abs(np.nan_to_num(cdist(queries, points, name), copy=False, nan=1))

    def _check_finite(self, values: np.ndarray, argument: str) -> None:
        if len(names := self.names[~np.isfinite(values).all(axis=0)]):
            raise InputError(
                f"metric={self.metric!r} needs finite numbers, and {argument} has missing or "
                f"infinite values in {listing(map(repr, names))}. {_WAY_ROUND}"
            )


def _whitening(centered: np.ndarray) -> np.ndarray:
    """The map under which Euclidean distance is Mahalanobis's. It drops redundant directions."""
    variances, directions = np.linalg.eigh(centered.T @ centered / max(1, len(centered) - 1))
    is_kept = variances > 1e-10 * variances[-1]
    return directions * is_kept / np.sqrt(np.where(is_kept, variances, 1))


def _by_function(function: Any, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    usage = "It is called with two 1-D arrays of standardized numbers, and returns their distance."
    try:
        distances = cdist(queries, points, function)
    except Exception as error:
        raise InputError(f"metric raised {type(error).__name__}: {error}. {usage}") from error
    # SciPy's own functions can come out a rounding error below zero.
    for value in distances[~(distances >= -1e-12)][:1]:
        raise InputError(f"metric returned {value}, and a distance is zero or more. {usage}")
    return np.abs(distances)
