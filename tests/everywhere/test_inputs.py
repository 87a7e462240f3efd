"""Inputs that break other tools, against every method that they concern."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from methods import GRID, METHODS, ON_ROWS, assert_same, assert_sound, frame
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import mixed_formula, mixed_table

import paribus
from paribus.engines import generic

X = mixed_table()
NOISE = np.random.default_rng(1).normal(size=len(X))
Y = mixed_formula(X) + NOISE + 3 * (X["size"] > 0.3).to_numpy()
ROW = X.iloc[[3]]
NUMBERS = np.random.default_rng(2).normal(size=(200, 3))

every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
row_methods = pytest.mark.parametrize("method", ON_ROWS.values(), ids=ON_ROWS)


def explain(data=X, model=mixed_formula, y=Y, **options):
    return paribus.Explainer(model, data, y, label="model", **options)


def total(rows):
    return rows @ np.arange(1.0, rows.shape[1] + 1)


@every_method
def test_a_pipeline_gets_its_own_names_types_and_levels(method):
    data = X.astype({"colour": pd.CategoricalDtype(["red", "green", "blue", "unused"])})
    steps = make_column_transformer(
        (OneHotEncoder(), ["colour", "is_new"]), (StandardScaler(), ["size", "year"])
    )
    pipeline = make_pipeline(steps, LogisticRegression()).fit(data, Y > 1)

    def checked(model, rows):
        assert rows.dtypes.equals(data.dtypes)
        return model.predict_proba(rows)

    plain = method(explain(data, pipeline, Y > 1, predict_function=checked), ROW)
    assert_same(method(explain(data, pipeline, Y > 1), ROW), plain, atol=1e-9)


@row_methods
def test_every_way_to_give_a_row_is_the_same(method):
    explainer = explain()
    wanted = method(explainer, ROW)
    shuffled = ROW[X.columns[::-1]].assign(note="extra")
    for row in (X.iloc[3], shuffled, X.iloc[3].to_dict(), X.to_numpy()[3], pl.from_pandas(ROW)):
        assert_same(method(explainer, row), wanted)
    with pytest.raises(paribus.InputError, match="no column 'year'"):
        method(explainer, ROW.drop(columns="year"))


@every_method
def test_the_index_and_the_library_change_nothing(method):
    wanted = method(explain(), ROW)
    for index in (np.arange(len(X))[::-1], np.arange(len(X)) % 3, X.colour + "!"):
        data = X.set_axis(index)
        assert_same(method(explain(data, y=pd.Series(Y, data.index)), data.iloc[[3]]), wanted)
    for data in (pl.from_pandas(X), pa.Table.from_pandas(X)):
        result = method(explain(data), data[3:4])
        assert type(result.table) is type(data)
        assert_same(result, wanted)


@every_method
def test_rich_types_and_missing_values_reach_the_model_in_their_own_type(method):
    gaps = np.arange(len(X)) % 7 == 3
    data = X.assign(
        size=X["size"].mask(gaps),
        count=X.year.astype("Int64").mask(gaps),
        grade=pd.Categorical(X.colour, ["red", "green", "blue"], ordered=True),
        text=X.colour.astype("string[pyarrow]").mask(gaps),
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.year * 7 % 90, "D"),
    )

    def model(rows):
        assert rows.dtypes.equals(data.dtypes)
        known = rows.assign(size=rows["size"].fillna(0))
        return mixed_formula(known) + rows.text.isna() + rows.opened.dt.month + rows.grade.cat.codes

    for row in (data[:1], data[3:4]):
        assert_sound(method(explain(data, model), row))


@every_method
def test_constant_empty_and_id_columns_and_an_unseen_category(method):
    data = mixed_table(600).assign(constant=1.0, nothing=np.nan, id=[f"c{i}" for i in range(600)])
    result = method(explain(data, y=np.resize(Y, 600)), data[:1].assign(colour="pink", id="new"))
    assert_sound(result)
    assert len(result.table) < 2000


@every_method
def test_a_sparse_matrix_gives_the_dense_result(method):
    dense = NUMBERS * (NUMBERS > 0)
    results = [method(explain(data, total), data[:1]) for data in (dense, sparse.csr_matrix(dense))]
    assert_same(*results)


@every_method
@pytest.mark.parametrize("labels", [["good", "bad"], [1, 2, 3]], ids=["words", "three"])
def test_classes_keep_their_labels(method, labels):
    y = np.array(labels)[pd.qcut(total(NUMBERS) + NOISE, len(labels), labels=False)]
    explainer = explain(NUMBERS, LogisticRegression().fit(NUMBERS, y), y)
    if method in map(METHODS.get, ("advise", "reasons", "monotonicity")) and len(labels) > 2:
        with pytest.raises(paribus.InputError, match="target_class"):
            method(explainer, NUMBERS[0])
        return
    result = method(explainer, NUMBERS[0])
    assert_sound(result, draw=len(labels) > 2)
    if "output" in result.table and len(result.table):
        assert set(result.table.output) == ({"good"} if len(labels) == 2 else {"1", "2", "3"})


@every_method
def test_one_binary_feature_in_a_binary_model(method):
    data = X[["is_new"]]
    explainer = explain(data, LogisticRegression().fit(data, Y > 1), Y > 1)
    if method in (METHODS["what_if_2d"], METHODS["interactions"]):
        with pytest.raises(paribus.InputError, match="two"):
            method(explainer, data[:1])
    else:
        assert_sound(method(explainer, data[:1]))


@every_method
@pytest.mark.parametrize("n_rows", [1, 6])
def test_very_few_rows_give_a_result_or_a_clear_error(method, n_rows):
    try:
        result = method(explain(X[:n_rows], y=Y[:n_rows]), ROW)
    except paribus.InputError as error:
        assert "row" in str(error) or "n_neighbors" in str(error)
    else:
        assert result.plot().spec()["title"] and result.summary


@pytest.mark.parametrize(
    "name",
    [
        "what_if",
        "oscillations",
        "what_if_2d",
        "break_down",
        "shapley",
        "partial_dependence",
        "accumulated_dependence",
        "local_dependence",
    ],
)
def test_weights_are_repeated_rows(name):
    counts = np.random.default_rng(0).choice([0, 0, 1, 2, 15], len(X))
    weighted = METHODS[name](explain(sample_weight=counts), ROW)
    assert_same(
        weighted, METHODS[name](explain(X.loc[X.index.repeat(counts)], y=Y.repeat(counts)), ROW)
    )


def test_weights_are_repeated_rows_for_interactions_and_scores():
    counts = np.random.default_rng(0).choice([0, 1, 5], 40)
    weighted = explain(X[:40], y=Y[:40], sample_weight=counts)
    repeated = explain(X.loc[X.index[:40].repeat(counts)], y=Y[:40].repeat(counts))
    assert_same(weighted.interactions(), repeated.interactions())
    assert_allclose(weighted.performance().table.score, repeated.performance().table.score)


@every_method
def test_two_runs_and_two_workers_are_identical(method, monkeypatch):
    monkeypatch.setattr(generic, "BATCH_ROWS", 64)  # so that there are blocks to share
    first, *rest = (method(explain(n_jobs=n_jobs), ROW) for n_jobs in (None, None, 2))
    for result in rest:
        assert_same(result, first, check_exact=True)


@every_method
def test_memory_mapped_data_is_read_and_nothing_is_changed(method, tmp_path):
    np.save(tmp_path / "data.npy", NUMBERS)
    data = np.load(tmp_path / "data.npy", mmap_mode="r")
    model = RandomForestClassifier(5, random_state=0).fit(NUMBERS[::-1], Y > 1)
    before, seed = pickle.dumps(model), pickle.dumps(np.random.get_state())  # noqa: NPY002
    result = method(explain(data, model, Y > 1), data[0])
    assert_same(result, method(explain(NUMBERS, model, Y > 1), NUMBERS[0]))
    assert (pickle.dumps(model), pickle.dumps(np.random.get_state())) == (before, seed)  # noqa: NPY002


@every_method
def test_a_prediction_may_be_a_list_a_column_or_a_series(method):
    wanted = method(explain(), ROW)
    for wrap in (list, lambda p: p[:, None], lambda p: pd.Series(p, np.arange(len(p))[::-1])):
        assert_same(
            method(explain(model=lambda rows, wrap=wrap: wrap(mixed_formula(rows))), ROW), wanted
        )


@every_method
def test_an_explainer_and_a_result_survive_a_pickle_and_the_result_holds_no_model(method, capsys):
    explainer = explain()
    result = method(explainer, ROW)
    assert_same(method(pickle.loads(pickle.dumps(explainer)), ROW), result, check_exact=True)
    copy = pickle.loads(pickle.dumps(result))
    assert_same(copy, result, check_exact=True)
    assert copy.plot().spec() == result.plot().spec()
    assert b"mixed_formula" not in pickle.dumps(result)
    with pytest.raises(AttributeError):
        result.engine = None
    assert repr(result).startswith(result.summary)
    assert str(result.engine).startswith("generic")
    assert capsys.readouterr() == ("", "")


@every_method
def test_every_table_writes_to_parquet(method, tmp_path):
    result = method(explain(), ROW)
    result.table.to_parquet(tmp_path / "table.parquet")
    assert pd.read_parquet(tmp_path / "table.parquet").shape == frame(result).shape


def test_a_wide_table_needs_bounded_memory():
    data = np.random.default_rng(0).normal(size=(20_000, 350))
    explainer = paribus.Explainer(total, data, total(data) + data[:, 0] ** 2)
    some = explainer.features[:4]
    tracemalloc.start()
    explainer.what_if(data[:5])
    explainer.partial_dependence(some, **GRID)
    explainer.accumulated_dependence(some)
    explainer.local_fidelity(data[:5])
    explainer.permutation_importance(n_repeats=1, groups={name: [name] for name in some})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * data.nbytes
