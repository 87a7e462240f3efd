"""Profiles as a table: one line per row, output, feature and point, each anchor in its place."""

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.data.libraries import Labels
from paribus.profiles.ice import Profiles, point_columns
from paribus.result import BLOCK_LINES, About, Columns


def profile_columns(profiles: Profiles, about: About, anchor_quantiles: np.ndarray) -> Columns:
    grids, (n_rows, n_points, n_outputs) = profiles.grids, profiles.along.shape
    numbers, levels = point_columns(
        profiles.schema,
        [grid.feature for grid in grids] * 2,
        [*(grid.values for grid in grids), *profiles.anchors.T],
    )
    own_numbers, own_levels = (
        a[n_points:].reshape(-1, 1, n_rows).T for a in (numbers, levels.positions)
    )
    quantiles = np.concatenate([grid.quantiles for grid in grids])
    sources = {  # what a column holds on the grids, and at the anchors
        "value": (numbers[:n_points], own_numbers),
        "quantile": (quantiles, anchor_quantiles[:, None]),
        "prediction": (profiles.along.swapaxes(1, 2), profiles.at_anchors.swapaxes(1, 2)),
    }
    if levels.names:
        sources["level"] = levels.positions[:n_points], own_levels

    lines = _Lines(profiles)
    row, output, feature = np.indices(lines.lengths.shape, sparse=True)
    merged = {name: np.empty(lines.count, on_grid.dtype) for name, (on_grid, _) in sources.items()}
    rows, offset = np.empty(lines.count, row.dtype), np.empty(lines.count)

    def fill(block: slice) -> None:
        part, is_from_grid = lines.of_rows(block), lines.are_from_grid(block)
        for name, (on_grid, at_anchors) in sources.items():
            merged[name][part][is_from_grid] = lines.flat(on_grid, block, n_points)
            merged[name][lines.of_anchors[block].ravel()] = lines.flat(at_anchors, block)
        lengths = lines.flat(lines.lengths, block)
        rows[part] = lines.flat(row, block).repeat(lengths)
        with np.errstate(invalid="ignore"):  # an infinite value has no offset from itself
            own = lines.flat(own_numbers, block).repeat(lengths)
            np.subtract(merged["value"][part], own, out=offset[part])

    about.runner.in_threads(fill, row_blocks(n_rows, BLOCK_LINES // (n_points * n_outputs)))
    is_actual = np.zeros(lines.count, bool)
    is_actual[lines.of_anchors] = True
    return {
        "row": rows,
        "output": Labels(about.outputs, lines.flat(output), lines.lengths.ravel())
        if n_outputs > 1
        else Labels.repeated(about.outputs[0], lines.count),
        "feature": Labels(profiles.names, lines.flat(feature), lines.lengths.ravel()),
        "value": merged["value"],
        "level": Labels(levels.names, merged["level"])
        if levels.names
        else Labels.repeated(None, lines.count),
        "offset": offset,
        "quantile": merged["quantile"],
        "prediction": merged["prediction"],
        "is_actual": is_actual,
    }


class _Lines:
    """Where each profile lies in the table. The arrays are `(rows, outputs, grids)`."""

    def __init__(self, profiles: Profiles) -> None:
        n_rows, _, n_outputs = profiles.along.shape
        n_grids = len(profiles.grids)
        places, self.is_new = (
            np.broadcast_to(np.column_stack(part)[:, None], (n_rows, n_outputs, n_grids))
            for part in zip(*map(profiles.anchor_places, range(n_grids)), strict=True)
        )
        self.lengths = np.diff(profiles.starts) + self.is_new
        ends = self.lengths.cumsum().reshape(places.shape)
        self.of_anchors = ends - self.lengths + places
        self.row_starts = np.append(0, ends[:, -1, -1])
        self.count = int(self.row_starts[-1])

    def of_rows(self, rows: slice) -> slice:
        return slice(self.row_starts[rows.start], self.row_starts[rows.stop])

    def are_from_grid(self, rows: slice) -> np.ndarray:
        part = self.of_rows(rows)
        marks = np.ones(part.stop - part.start, bool)
        marks[self.of_anchors[rows][self.is_new[rows]] - part.start] = False
        return marks

    def flat(self, values: np.ndarray, rows: slice = slice(None), width: int = 0) -> np.ndarray:
        """Values spread to one per profile of these rows, or to `width` per row and output."""
        n_rows, n_outputs, n_grids = self.lengths.shape
        return np.broadcast_to(values, (n_rows, n_outputs, width or n_grids))[rows].ravel()
