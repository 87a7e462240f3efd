"""Predicting for the shuffled rows, a few features at a time, in bounded memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from paribus._runtime.blocks import Runner, row_blocks
from paribus.engines.interface import Change, Engine
from paribus.evaluation.held_out import take_rows
from paribus.methods.importance.scorers import EngineScorer, ModelScorer
from paribus.methods.importance.shuffling import Shuffling
from paribus.methods.importance.tallies import (
    Baseline,
    Falls,
    Tally,
    add_shuffles,
    engine_baseline,
    falls_and_margin,
    gathered,
)

HELD_CELLS = 40_000_000  # predictions held at once: a rank needs those of all the rows
SCORED_CELLS = 50_000  # predictions scored at once, which stay in the processor's cache
TASK_CELLS = 200_000  # predictions handed to a worker at once


@dataclass(frozen=True, eq=False)
class _Shuffled:
    """One set of features under some of its shuffles."""

    start: int  # the number of the first shuffle
    donors: np.ndarray  # (shuffles, rows)
    predictions: np.ndarray  # (shuffles, outputs, rows)
    tallies: list[Tally]  # one per scorer


def falls_by_engine(
    runner: Runner, shuffling: Shuffling, scorers: Mapping[str, EngineScorer]
) -> dict[str, Falls]:
    baselines = [engine_baseline(shuffling, scorer) for scorer in scorers.values()]
    score = partial(_score_all, shuffling, list(zip(scorers.values(), baselines, strict=True)))
    per_shuffle = shuffling.held_out.predictions.size
    held = HELD_CELLS // (2 if shuffling.is_conditional else 1) // per_shuffle
    finished = []
    for block in runner.each(row_blocks(len(shuffling.sets), held // shuffling.n_shuffles)):
        sets = shuffling.sets[block]
        donors = list((runner.map if shuffling.is_conditional else map)(shuffling.donors, sets))
        tallies: list[list[Tally]] = [[] for _ in sets]
        for shuffles in row_blocks(shuffling.n_shuffles, held):
            chosen = [of_set[shuffles] for of_set in donors]
            work = zip(chosen, _predict(shuffling, sets, chosen), tallies, strict=True)
            items = [_Shuffled(shuffles.start, *parts) for parts in work]
            tasks = row_blocks(len(items), TASK_CELLS // items[0].predictions.size)
            tallies = list(chain.from_iterable(runner.map(score, [items[t] for t in tasks])))
            del work, items  # or two rounds of predictions would be held at once
        finished += [[falls_and_margin(shuffling, tally) for tally in of_set] for of_set in tallies]
    return {
        name: gathered(baseline, [of_set[position] for of_set in finished])
        for position, (name, baseline) in enumerate(zip(scorers, baselines, strict=True))
    }


def falls_by_model(runner: Runner, shuffling: Shuffling, scorer: ModelScorer) -> Falls:
    unchanged = partial(_changed_rows, shuffling, (), np.arange(len(shuffling.held_out)))
    scores = scorer.scores(unchanged, [np.arange(len(shuffling.held_out)), *shuffling.batches])
    baseline = Baseline(scores[0], scores[1:])
    work = partial(_score_model, shuffling, scorer, baseline)
    return gathered(baseline, list(runner.map(work, shuffling.sets)))


def _predict(
    shuffling: Shuffling, sets: Sequence[tuple[int, ...]], donors: Sequence[np.ndarray]
) -> np.ndarray:
    """`(sets, shuffles, outputs, rows)`. The engine gets all the sets together."""
    held_out, n_shuffles = shuffling.held_out, len(donors[0])
    predictions = np.empty((len(held_out), len(sets) * n_shuffles, held_out.predictions.shape[1]))
    for part in held_out.parts:
        engine, start, n_rows = part.engine, part.span.start, part.span.stop - part.span.start
        at_once = min(len(sets), engine.changes_at_once(n_rows, len(sets), len(sets) * n_shuffles))
        blocks = row_blocks(n_rows, engine.block_rows(at_once, at_once * n_shuffles))
        slabs = [slice(start + block.start, start + block.stop) for block in blocks]
        work = partial(_predict_slab, engine, shuffling, sets, donors)
        for slab, answer in zip(slabs, engine.runner.map(work, slabs), strict=True):
            predictions[slab] = answer
    return np.moveaxis(predictions.reshape(len(held_out), len(sets), n_shuffles, -1), 0, -1)


def _predict_slab(
    engine: Engine,
    shuffling: Shuffling,
    sets: Sequence[tuple[int, ...]],
    donors: Sequence[np.ndarray],
    slab: slice,
) -> np.ndarray:
    rows = take_rows(shuffling.data.values, shuffling.held_out.rows[slab])
    return engine.vary_joined(rows, list(_changes(shuffling, sets, donors, slab)))


def _changes(
    shuffling: Shuffling, sets: Sequence[tuple[int, ...]], donors: Sequence[np.ndarray], slab: slice
) -> Iterator[Change]:
    givers = None
    for features, of_set in zip(sets, donors, strict=True):
        if givers is None or shuffling.is_conditional:
            givers = shuffling.held_out.rows.take(of_set[:, slab].T)
        columns = [shuffling.data.values[:, feature].take(givers) for feature in features]
        yield Change(features, np.dstack(columns) if len(columns) > 1 else columns[0][:, :, None])


def _score_all(
    shuffling: Shuffling,
    scorers: Sequence[tuple[EngineScorer, Baseline]],
    items: Sequence[_Shuffled],
) -> list[list[Tally]]:
    tallies = [item.tallies or [Tally([]) for _ in scorers] for item in items]
    for item, of_set in zip(items, tallies, strict=True):
        for block in row_blocks(len(item.donors), SCORED_CELLS // item.predictions[0].size):
            predictions = np.ascontiguousarray(item.predictions[block])
            n_asked = min(len(predictions), shuffling.n_repeats - item.start - block.start)
            for (scorer, baseline), tally in zip(scorers, of_set, strict=True):
                add_shuffles(
                    shuffling, scorer, baseline, tally, predictions, item.donors[block], n_asked
                )
    return tallies


def _score_model(
    shuffling: Shuffling, scorer: ModelScorer, baseline: Baseline, features: tuple[int, ...]
) -> tuple[list[float], float]:
    *asked, last = (
        partial(_changed_rows, shuffling, features, donors) for donors in shuffling.donors(features)
    )
    whole = [np.arange(len(shuffling.held_out))]
    falls = [baseline.score - scorer.scores(values_of, whole)[0] for values_of in asked]
    batch_falls = baseline.detail - scorer.scores(last, shuffling.batches)
    return falls_and_margin(shuffling, Tally(falls, batch_falls=batch_falls))


def _changed_rows(
    shuffling: Shuffling, features: tuple[int, ...], donors: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    values, rows = shuffling.data.values, shuffling.held_out.rows
    changed = values.T.take(rows[positions], axis=1).T
    for feature in features:
        changed[:, feature] = values[rows[donors[positions]], feature]
    return changed
