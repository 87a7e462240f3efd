"""An ensemble's sums for changed rows. The kernels are loaded only when one is first needed."""

from collections.abc import Sequence

import numpy as np

from paribus.blocks import row_blocks
from paribus.trees.ensemble import Ensemble
from paribus.trees.packs import WIDTH, Points, pack_in_masks, pack_whole

# Rows go through each tree a tile at a time: enough of them to keep the processor busy, and few
# enough that their sums stay in its cache.
_TILE_SUMS = 65_536
_TILE_ROWS = (16, 512)


def row_sums(ensemble: Ensemble, rows: np.ndarray) -> np.ndarray:
    """`(rows, sums)`."""
    return _walk(ensemble, rows, [])[0]


def changed_sums(ensemble: Ensemble, rows: np.ndarray, changes: Sequence[Points]) -> np.ndarray:
    """`(rows, points, sums)`."""
    own, shifts = _walk(ensemble, rows, changes)
    shifts += own[:, :, None]
    return shifts.transpose(0, 2, 1)


def total_sums(
    ensemble: Ensemble, rows: np.ndarray, weights: np.ndarray, changes: Sequence[Points]
) -> np.ndarray:
    """`(points, sums)`: the weighted total of `changed_sums`, for points that all rows share."""
    from paribus.trees.kernels.leaf_counts import add_leaf_counts

    packs = pack_whole(changes, rows.shape[1])
    columns = np.zeros(rows.size + WIDTH)
    columns[:-WIDTH].reshape(rows.shape[::-1])[:] = rows.T
    is_uniform = weights.min() == weights.max()
    own, shifts = (
        np.zeros(ensemble.n_sums),
        np.zeros(ensemble.n_sums * packs.first_point[-1] + WIDTH),
    )
    unequal = np.array(() if is_uniform else weights, float)
    add_leaf_counts(ensemble.trees, columns, len(rows), unequal, packs, own, shifts)
    totals = shifts[:-WIDTH].reshape(ensemble.n_sums, -1).T + own
    return totals * weights[0] if is_uniform else totals


def _walk(
    ensemble: Ensemble, rows: np.ndarray, changes: Sequence[Points]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' own sums, and `(rows, sums, points)` of what the changes add to them."""
    from paribus.trees.kernels.detours import add_detours

    packs = pack_in_masks(changes, rows.shape[1])
    per_row = ensemble.n_sums * int(packs.first_point[-1])
    own, shifts = np.zeros((len(rows), ensemble.n_sums)), np.zeros(len(rows) * per_row + WIDTH)
    for tile in row_blocks(len(rows), int(np.clip(_TILE_SUMS // (per_row + 1), *_TILE_ROWS))):
        out = shifts[tile.start * per_row :]
        add_detours(ensemble.trees, rows[tile], packs, tile.start, own[tile], out)
    return own, shifts[:-WIDTH].reshape(*own.shape, packs.first_point[-1])
