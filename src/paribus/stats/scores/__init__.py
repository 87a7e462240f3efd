"""The common scores, under scikit-learn's names, with each row's influence on them.

As in scikit-learn, higher is better, so an error has a minus sign. Those of `CHECKS` are instead
best at one value.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from paribus.stats.scores import calibration, decisions, losses, ranking
from paribus.stats.scores.concordance import concordance
from paribus.stats.scores.truth import Formula, Truth


@dataclass(frozen=True)
class Score:
    words: str
    formula: Formula
    reads: Literal["numbers", "levels", "probabilities", "ranks", "decisions"]
    # A share lies between 0 and 1, and a ratio above 0. An error is taken off the best value.
    kind: Literal["error", "share", "ratio", "any"] = "error"
    best: float = 0.0
    needs_target: bool = False  # it is about one class
    needs_variety: bool = False  # it is undefined if all the rows have one outcome

    def is_defined(self, truth: Truth) -> bool:
        if self.reads != "levels" and (self.reads == "numbers") != (truth.classes is None):
            return False
        if self.needs_target and truth.classes is not None and truth.target is None:
            return False
        values = truth.values[[truth.target_output]] if self.needs_target else truth.values
        return not self.needs_variety or bool(np.ptp(values, axis=1).any())


def _ranking(words: str, formula: Formula, needs_target: bool = False) -> Score:
    return Score(words, formula, "ranks", "share", 1, needs_target, needs_variety=True)


def _deciding(words: str, formula: decisions.OfShares) -> Score:
    return Score(words, partial(decisions.of_decisions, formula), "decisions", "share", 1)


def _per_class(name: str, words: str, formula: decisions.OfShares) -> dict[str, Score]:
    of_target = partial(decisions.of_target_class, formula)
    return {
        name: Score(words, of_target, "decisions", "share", 1, needs_target=True),
        f"{name}_macro": _deciding(f"macro {words}", partial(decisions.macro, formula)),
        f"{name}_weighted": _deciding(f"weighted {words}", partial(decisions.by_size, formula)),
    }


CHECKS = ("coverage", "observed_over_expected", "calibration_slope")
SCORES: dict[str, Score] = {
    "r2": Score("R²", losses.r2, "numbers", best=1, needs_variety=True),
    "explained_variance": Score(
        "explained variance", losses.explained_variance, "numbers", best=1, needs_variety=True
    ),
    "neg_mean_squared_error": Score("mean squared error", losses.squared_error, "numbers"),
    "neg_root_mean_squared_error": Score(
        "root-mean-square error", losses.root_squared_error, "numbers"
    ),
    "neg_mean_absolute_error": Score("mean absolute error", losses.absolute_error, "numbers"),
    "neg_median_absolute_error": Score("median absolute error", losses.median_error, "numbers"),
    "neg_mean_absolute_percentage_error": Score(
        "mean relative error", losses.relative_error, "numbers"
    ),
    "neg_mean_pinball_loss": Score("pinball loss", losses.pinball_loss, "numbers"),
    "coverage": Score("coverage", losses.coverage, "numbers", "share"),
    **{
        f"neg_mean_{family.lower()}_deviance": Score(
            f"{family} deviance", partial(losses.deviance, power), "numbers"
        )
        for family, power in (("Poisson", 1), ("Tweedie", 1.5), ("gamma", 2))
    },
    "rank_correlation": Score(
        "rank correlation", ranking.rank_correlation, "numbers", "any", needs_variety=True
    ),
    "concordance": Score("concordance", concordance, "numbers", "share", 1, needs_variety=True),
    "observed_over_expected": Score(
        "observed over expected",
        losses.observed_over_expected,
        "levels",
        "ratio",
        needs_target=True,
    ),
    "calibration_slope": Score(
        "calibration slope", calibration.calibration_slope, "levels", "any", needs_variety=True
    ),
    "neg_log_loss": Score("log loss", losses.log_loss, "probabilities"),
    "neg_brier_score": Score("Brier score", losses.squared_error, "probabilities"),
    "roc_auc": _ranking("AUC", partial(ranking.of_target, ranking.roc_area), needs_target=True),
    "gini": Score("Gini", partial(ranking.of_target, ranking.gini), "ranks", "any", 1, True, True),
    "ks": _ranking("KS", partial(ranking.of_target, ranking.kolmogorov_smirnov), needs_target=True),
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
