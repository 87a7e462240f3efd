"""Rows that are not independent: given, found where the table shows them, and not imagined."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import paribus
from validation import real_tables
from validation.table import line


def model(rows):
    return rows["income"] + rows["balance"]


def accounts(n_accounts=300, months=15, seed=0):
    rng = np.random.default_rng(seed)
    account = np.arange(n_accounts).repeat(months)
    table = pd.DataFrame(
        {
            "account": account,
            "month": np.tile(np.arange(months), n_accounts),
            "income": rng.normal(size=n_accounts)[account] + 0.01 * rng.normal(size=len(account)),
            "balance": 0.1 * rng.normal(size=len(account)),
        }
    )
    noise = rng.normal(size=n_accounts)[account] + 0.5 * rng.normal(size=len(account))
    return table.assign(y=model(table) + noise)


def shuffled(table):
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


SHOWN = {
    "share a value of account": lambda t: shuffled(t),
    "share a value of name": lambda t: shuffled(t.assign(name=t.pop("account").map("A{}".format))),
    "share an index label": lambda t: shuffled(t).set_index(["month", "account"]),
    "table's order": lambda t: t.drop(columns="account"),
    "by the table's order": lambda t: t.sort_values(["month", "account"], ignore_index=True).drop(
        columns="account"
    ),
}


@pytest.mark.parametrize("said", SHOWN)
def test_clusters_that_the_table_shows_are_allowed_for_and_named(said):
    explainer = paribus.Explainer(
        model, SHOWN[said](accounts()), "y", features=["income", "balance"]
    )
    given = paribus.Explainer(
        model, accounts(), "y", features=["income", "balance"], clusters="account"
    )
    verdicts = explainer.local_fidelity()
    assert verdicts.table["verdict"].isin(["overpredicts", "underpredicts"]).mean() < 0.1
    assert said in verdicts.summary
    assert "clusters=" not in given.performance().summary
    widths = [
        np.ptp(e.performance().table[["low", "high"]], axis=1)[:4] for e in (explainer, given)
    ]
    np.testing.assert_allclose(*widths, rtol=0.25)


@pytest.mark.parametrize("order", [None, "construction_year", "area", "price"])
def test_a_flaw_of_the_model_is_not_taken_for_clusters(order):
    flats = paribus.datasets.apartments(3000)
    flats = flats.sort_values(order) if order else flats
    explainer = paribus.Explainer(lambda r: 5500 - 8 * r["area"] - 60 * r["floor"], flats, "price")
    assert "clusters" not in explainer.performance().summary


@pytest.mark.parametrize("given", [{"clusters": "account"}, {}])
def test_folds_keep_an_account_whole(given):
    table, features = shuffled(accounts(100)), ["income"]
    table["income"] = table.groupby("account")["income"].transform("mean") + 1e-6 * table["balance"]
    fitted = KNeighborsRegressor(3).fit(table[features], table["y"])
    explainer = paribus.Explainer(fitted, table, "y", cv=5, **given)
    assert fitted.score(table[features], table["y"]) > 0.85
    assert explainer.performance().table["score"][0] < 0.3


@pytest.mark.parametrize("case", real_tables.CASES, ids=lambda case: case.name)
def test_the_quick_simulations_hold(case):
    claims = list(real_tables.case_claims(case, quick=True))
    assert claims
    assert not [line(claim) for claim in claims if not claim.holds]


@pytest.mark.parametrize("extra", [[], ["town"]])
def test_cv_does_not_hold_out_whole_the_groups_that_a_feature_names(extra):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"postcode": rng.integers(80, size=2000)})
    rows["town"] = "t" + rows["postcode"].astype(str)
    y = 2 * rng.normal(size=80)[rows["postcode"]] + rng.normal(size=2000)
    model = DecisionTreeRegressor().fit(rows[["postcode"]], y)
    scores = paribus.Explainer(model, rows[["postcode", *extra]], y, cv=5).performance().table
    assert scores.set_index("scoring")["score"]["r2"] > 0.7


def test_rounded_outcomes_among_few_kinds_of_row_are_not_copies():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"years": rng.integers(10, size=3000)})
    y = np.round(rows["years"] + 10 * rng.normal(size=3000), 1)
    assert "Copies" not in paribus.Explainer(lambda x: x["years"], rows, y).performance().summary
