"""Changed values, laid out for the SIMD kernels.

A *packet* is a run of points that walk a tree together, one in each lane. For each column that it
changes it has an *entry*, whose *cells* are that column's values, lane by lane.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from paribus._runtime.blocks import row_blocks

WIDTH = 16  # floats in one vector
MOST_LANES = 64  # bits in a mask
ROW_BITS = 16  # of a word that holds a row and its lanes
STREAM_LANES = MOST_LANES - ROW_BITS


class Points(NamedTuple):
    """Prepared values `(rows or 1, points, columns)` for some of the model's columns."""

    columns: np.ndarray
    values: np.ndarray


UNCHANGED = Points(np.zeros(0, np.int64), np.zeros((1, 1, 0)))


class Packets(NamedTuple):
    cells: np.ndarray  # flat, with WIDTH to spare at the end
    cells_per_row: int  # 0 where all rows share the cells
    has_missing: bool
    first_point: np.ndarray  # (packets + 1,)
    lanes: np.ndarray  # (packets,): the mask of all a packet's lanes, or of its first 64
    first_entry: np.ndarray  # (columns + 1,): the entries are sorted by column
    entries: np.ndarray  # ENTRY records
    entry_of: np.ndarray  # (packets, 1 + columns): at [packet, 1 + column], or -1
    changed: np.ndarray  # likewise, that entry's `changed`, or 0

    def from_row(self, row: int) -> "Packets":
        return self._replace(cells=self.cells[row * self.cells_per_row :])


ENTRY = np.dtype(
    [
        ("packet", np.uint32),
        ("n_lanes", np.uint32),
        ("first_cell", np.int64),  # where lane 0 would be: only the changed lanes have cells
        ("changed", np.int64),  # a mask: the other lanes keep the row's own value
    ]
)


def one_packet_each(changes: Sequence[Points], n_columns: int) -> Packets:
    """One packet for each change, however many points it has."""
    return _laid_out([[change] for change in changes], n_columns)


def masked_packets(changes: Sequence[Points], n_columns: int, most_lanes: int) -> Packets:
    """Packets that a mask can hold: long changes are cut, and runs of short ones are joined."""
    packets: list[list[Points]] = []
    for are_short, run in groupby(changes, lambda change: is_short(change.values)):
        packets += (_joined if are_short else _cut)(list(run), most_lanes)
    return _laid_out(packets, n_columns)


def is_short(values: np.ndarray) -> bool:
    """Whether a change has so few points that it should share a packet."""
    return 0 < values.shape[1] <= WIDTH


def _cut(changes: list[Points], most_lanes: int) -> Iterator[list[Points]]:
    for columns, values in changes:
        for lanes in row_blocks(values.shape[1], most_lanes):
            yield [Points(columns, values[:, lanes])]


def _joined(changes: list[Points], most_lanes: int) -> Iterator[list[Points]]:
    longest = max(change.values.shape[1] for change in changes)
    return (changes[block] for block in row_blocks(len(changes), most_lanes // longest))


def _laid_out(packets: list[list[Points]], n_columns: int) -> Packets:
    changes = [change for packet in packets for change in packet]
    starts = np.cumsum([0, *(change.values.shape[1] for change in changes)])
    sizes = [len(packet) for packet in packets]
    first_point, packet_of = starts[np.cumsum([0, *sizes])], np.arange(len(packets)).repeat(sizes)
    low, high = starts[:-1] - first_point[packet_of], starts[1:] - first_point[packet_of]

    # One line for each column of each change. Those of one packet and column make an entry.
    widths = [len(change.columns) for change in changes]
    columns = np.concatenate([change.columns for change in changes])
    keys, entry = np.unique(packet_of.repeat(widths) * n_columns + columns, return_inverse=True)
    packet, column = np.divmod(keys, n_columns)
    first, last, changed = np.full(len(keys), starts[-1]), *np.zeros((2, len(keys)), np.int64)
    np.minimum.at(first, entry, low.repeat(widths))
    np.maximum.at(last, entry, high.repeat(widths))
    np.bitwise_or.at(changed, entry, (_first_lanes(high) & ~_first_lanes(low)).repeat(widths))
    first_cell = np.cumsum(last - first) - last
    n_cells = int((last - first).sum())
    cells = _cells(changes, first_cell[entry] + low.repeat(widths), n_cells)

    order, n_lanes = np.argsort(column, kind="stable"), np.diff(first_point)
    entries = np.zeros(len(keys), ENTRY)
    entries["packet"], entries["n_lanes"] = packet, n_lanes[packet]
    entries["first_cell"], entries["changed"] = first_cell, changed
    entry_of = np.full((len(packets), 1 + n_columns), -1, np.int32)
    entry_of[packet[order], 1 + column[order]] = np.arange(len(keys))
    changed_of = np.zeros(entry_of.shape, np.int64)
    changed_of[packet, 1 + column] = changed
    return Packets(
        cells,
        n_cells if len(cells) > n_cells + WIDTH else 0,
        bool(np.isnan(cells).any()),
        first_point,
        _first_lanes(n_lanes),
        np.searchsorted(column[order], np.arange(n_columns + 1)),
        entries[order],
        entry_of,
        changed_of,
    )


def _cells(changes: list[Points], places: np.ndarray, n_cells: int) -> np.ndarray:
    """Each column of each change has its points from its place on, among a row's `n_cells`."""
    n_rows = max(len(change.values) for change in changes)
    cells = np.zeros(n_rows * n_cells + WIDTH)
    by_row, line = cells[:-WIDTH].reshape(n_rows, n_cells), 0
    for _, values in changes:
        _, n_points, width = values.shape
        if width == 1:
            by_row[:, places[line] : places[line] + n_points] = values[:, :, 0]
        else:
            by_row[:, places[line : line + width] + np.arange(n_points)[:, None]] = values
        line += width
    return cells


def _first_lanes(n_lanes: np.ndarray) -> np.ndarray:
    return np.where(n_lanes < MOST_LANES, (1 << n_lanes) - 1, -1)
