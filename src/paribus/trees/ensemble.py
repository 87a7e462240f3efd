"""The one type that every library's trees are read into.

An ensemble works on the model's own *columns*, as `Inputs.prepare` leaves them. Its trees add up
to one or more *sums*, and the model's response is `link((base + sums) / divisor)`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from paribus._runtime.blocks import evenly_spaced, row_blocks
from paribus._runtime.broadcast import Broadcast
from paribus.trees.inputs import Inputs, Unreadable

Link = Literal["identity", "exp", "sigmoid", "softmax"]

LEAF = -1
_WIDEST_RANGE = 1e10  # from a usual leaf to the largest sum: a prediction keeps five digits or more
_EARLY_TREES = 10  # a booster's later leaves shrink towards nothing

# At a split, a value goes to `children[1]`, the right, if it is NaN and `missing_right`; or, where
# `is_set`, if its bit is on in row `threshold` of `Ensemble.sets`; or else if above `threshold`.
NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("children", np.uint32, (2,)),
        ("column", np.int32),  # LEAF at a leaf
        ("missing_right", np.bool_),
        ("is_set", np.bool_),
    ],
    align=True,
)


class Trees(NamedTuple):
    """The arrays of an `Ensemble`, in a form that kernels take."""

    nodes: np.ndarray
    starts: np.ndarray
    values: np.ndarray
    first_sum: np.ndarray
    sets: np.ndarray | None


def no_sets() -> np.ndarray:
    return np.zeros((0, 1), np.uint32)


@dataclass(frozen=True, eq=False)
class Ensemble(Broadcast):
    nodes: np.ndarray  # NODE records, tree after tree; children are positions in this array
    starts: np.ndarray  # (trees + 1,): tree `t` is `nodes[starts[t]:starts[t + 1]]`, root first
    values: np.ndarray  # (nodes, width): what a leaf adds, and 0 at a split
    first_sum: np.ndarray  # (trees,): tree `t` adds to the `width` sums from this one on
    base: np.ndarray  # (sums,)
    link: Link
    inputs: Inputs
    divisor: float = 1.0
    sets: np.ndarray = field(default_factory=no_sets)  # (sets, words): bit `c` is category `c`

    def __post_init__(self) -> None:
        exact_leaves(self.values, self.starts)

    @property
    def n_trees(self) -> int:
        return len(self.first_sum)

    @property
    def n_sums(self) -> int:
        return len(self.base)

    @property
    def mean_leaves(self) -> float:
        return (len(self.nodes) / self.n_trees + 1) / 2

    @property
    def trees(self) -> Trees:
        sets = self.sets if len(self.sets) else None
        return Trees(self.nodes, self.starts, self.values, self.first_sum, sets)

    @cached_property
    def is_used(self) -> np.ndarray:
        """Whether any split tests each column."""
        used = np.zeros(self.inputs.n_columns + 1, bool)
        for some in row_blocks(len(self.nodes), 100_000):
            used[self.nodes["column"][some]] = True
            if used[:LEAF].all():  # as it mostly is after a deep forest's first few trees
                break
        return used[:LEAF]

    def margins(self, sums: np.ndarray) -> np.ndarray:
        """What goes into the link. Works in place, on a last axis of sums."""
        sums += self.base
        if self.divisor != 1:
            sums /= self.divisor
        return sums


def exact_leaves(values: np.ndarray, starts: np.ndarray) -> None:
    """Ready the values of trees that begin at `starts`, in place, to be added in any order."""
    n_trees = len(starts) - 1
    largest_sum = 2 * n_trees * max(values.max(), -values.min())
    _check_range(values[: starts[min(n_trees, _EARLY_TREES)]], largest_sum)
    _make_sums_exact(values, largest_sum)


def _check_range(values: np.ndarray, largest_sum: float) -> None:
    """The kernels add and take off leaves, so one huge leaf would swamp the others."""
    sizes = np.abs(values[evenly_spaced(len(values), 2000)])
    if sizes.any() and largest_sum > _WIDEST_RANGE * np.median(sizes[sizes > 0]):
        raise Unreadable("some leaves are too much larger than the rest to add them precisely")


def _make_sums_exact(values: np.ndarray, largest_sum: float) -> None:
    """Round off the last few bits, in place, so that no sum of leaves is itself rounded.

    The order of addition then cannot matter: rows that reach the same leaves tie exactly, as
    rank-based scores need, and a change that moves no row has exactly no effect.
    """
    absorber = 3 * 2.0 ** np.frexp(largest_sum)[1]
    values += absorber
    values -= absorber


def reached_leaves(ensemble: Ensemble, rows: np.ndarray) -> Iterator[np.ndarray]:
    """For each tree, the position of the leaf that each prepared row reaches."""
    for root in ensemble.starts[:-1]:
        at, walking = np.full(len(rows), root), np.arange(len(rows))
        while len(walking := walking[ensemble.nodes["column"][at[walking]] != LEAF]):
            nodes = ensemble.nodes.take(at[walking])
            right = _go_right(nodes, rows[walking, nodes["column"]], ensemble.sets)
            at[walking] = np.where(right, nodes["children"][:, 1], nodes["children"][:, 0])
        yield at


def _go_right(nodes: np.ndarray, values: np.ndarray, sets: np.ndarray) -> np.ndarray:
    right = ~nodes["is_set"] & (values > nodes["threshold"])
    inside = np.flatnonzero(nodes["is_set"] & (values >= 0) & (values < 32 * sets.shape[1]))
    word, bit = np.divmod(values[inside].astype(int), 32)
    right[inside] = sets[nodes["threshold"][inside].astype(int), word] >> bit & 1
    return right | (np.isnan(values) & nodes["missing_right"])
