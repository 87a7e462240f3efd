import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest, ks_2samp
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import LinearSVC
from support import drawn

import paribus

NAMES = metrics.get_scorer_names()

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
NOISY = X + RNG.normal(size=X.shape)
CASES = {
    "regression": (LinearRegression(), NOISY[:, 0]),
    "binary": (LogisticRegression(), 1 * (NOISY[:, 0] > 0)),
    "threshold": (FixedThresholdClassifier(LogisticRegression(), threshold=0.2), NOISY[:, 0] > 0),
    "decisions": (LinearSVC(), 1 * (NOISY[:, 0] > 0)),
    "three classes": (LogisticRegression(), np.array(["a", "b", "c"])[NOISY.argmax(axis=1)]),
}


def scores(explainer):
    return explainer.performance().table.set_index("scoring")


@pytest.mark.parametrize("case", CASES)
def test_each_score_is_scikit_learn_s_on_repeated_rows_and_is_drawn(case):
    model, y = CASES[case]
    model.fit(X, y)
    counts = np.random.default_rng(1).integers(0, 5, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    result = paribus.Explainer(model, X, y, sample_weight=counts).performance()
    for line in result.table.query("scoring in @NAMES").itertuples():
        assert line.score == pytest.approx(
            metrics.get_scorer(line.scoring)(model, X[rows], y[rows])
        )
        assert line.low < line.score < line.high
    other = paribus.Explainer(model, X, y, label="other").performance()
    assert ("Residual" if case == "regression" else "Observed") in drawn(result.plot(other))


def test_the_book_s_models_score_as_in_r(titanic_explainer, apartments_explainer, expected):
    forest, linear = (part["measures"] for part in expected("model_performance").values())
    ours = scores(titanic_explainer)["score"].rename({"roc_auc": "auc"})
    assert ours[list(forest)].to_dict() == pytest.approx(forest)
    ours = scores(apartments_explainer)["score"].abs()
    names = ["neg_mean_squared_error", "neg_root_mean_squared_error", "r2"]
    assert ours[[*names, "neg_median_absolute_error"]].tolist() == pytest.approx([*linear.values()])


@pytest.mark.parametrize("n_wrong", [0, 7])
def test_the_interval_of_accuracy_is_wilson_s(n_wrong):
    y = 1 * ((X[:, 0] > 0) != (np.arange(400) < n_wrong))
    line = scores(paribus.Explainer(lambda rows: expit(rows[:, 0]), X, y)).loc["accuracy"]
    wilson = binomtest(400 - n_wrong, 400).proportion_ci(method="wilson")
    assert [line["low"], line["high"]] == pytest.approx(list(wilson), abs=2e-4)


@pytest.mark.parametrize("is_classifier", [False, True])
def test_intervals_cover_the_scores_of_a_large_sample(is_classifier):
    rng = np.random.default_rng(2)

    def sample(n_rows):
        x = rng.normal(size=(n_rows, 1))
        y = x[:, 0] + rng.logistic(size=n_rows)
        link, y = (expit, 1 * (y > 0)) if is_classifier else (np.array, y)
        return scores(paribus.Explainer(link, x, y)).drop("headroom")  # a fit's, not the model's

    truth = sample(200_000)["score"]
    samples = [sample(400) for _ in range(150)]
    covered = pd.concat([(s["low"] <= truth) & (truth <= s["high"]) for s in samples], axis=1)
    assert covered.mean(axis=1).between(0.89, 0.995).all()


def test_a_score_that_one_class_leaves_undefined_is_left_out():
    model, _ = CASES["binary"]
    table = scores(paribus.Explainer(model.fit(X, CASES["binary"][1]), X, np.ones(400, dtype=int)))
    assert "roc_auc" not in table.index
    assert np.isfinite(table[["score", "low", "high"]].to_numpy()).all()


def test_the_title_tells_a_calibrated_model_from_a_timid_one():
    x = np.random.default_rng(3).normal(size=(4000, 1))
    y = 1 * (np.random.default_rng(4).random(4000) < expit(2 * x[:, 0]))
    right, timid = (paribus.Explainer(lambda r, k=k: expit(k * r), x, y) for k in (2, 0.7))
    assert "no clear bias" in repr(right.performance().plot())
    assert "clearly off" in repr(timid.performance().plot())


@pytest.mark.parametrize("decimals", [1, 9])
def test_gini_ks_and_the_tables_behind_the_charts(decimals):
    y, risk = CASES["binary"][1], expit(X[:, 0]).round(decimals)
    explainer = paribus.Explainer(lambda rows: expit(rows[:, 0]).round(decimals), X, y, cutoff=0.4)
    table, result = scores(explainer), explainer.performance()
    assert table.loc["gini"].tolist()[1:] == pytest.approx([*2 * table.loc["roc_auc"][1:] - 1])
    assert table.score["ks"] == pytest.approx(ks_2samp(risk[y == 1], risk[y == 0]).statistic)

    groups = result.calibration
    parts = np.split(np.argsort(risk), groups.n_rows.cumsum())[:-1]
    assert groups.outcome.tolist() == pytest.approx([y[rows].mean() for rows in parts])
    assert groups.prediction.tolist() == pytest.approx([risk[rows].mean() for rows in parts])

    for line in result.cutoffs.itertuples():
        is_flagged = risk >= line.cutoff
        assert line.n_flagged == is_flagged.sum()
        assert line.precision == pytest.approx(metrics.precision_score(y, is_flagged))
        assert line.true_positive_rate == pytest.approx(is_flagged[y == 1].mean())
        assert line.false_positive_rate == pytest.approx(is_flagged[y == 0].mean())
    assert -np.diff([len(y), *result.cutoffs.n_flagged, 0]).max() >= 10
    assert f"catches {(risk[y == 1] >= 0.4).mean():.0%}" in drawn(result.plot_cutoffs(result))


def test_too_few_rows_are_not_drawn_and_a_regression_has_no_cut_offs():
    result = paribus.Explainer(lambda rows: rows[:, 0], X[:6], NOISY[:6, 0]).performance()
    assert not any(result.plot().spec()["datasets"].values())
    with pytest.raises(paribus.InputError, match="no cut-offs"):
        result.plot_cutoffs()
