"""Tests, scores and words follow what the model's number is."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels import api as sm
from support import drawn

import paribus

N_ROWS = 4000
FLAGS = ["overpredicts", "underpredicts"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x(rng):
    return pd.DataFrame(rng.normal(size=(N_ROWS, 3)), columns=list("abc"))


def rate(rows):
    return np.exp(rows["a"] - 1)


def scores(explainer):
    return explainer.performance().table.set_index("scoring")["score"]


def flagged(explainer, verdicts=FLAGS):
    return explainer.local_fidelity().table["verdict"].isin(verdicts).mean()


def test_a_quantile_booster_is_judged_by_its_coverage(x, rng):
    y = x["a"] + rng.normal(size=N_ROWS)
    model = lightgbm.LGBMRegressor(objective="quantile", alpha=0.9, num_leaves=4, verbose=-1)
    model.fit(x[:2000], y[:2000])
    x, y = x[2000:], y[2000:]
    explainer = paribus.Explainer(model, x, y)
    found = scores(explainer)
    assert found["coverage"] == pytest.approx(np.mean(y <= model.predict(x)))
    loss = metrics.mean_pinball_loss(y, model.predict(x), alpha=0.9)
    assert found.to_dict() == {
        "coverage": found["coverage"],
        "neg_mean_pinball_loss": pytest.approx(-loss),
    }
    assert flagged(explainer) < 0.15
    assert "90% quantile" in explainer.what_if(x[:1]).summary
    assert explainer.permutation_importance().scorings == ("neg_mean_pinball_loss",)
    drawn(explainer.performance().plot())


def test_a_mean_passed_off_as_a_quantile_is_too_low(x, rng):
    y = x["a"] + rng.normal(size=N_ROWS)
    explainer = paribus.Explainer(lambda r: r["a"], x, y, predicts=paribus.Quantile(0.9))
    assert flagged(explainer, ["underpredicts"]) > 0.95
    assert "where 90% should be" in explainer.local_fidelity(x[:1]).summary
    assert explainer.weak_spots().table["rule"].tolist() == ["all rows"]


def test_the_right_quantile_of_a_count_is_not_flagged_for_its_ties(x, rng):
    def median(rows):
        return stats.poisson.median(rate(rows))

    explainer = paribus.Explainer(median, x, rng.poisson(rate(x)), predicts=paribus.Quantile(0.5))
    assert flagged(explainer) < 0.02
    assert explainer.weak_spots().table.empty
    assert "level is off" not in explainer.performance().summary


def test_a_rate_is_scored_against_totals_over_their_exposure(x, rng):
    years = rng.uniform(0.05, 2, N_ROWS)
    claims = rng.poisson(years * rate(x))
    explainer = paribus.Explainer(
        rate, x.assign(years=years), claims, features=list(x), exposure="years"
    )
    found = scores(explainer)
    deviance = metrics.mean_poisson_deviance(claims / years, rate(x), sample_weight=years)
    assert found["neg_mean_poisson_deviance"] == pytest.approx(-deviance)
    assert found["observed_over_expected"] == pytest.approx(claims.sum() / (years @ rate(x)))
    assert flagged(explainer, [*FLAGS, "noisy"]) < 0.07
    assert explainer.weak_spots().table.empty


def test_without_the_exposure_the_factor_is_stated_and_exposure_named(x, rng):
    explainer = paribus.Explainer(rate, x, rng.poisson(0.05 * rate(x)))
    for result in explainer.performance(), explainer.weak_spots(), explainer.local_fidelity(x[:1]):
        assert "times as much" in result.summary
        assert "exposure" in result.summary


@pytest.mark.parametrize("seed", range(5))
def test_the_noise_of_a_right_poisson_model_is_no_weak_spot(x, seed):
    counts = np.random.default_rng(seed).poisson(5 * rate(x))
    assert paribus.Explainer(lambda r: 5 * rate(r), x, counts).weak_spots().table.empty


def test_noise_beyond_what_the_mean_explains_is_one(x, rng):
    frailty = np.where(x["c"] > 1, rng.gamma(0.5, 2, N_ROWS), 1)
    spots = paribus.Explainer(
        lambda r: 20 * rate(r), x, rng.poisson(20 * rate(x) * frailty)
    ).weak_spots()
    assert spots.table["rule"].str.contains("c >").any()


@pytest.mark.parametrize("factor", [3, 100, 10_000])
def test_amounts_that_are_mostly_zero_and_predicted_too_high_are_flagged(x, rng, factor):
    amounts = (rng.random(N_ROWS) < expit(x["a"] - 2)) * rng.exponential(100, N_ROWS)
    explainer = paribus.Explainer(lambda r: factor * 100 * expit(r["a"] - 2), x, amounts)
    assert flagged(explainer, ["overpredicts"]) > 0.7
    assert "all rows" in explainer.weak_spots().table["rule"].tolist()


def test_points_get_rank_scores_and_no_verdict(x, rng):
    y = rng.random(N_ROWS) < expit(x["a"])

    def points(rows):
        return 600 + 50 * rows["a"]

    explainer = paribus.Explainer(points, x, y, predicts="score")
    assert scores(explainer).to_dict() == pytest.approx(
        {
            "roc_auc": metrics.roc_auc_score(y, points(x)),
            "average_precision": metrics.average_precision_score(y, points(x)),
            "gini": 2 * metrics.roc_auc_score(y, points(x)) - 1,
            "ks": np.abs(np.subtract(*metrics.roc_curve(y, points(x))[:2])).max(),
        }
    )
    for method in explainer.local_fidelity, explainer.weak_spots:
        with pytest.raises(paribus.InputError, match="only ranks"):
            method()
    cut = paribus.Explainer(points, x, y, predicts="score", cutoff=620)
    assert scores(cut)["recall"] == pytest.approx(metrics.recall_score(y, points(x) >= 620))
    for page in cut.report(), cut.report(x[:1], advice=cut.advise(x[:1], ["a"])):
        assert "probabilit" not in page.summary
    drawn(cut.performance().plot())


def test_a_score_of_a_number_gets_spearmans_correlation_with_a_jackknifes_error(x, rng):
    x, y = x[:300], x["a"][:300] + rng.normal(size=300)
    table = paribus.Explainer(rate, x, y, predicts="score").performance().table
    assert table["score"].tolist() == pytest.approx([stats.spearmanr(rate(x), y).statistic])
    without = [stats.spearmanr(rate(x).drop(i), y.drop(i)).statistic for i in range(300)]
    half_width = 1.97 * np.std(without) * np.sqrt(299)
    assert (table["high"] - table["score"])[0] == pytest.approx(half_width, rel=0.05)


@pytest.mark.parametrize("is_classifier", [False, True])
def test_the_calibration_slope_is_statsmodels_with_its_robust_interval(x, rng, is_classifier):
    if is_classifier:
        y, model, family = (
            1 * (rng.random(N_ROWS) < expit(x["a"])),
            lambda r: expit(2 * r["a"]),
            sm.families.Binomial(),
        )
    else:
        y, model, family = (
            x["a"] + rng.normal(size=N_ROWS),
            lambda r: 2 * r["a"],
            sm.families.Gaussian(),
        )
    fit = sm.GLM(y, sm.add_constant(2 * x["a"]), family).fit(cov_type="HC0")
    line = (
        paribus.Explainer(model, x, y)
        .performance()
        .table.set_index("scoring")
        .loc["calibration_slope"]
    )
    assert line[["score", "low", "high"]].tolist() == pytest.approx(
        [fit.params["a"], *fit.conf_int().loc["a"]], abs=1e-4
    )


def test_one_cutoff_serves_scores_importance_advice_and_pages(x, rng, tmp_path):
    y = 1 * (rng.random(N_ROWS) < expit(x["a"] - 2))
    model = LogisticRegression().fit(x, y)
    explainer = paribus.Explainer(model, x, y, cutoff=0.08)
    flags = model.predict_proba(x)[:, 1] >= 0.08
    assert scores(explainer)["f1"] == pytest.approx(metrics.f1_score(y, flags))
    kappa = metrics.make_scorer(metrics.cohen_kappa_score)
    found = explainer.permutation_importance(
        scoring=["recall", kappa, metrics.f1_score], n_repeats=2
    )
    expected = [
        f(y, flags) for f in (metrics.recall_score, metrics.cohen_kappa_score, metrics.f1_score)
    ]
    assert found.baseline == pytest.approx(expected)
    for row in x[flags][:1], x[~flags][:1]:
        after = model.predict_proba(explainer.advise(row, ["a"]).rows)[0, 1]
        assert (after >= 0.08) != (model.predict_proba(row)[0, 1] >= 0.08)
        assert abs(logit(after) - logit(0.08)) < 0.2
    other = paribus.Explainer(model, x, y, cutoff=0.2, label="strict")
    count = np.sum(flags != (model.predict_proba(x)[:, 1] >= 0.2))
    explainer.report(compare_with=[other]).save(page := tmp_path / "report.html")
    assert f"{count:,} of the 4,000 rows" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"cutoff": 8}, "cutoff=8"),
        ({"cutoff": "high"}, "cutoff='high'"),
        ({"exposure": -np.ones(N_ROWS)}, "exposure"),
        ({"clusters": np.zeros(N_ROWS)}, "clusters"),
        ({"clusters": "customer"}, "customer"),
    ],
)
def test_an_argument_that_cannot_serve_is_named(x, options, named):
    with pytest.raises(paribus.InputError, match=named):
        paribus.Explainer(lambda r: expit(r["a"]), x, x["b"] > 0, **options)


@pytest.mark.parametrize("typo", [99_999, -99_999, 30_000])
def test_one_wild_outcome_turns_no_verdicts_and_is_named(typo):
    flats = paribus.datasets.apartments(4000).drop(columns="district")
    model = LinearRegression().fit(flats[:2000].drop(columns="price"), flats["price"][:2000])
    clean = flats[2000:]
    dirty = clean.assign(price=clean["price"].mask(clean.index == 2500, typo))
    before, after = (paribus.Explainer(model, table, "price") for table in (clean, dirty))
    verdicts = [e.local_fidelity().table["verdict"] for e in (before, after)]
    assert (verdicts[0] == verdicts[1]).mean() > 0.9
    assert not ((verdicts[0] == "underpredicts") & (verdicts[1] == "overpredicts")).any()
    assert "construction_year" in after.weak_spots().table["rule"][0]
    for result in after.local_fidelity(), after.weak_spots(), after.performance():
        assert "row 2500" in result.summary
    assert "Check" not in before.performance().summary
