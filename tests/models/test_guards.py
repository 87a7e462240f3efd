"""What a model expects is read through its wrappers, and a model that would mislead is refused."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xgboost
from sklearn import ensemble
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus.data.reading import read_data
from paribus.models.expected import fitted_features, missing_codes
from paribus.models.reading import read_model

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["loan size", "b", "c"])
Y = X["loan size"] + 0.3 * rng.normal(size=200)
EVENT = (Y > 0).astype(int)


def read(fitted, data=X, predict_function=None):
    table = read_data(data)
    return read_model(
        fitted, table, None, predict_function=predict_function, task="auto", target_class=None
    )


class Unchanged(TransformerMixin, BaseEstimator):
    def fit(self, rows, y=None):
        return self

    def transform(self, rows):
        return rows


class Own:
    def __init__(self, inner):
        self.inner = inner

    def fit(self, rows, y):
        self.inner.fit(rows, y)
        return self

    def predict_proba(self, rows):
        return self.inner.predict_proba(rows)


KNOWN = [
    make_pipeline,
    lambda m: make_pipeline(FunctionTransformer(), m),
    lambda m: GridSearchCV(m, {}, cv=2),
    lambda m: CalibratedClassifierCV(m, cv=2),
    lambda m: FixedThresholdClassifier(FrozenEstimator(m.fit(X, EVENT))),
    lambda m: ensemble.VotingClassifier([("m", m)], voting="soft"),
    lambda m: ensemble.StackingClassifier([("m", m)], cv=2),
    OneVsRestClassifier,
]
UNKNOWN = [Own, lambda m: make_pipeline(Unchanged(), m)]


def booster():
    return lightgbm.LGBMClassifier(n_estimators=3, verbose=-1)


@pytest.mark.parametrize("wrap", KNOWN + UNKNOWN)
def test_reordered_columns_are_not_misread_through_any_wrapper(wrap):
    model = wrap(booster()).fit(X, EVENT)
    assert read(model).predict(X)[:, 0] == pytest.approx(model.predict_proba(X)[:, 1])
    assert fitted_features(model, list(X)) == (list(X) if wrap in KNOWN else None)
    with pytest.raises(paribus.InputError, match="order 'loan size', 'b' and 'c'"):
        read(model, X.iloc[:, ::-1])


def test_a_function_is_refused_only_if_it_passes_columns_on_in_the_wrong_order():
    model, turned = booster().fit(X, EVENT), X.iloc[:, ::-1]
    with pytest.raises(paribus.InputError, match="by position"):
        read(lambda rows: model.predict_proba(rows), turned)
    with pytest.raises(paribus.InputError, match="by position"):
        read(model, turned, lambda m, rows: m.predict_proba(rows))
    by_name = read(lambda rows: model.predict_proba(rows[list(X)]), turned)
    assert by_name.predict(turned)[:, 0] == pytest.approx(model.predict_proba(X)[:, 1])


def test_a_model_without_names_has_none():
    array = X.to_numpy()
    for model in (booster().fit(array, EVENT), booster(), sm.OLS(Y.to_numpy(), array).fit(), len):
        assert fitted_features(model) is None


@pytest.mark.parametrize("wrap", KNOWN + UNKNOWN)
def test_xgboost_s_missing_code_is_read_through_any_wrapper(wrap):
    model = wrap(xgboost.XGBClassifier(n_estimators=2, missing=-999)).fit(X, EVENT)
    assert missing_codes(model) == dict.fromkeys(X, -999)


def test_a_missing_code_belongs_to_the_columns_that_come_to_it_unchanged():
    step = make_column_transformer(
        (KNNImputer(missing_values=-1), [2]), (StandardScaler(), [0]), remainder="passthrough"
    )
    model = make_pipeline(step, xgboost.XGBRegressor(n_estimators=2, missing=-9))
    assert missing_codes(model.fit(X, Y)) == {"c": -1, "b": -9}
    assert missing_codes(model.fit(X.to_numpy(), Y)) == {"x2": -1, "x1": -9}
    assert missing_codes(model[-1]) == -9
    assert missing_codes(make_pipeline(SimpleImputer(), Ridge()).fit(X, Y)) == {}


@pytest.mark.parametrize(
    "make",
    [
        DecisionTreeRegressor,
        lambda: make_pipeline(StandardScaler(), Ridge()),
        lambda: GridSearchCV(Ridge(), {}, cv=2),
        lambda: lightgbm.LGBMRegressor(n_estimators=2, verbose=-1),
        lambda: xgboost.XGBRegressor(n_estimators=2),
    ],
)
def test_a_model_that_was_refitted_is_noticed(make):
    fitted = make().fit(X, Y)
    models = [read(fitted), read(lambda rows: fitted.predict(rows))]
    copied = pickle.loads(pickle.dumps(models[0]))
    for model in [*models, copied]:
        model.check_unchanged()
    fitted.fit(X, -Y)
    copied.check_unchanged()
    for model in models:
        with pytest.raises(paribus.InputError, match="Make a new Explainer"):
            model.check_unchanged()


def test_a_model_that_learns_on_or_a_step_refitted_elsewhere_is_noticed():
    scaler, learner = StandardScaler(), SGDRegressor().fit(X, Y)
    shared, online = read(make_pipeline(scaler, Ridge()).fit(X, Y)), read(learner)
    scaler.fit(X)
    shared.check_unchanged()
    scaler.fit(X * 2)
    learner.partial_fit(X, -Y)
    for model in (shared, online):
        with pytest.raises(paribus.InputError, match="refitted or changed"):
            model.check_unchanged()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rows: rows["b"] + rng.normal(0, 0.01, len(rows)), "differently each time"),
        (DummyClassifier(strategy="stratified").fit(X, EVENT), "differently each time"),
        (lambda rows: rows["b"] - rows["b"].mean(), "depends on the other rows"),
        (lambda rows: np.random.default_rng(0).random(len(rows)), "depends on the other rows"),
    ],
)
def test_a_model_that_does_not_repeat_itself_is_refused(model, message):
    with pytest.raises(paribus.InputError, match=message):
        paribus.Explainer(model, X)
