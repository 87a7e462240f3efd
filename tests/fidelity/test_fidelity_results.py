"""The result of `local_fidelity`, on awkward tables and in every view."""

import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import NASTY, drawn

import paribus

COLUMNS = (
    "model row output prediction estimate verdict reason n_neighbors bias bias_low bias_high "
    "p_value local_error error_ratio remoteness ks_statistic ks_p_value"
)


@pytest.fixture(scope="module")
def flats():
    return paribus.datasets.apartments(1200)


def short_sighted(rows):
    return 5000 - 8.0 * np.asarray(rows["area"])


@pytest.fixture(scope="module")
def explainer(flats):
    return paribus.Explainer(short_sighted, flats, "price", label="line")


@pytest.fixture(scope="module")
def three_classes(flats):
    x = flats.drop(columns="price")[["area", "floor", "district"]]
    y = pd.qcut(flats["price"], 3, ["low", "mid", "high"]).astype(str)
    prepare = make_column_transformer((OneHotEncoder(), ["district"]), remainder="passthrough")
    return paribus.Explainer(
        make_pipeline(prepare, LogisticRegression(max_iter=999)).fit(x, y), x, y
    )


def test_three_classes_get_a_finite_line_each(three_classes, flats):
    table = three_classes.local_fidelity(flats[:2]).table
    assert list(table) == COLUMNS.split()
    assert table["output"].tolist() == ["high", "low", "mid"] * 2
    assert np.isfinite(table.select_dtypes("number")).all().all()
    np.testing.assert_allclose(table["prediction"], three_classes.predict(flats[:2]).ravel())


def test_each_row_of_data_is_left_out_of_its_own_neighbors(explainer, flats):
    everyone = explainer.local_fidelity(n_neighbors=10, metric="gower")
    with_twin = explainer.neighbors(flats[7:8], 11, metric="gower").positions[0]
    assert everyone.side_by_side(7)["neighbor"].tolist() == with_twin.tolist()
    assert with_twin[0] == 7
    residuals = flats["price"] - short_sighted(flats)
    assert everyone.table["bias"][7] == pytest.approx(residuals[with_twin[1:]].mean())


def test_a_row_gets_the_same_line_alone_as_in_a_batch(explainer, flats):
    batch = explainer.local_fidelity(flats[:900]).table.drop(columns="row")
    for row in (flats.iloc[[800]], flats.iloc[800], flats.iloc[[800], ::-1]):
        alone = explainer.local_fidelity(row).table.drop(columns="row")
        pd.testing.assert_frame_equal(alone, batch[800:801].reset_index(drop=True))


def test_p_values_and_intervals_agree_with_the_verdicts_of_the_neighbors_alone(explainer):
    table = explainer.local_fidelity(n_neighbors=80, metric="gower").table.query(
        "verdict != 'uncovered'"
    )
    assert table["verdict"].nunique() >= 3
    assert ((table["verdict"] == "underpredicts") == (table["bias_low"] > 0)).all()
    assert ((table["verdict"] == "overpredicts") == (table["bias_high"] < 0)).all()
    assert (table["verdict"].str.endswith("predicts") == (table["p_value"] < 0.05)).all()


def test_the_neighbors_shown_are_those_behind_the_verdict(three_classes, flats):
    result = three_classes.local_fidelity(flats[:1])
    found, shown = result.table.set_index("output").loc["mid"], result.side_by_side(output="mid")
    assert len(shown) == found["n_neighbors"] + 1
    assert shown["prediction mid"][0] == found["prediction"]
    residuals = (shown["outcome"] == "mid") - shown["prediction mid"]
    assert residuals[1:].mean() == pytest.approx(found["bias"])
    assert shown["district"][1:].tolist() == flats["district"][shown["neighbor"][1:]].tolist()
    with pytest.raises(paribus.InputError, match="'high', 'low', 'mid'"):
        result.side_by_side(output="top")
    with pytest.raises(paribus.InputError, match="row=1"):
        result.side_by_side(1)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_change_nothing(explainer, flats, backend):
    with joblib.parallel_config(backend):
        shared = paribus.Explainer(
            lambda r: 5000 - 8.0 * r["area"], flats, "price", label="line", n_jobs=2
        )
        pd.testing.assert_frame_equal(
            shared.local_fidelity().table, explainer.local_fidelity().table
        )


def test_saved_results_and_explainers_give_the_same_output(three_classes, flats):
    result = three_classes.local_fidelity(flats[:3])
    for loaded in (
        pickle.loads(pickle.dumps(result)),
        pickle.loads(pickle.dumps(three_classes)).local_fidelity(flats[:3]),
    ):
        pd.testing.assert_frame_equal(loaded.table, result.table)
        pd.testing.assert_frame_equal(loaded.histogram, result.histogram)
    assert b"sklearn" not in pickle.dumps(result)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_every_table_is_in_the_users_library(explainer, flats, convert):
    data = convert(flats)
    result = paribus.Explainer(short_sighted, data, "price").local_fidelity(data[:4])
    assert {type(t) for t in (result.table, result.histogram, result.side_by_side())} == {
        type(data)
    }
    np.testing.assert_allclose(
        result.table["bias"], explainer.local_fidelity(flats[:4]).table["bias"]
    )


def test_awkward_columns_give_finite_figures_and_an_ignored_identifier_is_harmless(flats):
    rng = np.random.default_rng(0)
    data = flats.assign(
        constant=1,
        empty=np.nan,
        name=[f"flat {i}" for i in range(len(flats))],
        gappy=pd.array(rng.choice([1, 2, None], len(flats)), dtype="Int64"),
        sold=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=len(flats)), "D"),
        lift=rng.random(len(flats)) < 0.5,
    )
    explainer = paribus.Explainer(short_sighted, data, "price")
    result = explainer.local_fidelity()
    assert np.isfinite(result.table.select_dtypes("number")).all().all()
    drawn(result.plot())
    assert "never occurs" not in explainer.local_fidelity(data[:1].assign(name="new")).summary


@pytest.mark.parametrize("n_rows", [2, 3, 21, 45])
@pytest.mark.parametrize("y", [lambda x: 0.4 + np.sin(2 * x), lambda x: x % 2 == 0])
def test_a_tiny_table_of_one_feature_never_fits(n_rows, y):
    x = np.arange(n_rows, dtype=float)
    explainer = paribus.Explainer(lambda rows: 0.4 + 0 * rows[:, 0], x[:, None], y(x))
    for result in (explainer.local_fidelity(), explainer.local_fidelity([1.0])):
        assert set(result.table["verdict"]) <= {"inconclusive", "uncovered"}
        assert not result.table.isna().any().any()
    drawn(result.plot())


def test_neighbors_without_weight_are_inconclusive_and_say_so(flats):
    weights = (flats["area"] > flats["area"].median()) * 1.0
    explainer = paribus.Explainer(short_sighted, flats, "price", sample_weight=weights)
    row = flats.iloc[[flats["area"].argsort()[200]]]
    result = explainer.local_fidelity(row, 20, metric="weighted_gower")
    assert result.table["verdict"][0] == "inconclusive"
    assert "have any weight" in result.summary
    drawn(result.plot())


def test_data_sorted_by_outcome_with_many_identical_rows_raises_no_alarm():
    data = pd.DataFrame({"group": np.tile(["a", "b"], 4000)})
    y = np.arange(8000) >= 4000
    table = paribus.Explainer(lambda rows: np.full(len(rows), 0.5), data, y).local_fidelity().table
    assert table["bias"].abs().max() < 0.1
    assert set(table["verdict"]) == {"fits"}


def test_many_rows_take_little_memory_and_keep_no_neighbors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40_000, 2))
    explainer = paribus.Explainer(lambda rows: rows[:, 0], x, x[:, 0] + rng.normal(size=len(x)))
    explainer.local_fidelity(x[0])
    tracemalloc.start()
    result = explainer.local_fidelity()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # their positions alone would take 51 MB
    with pytest.raises(paribus.InputError, match="again on the rows"):
        result.side_by_side()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_neighbors": "all"}, "'auto' or a whole number"),
        ({"n_neighbors": 1200}, "1,199 or fewer"),
        ({"metric": "gover"}, "'auto', 'weighted_gower'"),
        ({"metric": "mahalanobis"}, "categories in 'district'"),
        ({"confidence": 95}, "confidence=95"),
        ({"tolerance": -1}, "tolerance=-1"),
        ({"tolerance": "tight"}, "tolerance='tight'"),
    ],
)
def test_bad_arguments_are_named(explainer, arguments, message):
    with pytest.raises(paribus.InputError, match=message):
        explainer.local_fidelity(**arguments)


def test_outcomes_and_a_second_row_are_needed(flats):
    with pytest.raises(paribus.InputError, match="Pass y"):
        paribus.Explainer(short_sighted, flats).local_fidelity()
    with pytest.raises(paribus.InputError, match="it has 1 row"):
        paribus.Explainer(short_sighted, flats[:1], "price").local_fidelity()


def test_a_library_metric_leaves_each_row_out_too(flats):
    data = flats[["area", "construction_year", "price"]]
    result = paribus.Explainer(short_sighted, data, "price").local_fidelity(metric="mahalanobis")
    assert 5 not in result.side_by_side(5)["neighbor"][1:].tolist()
    assert (result.table["verdict"] == "uncovered").mean() == pytest.approx(0.01, abs=0.007)


@pytest.mark.parametrize("rows", [slice(1), slice(300)])
def test_charts_draw_classes_and_models_and_keep_text_as_text(three_classes, flats, rows):
    result = three_classes.local_fidelity(flats[rows])
    assert result.headline[:40] in drawn(result.plot())
    data = flats.rename(columns={"construction_year": NASTY[0], "price": NASTY[1]})
    first, second = (
        paribus.Explainer(short_sighted, data, NASTY[1], label=label).local_fidelity(data[rows])
        for label in NASTY[2:]
    )
    picture = drawn(first.plot(second))
    assert "=1+1" in picture
    assert "<img" not in picture


def test_results_for_other_rows_cannot_share_a_chart(explainer, flats):
    with pytest.raises(paribus.InputError, match="same rows"):
        explainer.local_fidelity(flats[:1]).plot(explainer.local_fidelity(flats[1:2]))
