"""Each feature's part in the change of a mean between `data` and new rows.

Rows of `data` are moved, one feature at a time and in a random order, so that the feature comes to
be distributed as in the new rows. Each value moves as little as it can (optimal transport), so a
feature that has not shifted does nothing. The mean step is the feature's Shapley value.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.context import Context
from paribus.data.distribution import Distribution
from paribus.engines.interface import BLOCK_CELLS, Engine

_PREDICTIONS = 150_000
_FEWEST_ROWS, _MOST_ROWS = 200, 5000


def walked_rows(n_features: int, n_periods: int) -> int:
    return int(np.clip(_PREDICTIONS / n_features / n_periods**0.5, _FEWEST_ROWS, _MOST_ROWS))


def effects(
    context: Context,
    engine: Engine,
    new: np.ndarray,
    weights: np.ndarray,
    measures: Callable[[np.ndarray], np.ndarray],
    n_rows: int,
) -> np.ndarray:
    """`(features, measures)`: the changes in the mean of `measures(predictions)`."""
    rng, drawn = np.random.default_rng(0), context.sample(n_rows)
    starts, n_features = context.data.values[drawn], new.shape[1]
    ends = np.empty_like(starts)
    for j, feature in enumerate(engine.schema):
        before = context.distribution(j)
        now = Distribution.of(new[:, j], weights if np.ptp(weights) else None)
        move = _moved_levels if feature.is_categorical else _moved_numbers
        ends[:, j] = move(starts[:, j], before, now, rng)
    ranks = rng.permuted(np.tile(np.arange(n_features, dtype=np.int32), (len(drawn), 1)), axis=1)
    blocks = row_blocks(len(drawn), max(1, BLOCK_CELLS // 4 // n_features**2))
    walks = engine.runner.map(partial(_walk, engine, starts, ends, ranks), blocks)
    steps = np.diff(measures(np.concatenate(list(walks))), axis=1)
    steps = np.take_along_axis(steps, ranks[:, :, None], axis=1)
    return np.average(steps, axis=0, weights=context.sample_weights(drawn))


def _moved_levels(
    values: np.ndarray, before: Distribution, now: Distribution, rng: np.random.Generator
) -> np.ndarray:
    levels = np.append(np.union1d(before.distinct(), now.distinct()), np.nan)
    shares = before.level_shares(levels), now.level_shares(levels)
    return levels[_moved_groups(np.searchsorted(levels, values), *shares, rng)]


def _moved_numbers(
    values: np.ndarray, before: Distribution, now: Distribution, rng: np.random.Generator
) -> np.ndarray:
    """To the same quantile. Equal values share out the quantiles that they span."""
    was_missing = np.isnan(values)
    old, new = (np.array([1 - side.missing_share, side.missing_share]) for side in (before, now))
    is_missing = _moved_groups(1 * was_missing, old, new, rng) == 1
    low, high = before.share_up_to(np.nextafter(values, -np.inf)), before.share_up_to(values)
    low, high = np.where(was_missing, 0, low), np.where(was_missing, 1, high)
    quantiles = low + rng.random(len(values)) * (high - low)
    known = now.values_at(quantiles) if len(now.values) else values
    return np.where(is_missing, np.where(was_missing, values, np.nan), known)


def _moved_groups(
    groups: np.ndarray, before: np.ndarray, now: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Rows leave only the groups that shrink, and for those that grow."""
    growth = (now - before).clip(0)
    if not growth.any():
        return groups
    leaves = rng.random(len(groups)) * before[groups] >= now[groups]
    return np.where(leaves, rng.choice(len(now), len(groups), p=growth / growth.sum()), groups)


def _walk(
    engine: Engine, starts: np.ndarray, ends: np.ndarray, ranks: np.ndarray, block: slice
) -> np.ndarray:
    return engine.walk(starts[block], ends[block], ranks[block])
