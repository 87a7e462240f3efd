"""Local dependence: at each grid point, the mean profile of the rows whose own value is near it.

Numbers are weighted by a normal kernel whose width is a quarter of the feature's range, as in R's
ingredients. For a category only the rows of that level count.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.engines.interface import Change, Engine, split_by_change
from paribus.methods.dependence.groups import Group
from paribus.profiles.grids import Grid

_SPAN = 0.25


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
