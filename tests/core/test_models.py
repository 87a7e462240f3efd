"""Every kind of model gives its own predictions, under its own class labels."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC
from statsmodels.miscmodels.ordinal_model import OrderedModel

import paribus
from paribus.data.reading import read_data
from paribus.models.reading import read_model

X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=["a", "b", "c"])
NUMBER = X.a + X.b * X.c
BINARY = (NUMBER > 0).astype(int)
THREE = pd.Series(np.digitize(NUMBER, [-0.5, 0.5]))
WORDS = BINARY.map({0: "good", 1: "bad"})
QUIET = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def predictions(model, y=None, **options):
    return paribus.Explainer(model, X, y, **options).predict(X)


@pytest.mark.parametrize("y", [BINARY, THREE], ids=["binary", "three"])
def test_a_bare_booster_is_its_wrapper(y):
    wrappers = [
        xgboost.XGBClassifier(n_estimators=5).fit(X, y),
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, y),
        catboost.CatBoostClassifier(**QUIET).fit(X, y),
    ]
    loss = "Logloss" if y is BINARY else "MultiClass"
    bare_catboost = catboost.CatBoost(
        {**QUIET, "loss_function": loss, "learning_rate": wrappers[2].learning_rate_}
    )
    boosters = [wrappers[0].get_booster(), wrappers[1].booster_, bare_catboost.fit(X, y)]
    for wrapper, booster in zip(wrappers, boosters, strict=True):
        wanted = wrapper.predict_proba(X)[:, 1] if y is BINARY else wrapper.predict_proba(X)
        assert_allclose(predictions(wrapper, y), wanted, rtol=1e-5)
        assert_allclose(predictions(booster), wanted, rtol=1e-5)


def test_regression_boosters():
    for model in (
        xgboost.XGBRegressor(n_estimators=5),
        lightgbm.LGBMRegressor(n_estimators=5, verbose=-1),
        catboost.CatBoostRegressor(**QUIET),
    ):
        assert_allclose(predictions(model.fit(X, NUMBER), NUMBER), model.predict(X), atol=1e-5)


def test_statsmodels_fits():
    with_constant = sm.add_constant(X)
    ols = sm.OLS(NUMBER, with_constant).fit()
    logit = smf.logit("y ~ a + I(b ** 2)", X.assign(y=BINARY)).fit(disp=0)
    multinomial = sm.MNLogit(THREE, with_constant).fit(disp=0)
    assert_allclose(predictions(ols), ols.fittedvalues)
    assert_allclose(predictions(logit, BINARY), logit.predict(X))
    assert_allclose(predictions(multinomial, THREE), multinomial.predict(with_constant))
    assert paribus.Explainer(logit, X).outputs == ["1"]


def test_a_formula_with_a_text_outcome_is_not_read_upside_down():
    fit = smf.glm("y ~ a", X.assign(y=WORDS), family=sm.families.Binomial()).fit()
    assert predictions(fit, WORDS, target_class="bad")[X.a > 1].min() > 0.5


def test_other_columns_than_at_the_fit_are_never_misread():
    model = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(X, NUMBER)
    for data in (X[["c", "b", "a"]], X.assign(id=1)[["id", "a", "b"]]):
        with pytest.raises(paribus.InputError, match="order 'a', 'b' and 'c'"):
            read_model(model, read_data(data), None)
    ols, data = sm.OLS(NUMBER, sm.add_constant(X)).fit(), X[["c", "b", "a"]].assign(id=7)
    assert_allclose(paribus.Explainer(ols, data).predict(data), ols.fittedvalues)
    with pytest.raises(paribus.InputError, match="expected 3 features, got 2"):
        paribus.Explainer(
            xgboost.train({}, xgboost.DMatrix(X.to_numpy(), NUMBER), 1), X.to_numpy()[:, :2]
        )


def test_an_exposure_is_not_dropped():
    fit = sm.Poisson(THREE, X, exposure=np.full(len(X), 2.0)).fit(disp=0)
    with pytest.raises(paribus.InputError, match="fitted with an exposure"):
        paribus.Explainer(fit, X)


def test_classes_in_an_order_of_their_own_keep_their_columns():
    grade = pd.cut(NUMBER, [-99, -0.5, 0.5, 99], labels=["low", "mid", "high"])
    booster = xgboost.train(
        {"objective": "multi:softprob", "num_class": 3}, xgboost.DMatrix(X, THREE), 5
    )
    ordered = OrderedModel(grade, X, distr="logit").fit(disp=0, method="bfgs")
    for model in (booster, ordered, sm.MNLogit(grade, X).fit(disp=0)):
        assert paribus.Explainer(model, X, grade).outputs == ["low", "mid", "high"]
    with pytest.raises(paribus.InputError, match="predictions go against the order 'high'"):
        paribus.Explainer(booster, X, grade.astype(str))
    assert paribus.Explainer(
        smf.mnlogit("y ~ a", X.assign(y=THREE + 1)).fit(disp=0), X
    ).outputs == ["1", "2", "3"]


@pytest.mark.parametrize("column", [0, 1])
def test_one_probability_is_matched_to_its_class(column):
    model = LogisticRegression().fit(X, WORDS)
    bad = model.predict_proba(X)[:, 0]

    def function(rows):
        return model.predict_proba(rows)[:, column]

    assert_allclose(predictions(function, WORDS, target_class="bad"), bad)
    assert_allclose(
        predictions(model, WORDS, target_class="bad", predict_function=lambda _, x: function(x)),
        bad,
    )
    if column == 0:
        with pytest.raises(paribus.InputError, match="name its class in target_class"):
            predictions(function, WORDS)


@pytest.mark.parametrize(
    "y", [WORDS, THREE + 1, BINARY == 1], ids=["words", "from one", "booleans"]
)
def test_each_output_is_the_class_that_it_names(y):
    model = LogisticRegression().fit(X, y)
    for label, wanted in zip(model.classes_, model.predict_proba(X).T, strict=True):
        explainer = paribus.Explainer(model, X, y, target_class=label)
        assert explainer.outputs == [str(label)]
        assert_allclose(explainer.predict(X), wanted)
        assert explainer._context.outcome.values[:, 0].tolist() == (y == label).tolist()


@pytest.mark.parametrize(
    ("function", "y", "outputs"),
    [
        (lambda rows: 1 / (1 + np.exp(rows.a)), WORDS, ["good"]),
        (lambda rows: 1 / (1 + np.exp(-rows.a)), BINARY, ["1"]),
        (lambda rows: 1 / (1 + np.exp(-rows.a)), NUMBER.rename("price"), ["price"]),
        (lambda rows: 0.5 + rows.a / 3, BINARY, ["y"]),
        (lambda rows: np.where(rows.a > 0, "bad", "good"), None, ["good"]),
        (lambda rows: np.full((len(rows), 3), 1 / 3), THREE + 1, ["1", "2", "3"]),
    ],
)
def test_a_function_gets_its_task_from_y_and_its_predictions(function, y, outputs):
    assert paribus.Explainer(function, X, y).outputs == outputs


def test_a_classifier_without_probabilities_gives_its_decisions():
    model = SVC().fit(X, WORDS)
    assert predictions(model, WORDS).tolist() == (model.predict(X) == "good").tolist()


def test_a_predict_function_may_give_one_class_of_many_or_a_score():
    model = LogisticRegression().fit(X, THREE)
    one = predictions(
        model, THREE, predict_function=lambda m, x: m.predict_proba(x)[:, 0], target_class=0
    )
    assert_allclose(one, model.predict_proba(X)[:, 0])
    score = predictions(model, predict_function=lambda m, x: m.decision_function(x)[:, 0])
    assert_allclose(score, model.decision_function(X)[:, 0])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("model.pkl", {}, "model is a str"),
        (LinearRegression(), {}, "NotFittedError"),
        (lambda rows: rows.a * np.nan, {}, "returned NaN"),
        (lambda rows: [1, 2], {}, r"list of shape \(2,\)"),
        (lambda rows: None, {}, "NoneType"),
        (lambda rows: rows[["a", "b"]], {"task": "regression"}, "2 columns"),
        (lambda rows: -rows.a, {"y": WORDS}, "not probabilities"),
        (LogisticRegression().fit(X, WORDS), {"y": BINARY}, "none of the model's classes 'bad'"),
        (LogisticRegression().fit(X, WORDS), {"target_class": "ugly"}, "'ugly' is none"),
        (LinearRegression().fit(X, NUMBER), {"y": WORDS}, "regression needs finite numbers"),
    ],
)
def test_a_model_that_cannot_serve_is_named(model, options, message):
    with pytest.raises(paribus.InputError, match=message):
        paribus.Explainer(model, X, **options)


def test_the_models_exception_is_chained():
    with pytest.raises(paribus.InputError) as caught:
        paribus.Explainer(lambda rows: rows["height"], X)
    assert isinstance(caught.value.__cause__, KeyError)
