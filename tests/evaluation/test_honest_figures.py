"""Scores and decisions come from honest predictions, and count each piece of evidence once."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.stats.proportion import proportion_confint

import paribus


def loans(n_rows=600, intercept=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    return x, 1 * (rng.random(n_rows) < expit(x["a"] - x["b"] + intercept))


def scores(explainer):
    return explainer.performance().table.set_index("scoring")


def test_a_report_compares_out_of_fold_decisions():
    x, y = loans()
    models = RandomForestClassifier(30, random_state=0).fit(x, y), LogisticRegression().fit(x, y)
    folds = KFold(5, shuffle=True, random_state=1)
    forest, linear = (paribus.Explainer(model, x, y, cv=folds) for model in models)
    ours, theirs = (cross_val_predict(model, x, y, cv=folds) for model in models)
    differs = ours != theirs
    summary = forest.report(compare_with=[linear]).summary
    assert f"decide differently on {differs.sum()} of the 600 rows" in summary
    assert f"RandomForestClassifier is right on {(ours == y)[differs].sum()} of" in summary


def test_a_report_compares_the_decisions_of_tuned_thresholds():
    x, y = loans(2000, intercept=-3)
    models = [
        FixedThresholdClassifier(model, threshold=0.08).fit(x[:1000], y[:1000])
        for model in (LogisticRegression(), LogisticRegression(C=0.01))
    ]
    first, second = (paribus.Explainer(model, x[1000:], y[1000:]) for model in models)
    share = np.mean(models[0].predict(x[1000:]) != models[1].predict(x[1000:]))
    assert share > 0.02
    assert f"of the 1,000 rows ({share:.1%})" in first.report(compare_with=[second]).summary


@pytest.mark.parametrize("task", ["regression", "classes", "few values"])
def test_ten_copies_of_each_row_tell_no_more_than_one(task):
    x, y = loans(400)
    x = x.round() if task == "few values" else x
    y = y + x["c"] if task == "regression" else y
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(400), 10))
    once, often = (
        paribus.Explainer(
            lambda r: expit(r["a"] - r["b"]),
            x.iloc[some].reset_index(drop=True),
            y.to_numpy()[some],
        )
        for some in (slice(None), rows)
    )
    for method in ("performance", "permutation_importance"):
        tables = [getattr(e, method)().table.query("scoring != 'headroom'") for e in (once, often)]
        widths = [np.ptp(table[["low", "high"]], axis=1) for table in tables]
        np.testing.assert_allclose(widths[1], widths[0], rtol=0.25, atol=1e-9)
    assert "3,600 rows of data repeat another" in often.performance().summary


@pytest.mark.parametrize("cv", [5, KFold(4, shuffle=True, random_state=0)])
def test_folds_keep_copies_together(cv):
    x, _ = loans(200)
    noise, rows = np.random.default_rng(1).normal(size=200), np.tile(np.arange(200), 5)
    x, y = x.iloc[rows], noise[rows]
    explainer = paribus.Explainer(KNeighborsRegressor(1).fit(x, y), x, y, cv=cv)
    assert scores(explainer).loc["r2", "score"] < -0.5


def test_splits_that_part_the_copies_are_refused():
    x, y = loans(200)
    x, y = pd.concat([x] * 10), np.tile(y, 10)
    with pytest.raises(paribus.InputError, match="on both sides of a split"):
        paribus.Explainer(LogisticRegression().fit(x, y), x, y, cv=list(KFold(5).split(x)))


def test_a_share_of_none_gets_the_interval_of_its_own_rows():
    x, y = np.arange(2000.0)[:, None], 1 * (np.arange(2000) < 207)
    three = scores(paribus.Explainer(lambda r: 0.1 + 0.8 * (r[:, 0] >= 1997), x, y))
    for name, trials in (("precision", 3), ("recall", 207)):
        high = proportion_confint(0, trials, method="wilson")[1]
        assert three.loc[name, ["low", "high"]].tolist() == pytest.approx([0, high], abs=1e-9)
    assert three.loc["balanced_accuracy", "high"] > 0.507
    none = scores(paribus.Explainer(lambda r: 0.1 + 0 * r[:, 0], x, y))
    assert "precision" not in none.index
    assert none.loc["f1", "high"] == pytest.approx(0.036, abs=0.001)


def test_a_perfect_ranking_of_three_events_is_far_from_sure():
    x = np.arange(1000.0)[:, None]
    found = scores(paribus.Explainer(lambda r: r[:, 0] / 1000, x, x[:, 0] > 996))
    assert found.loc["roc_auc", "score"] == pytest.approx(1)
    assert found.loc["roc_auc", "low"] < 0.6


@pytest.mark.parametrize(
    "scoring",
    [
        "roc_auc_ovo",
        "top_k_accuracy",
        "neg_log_loss",
        metrics.make_scorer(metrics.log_loss, response_method="predict_proba"),
        metrics.make_scorer(metrics.cohen_kappa_score),
    ],
)
def test_scorers_get_ordered_classes_in_the_order_that_they_expect(scoring):
    x, _ = loans()
    grades = ["low", "mid", "high"]
    noisy = 2 * x["a"] + np.random.default_rng(1).logistic(size=len(x)) / 2
    y = pd.Series(pd.cut(noisy, [-np.inf, -1, 1, np.inf], labels=grades), name="grade")
    fit = OrderedModel(y, x, distr="logit").fit(method="bfgs", disp=False)

    class Sorted(LogisticRegression):
        classes_ = np.array(sorted(grades))

        def decision_function(self, rows):
            return np.log(np.asarray(fit.predict(rows))[:, np.argsort(grades)])

        def predict_proba(self, rows):
            return softmax(self.decision_function(rows), axis=1)

    expected = metrics.get_scorer(scoring)(Sorted(), x, y.astype(str))
    found = paribus.Explainer(fit, x, y).permutation_importance(scoring=scoring, n_repeats=2)
    assert found.baseline[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        (lambda e: e.permutation_importance(n_repeats=10**9), "n_repeats=1,000,000,000"),
        (lambda e: e.local_fidelity(None, 19_999), "n_neighbors=19999"),
    ],
)
def test_a_request_without_bounds_is_refused(request_, named):
    x, y = loans(20_000)
    with pytest.raises(paribus.InputError, match=re.escape(named)):
        request_(paribus.Explainer(lambda r: expit(r["a"]), x, y))
