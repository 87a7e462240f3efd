import numpy as np
import pandas as pd
import polars as pl
import pytest

import paribus
from paribus import datasets
from paribus.errors import InputError


def test_credit_default_has_the_published_counts():
    clients = datasets.credit_default()
    assert clients.shape == (30_000, 24)
    assert not clients.isna().any(axis=None)
    assert clients["default"].value_counts().to_dict() == {"no": 23_364, "yes": 6_636}
    assert clients["sex"].value_counts().to_dict() == {"female": 18_112, "male": 11_888}


def test_first_client_is_the_first_row_of_the_uci_file():
    first = datasets.credit_default().iloc[0]
    assert list(first.iloc[:6]) == [20_000, "female", "university", "married", 24, 2]
    assert list(first[["bill_sep", "paid_aug", "default"]]) == [3913, 689, "yes"]


def test_german_credit_has_the_published_counts():
    loans = datasets.german_credit()
    assert loans.shape == (1000, 20)
    assert not loans.isna().any(axis=None)
    assert loans["risk"].value_counts().to_dict() == {"good": 700, "bad": 300}
    assert (loans["foreign_worker"] == "yes").sum() == 37


def test_corrected_labels_make_a_fuller_account_a_better_risk():
    loans = datasets.german_credit()
    bad_share = (loans["risk"] == "bad").groupby(loans["checking_account"], observed=True).mean()
    assert list(bad_share.index) == ["no account", "overdrawn", "under 200 DM", "200 DM or more"]
    assert bad_share.is_monotonic_decreasing


def test_apartments_depend_on_the_seed_alone():
    pd.testing.assert_frame_equal(datasets.apartments(50, 3), datasets.apartments(50, 3))
    assert not datasets.apartments(50, 3).equals(datasets.apartments(50, 4))


def test_prices_are_the_formula_plus_noise():
    flats = datasets.apartments(20_000)
    noise = flats["price"] - datasets.apartment_price(flats)
    assert noise.mean() == pytest.approx(0, abs=3)
    assert noise.std() == pytest.approx(100, abs=2)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_price_is_u_shaped_in_construction_year(frame):
    years = {"construction_year": [1920, 1970, 2020]}
    rows = frame(years | {"area": [50] * 3, "floor": [5] * 3, "district": ["Riverside"] * 3})
    np.testing.assert_allclose(datasets.apartment_price(rows), [5350, 4600, 5350])


@pytest.mark.parametrize("name", ["credit_default", "german_credit", "apartments"])
def test_no_column_is_left_with_a_name_from_code(name):
    table = getattr(datasets, name)()[:200]
    explainer = paribus.Explainer(
        lambda rows: rows.select_dtypes("number").sum(axis=1),
        table.iloc[:, :-1],
        columns=datasets.columns(table.iloc[:, :-1]),
    )
    words = [label for label, _ in explainer.break_down(table[:1]).reasons()]
    assert len(words) >= 3 and "_" not in " ".join(words)
    worded = datasets.columns(table)
    assert all(column in worded for column in table if "_" in column)


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="n_rows=0"):
        datasets.apartments(0)
    with pytest.raises(InputError, match="district='Atlantis'"):
        datasets.apartment_price(datasets.apartments(2).assign(district="Atlantis"))
