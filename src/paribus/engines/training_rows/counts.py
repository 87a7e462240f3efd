"""How closely the rows divide at each split as the training rows did.

If `m` rows and the `n` that grew a tree are independent, the shares that go left differ with
variance `p (1 - p) (1/m + 1/n)`. With `k` rows in common it is `1 - 2k / (m + n)` times that.
Rows from another source only scatter more.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr

from paribus.engines.training_rows.learners import Learner
from paribus.engines.training_rows.routes import Routes

_N_PROBES = 12
_FEWEST_SPLITS = 4
_FEWEST_ROWS = 0.5  # of `data`, expected on either side of a split
_FEWEST_TRAINING_ROWS = 4
_LARGEST_SQUARE = 16  # so that no few splits decide
_MOVED_SQUARE = 2.5  # a column's mean, past which a step gives it other values than in training
_EXACT = 0.03  # a scatter so small that the rows are all the training rows, or copies of them
_LIGHT_WEIGHT = 0.7  # of a training row, where the size of the weights is not known
_EVEN_CLASSES = 1.4  # class weights within this ratio may be equal


class Scatter(NamedTuple):
    """By split. Each square has the mean `1 - slope * share`."""

    squares: np.ndarray
    slopes: np.ndarray
    importances: np.ndarray  # less for a large split, which other trees all but repeat
    is_pure: np.ndarray  # whether no split above it is on a column that has moved
    probes: np.ndarray  # (splits, probes): the same contrasts of pure noise


class Counted(NamedTuple):
    share: float
    error: float  # its standard error on held-out rows
    p_value: float


def draw_probes(n_rows: int) -> np.ndarray:
    """A column of ones, and then columns of noise."""
    probes = np.random.default_rng(0).standard_normal((n_rows, 1 + _N_PROBES))
    probes[:, 0] = 1
    return probes


def counted_share(scatters: Sequence[Scatter]) -> Counted | None:
    """Below a moved split the rows may be nearly the same as in training, or far from it."""
    every = Scatter(*map(np.concatenate, zip(*scatters, strict=True)))
    choices = (
        [every] if every.is_pure.all() else [every, Scatter(*(x[every.is_pure] for x in every))]
    )
    return min(filter(None, map(_counted, choices)), key=lambda one: one.p_value, default=None)


def _counted(found: Scatter) -> Counted | None:
    squares, slopes, weights, _, probes = found
    # Splits that divide the very same rows count once.
    kept = np.unique(np.abs(probes[:, 0]).round(9), return_index=True)[1]
    if len(kept) < _FEWEST_SPLITS:
        return None
    weights, probes = (weights * slopes)[kept], probes[kept]
    weights /= weights.sum()
    # Satterthwaite's chi-square, with the splits' squared correlations by Hutchinson (1990).
    products = ((probes.T * weights) @ probes)[np.triu_indices(_N_PROBES, 1)]
    n_free = 1 / max(np.mean(products**2), weights @ weights)
    ratio, slope = weights @ squares[kept], weights @ slopes[kept]
    share = (1 - ratio) / (min(slope, 1) if ratio < _EXACT else slope)
    return Counted(share, (2 / n_free) ** 0.5 / slope, chdtr(n_free, n_free * ratio))


def scatter(routes: Routes, learner: Learner, probes: np.ndarray) -> Scatter:
    sums = routes.column_sums(probes)
    if routes.training.measure == "rows":
        return _scatter(routes, learner, sums, sums[:, 0], sums[:, 0], 1)
    found, units = [], _units(routes, learner.y)
    for weights, trust in _training_weights(routes, learner):
        each = weights * units
        totals, squared = routes.sums(each), routes.sums(each**2)
        if routes.recorded[0] < totals[0] / 2 and not are_unweighted(
            routes
        ):  # such as weights that sum to 1
            trust = 0
        found.append(_scatter(routes, learner, sums, totals, squared, trust))
    return min(found, key=lambda one: one.squares.mean() if len(one.squares) else np.inf)


def are_unweighted(routes: Routes) -> bool:
    """Whether the leaves of the first tree hold whole numbers of rows."""
    unit = routes.hessians[0, 0] if routes.training.measure == "hessians" else 1
    counts = routes.recorded[: routes.ensemble.starts[1]] / unit
    return counts[0] >= 1 and np.allclose(counts, counts.round(), rtol=1e-5, atol=0.01)


def _units(routes: Routes, y: np.ndarray | None) -> np.ndarray | float:
    """What a row of weight 1 adds to a leaf's count."""
    if (power := routes.training.tweedie_power) is not None:
        means = routes.predictions
        return ((power - 1) * (means if y is None else y) + (2 - power) * means) * means ** (
            1 - power
        )
    return routes.hessians if routes.training.measure == "hessians" else 1.0


def _training_weights(routes: Routes, learner: Learner) -> Iterator[tuple[np.ndarray, float]]:
    """What the rows may have weighed in training, and how far to trust the weights' size."""
    weights, by_class, y = np.ones(learner.n_rows), routes.training.class_weights, learner.y
    is_whole = are_unweighted(routes)
    trust = 1 if is_whole else _LIGHT_WEIGHT
    if y is not None and by_class is not None and y.max() < len(by_class):
        weights = np.asarray(by_class, float)[y.astype(int)]
    elif y is not None and learner.has_classes:
        fitted = _class_weights(routes, y.astype(int))[y.astype(int)]
        if fitted.max() > _EVEN_CLASSES * fitted.min() > 0:
            yield fitted / (fitted.min() if is_whole else fitted.mean()), trust
    yield weights, trust
    if np.ptp(learner.weights):
        yield weights * learner.weights, 1


def _class_weights(routes: Routes, classes: np.ndarray) -> np.ndarray:
    """Those that best explain the first tree's counts."""
    n_nodes, n_classes = routes.ensemble.starts[1], classes.max() + 1
    cells = np.bincount(routes.leaves[0] * n_classes + classes, minlength=n_nodes * n_classes)
    table = np.zeros((len(routes.recorded), n_classes))
    table[:n_nodes] = cells.reshape(n_nodes, n_classes)
    return np.linalg.lstsq(routes.add_up(table)[:n_nodes], routes.recorded[:n_nodes])[0]


def _scatter(
    routes: Routes,
    learner: Learner,
    sums: np.ndarray,
    totals: np.ndarray,
    squared: np.ndarray,
    trust: float,
) -> Scatter:
    """By node: the `sums` of the probes, and the `totals` of what rows count for, and `squared`."""
    splits, sides = routes.splits, routes.sides
    found, recorded = totals[sides], routes.recorded[sides]
    m, n = found.sum(axis=0), recorded.sum(axis=0)
    with np.errstate(all="ignore"):
        # What one row adds to a side's count, drawn towards its parent's where rows are few.
        usual = squared[splits] / m
        sizes, shares = (squared[sides] + usual**2) / (found + usual), recorded / n
        n_grown = recorded / sizes if trust else np.full(sides.shape, np.inf)
        variance = shares.prod(axis=0) * (shares[::-1] * sizes).sum(axis=0) * (1 / m + trust / n)
        squares = (found[0] / m - shares[0]) ** 2 / variance * (1 + 1 / n_grown.sum(axis=0))
        are_enough = (m * shares / sizes >= _FEWEST_ROWS) & (n_grown >= _FEWEST_TRAINING_ROWS)
    columns, squares = routes.ensemble.nodes["column"][splits], squares.clip(max=_LARGEST_SQUARE)
    is_moved = np.isin(columns, [*routes.training.moved_columns, *learner.moved_columns])
    is_kept = are_enough.all(axis=0) & ~is_moved
    if learner.is_prepared:
        excess = np.bincount(columns, np.where(is_kept, squares - _MOVED_SQUARE, 0))
        is_moved |= (excess > 2 * np.sqrt(np.bincount(columns, is_kept)))[columns]
        is_kept &= ~is_moved
    n_moved = np.zeros(len(totals))
    n_moved[splits] = is_moved
    is_pure = routes.add_down(n_moved)[splits[is_kept]] == 0
    (p, q), (left, right) = shares[:, is_kept, None], sums[sides[:, is_kept]]
    contrasts = (left[:, 1:] * q - right[:, 1:] * p) / np.sqrt((left + right)[:, :1] * p * q)
    drawn, whole = routes.training.share * learner.drawn, routes.recorded[0]
    slope = 2 * drawn * totals[0] / (totals[0] + whole) if trust else 1.0
    if routes.training.measure != "rows" and len(p):  # heavy weights overstate the training rows
        slope = max(slope, 1 - squares[is_kept].mean())
    n_overlapping = routes.ensemble.n_trees * recorded[:, is_kept].min(axis=0) / whole
    return Scatter(
        squares[is_kept], np.full(len(p), slope), 1 / (1 + n_overlapping), is_pure, contrasts
    )
