"""Which scores suit what a model predicts, and each of them with its rows' influences."""

import numpy as np

from paribus.evaluation.evaluation import Evaluation
from paribus.models.model import Model
from paribus.stats.inference import Interval
from paribus.stats.scores import SCORES
from paribus.stats.scores.intervals import score_interval

_OF_NUMBERS = (
    "r2", "neg_root_mean_squared_error", "neg_mean_squared_error", "neg_mean_absolute_error",
    "neg_median_absolute_error",
)  # fmt: skip
_OF_ONE_CLASS = (
    "roc_auc", "accuracy", "balanced_accuracy", "precision", "recall", "f1", "average_precision",
    "neg_log_loss", "neg_brier_score", "gini", "ks", "observed_over_expected", "calibration_slope",
)  # fmt: skip
_OF_MANY_CLASSES = (
    "roc_auc_ovr", "accuracy", "balanced_accuracy", "precision_macro", "recall_macro", "f1_macro",
    "neg_log_loss", "neg_brier_score", "calibration_slope",
)  # fmt: skip


def usual_scores(evaluation: Evaluation) -> list[str]:
    """The most telling first. These rows may still leave some undefined."""
    model, truth = evaluation.model, evaluation.scored.truth
    if evaluation.quantile is not None:
        return ["coverage", "neg_mean_pinball_loss"]
    if not model.is_classifier:
        return [ranking_score(model)] if model.predicts == "score" else _of_a_mean(evaluation)
    can_read = {
        "ranks": evaluation.has_probabilities or model.predicts == "score",
        "decisions": evaluation.can_decide,
    }
    names = _OF_MANY_CLASSES if truth.target is None else _OF_ONE_CLASS
    return [n for n in names if can_read.get(SCORES[n].reads, evaluation.has_probabilities)]


def ranking_score(*models: Model) -> str:
    """For a score of a number. A correlation knows neither of censoring nor which way is right."""
    is_risk = any(model.is_reversed or model.has_censoring for model in models)
    return "concordance" if is_risk else "rank_correlation"


def _of_a_mean(evaluation: Evaluation) -> list[str]:
    """A model that is known to be one of counts or amounts leads with its deviance."""
    model, y = evaluation.model, evaluation.scored.truth.values
    if y.min() < 0 or not evaluation.scored.predictions.mean() > 0:
        return [*_OF_NUMBERS, "calibration_slope"]
    is_rate = evaluation.context.exposure is not None
    deviance = f"neg_mean_{model.family or 'poisson'}_deviance"
    of_amounts = [deviance] * has_deviance(evaluation, deviance) + ["observed_over_expected"]
    if model.family or is_rate:
        return [*of_amounts, *_OF_NUMBERS, "calibration_slope"]
    return [*_OF_NUMBERS, *of_amounts[0 if y.min() == 0 else -1 :], "calibration_slope"]


def has_deviance(evaluation: Evaluation, name: str) -> bool:
    least = evaluation.scored.truth.values.min()
    is_allowed = least > 0 if "gamma" in name else least >= 0
    return bool(is_allowed and evaluation.scored.predictions.min() > 0)


def predictions_for(evaluation: Evaluation, name: str) -> np.ndarray:
    """As the score's formula takes them. A model's own decisions stand as certainties."""
    scored = evaluation.scored
    if SCORES[name].reads != "decisions" or not evaluation.has_own_decisions:
        return scored.predictions
    picked = np.array(scored.engines[0].model.picked)
    return 1.0 * (picked[:, None] == evaluation.decisions[scored.rows])[None]


def scores_with_intervals(evaluation: Evaluation) -> dict[str, Interval]:
    truth, design = evaluation.scored.truth, evaluation.scored.design
    found: dict[str, Interval | None] = {}
    for name in usual_scores(evaluation):
        if name == "gini" and (area := found.get("roc_auc")):
            found[name] = Interval(*(2 * end - 1 for end in area))
        elif SCORES[name].is_defined(truth):
            found[name] = score_interval(name, truth, predictions_for(evaluation, name), design)
    return {name: interval for name, interval in found.items() if interval}
