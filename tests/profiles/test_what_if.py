import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from support import mixed_formula, mixed_table

import paribus
from paribus.stats.support import near_data

TABLE = mixed_table()
EXPLAINER = paribus.Explainer(mixed_formula, TABLE)


def cell(line):
    return (
        line.value
        if pd.isna(line.level)
        else {"True": True, "False": False}.get(line.level, line.level)
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("grid", ["quantile", "uniform"])
def test_each_line_is_the_models_prediction_for_that_row(seed, grid):
    rows = mixed_table(3, seed + 1)
    table = EXPLAINER.what_if(rows, grid=grid, grid_resolution=3 + seed).table
    changed = [{**rows.iloc[line.row], line.feature: cell(line)} for line in table.itertuples()]
    assert_allclose(table.prediction, mixed_formula(pd.DataFrame(changed)))

    own = table[table.is_actual]
    assert len(own) == rows.size
    assert_allclose(own.prediction, mixed_formula(rows)[own.row])
    size = table[table.feature == "size"]
    assert_allclose(size.offset, size.value - rows["size"].to_numpy()[size.row])
    assert_allclose(size["quantile"], [(TABLE["size"] <= value).mean() for value in size.value])
    assert (size.groupby("row").value.diff().dropna() > 0).all()


def test_a_quantile_grid_is_numpys():
    table = EXPLAINER.what_if(TABLE[:1], "size", grid_resolution=9).table
    assert_allclose(table.value[~table.is_actual], np.quantile(TABLE["size"], np.linspace(0, 1, 9)))


def test_a_given_grid_may_hold_a_category_that_data_lacks():
    table = EXPLAINER.what_if(TABLE[:1], "colour", grid={"colour": ["pink", "red"]}).table
    assert set(table.level) == {"pink", "red", TABLE.colour[0]}


def test_an_oscillation_is_the_mean_change_over_the_datas_values():
    row = TABLE.iloc[0]
    table = EXPLAINER.what_if(row, grid_resolution=len(TABLE)).oscillations().table
    own = mixed_formula(row)
    for line in table.itertuples():
        copies = TABLE.iloc[[0] * len(TABLE)].assign(
            **{line.feature: TABLE[line.feature].to_numpy()}
        )
        assert line.oscillation == pytest.approx(abs(mixed_formula(copies) - own).mean())


@pytest.mark.parametrize("features", [("size", "year"), ("colour", "size"), ("is_new", "colour")])
def test_each_cell_of_two_features_is_the_models_prediction(features):
    row = TABLE.iloc[5]
    table = EXPLAINER.what_if_2d(row, features, grid_resolution=4).table
    sides = [table[[f"value_{s}", f"level_{s}"]].set_axis(["value", "level"], axis=1) for s in "xy"]
    changed = {
        name: [*map(cell, side.itertuples())] for name, side in zip(features, sides, strict=True)
    }
    copies = TABLE.iloc[[5] * len(table)].assign(**changed)
    assert_allclose(table.prediction, mixed_formula(copies))
    assert (copies == row).all(axis=1).sum() == 1


def test_scales_are_the_logit_and_the_log():
    x = TABLE[["size", "year"]] - [0, 2000]
    model = LogisticRegression().fit(x, mixed_formula(TABLE) > 1)
    explainer = paribus.Explainer(model, x)
    p, logit, log = (
        explainer.what_if(x[:2], scale=s).table.prediction for s in ("response", "logit", "log")
    )
    assert_allclose(logit, np.log(p / (1 - p)))
    assert_allclose(log, np.log(p))


def test_a_tiny_probability_keeps_its_log_odds():
    x = np.array([[-60.0], [0.0]])
    explainer = paribus.Explainer(lambda x: 1 / (1 + np.exp(-x[:, 0])), x, task="classification")
    assert_allclose(explainer.what_if(x[:1], scale="logit").table.prediction, [-60, 0])


def test_a_summary_speaks_only_of_features_that_move_the_prediction():
    explainer = paribus.Explainer(lambda rows: 288 + 0.01 * (rows["size"] > 50), TABLE)
    grid = {"size": [0, 100]}
    summary = explainer.what_if(TABLE[:1], grid=grid).summary
    assert "If size were 100 instead of" in summary and "it would be 288.01." in summary
    assert "varies most with size." in explainer.partial_dependence(grid=grid).summary
    assert "same for every value tried" in explainer.local_dependence().summary


def test_a_profile_leaves_the_data_only_where_the_features_go_together():
    rng = np.random.default_rng(0)
    sample = rng.normal(size=(2000, 30))
    sample[:, 1] = sample[:, 0] + 0.1 * rng.normal(size=2000)
    is_near = near_data(sample, np.zeros(30, dtype=bool))
    row, values = np.zeros((1, 30)), np.array([[-1.5, -0.1, 0.1, 1.5, 9]])
    assert is_near(row, 0, values).tolist() == [[False, True, True, False, False]]
    assert is_near(row, 2, values).tolist() == [[True, True, True, True, False]]


def test_a_result_too_large_is_refused_before_the_model_is_asked():
    calls = []
    data = np.random.default_rng(0).normal(size=(200, 500))
    explainer = paribus.Explainer(lambda rows: calls.append(1) or rows[:, 0], data)
    with pytest.raises(paribus.InputError, match=r"limit is 50,000,000.*fewer rows"):
        explainer.what_if(np.broadcast_to(data[0], (1_000_000, 500)))
    assert len(calls) <= 3  # the checks of the model, and no more


def test_the_cut_off_is_drawn_at_its_height():
    data = pd.DataFrame({"wait": pd.to_timedelta(np.arange(11), "h")})
    result = paribus.Explainer(lambda rows: rows["wait"].dt.seconds / 3600, data).what_if(data[:1])
    heights = []
    for cutoff in (2, 5, 8):
        picture = io.StringIO()
        result.plot(cutoff=cutoff).save(picture, "svg")
        [line] = re.findall(r"<line[^>]*stroke-dasharray[^>]*>", picture.getvalue())
        heights.append(float(re.search(r"translate\([^,]*,([^)]*)", line)[1]))
    assert heights[0] - heights[1] == pytest.approx(heights[1] - heights[2]) != 0
    assert "wait, in seconds" in picture.getvalue()
    assert "If wait were 5:00:00 instead of 0:00:00, it would be 5." in result.summary
