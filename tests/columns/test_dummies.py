"""A set of dummies is one category: every method answers as for the table before the encoding."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from columns.compared import METHODS
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import paribus

RNG = np.random.default_rng(0)
N = 400
RAW = pd.DataFrame(
    {
        "age": RNG.uniform(20, 70, N),
        "job": pd.Categorical(RNG.choice(["admin", "blue_collar", "clerk", "driver"], N)),
        "home": pd.Categorical(RNG.choice(["free", "own", "rent"], N)),
    }
)
Y = RAW.age / 10 * (1 + (RAW.job == "clerk")) + 3 * (RAW.job == "driver") + (RAW.home == "own")
Y += RNG.normal(0, 0.1, N)


def features_of(data, **options):
    return paribus.Explainer(lambda rows: np.zeros(rows.shape[0]), data, **options).features


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("dtype", [bool, int, "float32"])
@pytest.mark.parametrize("separator", ["_", "=", ".", " - ", "__", ":", ""])
def test_sets_are_found_unasked(separator, dtype, drop_first):
    data = pd.get_dummies(RAW, prefix_sep=separator, dtype=dtype, drop_first=drop_first)
    assert features_of(data) == ["age", "job", "home"]


@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_sets_are_found_in_an_array(drop, convert):
    encoded = OneHotEncoder(drop=drop, sparse_output=False).fit_transform(RAW[["job", "home"]])
    names = features_of(convert(np.column_stack([RAW.age, encoded])))
    assert names == (["x0", "x1/x2/x3", "x4/x5"] if drop else ["x0", "x1/…/x4", "x5/x6/x7"])


def test_sets_whose_names_begin_alike_stay_apart():
    data = pd.get_dummies(RAW.set_axis(["age", "loan", "loan_type"], axis=1), drop_first=True)
    data.insert(1, "loan_insured", RNG.random(N) < 0.5)
    assert features_of(data) == ["age", "loan_insured", "loan", "loan_type"]


@pytest.mark.parametrize(
    "names", [("is_student", "is_retired"), ("has_pool", "has_sauna"), ("pregnant", "male")]
)
def test_unrelated_flags_that_never_meet_stay_apart(names):
    data = pd.DataFrame(dict(zip(names, [RAW.age < 30, RAW.age > 60], strict=True)))
    assert features_of(data) == list(names)


@pytest.mark.parametrize("seed", range(10))
def test_independent_flags_stay_apart(seed):
    rng = np.random.default_rng(seed)
    flags = (rng.random((300, 60)) < rng.uniform(0.005, 0.3, 60)).astype(int)
    assert len(features_of(flags)) == len(features_of(pd.DataFrame(flags).add_prefix("w_"))) == 60


def test_a_set_can_be_declared_or_denied():
    data = pd.DataFrame({"young": RAW.age < 30, "old": RAW.age > 60})
    assert features_of(data, columns={"band": paribus.Column(dummies=list(data))}) == ["band"]
    data = pd.get_dummies(RAW[["home"]])
    apart = dict.fromkeys(data, paribus.Column(dummies=[]))
    assert features_of(data, columns=apart) == list(data)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("dtype", [bool, "uint8"])
def test_the_model_gets_its_own_table(convert, dtype):
    frame, calls = pd.get_dummies(RAW, dtype=dtype, drop_first=True), []
    data = convert(frame[sorted(frame, key=lambda name: name[::-1])])
    explainer = paribus.Explainer(lambda rows: calls.append(rows) or np.zeros(len(rows)), data)
    explainer.predict(data)
    assert len(explainer.features) == 3
    assert calls[-1].equals(data)


MODELS = {
    "forest": lambda: RandomForestRegressor(10, max_depth=5, random_state=0),
    "booster": lambda: lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1),
    "scaled forest": lambda: make_pipeline(StandardScaler(), MODELS["forest"]()),
    "scaled ridge": lambda: make_pipeline(StandardScaler(), Ridge()),
}


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_every_method_answers_as_for_the_category(name, drop_first):
    data = pd.get_dummies(RAW, drop_first=drop_first)
    model = MODELS[name]().fit(data, Y)
    engine = "auto" if "ridge" in name else "tree"
    ours = paribus.Explainer(model, data, Y, engine=engine)
    plain = paribus.Explainer(
        lambda rows: model.predict(pd.get_dummies(rows, drop_first=drop_first)), RAW, Y
    )
    for method in METHODS.values():
        assert_allclose(method(ours, data[:2]), method(plain, RAW[:2]), rtol=1e-6, atol=1e-8)


def test_the_pipeline_engine_takes_a_set_as_one_feature():
    data = pd.get_dummies(pd.concat([RAW] * 5, ignore_index=True))
    model = MODELS["scaled ridge"]().fit(data, np.tile(Y, 5))
    fast, slow = (
        paribus.Explainer(model, data, engine=engine).what_if(data)
        for engine in ("auto", "generic")
    )
    assert fast.engine.name == "pipeline"
    assert_allclose(fast.table.prediction, slow.table.prediction)


@pytest.fixture
def worth():
    data = pd.get_dummies(RAW, drop_first=True)
    return paribus.Explainer(lambda r: 10 * r.job_clerk + 30 * r.job_driver + 0.0, data), data


def test_a_dummy_stands_for_its_set(worth):
    table = worth[0].partial_dependence("job_driver").table
    assert set(table.feature) == {"job"}
    assert dict(zip(table.level, table.prediction.round(9), strict=True)) == {
        "other": 0, "blue_collar": 0, "clerk": 10, "driver": 30,
    }  # fmt: skip


def test_rows_may_hold_the_category(worth):
    rows = {"age": [30] * 3, "home": ["own"] * 3, "job": ["clerk", "job_driver", "other"]}
    assert worth[0].predict(rows).tolist() == [10, 30, 0]
    with pytest.raises(paribus.InputError, match="'pilot' for 'job', which has no dummy"):
        worth[0].predict({"age": 30, "home": "own", "job": "pilot"})


def test_a_row_with_two_dummies_on_is_refused(worth):
    explainer, data = worth
    with pytest.raises(paribus.InputError, match=r"both 'job_clerk' and 'job_driver'.*dummies="):
        explainer.predict(data[:1].assign(job_clerk=True, job_driver=True))


def test_a_row_with_no_dummy_on_is_missing_and_reaches_the_model_so():
    data = pd.get_dummies(RAW[["home"]], dtype=int)
    explainer = paribus.Explainer(lambda rows: rows.sum(axis=1) + 0.5, data)
    assert explainer.predict([0, 0, 0]).tolist() == [0.5]
    with pytest.raises(paribus.InputError, match="other than 0 and 1 in 'home_own'"):
        explainer.predict([0, 0.5, 0])


@pytest.mark.parametrize("drop_first", [False, True])
def test_euclidean_distance_is_that_of_the_dummies(drop_first):
    data = pd.get_dummies(RAW, drop_first=drop_first, dtype=int)
    explainer = paribus.Explainer(lambda rows: rows.age, data, Y)
    scores = StandardScaler().fit_transform(data)
    wanted = np.sort(np.linalg.norm(scores - scores[0], axis=1))[:50]
    assert_allclose(explainer.neighbors(data[:1], 50, metric="euclidean").distances[0], wanted)
    assert explainer.local_fidelity(data[:1], metric="euclidean").summary


def test_sets_without_a_prefix_are_found():
    parts = [pd.get_dummies(RAW[name], drop_first=True) for name in ("job", "home")]
    data = pd.concat([RAW.age, *parts], axis=1)
    data.insert(4, "veteran", (RAW.job == "admin") & (RAW.age > 69))  # never meets them, by chance
    assert data.veteran.any()
    assert features_of(data) == ["age", "blue_collar/clerk/driver", "veteran", "own/rent"]


@pytest.mark.parametrize("seed", range(10))
def test_independent_flags_with_sorted_names_stay_apart(seed):
    rng = np.random.default_rng(seed)
    flags = rng.random((100, 26)) < rng.uniform(0.01, 0.2, 26)
    data = pd.DataFrame(flags, columns=[3 * chr(97 + k) for k in range(26)])
    assert features_of(data) == features_of((data - data.mean()) / (data.std() + 1)) == list(data)


@pytest.mark.parametrize("with_mean", [True, False])
def test_standardized_dummies_are_one_category(with_mean):
    scaler = StandardScaler(with_mean=with_mean).set_output(transform="pandas")
    data = scaler.fit_transform(pd.get_dummies(RAW, drop_first=True))
    model = Ridge().fit(data, Y)
    ours = paribus.Explainer(model, data, Y)
    plain = paribus.Explainer(
        lambda rows: model.predict(scaler.transform(pd.get_dummies(rows, drop_first=True))), RAW, Y
    )
    for method in METHODS.values():
        assert_allclose(method(ours, data[:2]), method(plain, RAW[:2]), rtol=1e-6, atol=1e-8)
    assert_allclose(ours.predict(data.round(4)), model.predict(data), atol=1e-3)


def test_groups_by_a_dummy_are_named_for_its_set(worth):
    assert (
        "where job is"
        in paribus.Explainer(lambda r: r.age * (1 + r.job_clerk), worth[1])
        .partial_dependence("age", by="job_driver")
        .summary
    )


def test_two_of_many_flags_that_happen_not_to_meet_stay_apart():
    names = ["Action", "Comedy", "Drama", "Documentary", "Romance", "Short"]
    genres = pd.DataFrame(np.random.default_rng(0).random((2000, 6)) < 0.3, columns=names)
    genres["Romance"] &= ~genres["Documentary"]
    assert features_of(genres) == names
