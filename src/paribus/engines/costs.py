"""Rough seconds that each engine would take for a job. Only their ratios matter."""

import math
import sys

from paribus.engines.interface import Job
from paribus.trees.readers.reader import Size

_SECONDS_PER_CELL = 3e-9  # for the generic engine to build a changed row
_PIPELINE_CALL, _PIPELINE_ROW = 3e-3, 5e-7
_CHECKED_ROWS = 150

COUNTED_ROWS = (
    6144  # in one block, so that their bits for all the nodes of a tree stay in the cache
)

_gains_passed_up: list[float] = []


def suits_leaf_counts(n_leaves: float, n_rows: int) -> bool:
    """Counting visits every node for each change, so there must be rows enough to share that."""
    return n_leaves <= min(4 * n_rows, 1024) or n_leaves <= min(n_rows, COUNTED_ROWS) / 1.5


def row_seconds(n_trees: int, n_leaves: float, passes: float) -> float:
    """For the tree engine to walk one row, when each column is in `passes` packs."""
    depth = max(1, math.log2(n_leaves)) / 6
    return n_trees * 18e-9 * max(depth, depth**3) * (1 + 8 * passes)


def generic_seconds(job: Job, size: Size, n_features: int, is_pipeline: bool) -> float:
    per_row = size.n_trees * size.depth * size.seconds_per_step + n_features * _SECONDS_PER_CELL
    calls = size.seconds_per_call + is_pipeline * _PIPELINE_CALL
    return calls + job.n_rows * job.n_points * (per_row + is_pipeline * _PIPELINE_ROW)


def tree_seconds(job: Job, size: Size, n_features: int, is_pipeline: bool) -> float:
    """Once the trees are read and the kernels loaded."""
    if job.n_points <= job.n_changes:  # single points share packs
        passes = math.ceil(job.n_changes / 64) * min(1, job.n_changes * job.width / n_features) / 3
    else:
        passes = max(job.n_changes, job.n_points / 64) * job.width / n_features
    packing = 3e-4 + 2e-5 * job.n_changes + is_pipeline * _PIPELINE_CALL
    return packing + job.n_rows * row_seconds(size.n_trees, size.n_leaves, passes)


def reading_seconds(size: Size, n_features: int, is_pipeline: bool) -> float:
    """To read the trees and check them against the model."""
    check = generic_seconds(Job(_CHECKED_ROWS), size, n_features, is_pipeline)
    reading = size.n_trees * size.n_leaves * size.seconds_per_leaf
    return 2e-3 + reading + check + is_pipeline * 2 * _PIPELINE_CALL


def is_worth_loading(gain: float) -> bool:
    """Whether a job, with those passed up before it, gains what the kernels take to load.

    They are loaded once for the process, after Numba itself if nothing has needed that yet.
    """
    if "paribus.trees.kernels.detours" in sys.modules:
        return True
    _gains_passed_up.append(gain)
    return sum(_gains_passed_up) > (0.05 if "paribus.compiled" in sys.modules else 0.5)
