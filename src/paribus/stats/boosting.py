"""Small gradient-boosted trees on binned columns (Friedman, 2001), cross-fitted by fold.

scikit-learn's histogram booster spends milliseconds on each small tree and on each call to
predict. A second opinion needs a thousand trees before the first verdict, and scores single rows.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from paribus._runtime.compiling import kernel

N_FOLDS = 4

_N_CUTS = 31
_MOST_BINS = 256
_LEAST_LEVEL_ROWS = 5
_ROUNDS_PER_CHECK = 10
_PATIENCE = 3
_LEAST_LEAF_ROWS = 3
_COLUMN_SHARE = 0.4
_CUTS_TRIED = 4
_MOST_STEP = 2.0


class Link(IntEnum):
    """Each is the canonical link of its loss: squared error, Poisson deviance and log loss."""

    IDENTITY = 0
    LOG = 1
    LOGIT = 2

    def of(self, means: np.ndarray) -> np.ndarray:
        return (np.asarray, np.log, logit)[self](means)

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        return (np.asarray, np.exp, expit)[self](scores)

    def variance(self, means: np.ndarray) -> np.ndarray:
        if self is Link.IDENTITY:
            return np.ones_like(means)
        return means if self is Link.LOG else means * (1 - means)

    def loss(self, targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Half the deviance, but for a term in the targets alone."""
        if self is Link.IDENTITY:
            return (targets - scores) ** 2 / 2
        if self is Link.LOG:
            return np.exp(scores) - targets * scores
        return np.log1p(np.exp(-np.abs(scores))) + np.maximum(scores, 0) - targets * scores


@dataclass(frozen=True, eq=False)
class Bins:
    """One column's bins. Bin 0 holds missing values, and levels that are rare or unseen."""

    marks: np.ndarray  # sorted: a category's common levels, or the cuts between numbers
    is_categorical: bool

    @classmethod
    def of(cls, column: np.ndarray, is_categorical: bool) -> "Bins":
        known = np.sort(column[~np.isnan(column)])
        distinct, counts = np.unique(known, return_counts=True)
        if is_categorical:
            common = np.argsort(-counts, kind="stable")[: _MOST_BINS - 1]
            return cls(np.sort(distinct[common[counts[common] >= _LEAST_LEVEL_ROWS]]), True)
        if len(distinct) <= _N_CUTS:
            return cls(distinct[:-1], False)
        # Closer together in the tails, where a model's largest errors are.
        shares = (1 - np.cos(np.linspace(0, np.pi, _N_CUTS + 2)[1:-1])) / 2
        cuts = np.unique(known[(shares * len(known)).astype(np.intp)])
        # No bin is empty, so a new value beyond the range goes with the largest that was seen.
        return cls(cuts[cuts < known[-1]], False)

    def __call__(self, column: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.marks, column)
        if self.is_categorical:
            is_known = np.append(self.marks, np.nan)[places] == column
        else:
            is_known = ~np.isnan(column)
        return np.where(is_known, places + 1, 0).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Binning:
    """From `(rows, columns)` of values to `(chosen columns, rows)` of bins."""

    bins: dict[int, Bins]  # by column

    @classmethod
    def of(cls, values: np.ndarray, is_categorical: np.ndarray | bool = False) -> "Binning":
        kinds = np.broadcast_to(is_categorical, values.shape[1])
        return cls({j: Bins.of(values[:, j], bool(kind)) for j, kind in enumerate(kinds)})

    @property
    def is_categorical(self) -> np.ndarray:
        return np.array([bins.is_categorical for bins in self.bins.values()], dtype=bool)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        codes = np.empty((len(self.bins), len(values)), dtype=np.uint8)
        for line, (j, bins) in enumerate(self.bins.items()):
            codes[line] = bins(values[:, j])
        return codes


class Trees(NamedTuple):
    """Complete binary trees, in which node `i` has the children `2i + 1` and `2i + 2`."""

    columns: np.ndarray  # (trees, inner nodes)
    right_bins: np.ndarray  # (trees, inner nodes, bytes): a bit for each bin that goes right
    leaves: np.ndarray  # (trees, leaves)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        scores = np.zeros(codes.shape[1])
        _add_trees(np.ascontiguousarray(codes), *self, scores)
        return scores

    def part(self, start: int, stop: int) -> "Trees":
        return Trees(*(array[start:stop] for array in self))


@dataclass(frozen=True)
class Booster:
    depth: int
    rate: float
    most_rounds: int
    ridge_rows: float  # a leaf is shrunk as though it had this many more rows, with no residual
    row_share: float = 0.5

    def cross_fit(
        self,
        codes: np.ndarray,
        is_categorical: np.ndarray,
        targets: np.ndarray,
        *,
        weights: np.ndarray,
        folds: np.ndarray,
        starts: np.ndarray | float,
        link: Link,
    ) -> tuple[list[Trees], np.ndarray]:
        """Trees for each fold, fitted to the other folds, and the `(folds, rows)` of their scores.

        Every fold keeps the number of rounds, perhaps none, that has the least loss out of fold.
        """
        scores, own = np.zeros((N_FOLDS, len(folds))) + starts, (folds, np.arange(len(folds)))
        codes, targets = np.ascontiguousarray(codes), np.ascontiguousarray(targets)
        n_bins = codes.max(axis=1).astype(np.int64) + 1
        inner = (self.most_rounds, 2**self.depth - 1)
        forests = [
            Trees(
                np.zeros(inner, np.int32),
                np.zeros((*inner, (n_bins.max(initial=1) + 7) // 8), np.uint8),
                np.zeros((self.most_rounds, 2**self.depth)),
            )
            for _ in range(N_FOLDS)
        ]
        row_hessian = np.mean(weights * link.variance(link.inverse(scores[own])))
        trained = [np.flatnonzero((folds != fold) & (weights > 0)) for fold in range(N_FOLDS)]
        n_kept, best, rng = 0, scores.copy(), np.random.default_rng(0)
        least_loss = weights @ link.loss(targets, scores[own])
        for stop in range(_ROUNDS_PER_CHECK, self.most_rounds + 1, _ROUNDS_PER_CHECK):
            if not len(codes) or stop > n_kept + _PATIENCE * _ROUNDS_PER_CHECK:
                break
            for fold, trees in enumerate(forests):
                _grow(
                    codes, n_bins, is_categorical, targets, weights, trained[fold], int(link),
                    self.rate, self.ridge_rows * row_hessian, _LEAST_LEAF_ROWS * row_hessian,
                    self.row_share, rng,
                    *trees.part(stop - _ROUNDS_PER_CHECK, stop), scores[fold],
                )  # fmt: skip
            loss = weights @ link.loss(targets, scores[own])
            if loss < least_loss:
                n_kept, best, least_loss = stop, scores.copy(), loss
        return [Trees(*map(np.copy, trees.part(0, n_kept))) for trees in forests], best


@kernel
def _add_trees(
    codes: np.ndarray,
    columns: np.ndarray,
    right_bins: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    n_inner, block = columns.shape[1], 512
    nodes = np.empty(block, np.uint32)
    # A level at a time for a block of rows, so that no step waits for the one before it.
    for start in range(0, len(scores), block):
        n_rows = min(block, len(scores) - start)
        for tree in range(len(columns)):
            for i in range(n_rows):
                nodes[i] = 0
            while nodes[0] < n_inner:
                for i in range(n_rows):
                    node = nodes[i]
                    code = codes[np.uint32(columns[tree, node]), np.uint64(start + i)]
                    nodes[i] = 2 * node + 1 + (right_bins[tree, node, code >> 3] >> (code & 7) & 1)
            for i in range(n_rows):
                scores[start + i] += leaves[tree, nodes[i] - n_inner]


@kernel
def _grow(
    codes: np.ndarray,
    n_bins: np.ndarray,
    is_categorical: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    trained: np.ndarray,
    link: int,
    rate: float,
    ridge: float,
    least_hessian: float,
    row_share: float,
    rng: np.random.Generator,
    columns: np.ndarray,
    right_bins: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill in the given trees by Newton steps, and add them to the scores of all rows."""
    n_inner, n_columns = columns.shape[1], len(codes)
    rows, nodes = np.empty(len(trained), np.uint32), np.empty(len(trained), np.uint32)
    gradients, hessians = np.empty(len(trained)), np.empty(len(trained))
    sums = np.empty((n_inner + 1, 8 * right_bins.shape[2] + 1, 2))
    gains, sizes = np.empty(n_inner + 1), np.empty(n_inner + 1)
    goes_right = np.empty(_MOST_BINS, np.uint8)
    for tree in range(len(columns)):
        n_rows = 0
        for row in trained:
            rows[n_rows] = row
            n_rows += rng.random() < row_share
        square_sum = hessian_sum = 0.0
        for i in range(n_rows):
            row = rows[i]
            mean, variance = scores[row], 1.0
            if link == Link.LOG.value:
                mean = variance = np.exp(mean)
            elif link == Link.LOGIT.value:
                mean = 1 / (1 + np.exp(-mean))
                variance = mean * (1 - mean)
            gradients[i] = weights[row] * (targets[row] - mean)
            hessians[i] = weights[row] * variance
            square_sum += gradients[i] ** 2
            hessian_sum += hessians[i]
            nodes[i] = 0

        width = 1  # of the level; `nodes` count from its first node, which is `width - 1`
        while width <= n_inner:
            for node in range(width):
                gains[node] = sizes[node] = 0
            for i in range(n_rows):
                sizes[nodes[i]] += hessians[i]
            n_wanted = min(n_columns, max(3, int(_COLUMN_SHARE * n_columns + 0.5)))
            for j in range(n_columns):
                if rng.random() * (n_columns - j) >= n_wanted:
                    continue
                n_wanted -= 1
                for node in range(width):
                    for code in range(n_bins[j]):
                        sums[node, code, 0] = sums[node, code, 1] = 0
                for i in range(n_rows):
                    node, code = nodes[i], codes[j, rows[i]]
                    sums[node, code, 0] += gradients[i]
                    sums[node, code, 1] += hessians[i]
                for node in range(width):
                    if sizes[node] < 2 * least_hessian:
                        continue
                    histogram = sums[node, : n_bins[j]]
                    if is_categorical[j]:
                        noise = square_sum / hessian_sum
                        gain = _split_levels(histogram, ridge, least_hessian, noise, goes_right)
                    else:
                        gain = _split_numbers(
                            histogram, ridge, least_hessian, rng.random(), goes_right
                        )
                    if gain > gains[node]:
                        gains[node], columns[tree, width - 1 + node] = gain, j
                        bits = right_bins[tree, width - 1 + node]
                        for byte in range(len(bits)):
                            bits[byte] = 0
                        for code in range(n_bins[j]):
                            bits[code >> 3] |= goes_right[code] << (code & 7)
            for i in range(n_rows):
                at = np.uint32(width - 1 + nodes[i])
                code = codes[np.uint32(columns[tree, at]), rows[i]]
                nodes[i] = 2 * nodes[i] + (right_bins[tree, at, code >> 3] >> (code & 7) & 1)
            width *= 2

        for leaf in range(width):
            sums[leaf, 0, 0], sums[leaf, 0, 1] = 0, ridge
        for i in range(n_rows):
            sums[nodes[i], 0, 0] += gradients[i]
            sums[nodes[i], 0, 1] += hessians[i]
        for leaf in range(width):
            step = sums[leaf, 0, 0] / sums[leaf, 0, 1]
            # A Newton step overshoots where events are rare.
            leaves[tree, leaf] = rate * (min(max(step, -_MOST_STEP), _MOST_STEP) if link else step)
        one = slice(tree, tree + 1)
        _add_trees(codes, columns[one], right_bins[one], leaves[one], scores)


@kernel
def _totals(histogram: np.ndarray) -> tuple[float, float]:
    gradient = hessian = 0.0
    for code in range(len(histogram)):
        gradient += histogram[code, 0]
        hessian += histogram[code, 1]
    return gradient, hessian


@kernel
def _gain(g: float, h: float, g_all: float, h_all: float, ridge: float, least: float) -> float:
    """Twice the fall in loss from parting `g` and `h` from a node's gradient and Hessian."""
    if min(h, h_all - h) < least:
        return 0.0
    return g**2 / (h + ridge) + (g_all - g) ** 2 / (h_all - h + ridge) - g_all**2 / (h_all + ridge)


@kernel
def _split_numbers(
    histogram: np.ndarray, ridge: float, least: float, draw: float, goes_right: np.ndarray
) -> float:
    """The best of a few random cuts, which sum to a smoother curve than the best of all would."""
    g_all, h_all = _totals(histogram)
    g_missing, h_missing = histogram[0, 0], histogram[0, 1]
    best = _gain(g_missing, h_missing, g_all, h_all, ridge, least)  # missing against the rest
    last_left, is_missing_right = 0, False
    stride = max(1, len(histogram) // _CUTS_TRIED)
    tried = 1 + int(draw * stride)
    g = h = 0.0
    for code in range(1, len(histogram) - 1):
        g += histogram[code, 0]
        h += histogram[code, 1]
        if code != tried:
            continue
        tried += stride
        gain = _gain(g, h, g_all, h_all, ridge, least)
        is_right = 2 * h < h_all  # with none to learn from, missing values follow the majority
        if h_missing > 0:
            other = _gain(g + g_missing, h + h_missing, g_all, h_all, ridge, least)
            gain, is_right = max(gain, other), gain > other
        if gain > best:
            best, last_left, is_missing_right = gain, code, is_right
    for code in range(len(histogram)):
        goes_right[code] = code > last_left
    goes_right[0] = is_missing_right
    return best


@kernel
def _split_levels(
    histogram: np.ndarray, ridge: float, least: float, noise: float, goes_right: np.ndarray
) -> float:
    """Levels above the node's mean against those below; absent levels follow the majority."""
    g_all, h_all = _totals(histogram)
    g = h = 0.0
    n_present = 0
    for code in range(len(histogram)):
        goes_right[code] = histogram[code, 0] * h_all > g_all * histogram[code, 1]
        g += goes_right[code] * histogram[code, 0]
        h += goes_right[code] * histogram[code, 1]
        n_present += histogram[code, 1] > 0
    for code in range(len(histogram)):
        if histogram[code, 1] == 0:
            goes_right[code] = 2 * h > h_all
    # Such a split gains 2/pi of the noise for each level by chance alone.
    return _gain(g, h, g_all, h_all, ridge, least) - 2 / np.pi * noise * max(n_present - 2, 0)
