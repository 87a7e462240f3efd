"""The common scores, under scikit-learn's names, with each row's influence on them.

As in scikit-learn, higher is always better, so an error has a minus sign.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from paribus.stats import decision_scores as decisions
from paribus.stats import ranking_scores as ranking
from paribus.stats.truth import ROUNDING, Formula, Scored, Truth


@dataclass(frozen=True)
class Score:
    words: str
    formula: Formula
    reads: Literal["numbers", "probabilities", "decisions"]
    # A share lies between 0 and 1. Any other score is its best value less a positive error.
    is_share: bool = False
    best: float = 0.0
    needs_target: bool = False  # it is about one class
    needs_variety: bool = False  # it is undefined if all the rows have one outcome

    def is_defined(self, truth: Truth) -> bool:
        if (self.reads == "numbers") != (truth.classes is None):
            return False
        if self.needs_target and truth.target is None:
            return False
        values = truth.values[[truth.target_output]] if self.needs_target else truth.values
        return not self.needs_variety or bool(np.ptp(values, axis=1).any())


def _mean(terms: np.ndarray, truth: Truth) -> Scored:
    return np.einsum("sr,r->s", terms, truth.weights), terms


def _squared_error(truth: Truth, predictions: np.ndarray) -> Scored:
    """Summed over the outputs, which makes it the Brier score of a classifier."""
    residuals = predictions - truth.values
    return _mean(-np.einsum("sor,sor->sr", residuals, residuals), truth)


def _root_squared_error(truth: Truth, predictions: np.ndarray) -> Scored:
    scores, influence = _squared_error(truth, predictions)
    roots = np.sqrt(-scores)
    return -roots, influence / np.where(roots > 0, 2 * roots, 1)[:, None]


def _r2(truth: Truth, predictions: np.ndarray) -> Scored:
    spread = (truth.values[0] - truth.values[0] @ truth.weights) ** 2
    variance = spread @ truth.weights
    scores, influence = _squared_error(truth, predictions)
    influence -= (scores / variance)[:, None] * spread
    return 1 + scores / variance, influence / variance


def _explained_variance(truth: Truth, predictions: np.ndarray) -> Scored:
    bias = (truth.values - predictions) @ truth.weights
    return _r2(truth, predictions + bias[:, :, None])


def _absolute_error(truth: Truth, predictions: np.ndarray) -> Scored:
    return _mean(-np.abs(predictions[:, 0] - truth.values), truth)


def _relative_error(truth: Truth, predictions: np.ndarray) -> Scored:
    sizes = np.maximum(np.abs(truth.values), np.finfo(float).eps)
    return _mean(-np.abs(predictions[:, 0] - truth.values) / sizes, truth)


def _median_error(truth: Truth, predictions: np.ndarray) -> Scored:
    """The influence needs the errors' density at the median, taken from two quantiles near it."""
    errors = np.abs(predictions[:, 0] - truth.values)
    reach = min(0.49, float(np.sqrt(truth.weights @ truth.weights)))
    shares = 0.5 + np.array([-reach, -ROUNDING, ROUNDING, reach])
    low, below, above, high = np.quantile(
        errors, shares, axis=1, weights=truth.weights, method="inverted_cdf"
    )
    medians = (below + above) / 2
    return -medians, np.sign(medians[:, None] - errors) * ((high - low) / (4 * reach))[:, None]


def _log_loss(truth: Truth, predictions: np.ndarray) -> Scored:
    likelihood = np.einsum("sor,or->sr", predictions, truth.values)
    if len(truth.values) == 1:
        likelihood += (1 - predictions[:, 0]) * (1 - truth.values)
    smallest = np.finfo(float).eps
    likelihood[likelihood < (smallest if truth.is_saturated else ROUNDING)] = smallest
    return _mean(np.log(np.minimum(likelihood, 1)), truth)


def _ranking(words: str, formula: Formula, needs_target: bool = False) -> Score:
    return Score(words, formula, "probabilities", True, 1, needs_target, needs_variety=True)


def _deciding(words: str, formula: decisions.OfShares) -> Score:
    return Score(words, partial(decisions.of_decisions, formula), "decisions", True, 1)


def _per_class(name: str, words: str, formula: decisions.OfShares) -> dict[str, Score]:
    of_target = partial(decisions.of_target_class, formula)
    return {
        name: Score(words, of_target, "decisions", True, 1, needs_target=True),
        f"{name}_macro": _deciding(f"macro {words}", partial(decisions.macro, formula)),
        f"{name}_weighted": _deciding(f"weighted {words}", partial(decisions.by_size, formula)),
    }


SCORES: dict[str, Score] = {
    "r2": Score("R²", _r2, "numbers", best=1, needs_variety=True),
    "explained_variance": Score(
        "explained variance", _explained_variance, "numbers", best=1, needs_variety=True
    ),
    "neg_mean_squared_error": Score("mean squared error", _squared_error, "numbers"),
    "neg_root_mean_squared_error": Score("root-mean-square error", _root_squared_error, "numbers"),
    "neg_mean_absolute_error": Score("mean absolute error", _absolute_error, "numbers"),
    "neg_median_absolute_error": Score("median absolute error", _median_error, "numbers"),
    "neg_mean_absolute_percentage_error": Score("mean relative error", _relative_error, "numbers"),
    "neg_log_loss": Score("log loss", _log_loss, "probabilities"),
    "neg_brier_score": Score("Brier score", _squared_error, "probabilities"),
    "roc_auc": _ranking("AUC", partial(ranking.of_target, ranking.roc_area), needs_target=True),
    "roc_auc_ovr": _ranking("AUC", partial(ranking.of_each_class, ranking.roc_area)),
    "roc_auc_ovr_weighted": _ranking(
        "weighted AUC", partial(ranking.of_each_class, ranking.roc_area, by_size=True)
    ),
    "average_precision": _ranking(
        "average precision", partial(ranking.of_target, ranking.average_precision), True
    ),
    "accuracy": _deciding("accuracy", decisions.accuracy),
    "balanced_accuracy": _deciding("balanced accuracy", decisions.balanced_accuracy),
    "matthews_corrcoef": Score(
        "Matthews correlation",
        partial(decisions.of_decisions, decisions.matthews),
        "decisions",
        best=1,
    ),
    **_per_class("precision", "precision", decisions.precision),
    **_per_class("recall", "recall", decisions.recall),
    **_per_class("f1", "F1", decisions.f1),
    **_per_class("jaccard", "Jaccard index", decisions.jaccard),
}


def in_words(name: str) -> str:
    """A score's name in a sentence, where an error goes without its minus sign."""
    return SCORES[name].words if name in SCORES else name.removeprefix("neg_")


def is_error(name: str) -> bool:
    return name.startswith("neg_")
