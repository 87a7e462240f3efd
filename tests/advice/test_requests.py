"""Kinds of features, limits, tables and models, and requests that make no sense."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

import paribus

GRADES = ["low", "middle", "high", "top"]
ROW = {
    "income": 30_000.5,
    "years": 3,
    "term": 12,
    "grade": "middle",
    "town": "a",
    "insured": False,
    "start": pd.Timestamp("2020-06-01"),
}


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 800
    return pd.DataFrame(
        {
            "income": rng.uniform(10_000, 90_000, n),
            "years": pd.array(rng.integers(0, 30, n), dtype="Int64"),
            "term": rng.choice([6, 12, 24, 48], n),
            "grade": pd.Categorical(rng.choice(GRADES, n), GRADES, ordered=True),
            "town": rng.choice(["a", "b", "c"], n),
            "insured": rng.random(n) < 0.5,
            "start": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, n), "D"),
        }
    )


def score(rows):
    """Zero at ROW, give or take the half in its income."""
    rows = rows if isinstance(rows, pd.DataFrame) else rows.to_pandas()
    return (
        (rows.income.fillna(30_000) - 30_000) / 1000
        + 2 * (rows.years.astype(float).fillna(3) - 3)
        + (rows.term - 12)
        + 10 * rows.grade.astype(object).map(dict(zip(GRADES, range(-1, 3), strict=True)))
        + rows.town.map({"b": 5, "c": 15}).fillna(0)
        + 12 * rows.insured
        + (rows.start - ROW["start"]).dt.days / 10
    )


@pytest.fixture(scope="module")
def explainer(data):
    return paribus.Explainer(score, data)


@pytest.mark.parametrize(
    ("vary", "goal", "expected"),
    [
        ({"years": "up"}, {"at_least": 9}, 8),
        ({"years": "down"}, {"at_most": -3}, 1),
        ({"years": (10, 20)}, {"at_least": 9}, 10),
        ({"years": (None, 20)}, {"at_least": 9}, 8),
        ({"years": [2, 7.5, 9, 25, 400]}, {"at_least": 9}, 9),
        ({"years": range(0, 30, 5)}, {"at_least": 9}, 10),
        ({"income": (0, 39_123)}, {"at_least": 9.12}, 39_123),
        ({"term": "any"}, {"at_least": 1}, 24),
        ({"grade": "up"}, {"at_least": 9}, "high"),
        ({"grade": ("low", "high")}, {"at_most": -1}, "low"),
        ({"town": "any"}, {"at_least": 9}, "c"),
        ({"town": ["a", "b"]}, {"at_least": 1}, "b"),
        ({"insured": "up"}, {"at_least": 9}, True),
        ({"start": ("2020-01-01", "2020-08-01")}, {"at_least": 2}, pd.Timestamp("2020-06-21")),
    ],
)
def test_each_kind_of_feature_takes_its_cheapest_allowed_value(
    explainer, data, vary, goal, expected
):
    rows = explainer.advise(ROW, vary, **goal).rows
    assert rows.dtypes.equals(data.dtypes)
    assert rows.iloc[0].to_dict() == ROW | dict.fromkeys(vary, expected)


@pytest.mark.parametrize(
    "vary",
    [
        {"years": "down"},
        {"years": (0, 7)},
        {"years": (100, 200)},
        {"years": [400]},
        {"income": (30_000.5, 30_000.5)},
        {"income": (30_000, 30_004)},
        {"grade": "down"},
        {"town": ["b"]},
        {"insured": "down"},
        {"start": "down"},
    ],
)
def test_limits_hold_even_if_nothing_is_then_found(explainer, vary):
    advice = explainer.advise(ROW, vary, at_least=9)
    assert advice.is_needed and not advice.options


def test_the_range_of_the_data_is_a_limit_too(explainer, data):
    advice = explainer.advise(ROW, {"income": (0, 1e9)}, at_least=70)
    assert not advice.options
    assert 89_000 < advice.nearest_miss.steps[0].suggested < data.income.max()


def test_an_unordered_category_costs_one_and_an_ordered_one_its_share(explainer, data):
    advice = explainer.advise(ROW, ["grade", "town"], at_least=9)
    assert advice.table.feature.tolist() == ["grade", "town"]
    assert advice.table.cost.tolist() == pytest.approx([(data.grade == "high").mean(), 1])


def test_a_missing_value_stays_missing_or_is_filled_at_a_cost_of_one(explainer):
    row = ROW | {"income": np.nan, "town": None}
    frozen = explainer.advise(row, ["years"], at_least=9).rows
    assert frozen[["income", "town"]].isna().all(axis=None)
    filled = explainer.advise(row, ["income"], at_least=9)
    assert filled.rows.income.item() == 40_000
    assert filled.table.cost.item() == 1 and filled.table.current.isna().all()
    assert not explainer.advise(row, {"income": "up"}, at_least=9).options


def test_an_unseen_category_and_a_fraction_in_the_row_are_kept(explainer):
    rows = explainer.advise(ROW | {"town": "z", "years": 3.5}, ["income"], at_least=9).rows
    assert (rows.town.item(), rows.years.item()) == ("z", 3.5)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize("day", ["2021-01-20", "2021-07-20"])
def test_a_date_is_rounded_to_midnight_in_its_own_time_zone(zone, day):
    data = pd.DataFrame({"start": pd.date_range("2020-01-01", periods=500, freq="41h", tz=zone)})
    first = pd.Timestamp(day, tz=zone)
    explainer = paribus.Explainer(lambda rows: 1.0 * (rows.start > first), data)
    start = explainer.advise(data[:1], ["start"], at_least=1).rows.start.item()
    assert start > first and start == start.normalize()


@pytest.mark.parametrize("convert", [lambda t: t, pl.from_pandas, pa.Table.from_pandas])
def test_a_duration_is_rounded_to_days_and_reads_in_them(convert):
    data = pd.DataFrame({"wait": pd.to_timedelta(np.arange(100) * 24, "h")})

    def model(rows):
        return pa.table(rows)["wait"].to_numpy() / np.timedelta64(1, "D")

    advice = paribus.Explainer(model, convert(data)).advise(data[3:4], ["wait"], at_least=9.5)
    assert advice.options[0].words == "raise wait from 3 days to 10 days"


def test_constant_and_empty_columns_offer_no_change(data):
    explainer = paribus.Explainer(score, data.assign(same=1.5, empty=np.nan))
    row = ROW | {"same": 1.5, "empty": np.nan}
    advice = explainer.advise(row, ["same", "empty", "years"], at_least=9)
    assert advice.table.feature.tolist() == ["years"]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_rows_and_table_are_in_the_library_of_the_data(data, explainer, convert):
    table = convert(data)
    other = paribus.Explainer(score, table)
    advice = other.advise(ROW, ["years", "town", "start"], at_least=9)
    assert type(advice.rows) is type(advice.table) is type(table)
    assert advice.rows.schema == table.schema
    assert advice.options == explainer.advise(ROW, ["years", "town", "start"], at_least=9).options
    assert len(other.advise(ROW, ["town"], at_least=99).rows) == 0


def test_one_class_of_many_is_aimed_for_on_an_array():
    x = np.random.default_rng(0).normal(size=(400, 2))
    y = np.array(["low", "mid", "top"])[np.digitize(x[:, 0], [-0.5, 0.5])]
    model = LogisticRegression().fit(x, y)
    with pytest.raises(paribus.InputError, match="target_class"):
        paribus.Explainer(model, x, y).advise([-1, 0], ["x0"], at_least=0.7)
    explainer = paribus.Explainer(model, x, y, target_class="mid")
    advice = explainer.advise(
        [-1, 0], ["x0"], at_least=0.7, compare_with=[paribus.Explainer(model, x)]
    )
    assert model.predict_proba(advice.rows)[0, 1] >= 0.7 and advice.rows[0, 1] == 0


def test_advice_holds_for_models_with_other_columns_levels_and_libraries(data, explainer):
    def strict(rows):
        assert rows.columns == ["bonus", "town", "years"]
        return rows["years"] - 3 + 6 * (rows["town"] == "b").cast(int) + rows["bonus"]

    theirs = pl.DataFrame(
        {
            "bonus": np.arange(len(data)) % 2,
            "town": pl.Series(data.town.tolist(), dtype=pl.Enum(["c", "b", "a"])),
            "years": data.years.tolist(),
        }
    )
    other = paribus.Explainer(strict, theirs, label="strict")
    advice = explainer.advise(
        ROW | {"bonus": 1}, ["years", "town"], at_least=9, compare_with=[other]
    )
    assert advice.rows.years.tolist() == [11]
    assert advice.options[0].predictions == pytest.approx((16, 9), abs=0.01)
    with pytest.raises(paribus.InputError, match=r"compare_with.*'bonus'"):
        explainer.advise(ROW, ["years"], at_least=9, compare_with=[other])


def test_a_model_aimed_at_the_other_class_is_refused():
    x = np.random.default_rng(0).normal(size=(100, 2))
    model = LogisticRegression().fit(x, np.where(x[:, 0] > 0, "good", "bad"))
    good, bad = (paribus.Explainer(model, x, target_class=c) for c in ("good", "bad"))
    with pytest.raises(paribus.InputError, match="target_class"):
        good.advise([-1, 0], ["x0"], at_least=0.5, compare_with=[bad])
    with pytest.raises(paribus.InputError, match="between 0 and 1"):
        good.advise([-1, 0], ["x0"], at_least=70)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at_least": None}, "needs a goal"),
        ({"at_most": 0}, "above at_most"),
        ({"at_least": "9"}, "finite number"),
        ({"at_least": np.nan}, "finite number"),
        ({"max_changes": 0}, "max_changes"),
        ({"n_options": 1.5}, "n_options"),
        ({"random_state": -1}, "random_state"),
        ({"vary": None}, "vary=None"),
        ({"vary": []}, "vary is empty"),
        ({"vary": ["yeers"]}, "Did you mean 'years'"),
        ({"vary": {"years": "more"}}, "'up', 'down'"),
        ({"vary": {"years": 5}}, "'up', 'down'"),
        ({"vary": {"years": (1, 2, 3)}}, "list of allowed"),
        ({"vary": {"years": (9, 2)}}, "low end above"),
        ({"vary": {"years": ["many"]}}, "holds numbers"),
        ({"vary": {"years": []}}, "one value or more"),
        ({"vary": {"town": "up"}}, "needs an order"),
        ({"vary": {"town": ("a", "b")}}, "list of allowed"),
        ({"vary": {"town": ["z"]}}, "'z', which data does not"),
    ],
)
def test_a_bad_request_says_what_would_work(explainer, arguments, message):
    with pytest.raises(paribus.InputError, match=message):
        explainer.advise(ROW, **{"vary": ["years"], "at_least": 9} | arguments)
