import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, mean_squared_error, zero_one_loss
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from support import NASTY, drawn, mixed_formula, mixed_table

import paribus
from paribus.methods.importance import permutations


def by_feature(result):
    return result.table.set_index("feature")


def mixed_explainer(n_rows=400, **options):
    table = mixed_table(n_rows)
    y = mixed_formula(table) + np.random.default_rng(1).normal(size=n_rows)
    return paribus.Explainer(mixed_formula, table, y, **options)


def encoded(model):
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    return make_pipeline(encoder, model)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(max_depth=6, random_state=0),
        RandomForestRegressor(5, random_state=0),
        encoded(Ridge()),
    ],
    ids=["tree", "forest", "pipeline"],
)
def test_agrees_with_scikit_learn_within_shuffling_error(model):
    table = mixed_table(800)
    y = mixed_formula(table)
    table = table if hasattr(model, "steps") else pd.get_dummies(table)
    model.fit(table[:400], y[:400])
    theirs = permutation_importance(model, table[400:], y[400:], n_repeats=25, random_state=0)
    apart = dict.fromkeys(table, paribus.Column(dummies=[]))  # as scikit-learn shuffles them
    explainer = paribus.Explainer(model, table[400:], y[400:], columns=apart)
    ours = by_feature(explainer.permutation_importance(n_repeats=200)).loc[table.columns]
    assert (abs(ours["importance"] - theirs.importances_mean) <= 4 * ours["std"] / 4.7).all()
    assert ours.loc["size", "std"] == pytest.approx(theirs.importances_std[0], rel=0.4)


def test_agrees_with_r_on_the_book_s_forest(titanic_explainer, expected):
    losses = expected("model_parts_titanic")["loss"]
    result = titanic_explainer.permutation_importance()
    assert 1 - result.baseline[0] == pytest.approx(losses["_full_model_"]["mean"], abs=1e-12)
    for feature, importance in by_feature(result)["importance"].items():
        rise = losses[feature]["mean"] - losses["_full_model_"]["mean"]
        assert abs(importance - rise) < 4 * losses[feature]["sd"] * np.sqrt(1 / 10 + 1 / 50)


def test_the_interval_has_the_width_of_the_closed_form_and_an_unused_feature_is_zero():
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    explainer = paribus.Explainer(lambda rows: rows[:, 0], x, x[:, 0])
    table = by_feature(explainer.permutation_importance(scoring="neg_mean_squared_error"))
    # The mean of (x - x')²: a row adds 2x² in its two roles, and each shuffle adds 2xx'.
    width = 2 * 1.96 * np.sqrt((8 + 4 / 10) / len(x))
    assert table.loc["x0", "high"] - table.loc["x0", "low"] == pytest.approx(width, rel=0.05)
    assert table.loc["x0", "low"] < 2 < table.loc["x0", "high"]
    assert table.loc["x1", ["importance", "std", "low", "high"]].tolist() == [0, 0, 0, 0]


def test_weights_act_as_repeated_rows():
    table, rng = mixed_table(1500), np.random.default_rng(2)
    y = mixed_formula(table) + rng.normal(size=1500)
    counts = np.where(table["size"] > 0.5, 12, rng.integers(0, 2, 1500))
    rows = np.repeat(np.arange(1500), counts)
    weighted, repeated = (
        explainer.permutation_importance(n_repeats=30)
        for explainer in (
            paribus.Explainer(mixed_formula, table, y, sample_weight=counts),
            paribus.Explainer(mixed_formula, table.iloc[rows], y[rows]),
        )
    )
    assert weighted.baseline == pytest.approx(repeated.baseline)
    gap = np.abs(weighted.falls.mean(axis=2) - repeated.falls.mean(axis=2))
    assert (gap < weighted.falls.std(axis=2)).all()


def test_a_group_of_one_hot_columns_equals_the_category():
    table = mixed_table(300)
    dummies, y = pd.get_dummies(table), mixed_formula(table)

    def of_dummies(rows):
        assert (rows.filter(like="colour").sum(axis=1) == 1).all()
        return mixed_formula(rows.assign(colour=np.where(rows["colour_red"], "red", "other")))

    groups = {"colour": dummies.filter(like="colour").columns}
    grouped = paribus.Explainer(of_dummies, dummies, y).permutation_importance(groups=groups)
    plain = paribus.Explainer(mixed_formula, table, y).permutation_importance()
    pd.testing.assert_frame_equal(grouped.table.iloc[:, 1:], plain.table.iloc[:, 1:])


@pytest.mark.parametrize("copy", ["near", "curved", "sum", "category"])
def test_conditional_shuffles_remove_what_the_others_tell_and_keep_the_rest(copy):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(1500, 12))).add_prefix("x")
    table["label"] = rng.choice(list("abcde"), 1500)
    table["copy"] = 0.03 * rng.normal(size=1500) + {
        "near": table["x0"],
        "curved": table["x0"] ** 2,
        "sum": table.iloc[:, :9].sum(axis=1) / 3,
        "category": table["label"].map(dict(zip("abcde", [2, -1, 0, 1, -2], strict=True))),
    }[copy]  # fmt: skip

    def model(rows):
        return rows["copy"] + rows["x11"]

    explainer = paribus.Explainer(model, table, model(table))
    plain, given = (
        by_feature(explainer.permutation_importance(conditional=flag))["importance"]
        for flag in (False, True)
    )
    assert given["copy"] < 0.05 * plain["copy"]
    assert given["x11"] == pytest.approx(plain["x11"], rel=0.1)


@pytest.mark.parametrize("conditional", [False, True])
def test_workers_and_block_sizes_change_nothing(conditional, monkeypatch):
    def table(**options):
        scoring = ["r2", lambda y, prediction: -np.abs(y - prediction).mean()]
        explainer = mixed_explainer(**options)
        return explainer.permutation_importance(scoring=scoring, conditional=conditional).table

    expected = table()
    monkeypatch.setattr(permutations, "TASK_CELLS", 1)
    pd.testing.assert_frame_equal(table(n_jobs=2), expected, check_exact=True)
    for name, cells in (("HELD_CELLS", 3000), ("SCORED_CELLS", 900)):
        monkeypatch.setattr(permutations, name, cells)
    pd.testing.assert_frame_equal(table(), expected, rtol=1e-9)


def test_memory_does_not_grow_with_the_features(monkeypatch):
    monkeypatch.setattr(permutations, "HELD_CELLS", 100_000)
    x = np.random.default_rng(0).normal(size=(1000, 60))

    def peak(n_repeats):
        explainer = paribus.Explainer(lambda rows: rows[:, 0], x, x[:, 0])
        tracemalloc.start()
        explainer.permutation_importance(n_repeats=n_repeats)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(25) < 1.5 * peak(3)


def test_seeds_differ_and_a_saved_result_is_the_same():
    explainer = mixed_explainer()
    result = explainer.permutation_importance()
    assert not np.allclose(result.falls, explainer.permutation_importance(random_state=1).falls)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).table, result.table)
    assert " ".join(result.table) == "model scoring feature importance std low high"
    assert "relies most on size" in repr(result)


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize("n_rows", [1, 2, 60])
def test_awkward_columns_give_finite_results(n_rows, conditional):
    table = mixed_table(n_rows).assign(
        constant=1, empty=np.nan, id=[f"r{i}" for i in range(n_rows)], gaps=[None, "a"] * 30
    ) if n_rows == 60 else mixed_table(n_rows)  # fmt: skip
    explainer = paribus.Explainer(mixed_formula, table, mixed_formula(table) + 1)
    result = explainer.permutation_importance(
        scoring="neg_mean_squared_error", conditional=conditional
    )
    assert np.isfinite(result.table.iloc[:, 3:].to_numpy()).all()


def test_polars_in_gives_polars_out():
    table = pl.from_pandas(mixed_table())
    result = paribus.Explainer(mixed_formula, table, mixed_formula(table)).permutation_importance()
    assert isinstance(result.table, pl.DataFrame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_repeats": 0}, "n_repeats=0"),
        ({"random_state": "a"}, "random_state"),
        ({"conditional": "yes"}, "conditional"),
        ({"groups": ["size"]}, "must map a name"),
        ({"groups": {"g": ["sise"]}}, "Did you mean 'size'"),
        ({"groups": {"g": []}}, "is empty"),
        ({"groups": {"size": ["year"]}}, "Rename the group"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(paribus.InputError, match=message):
        mixed_explainer().permutation_importance(**options)


@pytest.mark.parametrize("method", ["permutation_importance", "performance", "weak_spots"])
def test_outcomes_are_asked_for(method):
    with pytest.raises(paribus.InputError, match=f"{method} compares"):
        getattr(paribus.Explainer(mixed_formula, mixed_table()), method)()


def test_the_chart_draws_several_models_and_scores_with_any_names():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=NASTY)
    y = table.to_numpy()[:, :3].argmax(axis=1)
    explainers = [
        paribus.Explainer(LogisticRegression(C=c).fit(table, y), table, y) for c in (1, 0.01)
    ]
    first, second = (
        e.permutation_importance(scoring=["roc_auc", "neg_log_loss"]) for e in explainers
    )
    svg = drawn(first.plot(second, max_features=3))
    assert all(text in svg for text in ("a.b[0]:c", "Rise in log loss", "top 3 of 4", "(2)"))
    with pytest.raises(paribus.InputError, match="same scoring"):
        first.plot(explainers[0].permutation_importance())


@pytest.mark.parametrize("scoring", [mean_squared_error, {"mse": "neg_mean_squared_error"}])
def test_an_error_is_said_to_rise_under_any_name(scoring):
    x = np.random.default_rng(0).normal(size=(200, 2))
    explainer = paribus.Explainer(lambda rows: rows[:, 0], x, x[:, 0] + 0.5)
    result = explainer.permutation_importance(scoring=scoring)
    assert f"raises the {result.scorings[0]} of 0.25 by" in result.summary
    assert "Rise in" in drawn(result.plot())


def test_a_metric_of_decisions_gets_those_of_a_tuned_threshold():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    y, weights = np.where(x[:, 0] + rng.normal(size=300) > 0, "yes", "no"), rng.random(300)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(x, y)
    explainer = paribus.Explainer(model, x, y, sample_weight=weights)
    result = explainer.permutation_importance(scoring=[f1_score, zero_one_loss])
    expected = [
        f1_score(y, model.predict(x), pos_label="yes", sample_weight=weights),
        -zero_one_loss(y, model.predict(x), sample_weight=weights),
    ]
    np.testing.assert_allclose(result.baseline, expected)
    assert (result.falls[:, 0] > 0).all()
