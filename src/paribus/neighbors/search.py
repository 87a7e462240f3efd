"""What every search shares: blocks of queries, the order of ties, and leaving a row out."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from paribus._runtime.blocks import Runner, row_blocks
from paribus._runtime.broadcast import Broadcast

_BLOCK_NEIGHBORS = 250_000


class Search(ABC, Broadcast):
    """The rows of `data` nearest to given rows. Ties go by one fixed, pseudo-random order.

    A subclass answers with keys: the bits of a distance, which order as the distance does, with
    the lowest replaced by the row's rank in that order. Distances that differ only by rounding
    error therefore tie.
    """

    def __init__(self, n_rows: int, queries_per_block: int) -> None:
        self.row_of_rank = np.random.default_rng(0).permutation(n_rows)
        self.rank_of_row = np.empty(n_rows, dtype=np.int64)
        self.rank_of_row[self.row_of_rank] = np.arange(n_rows)
        self.rank_mask = (1 << max(n_rows.bit_length(), 16)) - 1
        self._queries_per_block = queries_per_block

    @abstractmethod
    def least_keys(self, rows: np.ndarray, count: int, own: np.ndarray | None) -> np.ndarray:
        """`(rows, count)`, ascending."""

    @abstractmethod
    def distances(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """At full precision, from each row to the rows of `data` at `positions[row]`."""

    @abstractmethod
    def gaps(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """`(rows, features)`: what each feature adds, on average, to those distances."""

    def reweighted(self, values: np.ndarray, feature_weights: np.ndarray) -> "Search":
        """The same Gower search of the same `values`, with other weights."""
        raise NotImplementedError

    def blocks(self, rows: np.ndarray, count: int) -> list[np.ndarray]:
        """The positions of the rows that are best searched for together."""
        most = min(self._queries_per_block, _BLOCK_NEIGHBORS // count)
        order = self.query_order(rows)
        return [order[block] for block in row_blocks(len(rows), most)]

    def query_order(self, rows: np.ndarray) -> np.ndarray:
        return np.arange(len(rows))

    def find(
        self, rows: np.ndarray, count: int, own: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For one block: positions, and distances to about ten digits, nearest first.

        `own` holds each row's position in `data`, if it is not to be its own neighbor, or -1.
        """
        keys = self.least_keys(rows, count, own)
        return self.row_of_rank.take(keys & self.rank_mask), (keys & ~self.rank_mask).view(float)

    def reach(
        self, rows: np.ndarray, count: int, runner: Runner, own: np.ndarray | None = None
    ) -> np.ndarray:
        """The distance from each row to the last of its `count` neighbors."""
        blocks, reach = self.blocks(rows, count), np.empty(len(rows))
        work = partial(self._reach_of_block, rows, count, own)
        for block, part in zip(blocks, runner.map(work, blocks), strict=True):
            reach[block] = part
        return reach

    def _reach_of_block(
        self, rows: np.ndarray, count: int, own: np.ndarray | None, block: np.ndarray
    ) -> np.ndarray:
        return self.find(rows[block], count, None if own is None else own[block])[1][:, -1]
