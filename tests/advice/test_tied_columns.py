"""Advice suggests only rows that could exist, and its page gives nobody away."""

import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import paribus
from paribus import Column

RNG = np.random.default_rng(4)
N = 600
LOANS = pd.DataFrame(
    {
        "amount": RNG.integers(50, 200, N) * 1000,
        "price": RNG.integers(200, 400, N) * 1000,
        "job": RNG.choice(["admin", "clerk", "driver", "nurse"], N),
    }
)
WORTH = LOANS.job.map({"admin": 0, "clerk": 1, "driver": 2, "nurse": 3})


def booster(data, y):
    return lightgbm.LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1).fit(data, y)


@pytest.mark.parametrize("drop_first", [False, True])
def test_advice_sets_one_dummy(drop_first):
    data = pd.get_dummies(LOANS, drop_first=drop_first)
    jobs, model = list(data.filter(like="job_")), booster(data, WORTH)
    explainer, row = paribus.Explainer(model, data), data[WORTH == 1][:1]
    for goal, job in ({"at_least": 2.5}, "nurse"), ({"at_most": 0.5}, "admin"):
        wanted = data.loc[LOANS.job == job, jobs].iloc[0].tolist()
        assert explainer.advise(row, jobs, **goal).rows[jobs].iloc[0].tolist() == wanted
    assert not explainer.advise(row, {"job_driver": "up"}, at_least=2.5).options
    assert explainer.advise(row, {"job_nurse": [1]}, at_least=2.5).options


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("max_changes", [1, 2])
@pytest.mark.parametrize("decimals", [3, 15])
@pytest.mark.parametrize("operation", [np.divide, np.multiply, np.add, np.subtract])
def test_advice_keeps_a_tie(operation, decimals, max_changes, is_declared):
    def formula(rows):
        return operation(rows.amount, rows.price).round(decimals)

    data = LOANS[["amount", "price"]].assign(tied=formula)
    model = booster(data, data.tied.rank(pct=True))
    columns = {"tied": Column(formula=formula)} if is_declared else None
    row = data.loc[[(data.tied.rank(pct=True) - 0.7).abs().idxmin()]]
    advice = paribus.Explainer(model, data, columns=columns).advise(
        row, ["amount", "price"], at_most=0.5, max_changes=max_changes
    )
    assert advice.options
    assert_allclose(advice.rows.tied, formula(advice.rows))
    assert_allclose(model.predict(advice.rows), [option.prediction for option in advice.options])
    assert is_declared or "so that tied becomes" in advice.summary


def test_a_column_that_follows_others_is_not_varied():
    data = LOANS[["amount", "price"]].assign(ltv=LOANS.amount / LOANS.price)
    with pytest.raises(paribus.InputError, match="'ltv', which is amount / price in every row"):
        paribus.Explainer(lambda rows: rows.ltv, data).advise(data[:1], ["ltv"], at_most=0.2)


def test_a_column_that_follows_others_keeps_to_its_own_rule():
    data = LOANS[["amount", "price"]].assign(ltv=LOANS.amount / LOANS.price)
    explainer = paribus.Explainer(lambda rows: rows.amount / 1000, data)
    row = {"amount": 100_000, "price": 300_000, "ltv": 1 / 3}
    for rule, n_options in ("up", 1), ("down", 0):
        advice = explainer.advise(row, {"amount": "any", "ltv": rule}, at_least=120)
        assert len(advice.options) == n_options


def test_advice_holds_for_a_model_of_the_table_before_its_encoding():
    data = pd.get_dummies(LOANS)
    other = paribus.Explainer(lambda rows: 3.0 * (rows.job == "driver"), LOANS)
    advice = paribus.Explainer(booster(data, WORTH), data).advise(
        data[WORTH == 0][:1], ["job"], at_least=0.8, compare_with=[other]
    )
    assert advice.table.suggested.tolist() == ["driver"]


@pytest.mark.parametrize("code", [-999, 99])
def test_advice_never_suggests_a_code_for_missing(code):
    debt = RNG.integers(60, 140, N)
    data = pd.DataFrame({"debt": np.where(RNG.random(N) < 0.2, code, debt)})
    explainer = paribus.Explainer(
        lambda rows: np.where(rows.debt == code, 0.0, rows.debt),
        data,
        columns={"debt": Column(missing=code)},
    )
    assert not explainer.advise({"debt": 120}, ["debt"], at_most=10).options


@pytest.mark.parametrize("max_changes", [1, 2])
@pytest.mark.parametrize("n_levels", [2, 40])
def test_advice_keeps_to_the_values_that_occur(n_levels, max_changes):
    data = LOANS[["amount"]].assign(code=RNG.choice(RNG.normal(size=n_levels), N))
    explainer = paribus.Explainer(booster(data, data.code.rank(pct=True)), data)
    advice = explainer.advise(
        data.nsmallest(1, "code"), list(data), at_least=0.6, max_changes=max_changes
    )
    assert advice.options
    assert advice.rows.code.isin(data.code).all()


def test_advice_uses_the_wording():
    columns = {
        "amount": Column(label="the loan", unit="€"),
        "job": Column(levels={"nurse": "health worker"}),
    }
    explainer = paribus.Explainer(
        lambda rows: (rows.job == "nurse") - rows.amount / 100_000, LOANS, columns=columns
    )
    row = {"amount": 150_000, "price": 300_000, "job": "admin"}
    advice = explainer.advise(row, ["amount", "job"], at_least=-1)
    assert "lower the loan from 150,000 € to 100,000 €" in advice.to_html()
    assert "to “health worker”" in advice.to_html()
    assert advice.table.feature.tolist() == ["amount", "job"]
    assert advice.table.suggested.tolist() == ["100000", "nurse"]


@pytest.mark.parametrize(("goal", "secrets"), [(1, ["41,437"]), (9, ["41,437", "Zyxt"])])
def test_the_page_names_no_value_that_few_rows_share(goal, secrets):
    data = LOANS[["job"]].assign(pay=RNG.choice(np.arange(41_001, 41_700), N))
    data.loc[:8, "job"], data.loc[9, "pay"] = "Zyxt Ltd", 41_437
    explainer = paribus.Explainer(lambda r: 2.0 * (r.job == "Zyxt Ltd") + (r.pay >= 41_437), data)
    vary = {"job": "any", "pay": [41_437]}
    advice = explainer.advise({"job": "admin", "pay": 41_000}, vary, at_least=goal)
    assert all(secret in advice.summary for secret in secrets)
    assert not re.search("Zyxt|41,?437", advice.to_html())
    assert "about 41,400" in advice.to_html()
