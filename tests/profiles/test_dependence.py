import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import partial_dependence
from support import mixed_formula, mixed_table

import paribus

TABLE = mixed_table()
EXPLAINER = paribus.Explainer(mixed_formula, TABLE)
RHO = 0.8


def correlated(n_rows):
    covariance = [[1, RHO, 0], [RHO, 1, 0], [0, 0, 1]]
    return np.random.default_rng(0).multivariate_normal([0, 0, 0], covariance, n_rows)


def test_partial_dependence_is_scikit_learns_brute_method():
    x = correlated(300)
    weights = np.random.default_rng(1).random(300)
    model = RandomForestClassifier(10, random_state=0).fit(
        x, np.digitize(x[:, 0] * x[:, 2], [-0.3, 0.3])
    )
    theirs = partial_dependence(
        model, x, [2], grid_resolution=9, method="brute", sample_weight=weights
    )
    explainer = paribus.Explainer(model, x, sample_weight=weights)
    ours = explainer.partial_dependence("x2", grid={"x2": theirs["grid_values"][0]}).table
    assert_allclose(ours.prediction.to_numpy().reshape(3, -1), theirs["average"], atol=1e-7)


@pytest.mark.parametrize("grid", ["quantile", "uniform", {"x0": np.linspace(-2, 2, 41)}])
def test_accumulated_dependence_of_a_product_is_a_parabola(grid):
    # The slope in x0 is x1, whose mean given x0 is rho x0. The mean prediction is rho.
    explainer = paribus.Explainer(lambda x: x[:, 0] * x[:, 1], correlated(100_000))
    table = explainer.accumulated_dependence("x0", grid=grid).table.query("abs(value) <= 2")
    assert_allclose(table.prediction, RHO * (table.value**2 - 1) / 2 + RHO, atol=0.03)


def test_accumulated_dependence_keeps_its_slope_where_there_are_no_rows():
    x = np.exp(2 * correlated(200))
    table = (
        paribus.Explainer(lambda x: 3 * x[:, 0] + x[:, 1], x)
        .accumulated_dependence("x0", grid="uniform")
        .table
    )
    assert_allclose(table.prediction, 3 * table.value + x[:, 1].mean())


def test_accumulated_dependence_of_an_additive_category_is_its_partial_dependence():
    effects = {"red": 5.0, "green": -1.0, "blue": 2.0}
    explainer = paribus.Explainer(lambda rows: rows["colour"].map(effects) + rows["size"], TABLE)
    table = explainer.accumulated_dependence("colour").table
    assert_allclose(table.prediction, table.level.map(effects) + TABLE["size"].mean())


def test_local_dependence_of_a_category_is_the_mean_prediction_of_each_level():
    table = EXPLAINER.local_dependence("colour").table.set_index("level")
    means = pd.Series(mixed_formula(TABLE)).groupby(TABLE.colour).mean()
    assert_allclose(table.prediction, means[table.index])


@pytest.mark.parametrize("kind", ["partial", "local", "accumulated"])
def test_a_group_is_an_explainer_of_its_own_rows(kind):
    grid = {"size": np.linspace(-3, 3, 7)}
    grouped = getattr(EXPLAINER, f"{kind}_dependence")("size", by="colour", grid=grid).table
    for colour, rows in TABLE.groupby("colour"):
        alone = getattr(paribus.Explainer(mixed_formula, rows), f"{kind}_dependence")(
            "size", grid=grid
        )
        assert_allclose(grouped.prediction[grouped.group == colour], alone.table.prediction)


def test_a_number_is_grouped_by_quartile():
    data = pd.DataFrame({"a": np.arange(101.0), "b": 0.0})
    table = paribus.Explainer(lambda rows: rows["a"], data).partial_dependence("b", by="a").table
    assert dict(zip(table.group, table.prediction, strict=True)) == pytest.approx(
        {"up to 25": 12.5, "over 25, up to 50": 38, "over 50, up to 75": 63, "over 75": 88}
    )


def test_h_squared_has_its_closed_form_on_correlated_data():
    # For x0 + x1 + x0 x1, each single dependence is the feature itself.
    explainer = paribus.Explainer(
        lambda x: x[:, 0] + x[:, 1] + x[:, 0] * x[:, 1] + x[:, 2], correlated(1500)
    )
    table = explainer.interactions(max_rows=1500).table
    product = 1 + RHO**2
    assert table[["feature_x", "feature_y"]].iloc[0].tolist() == ["x0", "x1"]
    assert table.strength[0] == pytest.approx(product / (product + 2 + 2 * RHO), abs=0.03)
    assert table.numerator[0] == pytest.approx(product, rel=0.1)
    assert table.strength[1:].tolist() == [0, 0]


def test_h_squared_equals_brute_force():
    rows = TABLE[:40]

    def dependence(*names):
        means = [
            mixed_formula(rows.assign(**row[list(names)])).mean() for _, row in rows.iterrows()
        ]
        return means - np.mean(means)

    joint = dependence("size", "colour")
    wanted = ((joint - dependence("size") - dependence("colour")) ** 2).sum() / (joint**2).sum()
    assert paribus.Explainer(mixed_formula, rows).interactions().table.strength[0] == pytest.approx(
        wanted
    )


def test_of_many_features_the_interacting_ones_are_paired():
    x = np.random.default_rng(0).normal(size=(20, 60))
    result = paribus.Explainer(lambda x: x.sum(axis=1) + x[:, 47] * x[:, 58], x).interactions()
    assert result.table[["feature_x", "feature_y"]].iloc[0].tolist() == ["x47", "x58"]
    assert "40 of 60 features" in result.summary
