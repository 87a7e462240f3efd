"""What the default metric matches on, what the result offers, and what is refused."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor
from support import NASTY, drawn

import paribus
from paribus.neighbors.nearest import remoteness


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 4)), columns=list("abcd"))
    return table.assign(kind=rng.choice(["x", "y", "z"], 1500))


def linear(rows):
    return 3 * rows["a"].fillna(0).clip(-9, 9) + rows["b"].fillna(0)


def test_weights_follow_how_far_shuffling_moves_the_prediction(data):
    result = paribus.Explainer(linear, data).neighbors(data[:1])
    shares = np.array([0.75 + 0.05, 0.25 + 0.05, 0, 0, 0])
    np.testing.assert_allclose(list(result.feature_weights.values()), shares / 1.1, atol=0.02)
    assert result.n_sampled == 1000
    assert "matched mostly on a" in result.summary


def test_weighted_distances_are_in_typical_differences(data):
    explainer = paribus.Explainer(linear, data)
    everyone = explainer.neighbors(data[:100], len(data))
    assert everyone.distances.mean() == pytest.approx(1, abs=0.1)


def test_weights_never_look_at_the_outcome(data):
    first, second = (paribus.Explainer(linear, data, data[y]).neighbors(data[:3]) for y in "ad")
    np.testing.assert_array_equal(first.positions, second.positions)


@pytest.mark.parametrize("outlier", [1e9, np.inf])
def test_one_outlier_does_not_mute_a_feature(data, outlier):
    spoiled = data.assign(a=data["a"].mask(data.index == 9, outlier))
    near = paribus.Explainer(linear, spoiled).neighbors(data[:5]).positions
    assert np.abs(spoiled["a"].to_numpy()[near] - data["a"].to_numpy()[:5, None]).mean() < 0.15


def test_a_mostly_empty_row_is_not_everyones_neighbor(data):
    gappy = data.copy()
    gappy.loc[:9, list("abcd")] = np.nan
    explainer = paribus.Explainer(linear, gappy)
    assert (explainer.neighbors(data[10:60], 5, metric="gower").positions < 10).mean() > 0.4
    assert (explainer.neighbors(data[10:60], 5).positions >= 10).all()
    assert (explainer.neighbors(gappy[:1], 10).positions < 10).all()


def test_every_engine_and_number_of_workers_finds_the_same_neighbors(data):
    x = data[list("abcd")]
    forest = RandomForestRegressor(10, max_depth=6, random_state=0).fit(x, linear(x))
    tables = [
        paribus.Explainer(forest, x, **settings).neighbors(x, 200).table
        for settings in ({"engine": "generic"}, {"engine": "auto", "n_jobs": 2})
    ]
    pd.testing.assert_frame_equal(*tables)


def test_gower_can_use_some_features_and_listed_weights(data):
    metric = paribus.Gower(weights=[2, 0], features=["c", "d"])
    result = paribus.Explainer(linear, data).neighbors(data[:1], metric=metric)
    assert result.positions[0].tolist() == np.argsort(abs(data["c"] - data["c"][0]))[:20].tolist()


def test_dates_are_numbers_and_booleans_are_categories():
    days = pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-11"])
    table = pd.DataFrame({"day": days, "flag": [False, False, True]})
    result = paribus.Explainer(lambda rows: rows["flag"] * 2.5, table).neighbors(
        table[:1], 3, metric="gower"
    )
    np.testing.assert_allclose(result.distances, [[0, 0.1, 1]])
    assert result.side_by_side()["day"].tolist()[-1] == "2024-01-11"


def test_remoteness_is_the_share_of_rows_with_closer_neighbors():
    x = np.random.default_rng(0).normal(size=(400, 1))
    rows = np.array([[0.0], [1.5], [9.0]])
    usual = np.sort(abs(x - x.T))[:, 20]  # the first is the row itself
    theirs = np.sort(abs(rows - x.T))[:, 19]
    explainer = paribus.Explainer(lambda rows: rows[:, 0], x)
    found = remoteness(explainer._context, explainer._rows(rows))
    np.testing.assert_allclose(found, (usual < theirs[:, None]).mean(axis=1))


def test_positions_ignore_the_index_and_the_table_is_in_the_users_library(data):
    plain = paribus.Explainer(linear, data).neighbors(data[:2], 3).table
    indexed = data.set_axis(np.arange(len(data))[::-1] // 2)
    pd.testing.assert_frame_equal(
        paribus.Explainer(linear, indexed).neighbors(indexed[:2], 3).table, plain
    )
    assert list(plain) == ["model", "row", "rank", "neighbor", "distance"]
    frame = pl.from_pandas(data)
    result = paribus.Explainer(lambda rows: 3 * rows["a"] + rows["b"], frame).neighbors(
        frame[:2], 3
    )
    assert result.table["neighbor"].to_list() == plain["neighbor"].tolist()
    assert result.side_by_side(1)["neighbor"].to_list()[:2] == [None, 1]


def test_a_row_is_shown_beside_its_neighbors_after_pickling(data):
    table = data.rename(columns={"c": "rank"})
    result = paribus.Explainer(linear, table, table["d"]).neighbors(table[5:7], 4)
    shown, near = pickle.loads(pickle.dumps(result)).side_by_side(1), result.positions[1]
    assert shown["rank (2)"].tolist() == table["rank"][[6, *near]].tolist()
    assert shown["outcome"][1:].tolist() == table["d"][near].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors=0"),
        ({"n_neighbors": 2.5}, "whole number"),
        ({"n_neighbors": 1501}, "1,500 or fewer"),
        ({"metric": "auto"}, "'weighted_gower'"),
        ({"metric": paribus.Gower}, "not known"),
        ({"metric": "euclidean"}, "categories in 'kind'"),
        ({"metric": paribus.Gower(features="knid")}, "Did you mean 'kind'"),
        ({"metric": paribus.Gower({"a": -1})}, "'a' the weight -1"),
        ({"metric": paribus.Gower([1, 2])}, "each of the 5 features"),
        ({"metric": paribus.Gower({"a": 0}, "a")}, "zero for every feature"),
    ],
)
def test_bad_arguments_are_named(data, arguments, message):
    with pytest.raises(paribus.InputError, match=message):
        paribus.Explainer(linear, data).neighbors(data[:1], **arguments)


def test_what_the_other_metrics_cannot_use_is_named(data):
    explainer = paribus.Explainer(linear, data[list("abcd")])
    with pytest.raises(paribus.InputError, match=r"rows has missing .* in 'b'"):
        explainer.neighbors(data[:1].assign(b=np.nan), metric="cosine")
    with pytest.raises(paribus.InputError, match="metric returned nan"):
        explainer.neighbors(data[:1], metric=lambda a, b: np.nan)
    with pytest.raises(paribus.InputError, match="metric raised TypeError"):
        explainer.neighbors(data[:1], metric=lambda a: 0)
    with pytest.raises(paribus.InputError, match=r"p=0\.5"):
        paribus.Minkowski(p=0.5)


def test_the_chart_draws_several_models_and_keeps_text_as_text(data):
    table = data.rename(columns=dict(zip("cd", NASTY, strict=False)))
    first, second = (paribus.Explainer(linear, table, label=name) for name in NASTY[2:])
    picture = drawn(first.neighbors(table[:30]).plot(second.neighbors(table[:30], metric="gower")))
    assert "a.b[0]:c" in picture
    assert "=1+1" in picture
    assert "<img" not in picture
    numbers = paribus.Explainer(linear, data[list("ab")])
    assert "Cosine distance" in drawn(numbers.neighbors(data[:1], metric="cosine").plot())
