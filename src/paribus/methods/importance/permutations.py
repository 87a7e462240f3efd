"""Scoring the shuffled rows, a few features at a time and in bounded memory, with intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from paribus._runtime.blocks import Runner, row_blocks
from paribus.engines.interface import Change, Engine
from paribus.evaluation.evaluation import ScoredRows, take_rows
from paribus.methods.importance.scorers import EngineScorer, FormulaScorer, ModelScorer
from paribus.stats.alike_rows import AlikeRows
from paribus.stats.donors import draws_in_cells, shuffle_in_batches, shuffles
from paribus.stats.inference import Design, margin

_BATCHES = 10
_SHUFFLES, _BATCHING, _CELLS, _DRAWS = range(4)


@dataclass(frozen=True, eq=False)
class Permutations:
    """Donors and batches are positions among the scored rows.

    A score without a formula gets its interval from batches of rows, which are scored on one
    more shuffle after the `n_repeats` that were asked for.
    """

    scored: ScoredRows
    sets: Sequence[tuple[int, ...]]
    n_repeats: int
    batches: list[np.ndarray]
    source: np.ndarray | AlikeRows  # the donors that every set shares, unless conditional
    seed: int

    @classmethod
    def draw(
        cls,
        scored: ScoredRows,
        sets: Sequence[tuple[int, ...]],
        *,
        n_repeats: int,
        conditional: bool,
        random_state: int | None,
        needs_batches: bool,
    ) -> "Permutations":
        seed = int(np.random.default_rng(random_state).integers(2**63))
        weights, batching = scored.truth.weights, _stream(seed, _BATCHING)
        batches = _batches(scored, batching) if needs_batches else []
        source: np.ndarray | AlikeRows
        if conditional:
            is_categorical = [feature.is_categorical for feature in scored.data.schema]
            source = AlikeRows.of(
                scored.data.values, scored.rows, is_categorical, _stream(seed, _CELLS)
            )
        else:
            source = shuffles(weights, n_repeats, _stream(seed, _SHUFFLES))
            if batches:
                source = np.vstack([source, shuffle_in_batches(batches, weights, batching)])
        return cls(scored, sets, n_repeats, batches, source, seed)

    @property
    def n_shuffles(self) -> int:
        return self.n_repeats + bool(self.batches)

    @property
    def is_conditional(self) -> bool:
        return isinstance(self.source, AlikeRows)

    def donors(self, features: tuple[int, ...]) -> np.ndarray:
        """`(n_shuffles, rows)`."""
        if not isinstance(self.source, AlikeRows):
            return self.source
        rng, weights = _stream(self.seed, _DRAWS, *features), self.scored.truth.weights
        return draws_in_cells(self.source.cells(features), weights, self.n_shuffles, rng)


def _stream(*key: int) -> np.random.Generator:
    return np.random.default_rng(key)


def _batches(scored: ScoredRows, rng: np.random.Generator) -> list[np.ndarray]:
    """As many as leave every class in each fold of each batch, which most scores need."""
    design, classes = scored.design, scored.truth.classes
    strata = scored.fold + (0 if classes is None else len(scored.engines) * classes)
    members = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata))
    fewest = min(design.take(rows).n_clusters for rows in members)
    n_batches = np.clip(min(fewest, design.n_clusters // 10), min(2, design.n_clusters), _BATCHES)
    batch = design.folds(int(n_batches), rng, strata)
    return [np.flatnonzero(batch == number) for number in range(n_batches)]


@dataclass(frozen=True, eq=False)
class Drops:
    baseline: float
    values: np.ndarray  # (sets, repeats)
    margins: np.ndarray  # (sets,): half the width of the interval


@dataclass(frozen=True, eq=False)
class Baseline:
    score: float
    detail: np.ndarray  # each row's influence, or else each batch's score


@dataclass(eq=False)
class PairedInfluence:
    """The variance of a mean over pairs of a changed row and its donor.

    A row's total takes in every pair that it is part of, in either role. The squares of the totals
    then count each pair's own square twice, so it is taken off once.
    """

    totals: np.ndarray
    squares: float = 0.0
    n_repeats: int = 0

    def add(self, influence: np.ndarray, donors: np.ndarray, weights: np.ndarray) -> None:
        """Take in some shuffles, `(repeats, rows)`. `influence` is overwritten."""
        influence -= np.einsum("sr,r->s", influence, weights)[:, None]
        influence *= weights
        self.totals += influence.sum(axis=0)
        self.totals += np.bincount(donors.ravel(), influence.ravel(), len(weights))
        self.squares += np.einsum("sr,sr->", influence, influence)
        self.n_repeats += len(influence)

    def variance(self, design: Design) -> float:
        totals = design.totals(self.totals)
        return _less(totals @ totals, self.squares) / self.n_repeats**2


@dataclass(eq=False)
class RunningDrops:
    """What is known so far of one score under the shuffles of one set of features."""

    values: list[float]
    paired: PairedInfluence | None = None
    in_batches: np.ndarray | None = None


def _baseline(permutations: Permutations, scorer: EngineScorer) -> Baseline:
    scored = permutations.scored
    if isinstance(scorer, FormulaScorer):
        scores, influence = scorer.formula(scored.truth, scored.predictions)
        return Baseline(scores[0], influence)
    scores = scorer.scores(scored.predictions[0], [np.arange(len(scored)), *permutations.batches])
    return Baseline(scores[0], scores[1:])


def _add_shuffles(
    permutations: Permutations,
    scorer: EngineScorer,
    baseline: Baseline,
    drops: RunningDrops,
    predictions: np.ndarray,
    donors: np.ndarray,
    n_asked: int,
) -> None:
    """Add some shuffles to the drops. One beyond the first `n_asked` is that of the batches."""
    truth, n_rows = permutations.scored.truth, len(permutations.scored)
    if not isinstance(scorer, FormulaScorer):
        for of_shuffle in predictions[:n_asked]:
            drops.values.append(baseline.score - scorer.scores(of_shuffle, [np.arange(n_rows)])[0])
        for of_shuffle in predictions[n_asked:]:
            drops.in_batches = baseline.detail - scorer.scores(of_shuffle, permutations.batches)
    elif n_asked:
        scores, influence = scorer.formula(truth, predictions[:n_asked])
        influence -= baseline.detail
        drops.values.extend(baseline.score - scores)
        drops.paired = drops.paired or PairedInfluence(np.zeros(n_rows))
        drops.paired.add(influence, donors[:n_asked], truth.weights)


def _with_margin(permutations: Permutations, drops: RunningDrops) -> tuple[list[float], float]:
    """The values, and half the width of the interval round their mean."""
    if drops.paired is not None:
        design = permutations.scored.design
        return drops.values, margin(drops.paired.variance(design), design.n_effective)
    assert drops.in_batches is not None
    # The batches carry the noise of one shuffle, most of which the mean of many does not.
    n_batches = len(drops.in_batches)
    variance = _less(drops.in_batches.var(ddof=1) / n_batches, float(np.var(drops.values)))
    # Conditional donors come from any batch, so their part goes unseen. It at most doubles it.
    return drops.values, margin(variance * (1 + permutations.is_conditional), n_batches)


def _less(variance: float, counted_in_excess: float) -> float:
    """Both are estimates, so the difference is not trusted below half."""
    return float(max(variance - counted_in_excess, variance / 2))


def _gathered(baseline: Baseline, finished: Sequence[tuple[list[float], float]]) -> Drops:
    values, margins = zip(*finished, strict=True)
    return Drops(baseline.score, np.array(values), np.array(margins))


HELD_CELLS = 40_000_000  # predictions held at once: a rank needs those of all the rows
SCORED_CELLS = 50_000  # predictions scored at once, which stay in the processor's cache
TASK_CELLS = 200_000  # predictions handed to a worker at once


@dataclass(frozen=True, eq=False)
class _Shuffled:
    """One set of features under some of its shuffles."""

    start: int  # the number of the first shuffle
    donors: np.ndarray  # (shuffles, rows)
    predictions: np.ndarray  # (shuffles, outputs, rows)
    running: list[RunningDrops]  # one per scorer


def drops_by_engine(
    runner: Runner, permutations: Permutations, scorers: Mapping[str, EngineScorer]
) -> dict[str, Drops]:
    baselines = [_baseline(permutations, scorer) for scorer in scorers.values()]
    score = partial(_score_all, permutations, list(zip(scorers.values(), baselines, strict=True)))
    per_shuffle = permutations.scored.predictions.size
    held = HELD_CELLS // (2 if permutations.is_conditional else 1) // per_shuffle
    finished = []
    for block in runner.each(row_blocks(len(permutations.sets), held // permutations.n_shuffles)):
        sets = permutations.sets[block]
        donors = list(
            (runner.map if permutations.is_conditional else map)(permutations.donors, sets)
        )
        running: list[list[RunningDrops]] = [[] for _ in sets]
        for some in row_blocks(permutations.n_shuffles, held):
            chosen = [of_set[some] for of_set in donors]
            work = zip(chosen, _predict(permutations, sets, chosen), running, strict=True)
            items = [_Shuffled(some.start, *parts) for parts in work]
            tasks = row_blocks(len(items), TASK_CELLS // items[0].predictions.size)
            running = list(chain.from_iterable(runner.map(score, [items[t] for t in tasks])))
            del work, items  # or two rounds of predictions would be held at once
        finished += [[_with_margin(permutations, drops) for drops in of_set] for of_set in running]
    return {
        name: _gathered(baseline, [of_set[position] for of_set in finished])
        for position, (name, baseline) in enumerate(zip(scorers, baselines, strict=True))
    }


def drops_by_model(runner: Runner, permutations: Permutations, scorer: ModelScorer) -> Drops:
    unchanged = partial(_changed_rows, permutations, (), np.arange(len(permutations.scored)))
    scores = scorer.scores(unchanged, [np.arange(len(permutations.scored)), *permutations.batches])
    baseline = Baseline(scores[0], scores[1:])
    work = partial(_score_model, permutations, scorer, baseline)
    return _gathered(baseline, list(runner.map(work, permutations.sets)))


def _predict(
    permutations: Permutations, sets: Sequence[tuple[int, ...]], donors: Sequence[np.ndarray]
) -> np.ndarray:
    """`(sets, shuffles, outputs, rows)`. The engine gets all the sets together."""
    scored, n_shuffles = permutations.scored, len(donors[0])
    predictions = np.empty((len(scored), len(sets) * n_shuffles, scored.predictions.shape[1]))
    for span, engine in scored.spans:
        start, n_rows = span.start, span.stop - span.start
        at_once = min(len(sets), engine.changes_at_once(n_rows, len(sets), len(sets) * n_shuffles))
        blocks = row_blocks(n_rows, engine.block_rows(at_once, at_once * n_shuffles))
        slabs = [slice(start + block.start, start + block.stop) for block in blocks]
        work = partial(_predict_slab, engine, permutations, sets, donors)
        for slab, answer in zip(slabs, engine.runner.map(work, slabs), strict=True):
            predictions[slab] = answer
    return np.moveaxis(predictions.reshape(len(scored), len(sets), n_shuffles, -1), 0, -1)


def _predict_slab(
    engine: Engine,
    permutations: Permutations,
    sets: Sequence[tuple[int, ...]],
    donors: Sequence[np.ndarray],
    slab: slice,
) -> np.ndarray:
    rows = take_rows(permutations.scored.data.values, permutations.scored.rows[slab])
    return engine.vary_joined(rows, list(_changes(permutations, sets, donors, slab)))


def _changes(
    permutations: Permutations,
    sets: Sequence[tuple[int, ...]],
    donors: Sequence[np.ndarray],
    slab: slice,
) -> Iterator[Change]:
    givers = None
    for features, of_set in zip(sets, donors, strict=True):
        if givers is None or permutations.is_conditional:
            givers = permutations.scored.rows.take(of_set[:, slab].T)
        columns = [permutations.scored.data.values[:, feature].take(givers) for feature in features]
        yield Change(features, np.dstack(columns) if len(columns) > 1 else columns[0][:, :, None])


def _score_all(
    permutations: Permutations,
    scorers: Sequence[tuple[EngineScorer, Baseline]],
    items: Sequence[_Shuffled],
) -> list[list[RunningDrops]]:
    running = [item.running or [RunningDrops([]) for _ in scorers] for item in items]
    for item, of_set in zip(items, running, strict=True):
        for block in row_blocks(len(item.donors), SCORED_CELLS // item.predictions[0].size):
            predictions = np.ascontiguousarray(item.predictions[block])
            n_asked = min(len(predictions), permutations.n_repeats - item.start - block.start)
            for (scorer, baseline), drops in zip(scorers, of_set, strict=True):
                _add_shuffles(
                    permutations, scorer, baseline, drops, predictions, item.donors[block], n_asked
                )
    return running


def _score_model(
    permutations: Permutations, scorer: ModelScorer, baseline: Baseline, features: tuple[int, ...]
) -> tuple[list[float], float]:
    *asked, last = (
        partial(_changed_rows, permutations, features, donors)
        for donors in permutations.donors(features)
    )
    whole = [np.arange(len(permutations.scored))]
    values = [baseline.score - scorer.scores(values_of, whole)[0] for values_of in asked]
    in_batches = baseline.detail - scorer.scores(last, permutations.batches)
    return _with_margin(permutations, RunningDrops(values, in_batches=in_batches))


def _changed_rows(
    permutations: Permutations, features: tuple[int, ...], donors: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    values, rows = permutations.scored.data.values, permutations.scored.rows
    changed = values.T.take(rows[positions], axis=1).T
    for feature in features:
        changed[:, feature] = values[rows[donors[positions]], feature]
    return changed
