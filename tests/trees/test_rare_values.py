"""What only a few rows hold can slip past the check against the model, so it must be read right."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tree_models as models
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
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


@pytest.mark.parametrize("share", [1 / 3000, 0.8])
def test_a_linear_model_stays_precise_if_the_checked_rows_hold_only_outliers(share):
    data = numbers()
    model = Ridge().fit(data, data.a + data.b)
    data.loc[data.index % 300 != 7] = 0
    data.loc[: int(share * N_ROWS), "a"] = 1e15
    engine = models.engine_of(model, data, "auto", LARGE)
    assert engine.choice.name == "pipeline"
    (found,) = engine.vary(data.to_numpy(), [Change.of(0, np.array([0.123]))])
    np.testing.assert_allclose(found.ravel(), model.predict(data.assign(a=0.123)), atol=1e-8)


@pytest.mark.parametrize("huge", [1e6, 1e12, 1e20])
def test_a_huge_outcome_costs_a_forest_no_precision(huge):
    data = numbers()
    model = RandomForestRegressor(20, random_state=0)
    model.fit(data, (data.a + data.b).mask(data.index == 7, huge))
    engine = models.engine_of(model, data, "auto", LARGE)
    assert engine.choice.name == ("tree" if huge == 1e6 else "generic")
    np.testing.assert_allclose(
        engine.predict(data.to_numpy())[:, 0], model.predict(data), atol=1e-7
    )


def test_nor_a_booster_with_a_robust_loss():
    data = numbers()
    model = models.xgboost(objective="reg:absoluteerror", n_estimators=100, max_depth=6)
    model.fit(data, (data.a + data.b).mask(data.index == 7, 1e12))
    found = models.engine_of(model, data, "auto", LARGE).predict(data.to_numpy())[:, 0]
    own_rounding = 2e-7 * abs(model.intercept_[0])  # release 3.4 starts far from the rows
    np.testing.assert_allclose(found, model.predict(data), rtol=1e-5, atol=1e-5 + own_rounding)


def test_a_booster_that_has_converged_is_still_read():
    data = numbers()
    model = models.lightgbm(n_estimators=400, num_leaves=4).fit(data, 5 * (data.a > 1.5))
    assert_profiles_are_the_models(model, data[:50], "a", "tree", atol=1e-9)


def test_durations_are_left_to_the_model_which_has_its_own_unit():
    delay = pl.Series((np.arange(N_ROWS) % 300 == 7) * 600_000_000).cast(pl.Duration("us"))
    data = pl.from_pandas(numbers()).with_columns(delay=delay)
    model = models.histogram().fit(data, data["a"] + delay.cast(int) / 3e7)
    assert "holds durations" in models.engine_of(model, data, "auto", LARGE).choice.reason


def as_decimals(rates):
    decimals = [Decimal(f"{rate:.2f}") for rate in rates]
    return pd.DataFrame({"rate": pd.array(decimals, pd.ArrowDtype(pa.decimal128(9, 2)))})


@pytest.mark.parametrize("grid", ["uniform", "exact"])
def test_decimals_are_read_at_their_own_scale(grid):
    rates = np.random.default_rng(1).integers(0, 300, N_ROWS) / 100
    data = as_decimals(rates)
    model = models.histogram().fit(data, np.sin(9 * rates))
    table = paribus.Explainer(model, data, engine="tree").what_if(data[:1], grid=grid).table
    changed = as_decimals(table["value"])
    assert table["value"].round(2).equals(table["value"])
    np.testing.assert_allclose(table["prediction"], model.predict(changed), atol=1e-9)


def test_xgboost_finds_its_missing_mark_among_the_codes_before_it_recodes_them():
    data = numbers().assign(kind=pd.Categorical(np.arange(N_ROWS) % 60).rename_categories(str))
    model = models.xgboost(missing=0).fit(data, data.a + 30 * (data.kind == "1"))
    assert models.engine_of(model, data, "auto", LARGE).choice.name == "tree"
    fewer = data[data.kind != "0"].assign(kind=lambda x: x.kind.cat.remove_unused_categories())
    assert "missing=" in models.engine_of(model, fewer, "auto", LARGE).choice.reason
