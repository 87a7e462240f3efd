"""The metrics on standardized numbers: Minkowski's, those that reduce to it, and the user's own."""

from typing import Any

import numpy as np

from paribus.data.table import Table
from paribus.errors import InputError
from paribus.neighbors.axes import Axis
from paribus.neighbors.leaves import LeafSearch
from paribus.neighbors.metrics import Minkowski
from paribus.neighbors.search import Search
from paribus.text import listing

_POWERS = {"manhattan": 1, "euclidean": 2, "mahalanobis": 2, "cosine": 2, "chebyshev": np.inf}
_BLOCK_CALLS = 50_000
_LEAST = 1e-150  # of a standard deviation, or the squares behind it have lost digits
_WAY_ROUND = "Use metric='weighted_gower' or 'gower', which take any kind of feature."


class Standard:
    """Each feature's mean and standard deviation in `data`. A constant one counts for nothing."""

    def __init__(self, data: Table, metric: Any) -> None:
        self.metric, self.schema = metric, data.schema
        self.names = np.array([n for f in data.schema for n in f.dummies or [f.name]], object)
        if categorical := [repr(f.name) for f in data.schema if f.is_categorical and not f.dummies]:
            raise InputError(
                f"metric={metric!r} needs numbers, and data has categories in "
                f"{listing(categorical)}. {_WAY_ROUND}"
            )
        self.values = values = self._with_dummies(data.values)
        with np.errstate(all="ignore"):
            self.center = values.mean(axis=0)
            is_varied, deviation = np.ptp(values, axis=0) > 0, values.std(axis=0)
        if len(names := self.names[~np.isfinite(deviation) | is_varied & (deviation < _LEAST)]):
            self._check_finite(values, "data")
            raise InputError(
                f"metric={metric!r} cannot standardize {listing(map(repr, names))}: the values "
                f"are too large or too small to square. {_WAY_ROUND}"
            )
        self.stretch = is_varied / np.where(is_varied, deviation, 1)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        rows = self._with_dummies(rows)
        self._check_finite(rows, "rows")
        scores = rows - self.center
        scores *= self.stretch
        return scores

    def gaps(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        gaps = np.abs(self.values[positions] - self._with_dummies(rows)[:, None]).mean(axis=1)
        starts = np.cumsum([0, *(len(feature.dummies) or 1 for feature in self.schema)])
        return np.add.reduceat(gaps * self.stretch, starts[:-1], axis=1)

    def _with_dummies(self, rows: np.ndarray) -> np.ndarray:
        """A category that `data` has as dummies counts as those columns."""
        if len(self.names) == len(self.schema):
            return rows
        columns = [
            x[:, None] == np.arange(len(f.levels))[-len(f.dummies) :] if f.dummies else x[:, None]
            for f, x in zip(self.schema, rows.T, strict=True)
        ]
        return np.hstack(columns, dtype=float)

    def _check_finite(self, values: np.ndarray, argument: str) -> None:
        if len(names := self.names[~np.isfinite(values).all(axis=0)]):
            raise InputError(
                f"metric={self.metric!r} needs finite numbers, and {argument} has missing or "
                f"infinite values in {listing(map(repr, names))}. {_WAY_ROUND}"
            )


class MinkowskiSearch(LeafSearch):
    """Mahalanobis's distance is Euclid's once the rows are whitened. The cosine distance is half
    the square of Euclid's once they have a length of 1."""

    def __init__(self, data: Table, metric: str | Minkowski) -> None:
        self.standard, self.is_cosine = Standard(data, metric), metric == "cosine"
        scores = self.standard.scores(data.values)
        self.whitening = _whitening(scores) if metric == "mahalanobis" else None
        power = float(metric.p if isinstance(metric, Minkowski) else _POWERS[metric])
        placed = self._from_scores(scores)
        n_axes = placed.shape[1]  # as a stretch, it undoes weights that sum to 1
        axes = [Axis(j, stretch=n_axes) for j in range(n_axes)]
        super().__init__(placed, axes, np.ones(n_axes), power=None if power == 1 else power)

    def query_order(self, rows: np.ndarray) -> np.ndarray:
        return super().query_order(self._placed(rows))

    def find(
        self, rows: np.ndarray, count: int, own: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        positions, distances = super().find(self._placed(rows), count, own)
        return positions, self._as_asked(distances)

    def distances(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return self._as_asked(super().distances(self._placed(rows), positions))

    def gaps(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return self.standard.gaps(rows, positions)

    def _placed(self, rows: np.ndarray) -> np.ndarray:
        return self._from_scores(self.standard.scores(rows))

    def _from_scores(self, scores: np.ndarray) -> np.ndarray:
        if self.whitening is not None:
            return (self.whitening.T @ scores.T).T
        if not self.is_cosine:
            return scores
        # A row at the very center has no direction, so it gets one at right angles to all others.
        lengths = np.linalg.norm(scores, axis=1)
        return np.vstack([scores.T / np.where(lengths > 0, lengths, 1), lengths == 0]).T

    def _as_asked(self, distances: np.ndarray) -> np.ndarray:
        return distances**2 / 2 if self.is_cosine else distances


class FunctionSearch(Search):
    """The user's function is called for every pair."""

    def __init__(self, data: Table, function: Any) -> None:
        super().__init__(len(data), _BLOCK_CALLS // len(data))
        self.standard, self.function = Standard(data, function), function
        self.points = np.ascontiguousarray(self.standard.scores(data.values))

    def least_keys(self, rows: np.ndarray, count: int, own: np.ndarray | None) -> np.ndarray:
        bits = self._between(self.standard.scores(rows), self.points).view(np.int64)
        keys = (bits + (self.rank_mask >> 1)) & ~self.rank_mask | self.rank_of_row
        if own is not None:
            keys[own[:, None] == np.arange(keys.shape[1])] = np.iinfo(np.int64).max
        return np.sort(np.partition(keys, count - 1)[:, :count])

    def distances(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        pairs = zip(self.standard.scores(rows), self.points[positions], strict=True)
        return np.concatenate([self._between(row[None], near) for row, near in pairs])

    def gaps(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return self.standard.gaps(rows, positions)

    def _between(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        from scipy.spatial.distance import cdist

        use = "It is given two 1-D arrays of standardized numbers, and returns their distance."
        try:
            distances = cdist(queries, points, self.function)
        except Exception as error:
            raise InputError(f"metric raised {type(error).__name__}: {error}. {use}") from error
        # SciPy's own functions can come out a rounding error below zero.
        for value in distances[~(distances >= -1e-12)][:1]:
            raise InputError(f"metric returned {value}, and a distance is zero or more. {use}")
        return np.abs(distances)


def _whitening(centered: np.ndarray) -> np.ndarray:
    """The map under which Euclidean distance is Mahalanobis's. It drops redundant directions."""
    variances, directions = np.linalg.eigh(centered.T @ centered / max(1, len(centered) - 1))
    is_kept = variances > 1e-10 * variances[-1]
    return directions * is_kept / np.sqrt(np.where(is_kept, variances, 1))
