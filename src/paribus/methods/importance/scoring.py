"""From the `scoring` argument to scorers: for each, the fastest that gives scikit-learn's value."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.errors import InputError
from paribus.evaluation.held_out import HeldOut
from paribus.methods.importance.metric_functions import metric_scorer
from paribus.methods.importance.scorers import (
    FormulaScorer,
    ModelScorer,
    PredictionScorer,
    Scorer,
    UserFunction,
)
from paribus.result import distinct_labels
from paribus.stats.scores import SCORES, Score, is_error
from paribus.stats.scores.truth import Truth


def named_scorings(context: Context, scoring: Any) -> dict[str, Any]:
    """Each name or function that was asked for, under its name in the table."""
    if scoring is None:
        scoring = _default(context)
    if isinstance(scoring, Mapping):
        named = {str(name): item for name, item in scoring.items()}
    else:
        items = sorted(scoring, key=_name) if isinstance(scoring, set) else scoring
        items = items if isinstance(items, list | tuple) else [items]
        named = dict(zip(distinct_labels([_name(item) for item in items]), items, strict=True))
    if not named or not all(isinstance(item, str) or callable(item) for item in named.values()):
        raise InputError(
            f"scoring={scoring!r} must be a scikit-learn name such as 'r2', a function, or a list "
            "or dict of those."
        )
    return named


def read_scorer(context: Context, held_out: HeldOut, name: str, scoring: Any) -> Scorer:
    truth = held_out.truth
    if isinstance(scoring, str):
        score = SCORES.get(
            "roc_auc_ovr" if scoring == "roc_auc" and truth.target is None else scoring
        )
        if score is not None and _has_formula(context, held_out, scoring, score):
            return FormulaScorer(score.formula)
        scoring = _scikit_learn_scorer(scoring, context, truth)
    weights = held_out.weights if context.is_weighted else None
    takes_weights = "sample_weight" in _parameters(getattr(scoring, "_score_func", scoring))
    function = UserFunction(name, scoring, weights, takes_weights)
    if not _is_made_scorer(scoring) and _count_required(scoring) < 3:
        return metric_scorer(held_out, function, _labels(context))
    outcomes = truth.values[0] if truth.classes is None else _labels(context)[truth.classes]
    if not _is_made_scorer(scoring) or _asks_beyond_engine(context, held_out, scoring):
        return ModelScorer(function, outcomes, held_out)
    from paribus.methods.importance.stand_ins import Classifier, Regressor

    stand_in = Regressor() if truth.classes is None else Classifier(_labels(context))
    return PredictionScorer(function, outcomes, partial(_every_column, truth), stand_in)


def is_negated(name: str, scoring: Any, scorer: Scorer) -> bool:
    """Whether the score is an error with a minus sign, whatever name the user gave it."""
    is_flipped = not isinstance(scorer, FormulaScorer) and scorer.sign < 0
    return is_flipped or is_error(name) or is_error(_name(scoring))


def _default(context: Context) -> str:
    if not context.model.is_classifier:
        return "r2"
    if not context.has_probabilities:
        return "accuracy"
    return "roc_auc" if context.model.n_outputs == 1 else "roc_auc_ovr"


def _name(scoring: Any) -> str:
    function = getattr(scoring, "_score_func", scoring)
    function = getattr(function, "func", function)
    name = scoring if isinstance(scoring, str) else getattr(function, "__name__", "<lambda>")
    sign = "neg_" if getattr(scoring, "_sign", 1) < 0 else ""
    return "score" if name == "<lambda>" else sign + name


def _has_formula(context: Context, held_out: HeldOut, name: str, score: Score) -> bool:
    truth = held_out.truth
    if score.reads != "numbers" and truth.classes is None:
        raise InputError(
            f"scoring={name!r} is for classifiers, and this is a regression. Use a score such as "
            "'r2', or pass task='classification'."
        )
    if not score.is_defined(truth) and replace(score, needs_variety=False).is_defined(truth):
        other = "neg_mean_squared_error" if truth.classes is None else "neg_log_loss"
        raise InputError(
            f"scoring={name!r} is undefined, as y is the same for every row. "
            f"Pass rows with other outcomes too, or scoring={other!r}."
        )
    if score.reads == "probabilities" and context.model.gives_labels:
        return score.is_defined(truth) and not _has(context, "decision_function")
    is_plain = score.reads != "decisions" or held_out.own_decisions is None
    return score.is_defined(truth) and is_plain


def _scikit_learn_scorer(name: str, context: Context, truth: Truth) -> Any:
    from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

    if name not in get_scorer_names():
        close = get_close_matches(name, get_scorer_names(), n=1, cutoff=0.4)
        hint = f"Did you mean {close[0]!r}? " if close else ""
        raise InputError(
            f"scoring={name!r} is not known. {hint}sklearn.metrics.get_scorer_names() lists them."
        )
    scorer = get_scorer(name)
    takes_class = "pos_label" in _parameters(scorer._score_func)
    if name in SCORES and SCORES[name].needs_target and takes_class and truth.n_classes == 2:
        target = _labels(context)[truth.target]
        return make_scorer(scorer._score_func, response_method=_methods(scorer), pos_label=target)
    return scorer


def _is_made_scorer(scoring: Any) -> bool:
    """Whether it came from `make_scorer`, and so only scores what one method of the model says."""
    return hasattr(scoring, "_score_func") and hasattr(scoring, "_response_method")


def _methods(scorer: Any) -> list[str]:
    return np.atleast_1d(scorer._response_method).tolist()


def _asks_beyond_engine(context: Context, held_out: HeldOut, scorer: Any) -> bool:
    method = next((name for name in _methods(scorer) if _has(context, name)), "predict_proba")
    return held_out.own_decisions is not None if method == "predict" else method != "predict_proba"


def _has(context: Context, method: str) -> bool:
    return not context.model.is_custom and hasattr(context.model.fitted, method)


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def _count_required(function: Callable[..., Any]) -> int:
    """How many arguments it must be given. `*args` stands for a scorer's three."""
    return sum(
        3 if item.kind == item.VAR_POSITIONAL else item.kind < item.KEYWORD_ONLY
        for name, item in _parameters(function).items()
        if item.default is item.empty and name != "sample_weight"
    )


def _labels(context: Context) -> np.ndarray:
    return np.array(context.model.classes)


def _every_column(truth: Truth, predictions: np.ndarray) -> np.ndarray:
    clean = truth.without_rounding_error(predictions).T
    if truth.classes is None or clean.shape[1] > 1:
        return clean
    return np.hstack([1 - clean, clean] if truth.target else [clean, 1 - clean])
