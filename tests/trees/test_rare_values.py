"""What only a few rows hold can slip past the check against the model, so it must be read right."""

import numpy as np
import pandas as pd
import pytest
import tree_models as models
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

import paribus
from paribus.engines.interface import Change, Job
from paribus.trees.readers import catboost

N_ROWS = 3000
LARGE = Job(100_000, 3000, 30)


def numbers():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(N_ROWS, 2)), columns=["a", "b"])


def assert_profiles_are_the_models(model, data, feature, engine, atol=1e-5):
    table = paribus.Explainer(model, data, engine=engine).what_if(data, feature).table
    changed = data.iloc[table.row].assign(**{feature: table.value.to_numpy(data[feature].dtype)})
    np.testing.assert_allclose(table.prediction, model.predict(changed), rtol=0, atol=atol)


def rare_flag():
    data = numbers().assign(flag=np.arange(N_ROWS) % 300 != 7)
    model = models.catboost(cat_features=["flag"], learning_rate=0.5)
    return model.fit(data, data.a + 30 * data.flag), data


def test_catboost_spells_a_boolean_category_as_a_digit():
    assert_profiles_are_the_models(*rare_flag(), "a", "tree")


def test_a_reader_that_errs_only_on_a_rare_level_is_caught(monkeypatch):
    monkeypatch.setattr(catboost, "_spelled", str)
    assert "predict otherwise" in models.engine_of(*rare_flag(), "auto", LARGE).choice.reason


@pytest.mark.parametrize("engine", ["auto", "tree"])
def test_a_zero_that_an_imputer_stores_is_not_missing_to_xgboost(engine):
    data = numbers().assign(b=lambda x: x.b.clip(lower=0.3) - 0.3, city=np.arange(N_ROWS) % 30)
    outcomes = data.a + 3 * (data.b > 0)
    data.loc[7::300, "b"] = np.nan
    encode = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    model = make_pipeline(encode, SimpleImputer(strategy="median"), models.xgboost())
    assert_profiles_are_the_models(model.fit(data, outcomes), data, "a", engine)


def test_nor_is_one_that_a_spline_stores():
    data = numbers()
    model = make_pipeline(SplineTransformer(sparse_output=True), models.xgboost(n_estimators=50))
    assert_profiles_are_the_models(model.fit(data, data.a + data.b), data, "a", "auto")


def test_large_integers_from_a_pipeline_are_rounded_as_lightgbm_rounds_them():
    data = pd.DataFrame({"time": 1_700_000_000 + 3000 * np.arange(N_ROWS), "kind": 1})
    data.loc[::2, "time"] += 1
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), models.lightgbm())
    model.fit(data, np.sin(data.time / 3e5))
    grid = {"time": np.arange(1_700_000_000, 1_709_000_000, 50)}
    table = paribus.Explainer(model, data).what_if(data[:1], grid=grid).table
    changed = data.iloc[table.row].assign(time=table.value.to_numpy(int))
    np.testing.assert_allclose(table.prediction, model.predict(changed), atol=1e-9)


def test_lightgbm_takes_an_array_of_objects_at_one_precision_and_its_booster_at_another():
    x = (2**25 + np.random.default_rng(0).integers(0, 30, (400, 2))).astype(object)
    model = models.lightgbm().fit(x, x[:, 0].astype(int) % 7)
    for each in (model, model.booster_):
        tree = models.engine_of(each, x, "tree")
        np.testing.assert_allclose(tree.predict(tree.data.values)[:, 0], each.predict(x), atol=1e-9)


@pytest.mark.parametrize("row", [0, 7], ids=["checked", "unchecked"])
@pytest.mark.parametrize("huge", [1e9, 1e15, 3.4e38])
@pytest.mark.parametrize("final", [Ridge(), LogisticRegression()])
def test_a_huge_value_costs_a_linear_model_no_precision(final, huge, row):
    data = numbers()
    model = make_pipeline(StandardScaler(), final).fit(data, data.a + data.b > 0)
    data.loc[row, "a"] = huge
    ours, generic = (models.engine_of(model, data, name, LARGE) for name in ("auto", "generic"))
    assert ours.choice.name == "pipeline"
    rows, changes = data.to_numpy(), [Change.of(j, np.linspace(-1, 1, 5)) for j in (0, 1)]
    found, expected = (engine.vary_joined(rows, changes) for engine in (ours, generic))
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("grid", ["quantile", "uniform", "exact"])
@pytest.mark.parametrize("make", [models.lightgbm, models.xgboost, models.histogram])
def test_half_precision_columns_are_shown_and_read_as_they_are_scored(make, grid):
    data = numbers().astype(np.float16)
    model = make().fit(data, np.sin(3 * data.a.astype(float)))
    table = paribus.Explainer(model, data, engine="tree").what_if(data[:5], "a", grid=grid).table
    changed = data.iloc[table.row].assign(a=table.value.to_numpy(np.float16))
    assert (changed.a.to_numpy() == table.value).all()
    np.testing.assert_allclose(table.prediction, model.predict(changed), atol=1e-5)
