"""Interventional Shapley values.

A coalition of features is worth the mean prediction over the background when they are fixed at the
row's values. A feature's value is what it adds to those before it, averaged over all permutations.

The values come from the engine's TreeSHAP if it has one, else from every coalition if there are
few, else from permutation sampling (Štrumbelj and Kononenko, 2014) with antithetic pairs (Mitchell
et al., 2022), strata and a control variate.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import comb
from typing import NamedTuple, Self

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.context import Context
from paribus.data.reading import read_rows
from paribus.data.table import Table
from paribus.engines.generic import BATCH_ROWS
from paribus.engines.interface import BLOCK_CELLS, Change, Engine, EngineChoice, Job
from paribus.errors import check_seed

_MOST_FEATURES = 12
_MOST_PREDICTIONS_PER_ROW = 2**21
_POINTS_AT_ONCE = 2**15
# Fixed, so that a row's values depend on neither the machine nor the other rows explained.
_PREDICTIONS_PER_ROW = 2**15
_FEWEST_STRATA = 64
_MOST_BINS = 16
_STRATA_PER_BIN = 8
# A job so large that a linear model is read for it, whose terms give exact values.
LINEAR_TERMS = Job(10**9, n_changes=1)


class ShapleyValues(NamedTuple):
    engine: EngineChoice
    means: np.ndarray  # the background's mean prediction of each output
    contributions: np.ndarray  # (rows, outputs, features)
    errors: np.ndarray | None  # none if the values are exact
    n_background: int
    n_orders: int


def shapley_values(
    context: Context, rows: Table, *, background: object, scale: str, random_state: int | None
) -> ShapleyValues:
    check_seed(random_state)
    n_rows, n_features = rows.values.shape
    others, weights = _background(context, rows, background)
    errors, n_orders = None, 0

    job = Job(n_rows + len(others), needs_trees=True)
    if not (context.engines.has_trees or _is_enumerable(n_features, len(others))):
        job = LINEAR_TERMS
    engine = context.engine(job, others.schema, scale)
    is_repeated = context.is_interactive and background is None
    if is_repeated and others.schema is context.data.schema:
        prepare = partial(_prepared, engine, others.values, weights)
        of_rows, means = context.remember(("prepared Shapley", scale), prepare)
        if of_rows and (values := of_rows(rows.values)) is not None:
            return ShapleyValues(
                engine.choice, means, values.transpose(0, 2, 1), None, len(others), 0
            )
    values, reason = engine.shapley(rows.values, others.values, weights), engine.choice.reason
    if values is None and engine.choice.name == "tree":
        reason = "the trees give no exact values on this scale"
    if values is not None:
        means = np.average(engine.predict(others.values), axis=0, weights=weights)
    elif _is_enumerable(n_features, len(others)):
        n_coalitions = 2**n_features
        job = Job(
            len(others), n_rows * n_coalitions, n_coalitions, max(1, n_features // 2), averaged=True
        )
        engine = context.engine(job, others.schema, scale)
        values, means = _by_enumeration(engine, rows.values, others.values, weights)
    else:
        sampler = StratifiedSampler.of(
            others.values, weights, _model_predictions(context, others, scale)
        )
        n_orders, means = sampler.n_orders, sampler.means
        job = Job(n_rows * n_orders, n_features + 1, n_changes=n_features, width=n_features // 2)
        engine = context.engine(job, others.schema, scale)
        values, errors = _by_permutation_sampling(engine, rows.values, sampler, random_state)
    return ShapleyValues(
        engine=EngineChoice(engine.choice.name, reason or engine.choice.reason),
        means=means,
        contributions=np.ascontiguousarray(values.transpose(0, 2, 1)),
        errors=None if errors is None else np.ascontiguousarray(errors.transpose(0, 2, 1)),
        n_background=len(others),
        n_orders=n_orders,
    )


def _prepared(
    engine: Engine, background: np.ndarray, weights: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray | None] | None, np.ndarray]:
    means = np.average(engine.predict(background), axis=0, weights=weights)
    return engine.shapley_against(background, weights), means


def _model_predictions(context: Context, rows: Table, scale: str) -> np.ndarray:
    """Never from the trees: the strata follow their order, which a last digit could change."""
    if rows.values is context.data.values and context.engines.preference != "tree":
        return context.predictions(scale)
    return context.engines.generic(rows.schema, scale).predict(rows.values)


def _background(context: Context, rows: Table, background: object) -> tuple[Table, np.ndarray]:
    """The background, under a schema that also has the categories of `rows`, and its weights."""
    if background is not None:
        given = read_rows(rows.schema, background, "background")
        return given, np.ones(len(given))
    data, counts = Table(rows.schema, context.data.values), context.weights > 0
    return data if counts.all() else data.take(counts), context.weights[counts]


def _is_enumerable(n_features: int, n_background: int) -> bool:
    return n_features <= _MOST_FEATURES and n_background << n_features <= _MOST_PREDICTIONS_PER_ROW


def _by_enumeration(
    engine: Engine, rows: np.ndarray, background: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values `(rows, features, outputs)`, and the background's mean prediction."""
    n_features = rows.shape[1]
    numbers = np.arange(2**n_features)  # a coalition's number has a bit for each of its features
    has = (numbers[:, None] >> np.arange(n_features)) & 1 == 1
    coalitions = [tuple(np.flatnonzero(members).tolist()) for members in has[1:]]
    by_size = np.array([1 / (n_features * comb(n_features - 1, k)) for k in range(n_features)])
    means = np.average(engine.predict(background), axis=0, weights=weights)

    values = np.empty((*rows.shape, len(means)))
    for block in engine.runner.each(row_blocks(len(rows), _POINTS_AT_ONCE // len(coalitions))):
        changes = [Change(fixed, rows[None, block][:, :, fixed]) for fixed in coalitions]
        averages = engine.average(background, weights, changes)
        worths = np.stack([np.broadcast_to(means, averages[0].shape), *averages])
        for feature in range(n_features):
            before = numbers[~has[:, feature]]
            added = worths[before + 2**feature] - worths[before]
            added[abs(added) < 1e-13 * abs(worths[before])] = 0  # only the means' rounding
            values[block, feature] = np.tensordot(by_size[has[before].sum(axis=1)], added, 1)
    return values, means


class Sample(NamedTuple):
    """Background rows, each with its own permutation. The first two axes are `(half, stratum)`."""

    positions: np.ndarray  # in the background
    weights: np.ndarray  # each half sums to 1, on average
    ranks: np.ndarray  # each feature's place in the order


@dataclass(frozen=True, eq=False)
class StratifiedSampler:
    """Cuts the background into strata of like predictions, and samples each stratum twice.

    The two halves are independent, so their differences show the sampling error.
    """

    background: np.ndarray
    shares: np.ndarray  # the background's weights, which sum to 1
    means: np.ndarray  # its mean prediction
    n_strata: int
    order: np.ndarray  # its rows as they lie along the strata
    chances: np.ndarray  # each one's share of the sample
    ends: np.ndarray  # the running sum of those, in `order`
    is_whole: bool  # no stratum has more than one row

    @classmethod
    def of(cls, background: np.ndarray, weights: np.ndarray, predictions: np.ndarray) -> Self:
        n_strata = max(_FEWEST_STRATA, _PREDICTIONS_PER_ROW // (4 * background.shape[1]))
        shares = weights / weights.sum()
        means = shares @ predictions
        # Importance sampling: rows with extreme predictions are drawn more often and weigh less, so
        # that a rare one neither is missed nor swings the estimate.
        distances = abs(predictions - means).sum(axis=1)
        chances = shares * (1 + distances / (shares @ distances or 1))
        chances /= chances.sum()
        is_whole = len(background) <= 2 * n_strata
        if is_whole:
            counts = np.maximum(1, np.round(chances * max(n_strata, len(background))))
            chances, n_strata = counts / counts.sum(), int(counts.sum())
        order = np.argsort(predictions[:, predictions.var(axis=0).argmax()], kind="stable")
        ends = np.cumsum(chances[order])
        return cls(background, shares, means, n_strata, order, chances, ends, is_whole)

    @property
    def n_orders(self) -> int:
        """Two permutations in each stratum, and the antithetic one of each."""
        return 4 * self.n_strata

    def draw(self, row: np.ndarray, random_state: int | None) -> Sample:
        """Rows are sampled apart, so that their errors average out, each by its own values."""
        seed = None if random_state is None else [random_state, zlib.crc32(row.tobytes())]
        rng = np.random.default_rng(seed)
        shape, n_features = (2, self.n_strata), self.background.shape[1]
        spots = (np.arange(self.n_strata) + rng.random(shape)) / self.n_strata
        positions = self.order[np.searchsorted(self.ends[:-1], spots)]
        weights = self.shares[positions] / self.chances[positions] / self.n_strata
        ranks = np.broadcast_to(np.arange(n_features, dtype=np.int32), (*shape, n_features))
        return Sample(positions, weights, rng.permuted(ranks, axis=-1))


def _by_permutation_sampling(
    engine: Engine, rows: np.ndarray, sampler: StratifiedSampler, random_state: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The values and their standard errors, each `(rows, features, outputs)`."""
    control = None if sampler.is_whole else ControlVariate.of(sampler)
    totals = engine.predict(rows) - sampler.means
    totals[abs(totals) < 1e-12 * abs(sampler.means)] = 0  # only the mean's rounding
    values, errors = np.empty((2, *rows.shape, len(sampler.means)))
    at_once = BLOCK_CELLS // (sampler.n_orders * values[0].size)
    for block in engine.runner.each(row_blocks(len(rows), at_once)):
        samples = [sampler.draw(row, random_state) for row in rows[block]]
        effects = _marginal_contributions(engine, rows[block], sampler.background, samples)
        for row, (sample, effect) in enumerate(zip(samples, effects, strict=True), block.start):
            values[row], errors[row] = _estimate(sample, effect, control, totals[row])
    return values, errors


@dataclass(frozen=True, eq=False)
class ControlVariate:
    """A feature's effect depends most on the value that it replaces, and the share of the whole
    background in each bin of that value is known. So that part need not be left to chance."""

    codes: np.ndarray  # (background, features)
    shares: np.ndarray  # (features, bins)

    @classmethod
    def of(cls, sampler: StratifiedSampler) -> Self:
        n_bins = min(_MOST_BINS, sampler.n_strata // _STRATA_PER_BIN)
        some = np.sort(sampler.background[:: len(sampler.background) // 1000 + 1], axis=0)
        edges = some[np.arange(1, n_bins + 1) * len(some) // n_bins - 1]
        codes = np.empty(sampler.background.shape, np.uint8)
        for feature, column in enumerate(sampler.background.T):
            codes[:, feature] = np.searchsorted(edges[:, feature], column)
        shares = [np.bincount(column, sampler.shares, n_bins + 1) for column in codes.T]
        return cls(codes, np.array(shares))

    def explain(self, sample: Sample, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean over the whole background of the part that bins explain, and what is left.

        Each half is explained by the other's bin means, which keeps the estimate unbiased.
        """
        cells = self.codes[sample.positions] + np.arange(0, self.shares.size, self.shares.shape[1])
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
    sample: Sample, effects: np.ndarray, control: ControlVariate | None, total: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One row's values and standard errors, from effects `(half, stratum, feature, output)`."""
    known, left = (0.0, effects) if control is None else control.explain(sample, effects)
    first, second = left * sample.weights[:, :, None, None]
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


def _marginal_contributions(
    engine: Engine, rows: np.ndarray, background: np.ndarray, samples: list[Sample]
) -> np.ndarray:
    """What each feature adds in each permutation: `(rows, half, stratum, features, outputs)`."""
    n_features = rows.shape[1]
    positions = np.stack([sample.positions for sample in samples])
    starts, ends = background[positions.ravel()], rows.repeat(positions[0].size, axis=0)
    ranks = np.stack([sample.ranks for sample in samples]).reshape(-1, n_features)
    at_once = min(BATCH_ROWS, BLOCK_CELLS // n_features) // (2 * n_features)
    work = partial(_antithetic_mean, engine, starts, ends, ranks)
    effects = np.concatenate(list(engine.runner.map(work, row_blocks(len(starts), at_once))))
    return effects.reshape(*positions.shape, n_features, -1)


def _antithetic_mean(
    engine: Engine, starts: np.ndarray, ends: np.ndarray, ranks: np.ndarray, block: slice
) -> np.ndarray:
    """The mean of a permutation and its reverse, which is exact for pairwise interactions."""
    n_features = ranks.shape[1]
    both = np.stack([ranks[block], n_features - 1 - ranks[block]], axis=1).reshape(-1, n_features)
    predictions = engine.walk(starts[block].repeat(2, axis=0), ends[block].repeat(2, axis=0), both)
    effects = np.take_along_axis(np.diff(predictions, axis=1), both[:, :, None], axis=1)
    return (effects[::2] + effects[1::2]) / 2
