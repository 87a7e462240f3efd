"""Changed values, laid out for the kernels.

A *pack* is a run of points that walk a tree together, one in each lane. For each column that it
changes it has an *entry*, whose *cells* are that column's values, lane by lane.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from paribus.blocks import row_blocks

WIDTH = 16  # floats in one vector
MOST_LANES = 64  # bits in a mask
ROW_BITS = 16  # of a word that holds a row and its lanes
FLOWING_LANES = MOST_LANES - ROW_BITS
_SHORT = 8


class Points(NamedTuple):
    """Prepared values `(rows or 1, points, columns)` for some of the model's columns."""

    columns: np.ndarray
    values: np.ndarray


class Packs(NamedTuple):
    cells: np.ndarray  # flat, with WIDTH to spare at the end
    cells_per_row: int  # 0 where all rows share the cells
    has_missing: bool
    first_point: np.ndarray  # (packs + 1,)
    lanes: np.ndarray  # (packs,): the mask of all a pack's lanes, or of its first 64
    first_entry: np.ndarray  # (columns + 1,): the entries are sorted by column
    entries: np.ndarray  # ENTRY records
    entry_of: np.ndarray  # (packs, 1 + columns): at [pack, 1 + column], or -1
    changed: np.ndarray  # likewise, that entry's `changed`, or 0


ENTRY = np.dtype(
    [
        ("pack", np.uint32),
        ("n_lanes", np.uint32),
        ("first_cell", np.int64),
        ("changed", np.int64),  # a mask: the other lanes keep the row's own value
    ]
)

_Pack = tuple[Points, np.ndarray | int]  # and its columns' `changed`


def pack_whole(changes: Sequence[Points], n_columns: int) -> Packs:
    """One pack for each change, however many points it has."""
    return _laid_out([(change, -1) for change in changes], n_columns)


def pack_in_masks(changes: Sequence[Points], n_columns: int, most_lanes: int) -> Packs:
    """Packs that a mask can hold: long changes are cut, and runs of short ones are joined."""
    packs: list[_Pack] = []
    for are_short, run in groupby(changes, lambda change: is_short(change.values)):
        packs += (_joined if are_short else _cut)(list(run), most_lanes)
    return _laid_out(packs, n_columns)


def _cut(changes: list[Points], most_lanes: int) -> Iterator[_Pack]:
    for columns, values in changes:
        for lanes in row_blocks(values.shape[1], most_lanes):
            yield Points(columns, values[:, lanes]), _first_lanes(lanes.stop - lanes.start)


def _joined(changes: list[Points], most_lanes: int) -> Iterator[_Pack]:
    longest = max(change.values.shape[1] for change in changes)
    for block in row_blocks(len(changes), most_lanes // longest):
        joined = changes[block]
        columns = np.unique(np.concatenate([change.columns for change in joined]))
        values = np.zeros((1, sum(change.values.shape[1] for change in joined), len(columns)))
        changed, lane = np.zeros(len(columns), np.uint64), 0
        for change in joined:
            places, n_lanes = columns.searchsorted(change.columns), change.values.shape[1]
            values[:, lane : lane + n_lanes, places] = change.values
            changed[places] |= np.uint64(_first_lanes(n_lanes) << lane)
            lane += n_lanes
        yield Points(columns, values), changed.view(np.int64)


def is_short(values: np.ndarray) -> bool:
    """Whether a change has only a few points, which all the rows share."""
    return len(values) == 1 and 0 < values.shape[1] <= _SHORT


def _first_lanes(n_lanes: int) -> int:
    return -1 if n_lanes == MOST_LANES else (1 << n_lanes) - 1


def _laid_out(packs: list[_Pack], n_columns: int) -> Packs:
    n_rows = max((len(points.values) for points, _ in packs), default=1)
    n_lanes = np.array([points.values.shape[1] for points, _ in packs], np.int64)
    widths = np.array([len(points.columns) for points, _ in packs], np.int64)
    n_cells = int(n_lanes @ widths)
    cells = np.zeros(n_rows * n_cells + WIDTH)
    by_row = cells[:-WIDTH].reshape(n_rows, n_cells)
    entries, columns = np.zeros(widths.sum(), ENTRY), np.zeros(widths.sum(), np.int64)
    entries["pack"] = np.repeat(np.arange(len(packs)), widths)
    entries["n_lanes"] = lengths = np.repeat(n_lanes, widths)
    entries["first_cell"] = np.cumsum(lengths) - lengths
    masks, entry, cell = entries["changed"], 0, 0
    for (its_columns, values), changed in packs:
        own, size = slice(entry, entry + len(its_columns)), values[0].size
        columns[own], masks[own] = its_columns, changed
        by_row[:, cell : cell + size] = values.transpose(0, 2, 1).reshape(len(values), size)
        entry, cell = own.stop, cell + size

    order = np.argsort(columns, kind="stable")
    entries, columns = entries[order], columns[order]
    entry_of = np.full((len(packs), 1 + n_columns), -1, np.int32)
    entry_of[entries["pack"], 1 + columns] = np.arange(len(entries))
    changed_of = np.zeros(entry_of.shape, np.int64)
    changed_of[entries["pack"], 1 + columns] = entries["changed"]
    return Packs(
        cells,
        n_cells if n_rows > 1 else 0,
        bool(np.isnan(cells).any()),
        np.concatenate([[0], np.cumsum(n_lanes)]),
        np.where(n_lanes < MOST_LANES, (1 << n_lanes) - 1, -1),
        np.searchsorted(columns, np.arange(n_columns + 1)),
        entries,
        entry_of,
        changed_of,
    )
