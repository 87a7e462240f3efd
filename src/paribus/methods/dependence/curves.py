"""The curves of local dependence and of accumulated local effects (ALE), for a group of rows.

Local dependence is the mean ICE curve of the rows whose own value is near each grid point. Numbers
are weighted by a normal kernel a quarter of the range wide, as in R's ingredients.

ALE is Apley and Zhu's (2020). Between two grid points, take the rows whose value lies there, and
the mean change in their prediction from one point to the other. Add these changes up, and shift
the curve so that its mean over the rows is their mean prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.context import Context
from paribus.engines.interface import Change, Engine, split_by_change
from paribus.errors import InputError
from paribus.profiles.grids import Grid
from paribus.result import distinct_labels
from paribus.stats.segments import MOST_READ_LEVELS, Segments

_SPAN = 0.25
_ORDERING_ROWS = 20_000
_LEAST_BLOCK_ROWS = 1000  # each block costs some NumPy calls for every feature


@dataclass(frozen=True, eq=False)
class Group:
    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, context: Context, is_member: np.ndarray) -> Self:
        if is_member.all():
            return cls(context.data.values, context.weights)
        return cls(context.data.values.T[:, is_member].T, context.weights[is_member])

    def ends(self, feature: int) -> np.ndarray:
        """The feature's lowest and highest finite value, or NaN twice."""
        column = self.rows[:, feature]
        known = column[np.isfinite(column)]
        return np.array([known.min(), known.max()] if len(known) else [np.nan, np.nan])

    def sums(self, bins: np.ndarray, values: np.ndarray, n_bins: int) -> np.ndarray:
        """For each bin, the weight of its rows and then their weighted sums of `values`.

        `bins` is `(rows,)` or `(rows, several)`, and `values` has one more axis. A bin that is
        negative or past the last counts for nothing.
        """
        weights = np.repeat(self.weights, bins.size // len(bins))
        slots = np.maximum(bins.ravel(), -1) + 1
        columns = [1, *values.reshape(len(slots), -1).T]
        sums = [np.bincount(slots, weights * some, n_bins + 1) for some in columns]
        return np.column_stack(sums)[1 : n_bins + 1]

    def means(self, bins: np.ndarray, values: np.ndarray, n_bins: int) -> np.ndarray:
        """The weighted means behind `sums`. An empty bin gives NaN."""
        sums = self.sums(bins, values, n_bins)
        return sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], np.nan)


def read_groups(context: Context, by: str | None) -> tuple[list[str | None], np.ndarray]:
    """The groups' names, and each row's group: -1 for a row of weight zero.

    A category, or a number with few values, has a group for each. Other numbers go by quartile.
    """
    is_counted = context.weights > 0
    if by is None:
        return [None], np.where(is_counted, 0, -1)
    feature, column = context.data.column(by, "by")
    distinct = np.unique(column[is_counted & ~np.isnan(column)]) if feature.is_categorical else ()
    if feature.is_categorical and len(distinct) > MOST_READ_LEVELS:
        raise InputError(
            f"by={by!r} has {len(distinct):,} levels, and the limit is {MOST_READ_LEVELS}. "
            "Group by a feature with fewer."
        )
    segments = Segments.for_reading(feature, column[is_counted], context.weights[is_counted])
    membership = np.full(len(column), -1)
    membership[is_counted] = segments.filled()
    names = np.array(segments.names(feature))[segments.counts > 0].tolist()
    return [*distinct_labels(names)], membership


def local_curves(engine: Engine, group: Group, grids: Sequence[Grid]) -> list[np.ndarray]:
    numeric = [grid for grid in grids if not engine.schema[grid.feature].is_categorical]
    curves = _kernel_means(engine, group, numeric) if numeric else {}
    if len(numeric) < len(grids):
        own = engine.predict(group.rows)
        curves |= {grid: _level_means(group, grid, own) for grid in grids if grid not in curves}
    for grid, curve in curves.items():
        # With no row near a point, as for a level that the group lacks, all rows count alike.
        is_empty = np.isnan(curve[:, 0])
        if is_empty.any():
            change = Change.of(grid.feature, grid.values[is_empty])
            curve[is_empty] = engine.average(group.rows, group.weights, [change])[0]
    return [curves[grid] for grid in grids]


def _kernel_means(engine: Engine, group: Group, grids: list[Grid]) -> dict[Grid, np.ndarray]:
    widths = [_SPAN * np.ptp(group.ends(grid.feature)) or 1.0 for grid in grids]
    blocks = row_blocks(len(group.rows), engine.block_rows(len(grids), sum(map(len, grids))))
    sums: Any = sum(engine.runner.map(partial(_kernel_sums, engine, group, grids, widths), blocks))
    with np.errstate(invalid="ignore"):
        means = sums[:, 1:] / sums[:, :1]
    return dict(zip(grids, split_by_change(means, [g.change for g in grids]), strict=True))


def _kernel_sums(
    engine: Engine, group: Group, grids: list[Grid], widths: list[float], block: slice
) -> np.ndarray:
    """`(points, 1 + outputs)`: the sum of the weights, then of the weighted predictions."""
    rows, changes = group.rows[block], [grid.change for grid in grids]
    profiles = split_by_change(engine.vary_block(rows, changes), changes)
    sums = []
    for grid, width, profile in zip(grids, widths, profiles, strict=True):
        kernel = np.subtract.outer(rows[:, grid.feature] / width, grid.values / width)
        kernel *= -0.5 * kernel
        kernel = np.fmax(
            np.exp(kernel, out=kernel), 0, out=kernel
        )  # a missing value is near nothing
        kernel *= group.weights[block, None]
        sums.append(np.column_stack([kernel.sum(axis=0), np.einsum("rp,rpo->po", kernel, profile)]))
    return np.concatenate(sums)


def _level_means(group: Group, grid: Grid, own: np.ndarray) -> np.ndarray:
    return group.means(grid.positions(group.rows[:, grid.feature]), own, len(grid))


@dataclass(frozen=True, eq=False)
class _Path:
    """The points to walk along for one feature."""

    grid: Grid
    points: np.ndarray
    grid_places: np.ndarray  # where the grid's values are among the points
    is_categorical: bool

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place among the points (NaN for none), and the gaps between points that it
        speaks for, `(rows, 1 or 2)` (-1 for none). A level has a gap on each side."""
        column, last = rows[:, self.grid.feature], len(self.points) - 1
        if self.is_categorical:
            places = np.append(self.grid_places, -1)[self.grid.positions(column)]
            gaps = np.column_stack([places - 1, np.where(places < last, places, -1)])
            return np.where(places < 0, np.nan, places), gaps
        is_known = np.isfinite(column)
        gaps = np.maximum(np.searchsorted(self.points, column) - 1, 0)
        low, high = (self.points.take(end, mode="clip") for end in (gaps, gaps + 1))
        part = np.divide(column - low, high - low, out=np.zeros(len(rows)), where=high > low)
        places = np.where(is_known, gaps + (np.floor(part) if self.grid.is_steps else part), np.nan)
        return places, np.where(is_known & (last > 0), gaps, -1)[:, None]

    def change(self, rows: np.ndarray, gaps: np.ndarray) -> Change:
        """To the two ends of each row's gaps, side by side. Without a gap, to its own value."""
        ends = self.points.take(gaps[:, :, None] + np.arange(2), mode="clip")
        ends = np.where(gaps[:, :, None] < 0, rows[:, self.grid.feature, None, None], ends)
        return Change.of(self.grid.feature, ends.reshape(len(rows), -1))


def accumulated_curves(engine: Engine, group: Group, grids: Sequence[Grid]) -> list[np.ndarray]:
    paths = [_path(engine, group, grid) for grid in grids]
    at_once = max(_LEAST_BLOCK_ROWS, engine.block_rows(len(grids), 2 * len(grids)))
    blocks = row_blocks(len(group.rows), at_once)
    totals = np.zeros((sum(len(path.points) for path in paths), 2 + engine.model.n_outputs))
    for part in engine.runner.map(partial(_sums, engine, group, paths), blocks):
        totals += part
    mean = np.average(engine.predict(group.rows), axis=0, weights=group.weights)
    by_path = np.split(totals, np.cumsum([len(path.points) for path in paths])[:-1])
    return [_curve(engine, group, *pair, mean) for pair in zip(paths, by_path, strict=True)]


def _sums(engine: Engine, group: Group, paths: list[_Path], block: slice) -> np.ndarray:
    """For each point of each path: the weight of the rows at it, that of the rows in the gap after
    it, and the weighted change in their predictions across that gap."""
    some = Group(group.rows[block], group.weights[block])
    located = [path.locate(some.rows) for path in paths]
    changes = [path.change(some.rows, gaps) for path, (_, gaps) in zip(paths, located, strict=True)]
    sums = []
    for path, (places, gaps), ends in zip(
        paths, located, engine.vary(some.rows, changes), strict=True
    ):
        below, part = np.divmod(np.nan_to_num(places, nan=-2), 1)
        sides = below.astype(int)[:, None] + np.arange(2)
        at_points = some.sums(sides, np.column_stack([1 - part, part])[..., None], len(path.points))
        in_gaps = some.sums(gaps, ends[:, 1::2] - ends[:, ::2], len(path.points))
        sums.append(np.column_stack([at_points[:, 1], in_gaps]))
    return np.concatenate(sums)


def _curve(
    engine: Engine, group: Group, path: _Path, sums: np.ndarray, mean: np.ndarray
) -> np.ndarray:
    at_points, in_gaps, changes = sums[:, 0], sums[:-1, 1:2], sums[:-1, 2:]
    if not at_points.any():
        return engine.average(group.rows, group.weights, [path.grid.change])[0]
    steps = changes / np.where(in_gaps > 0, in_gaps, 1)
    empty = np.flatnonzero(in_gaps == 0)
    if len(empty):
        # A gap without rows borrows the next one, so that a sparse tail does not look flat.
        places, _ = path.locate(group.rows)
        order = np.argsort(places)[: np.isfinite(places).sum()]
        borrowed = group.rows[order.take(np.searchsorted(places[order], empty), mode="clip")]
        ends = engine.vary_joined(borrowed, [path.change(borrowed, empty[:, None])])
        steps[empty] = ends[:, 1] - ends[:, 0]
    heights = np.cumsum(np.vstack([np.zeros(len(mean)), steps]), axis=0)
    return heights[path.grid_places] - np.average(heights, axis=0, weights=at_points) + mean


def _path(engine: Engine, group: Group, grid: Grid) -> _Path:
    feature = engine.schema[grid.feature]
    if feature.is_categorical:
        order = np.arange(len(grid)) if feature.is_ordered else _alike_first(engine, group, grid)
        return _Path(grid, grid.values[order], np.argsort(order), is_categorical=True)
    # The walk covers all the rows, even where a given grid does not.
    points = np.unique([*grid.values, *group.ends(grid.feature)])
    return _Path(grid, points, np.searchsorted(points, grid.values), is_categorical=False)


def _alike_first(engine: Engine, group: Group, grid: Grid) -> np.ndarray:
    """An order that puts levels with similar rows side by side: along the first principal axis
    of their means in the numeric features."""
    numeric = [j for j, feature in enumerate(engine.schema) if not feature.is_categorical]
    if len(grid) < 3 or not numeric:
        return np.arange(len(grid))
    every = slice(None, None, len(group.rows) // _ORDERING_ROWS + 1)
    some = Group(group.rows[every], group.weights[every])
    numbers = np.ma.masked_invalid(some.rows[:, numeric])
    numbers -= np.ma.average(numbers, axis=0, weights=some.weights)
    numbers /= np.ma.average(numbers**2, axis=0, weights=some.weights) ** 0.5
    means = some.means(grid.positions(some.rows[:, grid.feature]), numbers.filled(0), len(grid))
    means = np.nan_to_num(means)
    axis = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2][0]
    return np.argsort(means @ axis, kind="stable")
