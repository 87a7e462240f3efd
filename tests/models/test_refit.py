"""Under `cv`, clones are like the fitted model, or the refusal says why they cannot be."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import paribus
from paribus.data.reading import read_data
from paribus.models.reading import read_model
from paribus.models.refit import check_refittable, refit
from paribus.models.structure import read_structure

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400), "k": np.arange(400) % 7})
Y = X["a"] + X["k"] % 2 + rng.normal(size=400)
EVENT = (Y > 0.5).astype(int)
WATCHED = X + rng.normal(size=X.shape) * [0.1, 0.1, 0], Y + rng.normal(size=400) - 0.7 * X["a"]
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def refitted(fitted, data=X, y=Y, weights=None):
    """A clone on all the rows, which should be the model over again."""
    table = read_data(data)
    model = read_model(fitted, table, y, predict_function=None, task="auto", target_class=None)
    check_refittable(model)
    return refit(model, table, y.to_numpy(), weights, np.arange(len(y))).fitted


def stopping(library):
    if library == "lightgbm":
        stop = {"callbacks": [lightgbm.early_stopping(3, verbose=False)]}
        return lightgbm.LGBMRegressor(n_estimators=60, verbose=-1), stop
    if library == "lightgbm by its settings":
        return lightgbm.LGBMRegressor(num_round=60, early_stopping_rounds=3, verbose=-1), {}
    if library == "xgboost":
        return xgboost.XGBRegressor(n_estimators=60, early_stopping_rounds=3), {"verbose": False}
    if library == "xgboost by a callback":
        stop = [xgboost.callback.EarlyStopping(3, save_best=True)]
        return xgboost.XGBRegressor(n_estimators=60, callbacks=stop), {"verbose": False}
    return catboost.CatBoostRegressor(iterations=60, depth=3, **QUIET), {"early_stopping_rounds": 3}


AROUND = {
    "bare": (lambda booster: booster, ""),
    "pipeline": (
        lambda m: sklearn.pipeline.Pipeline([("f", FunctionTransformer()), ("m", m)]),
        "m__",
    ),
    "search": (lambda booster: GridSearchCV(booster, {"random_state": [0]}, cv=2), ""),
    "target": (TransformedTargetRegressor, ""),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize(
    "library",
    ["lightgbm", "lightgbm by its settings", "xgboost", "xgboost by a callback", "catboost"],
)
def test_clones_grow_the_rounds_that_early_stopping_kept(library, around):
    (booster, arguments), (wrap, prefix) = stopping(library), AROUND[around]
    arguments = {prefix + k: v for k, v in (arguments | {"eval_set": [WATCHED]}).items()}
    model = wrap(booster).fit(X, Y, **arguments)
    assert_allclose(refitted(model).predict(X), model.predict(X), atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_a_calibrated_booster_s_clones_stop_early_too():
    booster = lightgbm.LGBMClassifier(n_estimators=80, early_stopping_rounds=3, verbose=-1)
    watched = [(WATCHED[0], WATCHED[1] > 0.5)]
    model = CalibratedClassifierCV(booster, cv=3).fit(X, EVENT, eval_set=watched)
    rounds = [part.estimator.best_iteration_ for part in read_structure(model).singles()]
    assert refitted(model, y=EVENT).estimator.n_estimators == np.median(rounds) < 40


class Own(RegressorMixin, BaseEstimator):
    def fit(self, rows, y, **arguments):
        self.booster_ = stopping("lightgbm")[0].fit(rows, y, **arguments)
        return self

    def predict(self, rows):
        return self.booster_.predict(rows)


@pytest.mark.filterwarnings("ignore")
def test_an_unknown_wrapper_whose_clones_would_not_stop_is_refused():
    assert_allclose(refitted(Own().fit(X, Y)).predict(X), Own().fit(X, Y).predict(X))
    with pytest.raises(paribus.InputError, match="Own holds a booster that was stopped early"):
        refitted(Own().fit(X, Y, eval_set=[WATCHED], **stopping("lightgbm")[1]))


@pytest.mark.parametrize(
    "wrap",
    [
        FrozenEstimator,
        lambda m: CalibratedClassifierCV(FrozenEstimator(m)),
        lambda m: ensemble.VotingClassifier([("m", make_pipeline(FrozenEstimator(m)))]),
        lambda m: ensemble.StackingClassifier([("m", m)], cv="prefit"),
        lambda m: TunedThresholdClassifierCV(m, cv="prefit", refit=False),
        lambda m: make_pipeline(SelectFromModel(m, prefit=True), LogisticRegression()),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_frozen_model_is_refused_wherever_it_is(wrap):
    model = wrap(LogisticRegression().fit(X, EVENT)).fit(X, EVENT)
    with pytest.raises(paribus.InputError, match="frozen or prefit"):
        paribus.Explainer(model, X, EVENT, cv=3)


def test_an_xgboost_file_has_lost_its_settings(tmp_path):
    xgboost.XGBRegressor(max_depth=1).fit(X, Y).save_model(tmp_path / "model.json")
    loaded = xgboost.XGBRegressor()
    loaded.load_model(tmp_path / "model.json")
    for model in (loaded, make_pipeline(loaded)):
        with pytest.raises(paribus.InputError, match="do not keep the settings"):
            paribus.Explainer(model, X, Y, cv=3)


def test_catboost_keeps_its_categories_however_it_got_them(tmp_path):
    data, settings = X.astype({"k": str}), {"iterations": 8, "depth": 3, **QUIET}
    named = catboost.CatBoostRegressor(cat_features=["k"], **settings).fit(data, Y)
    named.save_model(tmp_path / "model.cbm")
    for model in (
        named,
        catboost.CatBoostRegressor().load_model(tmp_path / "model.cbm"),
        catboost.CatBoostRegressor(**settings).fit(data, Y, cat_features=[2]),
        catboost.CatBoost(settings).fit(data, Y, cat_features=[2]),
        make_pipeline(FunctionTransformer(), named),
        GridSearchCV(catboost.CatBoostRegressor(**settings), {}, cv=2).fit(
            data, Y, cat_features=[2]
        ),
    ):
        assert_allclose(refitted(model, data).predict(data), model.predict(data))


def test_lightgbm_keeps_the_categories_that_it_was_told_of():
    booster = lightgbm.LGBMRegressor(n_estimators=5, min_data_per_group=5, verbose=-1)
    model = make_pipeline(booster).fit(X, Y, lgbmregressor__categorical_feature=["k"])
    assert_allclose(refitted(model).predict(X), model.predict(X))


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


def voted(estimator):
    is_classifier = sklearn.base.is_classifier(estimator)
    members = [("m", estimator)]
    return (
        ensemble.VotingClassifier(members, voting="soft")
        if is_classifier
        else ensemble.VotingRegressor(members)
    )


def searched(estimator):
    return GridSearchCV(estimator, {}, cv=2)


FOR_MEANS = [scaled, voted, searched, TransformedTargetRegressor]
FOR_CLASSES = [scaled, voted, searched, FixedThresholdClassifier, OneVsRestClassifier]
FOR_CLASSES += [lambda m: CalibratedClassifierCV(m, cv=2, ensemble=False)]


@pytest.mark.filterwarnings("ignore:Since")
@pytest.mark.parametrize("seed", range(40))
def test_weights_reach_the_fit_through_any_nesting(seed):
    random, weights = np.random.default_rng(seed), 1 + 9.0 * EVENT.to_numpy()
    model, y, wrappers = (
        (DummyRegressor(), Y, FOR_MEANS) if seed % 2 else (DummyClassifier(), EVENT, FOR_CLASSES)
    )
    for position in random.integers(len(wrappers), size=random.integers(1, 4)):
        model = wrappers[position](model)
    with sklearn.config_context(enable_metadata_routing=False):
        model.fit(X, y)
    with sklearn.config_context(enable_metadata_routing=seed % 5 == 0):
        (dummy,) = read_structure(refitted(model, y=y, weights=weights)).singles()
    found = dummy.estimator.constant_ if seed % 2 else dummy.estimator.class_prior_[1]
    assert found == pytest.approx(np.average(y, weights=weights))


@pytest.mark.parametrize("first", [Ridge(), scaled(Ridge()), KNeighborsRegressor()])
def test_a_stack_s_members_and_final_model_get_the_weights(first):
    weights, members = 1 + 9.0 * EVENT.to_numpy(), [("a", first), ("b", DummyRegressor())]
    model = ensemble.StackingRegressor(members, DummyRegressor(), cv=2).fit(X, Y)
    stack = refitted(model, weights=weights)
    for dummy in (stack.estimators_[1], stack.final_estimator_):
        assert dummy.constant_ == pytest.approx(np.average(Y, weights=weights))


def test_weights_that_cannot_reach_a_member_are_not_dropped():
    booster = catboost.CatBoostRegressor(iterations=2, **QUIET)
    model = ensemble.VotingRegressor([("a", scaled(booster)), ("b", Ridge())]).fit(X, Y)
    with pytest.raises(paribus.InputError, match="sample_weight to a CatBoostRegressor"):
        refitted(model, weights=np.ones(len(Y)))


def test_a_search_is_run_again_from_its_own_start():
    model = GridSearchCV(Ridge(), [{"alpha": [1e3]}, {"fit_intercept": [False]}], cv=2).fit(X, Y)
    assert_allclose(
        refitted(model).cv_results_["mean_test_score"],
        clone(model).fit(X, Y).cv_results_["mean_test_score"],
    )
