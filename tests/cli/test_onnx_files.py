"""An ONNX file predicts from a CSV what its source predicted from the original frame."""

from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from paribus import InputError
from paribus.cli.loading.models import load_model

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "Loan.Size": rng.normal(size=200).astype("f"),
        "visits": rng.integers(0, 9, 200),
        "zip": pd.Series(rng.choice(["010", "007", "7"], 200), dtype=object),
    }
)
X.loc[5::9, "zip"] = np.nan
RISK = np.where(X["Loan.Size"] + (X["zip"] == "007") - X["zip"].isna() > 0, "good", "bad")


@pytest.mark.filterwarnings("error:The model file does not name")
@pytest.mark.parametrize("zipmap", [True, False])
def test_an_input_for_each_column(load, run, zipmap):
    steps = (OneHotEncoder(), ["zip"]), (StandardScaler(), ["Loan.Size", "visits"])
    model = make_pipeline(make_column_transformer(*steps), LogisticRegression()).fit(X, RISK)
    onnx.save(to_onnx(model, X[:1], options={"zipmap": zipmap}), "model.onnx")
    X.assign(risk=RISK, note="a").iloc[:, ::-1].to_csv("data.csv", index=False)
    study = load("model.onnx", "data.csv", "risk")
    found = study.explainer().predict(study.data)
    np.testing.assert_allclose(found, model.predict_proba(X)[:, 1], atol=1e-5)
    finished = run("report", "model.onnx", "data.csv", "--target", "risk")
    assert finished.code == 0, finished.err


def test_one_tensor_and_classes_by_position(load):
    numbers = X[["Loan.Size", "visits"]]
    model = LogisticRegression().fit(numbers, (RISK == "bad").astype(int))
    onnx.save(to_onnx(model, numbers.to_numpy("f")[:1]), "model.onnx")
    X.assign(risk=RISK).to_csv("data.csv", index=False)
    with pytest.raises(InputError, match=r"takes 2 features.*--features"):
        load("model.onnx", "data.csv", "risk")
    study = load("model.onnx", "data.csv", "risk", "good,bad", "Loan.Size,visits")
    assert study.explainer().outputs == ["bad"]
    found = study.explainer().predict(study.data)
    np.testing.assert_allclose(found, model.predict_proba(numbers)[:, 1], atol=1e-5)


def test_a_damaged_file_and_a_foreign_operator_are_refused():
    numbers = X[["visits"]].to_numpy("f")
    graph = to_onnx(LogisticRegression().fit(numbers, RISK), numbers[:1])
    Path("short.onnx").write_bytes(graph.SerializeToString()[:100])
    with pytest.raises(InputError, match="Cannot load a model"):
        load_model(Path("short.onnx"), trust_pickle=False)
    graph.graph.node[0].op_type, graph.graph.node[0].domain = "PyOp", "ai.onnx.contrib"
    onnx.save(graph, "foreign.onnx")
    with pytest.raises(InputError, match="ONNX Runtime cannot run"):
        load_model(Path("foreign.onnx"), trust_pickle=False)
