"""What a model's number is, against each library's own predictions."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import ensemble, linear_model
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, LinearSVC
from statsmodels.othermod.betareg import BetaModel

from paribus import InputError
from paribus.data.reading import read_data
from paribus.models.outcome import read_outcome
from paribus.models.predicts import Quantile
from paribus.models.reading import read_model
from paribus.models.refit import refit

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
N = 600
X = pd.DataFrame(rng.normal(size=(N, 2)), columns=["a", "b"])
EVENT = pd.Series(rng.random(N) < expit(1.5 * X["a"] - 1)).astype(int)
PRICE = np.exp(6 + 0.5 * X["a"] + 0.3 * rng.normal(size=N)).rename("price")
YEARS = rng.uniform(5, 50, N)
CLAIMS = pd.Series(rng.poisson(YEARS * 0.1 * np.exp(0.4 * X["a"])))
QUIET = {"iterations": 10, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def read(fitted, y=None, data=X, **options):
    return read_model(fitted, read_data(data), y, **options)


def values(fitted, y=None, data=X, **options):
    return read(fitted, y, data, **options).predict(data)[:, 0]


def lgbm(**settings):
    return lightgbm.LGBMRegressor(n_estimators=10, verbose=-1, **settings)


def xgb(**settings):
    return xgboost.XGBRegressor(n_estimators=10, max_depth=2, **settings)


def cat(**settings):
    return catboost.CatBoostRegressor(depth=2, **QUIET, **settings)


class Own:
    def __init__(self, inner):
        self.inner = inner

    def fit(self, rows, y):
        return Own(self.inner.fit(rows, y))

    def predict(self, rows):
        return self.inner.predict(rows)


WRAPPERS = [
    lambda m: m,
    lambda m: GridSearchCV(make_pipeline(FunctionTransformer(), m), {}, cv=2),
    lambda m: TransformedTargetRegressor(m, func=np.log, inverse_func=np.exp),
    lambda m: ensemble.VotingRegressor([("a", m), ("b", m)]),
    Own,
]


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize(
    "make",
    [
        lambda: lgbm(objective="quantile", alpha=0.8),
        lambda: xgb(objective="reg:quantileerror", quantile_alpha=0.8),
        lambda: cat(loss_function="Quantile:alpha=0.8"),
        lambda: ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.8, n_estimators=3),
        lambda: ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.8, max_iter=3),
    ],
)
def test_a_quantile_is_read_through_any_wrapper(make, wrap):
    assert read(wrap(make()).fit(X, PRICE), PRICE).predicts == Quantile(0.8)


@pytest.mark.parametrize(
    ("make", "predicts", "family"),
    [
        (lambda: lgbm(objective="l1"), "mean", None),
        (lambda: lgbm(objective="quantile", alpha=0.5), Quantile(0.5), None),
        (lambda: linear_model.QuantileRegressor(quantile=0.3), Quantile(0.3), None),
        (lambda: lgbm(objective="tweedie"), "mean", "tweedie"),
        (lambda: xgb(objective="reg:gamma"), "mean", "gamma"),
        (lambda: cat(loss_function="Poisson"), "mean", "poisson"),
        (lambda: linear_model.TweedieRegressor(power=1), "mean", "poisson"),
        (lambda: make_pipeline(linear_model.GammaRegressor()), "mean", "gamma"),
        (lambda: xgb(objective="survival:cox"), "score", None),
        (lambda: cat(loss_function="Cox"), "score", None),
    ],
)
def test_objectives(make, predicts, family):
    y = CLAIMS + 1
    fitted = make().fit(X, y)
    model = read(fitted, y)
    assert (model.predicts, model.family) == (predicts, family)
    assert_allclose(model.predict(X)[:, 0], fitted.predict(X))


def test_rankers_give_a_score_that_is_not_named_for_the_outcome():
    grades, groups = CLAIMS.clip(0, 3).rename("grade"), np.arange(N) // 20
    for ranker in (
        lightgbm.LGBMRanker(n_estimators=3, verbose=-1).fit(X, grades, group=[20] * 30),
        xgboost.XGBRanker(n_estimators=3).fit(X, grades, qid=groups).get_booster(),
        catboost.CatBoostRanker(**QUIET).fit(X, grades, group_id=groups),
    ):
        model = read(ranker, grades)
        assert (model.predicts, model.outputs, model.classes) == ("score", ("score",), ())
        assert read_outcome(grades, model).name == "grade"


def test_logs_and_logits_of_an_objective_are_turned_back():
    bare = catboost.CatBoost({"loss_function": "Poisson", **QUIET}).fit(X, CLAIMS)
    assert read(bare, CLAIMS).inverse_link == "exp"
    assert_allclose(values(bare, CLAIMS), bare.predict(X, prediction_type="Exponent"))
    raw = xgboost.XGBClassifier(n_estimators=3, objective="binary:logitraw").fit(X, EVENT)
    for fitted in (raw, raw.get_booster(), make_pipeline(raw)):
        assert read(fitted, EVENT).predicts == "probability"
        assert_allclose(values(fitted, EVENT), expit(raw.predict(X, output_margin=True)), 1e-5)


def logit(rows):
    return 1.5 * rows["a"] - 1


@pytest.mark.parametrize("y", [EVENT, EVENT == 1, EVENT.map({0: "fine", 1: "late"}), EVENT + 1])
@pytest.mark.parametrize(
    "function",
    [
        logit,
        lambda rows: 100 * expit(logit(rows)),
        lambda rows: 600 - 40 * logit(rows),
        lambda rows: (600 - 40 * logit(rows)).astype(int),
    ],
)
def test_log_odds_percent_and_points_are_refused_until_they_are_declared(function, y):
    with pytest.raises(InputError, match="predicts="):
        read(function, y)
    model = read(function, y, predicts="score")
    scores, events = model.predict(X)[:, 0], read_outcome(y, model).values[:, 0]
    assert_allclose(scores, function(X))
    assert model.predicts == "score" and scores[events == 1].mean() > scores[events == 0].mean()


def test_a_declared_logit_is_a_probability():
    assert read(logit, EVENT, predicts="logit").classes == (0, 1)
    assert_allclose(values(logit, EVENT, predicts="logit"), expit(logit(X)))
    assert_allclose(values(logit, EVENT, predicts="logit", target_class=0), expit(-logit(X)))
    assert read(logit, EVENT, task="regression").predicts == "score"


@pytest.mark.parametrize(
    ("function", "y", "message"),
    [
        (lambda rows: 6 + 0.5 * rows["a"], PRICE, "predicts='log'"),
        (
            lambda rows: -0.3 + 0.4 * rows["a"],
            pd.Series(rng.poisson(0.74 * np.exp(0.4 * X["a"]))),
            "predicts='log'",
        ),
        (lambda rows: 6 + 0.01 * rows["b"], PRICE, "predicts='log'"),
        (lambda rows: (6 + 0.5 * rows["a"]) / np.log(10), PRICE, "base 10"),
        (lambda rows: np.exp(6 + 0.5 * rows["a"]), np.log(PRICE), "y looks like their logarithm"),
        (logit, expit(logit(X) + 0.3 * X["b"]), "predicts='logit'"),
    ],
)
def test_another_scale_is_named(function, y, message):
    with pytest.raises(InputError, match=message):
        read(function, y)
    assert_allclose(values(function, y, predicts="mean"), function(X))
    if "predicts='log'" in message:
        assert_allclose(values(function, y, predicts="log"), np.exp(function(X)))


@pytest.mark.parametrize("factor", [0.01, 0.1, 1 / 3, 1, 3, 100])
def test_a_model_that_is_only_too_high_or_low_is_not_refused(factor):
    random = np.random.default_rng(1)
    for level in np.geomspace(0.3, 3000, 25):
        for slope in (0.1, 0.6):
            means = level * np.exp(slope * X["a"])
            zeros = (random.random(N) < 0.1) * random.gamma(2, 5, N)
            for y in (random.poisson(means), means * random.gamma(9, 1 / 9, N), means * zeros):
                model = read(
                    lambda r, c=factor * level, s=slope: c * np.exp(s * r["a"]), pd.Series(y)
                )
                assert model.predicts == "mean"


def test_a_linear_model_of_two_classes_is_a_mean():
    for y in (EVENT, (X["a"] > 0).astype(int), (X["a"] > 2).astype(int)):
        assert read(linear_model.LinearRegression().fit(X, y), y).predicts == "mean"


@pytest.mark.parametrize(
    ("outcome", "inverse"),
    [
        ("np.log(price)", np.exp),
        ("np.log1p(price)", np.expm1),
        ("np.log(price + 5)", lambda x: np.exp(x) - 5),
        ("np.log10(Q('price'))", lambda x: 10**x),
        ("np.sqrt(price)", np.square),
    ],
)
def test_a_formula_s_outcome_is_turned_back_unless_y_is_not(outcome, inverse):
    fit = smf.ols(f"{outcome} ~ a", X.assign(price=PRICE)).fit()
    for y in (PRICE, None):
        assert_allclose(values(fit, y), inverse(fit.fittedvalues))
    assert_allclose(values(fit, pd.Series(fit.model.endog)), fit.fittedvalues)


@pytest.mark.parametrize("as_given", [lambda table: table, np.asarray], ids=["frame", "array"])
@pytest.mark.parametrize(
    "kind",
    [sm.NegativeBinomial, sm.GeneralizedPoisson, sm.ZeroInflatedPoisson, BetaModel,
     sm.ZeroInflatedNegativeBinomialP],
)  # fmt: skip
def test_statsmodels_parameters_are_not_taken_for_columns(kind, as_given):
    y = (CLAIMS + 1) / (CLAIMS.max() + 2) if kind is BetaModel else CLAIMS
    fit = kind(y, as_given(sm.add_constant(X))).fit(disp=0)
    for data in (X, sm.add_constant(X)):
        assert_allclose(values(fit, y, as_given(data)), fit.predict())


def test_more_of_statsmodels():
    design, table = sm.add_constant(X), X.assign(y=CLAIMS)
    inflated = sm.ZeroInflatedPoisson(CLAIMS, design[["const", "a"]], design[["const", "b"]])
    for fit in (
        inflated.fit(disp=0),
        sm.ZeroInflatedPoisson.from_formula("y ~ a", table).fit(disp=0),
    ):
        assert_allclose(values(fit, CLAIMS), fit.predict())
    codes = CLAIMS.clip(0, 2).map({0: "01", 1: "02", 2: "10"})
    assert read(sm.MNLogit(codes, design).fit(disp=0), codes).classes == ("01", "02", "10")
    assert read(smf.quantreg("y ~ a", table).fit(0.7), CLAIMS).predicts == Quantile(0.7)
    cox = sm.PHReg(PRICE, X).fit()
    assert read(cox, PRICE).predicts == "score"
    assert_allclose(values(cox, PRICE), X @ cox.params)


def test_labels_are_never_probabilities():
    rare = pd.Series(np.where(X["a"] > 2.2, 2.0, 1.0))
    svc = SVC().fit(X, rare)
    hinge = xgboost.XGBClassifier(n_estimators=3, objective="binary:hinge").fit(X, EVENT)
    for fitted, y, wanted in (
        (svc, rare, svc.predict(X) == 2),
        (lambda rows: svc.predict(rows), rare, svc.predict(X) == 2),
        (lambda rows: 1.0 * (rows["a"] > 0), EVENT, X["a"] > 0),
        (hinge, EVENT, hinge.predict(X)),
        (hinge.get_booster(), EVENT, hinge.predict(X)),
    ):
        assert read(fitted, y).predicts == "label"
        assert_allclose(values(fitted, y), wanted)


def test_a_margin_is_there_for_the_asking():
    svc = LinearSVC().fit(X, EVENT * 1.0)
    assert read(svc, EVENT).predicts == "label"
    assert read(svc, EVENT, predicts="score").threshold == 0
    assert_allclose(values(svc, EVENT, predicts="score"), svc.decision_function(X))
    assert_allclose(values(svc, EVENT, predicts="score", target_class=0), -svc.decision_function(X))


@pytest.mark.parametrize("fitted", [KMeans(3), make_pipeline(KMeans(3)), GaussianMixture(3)])
def test_clusters_are_labels(fitted):
    model = read(fitted.fit(X))
    assert model.predicts == "label"
    assert_allclose(model.predict(X), np.eye(3)[fitted.predict(X)])
    with pytest.raises(InputError, match="Leave y out"):
        read_outcome(PRICE, read(fitted, PRICE))


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize(
    "fitted",
    [
        OneVsRestClassifier(linear_model.LogisticRegression()),
        xgboost.XGBClassifier(n_estimators=3),
        catboost.CatBoostClassifier(loss_function="MultiLogloss", **QUIET),
    ],
)
def test_several_labels_are_refused_and_one_can_be_picked(fitted, n_labels):
    fitted.fit(X, np.column_stack([EVENT, X["b"] > 0, X["b"] > 1])[:, :n_labels])
    with pytest.raises(InputError, match="several outcomes or labels"):
        read(fitted, EVENT)
    first = values(fitted, EVENT, predict_function=lambda m, rows: m.predict_proba(rows)[:, 0])
    assert_allclose(first, fitted.predict_proba(X)[:, 0])


@pytest.mark.parametrize("with_labels", [False, True])
def test_a_dict_for_each_row_names_its_classes(with_labels):
    def session(rows):
        dicts = [{"yes": p, "no": 1 - p} for p in expit(logit(rows))]
        return [np.zeros(len(rows)), dicts] if with_labels else dicts

    y = EVENT.map({0: "no", 1: "yes"})
    assert read(session, y).outputs == ("yes",)
    assert_allclose(values(session, y), expit(logit(X)))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (pd.Series(zip(EVENT, PRICE, strict=True)), {}, "survival outcome"),
        (PRICE, {"predicts": "probability"}, "needs classes in y"),
        (EVENT, {"predicts": "odds"}, "predicts='odds' is not known"),
        (EVENT, {"predicts": "logit"}, "the model gives probabilities"),
        (EVENT, {"predicts": "label", "task": "regression"}, "does not go with"),
        (EVENT, {"exposure": YEARS}, "predicts classes"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(InputError, match=message):
        read(linear_model.LogisticRegression().fit(X, EVENT), y, **options)


def boosted_threshold(_):
    booster = catboost.CatBoostClassifier(**QUIET).fit(X, EVENT)
    booster.set_probability_threshold(0.2)
    return FrozenEstimator(booster)


@pytest.mark.parametrize("target_class", [0, 1])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: FixedThresholdClassifier(m, threshold=0.08),
        lambda m: FixedThresholdClassifier(m, threshold=0.9, pos_label=0),
        lambda m: FixedThresholdClassifier(m, threshold=-1, response_method="decision_function"),
        lambda m: GridSearchCV(make_pipeline(TunedThresholdClassifierCV(m, cv=2)), {}, cv=2),
        lambda m: TunedThresholdClassifierCV(m, scoring=make_scorer(f1_score, pos_label=0), cv=2),
        boosted_threshold,
    ],
)
def test_the_threshold_gives_the_model_s_own_decisions(wrap, target_class):
    fitted = wrap(linear_model.LogisticRegression()).fit(X, EVENT)
    model = read(fitted, EVENT, target_class=target_class)
    assert_allclose(model.predict(X)[:, 0] > model.threshold, fitted.predict(X) == target_class)
    squared = read(fitted, EVENT, predict_function=lambda m, x: m.predict_proba(x)[:, 1] ** 2)
    assert squared.threshold is None


def with_offset(library):
    """A fit to totals, and its own rates."""
    offsets = np.log(YEARS)
    if library == "lightgbm":
        fitted = lgbm(objective="poisson", learning_rate=0.8).fit(X, CLAIMS, init_score=offsets)
        return fitted, np.exp(fitted.predict(X, raw_score=True))
    if library == "catboost":
        fitted = cat(loss_function="Poisson", learning_rate=0.5).fit(X, CLAIMS, baseline=offsets)
        return fitted, fitted.predict(catboost.Pool(X, baseline=offsets)) / YEARS
    booster = xgb(objective="count:poisson", learning_rate=0.8)
    fitted = make_pipeline(FunctionTransformer(), booster) if "pipeline" in library else booster
    prefix = "xgbregressor__" if "pipeline" in library else ""
    fitted.fit(X, CLAIMS, **{f"{prefix}base_margin": offsets})
    return fitted, booster.predict(X, base_margin=offsets) / YEARS


def as_rate_model(estimator):
    estimator.fit(X, CLAIMS / YEARS, sample_weight=YEARS)
    return estimator, estimator.predict(X)


@pytest.mark.parametrize(
    "make",
    [
        *(lambda name=name: with_offset(name) for name in ("lightgbm", "catboost", "xgboost")),
        lambda: with_offset("xgboost in a pipeline"),
        lambda: as_rate_model(xgb(objective="count:poisson")),
        lambda: as_rate_model(xgb(objective="count:poisson", subsample=0.5)),
        lambda: as_rate_model(lgbm(objective="poisson")),
        lambda: as_rate_model(linear_model.PoissonRegressor(alpha=0)),
    ],
)
def test_with_exposure_the_model_and_its_clones_give_the_rate(make):
    fitted, rates = make()
    before, model = fitted.predict(X), read(fitted, CLAIMS, exposure=YEARS)
    table, rows = read_data(X), np.arange(N)
    again = refit(model, table, CLAIMS.to_numpy(), None, rows, exposure=YEARS)
    for one in (model, again):
        assert_allclose(one.predict(X)[:, 0], rates, rtol=1e-4)
    assert_allclose(fitted.predict(X), before)


def test_bare_boosters_and_statsmodels_give_the_rate():
    fitted, rates = with_offset("xgboost")
    for one in (fitted.get_booster(), FrozenEstimator(fitted)):
        assert_allclose(values(one, exposure=YEARS), rates, rtol=1e-5)
    design, table = sm.add_constant(X), X.assign(y=CLAIMS)
    for fit in (
        sm.Poisson(CLAIMS, design, exposure=YEARS).fit(disp=0),
        sm.NegativeBinomial(CLAIMS, design, offset=np.log(YEARS)).fit(disp=0),
        smf.glm("y ~ a", table, family=sm.families.Poisson(), offset=np.log(YEARS)).fit(),
    ):
        assert_allclose(values(fit, CLAIMS, exposure=YEARS) * YEARS, fit.predict())
        with pytest.raises(InputError, match="exposure="):
            read(fit, CLAIMS)
    with pytest.raises(InputError, match="no exposure"):
        read(sm.GLM(PRICE, design, offset=YEARS).fit(), PRICE, exposure=YEARS)
