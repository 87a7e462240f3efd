"""Rough seconds that each engine would take for a job. Only their ratios matter."""

import math
from dataclasses import dataclass

from paribus.engines.interface import Job
from paribus.trees.packets import MOST_LANES, STREAM_LANES, WIDTH
from paribus.trees.readers.reader import Size
from paribus.trees.sums import SHALLOW_LEAVES, suits_streams

_GENERIC_CELL, _ADDED_CELL = 3e-9, 1.5e-8
_PIPELINE_CALL, _PIPELINE_ROW = 3e-3, 5e-7
_CHECKED_ROWS = 150
# What a job must save to be worth the kernels' loading, which only a process's first job waits for.
LEAST_GAIN = 0.05
_MARGIN = 1.25  # by which the trees must be expected to win, as the costs are rough

# In one block, so that their bits for all the nodes of a tree stay in the cache.
COUNTED_ROWS = 6144
OBLIVIOUS_ROWS = 2048  # likewise, for their leaves in all of CatBoost's trees
_HASHED_CELL = 1e-7  # for CatBoost to take in a category


def suits_stepping(n_rows: int, n_points: int, n_changes: int) -> bool:
    """Whether oblivious trees should step through changes, and not take each copy for a row."""
    return n_rows >= 32 and n_rows * n_points >= 256 * n_changes


def suits_partial_dependence(n_leaves: float, n_rows: int, are_short: bool) -> bool:
    """Counting visits every node for each change, so there must be rows enough to share that."""
    if are_short:  # these have a quick way of their own
        return n_leaves <= min(n_rows, SHALLOW_LEAVES)
    return n_leaves <= min(4 * n_rows, 1024) or n_leaves <= min(n_rows, COUNTED_ROWS) / 1.5


def row_seconds(n_trees: int, n_leaves: float, job: Job, n_features: int) -> float:
    """For the tree engine to take one of a job's rows, with its changes, down all the trees."""
    share, n_changes = job.width / n_features, max(1, job.n_changes)
    passes = job.n_changes * share
    are_short = job.n_points <= WIDTH * n_changes
    if are_short and suits_streams(n_leaves, job.n_rows, job.n_points, passes):
        n_packets = math.ceil(job.n_points / STREAM_LANES)
        n_walks = n_packets / 2 + 1.5 * min(passes, n_packets) * (job.n_points / n_changes) ** 0.4
    elif job.n_points <= job.n_changes:  # single points share packets
        n_walks = 1 + 3 * math.ceil(job.n_changes / MOST_LANES) * min(1, passes)
    else:
        n_walks = 1 + 8 * max(passes, job.n_points // MOST_LANES * share)
    depth = max(1, math.log2(n_leaves)) / 6
    return n_trees * 18e-9 * max(depth, depth**3) * n_walks


def combining_seconds(job: Job, n_members: int) -> float:
    """For a wrapper's members to run apart, beyond their own time and its own."""
    return n_members * (5e-3 + job.n_rows * job.n_points * 2e-8)


def comparing_seconds(job: Job, n_columns: int) -> float:
    """To find the columns that some steps change, beyond the time of those steps."""
    return 1e-2 + job.n_rows * job.n_points * n_columns * 5e-9


@dataclass(frozen=True)
class Costs:
    size: Size
    n_features: int
    is_pipeline: bool
    n_columns: int  # that the trees receive
    n_sharing: int = 1  # members that get their rows from one call of the steps

    def gain(self, job: Job) -> float:
        """From the trees, as if they had yet to be read: no earlier job may sway the choice."""
        return self.generic(job) / _MARGIN - self.tree(job) - self.reading()

    def generic(self, job: Job) -> float:
        size = self.size
        per_row = size.n_trees * size.depth * size.seconds_per_step
        # A deep tree is slower when one row does not follow the branches of the last.
        per_row *= 1 + max(0, size.depth / 6 - 1) * min(1, job.n_changes / job.n_points)
        shared = self.n_features * _GENERIC_CELL + self.is_pipeline * _PIPELINE_ROW
        per_row += shared / self.n_sharing + size.n_hashed * _HASHED_CELL
        calls = size.seconds_per_call + self.is_pipeline * _PIPELINE_CALL / self.n_sharing
        return calls + job.n_rows * job.n_points * per_row

    def tree(self, job: Job) -> float:
        """Once the trees are read and the kernels loaded."""
        size, share = self.size, job.width / self.n_features
        if size.n_hashed:
            return self._oblivious(job)
        walks = job.n_rows * row_seconds(size.n_trees, size.n_leaves, job, self.n_features)
        # A grid is prepared once, and shuffled values, which come fewer to a change, for each row.
        copies = job.n_points * share
        is_grid = job.averaged or job.n_points > 32 * job.n_changes
        cells = (job.n_rows + copies * (1 if is_grid else job.n_rows)) * self._added_columns
        layout = 3e-4 + 2e-5 * job.n_changes + self.is_pipeline * _PIPELINE_CALL
        return walks + cells * _ADDED_CELL + layout

    def _oblivious(self, job: Job) -> float:
        whole_row = self.size.n_trees * self.size.depth * 3e-10 + self.n_features * 2e-8
        n_blocks = math.ceil(job.n_rows / OBLIVIOUS_ROWS)
        if not suits_stepping(job.n_rows, job.n_points, job.n_changes):
            return job.n_rows * job.n_points * whole_row
        reached = min(1, 0.05 + 1.5 * job.width / self.n_features)
        return (
            job.n_rows * (1 + job.n_points * reached) * whole_row + 1e-4 * n_blocks * job.n_changes
        )

    def reading(self) -> float:
        """To read the trees and check them against the model."""
        reading = self.size.n_trees * self.size.n_leaves * self.size.seconds_per_leaf
        mapping = self.is_pipeline * 2 * _PIPELINE_CALL + self._added_columns * 1e-5
        return 2e-3 + reading + mapping + self.generic(Job(_CHECKED_ROWS))

    @property
    def _added_columns(self) -> int:
        """One-hot columns, which a pipeline may keep sparse and the tree engine does not."""
        return max(0, self.n_columns - self.n_features)
