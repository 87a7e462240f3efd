"""CatBoost's target statistics, counters and their combinations, against CatBoost's own answers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import paribus
from paribus.engines.interface import NO_CHANGE, Change, Job
from paribus.trees.readers import catboost as reader
from paribus.trees.readers import find_reader

CATEGORIES = ["town", "grade", "flag", "code"]


def table(seed, n_rows=400, n_towns=30):
    rng = np.random.default_rng(seed)
    town, grade = rng.integers(n_towns, size=n_rows), rng.integers(5, size=n_rows)
    x = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows).round(1),
            "town": [f"Zürich {k}" for k in town],
            "idle": 1.0,
            "grade": pd.Categorical.from_codes(grade, list("edcba")),
            "flag": rng.choice(["yes", "no"], n_rows),
            "age": np.where(rng.random(n_rows) < 0.2, np.nan, rng.integers(9, size=n_rows)),
            "code": 2**24 + rng.geometric(3 / n_towns, n_rows),
        }
    )
    signal = (town % 3) * (x["size"] > 0) + (grade % 2) * (x["flag"] == "yes") + x["age"].isna()
    return x, signal + (x["code"] < 2**24 + 5) + (town + grade) % 2 + rng.normal(0, 0.2, n_rows)


def fitted(kind="number", seed=0, **settings):
    x, y = table(seed)
    y = {"number": y, "count": y.abs().round(), "binary": y > 2, "classes": y.clip(0, 3).round()}[
        kind
    ]
    make = CatBoostClassifier if kind in ("binary", "classes") else CatBoostRegressor
    usual = {"iterations": 25, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    # In a model of so few trees, CatBoost combines no features unless it is told to.
    usual |= {"max_ctr_complexity": 4, "cat_features": CATEGORIES, "random_seed": seed}
    return make(**usual | settings).fit(x, y)


def assert_same_answers(model, x, monkeypatch, name="tree", **options):
    ours, generic = (
        paribus.Explainer(model, x, engine=engine, **options)._context
        for engine in ("tree", "generic")
    )
    values, rng = ours.data.values, np.random.default_rng(0)
    ours, generic = (context.engine(Job(1000, 1000, 10)) for context in (ours, generic))
    assert str(ours.choice) == name
    monkeypatch.setitem(vars(ours.model), "predict", None)  # so that no block can fall back
    for n_rows, n_points in ((300, 1), (64, 7), (40, 50), (3, 7)):
        rows, drawn = values[:n_rows], values[rng.integers(len(values), size=(n_rows, n_points))]
        changes = [
            NO_CHANGE,
            Change((1, 0), drawn[:, :, [1, 0]]),
            Change((3, 4), drawn[:1, :, 3:5]),
        ]
        changes += [
            Change.of(j, some[..., j]) for some in (drawn, drawn[0]) for j in range(rows.shape[1])
        ]
        found, expected = (engine.vary_joined(rows, changes) for engine in (ours, generic))
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("number", {}),
        ("binary", {"nan_mode": "Max"}),
        ("classes", {}),
        ("classes", {"loss_function": "MultiClassOneVsAll", "one_hot_max_size": 5}),
        ("count", {"loss_function": "Poisson", "depth": 9}),
        ("number", {"one_hot_max_size": 1, "simple_ctr": "Counter", "combinations_ctr": "Counter"}),
        ("number", {"simple_ctr": "Borders:TargetBorderCount=3:CtrBorderCount=99:Prior=-0.3/1"}),
        ("number", {"simple_ctr": "Buckets:TargetBorderCount=2", "ctr_leaf_count_limit": 9}),
        ("binary", {"iterations": 8, "depth": 1}),
    ],
)
def test_the_same_answers_on_new_rows_and_unseen_levels(kind, settings, monkeypatch):
    assert_same_answers(fitted(kind, **settings), table(9, n_towns=40)[0], monkeypatch)


@pytest.mark.parametrize("seed", range(1, 5))
def test_random_models(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    kind, depth = rng.choice(["number", "binary", "classes"]), int(rng.integers(2, 8))
    model = fitted(kind, seed, depth=depth, one_hot_max_size=int(rng.integers(6)))
    assert_same_answers(model, table(seed + 9, n_towns=40)[0], monkeypatch)


@pytest.fixture(scope="module")
def model():
    return fitted(iterations=60)


def test_the_model_has_every_kind_of_statistic_and_element(model):
    statistics = reader._exported(model)["features_info"]["ctrs"]
    assert {one["ctr_type"] for one in statistics} == {"Borders", "Counter"}
    elements = {each["combination_element"] for one in statistics for each in one["elements"]}
    assert elements == {"cat_feature_value", "float_feature", "cat_feature_exact_value"}


def test_only_a_model_with_statistics_is_taken_for_one(model):
    sizes = [find_reader(one).size() for one in (model, fitted(one_hot_max_size=255))]
    assert [size.n_hashed for size in sizes] == [4, 0]


def test_declared_categories_and_other_tables(model, monkeypatch):
    x = table(9, n_towns=40)[0]
    assert_same_answers(model, x, monkeypatch, categorical_features="code")
    assert_same_answers(model, pl.from_pandas(x.astype({"grade": str})), monkeypatch)
    assert_same_answers(
        model, x.fillna(-1), monkeypatch, columns={"age": paribus.Column(missing=-1)}
    )


def test_behind_a_step_and_in_a_list(model, monkeypatch):
    x = table(9)[0]
    step = FunctionTransformer(lambda rows: rows.assign(size=rows["size"] * rows["idle"])).fit(x)
    assert_same_answers(make_pipeline(step, model), x, monkeypatch)
    assert_same_answers([model, fitted(seed=1)], x, monkeypatch, "composite")


def test_values_at_the_borders_and_a_level_that_only_the_row_has(model):
    x = table(9)[0]
    borders = np.float32(model.get_borders()[0])
    sizes = [*borders, *np.nextafter(borders, 9), *np.nextafter(borders.astype(float), 9), np.nan]
    rows = x.sample(len(sizes), random_state=0).assign(
        size=np.array(sizes, float), town="Bern", code=-7
    )
    explainer = paribus.Explainer(model, x, engine="tree")
    np.testing.assert_allclose(explainer.predict(rows), model.predict(rows), atol=1e-10)
    copied = pickle.loads(pickle.dumps(explainer))
    np.testing.assert_allclose(copied.predict(rows), model.predict(rows), atol=1e-10)
    with pytest.raises(paribus.InputError, match="The model raised CatBoostError"):
        explainer.predict(rows.assign(town=None))


def test_only_a_large_job_gets_the_trees(model):
    context = paribus.Explainer(model, table(9)[0])._context
    assert context.engine(Job(5000, 700, 7)).choice.name == "tree"
    assert context.engine(Job(5, 700, 7)).choice.name == "generic"


def test_a_model_that_is_misread_or_not_read_is_left_to_catboost(model, monkeypatch):
    def reason(model):
        choice = paribus.Explainer(model, table(9)[0])._context.engine(Job(10**6, 700, 7)).choice
        assert choice.name == "generic"
        return choice.reason

    assert "'BinarizedTargetMeanValue' is not read" in reason(
        fitted(simple_ctr="BinarizedTargetMeanValue")
    )
    monkeypatch.setattr(reader, "_spelled", lambda level: str(level).upper())
    assert "predict otherwise" in reason(model)
    monkeypatch.setattr(reader, "_MOST_BYTES", 100)
    assert "too large" in reason(model)
