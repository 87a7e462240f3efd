"""Accumulated dependence, after Apley and Zhu (2020).

Between two neighboring grid points, take the rows whose value lies there, and the mean change in
their prediction from one point to the other. Add these changes up along the grid, and shift the
curve so that its mean over the rows is their mean prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.blocks import row_blocks
from paribus.engines.interface import BLOCK_CELLS, Change, Engine
from paribus.methods.dependence.groups import Group
from paribus.methods.grid_request import Grid

_ORDERING_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class _Path:
    """The points to walk along, and where on that walk the rows lie."""

    points: np.ndarray
    gaps: np.ndarray  # (rows, 1 or 2): the gaps between points that each row speaks for, or -1
    places: np.ndarray  # each row's place among the points, counted in gaps; NaN for none
    grid_places: np.ndarray


def accumulated_curves(engine: Engine, group: Group, grids: Sequence[Grid]) -> list[np.ndarray]:
    own = engine.predict(group.rows)
    at_once = 2 * BLOCK_CELLS // (len(group.rows) * engine.model.n_outputs)
    curves = []
    for block in engine.runner.each(row_blocks(len(grids), at_once)):
        paths = {grid: _path(engine, group, grid) for grid in grids[block]}
        changes = [
            Change.of(g.feature, _ends(p, p.gaps, group.rows[:, g.feature]))
            for g, p in paths.items()
        ]
        for (grid, path), ends in zip(paths.items(), engine.vary(group.rows, changes), strict=True):
            curves.append(_curve(engine, group, grid, path, ends, own))
    return curves


def _ends(path: _Path, gaps: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The two ends of each row's gaps, side by side. Without a gap, its own value twice."""
    ends = path.points.take(gaps[:, :, None] + np.arange(2), mode="clip")
    return np.where(gaps[:, :, None] < 0, own[:, None, None], ends).reshape(len(gaps), -1)


def _curve(
    engine: Engine, group: Group, grid: Grid, path: _Path, ends: np.ndarray, own: np.ndarray
) -> np.ndarray:
    is_placed = ~np.isnan(path.places)
    if not is_placed.any():
        return engine.average(group.rows, group.weights, [grid.change])[0]
    steps = group.means(path.gaps, ends[:, 1::2] - ends[:, ::2], len(path.points) - 1)
    empty = np.flatnonzero(np.isnan(steps[:, 0]))
    if len(empty):
        # A gap without rows borrows the next one, so that a sparse tail does not look flat.
        order = np.argsort(path.places)[: is_placed.sum()]
        borrowed = group.rows[order.take(np.searchsorted(path.places[order], empty), mode="clip")]
        change = Change.of(grid.feature, _ends(path, empty[:, None], borrowed[:, grid.feature]))
        steps[empty] = np.diff(engine.vary_joined(borrowed, [change]), axis=1)[:, 0]
    heights = np.cumsum(np.vstack([np.zeros(own.shape[1]), steps]), axis=0)

    below, part = np.divmod(path.places[is_placed], 1)
    weights, size = group.weights[is_placed], len(heights) + 1
    shares = np.bincount(below.astype(int), weights * (1 - part), size)
    shares += np.bincount(below.astype(int) + 1, weights * part, size)
    mean_height = np.average(heights, axis=0, weights=shares[:-1])
    return heights[path.grid_places] - mean_height + np.average(own, axis=0, weights=group.weights)


def _path(engine: Engine, group: Group, grid: Grid) -> _Path:
    column, feature = group.rows[:, grid.feature], engine.schema[grid.feature]
    if feature.is_categorical:
        order = np.arange(len(grid)) if feature.is_ordered else _alike_first(engine, group, grid)
        grid_places = np.argsort(order)
        places = np.append(grid_places, -1)[grid.positions(column)]
        # A row speaks for the gaps on both sides of its level.
        gaps = np.column_stack([places - 1, np.where(places < len(grid) - 1, places, -1)])
        return _Path(grid.values[order], gaps, np.where(places < 0, np.nan, places), grid_places)
    # The walk covers all the rows, even where a given grid does not.
    points = np.unique([*grid.values, *group.ends(grid.feature)])
    is_known = np.isfinite(column)
    gaps = np.maximum(np.searchsorted(points, column) - 1, 0)
    low, high = points.take(gaps, mode="clip"), points.take(gaps + 1, mode="clip")
    part = np.divide(column - low, high - low, out=np.zeros(len(column)), where=high > low)
    places = np.where(is_known, gaps + (np.floor(part) if grid.is_steps else part), np.nan)
    gaps = np.where(is_known & (len(points) > 1), gaps, -1)
    return _Path(points, gaps[:, None], places, np.searchsorted(points, grid.values))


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
