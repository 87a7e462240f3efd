"""The model is called with the user's own kind of table, and rows are matched to it by name."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from support import mixed_formula, mixed_table

import paribus

TYPED = pd.DataFrame(
    {
        "int": [1, 2, 3, 4],
        "small": np.uint8([1, 2, 3, 200]),
        "float32": np.float32([0.1, np.nan, 0.3, 0.4]),
        "nullable": pd.array([1, None, 3, 4], "Int64"),
        "flag": [True, False, True, True],
        "nullable flag": pd.array([True, None, False, True]),
        "object": pd.Series(["a", None, "b", "a"], dtype=object),
        "arrow text": pd.array(["q", None, "r", "q"], "string[pyarrow]"),
        "arrow int": pd.array([1, 2, None, 3], "int32[pyarrow]"),
        "ordered": pd.Categorical(["x", "y", None, "x"], ["y", "x", "z"], ordered=True),
        "date": pd.to_datetime(["2020-01-01", None, "2021-01-01", "2020-05-05"]),
        "zoned": pd.date_range("2020", periods=4, tz="Europe/Paris"),
        "day": [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)],
        "duration": pd.to_timedelta([1, 2, None, 4], "h"),
        "huge": [2**60 + i for i in range(4)],
        "huge with a gap": pd.array([2**60 + 1, None, 2**60 + 3, -(2**60)], "Int64"),
        "empty": np.nan,
    }
)
TABLE = mixed_table()


def recording(data, **options):
    calls = []
    return paribus.Explainer(
        lambda rows: calls.append(rows) or np.zeros(rows.shape[0]), data, **options
    ), calls


@pytest.mark.parametrize(
    "data",
    [
        TYPED,
        pl.from_pandas(TYPED),
        pl.from_pandas(TYPED).with_columns(pl.col("object").cast(pl.Enum(["b", "a", "c"]))),
        pa.Table.from_pandas(TYPED),
    ],
    ids=["pandas", "polars", "enum", "pyarrow"],
)
def test_every_type_reaches_the_model_as_it_was(data):
    explainer, calls = recording(data)
    explainer.predict(data)
    assert calls[-1].equals(data)
    table = explainer.what_if(data[:2], grid="uniform", grid_resolution=3).table
    assert type(table) is type(data)
    types = [call.dtypes.tolist() if data is TYPED else call.schema for call in (calls[-1], data)]
    assert types[0] == types[1]


@pytest.mark.parametrize("column", TYPED.columns)
def test_one_row_reaches_the_model_as_it_does_among_others(column):
    data = TYPED[[column]].assign(other=1.5, text="a")
    explainer, calls = recording(data)
    for i in range(len(data)):
        for row in (data[i : i + 1], data.iloc[i], data.iloc[i].to_dict()):
            explainer.predict(row)
            assert calls[-1].equals(data[i : i + 1].reset_index(drop=True))


def test_polars_widest_integers_are_numbers_and_its_structs_are_refused():
    data = pl.DataFrame({"wide": pl.Series([1, None, 3], dtype=pl.Int128)})
    explainer, calls = recording(data)
    explainer.predict(data)
    assert calls[-1].equals(data) and calls[-1].schema == data.schema
    with pytest.raises(paribus.InputError, match="nested values in 'pair'"):
        recording(pl.DataFrame({"pair": [{"x": 1, "y": 2}]}))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, bool, object])
def test_an_array_keeps_its_type(dtype):
    data = np.array([[1, 0], [0, 1], [1, 1]]).astype(dtype)
    explainer, calls = recording(data)
    assert explainer.what_if(data[0]).table.feature.unique().tolist() == ["x0", "x1"]
    assert {call.dtype for call in calls} == {data.dtype}


def test_a_sparse_matrix_gives_the_dense_result_or_is_refused():
    dense = np.random.default_rng(0).integers(0, 3, (30, 4)).astype(float)
    tables = [
        paribus.Explainer(lambda x: x @ np.arange(4), d).what_if(d[:2]).table
        for d in (dense, sparse.csr_matrix(dense))
    ]
    pd.testing.assert_frame_equal(*tables)
    with pytest.raises(paribus.InputError, match="sparse matrix is 100,000 by 100,000"):
        recording(sparse.eye(100_000).tocsr())


def test_a_float32_grid_shows_the_values_that_are_scored():
    data = pd.DataFrame({"x": np.float32([0.1, 0.7, 1.9])})
    table = (
        paribus.Explainer(lambda rows: rows["x"], data).what_if({"x": 0.3}, grid="uniform").table
    )
    assert table.value.tolist() == table.prediction.tolist()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_whole_number_column_has_a_whole_grid_and_does_not_cut_a_fraction(convert):
    data = convert({"year": np.arange(1900, 2020)})
    explainer = paribus.Explainer(lambda rows: np.asarray(rows["year"]), data)
    table = explainer.what_if({"year": 1950.5}, grid_resolution=14).table
    values = np.asarray(table["value"])
    assert values.tolist() == np.asarray(table["prediction"]).tolist()
    assert values[values % 1 != 0].tolist() == [1950.5]
    assert len(set(values)) == len(values) == 15


def test_dates_have_their_text_in_level():
    data = TYPED[["date"]]
    explainer = paribus.Explainer(lambda rows: rows["date"].dt.year.fillna(0), data)
    table = explainer.what_if({"date": "2020-03-01"}).table
    assert table.level.tolist() == ["2020-01-01", "2020-03-01", "2020-05-05", "2021-01-01"]
    assert table.prediction.tolist() == [2020, 2020, 2020, 2021]


def test_missing_is_a_level_of_its_own_and_no_point_of_a_numeric_grid():
    explainer, _ = recording(TYPED)
    table = explainer.what_if(TYPED[:1], ["object", "nullable"]).table
    assert table.level.dropna().tolist() == ["a", "b", "missing"]
    assert table.value.dropna().tolist() == [1, 3, 4]


def test_numbers_can_be_declared_categories():
    explainer, calls = recording(TABLE, categorical_features="year")
    table = explainer.what_if({**TABLE.iloc[0], "year": "1995"}, "year", grid_resolution=2).table
    assert table.level.tolist() == [str(year) for year in sorted(set(TABLE.year))]
    assert calls[-1].year.dtype == TABLE.year.dtype


def test_whole_numbers_among_objects_stay_whole():
    for data in (TABLE.astype(object), TABLE.to_numpy()):
        explainer, calls = recording(data)
        explainer.what_if(data[:1])
        assert {type(year) for year in np.asarray(calls[-1])[:, 1]} == {int}


def test_a_sparse_column_stays_sparse():
    data = pd.get_dummies(TABLE.colour, sparse=True, dtype=int)
    explainer, calls = recording(data)
    explainer.predict(data)
    pd.testing.assert_frame_equal(calls[-1], data)


def test_names_win_over_positions():
    data = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    row = next(data[["b", "a"]].itertuples(index=False))
    assert paribus.Explainer(lambda rows: rows["a"], data).predict(row) == [1]
    numbered = pd.DataFrame(data.to_numpy())
    assert paribus.Explainer(lambda rows: rows[0], numbered[[1, 0]]).predict(numbered.iloc[0]) == [
        1
    ]


def test_a_time_is_in_the_columns_zone_unless_it_names_its_own():
    explainer = paribus.Explainer(lambda rows: rows["zoned"].dt.hour, TYPED[["zoned"]])
    assert explainer.predict({"zoned": "2020-07-01 09:00"}) == [9]
    assert explainer.predict(
        {"zoned": ["2020-07-01T09:00Z", "2020-01-01T09:00+01:00"]}
    ).tolist() == [11, 9]


def test_whole_number_column_names_reach_the_model():
    explainer, calls = recording(pd.DataFrame(np.eye(2)))
    assert explainer.what_if(pd.DataFrame(np.eye(2)).iloc[0], 1).table.feature[0] == "1"
    assert calls[-1].columns.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (TABLE[:1].drop(columns="year"), "no column 'year'"),
        ({**TABLE.iloc[0], "size": "big"}, "'big' for 'size', which holds numbers"),
        ({**TABLE.iloc[0], "is_new": "perhaps"}, "'perhaps' for 'is_new'"),
        ({**TABLE.iloc[0], "size": [1, 2]}, "differ in length"),
        ([1, 2], "2 values in a row, and data has 4"),
        (TABLE[:0], "empty"),
        (3, "rows is 3"),
    ],
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(paribus.InputError, match=message):
        paribus.Explainer(mixed_formula, TABLE).predict(rows)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1, 2]], {}, "data is a list"),
        (np.arange(3), {}, "1 dimensions"),
        (pl.from_pandas(TABLE).lazy(), {}, "collected first"),
        (TABLE[:0], {}, "empty"),
        (TABLE[["size", "size"]], {}, "2 columns named 'size'"),
        (TABLE.assign(tags=[["a"]] * len(TABLE)), {}, "nested values in 'tags'"),
        (TABLE, {"y": "sise"}, "Did you mean 'size'"),
        (TABLE, {"y": [1, 2]}, "data has 200 rows"),
        (TABLE, {"y": [None, *range(199)]}, "y is missing for 1 of the rows"),
        (TABLE, {"y": TABLE["size"][::-1]}, "another order"),
        (TABLE, {"sample_weight": -TABLE.year}, "zero or more"),
        (TABLE, {"sample_weight": np.zeros(200)}, "zero for every row"),
        (TABLE, {"categorical_features": ["height"]}, "categorical_features names 'height'"),
        (TABLE, {"task": "ranking"}, "task='ranking'"),
        (TABLE, {"engine": "fast"}, "engine='fast'"),
        (TABLE, {"n_jobs": 0}, "n_jobs=0"),
        (TABLE, {"cv": 3}, "Pass y"),
        (TABLE, {"target_class": 1}, "no meaning in a regression"),
    ],
)
def test_bad_arguments_are_named(data, options, message):
    with pytest.raises(paribus.InputError, match=message):
        recording(data, **options)
