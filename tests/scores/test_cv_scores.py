"""Scores on the training rows: recognised, or taken out of fold with `cv`."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import paribus

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = X[:, 0] + RNG.normal(size=300)
FOLDS = KFold(3, shuffle=True, random_state=1)
METHODS = ["permutation_importance", "performance", "weak_spots"]


@pytest.fixture(scope="module")
def forest():
    return RandomForestRegressor(10, random_state=0).fit(X, Y)


def first_score(explainer):
    return explainer.performance().table["score"][0]


def test_scores_are_those_of_scikit_learn_s_out_of_fold_predictions(forest):
    expected = metrics.r2_score(Y, cross_val_predict(forest, X, Y, cv=FOLDS))
    explainer = paribus.Explainer(forest, X, Y, cv=FOLDS)
    assert first_score(explainer) == pytest.approx(expected)
    assert explainer.permutation_importance().baseline[0] == pytest.approx(expected)


def test_a_noise_feature_matters_on_training_rows_and_not_out_of_fold(forest):
    def low(**options):
        table = paribus.Explainer(forest, X, Y, **options).permutation_importance().table
        return table.set_index("feature").loc["x2", "low"]

    assert low(cv=3) < 0 < low()


def test_a_scorer_of_the_model_gets_each_fold_s_clone(forest):
    explainer = paribus.Explainer(forest, X, Y, cv=FOLDS)
    result = explainer.permutation_importance(scoring=lambda m, x, y: m.score(x, y), n_repeats=1)
    assert result.baseline[0] == pytest.approx(cross_val_score(forest, X, Y, cv=FOLDS).mean())


def test_rows_that_no_split_holds_out_are_not_scored():
    model, splits = Ridge().fit(X, Y), list(TimeSeriesSplit(2).split(X))
    predictions = [clone(model).fit(X[a], Y[a]).predict(X[b]) for a, b in splits]
    explainer = paribus.Explainer(model, X, Y, cv=splits)
    expected = metrics.r2_score(Y[100:], np.concatenate(predictions))
    assert first_score(explainer) == pytest.approx(expected)
    spots = explainer.weak_spots()
    assert spots.n_searched + spots.n_tested == 200


def test_folds_of_one_row_still_get_donors():
    explainer = paribus.Explainer(Ridge().fit(X, Y), X[:60], Y[:60], cv=LeaveOneOut())
    assert explainer.permutation_importance().table["low"][0] > 0


def test_clones_get_the_weights_and_a_target_class_keeps_its_meaning():
    y, weights = np.array(["a", "b", "c"])[np.digitize(Y, [-0.5, 0.5])], 1 + 5.0 * (X[:, 1] > 0)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    params = {"logisticregression__sample_weight": weights}
    chances = cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba", params=params)
    explainer = paribus.Explainer(model, X, y, cv=FOLDS, sample_weight=weights, target_class="b")
    expected = metrics.roc_auc_score(y == "b", chances[:, 1], sample_weight=weights)
    assert first_score(explainer) == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
def test_summaries_say_when_rows_were_not_held_out(forest, method):
    def summary(x, y, **options):
        return getattr(paribus.Explainer(forest, x, y, **options), method)().summary

    assert "out of fold" in summary(X, Y, cv=2)
    assert "training rows" not in summary(X[::-1] + 0.5, Y)
    assert "training rows" in summary(X, Y)


@pytest.mark.parametrize(
    ("model", "cv", "message"),
    [(lambda rows: rows[:, 0], 3, "cannot be cloned"), (Ridge().fit(X, Y), 1, "cannot split")],
)
def test_a_bad_cv_is_named(model, cv, message):
    with pytest.raises(paribus.InputError, match=message):
        paribus.Explainer(model, X, Y, cv=cv)
