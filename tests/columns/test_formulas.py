"""A computed column follows what it is computed from, and one that nobody declared is noticed."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from columns.compared import METHODS
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor

import paribus
from paribus import Column
from paribus.data.reading import read_data
from paribus.data.ties import find_ties

RNG = np.random.default_rng(1)
RAW = pd.DataFrame({"amount": RNG.uniform(50, 200, 300), "price": RNG.uniform(200, 400, 300)})
RAW["age"] = RNG.integers(20, 70, 300)


def derived(rows):
    ltv = rows.amount / rows.price
    return rows.assign(is_high=ltv > 0.5, ltv=ltv)


DATA = derived(RAW)
Y = DATA.ltv * 10 + DATA.is_high + DATA.age / 50
FORMULAS = {
    "is_high": Column(formula=lambda rows: rows["ltv"] > 0.5),
    "ltv": Column(formula=lambda rows: rows["amount"] / rows["price"]),
}
FOREST = RandomForestRegressor(10, max_depth=5, random_state=0).fit(DATA, Y)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_answers_as_if_the_model_computed_it(name):
    ours = paribus.Explainer(FOREST, DATA, Y, columns=FORMULAS)
    plain = paribus.Explainer(lambda rows: FOREST.predict(derived(rows)), RAW, Y)
    assert ours.features == ["amount", "price", "age"]
    assert_allclose(METHODS[name](ours, DATA[:2]), METHODS[name](plain, RAW[:2]), atol=1e-9)


def test_each_column_knows_the_features_behind_it():
    assert read_data(DATA, columns=FORMULAS).schema.sources == ((0,), (1,), (2,), (0, 1), (0, 1))


@pytest.mark.parametrize(
    ("data", "name", "formula"),
    [
        (pl.from_pandas(DATA[["amount", "price", "ltv"]]), "ltv", FORMULAS["ltv"].formula),
        (DATA[["amount", "price", "ltv"]].to_numpy(), 2, lambda rows: rows[:, 0] / rows[:, 1]),
    ],
    ids=["polars", "array"],
)
def test_a_formula_gets_the_users_kind_of_table(data, name, formula):
    explainer = paribus.Explainer(
        lambda rows: np.asarray(rows)[:, 2], data, columns={name: Column(formula=formula)}
    )
    assert explainer.predict([100, 400, 0.9]).tolist() == [0.25]


def test_a_column_that_data_has_rounded_is_rounded():
    data = RAW.assign(ltv=DATA.ltv.round(2))
    explainer = paribus.Explainer(lambda rows: rows.ltv, data, columns={"ltv": FORMULAS["ltv"]})
    assert explainer.predict({"amount": 100, "price": 300, "age": 30}).tolist() == [0.33]


def test_a_column_that_only_a_formula_reads_is_a_feature():
    explainer = paribus.Explainer(
        lambda rows: rows.sum(axis=1), DATA, features=["ltv"], columns={"ltv": FORMULAS["ltv"]}
    )
    assert explainer.features == ["amount", "price"]
    assert explainer.predict({"amount": 100, "price": 400}).tolist() == [0.25]


def test_a_formula_may_give_a_level_that_data_lacks():
    band = Column(formula=lambda rows: (rows.age // 10 * 10).astype(int).astype(str) + "s")
    data = RAW.assign(band=band.formula(RAW))
    explainer = paribus.Explainer(lambda r: 1.0 * (r.band == "90s"), data, columns={"band": band})
    assert explainer.predict(RAW[:1].assign(age=93)).tolist() == [1]


def test_a_result_with_a_lambda_can_be_pickled():
    result = paribus.Explainer(FOREST, DATA, columns=FORMULAS).what_if(DATA[:1])
    assert pickle.loads(pickle.dumps(result)).table.equals(result.table)


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"ltv": lambda r: r.amount / r.age}, "disagrees with data in 300 of 300 rows"),
        ({"ltv": lambda r: r.amount / r["cost"]}, "formula of 'ltv' raised KeyError"),
        ({"ltv": lambda r: 0.5}, "one value for each"),
        ({"ltv": lambda r: r.amount / r.price * len(r) / 300}, "read each row alone"),
        ({"ltv": lambda r: r.amount / r.price, "amount": lambda r: r.ltv * r.price}, "circle"),
    ],
)
def test_a_wrong_formula_is_refused(formulas, message):
    with pytest.raises(paribus.InputError, match=message):
        paribus.Explainer(FOREST, DATA, columns={n: Column(formula=f) for n, f in formulas.items()})


def test_a_computed_column_cannot_be_varied():
    explainer = paribus.Explainer(FOREST, DATA, columns=FORMULAS)
    with pytest.raises(paribus.InputError, match="computes from 'amount' and 'price'"):
        explainer.what_if(DATA[:1], "ltv")


@pytest.mark.parametrize("decimals", [None, 2, 4])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("operation", [np.add, np.subtract, np.multiply, np.divide])
def test_a_tie_is_noticed_among_many_columns_with_gaps(operation, dtype, decimals):
    rng = np.random.default_rng(2)
    values = np.where(rng.random((500, 40)) < 0.05, np.nan, rng.lognormal(size=(500, 40)))
    found = operation(values[:, 31], values[:, 7])
    values[:, 12] = found if decimals is None else found.round(decimals)
    ties = find_ties(read_data(values.astype(dtype)))
    assert {tie.features for tie in ties} == {frozenset({7, 12, 31})}
    assert 12 in {tie.result for tie in ties}


def test_no_tie_is_seen_in_real_tables_or_in_copies():
    for table in paribus.datasets.german_credit(), paribus.datasets.credit_default():
        assert find_ties(read_data(table)) == []
    near = RAW.assign(again=RAW.amount.round(), tiny=RNG.uniform(0, 1e-3, 300))
    assert find_ties(read_data(near)) == []
