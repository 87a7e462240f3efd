"""ONNX graphs from the real converters, against the models that they were converted from."""

import pickle

import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

from paribus import Explainer, InputError
from paribus.models.adapters.onnx import load_onnx

pytestmark = pytest.mark.filterwarnings("ignore:Attribute `prob:FutureWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3)).round(2)
SIGNAL = 2 * X[:, 0] + X[:, 1] + rng.normal(size=200)
WORDS = np.where(SIGNAL > 0, "late", "early")
THREE = np.array([30, 10, 20])[np.digitize(SIGNAL, [-1, 1])]
FRAME = pd.DataFrame(
    {
        "2nd loan.size": X[:, 0],
        "region": pd.Series(np.where(X[:, 1] > 0, "north", "south"), dtype=object),
        "visits": rng.integers(0, 9, 200),
    }
)


def converted(model, **options):
    return to_onnx(model, X[:1].astype(np.float32), options=options or None)


def session(graph):
    return onnxruntime.InferenceSession(graph.SerializeToString())


def pipeline(last, frame=FRAME, y=WORDS):
    steps = (OneHotEncoder(), ["region"]), (StandardScaler(), ["2nd loan.size", "visits"])
    return make_pipeline(make_column_transformer(*steps), last).fit(frame, y)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize("form", [lambda graph: graph, session])
@pytest.mark.parametrize("zipmap", [True, False, "columns"])
@pytest.mark.parametrize("y", [WORDS, THREE])
@pytest.mark.parametrize("model", [LogisticRegression(), RandomForestClassifier(5, random_state=0)])
def test_classifiers_give_probabilities_under_their_own_labels(model, y, zipmap, form):
    explainer = Explainer(form(converted(model.fit(X, y), zipmap=zipmap)), X)
    kept = slice(None) if y is THREE else 1
    assert explainer.outputs == np.ravel(model.classes_[kept]).astype(str).tolist()
    assert_close(explainer.predict(X), model.predict_proba(X)[:, kept])


def test_a_class_that_never_wins_is_named_by_y():
    y = np.where(np.arange(200) % 20, "paid", "unpaid")
    model = LogisticRegression().fit(X, y)
    assert Explainer(converted(model, zipmap=False), X, y).outputs == ["unpaid"]


def test_a_regression_is_explained_as_its_source_is():
    model = RandomForestRegressor(5, random_state=0).fit(X, SIGNAL)
    ours, theirs = (Explainer(one, X, SIGNAL) for one in (converted(model), model))
    tables = [one.permutation_importance().table for one in (ours, theirs)]
    assert_close(tables[0]["importance"], tables[1]["importance"])
    binary = (SIGNAL > 0).astype(float)
    assert Explainer(converted(model.fit(X, binary)), X, binary).outputs == ["y"]


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_boosters_from_their_own_converters(library, tmp_path, capfd):
    y, types = (SIGNAL > 0).astype(int), [("input", BoosterInput([None, 3]))]
    rows = X.astype(np.float32)
    rows[::7, 1] = np.nan
    if library == "lightgbm":
        model = LGBMClassifier(n_estimators=5, verbose=-1).fit(rows, y)
        graph = session(onnxmltools.convert_lightgbm(model, initial_types=types))
    elif library == "xgboost":
        model = XGBClassifier(n_estimators=5).fit(rows, y)
        graph = onnxmltools.convert_xgboost(model, initial_types=types)
    else:
        model = CatBoostClassifier(5, verbose=0, allow_writing_files=False).fit(rows, y)
        model.save_model(str(tmp_path / "model.onnx"), format="onnx")
        graph = load_onnx(tmp_path / "model.onnx")
    capfd.readouterr()
    explainer = Explainer(graph, pd.DataFrame(rows, columns=["a", "b", "c"]), WORDS)
    assert explainer.outputs == ["late"]
    assert_close(explainer.predict(rows), model.predict_proba(rows)[:, 1])
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.from_pandas, lambda f: f.astype({"region": "category"})]
)
def test_an_input_for_each_column_is_found_by_name(kind):
    model = pipeline(LogisticRegression())
    data = kind(FRAME[FRAME.columns[::-1]].assign(note=1.5, visits=FRAME["visits"] * 1.0))
    explainer = Explainer(to_onnx(model, FRAME[:1].astype({"2nd loan.size": "f"})), data, WORDS)
    assert explainer.features == list(FRAME)
    assert_close(explainer.predict(data), model.predict_proba(FRAME)[:, 1])
    ours, theirs = (one.what_if(FRAME[:1]) for one in (explainer, Explainer(model, FRAME, WORDS)))
    assert_close(ours.table["prediction"], theirs.table["prediction"])


def test_inputs_for_groups_of_columns_take_them_in_order():
    table = FRAME[["2nd loan.size", "visits", "region"]]
    steps = make_column_transformer((StandardScaler(), [0, 1]), (OneHotEncoder(), [2]))
    model = make_pipeline(steps, Ridge()).fit(table, SIGNAL)
    types = [("numbers", FloatTensorType([None, 2])), ("words", StringTensorType([None, 1]))]
    assert_close(
        Explainer(to_onnx(model, initial_types=types), table).predict(table), model.predict(table)
    )


@pytest.mark.parametrize("size", [1, 7])
def test_a_graph_for_a_fixed_number_of_rows(size):
    model = LogisticRegression().fit(X, WORDS)
    graph = to_onnx(model, initial_types=[("X", FloatTensorType([size, 3]))])
    assert_close(Explainer(graph, X).predict(X), model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("model", [SVC(), LinearSVC(), RidgeClassifier()])
def test_margins_are_not_taken_for_probabilities(model):
    graph = converted(model.fit(X, WORDS))
    assert_close(Explainer(graph, X, WORDS).predict(X), model.predict(X) == "late")
    assert_close(
        Explainer(graph, X, WORDS, predicts="score").predict(X), model.decision_function(X)
    )


def test_a_list_may_mix_graphs_and_other_models():
    first, second = (LogisticRegression().fit(X[k::2], WORDS[k::2]) for k in (0, 1))
    expected = (first.predict_proba(X) + second.predict_proba(X))[:, 1] / 2
    for other in (second, converted(second, zipmap=False)):
        explainer = Explainer([converted(first), other], X)
        assert explainer.outputs == ["late"]
        assert_close(explainer.predict(X), expected)
    for other in (SVC().fit(X, WORDS), LogisticRegression().fit(X, np.char.upper(WORDS))):
        with pytest.raises(InputError, match="probabilities for the same classes"):
            Explainer([first, converted(other)], X)


def test_labels_alone():
    model = LogisticRegression().fit(X, WORDS)
    graph = converted(model, zipmap=False)
    assert_close(
        Explainer(graph, X, WORDS, predicts="label").predict(X), model.predict(X) == "late"
    )
    del graph.graph.output[1]
    assert_close(Explainer(graph, X, WORDS).predict(X), model.predict(X) == "late")
    groups = KMeans(3, random_state=0).fit(X)
    assert_close(Explainer(converted(groups), X).predict(X).argmax(axis=1), groups.predict(X))


def test_rows_that_do_not_fit_the_inputs_are_refused():
    by_name, plain = (
        to_onnx(pipeline(Ridge(), y=SIGNAL), FRAME[:1]),
        converted(Ridge().fit(X, SIGNAL)),
    )
    for graph, data, message in [
        (by_name, FRAME.drop(columns="visits"), "takes 'visits', which data lacks"),
        (by_name, FRAME.assign(visits=2.5), "int64 for the column 'visits', which cannot hold 2.5"),
        (by_name, FRAME.assign(visits=np.nan), "cannot hold nan"),
        (plain, FRAME, "float32 for the column 'region', which cannot hold '.*th'"),
        (plain, X[:, :2], "takes 3 columns, and was offered 2"),
    ]:
        with pytest.raises(InputError, match=message):
            Explainer(graph, data)
    with pytest.raises(InputError, match="ONNX Runtime cannot run"):
        Explainer(onnx.ModelProto(), X)
    with pytest.raises(InputError, match="cv refits"):
        Explainer(plain, X, SIGNAL, cv=2).performance()


def test_a_session_reaches_another_process(tmp_path):
    model = Ridge().fit(X, SIGNAL)
    onnx.save(converted(model), tmp_path / "model.onnx")
    for given in (converted(model), onnxruntime.InferenceSession(tmp_path / "model.onnx")):
        assert_close(pickle.loads(pickle.dumps(Explainer(given, X))).predict(X), model.predict(X))


def test_a_file_reads_an_empty_cell_as_the_encoders_missing_level(tmp_path):
    frame = FRAME.assign(region=FRAME["region"].mask(X[:, 2] > 1))
    model = pipeline(Ridge(), frame, SIGNAL + 5 * (X[:, 2] > 1))
    onnx.save(to_onnx(model, FRAME[:1]), tmp_path / "model.onnx")
    for rows in (frame, frame.fillna("")):
        found = Explainer(load_onnx(tmp_path / "model.onnx"), rows).predict(rows)
        assert_close(found, model.predict(frame))


@pytest.mark.parametrize("n_trees", [4, 6, 10, 14, 30])
@pytest.mark.parametrize("target_class", ["early", "late"])
def test_a_tie_is_decided_as_the_graph_labels_it(n_trees, target_class):
    rows, noise = X.astype(np.float32), np.random.default_rng(0).permutation(WORDS)
    forest = RandomForestClassifier(n_trees, random_state=0).fit(rows + 0.3, noise)
    assert (forest.predict_proba(rows) == 0.5).any()
    session = onnxruntime.InferenceSession(to_onnx(forest, rows).SerializeToString())
    labels = session.run(None, {"X": rows})[0]
    table = Explainer(session, rows, labels, target_class=target_class).performance().table
    assert table.set_index("scoring").score["accuracy"] == pytest.approx(1)
