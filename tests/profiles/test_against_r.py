"""The book's own models give what R's DALEX, ingredients and ceterisParibus give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paribus

PASSENGERS = ["henry", "johnny_d"]


def along(table, grid):
    """The predictions at R's grid points, in R's order."""
    key = "level" if isinstance(grid[0], str) else "value"
    return table.set_index(key)["prediction"].loc[grid].to_numpy()


def test_henry_has_the_books_prediction(titanic_explainer, henry):
    assert titanic_explainer.predict(henry) == pytest.approx([0.246])


@pytest.mark.parametrize("passenger", PASSENGERS)
@pytest.mark.parametrize("kind", ["uniform", "quantiles"])
def test_profiles_on_rs_grids(titanic_explainer, expected, passenger, kind):
    r = expected(f"profile_{passenger}")
    profiles = r[kind]["profiles"]
    grid = {name: profile["grid"] for name, profile in profiles.items()}
    table = titanic_explainer.what_if(r["instance"], grid=grid).table
    for name, profile in profiles.items():
        assert_allclose(along(table[table.feature == name], profile["grid"]), profile["yhat"])


@pytest.mark.parametrize(
    ("feature", "grid", "kind"), [("age", "uniform", "uniform"), ("fare", "quantile", "quantiles")]
)
def test_grids_are_rs_plus_the_rows_own_value(
    titanic_explainer, expected, henry, feature, grid, kind
):
    theirs = expected("profile_henry")[kind]["profiles"][feature]["grid"]
    table = titanic_explainer.what_if(henry, feature, grid=grid).table
    assert_allclose(table.value, np.unique([*theirs, henry[feature]]))


@pytest.mark.parametrize("passenger", PASSENGERS)
def test_oscillations_are_rs_empirical_ones(titanic_explainer, expected, passenger):
    r = expected(f"oscillations_{passenger}")
    ours = titanic_explainer.what_if(r["instance"]).oscillations().table.set_index("feature")
    assert ours.oscillation.to_dict() == pytest.approx(r["empirical"]["oscillations"], rel=0.02)


@pytest.mark.parametrize("feature", ["age", "class"])
def test_stability_has_rs_neighbors_and_profiles(titanic_explainer, expected, henry, feature):
    r = expected(f"stability_henry_{feature}_k10")
    result = titanic_explainer.local_stability(
        henry, feature, metric="gower", grid={feature: r["grid"]}
    )
    table = result.profiles
    assert set(table.neighbor.dropna()) == set(r["neighbors"]["rows"])
    assert_allclose(along(table[table.neighbor.isna()], r["grid"]), r["instance_profile"])
    for neighbor, profile in zip(r["neighbors"]["rows"], r["neighbor_profiles"], strict=True):
        assert_allclose(along(table[table.neighbor == neighbor], r["grid"]), profile)


def test_quantile_positions(apartments_explainer, expected):
    r = expected("what_if_apartment")
    profiles = r["what_if"]["profiles"]
    grid = {name: profile["new_x"] for name, profile in profiles.items()}
    table = apartments_explainer.what_if(r["instance"], list(grid), grid=grid).table
    for name, profile in profiles.items():
        ours = table[table.feature == name]
        assert ours["quantile"][ours.is_actual].item() == pytest.approx(profile["x_quant"])
        assert_allclose(along(ours, profile["new_x"]), profile["y_hat"])


def test_two_feature_grid(apartments_explainer, expected):
    r = expected("what_if_apartment")
    surface = r["what_if_2d"]
    grid = {surface["vname1"]: surface["new_x1"], surface["vname2"]: surface["new_x2"]}
    table = apartments_explainer.what_if_2d(r["instance"], list(grid), grid=grid).table
    cells = list(zip(*grid.values(), strict=True))
    assert_allclose(table.set_index(["value_x", "value_y"]).prediction.loc[cells], surface["y_hat"])


@pytest.mark.parametrize(("ours", "theirs"), [("partial", "partial"), ("local", "conditional")])
def test_mean_profiles(book_forest, titanic, expected, ours, theirs):
    r = expected("model_profile_titanic")
    explainer = paribus.Explainer(book_forest, titanic.iloc[r["rows"]], "survived")
    for name, profile in r[theirs]["profiles"].items():
        result = getattr(explainer, f"{ours}_dependence")(name, grid={name: profile["grid"]})
        assert_allclose(result.table.prediction, profile["yhat"])


@pytest.mark.parametrize("passenger", PASSENGERS)
@pytest.mark.parametrize("kind", ["break_down", "fixed_order", "interactions"])
def test_break_down(titanic_explainer, expected, passenger, kind):
    whole = expected(f"break_down_{passenger}")
    r = whole[kind]
    result = titanic_explainer.break_down(
        whole["instance"],
        order=r["order"] if kind == "fixed_order" else None,
        interactions=kind == "interactions",
    )
    steps = [
        [set(step.split(":")) for step in order] for order in (result.table.feature, r["order"])
    ]
    assert steps[0] == steps[1]
    assert result.baseline == pytest.approx(r["intercept"])
    assert_allclose(result.table.contribution, r["contribution"], atol=1e-12)
    assert_allclose(result.table.cumulative, r["cumulative"])
