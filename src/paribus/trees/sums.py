"""An ensemble's sums for changed rows. Each kernel is loaded only when it is first needed."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.trees.ensemble import Ensemble
from paribus.trees.packets import (
    MOST_LANES,
    ROW_BITS,
    STREAM_LANES,
    UNCHANGED,
    WIDTH,
    Packets,
    Points,
    is_short,
    masked_packets,
    one_packet_each,
)

if TYPE_CHECKING:
    from paribus.trees.kernels.stream_traversal import Switches

# Rows go through each tree a tile at a time: enough of them to be worth fetching the tree for, and
# few enough that their sums stay in the cache.
_TILE_SUMS = 65_536
_STREAM_ROWS = (1024, 8192)
_LEAST_STREAM_ROWS = 200
SHALLOW_LEAVES = 256  # above this, streams gain more on the other kernels
_JUMP_ROWS = (128, 1024)
_JUMP_SUMS = 8 * _TILE_SUMS
_JUMP_LEAVES = 64
_MOST_PACKETS = 2**16  # a branch has 16 bits for its packet


def row_sums(ensemble: Ensemble, rows: np.ndarray) -> np.ndarray:
    """`(rows, sums)`."""
    return changed_sums(ensemble, rows, [UNCHANGED])[:, 0]


def changed_sums(ensemble: Ensemble, rows: np.ndarray, changes: Sequence[Points]) -> np.ndarray:
    """`(rows, points, sums)`."""
    n_points = sum(change.values.shape[1] for change in changes)
    passes = sum(len(change.columns) for change in changes) / rows.shape[1]
    are_short = all(is_short(change.values) for change in changes)
    if are_short and suits_streams(ensemble.mean_leaves, len(rows), n_points, passes):
        return _by_streams(ensemble, rows, changes)
    if not are_short and _suits_jumps(ensemble, len(rows), changes):
        return _by_jumps(ensemble, rows, changes)
    if len(changes) + n_points // MOST_LANES > _MOST_PACKETS:
        halves = [changed_sums(ensemble, rows, half) for half in _halved(changes)]
        return np.concatenate(halves, axis=1)
    return _by_packets(ensemble, rows, changes)


def path_sums(
    ensemble: Ensemble, starts: np.ndarray, ends: np.ndarray, ranks: np.ndarray, n_steps: int
) -> np.ndarray:
    """`(rows, steps, sums)`. At step `k`, the columns of a rank under `k` have the end's value.

    The rows must be fewer than `2 ** ROW_BITS`.
    """
    from paribus.trees.kernels.stream_traversal import Switches

    sums, (columns, others) = [], (np.ascontiguousarray(rows.T) for rows in (starts, ends))
    for steps in row_blocks(n_steps, STREAM_LANES):
        unchanged = Points(UNCHANGED.columns, np.zeros((1, steps.stop - steps.start, 0)))
        first_lane = np.clip(ranks.T + 1 - steps.start, 0, STREAM_LANES).astype(int, order="C")
        switches = Switches(others, -1 << ROW_BITS << first_lane)
        sums.append(
            _streamed(ensemble, columns, switches, one_packet_each([unchanged], len(columns)), 0)
        )
    return np.concatenate(sums, axis=1)


def suits_streams(n_leaves: float, n_rows: int, n_points: int, passes: float) -> bool:
    """For short changes that cover the columns `passes` times.

    Each packet takes the rows down their own paths again, which must be repaid by what it changes.
    """
    repaid = 2 + passes * (6 if n_leaves > SHALLOW_LEAVES else 4)
    return n_rows >= _LEAST_STREAM_ROWS and n_points / STREAM_LANES <= repaid


def total_sums(
    ensemble: Ensemble, rows: np.ndarray, weights: np.ndarray, changes: Sequence[Points]
) -> np.ndarray:
    """`(points, sums)`: the weighted total of `changed_sums`, for points that all rows share."""
    from paribus.trees.kernels.partial_dependence import add_partial_dependence

    packets, n_sums = one_packet_each(changes, rows.shape[1]), ensemble.n_sums
    is_uniform = weights.min() == weights.max()
    unequal = np.array(() if is_uniform else weights, float)
    own, shifts = np.zeros(n_sums), np.zeros(n_sums * packets.first_point[-1] + WIDTH)
    add_partial_dependence(
        ensemble.trees, _by_column(rows), len(rows), unequal, packets, own, shifts
    )
    totals = shifts[:-WIDTH].reshape(n_sums, -1).T + own
    return totals * weights[0] if is_uniform else totals


def _suits_jumps(ensemble: Ensemble, n_rows: int, changes: Sequence[Points]) -> bool:
    """A leaf is added to all the rows at each point where it begins or ends, so few must do so."""
    is_shared = all(len(values) == 1 and values.shape[1] for _, values in changes)
    if not is_shared or ensemble.mean_leaves > _JUMP_LEAVES or n_rows < _JUMP_ROWS[0]:
        return False
    nominal = ensemble.nodes["column"][ensemble.nodes["is_set"]]
    return not any(
        np.isin(columns, nominal).any() or (values[:, 1:] < values[:, :-1]).any()
        for columns, values in changes
        if values.shape[1] > 2 * WIDTH
    )


def _by_jumps(ensemble: Ensemble, rows: np.ndarray, changes: Sequence[Points]) -> np.ndarray:
    from paribus._runtime.simd import aligned_zeros
    from paribus.trees.kernels.partial_dependence import sum_curves

    packets = one_packet_each(changes, rows.shape[1])
    sums = np.empty((len(rows), packets.first_point[-1], ensemble.n_sums))
    n_words = _JUMP_SUMS // sums[0].size // MOST_LANES
    for tile in row_blocks(len(rows), int(np.clip(n_words * MOST_LANES, *_JUMP_ROWS))):
        n_rows = len(rows[tile])
        padded = np.pad(rows[tile], ((0, -n_rows % MOST_LANES), (0, 0)))
        own = aligned_zeros((ensemble.n_sums, len(padded)), float)
        curves = aligned_zeros((ensemble.n_sums, sums.shape[1], len(padded)), float)
        sum_curves(ensemble.trees, _by_column(padded), packets, own, curves)
        sums[tile] = curves.T[:n_rows]
    return sums


def _by_packets(ensemble: Ensemble, rows: np.ndarray, changes: Sequence[Points]) -> np.ndarray:
    from paribus.trees.kernels.packet_traversal import traverse_packets

    packets = masked_packets(changes, rows.shape[1], MOST_LANES)
    per_row = ensemble.n_sums * int(packets.first_point[-1])
    own, shifts = np.zeros((len(rows), ensemble.n_sums)), np.zeros(len(rows) * per_row + WIDTH)
    most = int(np.clip(ensemble.mean_leaves, 128, 2048))
    for tile in row_blocks(len(rows), int(np.clip(_TILE_SUMS // (per_row + 1), most // 8, most))):
        out = shifts[tile.start * per_row :]
        traverse_packets(ensemble.trees, rows[tile], packets.from_row(tile.start), own[tile], out)
    sums = shifts[:-WIDTH].reshape(*own.shape, packets.first_point[-1])
    sums += own[:, :, None]
    return sums.transpose(0, 2, 1)


def _by_streams(ensemble: Ensemble, rows: np.ndarray, changes: Sequence[Points]) -> np.ndarray:
    packets = masked_packets(changes, rows.shape[1], STREAM_LANES)
    sums = np.empty((len(rows), packets.first_point[-1], ensemble.n_sums))
    for tile in row_blocks(len(rows), int(np.clip(4 * ensemble.mean_leaves, *_STREAM_ROWS))):
        columns, own = np.ascontiguousarray(rows[tile].T), packets.from_row(tile.start)
        for packet, (first, last) in enumerate(pairwise(packets.first_point)):
            sums[tile, first:last] = _streamed(ensemble, columns, None, own, packet)
    return sums


def _streamed(
    ensemble: Ensemble,
    columns: np.ndarray,
    switches: "Switches | None",
    packets: Packets,
    packet: int,
) -> np.ndarray:
    from paribus._runtime.simd import aligned_zeros
    from paribus.trees.kernels.stream_traversal import traverse_stream

    n_lanes = packets.first_point[packet + 1] - packets.first_point[packet]
    room = 1 if n_lanes == 1 else n_lanes + -n_lanes % WIDTH
    out = aligned_zeros((ensemble.n_sums, columns.shape[1], room), float)
    traverse_stream(
        ensemble.trees, columns, switches, packets, packet, room, out.reshape(len(out), -1)
    )
    return out[:, :, :n_lanes].transpose(1, 2, 0)


def _by_column(rows: np.ndarray) -> np.ndarray:
    columns = np.zeros(rows.size + WIDTH)
    columns[:-WIDTH].reshape(rows.shape[::-1])[:] = rows.T
    return columns


def _halved(changes: Sequence[Points]) -> list[Sequence[Points]]:
    if len(changes) > 1:
        return [changes[: len(changes) // 2], changes[len(changes) // 2 :]]
    columns, values = changes[0]
    return [[Points(columns, half)] for half in np.array_split(values, 2, axis=1)]
