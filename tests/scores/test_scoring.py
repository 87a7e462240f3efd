"""Every way to name a score gives scikit-learn's value."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import paribus
from paribus.stats.scores import SCORES
from paribus.stats.scores.truth import DecisionRule, Truth

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
NOISY = X + RNG.normal(size=X.shape)
WEIGHTS = RNG.integers(0, 4, len(X)).astype(float)
OUTCOMES = {"numbers": 9 + NOISY[:, 0], "two": 1 * (NOISY[:, 0] > 0.3), "three": NOISY.argmax(1)}
WORDS = np.array(["bad", "good", "ugly"])


def fitted(kind, y):
    """Few, deep trees, so that many probabilities tie, some at one half."""
    model = LinearRegression() if kind == "numbers" else RandomForestClassifier(4, random_state=0)
    return model.fit(X[::2], y[::2])


def importance(model, y, scoring, **options):
    explainer = paribus.Explainer(model, X, y, **options)
    return explainer.permutation_importance(scoring=scoring, n_repeats=2)


def applies(name, kind):
    score = SCORES[name]
    is_for_classes = score.reads != "numbers"
    if name not in metrics.get_scorer_names():
        return False
    return is_for_classes == (kind != "numbers") and not (kind == "three" and score.needs_target)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_each_formula_equals_scikit_learn_on_every_shuffle(kind, weights):
    y = OUTCOMES[kind]
    model, names = fitted(kind, y), [name for name in SCORES if applies(name, kind)]
    theirs = [metrics.get_scorer(name) for name in names]
    ours = importance(model, y, names, sample_weight=weights)
    expected = [scorer(model, X, y, sample_weight=weights) for scorer in theirs]
    np.testing.assert_allclose(ours.baseline, expected, rtol=1e-9)
    explainer = paribus.Explainer(model, X, y, sample_weight=weights)
    by_scikit_learn = explainer.permutation_importance(scoring=theirs[::3], n_repeats=2)
    np.testing.assert_allclose(ours.falls[::3], by_scikit_learn.falls, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (kind, name)
        for kind in OUTCOMES
        for name in SCORES
        if applies(name, kind) and "median" not in name
    ],
)
def test_influence_is_the_slope_of_the_score_along_a_row_s_weight(kind, name):
    y = OUTCOMES[kind]
    model = fitted(kind, y)
    if kind == "numbers":
        predictions, truth = model.predict(X)[None], partial(Truth, y[None])
    else:
        picked = [1] if kind == "two" else [0, 1, 2]
        predictions = model.predict_proba(X).T[picked]
        events = 1.0 * (np.array(picked)[:, None] == y)
        truth = partial(Truth, events, classes=y, rule=DecisionRule(1 if kind == "two" else None))
    weights, formula = np.full(len(y), 1 / len(y)), SCORES[name].formula
    [score], [influence] = formula(truth(weights), predictions[None])
    for row in range(0, 300, 37):
        nudged = (1 - 1e-7) * weights + 1e-7 * (np.arange(len(y)) == row)
        slope = (formula(truth(nudged), predictions[None])[0][0] - score) / 1e-7
        assert influence[row] - influence.mean() == pytest.approx(slope, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("numbers", "neg_max_error"),
        ("numbers", "neg_mean_poisson_deviance"),
        ("two", "adjusted_rand_score"),
        ("three", "roc_auc_ovo"),
        ("three", "f1_micro"),
        ("three", "top_k_accuracy"),
    ],
)
def test_names_without_a_formula_work_with_words_for_classes(kind, name):
    y = OUTCOMES[kind] if kind == "numbers" else WORDS[OUTCOMES[kind]]
    model = fitted(kind, y)
    result = importance(model, y, name)
    assert result.baseline[0] == pytest.approx(metrics.get_scorer(name)(model, X, y))
    assert (result.table["low"] <= result.table["high"]).all()


def test_a_name_a_scorer_a_function_and_a_metric_agree():
    y = WORDS[OUTCOMES["two"]]
    scoring = {
        "name": "f1",
        "scorer": metrics.make_scorer(metrics.f1_score, pos_label="bad"),
        "function": lambda model, rows, y, sample_weight=None: metrics.f1_score(
            y, model.predict(rows), pos_label="bad", sample_weight=sample_weight
        ),
        "unweighted": lambda model, rows, y: metrics.f1_score(
            y, model.predict(rows), pos_label="bad"
        ),
        "metric": metrics.f1_score,
        "metric of words": partial(metrics.f1_score, pos_label="bad"),
    }
    model = fitted("two", y)
    result = importance(model, y, scoring, target_class="bad", sample_weight=WEIGHTS)
    expected = metrics.f1_score(y, model.predict(X), pos_label="bad", sample_weight=WEIGHTS)
    np.testing.assert_allclose(result.baseline, expected)
    np.testing.assert_allclose(result.falls, result.falls[[0] * len(scoring)], atol=1e-12)


def test_a_metric_that_is_a_loss_gives_its_rise():
    y = OUTCOMES["numbers"]
    scoring = ["neg_mean_squared_error", metrics.mean_squared_error]
    falls = importance(fitted("numbers", y), y, scoring).falls
    np.testing.assert_allclose(falls[1], falls[0])


def test_one_of_many_classes_is_scored_against_the_rest_where_a_score_is_about_one_class():
    y = WORDS[OUTCOMES["three"]]
    model = fitted("three", y)
    result = importance(model, y, ["roc_auc", "recall", "accuracy"], target_class="ugly")
    expected = [
        metrics.roc_auc_score(y == "ugly", model.predict_proba(X)[:, 2]),
        metrics.recall_score(y == "ugly", model.predict(X) == "ugly"),
        model.score(X, y),
    ]
    np.testing.assert_allclose(result.baseline, expected)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.2), "f1"),
        (LinearSVC(), "roc_auc"),
        (LinearSVC(), "accuracy"),
    ],
)
def test_a_model_s_own_threshold_and_decision_function_are_used(model, name):
    y = OUTCOMES["two"]
    model.fit(X, y)
    expected = metrics.get_scorer(name)(model, X, y)
    assert importance(model, y, name).baseline[0] == pytest.approx(expected)


def test_auc_ignores_the_last_bits_of_tied_probabilities():
    y, rounded = OUTCOMES["two"], np.round(1 / (1 + np.exp(-X[:, 0])), 1)

    def model(rows):
        return np.round(1 / (1 + np.exp(-rows[:, 0])), 1) + 3e-16 * rows[:, 1]

    assert importance(model, y, None).baseline[0] == pytest.approx(
        metrics.roc_auc_score(y, rounded)
    )


def test_auc_keeps_tiny_probabilities_apart():
    y = OUTCOMES["two"]
    model = GaussianNB().fit(X, y)
    model.var_ = np.full_like(model.var_, 0.02)
    expected = metrics.roc_auc_score(y, model.predict_proba(X)[:, 1])
    assert importance(model, y, None).baseline[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("r22", "Did you mean 'r2'"),
        ("roc_auc", "for classifiers"),
        (3, "scoring=3"),
        ([], r"scoring=\[\]"),
        (lambda y, prediction: 1 / 0, "ZeroDivisionError"),
        (lambda y, prediction: np.nan, "returned nan"),
    ],
)
def test_a_bad_scoring_is_named(scoring, message):
    y = OUTCOMES["numbers"]
    with pytest.raises(paribus.InputError, match=message):
        importance(fitted("numbers", y), y, scoring)


def test_weights_are_never_dropped_in_silence():
    y = OUTCOMES["numbers"]
    with pytest.raises(paribus.InputError, match="takes no sample_weight"):
        importance(fitted("numbers", y), y, lambda y, p: 0.0, sample_weight=WEIGHTS / 7)


def test_auc_of_one_class_is_refused():
    with pytest.raises(paribus.InputError, match="same for every row"):
        importance(fitted("two", OUTCOMES["two"]), np.zeros(len(X), dtype=int), None)
