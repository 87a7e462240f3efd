"""Models that were fitted to something other than `y` as it is: right answers, or a refusal."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from paribus import Explainer, InputError
from paribus.stats.scores.concordance import concordance
from paribus.stats.scores.truth import Truth

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
N = 1000
X = pd.DataFrame(rng.normal(size=(N, 2)), columns=["a", "b"])
Z = 0.5 * X["a"] + 0.2 * rng.normal(size=N)
YEARS = rng.uniform(0.5, 8, N)
CLAIMS = rng.poisson(YEARS * np.exp(-1 + 0.5 * X["a"]))
BASE_RATE = CLAIMS.sum() / YEARS.sum()
TIME = rng.exponential(np.exp(-X["a"]))
IS_SEEN = rng.random(N) < 0.6
SIGNED = np.where(IS_SEEN, TIME, -TIME * rng.random(N))


def scores(explainer):
    return explainer.performance().table.set_index("scoring")["score"]


def xgb(objective="count:poisson", **settings):
    return xgboost.XGBRegressor(
        objective=objective, n_estimators=30, max_depth=2, n_jobs=1, **settings
    )


def lgb(**settings):
    settings = {"objective": "poisson", "num_leaves": 4} | settings
    return lightgbm.LGBMRegressor(n_estimators=40, verbose=-1, n_jobs=1, **settings)


@pytest.mark.parametrize(
    ("link", "inverse", "options"),
    [
        (np.log, np.exp, {"predicts": "log"}),
        (logit, expit, {"predicts": "logit"}),
        (np.log, np.exp, {"predict_function": lambda m, x: np.exp(m.predict(x))}),
        (np.log1p, np.expm1, {"predict_function": lambda m, x: np.expm1(m.predict(x))}),
    ],
)
def test_clones_are_fitted_on_the_model_s_scale(link, inverse, options):
    y = inverse(Z + 1)
    explainer = Explainer(LinearRegression().fit(X, link(y)), X, y, cv=KFold(3), **options)
    wanted = inverse(cross_val_predict(LinearRegression(), X, link(y), cv=KFold(3)))
    assert scores(explainer)["r2"] == pytest.approx(r2_score(y, wanted))


def test_an_objective_with_a_link_of_its_own_is_refitted_to_y():
    y = CLAIMS / YEARS + 1
    fitted = lgb(objective=lambda y, raw: (np.exp(raw) - y, np.exp(raw))).fit(X, y)
    found = scores(Explainer(fitted, X, y, predicts="log", cv=3))
    assert found["observed_over_expected"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("y", "target", "back", "why"),
    [
        (Z + 9, (Z + 9) / 1000, lambda p: 1000 * p, "average"),
        (np.exp(3 * Z), 12 * np.exp(3 * Z), lambda p: p / 12, "average"),
        (Z, Z / 3, lambda p: 3 * p, "standard deviation"),
        (Z, -Z, np.negative, "order"),
    ],
)
def test_clones_that_are_unlike_the_model_are_refused(y, target, back, why):
    fitted = LinearRegression().fit(X, target)
    explainer = Explainer(fitted, X, y, cv=3, predict_function=lambda m, x: back(m.predict(x)))
    with pytest.raises(InputError, match=f"not like it: .*{why}"):
        explainer.performance()


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), KNeighborsRegressor(1), lgb(objective="l2")]
)
@pytest.mark.parametrize("n_rows", [30, 500])
@pytest.mark.parametrize("is_seen", [True, False])
def test_clones_of_high_variance_are_not_refused(model, n_rows, is_seen):
    for y in (TIME[::-1] ** 2, Z + X["b"].to_numpy()[::-1]):
        rows = slice(n_rows) if is_seen else slice(-n_rows, None)
        model.fit(X[:n_rows], y[:n_rows])
        assert scores(Explainer(model, X[rows], y[rows], cv=3))["r2"] < 0.5


def test_clones_of_the_past_are_not_refused_for_a_trend():
    y = Z + 20 * (np.arange(N) > 0.7 * N)
    found = scores(Explainer(LinearRegression().fit(X, y), X, y, cv=TimeSeriesSplit(2)))
    assert found["r2"] < 0


def test_a_survival_model_is_not_refitted_to_its_events():
    with pytest.raises(InputError, match="fitted to times"):
        Explainer(xgb("survival:cox").fit(X, SIGNED), X, IS_SEEN, cv=3)


def test_a_model_of_totals_is_not_multiplied_by_the_exposure_again():
    data = X.assign(years=YEARS, y=CLAIMS)
    glm = smf.glm("y ~ a + np.log(years)", data, family=sm.families.Poisson()).fit()
    for fitted in (glm, lgb().fit(data[["a", "years"]], CLAIMS), lgb().fit(X, CLAIMS)):
        with pytest.raises(InputError, match="predict totals"):
            Explainer(fitted, data, "y", exposure="years")
    with pytest.raises(InputError, match="predict totals"):
        Explainer(glm, data, exposure="years")
    assert Explainer(glm, data, "y", exposure="years", predicts="mean").outputs == ["y"]


def test_a_rate_may_read_the_exposure_or_be_wrong_by_its_mean():
    data = X.assign(years=YEARS)
    fitted = lgb().fit(data, CLAIMS / YEARS, sample_weight=YEARS)
    too_high = lambda rows: YEARS.mean() * fitted.predict(rows)  # noqa: E731
    for model, ratio in ((fitted, 1), (too_high, 1 / YEARS.mean())):
        found = scores(Explainer(model, data, CLAIMS, exposure="years"))
        assert found["observed_over_expected"] == pytest.approx(ratio, rel=0.03)


@pytest.mark.parametrize(("make", "offset"), [(lgb, "init_score"), (xgb, "base_margin")])
def test_an_offset_with_a_base_rate_is_named_and_can_be_given(make, offset):
    fitted = make().fit(X, CLAIMS, **{offset: np.log(YEARS * BASE_RATE)})
    with pytest.raises(InputError, match="held a base rate"):
        Explainer(fitted, X, CLAIMS, exposure=YEARS)
    found = scores(Explainer(fitted, X, CLAIMS, exposure=YEARS * BASE_RATE))
    assert found["observed_over_expected"] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_xgboost_on_subsamples_gives_its_rate_without_y(seed):
    fitted = xgb(subsample=0.7, random_state=seed).fit(X, CLAIMS / YEARS, sample_weight=YEARS)
    assert_allclose(Explainer(fitted, X, exposure=YEARS).predict(X), fitted.predict(X), rtol=1e-5)
    fitted.fit(X, CLAIMS, base_margin=np.log(YEARS))
    wanted = fitted.predict(X, base_margin=np.zeros(N))
    assert_allclose(Explainer(fitted, X, exposure=YEARS).predict(X), wanted, rtol=1e-5)


def test_xgboost_that_hides_its_offset_needs_y():
    fitted = xgb(base_score=2.0).fit(X, CLAIMS / YEARS, sample_weight=YEARS)
    with pytest.raises(InputError, match="Pass y"):
        Explainer(fitted, X, exposure=YEARS)


def harrell(times, risks, weights):
    first, second = np.abs(times)[:, None], np.abs(times)
    is_known = (times >= 0)[:, None] & ((first < second) | ((first == second) & (times < 0)))
    pairs = is_known * np.outer(weights, weights)
    return (pairs * (np.sign(risks[:, None] - risks) + 1) / 2).sum() / pairs.sum()


@pytest.mark.parametrize("seed", range(5))
def test_concordance_and_its_influences_agree_with_a_count_of_all_pairs(seed):
    draw = np.random.default_rng(seed)
    times, risks = draw.integers(-9, 9, 60) * 1.0, draw.integers(0, 11, 60) * 1.0
    weights = draw.dirichlet(np.ones(60))
    truth = Truth(times[None], weights, is_reversed=True, has_censoring=True)
    [value], [influence] = concordance(truth, risks[None, None])
    assert value == pytest.approx(harrell(times, risks, weights))
    moved = [harrell(times, risks, weights + step) for step in 1e-7 * np.eye(60)]
    assert_allclose(influence, (np.array(moved) - value) / 1e-7, atol=1e-4)


@pytest.mark.parametrize("y", [TIME, SIGNED], ids=["times", "signed"])
@pytest.mark.parametrize(
    "fit",
    [
        lambda: xgb("survival:cox").fit(X, SIGNED),
        lambda: sm.PHReg(np.abs(SIGNED), X, status=IS_SEEN).fit(),
        lambda: catboost.CatBoostRegressor(
            20, depth=2, loss_function="Cox", verbose=0, allow_writing_files=False, thread_count=1
        ).fit(X, SIGNED),
    ],
)
def test_a_hazard_is_scored_by_concordance(fit, y):
    explainer = Explainer(fit(), X, y, engine="generic")
    wanted = harrell(y, explainer.predict(X), np.ones(N))
    assert scores(explainer)["concordance"] == pytest.approx(wanted)
    importance = explainer.permutation_importance(n_repeats=2).table.set_index("feature")
    assert importance.importance["a"] == pytest.approx(wanted - 0.5, abs=0.04)
    with pytest.raises(InputError, match="concordance"):
        explainer.permutation_importance(scoring="rank_correlation")


def test_any_score_that_runs_against_y_is_oriented_also_in_a_comparison():
    risk, life = (Explainer(f, X, TIME, predicts="score") for f in (lambda x: x.a, lambda x: -x.a))
    assert risk.permutation_importance(n_repeats=2).table.importance.max() > 0.15
    for first, second in ((risk, life), (life, risk)):
        assert first.compare(second).table["difference"].tolist() == [0]


@pytest.mark.parametrize(
    "left", ["np.log(p/1000)", "np.log(p / area)", "I(p/1000)", "np.cbrt(p)", "I(p - area)"]
)
def test_a_left_side_that_cannot_be_undone_needs_y_on_its_scale(left):
    data = X.assign(p=np.exp(6 + Z), area=40 + 5 * YEARS)
    fit = smf.ols(f"{left} ~ a", data).fit()
    with pytest.raises(InputError, match="y is not on that scale"):
        Explainer(fit, data, "p")
    assert scores(Explainer(fit, data, fit.model.endog))["r2"] == pytest.approx(fit.rsquared)


@pytest.mark.parametrize(("left", "added"), [("np.log(1 + p)", 1), ("I(np.log( p ))", 0)])
def test_a_logarithm_is_undone_however_it_is_written(left, added):
    data = X.assign(p=np.exp(Z))
    fit = smf.ols(f"{left} ~ a", data).fit()
    assert_allclose(Explainer(fit, data, "p").predict(data), np.exp(fit.fittedvalues) - added)


def test_a_statsmodels_fit_goes_by_its_model_s_name():
    fits = sm.OLS(Z, X).fit(), sm.Logit(IS_SEEN, X).fit(disp=0), sm.GLM(Z, X).fit()
    assert [Explainer(fit, X).label for fit in fits] == ["OLS", "Logit", "GLM"]


def test_lightgbm_s_zero_as_missing_is_read_but_spares_a_flag():
    data = pd.DataFrame({"area": YEARS * (X["b"] < 1), "lift": 1 * IS_SEEN})
    fitted = lgb(objective="l2", zero_as_missing=True).fit(data, YEARS + 20 * (X["b"] >= 1))
    for model in (fitted, fitted.booster_):
        explainer = Explainer(model, data, engine="generic")
        values = explainer.what_if(data[:1]).table.groupby("feature")["value"].min()
        assert values["area"] >= 0.5
        assert values["lift"] == 0
        assert_allclose(explainer.predict(data), fitted.predict(data))


def test_a_score_is_no_probability_on_any_scale():
    margins = Explainer(LinearSVC().fit(X, Z > 0), X, Z > 0, predicts="score")
    for scale in ("logit", "log"):
        with pytest.raises(InputError, match=f"scale='{scale}' needs"):
            margins.what_if(X[:1], scale=scale)
