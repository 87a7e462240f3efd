"""Extra columns, names for rows, codes for missing, wording, and columns with few values."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import paribus
from paribus import Column
from paribus.data.reading import read_data

RNG = np.random.default_rng(3)
N = 300
PEOPLE = pd.DataFrame(
    {
        "id": [f"P{i}" for i in range(N)],
        "debt": RNG.uniform(0, 50, N),
        "tags": [["a", "b"][: i % 3] for i in range(N)],
        "full age": RNG.integers(20, 70, N),
        "sex": RNG.choice(["f", "m"], N),
        "weight": RNG.integers(1, 4, N),
    }
).assign(y=lambda rows: 2 * rows.debt + rows["full age"] + RNG.normal(size=N))
TAKEN = ["full age", "debt"]


def total(rows):
    return np.asarray(rows["debt"]) * 2 + np.asarray(rows["full age"])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_extra_columns_ride_along_and_never_reach_the_model(convert):
    data, widths = convert(PEOPLE), set()
    explainer = paribus.Explainer(
        lambda rows: widths.add(rows.shape[1]) or total(rows),
        data,
        "y",
        features=TAKEN,
        sample_weight="weight",
        label="total",
    )
    plain = paribus.Explainer(total, convert(PEOPLE[TAKEN]), PEOPLE.y, sample_weight=PEOPLE.weight)
    assert explainer.performance().table.equals(plain.performance().table)
    assert explainer.what_if(data[:1]).table.equals(plain.what_if(data[:1]).table)
    assert widths == {2}
    with pytest.raises(paribus.InputError, match="'sex', an extra column"):
        explainer.what_if(data[:1], "sex")


@pytest.mark.parametrize(
    "model", [LinearRegression(), lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)]
)
def test_the_model_gets_the_columns_it_was_fitted_on_in_its_order(model):
    model.fit(PEOPLE[TAKEN], PEOPLE.y)
    explainer, wanted = paribus.Explainer(model, PEOPLE, "y"), model.predict(PEOPLE[TAKEN])
    assert explainer.features == TAKEN
    assert_allclose(explainer.predict(PEOPLE), wanted)
    assert_allclose(explainer.predict(PEOPLE[["debt", "full age"]].to_numpy()), wanted)


def test_extra_columns_survive_a_choice_of_rows_and_a_change_to_the_users_table():
    people = PEOPLE.copy()
    table = read_data(people, features=TAKEN, columns={"sex": Column(levels={"f": "female"})})
    people.loc[:, "sex"] = "x"
    feature, codes = table.take(np.array([7, 2, 7])).column("sex", "by")
    assert [feature.text(code) for code in codes] == PEOPLE.sex[[7, 2, 7]].tolist()
    assert feature.worded(0) == "female"
    with pytest.raises(paribus.InputError, match=r"by names 'sx'.*Did you mean 'sex'"):
        table.column("sx", "by")


def test_id_column_names_rows_in_sentences_and_tables():
    explainer = paribus.Explainer(total, PEOPLE, "y", features=TAKEN, id_column="id")
    assert "row P7" in explainer.break_down(PEOPLE.iloc[[7]]).summary
    rows = PEOPLE.iloc[[7, 9]]
    for method in ("what_if", "break_down", "shapley", "local_fidelity", "local_stability"):
        table = getattr(explainer, method)(rows).table
        assert table.row_id.tolist() == rows.id.iloc[table.row].tolist()
    table = explainer.neighbors(rows, 3).table
    assert table.neighbor_id.tolist() == PEOPLE.id[table.neighbor].tolist()


def test_a_tuple_names_a_column_with_two_levels():
    data = PEOPLE[["debt", "y"]].set_axis(
        pd.MultiIndex.from_tuples([("x", "a"), ("y", "b")]), axis=1
    )
    explainer = paribus.Explainer(lambda rows: rows["x", "a"], data, ("y", "b"))
    assert set(explainer.what_if(data[:1], ("x", "a")).table.feature) == {"('x', 'a')"}
    with pytest.raises(paribus.InputError, match=r"y names .*'c'.*not a column"):
        paribus.Explainer(lambda rows: rows["x", "a"], data, ("y", "c"))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("engine", ["generic", "tree"])
def test_each_kind_of_missing_reaches_the_model_as_it_was(engine, dtype):
    kind = RNG.integers(6, size=N)
    data = PEOPLE[TAKEN].assign(
        debt=np.select([kind == 0, kind == 1, kind == 2], [-999, -9, np.nan], PEOPLE.debt)
    )
    data = data.astype(dtype)
    model = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1).fit(data, kind)
    explainer = paribus.Explainer(
        model, data, engine=engine, columns={"debt": Column(missing=[-999, -9])}
    )
    assert_allclose(explainer.predict(data), model.predict(data))
    ages = explainer.partial_dependence("full age", grid={"full age": [30]}).table
    assert_allclose(ages.prediction, model.predict(data.assign(**{"full age": 30})).mean())
    assert explainer.partial_dependence("debt").table.value.min() >= 0
    sums = explainer.shapley(data[:12]).table.groupby("row").contribution.sum()
    assert np.ptp(sums - model.predict(data[:12])) < 1e-6


def test_a_gap_is_spelled_as_the_code_where_data_has_no_other():
    data = pd.DataFrame({"debt": [5, -999, 7], "job": ["a", "?", "b"]})
    columns, calls = {"debt": Column(missing=-999), "job": Column(missing="?")}, []
    explainer = paribus.Explainer(lambda r: calls.append(r) or r.debt / 2, data, columns=columns)
    explainer.predict({"debt": None, "job": None})
    assert calls[-1].equals(data[1:2].reset_index(drop=True))
    assert "debt = missing" in explainer.break_down(data[1:2]).summary


def test_xgboosts_own_code_is_missing():
    xgboost = pytest.importorskip("xgboost")
    data = PEOPLE[TAKEN].assign(debt=PEOPLE.debt.mask(PEOPLE.sex == "f", -999))
    model = xgboost.XGBRegressor(n_estimators=5, missing=-999, n_jobs=1).fit(data, PEOPLE.y)
    explainer = paribus.Explainer(model, data)
    assert explainer.partial_dependence("debt", grid="uniform").table.value.min() >= 0
    assert_allclose(explainer.predict(data), model.predict(data))


def test_sentences_use_the_wording_and_tables_the_real_names():
    columns = {"debt": Column(label="card debt", unit="€"), "y": Column(label="risk")}
    explainer = paribus.Explainer(total, PEOPLE, "y", features=TAKEN, columns=columns)
    result = explainer.break_down({"debt": 49, "full age": 45})
    assert "card debt = 49 €" in result.summary
    assert "predicted risk" in result.summary
    assert set(result.table.feature) == set(TAKEN)


@pytest.mark.parametrize("grid", ["quantile", "uniform"])
@pytest.mark.parametrize("n_levels", [2, 30])
def test_a_grid_keeps_to_the_values_of_an_encoded_category(grid, n_levels):
    data = pd.DataFrame({"code": RNG.choice(RNG.normal(size=n_levels), N)})
    explainer = paribus.Explainer(lambda rows: rows.code, data)
    values = explainer.partial_dependence(grid=grid, grid_resolution=11).table.value
    assert_array_equal(np.setdiff1d(values, data.code), [])
    assert len(values) >= min(n_levels, 6)


def test_copied_rows_make_no_encoded_category_of_a_measure():
    data = pd.concat([PEOPLE[TAKEN][:40]] * 10)
    table = paribus.Explainer(total, data).partial_dependence("debt", grid="uniform").table
    assert_allclose(table.value, np.linspace(data.debt.min(), data.debt.max(), 101))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"columns": ["debt"]}, "mapping from name"),
        (lambda: {"columns": {"debt": "Debt"}}, "Pass a paribus.Column"),
        (lambda: {"columns": {"det": Column()}}, "Did you mean 'debt'"),
        (lambda: {"columns": {"debt": Column(label=3)}}, "must be a text"),
        (lambda: {"columns": {"debt": Column(levels=["a"])}}, "map codes to words"),
        (lambda: {"columns": {"debt": Column(missing="n/a")}}, "holds numbers"),
        (lambda: {"columns": {"debt": Column(formula="a / b")}}, "must be a function"),
        (lambda: {"columns": {"set": Column(dummies="debt")}}, "list of column names"),
        (lambda: {"columns": {"set": Column(dummies=TAKEN)}}, "other than 0 and 1"),
        (lambda: {"features": ["debt", "y"]}, "which is the outcome"),
        (lambda: {"features": ["dept"]}, "Did you mean 'debt'"),
        (lambda: {"id_column": "key"}, "id_column names 'key'"),
        (lambda: {"sample_weight": "weights"}, "Did you mean 'weight'"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(paribus.InputError, match=message):
        paribus.Explainer(total, PEOPLE, "y", **{"features": TAKEN, **options()})
