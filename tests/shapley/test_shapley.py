import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, logit, softmax
from shapley.brute_force import brute_force, values_of
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import NASTY, drawn

from paribus import Explainer, InputError


def mixed_table(n_rows=300):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "gappy": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "colour": pd.Categorical(rng.choice(list("abcde"), n_rows)),
            "whole": rng.integers(5, size=n_rows),
            "plain": rng.normal(size=n_rows),
        }
    )
    return table, curved(table) + rng.normal(size=n_rows)


def curved(rows):
    is_marked = rows["colour"].isin(["a", "d", "new"])
    return rows["gappy"].fillna(2) * is_marked * rows["whole"] + np.sin(rows["plain"])


def tree_model(name, table, y):
    """A fitted model, its prediction on the scale where its leaves add, and that scale."""
    import lightgbm
    import xgboost

    if name == "XGBoost":
        model = xgboost.XGBRegressor(n_estimators=20, enable_categorical=True).fit(table, y)
        return model, model.predict, "response"
    if name == "LightGBM":
        model = lightgbm.LGBMClassifier(n_estimators=20, min_data_per_group=5, verbose=-1)
        return model.fit(table, y > 0), lambda rows: model.predict(rows, raw_score=True), "logit"
    if name == "HistGradientBoosting":
        model = HistGradientBoostingClassifier(max_iter=20).fit(table, y > 0)
        return model, model.decision_function, "logit"
    prepare = make_column_transformer((OneHotEncoder(), ["colour"]), remainder=StandardScaler())
    model = make_pipeline(prepare, RandomForestClassifier(10, random_state=0))
    return model.fit(table, np.digitize(y, [-1, 1])), model.predict_proba, "response"


@pytest.mark.parametrize("name", ["XGBoost", "LightGBM", "HistGradientBoosting", "one-hot forest"])
@pytest.mark.parametrize("engine", ["tree", "generic"])
def test_tree_models_match_brute_force(name, engine):
    table, y = mixed_table()
    model, predict, scale = tree_model(name, table, y)
    data, rows, weights = table[:80], table[100:106], np.arange(80) % 4
    result = Explainer(model, data, sample_weight=weights, engine=engine).shapley(rows, scale=scale)
    assert str(result.engine).startswith(engine)
    expected = brute_force(predict, rows, data, weights)
    np.testing.assert_allclose(values_of(result), expected, atol=1e-5)
    np.testing.assert_allclose(result.baseline, np.average(predict(data), 0, weights), atol=1e-5)
    assert not result.table["standard_error"].any()


def test_trees_are_exact_with_many_features_and_sampled_where_leaves_do_not_add():
    import xgboost

    x = np.random.default_rng(0).normal(size=(400, 15))
    model = xgboost.XGBClassifier(n_estimators=10, max_depth=3).fit(x, x[:, 0] * x[:, 1] > x[:, 2])
    explainer = Explainer(model, x)
    assert explainer.shapley(x[:2], scale="logit").n_orders == 0
    result = explainer.shapley(x[:2])
    assert result.n_orders > 0
    assert "no exact values on this scale" in str(result.engine)
    totals = result.baseline + values_of(result).sum(axis=(1, 2))
    np.testing.assert_allclose(totals, model.predict_proba(x[:2])[:, 1], atol=1e-6)


def test_trees_are_sampled_to_the_same_values_by_either_engine():
    import lightgbm

    rng = np.random.default_rng(3)
    x = rng.normal(size=(210, 97))
    y = x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(size=len(x)) > 0
    model = lightgbm.LGBMClassifier(n_estimators=8, min_child_samples=5, verbose=-1).fit(x, y)
    tree, generic = (Explainer(model, x, engine=e).shapley(x[:2]) for e in ("tree", "generic"))
    np.testing.assert_allclose(values_of(tree), values_of(generic), atol=1e-12)


def test_a_pipeline_is_sampled_to_the_same_values_by_either_engine():
    x = wide_table(200)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, wide_model(x) > 1)
    fast, plain = (Explainer(model, x, engine=e).shapley(x[:2]) for e in ("auto", "generic"))
    assert fast.engine.name == "pipeline"
    np.testing.assert_allclose(values_of(fast), values_of(plain), atol=1e-10)


def test_a_given_background_and_the_row_may_have_categories_that_data_lacks():
    table = mixed_table()[0].astype({"colour": object})
    rows, background = table[:2].assign(colour="new"), table[5:25].assign(colour=["a", "odd"] * 10)
    result = Explainer(curved, table).shapley(rows, background=background[table.columns[::-1]])
    np.testing.assert_allclose(values_of(result), brute_force(curved, rows, background), atol=1e-12)
    assert result.baseline == pytest.approx(curved(background).mean())
    assert result.n_background == 20


def test_one_feature_gets_the_whole_difference():
    x = np.array([[1.0], [2.0], [6.0]])
    result = Explainer(lambda rows: rows[:, 0] ** 2, x).shapley(np.array([4.0]))
    assert result.table["contribution"].tolist() == pytest.approx([16 - 41 / 3])


def test_the_logit_scale_recovers_a_logistic_models_terms():
    x, slopes = np.random.default_rng(0).normal(size=(50, 3)), np.array([1.0, -2.0, 0.0])
    explainer = Explainer(lambda rows: expit(rows @ slopes), x, task="classification")
    result = explainer.shapley(x[:4], scale="logit")
    np.testing.assert_allclose(values_of(result)[..., 0], (x[:4] - x.mean(0)) * slopes, atol=1e-10)
    assert result.baseline == pytest.approx(logit(expit(x @ slopes)).mean())
    assert not values_of(result)[:, 2].any()


PARTS = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10], [11, 12]]  # of 14 features; the last is unused


def part(x):
    return np.tanh(x.sum(axis=1)) + x[:, 0] * (x[:, 1] > 0) * (x[:, -1] > 0)


def wide_model(x):
    """A sum of parts, so that brute force on each part gives the true values."""
    return sum(part(x[:, columns]) for columns in PARTS)


def wide_table(n_rows):
    x = np.random.default_rng(1).normal(size=(n_rows, 14))
    x[:, 3], x[:, 4] = x[:, 3] > 0, np.exp(x[:, 4])
    return x


@pytest.mark.parametrize(
    ("n_rows", "n_background", "is_weighted"),
    [(40, 60, False), (40, 60, True), (30, 3000, False), (30, 3000, True), (40, 900, False)],
)
def test_sampled_values_sum_up_and_their_standard_errors_cover_the_truth(
    n_rows, n_background, is_weighted
):
    rows, data = np.split(wide_table(n_rows + n_background), [n_rows])
    weights = np.random.default_rng(2).exponential(size=n_background) ** 2 if is_weighted else None
    result = Explainer(wide_model, data, sample_weight=weights).shapley(rows)
    values, errors = values_of(result)[..., 0], values_of(result, "standard_error")[..., 0]
    assert result.baseline == pytest.approx(np.average(wide_model(data), weights=weights))
    np.testing.assert_allclose(result.baseline + values.sum(axis=1), wide_model(rows), atol=1e-10)
    assert abs(values[:, 13]).max() < 1e-12

    truth = [brute_force(part, rows[:, c], data[:, c], weights)[..., 0] for c in PARTS]
    misses, errors = values[:, :13] - np.hstack(truth), errors[:, :13]
    scores = misses[errors > 1e-9] / errors[errors > 1e-9]
    assert abs(misses[errors <= 1e-9]).max(initial=0) < 1e-9
    assert 0.91 < np.mean(abs(scores) < 1.96) < 0.985
    assert 0.85 < scores.std() < 1.2


def test_an_additive_model_is_recovered_far_better_than_by_the_drawn_rows_alone():
    x, slopes = np.random.default_rng(0).normal(size=(20_000, 30)), np.linspace(1, 2, 30)
    calls = []
    result = Explainer(lambda rows: calls.append(len(rows)) or rows @ slopes, x).shapley(x[0])
    misses = values_of(result)[0, :, 0] / slopes - (x[0] - x.mean(axis=0))
    assert misses.std() < 0.4 / np.sqrt(result.n_orders / 2)
    assert sum(calls) < 100_000
    assert f"20,000 background rows, sampled from {result.n_orders:,} orders" in result.summary


def test_a_rare_extreme_background_row_is_blamed_on_its_own_feature():
    x = np.random.default_rng(0).normal(size=(20_000, 15))
    x[7, 5] = 1e5
    result = Explainer(lambda rows: rows.sum(axis=1), x).shapley(x[0])
    np.testing.assert_allclose(values_of(result)[0, :, 0], x[0] - x.mean(axis=0), atol=0.5)


def three_classes(x):
    return softmax(np.column_stack([x[:, 0] * x[:, 1], x[:, 2], np.zeros(len(x))]), axis=1)


@pytest.mark.parametrize("n_features", [3, 14])
def test_each_of_three_classes_gets_its_own_values(n_features):
    x = wide_table(3000)[:, :n_features]
    result = Explainer(three_classes, x).shapley(x[:2])
    misses = values_of(result)[:, :3] - brute_force(three_classes, x[:2, :3], x[:, :3])
    assert (abs(misses) <= 1e-12 + 4 * values_of(result, "standard_error")[:, :3]).all()
    totals = result.baseline + values_of(result).sum(axis=1)
    np.testing.assert_allclose(totals, three_classes(x[:2]), atol=1e-12)


def test_a_seed_fixes_the_draws_on_any_number_of_workers():
    x = wide_table(3000)
    x[::9, 13] = np.nan
    x.flags.writeable = False

    def explain(seed, n_jobs):
        return Explainer(wide_model, x, n_jobs=n_jobs).shapley(x[:2], random_state=seed).table

    assert explain(3, 1).equals(explain(3, 2))
    assert not explain(3, 1).equals(explain(4, 1))


def test_a_rows_values_do_not_depend_on_the_rows_beside_it():
    x = wide_table(3000)
    explainer = Explainer(wide_model, x)
    together, alone = (values_of(explainer.shapley(rows)) for rows in (x[:40], x[7]))
    np.testing.assert_allclose(together[7], alone[0], atol=1e-12)


def test_a_constant_model_is_moved_by_no_feature():
    x = wide_table(3000)
    result = Explainer(lambda rows: np.full(len(rows), 0.1), x).shapley(x[:2])
    assert not values_of(result).any()
    assert "by no feature" in result.summary
    assert "No feature moves" in drawn(result.plot())


def test_the_result_is_a_table_of_the_users_library_and_survives_pickling():
    data = pl.DataFrame({"a": [1, 2, 3], "b": [0.0, 0.0, 3.0]})
    result = Explainer(lambda rows: 2 * rows["a"] + rows["b"], data).shapley({"a": 5, "b": 0.5})
    assert result.table.columns[1:] == [
        "row",
        "output",
        "feature",
        "contribution",
        "standard_error",
    ]
    assert result.table["contribution"].to_list() == pytest.approx([6, -0.5])
    assert "is 10.5; the average is 5. It is moved most by a = 5 (+6)" in repr(result)
    assert pickle.loads(pickle.dumps(result)).table.equals(result.table)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"background": 100}, "background is 100"),
        ({"background": {"plain": 1}}, "background has no column"),
        ({"background": mixed_table()[0][:0]}, "background is empty"),
        ({"scale": "logit"}, "needs probabilities"),
        ({"random_state": -1}, "random_state=-1"),
    ],
)
def test_bad_arguments_are_named(options, words):
    table, _ = mixed_table()
    with pytest.raises(InputError, match=words):
        Explainer(curved, table).shapley(table[:1], **options)


@pytest.mark.parametrize("n_rows", [1, 30])
def test_charts_show_each_model_and_keep_users_text_as_text(n_rows):
    table = pd.DataFrame(wide_table(40)[:, :4], columns=NASTY).assign(word=NASTY * 10)
    first, second = (
        Explainer(lambda rows, k=k: k * rows[NASTY[0]] + rows[NASTY[1]], table, label=f"times {k}")
        for k in (5, 7)
    )
    svg = drawn(first.shapley(table[:n_rows]).plot(second.shapley(table[:n_rows]), max_features=2))
    assert all(words in svg for words in ("times 5", "times 7", "3 other features", "a.b[0]:c"))
    assert "<img" not in svg


def test_a_beeswarm_of_many_rows_says_how_many_it_shows():
    x = wide_table(2000)[:, :2]
    chart = Explainer(lambda rows: rows[:, 1] * 3, x[:5]).shapley(x).plot()
    assert max(map(len, chart.spec()["datasets"].values())) == 2 * 600
    assert "600 of the 2,000" in " ".join(chart.title["subtitle"])
    assert chart.title["text"][0].startswith("x1 moves the prediction most")
