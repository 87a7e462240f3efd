"""Shapley values from walks that turn a background row into the row, one feature at a time."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.engines.generic import BATCH_ROWS
from paribus.engines.interface import BLOCK_CELLS, Engine
from paribus.methods.shapley.draws import Design, Draws

_MOST_BINS = 16
_STRATA_PER_BIN = 8


def sampled(
    engine: Engine, rows: np.ndarray, design: Design, random_state: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The values and their standard errors, each `(rows, features, outputs)`."""
    bins = None if design.is_whole else Bins.of(design)
    totals = engine.predict(rows) - design.means
    totals[abs(totals) < 1e-12 * abs(design.means)] = 0  # only the mean's rounding
    values, errors = np.empty((2, *rows.shape, len(design.means)))
    at_once = BLOCK_CELLS // (design.n_orders * values[0].size)
    for block in engine.runner.each(row_blocks(len(rows), at_once)):
        drawn = [design.draw(row, random_state) for row in rows[block]]
        effects = _effects(engine, rows[block], design.background, drawn)
        for row, (draws, effect) in enumerate(zip(drawn, effects, strict=True), block.start):
            values[row], errors[row] = _estimate(draws, effect, bins, totals[row])
    return values, errors


@dataclass(frozen=True, eq=False)
class Bins:
    """A feature's effect depends most on the value that it replaces, and the share of the whole
    background in each bin of that value is known. So that part need not be left to chance."""

    codes: np.ndarray  # (background, features)
    shares: np.ndarray  # (features, bins)

    @classmethod
    def of(cls, design: Design) -> "Bins":
        n_bins = min(_MOST_BINS, design.n_strata // _STRATA_PER_BIN)
        some = np.sort(design.background[:: len(design.background) // 1000 + 1], axis=0)
        edges = some[np.arange(1, n_bins + 1) * len(some) // n_bins - 1]
        codes = np.empty(design.background.shape, np.uint8)
        for feature, column in enumerate(design.background.T):
            codes[:, feature] = np.searchsorted(edges[:, feature], column)
        shares = [np.bincount(column, design.shares, n_bins + 1) for column in codes.T]
        return cls(codes, np.array(shares))

    def explain(self, draws: Draws, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean over the whole background of the part that bins explain, and what is left.

        Each half is explained by the other's bin means, which keeps the estimate unbiased.
        """
        cells = self.codes[draws.positions] + np.arange(0, self.shares.size, self.shares.shape[1])
        known, left = np.zeros(effects.shape[2:]), effects.copy()
        for half, output in np.ndindex(2, effects.shape[-1]):
            effect, cell = effects[half, :, :, output], cells[half].ravel()
            mean = effect.mean(axis=0)
            sums = np.bincount(cell, (effect - mean).ravel(), self.shares.size)
            counts = np.bincount(cell, minlength=self.shares.size)
            fitted = mean[:, None] + (sums / (counts + 1)).reshape(self.shares.shape)
            known[:, output] += (fitted * self.shares).sum(axis=1) / 2
            left[1 - half, :, :, output] -= fitted.take(cells[1 - half])
        return known, left


def _estimate(
    draws: Draws, effects: np.ndarray, bins: Bins | None, total: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One row's values and standard errors, from effects `(half, stratum, feature, output)`."""
    known, left = (0.0, effects) if bins is None else bins.explain(draws, effects)
    first, second = left * draws.weights[:, :, None, None]
    values, noise = known + (first + second).sum(axis=0) / 2, (first - second) / 2
    # The true values sum to `total`. What is missing goes to the least certain features, and
    # the noise gets the same treatment, so that the errors are those of the corrected values.
    doubt = (noise**2).sum(axis=0) + (1e-10 * values) ** 2
    doubt[:, ~doubt.any(axis=0)] = 1
    parts = doubt / doubt.sum(axis=0)
    values += parts * (total - values.sum(axis=0))
    noise -= parts * noise.sum(axis=1, keepdims=True)
    return values, _standard_errors(noise**2)


def _standard_errors(variances: np.ndarray) -> np.ndarray:
    """Widened, as Student's t would be, where a few strata make up most of the variance."""
    total = variances.sum(axis=0)
    concentration = ((variances / np.where(total > 0, total, 1)) ** 2).sum(axis=0)
    return np.sqrt(total) * (1 + concentration)


def _effects(
    engine: Engine, rows: np.ndarray, background: np.ndarray, drawn: list[Draws]
) -> np.ndarray:
    """What each feature adds in each draw: `(rows, half, stratum, features, outputs)`."""
    n_features = rows.shape[1]
    positions = np.stack([draws.positions for draws in drawn])
    starts, ends = background[positions.ravel()], rows.repeat(positions[0].size, axis=0)
    ranks = np.stack([draws.ranks for draws in drawn]).reshape(-1, n_features)
    at_once = min(BATCH_ROWS, BLOCK_CELLS // n_features) // (2 * n_features)
    work = partial(_both_ways, engine, starts, ends, ranks)
    effects = np.concatenate(list(engine.runner.map(work, row_blocks(len(starts), at_once))))
    return effects.reshape(*positions.shape, n_features, -1)


def _both_ways(
    engine: Engine, starts: np.ndarray, ends: np.ndarray, ranks: np.ndarray, block: slice
) -> np.ndarray:
    """The mean of an order and its reverse, which is exact for interactions of two features."""
    n_features = ranks.shape[1]
    both = np.stack([ranks[block], n_features - 1 - ranks[block]], axis=1).reshape(-1, n_features)
    predictions = engine.walk(starts[block].repeat(2, axis=0), ends[block].repeat(2, axis=0), both)
    effects = np.take_along_axis(np.diff(predictions, axis=1), both[:, :, None], axis=1)
    return (effects[::2] + effects[1::2]) / 2
