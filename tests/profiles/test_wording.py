"""Predictions, curves and changes in words, and the charts that go with them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import drawn

import paribus
from paribus.quantity import Quantity, aligned

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": np.arange(-100, 101).repeat(3) / 10, "b": RNG.lognormal(8, 1.5, 603)})


def records(chart, field):
    return [r for data in chart.spec()["datasets"].values() for r in data if field in r]


def test_a_prediction_is_read_on_its_own_side_of_the_cutoff_and_never_as_certain():
    quantity = Quantity("chance", is_share=True, cutoff=0.4)
    assert [*map(quantity.text, (0.726, 0.3996, 0.4, 0.9996, 0.00123))] == [
        "73%", "39.96%", "40%", "99.96%", "0.12%",
    ]  # fmt: skip
    for value in 0.4 + RNG.normal(size=200) * 10.0 ** RNG.integers(-8, -1, 200):
        assert (float(quantity.text(value)[:-1]) >= 40) == (value >= 0.4)


def test_a_column_has_one_format():
    assert aligned([0.5, 0.519, 0.04, np.nan]) == ["0.500", "0.519", "0.040", ""]
    assert aligned([900.0, 12_000.4]) == ["900", "12,000"]
    assert aligned([1000.01, 1000.05]) == ["1000.01", "1000.05"]


@pytest.mark.parametrize(
    ("curve", "words"),
    [
        (lambda a: 2 * a, "it rises from -20 at -10 to 20 at 10 "),
        (lambda a: a**2, "it falls from 100 at -10 to 0 at 0, then rises to 100 at 10 "),
        (lambda a: -a + 0.3 * np.sin(np.pi * a), "it falls from 10 at -10 to -10 at 10 "),
        (lambda a: np.cos(np.pi * a / 2), "it goes up and down, between -1 at"),
    ],
)
def test_a_summary_names_the_feature_and_the_curves_real_shape(curve, words):
    explainer = paribus.Explainer(lambda rows: curve(rows["a"]), X)
    assert f"With a, {words}" in explainer.partial_dependence(grid_resolution=300).summary


def test_a_summary_gives_the_nearest_value_that_crosses_the_cutoff():
    y = pd.Series(np.where(X["a"] > 0, "yes", "no"), name="default")
    explainer = paribus.Explainer(lambda rows: expit(rows["a"] - 0.05), X, y, cutoff=0.5)
    summary = explainer.what_if({"a": 1, "b": 3000}, grid_resolution=300).summary
    assert summary.startswith("For this row the probability of default is 72%, over the cut-off")
    assert summary.endswith("If a were 0 instead of 1, it would be 49%, under the cut-off of 50%.")


def test_a_change_that_no_similar_row_has_is_not_offered():
    twins = pd.DataFrame({"a": X["a"], "b": X["a"] + RNG.normal(0, 0.1, len(X))})
    explainer = paribus.Explainer(lambda rows: rows["a"], twins, cutoff=5)
    change = explainer.what_if({"a": -5, "b": -5}).nearest_change
    assert not change.crosses_cutoff and -5 < change.value < 0
    assert change.sentence.startswith("No realistic change in one feature was found to cross")


def test_a_ranking_of_some_features_says_so():
    explainer = paribus.Explainer(lambda rows: rows["a"] * rows["b"], X.assign(c=X["a"] % 1))
    for result in (
        explainer.what_if(X.assign(c=0)[:1], ["a", "b"]),
        explainer.partial_dependence(["a", "b"]),
        explainer.interactions(["a", "b"]),
    ):
        assert "of the 2 features examined" in result.summary
    assert "examined" not in explainer.partial_dependence().summary


def test_an_axis_ends_where_the_rows_thin_out_but_keeps_the_row():
    explainer = paribus.Explainer(lambda rows: np.log(rows["b"]), X)
    usual, top = X["b"].quantile(0.95), X["b"].max()
    assert top > 5 * usual
    for chart in (explainer.what_if(X[:1], "b").plot(), explainer.partial_dependence("b").plot()):
        assert 0.95 * usual < max(r["x"] for r in records(chart, "x")) < 1.6 * usual
        assert "leave out the most extreme values" in " ".join(chart.spec()["title"]["subtitle"])
    wide = explainer.what_if(X.nlargest(1, "b"), "b").plot()
    assert max(r["x"] for r in records(wide, "x")) == pytest.approx(top)


def test_the_cutoff_the_goal_and_a_missing_number_are_drawn():
    data = X.assign(a=X["a"].where(X.index % 2 == 0))
    explainer = paribus.Explainer(lambda rows: rows["a"].fillna(30), data, cutoff=4)
    chart = explainer.what_if(data[1:2], "a").plot(goal=(-np.inf, 0))
    assert all(text in drawn(chart) for text in (">cut-off 4<", ">missing<", 'opacity="0.16"'))
    assert {r["prediction"] for r in records(chart, "at") if r["at"] == "missing"} == {30}
    known = explainer.what_if(data[:1], "a")
    assert known.table["value"].notna().all()
    assert [r["prediction"] for r in records(known.plot(), "at") if r["at"] == "missing"] == [30]
    assert ">cut-off 4<" in drawn(explainer.break_down(data[:1]).plot())


def test_partial_dependence_draws_missing_for_each_group():
    data = X.assign(a=X["a"].where(X.index % 2 == 0), flag=X.index % 3 == 0)
    explainer = paribus.Explainer(lambda rows: rows["a"].fillna(30) + rows["flag"], data)
    points = records(explainer.partial_dependence("a", by="flag").plot(), "at")
    at_missing = {r["line"]: r["prediction"] for r in points if r["at"] == "missing"}
    assert at_missing == pytest.approx({"False": 30, "True": 31})


def test_no_calibration_point_of_a_rare_event_spans_most_probabilities():
    rng = np.random.default_rng(0)
    chances = expit(rng.normal(-8, 3.5, (20_000, 1)))
    y = rng.random(len(chances)) < chances[:, 0]
    result = paribus.Explainer(lambda rows: rows[:, 0], chances, y, cutoff=0.2).performance()
    ends = result.calibration["n_rows"].cumsum()[:-1]
    assert max(map(np.ptp, np.split(np.sort(chances[:, 0]), ends))) <= 0.25
    assert result.calibration["n_rows"].sum() == len(y)
    assert ">cut-off 20%<" in drawn(result.plot())


def test_a_waterfall_is_sorted_unless_an_order_was_given():
    explainer = paribus.Explainer(lambda rows: rows["a"] + 1e-6 * rows["b"], X)
    for order, first in (None, "a"), (["b", "a"], "b"):
        bars = records(explainer.break_down(X[:1], order=order).plot(), "step")
        assert bars[1]["step"].startswith(first)


def test_a_picture_warns_of_letters_that_no_font_has(tmp_path):
    def save(name):
        explainer = paribus.Explainer(lambda rows: rows[name], X.rename(columns={"a": name}))
        explainer.partial_dependence(name, grid_resolution=3).plot().save(tmp_path / "chart.png")

    with pytest.warns(UserWarning, match="No installed font has"):
        save("\U00018b00")  # Khitan, which no usual font has
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        save("größe")
