"""Each feature's part in the change of a mean between `data` and new rows.

It is the feature's mean Shapley value over pairs of an old row and a new one: the old becomes the
new one feature at a time, in a random order. The pairs are a sample, but the share of each segment
of each feature is known for all the rows, and serves as a control variate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.engines.interface import BLOCK_CELLS, Engine

_PREDICTIONS = 100_000
_FEWEST_PAIRS, _MOST_PAIRS = 200, 4000


@dataclass(frozen=True, eq=False)
class Side:
    """The old rows or the new."""

    values: np.ndarray
    codes: np.ndarray  # (features, rows): the segments
    positions: np.ndarray  # of the rows that count
    weights: np.ndarray  # of those, summing to 1
    shares: Sequence[np.ndarray]  # of each feature's segments
    means: np.ndarray  # of the measures


def pair_count(n_features: int, n_periods: int) -> int:
    return int(np.clip(_PREDICTIONS / n_features / n_periods**0.5, _FEWEST_PAIRS, _MOST_PAIRS))


def effects(
    engine: Engine,
    measures: Callable[[np.ndarray], np.ndarray],
    before: Side,
    now: Side,
    n_pairs: int,
) -> np.ndarray:
    """`(features, measures)`, which sum to the change in the means of `measures(predictions)`."""
    rng, n_features = np.random.default_rng(0), before.values.shape[1]
    old, new = (rng.choice(side.positions, n_pairs, p=side.weights) for side in (before, now))
    ranks = rng.permuted(np.tile(np.arange(n_features, dtype=np.int32), (n_pairs, 1)), axis=1)
    work = partial(_walk, engine, before.values[old], now.values[new], ranks)
    blocks = row_blocks(n_pairs, max(1, BLOCK_CELLS // 4 // n_features**2))
    walks = measures(np.concatenate(list(engine.runner.map(work, blocks))))
    steps = np.take_along_axis(np.diff(walks, axis=1), ranks[:, :, None], axis=1)

    found, doubts = np.empty((2, *steps.shape[1:]))
    for j, step in enumerate(steps.swapaxes(0, 1)):
        indicators = np.eye(len(before.shares[j]))
        moves = indicators[now.codes[j, new]] - indicators[before.codes[j, old]]
        slopes = np.linalg.solve(moves.T @ moves + indicators * 1e-3, moves.T @ step)
        left = step - moves @ slopes
        found[j] = (now.shares[j] - before.shares[j]) @ slopes + left.mean(axis=0)
        doubts[j] = left.var(axis=0) + 1e-12 * (step**2).mean(axis=0)
    # What the sample misses of the known total goes to the least certain features.
    parts = doubts / np.where(doubts.any(axis=0), doubts.sum(axis=0), 1)
    return found + parts * (now.means - before.means - found.sum(axis=0))


def _walk(
    engine: Engine, starts: np.ndarray, ends: np.ndarray, ranks: np.ndarray, block: slice
) -> np.ndarray:
    return engine.walk(starts[block], ends[block], ranks[block])
