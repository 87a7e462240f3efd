"""An ensemble's sums for changed rows. Each kernel is loaded only when it is first needed."""

from collections.abc import Sequence

import numpy as np

from paribus.blocks import row_blocks
from paribus.trees.ensemble import Ensemble
from paribus.trees.packs import MOST_LANES, WIDTH, Points, is_short, pack_in_masks, pack_whole

# Rows go through each tree a tile at a time: enough of them to be worth fetching the tree for, and
# few enough that their sums stay in the cache.
_TILE_SUMS = 65_536
_MOVED_ROWS = (512, 2048)
_MOST_LEAVES_FOR_MOVES = 128
_MOST_POINTS_FOR_MOVES = 256
_MOST_PACKS = 2**16  # a detour has 16 bits for its pack


def row_sums(ensemble: Ensemble, rows: np.ndarray) -> np.ndarray:
    """`(rows, sums)`."""
    return _by_detours(ensemble, rows, [])[0]


def changed_sums(ensemble: Ensemble, rows: np.ndarray, changes: Sequence[Points]) -> np.ndarray:
    """`(rows, points, sums)`."""
    n_points = sum(change.values.shape[1] for change in changes)
    if len(changes) + n_points // MOST_LANES > _MOST_PACKS:
        halves = [changed_sums(ensemble, rows, half) for half in _halved(changes)]
        return np.concatenate(halves, axis=1)
    suits_moves = (
        len(rows) >= _MOVED_ROWS[0] // 2
        and ensemble.mean_leaves <= _MOST_LEAVES_FOR_MOVES
        and n_points <= _MOST_POINTS_FOR_MOVES
        and all(map(is_short, changes))
    )
    own, shifts = (_by_moves if suits_moves else _by_detours)(ensemble, rows, changes)
    shifts += own[:, :, None]
    return shifts.transpose(0, 2, 1)


def total_sums(
    ensemble: Ensemble, rows: np.ndarray, weights: np.ndarray, changes: Sequence[Points]
) -> np.ndarray:
    """`(points, sums)`: the weighted total of `changed_sums`, for points that all rows share."""
    from paribus.trees.kernels.leaf_counts import add_leaf_counts

    packs, n_sums = pack_whole(changes, rows.shape[1]), ensemble.n_sums
    is_uniform = weights.min() == weights.max()
    unequal = np.array(() if is_uniform else weights, float)
    own, shifts = np.zeros(n_sums), np.zeros(n_sums * packs.first_point[-1] + WIDTH)
    add_leaf_counts(ensemble.trees, _by_column(rows), len(rows), unequal, packs, own, shifts)
    totals = shifts[:-WIDTH].reshape(n_sums, -1).T + own
    return totals * weights[0] if is_uniform else totals


def _by_detours(
    ensemble: Ensemble, rows: np.ndarray, changes: Sequence[Points]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' own sums, and `(rows, sums, points)` of what the changes add to them."""
    from paribus.trees.kernels.detours import add_detours

    packs = pack_in_masks(changes, rows.shape[1])
    per_row = ensemble.n_sums * int(packs.first_point[-1])
    own, shifts = np.zeros((len(rows), ensemble.n_sums)), np.zeros(len(rows) * per_row + WIDTH)
    for tile in _tiles(len(rows), per_row, _detour_rows(ensemble)):
        out = shifts[tile.start * per_row :]
        add_detours(ensemble.trees, rows[tile], packs, tile.start, own[tile], out)
    return own, shifts[:-WIDTH].reshape(*own.shape, packs.first_point[-1])


def _by_moves(
    ensemble: Ensemble, rows: np.ndarray, changes: Sequence[Points]
) -> tuple[np.ndarray, np.ndarray]:
    """As `_by_detours`."""
    from paribus.trees.kernels.moves import add_moves

    packs, n_sums = pack_whole(changes, rows.shape[1]), ensemble.n_sums
    n_points, owns, shifts = int(packs.first_point[-1]), [], []
    for tile in _tiles(len(rows), n_sums * n_points, _MOVED_ROWS):
        n_rows = tile.stop - tile.start
        room = n_rows + -n_rows % MOST_LANES
        own, shift = np.zeros((n_sums, room)), np.zeros((n_sums, n_points, room))
        add_moves(ensemble.trees, _by_column(rows[tile]), n_rows, packs, own, shift)
        owns.append(own[:, :n_rows].T)
        shifts.append(shift[:, :, :n_rows].transpose(2, 0, 1))
    return np.concatenate(owns), np.concatenate(shifts)


def _detour_rows(ensemble: Ensemble) -> tuple[int, int]:
    most = int(np.clip(ensemble.mean_leaves, 128, 2048))
    return most // 8, most


def _tiles(n_rows: int, sums_per_row: int, limits: tuple[int, int]) -> list[slice]:
    return row_blocks(n_rows, int(np.clip(_TILE_SUMS // (sums_per_row + 1), *limits)))


def _by_column(rows: np.ndarray) -> np.ndarray:
    columns = np.zeros(rows.size + WIDTH)
    columns[:-WIDTH].reshape(rows.shape[::-1])[:] = rows.T
    return columns


def _halved(changes: Sequence[Points]) -> list[Sequence[Points]]:
    if len(changes) > 1:
        return [changes[: len(changes) // 2], changes[len(changes) // 2 :]]
    columns, values = changes[0]
    return [[Points(columns, half)] for half in np.array_split(values, 2, axis=1)]
