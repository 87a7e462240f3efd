"""Cells of rows that are alike in whatever the other features say about some features.

A cell is a leaf of a tree that predicts those features from the others. Each half of the rows is
sorted by a tree grown on the other half: a tree grown on the same rows would put like values
together by chance, and so hide the importance of a feature that depends on no other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_MOST_FITTED_ROWS = 5_000
_LEAF_ROWS = 5
_OWN_LEVELS = 8  # the commonest levels of a category get a column each
_LINEAR_INPUTS, _TREE_INPUTS, _MOST_TARGETS = 32, 6, 16


@dataclass(frozen=True)
class _Term:
    """One numeric view of a feature: its value within bounds, its distance from the middle, or
    whether it is at one level. A missing value is the level NaN."""

    feature: int
    bounds: tuple[float, float, float] | None = None  # lowest, middle, highest
    is_folded: bool = False
    level: float = np.nan

    def of(self, column: np.ndarray) -> np.ndarray:
        if self.bounds is None:
            return np.isnan(column) if np.isnan(self.level) else column == self.level
        low, middle, high = self.bounds
        scaled = (np.clip(column, low, high) - middle) / (high - low)
        scaled[np.isnan(scaled)] = 0
        return np.abs(scaled) if self.is_folded else scaled


@dataclass(frozen=True, eq=False)
class _Half:
    fitted_rows: np.ndarray  # of `values`, from the other half
    sorted_positions: np.ndarray  # of `rows`
    terms: list[_Term]
    means: np.ndarray
    scales: np.ndarray
    correlations: np.ndarray

    def columns(self, values: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        raw = _columns(values, rows, [self.terms[position] for position in chosen])
        return (raw - self.means[chosen]) / self.scales[chosen]


@dataclass(frozen=True, eq=False)
class AlikeRows:
    values: np.ndarray
    rows: np.ndarray
    halves: tuple[_Half, ...]

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        rows: np.ndarray,
        is_categorical: Sequence[bool],
        rng: np.random.Generator,
    ) -> "AlikeRows":
        first, second = np.array_split(rng.permutation(len(rows)), 2)
        halves = tuple(
            _half(values, np.sort(rows[fitted[:_MOST_FITTED_ROWS]]), np.sort(rest), is_categorical)
            for fitted, rest in ((first, second), (second, first))
            if len(second)
        )
        return cls(values, rows, halves)

    def cells(self, features: Sequence[int]) -> np.ndarray:
        """A cell number for each of `rows`."""
        cells = np.zeros(len(self.rows), dtype=np.intp)
        for number, half in enumerate(self.halves):
            cells[half.sorted_positions] = 2 * self._leaves(half, features) + number
        return cells

    def _leaves(self, half: _Half, features: Sequence[int]) -> np.ndarray:
        from sklearn.tree import DecisionTreeRegressor

        is_own = np.isin([term.feature for term in half.terms], features)
        if is_own.all() or not is_own.any():
            return np.zeros(len(half.sorted_positions), dtype=np.intp)
        ties = np.abs(half.correlations[is_own]).max(axis=0)
        others = np.flatnonzero(~is_own)[np.argsort(-ties[~is_own], kind="stable")]
        inputs = others[: np.clip(len(half.fitted_rows) // 20, _TREE_INPUTS, _LINEAR_INPUTS)]
        targets = [j for j in np.flatnonzero(is_own) if not half.terms[j].is_folded][:_MOST_TARGETS]
        gram = half.correlations[np.ix_(inputs, inputs)] + 1e-3 * np.eye(len(inputs))
        slopes = np.linalg.solve(gram, half.correlations[np.ix_(inputs, targets)])

        def clues(rows: np.ndarray) -> np.ndarray:
            """The linear prediction, which a tree could only approach in steps, comes with them."""
            columns = half.columns(self.values, rows, inputs)
            return np.hstack([columns[:, :_TREE_INPUTS], columns @ slopes])

        tree = DecisionTreeRegressor(min_samples_leaf=_LEAF_ROWS, random_state=0)
        wanted = half.columns(self.values, half.fitted_rows, np.array(targets))
        tree.fit(clues(half.fitted_rows), wanted)
        rows = self.rows[half.sorted_positions]
        parts = np.array_split(rows, 1 + len(rows) // 50_000)
        return np.concatenate([tree.apply(clues(part)) for part in parts])


def _half(
    values: np.ndarray, fitted: np.ndarray, rest: np.ndarray, is_categorical: Sequence[bool]
) -> _Half:
    terms = [t for j, flag in enumerate(is_categorical) for t in _terms(j, values[fitted, j], flag)]
    columns = _columns(values, fitted, terms)
    means, scales = columns.mean(axis=0), np.maximum(columns.std(axis=0), 1e-9)
    columns = (columns - means) / scales
    return _Half(fitted, rest, terms, means, scales, columns.T @ columns / len(fitted))


def _terms(feature: int, column: np.ndarray, is_categorical: bool) -> list[_Term]:
    known = column[np.isfinite(column)]
    terms = [_Term(feature)] if 0 < len(known) < len(column) else []
    levels, counts = np.unique(known, return_counts=True)
    if len(levels) < 2:
        return terms
    if is_categorical and len(levels) > 2:
        commonest = levels[np.argsort(-counts, kind="stable")[:_OWN_LEVELS]]
        terms += [_Term(feature, level=level) for level in commonest]
        if len(levels) <= _OWN_LEVELS:
            return terms
    low, middle, high = np.quantile(known, [0.002, 0.5, 0.998])
    bounds = (low, middle, high) if low < high else (levels[0], middle, levels[-1])
    folds = [False] if is_categorical or len(levels) == 2 else [False, True]
    return terms + [_Term(feature, bounds, is_folded) for is_folded in folds]


def _columns(values: np.ndarray, rows: np.ndarray, terms: Sequence[_Term]) -> np.ndarray:
    columns = np.empty((len(rows), len(terms)), order="F")
    for position, term in enumerate(terms):
        columns[:, position] = term.of(values[:, term.feature][rows])
    return columns
