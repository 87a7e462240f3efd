"""Each verdict is given where it should be, for a reason that says why."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import TimeSeriesSplit, cross_val_predict
from sklearn.svm import LinearSVC

import paribus

N_ROWS = 3000
MIDDLE = {"a": 0.0, "b": 0.0, "c": 0.0, "d": 0.0, "kind": "x"}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(N_ROWS, 4)), columns=list("abcd"))
    return table.assign(kind=pd.Categorical(rng.choice(["x", "y"], N_ROWS), ["x", "y", "unused"]))


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(1).normal(size=N_ROWS)


def mean(rows):
    return (2 * rows["a"] + rows["b"]).fillna(0).clip(-99, 99)


def risk(rows):
    return special.expit(mean(rows) / 2)


def events(chances, seed=2):
    return np.random.default_rng(seed).random(len(chances)) < chances


def line(explainer, *arguments, **changes):
    return explainer.local_fidelity(MIDDLE | changes, *arguments).table.iloc[0]


@pytest.mark.parametrize(("count", "printed"), [(50, 0.47767), (100, 0.40467)])
def test_henry_gets_the_books_test(titanic_explainer, henry, expected, count, printed):
    in_r = expected(f"fidelity_henry_k{count}")
    result = titanic_explainer.local_fidelity(henry, count, metric="gower")
    found = result.table.iloc[0]
    assert found["prediction"] == pytest.approx(0.246)
    assert round(found["ks_statistic"], 5) == printed
    assert found["ks_p_value"] == pytest.approx(in_r["ks"]["p_value"], rel=0.01, abs=0)
    assert found["bias"] == pytest.approx(in_r["mean_residual_neighbors"])
    near = result.histogram.query("group == 'neighbors'")
    assert near["high"].tolist() == in_r["histogram"]["cut_points"][1:]
    assert near["count"].tolist() == in_r["histogram"]["counts_neighbors"]
    assert result.histogram["count"].sum() == 2207


@pytest.mark.parametrize(("year", "verdict"), [(1925, "underpredicts"), (1965, "overpredicts")])
def test_the_books_linear_model_misses_a_u_shape(
    apartments_explainer, book_apartments, year, verdict
):
    flats = book_apartments[book_apartments["construction.year"] == year]
    table = apartments_explainer.local_fidelity(flats).table
    assert set(table["verdict"]) - {"uncovered"} == {verdict}
    assert (
        table["reason"][table["verdict"] == verdict].str.contains("construction.year").mean() > 0.9
    )


def test_a_right_model_fits_and_the_summary_says_what_that_means(data, noise):
    result = paribus.Explainer(mean, data, mean(data) + noise).local_fidelity(MIDDLE)
    assert result.table[["verdict", "n_neighbors"]].iloc[0].tolist() == ["fits", 320]
    for words in ("right on average", "they came to", "not fitted to these rows"):
        assert words in result.summary


def test_figures_are_those_of_the_neighbors_by_their_definitions(data, noise):
    weights = np.random.default_rng(3).integers(5, size=N_ROWS)
    explainer = paribus.Explainer(mean, data, mean(data) + noise, sample_weight=weights)
    near = explainer.neighbors(MIDDLE, 60).positions[0]
    found = explainer.local_fidelity(MIDDLE, 60, metric="weighted_gower").table.iloc[0]
    ours, others = (np.repeat(f(noise, near), f(weights, near)) for f in (np.take, np.delete))
    assert found["bias"] == pytest.approx(ours.mean())
    assert found["local_error"] == pytest.approx(np.sqrt(np.mean(ours**2)))
    assert found["error_ratio"] == pytest.approx(np.sqrt(np.mean(ours**2) / np.mean(others**2)))
    assert found["ks_statistic"] == pytest.approx(stats.ks_2samp(ours, others).statistic)


def test_a_classifiers_error_ratio_is_against_its_own_probabilities(data):
    explainer = paribus.Explainer(risk, data, events(risk(data)))
    p = risk(data).to_numpy()[explainer.neighbors(MIDDLE, 320).positions[0]]
    found = line(explainer)
    assert found["error_ratio"] == pytest.approx(found["local_error"] / np.mean(p * (1 - p)) ** 0.5)


@pytest.mark.parametrize(
    ("flaw", "place", "named"),
    [
        (lambda d: d["c"] > 1, {"c": 1.5}, "alike in c,"),
        (lambda d: d["kind"] == "y", {"kind": "y"}, "alike in kind,"),
        (lambda d: np.sign(d["c"] * d["d"]), {"c": 1, "d": 1}, "alike in c and d,"),
    ],
)
def test_a_bias_where_the_model_is_blind_is_found_and_named(data, noise, flaw, place, named):
    explainer = paribus.Explainer(mean, data, mean(data) + noise - 0.6 * flaw(data))
    found = line(explainer, **place)
    assert found["verdict"] == "overpredicts"
    assert named in found["reason"]
    assert found["bias_low"] < -0.6 < found["bias_high"] < 0


def test_a_small_pocket_is_reported_at_a_small_size(data, noise):
    is_inside = np.hypot(2 * data["a"], data["b"]) < 0.2
    found = line(paribus.Explainer(mean, data, mean(data) + noise + 3 * is_inside))
    assert found["verdict"] == "underpredicts"
    assert found["n_neighbors"] < 320


def test_a_class_weighted_model_is_said_to_be_off_as_a_whole(data):
    x, y = data[list("ab")], events(risk(data) / 4)
    model = LogisticRegression(class_weight="balanced").fit(x, y)
    found = line(paribus.Explainer(model, x, y))
    assert found["verdict"] == "overpredicts"
    assert "whole model is off in the same way" in found["reason"]


def test_large_errors_without_a_bias_are_noisy(data, noise):
    explainer = paribus.Explainer(mean, data, mean(data) + noise * np.where(data["a"] > 1, 4, 1))
    found = line(explainer, a=1.6)
    assert found["verdict"] == "noisy"
    assert found["error_ratio"] > 1.5
    assert line(explainer, a=-1)["verdict"] == "fits"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"kind": "new"}, "kind = new never occurs"),
        ({"kind": "unused"}, "kind = unused never occurs"),
        ({"d": 8}, "d = 8 is well outside"),
        ({"d": -np.inf}, "d = -inf is well outside"),
        ({"c": np.nan}, "c is missing"),
        ({"a": 3, "b": -3}, "above all in b and a"),
    ],
)
def test_a_row_unlike_the_data_is_uncovered(data, noise, change, named):
    def model(rows):
        slight = rows["c"].fillna(0) + rows["d"].clip(-9, 9) + (rows["kind"] == "x")
        return mean(rows) + 0.01 * slight

    found = line(paribus.Explainer(model, data, model(data) + noise), **change)
    assert found["verdict"] == "uncovered"
    assert named in found["reason"]


@pytest.mark.parametrize("change", [{"kind": "new"}, {"d": 8}, {"d": -np.inf}, {"c": np.nan}])
def test_a_column_that_the_model_ignores_cannot_make_a_row_uncovered(data, noise, change):
    explainer = paribus.Explainer(mean, data, mean(data) + noise)
    assert line(explainer, **change).equals(line(explainer))


def test_a_column_that_matters_only_beyond_the_data_can(data, noise):
    def model(rows):
        return mean(rows) + (rows["d"] > 7)

    found = line(paribus.Explainer(model, data, mean(data) + noise), d=8)
    assert "d = 8 is well outside" in found["reason"]
    assert "the model uses it" in found["reason"]


def test_verdicts_do_not_depend_on_columns_that_nothing_uses(data, noise):
    y, rows = mean(data) + noise + (data["a"] > 1), data[:200].assign(b=lambda x: x.b + 0.01)
    wide, narrow = (
        paribus.Explainer(mean, table, y).local_fidelity(rows.assign(name="new")).table
        for table in (data.assign(name=[f"n{i}" for i in range(N_ROWS)]), data[["a", "b"]])
    )
    assert wide["verdict"].tolist() == narrow["verdict"].tolist()


def test_too_few_rows_are_inconclusive_and_as_many_as_are_asked_for_settle_it(data, noise):
    explainer = paribus.Explainer(mean, data, mean(data) + noise)
    settled = []
    for a in np.linspace(-1, 1, 15):
        found = line(explainer, 20, a=a)
        if found["verdict"] == "inconclusive":
            needed = int(found["reason"].split("n_neighbors=")[1].split(",")[0])
            assert 20 < needed < 1000
            settled.append(line(explainer, 2 * needed, a=a)["verdict"] != "inconclusive")
    assert len(settled) > 12
    assert np.mean(settled) > 0.5


def test_tolerance_and_confidence_move_the_verdict_and_the_interval(data, noise):
    explainer = paribus.Explainer(mean, data, mean(data) + noise)

    def judged(**settings):
        return explainer.local_fidelity(MIDDLE, **settings).table.iloc[0]

    assert judged(tolerance=0.01)["verdict"] == "inconclusive"
    assert judged(n_neighbors=20, tolerance=2)["verdict"] == "fits"
    assert judged(confidence=0.999)["bias_high"] > judged()["bias_high"]
    assert judged()["bias_high"] > judged(n_neighbors=320)["bias_high"]  # five sizes were tried


def test_a_rare_outcome_does_not_fit_on_the_strength_of_no_events(data):
    rare = risk(data) / 500
    explainer = paribus.Explainer(
        lambda r: risk(r) / 500, data, events(rare), task="classification"
    )
    assert "fits" not in set(explainer.local_fidelity(data[:200]).table["verdict"])


def test_copies_of_a_row_narrow_no_interval(data, noise):
    once = paribus.Explainer(mean, data[:900], (mean(data) + noise)[:900])
    order = np.tile(np.arange(900), 3)
    thrice = paribus.Explainer(mean, data.iloc[order], (mean(data) + noise).to_numpy()[order])
    first, second = line(once, 100), line(thrice, 300)
    widths = [found["bias_high"] - found["bias_low"] for found in (first, second)]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_an_exact_model_fits_and_one_off_by_a_constant_does_not(data):
    x = data[list("ab")]
    exact = LinearRegression().fit(x, mean(data))
    assert line(paribus.Explainer(exact, x, mean(data)))["verdict"] == "fits"
    assert line(paribus.Explainer(exact, x, mean(data) + 1))["verdict"] == "underpredicts"


def test_a_classifier_without_probabilities_is_always_inconclusive(data):
    x, y = data[list("ab")], events(risk(data))
    table = paribus.Explainer(LinearSVC().fit(x, y), x, y).local_fidelity().table
    assert set(table["verdict"]) == {"inconclusive"}
    assert table["reason"].str.contains("no probabilities").all()


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
def test_a_forest_never_fits_its_own_training_rows_but_may_fit_as_many_others(data, noise, kind):
    x, y = data[list("ab")], mean(data) + noise
    y = y > 0 if kind is RandomForestClassifier else y
    forest = kind(20, random_state=0).fit(x[:1500], y[:1500])
    trained = paribus.Explainer(forest, x[:1500], y[:1500]).local_fidelity()
    assert "fits" not in set(trained.table["verdict"])
    assert trained.table["reason"].str.contains("training rows").all()
    assert "training rows" in trained.summary
    held_out = paribus.Explainer(forest, x[1500:], y[1500:]).local_fidelity()
    assert "fits" in set(held_out.table["verdict"])


def test_under_cv_residuals_are_out_of_fold_and_nothing_fits(data, noise):
    x, y = data[list("ab")], mean(data) + noise
    explainer = paribus.Explainer(LinearRegression().fit(x, y), x, y, cv=list(_halves()))
    residuals = y - cross_val_predict(LinearRegression(), x, y, cv=_halves())
    found = line(explainer)
    assert found["bias"] == pytest.approx(
        residuals[explainer.neighbors(MIDDLE, 320).positions[0]].mean()
    )
    assert found["verdict"] == "inconclusive"
    assert "held-out" in found["reason"]


def test_rows_that_cv_never_holds_out_are_no_evidence(data, noise):
    x, y = data[list("ab")], mean(data) + noise
    explainer = paribus.Explainer(LinearRegression().fit(x, y), x, y, cv=TimeSeriesSplit(2))
    shown = explainer.local_fidelity(MIDDLE).side_by_side()[1:].query("neighbor >= 1000")
    assert line(explainer)["bias"] == pytest.approx((shown["outcome"] - shown["prediction"]).mean())


def test_a_residual_function_shapes_the_books_test_but_not_the_verdict(data, noise):
    plain, custom = (
        paribus.Explainer(mean, data, mean(data) + noise, residual_function=f).local_fidelity(
            MIDDLE
        )
        for f in (None, lambda y, prediction: abs(y - prediction))
    )
    assert custom.histogram["low"].min() == 0
    assert custom.table["ks_statistic"][0] != plain.table["ks_statistic"][0]
    pd.testing.assert_frame_equal(custom.table.iloc[:, :-2], plain.table.iloc[:, :-2])


def _halves():
    first, second = np.arange(0, N_ROWS, 2), np.arange(1, N_ROWS, 2)
    return [(first, second), (second, first)]
