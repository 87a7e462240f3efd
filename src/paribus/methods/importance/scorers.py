"""From the `scoring` argument to scorers: for each, the fastest that gives scikit-learn's value.

A score is taken by a formula, by the user's function of the predictions, or by the user's function
of the model itself.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any, ClassVar

import numpy as np

from paribus._runtime.private import scorer_parts
from paribus.errors import InputError
from paribus.evaluation.evaluation import Evaluation, ScoredRows
from paribus.evaluation.scores import has_deviance, ranking_score, usual_scores
from paribus.result import distinct_labels
from paribus.stats.scores import CHECKS, SCORES, Score, is_error
from paribus.stats.scores.truth import Formula, Truth

OneScoring = str | Callable[..., float]
Scoring = OneScoring | Collection[OneScoring] | Mapping[str, OneScoring] | None

_MOST_REPEATED_ROWS = 10_000_000


@dataclass(frozen=True, eq=False)
class FormulaScorer:
    has_influence: ClassVar[bool] = True
    formula: Formula


@dataclass(frozen=True, eq=False)
class UserFunction:
    """A function that returns a score, and how it is given the rows' weights."""

    name: str
    function: Callable[..., Any]
    weights: np.ndarray | None
    takes_weights: bool

    def __post_init__(self) -> None:
        if self.weights is None or self.takes_weights:
            return
        if (self.weights % 1).any() or self.weights.sum() > _MOST_REPEATED_ROWS:
            raise InputError(
                f"scoring {self.name!r} takes no sample_weight, so it cannot honour the weights. "
                "Give it an argument of that name, or use a score that has one."
            )

    def __call__(self, rows: np.ndarray, arguments: Callable[[np.ndarray], tuple]) -> float:
        """The score of some rows. A function that takes no weights gets the rows repeated."""
        weighting = {}
        if self.weights is not None and self.takes_weights:
            weighting["sample_weight"] = self.weights[rows]
        elif self.weights is not None:
            rows = np.repeat(rows, self.weights[rows].astype(np.intp))
        try:
            score = float(self.function(*arguments(rows), **weighting))
        except Exception as error:
            raise InputError(
                f"scoring {self.name!r} raised {type(error).__name__}: {error} "
                "It must return one number for this kind of model and outcome."
            ) from error
        if not np.isfinite(score):
            raise InputError(
                f"scoring {self.name!r} returned {score} for {len(rows):,} of the rows. "
                "It must return a finite number."
            )
        return score


@dataclass(frozen=True, eq=False)
class PredictionScorer:
    has_influence: ClassVar[bool] = False
    function: UserFunction
    outcomes: np.ndarray
    present: Callable[[np.ndarray], np.ndarray]  # from `(outputs, rows)` to what the function reads
    stand_in: "_StandIn | None" = (
        None  # the estimator to pass first, if the function is a scikit-learn scorer
    )
    sign: float = 1.0

    def scores(self, predictions: np.ndarray, batches: list[np.ndarray]) -> np.ndarray:
        """One score per batch of rows, for predictions `(outputs, rows)`."""
        shown = self.present(predictions)

        def arguments(rows: np.ndarray) -> tuple:
            if self.stand_in is None:
                return self.outcomes[rows], shown[rows]
            return self.stand_in, shown[rows], self.outcomes[rows]

        return self.sign * np.array([self.function(batch, arguments) for batch in batches])


@dataclass(frozen=True, eq=False)
class ModelScorer:
    """`scorer(estimator, X, y)` may read `X` or call any method, so no engine can stand in."""

    has_influence: ClassVar[bool] = False
    function: UserFunction
    outcomes: np.ndarray
    scored: ScoredRows
    sign: float = 1.0

    def scores(
        self, values_of: Callable[[np.ndarray], np.ndarray], batches: list[np.ndarray]
    ) -> np.ndarray:
        """One score per batch of rows: under `cv`, the mean of the folds' scores."""
        return self.sign * np.array([self._score(values_of, batch) for batch in batches])

    def _score(self, values_of: Callable[[np.ndarray], np.ndarray], batch: np.ndarray) -> float:
        scores, sizes = [], []
        for span, engine in self.scored.spans:
            rows = batch[(batch >= span.start) & (batch < span.stop)]

            def arguments(rows: np.ndarray, fitted: Any = engine.model.fitted) -> tuple:
                return (
                    fitted,
                    self.scored.data.schema.decode(values_of(rows)),
                    self.outcomes[rows],
                )

            if len(rows):
                scores.append(self.function(rows, arguments))
                sizes.append(self.scored.design.weights[rows].sum())
        return float(np.average(scores, weights=sizes))


EngineScorer = FormulaScorer | PredictionScorer
Scorer = EngineScorer | ModelScorer


@dataclass(frozen=True, eq=False)
class _StandIn:
    """An estimator for a scikit-learn scorer to call, which is given predictions in place of rows.

    Its classes are sorted, as the scorers assume, whatever the model's own order.
    """

    truth: Truth
    labels: np.ndarray

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.labels)

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import Tags, TargetTags

        kind = "regressor" if self.truth.classes is None else "classifier"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=True))

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        if self.truth.classes is None:
            return predictions[:, 0]
        return _decided(self.truth, self.labels, predictions.T)

    def predict_proba(self, predictions: np.ndarray) -> np.ndarray:
        if predictions.shape[1] == 1:
            both = [1 - predictions, predictions]
            predictions = np.hstack(both if self.truth.target else both[::-1])
        return predictions[:, np.argsort(self.labels)]


def metric_scorer(evaluation: Evaluation, function: UserFunction, classes: np.ndarray) -> Scorer:
    """The function gets probabilities if it accepts them, and else decisions."""
    truth = evaluation.scored.truth
    is_single = len(truth.values) == 1
    numbers = truth.values[0] if is_single or truth.classes is None else truth.classes
    try:
        return _signed(PredictionScorer(function, numbers, partial(_as_predicted, truth)), truth)
    except InputError:
        if truth.classes is not None:
            codes = np.arange(truth.n_classes)
            for labels in (1 * (codes == truth.target) if is_single else codes, classes):
                with suppress(InputError):
                    return _of_decisions(evaluation, function, classes, labels)
        raise


def _of_decisions(
    evaluation: Evaluation, function: UserFunction, classes: np.ndarray, labels: np.ndarray
) -> Scorer:
    """`labels` is how each of the model's `classes` is shown to the function."""
    truth = evaluation.scored.truth
    outcomes = labels[truth.classes]
    scorer = _signed(PredictionScorer(function, outcomes, partial(_decided, truth, labels)), truth)
    if not evaluation.has_own_decisions:
        return scorer
    of_model = partial(_score_own_decisions, function.function, classes, labels)
    return ModelScorer(
        replace(function, function=of_model), outcomes, evaluation.scored, scorer.sign
    )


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
    return labels[truth.rule.decide(predictions[None])[0]]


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


def named_scorings(evaluation: Evaluation, scoring: Scoring) -> dict[str, OneScoring]:
    """Each name or function that was asked for, under its name in the table."""
    if scoring is None:
        scoring = _default(evaluation)
    if isinstance(scoring, Mapping):
        named = {str(name): item for name, item in scoring.items()}
    else:
        items: Any = sorted(scoring, key=_name) if isinstance(scoring, set) else scoring
        items = items if isinstance(items, list | tuple) else [items]
        named = dict(zip(distinct_labels([_name(item) for item in items]), items, strict=True))
    if not named or not all(isinstance(item, str) or callable(item) for item in named.values()):
        raise InputError(
            f"scoring={scoring!r} must be a scikit-learn name such as 'r2', a function, or a list "
            "or dict of those."
        )
    return named


def read_scorer(evaluation: Evaluation, name: str, scoring: OneScoring) -> Scorer:
    truth = evaluation.scored.truth
    if isinstance(scoring, str):
        score = SCORES.get(
            "roc_auc_ovr" if scoring == "roc_auc" and truth.target is None else scoring
        )
        if score is not None and _has_formula(evaluation, scoring, score):
            return FormulaScorer(score.formula)
    scorer = _scikit_learn_scorer(scoring, evaluation) if isinstance(scoring, str) else scoring
    weights = evaluation.scored.design.weights if evaluation.is_weighted else None
    made = scorer_parts(scorer)
    takes_weights = "sample_weight" in _parameters(made.metric if made else scorer)
    function, labels = UserFunction(name, scorer, weights, takes_weights), _labels(evaluation)
    if not made and _count_required(scorer) < 3:
        return metric_scorer(evaluation, function, labels)
    outcomes = truth.values[0] if truth.classes is None else labels[truth.classes]
    if not made or _asks_beyond_engine(evaluation, made.response_methods):
        return ModelScorer(function, outcomes, evaluation.scored)
    return PredictionScorer(function, outcomes, partial(_by_row, truth), _StandIn(truth, labels))


def is_negated(name: str, scoring: OneScoring, scorer: Scorer) -> bool:
    """Whether the score is an error with a minus sign, whatever name the user gave it."""
    is_flipped = not isinstance(scorer, FormulaScorer) and scorer.sign < 0
    return is_flipped or is_error(name) or is_error(_name(scoring))


def _default(evaluation: Evaluation) -> str:
    """The first of the model's usual scores that is better when higher."""
    return next(name for name in usual_scores(evaluation) if name not in CHECKS)


def _name(scoring: OneScoring) -> str:
    if isinstance(scoring, str):
        return scoring
    made = scorer_parts(scoring)
    function = made.metric if made else scoring
    name = getattr(getattr(function, "func", function), "__name__", "<lambda>")
    return "score" if name == "<lambda>" else "neg_" * bool(made and made.sign < 0) + name


def _has_formula(evaluation: Evaluation, name: str, score: Score) -> bool:
    truth = evaluation.scored.truth
    if score.reads not in ("numbers", "levels") and truth.classes is None:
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
    if name in CHECKS:
        raise InputError(
            f"scoring={name!r} is best at one value, not when higher, so its fall says nothing. "
            "performance() reports it."
        )
    if name == "rank_correlation" and ranking_score(evaluation.model) != name:
        raise InputError(
            "scoring='rank_correlation' is not better when higher for this model, whose score is "
            "a risk or runs against y. Use scoring='concordance'."
        )
    is_ranked = score.reads == "ranks" or name in ("rank_correlation", "concordance")
    is_decided = score.reads == "decisions" and evaluation.can_decide
    if evaluation.model.predicts == "score" and not (is_ranked or is_decided):
        raise InputError(
            f"scoring={name!r} needs more than a score, which only ranks. Use "
            f"{_default(evaluation)!r}; for a score of decisions, pass cutoff to the Explainer."
        )
    if "deviance" in name and not has_deviance(evaluation, name):
        return False  # for scikit-learn's own error
    if score.reads in ("probabilities", "ranks") and evaluation.model.gives_labels:
        return score.is_defined(truth) and not _has(evaluation, "decision_function")
    is_plain = score.reads != "decisions" or not evaluation.has_own_decisions
    return score.is_defined(truth) and is_plain


def _scikit_learn_scorer(name: str, evaluation: Evaluation) -> Callable[..., float]:
    from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

    if name not in get_scorer_names():
        close = get_close_matches(name, get_scorer_names(), n=1, cutoff=0.4)
        hint = f"Did you mean {close[0]!r}? " if close else ""
        raise InputError(
            f"scoring={name!r} is not known. {hint}sklearn.metrics.get_scorer_names() lists them."
        )
    scorer, truth = get_scorer(name), evaluation.scored.truth
    made = scorer_parts(scorer)
    is_about_target = name in SCORES and SCORES[name].needs_target and truth.n_classes == 2
    if made and is_about_target and "pos_label" in _parameters(made.metric):
        target = _labels(evaluation)[truth.target]
        return make_scorer(made.metric, response_method=made.response_methods, pos_label=target)
    return scorer


def _asks_beyond_engine(evaluation: Evaluation, methods: list[str]) -> bool:
    """Whether the first of a scorer's response methods that the model has is not the engine's."""
    method = next((name for name in methods if _has(evaluation, name)), "predict_proba")
    if method == "predict":
        return evaluation.model.is_classifier and evaluation.has_own_decisions
    return method != "predict_proba"


def _has(evaluation: Evaluation, method: str) -> bool:
    return not evaluation.model.is_custom and hasattr(evaluation.model.fitted, method)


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


def _labels(evaluation: Evaluation) -> np.ndarray:
    return np.array(evaluation.model.classes)


def _by_row(truth: Truth, predictions: np.ndarray) -> np.ndarray:
    return truth.without_rounding_error(predictions).T
