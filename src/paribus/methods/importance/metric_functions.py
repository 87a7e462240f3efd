"""A scorer from `metric(y, prediction)`: what it can be given, and whether higher is better."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from paribus.errors import InputError
from paribus.evaluation.held_out import HeldOut
from paribus.methods.importance.scorers import ModelScorer, PredictionScorer, Scorer, UserFunction
from paribus.stats.scores.truth import Truth


def metric_scorer(held_out: HeldOut, function: UserFunction, classes: np.ndarray) -> Scorer:
    """The function gets probabilities if it accepts them, and else decisions."""
    truth = held_out.truth
    is_single = len(truth.values) == 1
    numbers = truth.values[0] if is_single or truth.classes is None else truth.classes
    try:
        return _signed(PredictionScorer(function, numbers, partial(_as_predicted, truth)), truth)
    except InputError:
        if truth.classes is not None:
            codes = np.arange(truth.n_classes)
            for labels in (1 * (codes == truth.target) if is_single else codes, classes):
                with suppress(InputError):
                    return _of_decisions(held_out, function, classes, labels)
        raise


def _of_decisions(
    held_out: HeldOut, function: UserFunction, classes: np.ndarray, labels: np.ndarray
) -> Scorer:
    """`labels` is how each of the model's `classes` is shown to the function."""
    truth = held_out.truth
    outcomes = labels[truth.classes]
    scorer = _signed(PredictionScorer(function, outcomes, partial(_decided, truth, labels)), truth)
    if held_out.own_decisions is None:
        return scorer
    of_model = partial(_score_own_decisions, function.function, classes, labels)
    return ModelScorer(replace(function, function=of_model), outcomes, held_out, scorer.sign)


def _signed(scorer: PredictionScorer, truth: Truth) -> PredictionScorer:
    """With a minus sign if it gives right predictions less than it gives wrong ones."""
    # Neither 0 nor 1, which a function of decisions would accept.
    right = truth.values if truth.classes is None else 0.9 * truth.values + 0.1 / truth.n_classes
    rows = np.arange(len(truth.weights))
    wrong = right[:, np.random.default_rng(0).permutation(len(rows))]
    good, bad = (scorer.scores(predictions, [rows])[0] for predictions in (right, wrong))
    return replace(scorer, sign=-1.0 if good < bad else 1.0)


def _as_predicted(truth: Truth, predictions: np.ndarray) -> np.ndarray:
    clean = truth.without_rounding_error(predictions)
    return clean[0] if len(clean) == 1 else clean.T


def _decided(truth: Truth, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return labels[truth.decisions(predictions[None])[0]]


def _score_own_decisions(
    metric: Callable[..., Any],
    classes: np.ndarray,
    labels: np.ndarray,
    fitted: Any,
    rows: Any,
    outcomes: np.ndarray,
    **weighting: np.ndarray,
) -> Any:
    decisions = (np.reshape(fitted.predict(rows), (-1, 1)) == classes).argmax(axis=1)
    return metric(outcomes, labels[decisions], **weighting)
