"""A column of whole days is only ever given whole days, on the clock that it was made on."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import paribus

DAYS = pd.date_range("2016-01-01", "2018-12-31")
CALENDARS = {
    "Warsaw": DAYS.tz_localize("Europe/Warsaw"),
    "Auckland": DAYS.tz_localize("Pacific/Auckland"),
    # Summer time began at midnight, so one day a year started at one.
    "São Paulo": DAYS.tz_localize("America/Sao_Paulo", nonexistent="shift_forward"),
    "UTC seen from New York": DAYS.tz_localize("UTC").tz_convert("America/New_York"),
}
each_calendar = pytest.mark.parametrize("days", CALENDARS.values(), ids=CALENDARS)


def texts(days):
    return [text.removesuffix(" 00:00:00") for text in days.strftime("%Y-%m-%d %H:%M:%S")]


def days_passed(days):
    return lambda rows: (rows["day"] - days[0]).dt.total_seconds().to_numpy() / 86_400


def tree_on(days, outcomes):
    scale = make_column_transformer((StandardScaler(), ["day"]))
    return make_pipeline(scale, DecisionTreeRegressor()).fit(pd.DataFrame({"day": days}), outcomes)


@each_calendar
@pytest.mark.parametrize("grid", ["quantile", "uniform"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_grids_hold_whole_days(days, grid, convert):
    data = convert(pd.DataFrame({"day": days}))
    explainer = paribus.Explainer(lambda rows: np.zeros(len(rows)), data)
    tried = set(explainer.what_if(data[:1], grid=grid, grid_resolution=700).table["level"])
    assert len(tried) == 700
    assert tried <= set(texts(days))


def test_summer_days_are_whole_though_data_has_only_winters():
    days = DAYS.tz_localize("Europe/London")
    data = pd.DataFrame({"day": days[days.month < 3]})
    table = paribus.Explainer(days_passed(days), data).what_if(data[:1], grid="uniform").table
    assert set(table.level) <= set(texts(days))


@each_calendar
def test_the_exact_grid_has_the_first_day_of_each_step(days):
    firsts = [0, 100, 289, 290, 700]  # the third is a day that began at one in São Paulo
    model = tree_on(days, np.searchsorted(firsts, np.arange(len(days)), side="right"))
    data = pd.DataFrame({"day": days})
    table = paribus.Explainer(model, data).what_if(data[:1], grid="exact").table
    assert table.level.tolist() == texts(days[[*firsts, -1]])
    assert table.prediction.tolist() == [1, 2, 3, 4, 5, 5]


@each_calendar
@pytest.mark.parametrize("engine", ["generic", "tree"])
@pytest.mark.parametrize("span", [slice(80, 100), slice(270, 320), slice(None)], ids=str)
def test_advice_is_for_a_whole_day(days, span, engine):
    days = days[span]
    data, counts = pd.DataFrame({"day": days}), np.arange(len(days))
    model = tree_on(days, counts) if engine == "tree" else days_passed(days)
    explainer = paribus.Explainer(model, data, engine=engine)
    for start, goal, nearest in ((0, {"at_least": 18.3}, 19), (-1, {"at_most": 7.7}, 7)):
        table = explainer.advise(data.iloc[start], ["day"], **goal).table
        assert table.suggested[0] in texts(days)
        if engine == "tree" or len(days) < 100:
            assert table.suggested[0] == texts(days)[nearest]


@each_calendar
def test_a_weak_spot_is_bounded_by_a_midnight(days):
    data = pd.DataFrame({"day": days.repeat(3)})
    outcomes = np.random.default_rng(0).normal(size=len(data)) + 3 * (data.day > days[800])
    spots = paribus.Explainer(lambda rows: np.zeros(len(rows)), data, outcomes).weak_spots()
    assert pd.Series(spots.table.rule).str.fullmatch(r"day > 2018-0[23]-\d\d").any()


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_midnights_held_as_objects_keep_their_zone(zone):
    days = DAYS[:9].tz_localize(zone)
    data = pd.DataFrame({"day": pd.Series(list(days.to_pydatetime()), dtype=object)})
    explainer = paribus.Explainer(lambda rows: [(day - days[0]).days for day in rows.day], data)
    assert explainer.predict(data).tolist() == list(range(9))


@pytest.mark.parametrize("zone", ["Europe/London", "Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("never", ["0001-01-01", "9999-12-31T23:59:59"])
def test_the_ends_of_time_can_stand_for_no_date(never, zone):
    """pandas 2 crashes if it iterates over the first, and the last is close to year 10000."""
    moments = np.insert(DAYS[:99].to_numpy("M8[us]"), 7, np.datetime64(never, "us"))
    days = pd.DatetimeIndex(moments, tz="UTC").tz_convert(zone)
    data = pd.DataFrame({"day": days, "count": np.arange(100)})
    explainer = paribus.Explainer(lambda rows: rows["count"], data, data["count"])
    assert explainer.predict(data).sum() == 4950
    assert not len(explainer.weak_spots().table)
