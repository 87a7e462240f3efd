"""Scoring the predictions for shuffled rows, and from that the falls and their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.methods.importance.scorers import EngineScorer, FormulaScorer
from paribus.methods.importance.shuffling import Shuffling
from paribus.stats.scores.intervals import (
    PairedInfluence,
    batch_variance,
    effective_rows,
    margin,
)


@dataclass(frozen=True, eq=False)
class Falls:
    baseline: float
    falls: np.ndarray  # (sets, repeats)
    margins: np.ndarray  # (sets,): half the width of the interval


@dataclass(frozen=True, eq=False)
class Baseline:
    score: float
    detail: np.ndarray  # each row's influence, or else each batch's score


@dataclass(eq=False)
class Tally:
    """What is known so far of one score under the shuffles of one set of features."""

    falls: list[float]
    paired: PairedInfluence | None = None
    batch_falls: np.ndarray | None = None


def engine_baseline(shuffling: Shuffling, scorer: EngineScorer) -> Baseline:
    held_out = shuffling.held_out
    if isinstance(scorer, FormulaScorer):
        scores, influence = scorer.formula(held_out.truth, held_out.predictions)
        return Baseline(scores[0], influence)
    scores = scorer.scores(held_out.predictions[0], [np.arange(len(held_out)), *shuffling.batches])
    return Baseline(scores[0], scores[1:])


def add_shuffles(
    shuffling: Shuffling,
    scorer: EngineScorer,
    baseline: Baseline,
    tally: Tally,
    predictions: np.ndarray,
    donors: np.ndarray,
    n_asked: int,
) -> None:
    """Add some shuffles to the tally. One beyond the first `n_asked` is that of the batches."""
    truth, n_rows = shuffling.held_out.truth, len(shuffling.held_out)
    if not isinstance(scorer, FormulaScorer):
        for of_shuffle in predictions[:n_asked]:
            tally.falls.append(baseline.score - scorer.scores(of_shuffle, [np.arange(n_rows)])[0])
        for of_shuffle in predictions[n_asked:]:
            tally.batch_falls = baseline.detail - scorer.scores(of_shuffle, shuffling.batches)
    elif n_asked:
        scores, influence = scorer.formula(truth, predictions[:n_asked])
        influence -= baseline.detail
        tally.falls.extend(baseline.score - scores)
        tally.paired = tally.paired or PairedInfluence(np.zeros(n_rows))
        tally.paired.add(influence, donors[:n_asked], truth.weights)


def falls_and_margin(shuffling: Shuffling, tally: Tally) -> tuple[list[float], float]:
    """The falls, and half the width of the interval round their mean."""
    if tally.paired is not None:
        n_rows = effective_rows(shuffling.held_out.truth.weights)
        return tally.falls, float(margin(tally.paired.variance(), n_rows))
    assert tally.batch_falls is not None
    variance = batch_variance(tally.batch_falls, np.array(tally.falls))
    # Conditional donors come from any batch, so their part goes unseen. It at most doubles it.
    variance *= 2 if shuffling.is_conditional else 1
    return tally.falls, float(margin(variance, len(tally.batch_falls)))


def gathered(baseline: Baseline, finished: Sequence[tuple[list[float], float]]) -> Falls:
    falls, margins = zip(*finished, strict=True)
    return Falls(baseline.score, np.array(falls), np.array(margins))
