"""Models that MLflow saved and loaded as Python functions, against the models themselves."""

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import ColSpec, Schema
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from paribus import Explainer, InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"size": rng.normal(size=200).astype("f"), "visits": rng.integers(0, 9, 200).astype("int32")}
)
SIGNAL = 2 * X["size"] + X["visits"] / 4 + rng.normal(size=200)
WORDS = np.where(SIGNAL > 1, "late", "early")
# As a file would give them: in another order, in wider types, and among other columns.
DATA = X[["visits", "size"]].astype(float).assign(note="a")


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(flavor, *model, **options):
        flavor.save_model(*model, path=str(tmp_path / "model"), pip_requirements=[], **options)
        return mlflow.pyfunc.load_model(str(tmp_path / "model"))

    return load


class Custom(mlflow.pyfunc.PythonModel):
    def __init__(self, function):
        self.function = function

    def predict(self, context, model_input, params=None):
        return self.function(model_input)


@pytest.mark.parametrize("rows", [X, X.to_numpy()], ids=["named", "named by the signature alone"])
def test_a_classifier_gives_probabilities_and_gets_the_tree_engine(loaded, rows):
    model = RandomForestClassifier(5, random_state=0).fit(rows, WORDS)
    function = loaded(
        mlflow.sklearn, model, signature=infer_signature(X), serialization_format="cloudpickle"
    )
    assert set(function.predict(X)) == {"early", "late"}
    explainer = Explainer(function, DATA, WORDS, engine="tree")
    assert (explainer.features, explainer.outputs) == (list(X), ["late"])
    np.testing.assert_allclose(explainer.predict(DATA), model.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("flavor", ["lightgbm", "xgboost", "onnx"])
def test_other_flavors(loaded, flavor):
    y = (WORDS == "late").astype(int)
    if flavor == "lightgbm":
        model = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, y), 5)
        expected = model.predict(X)
    elif flavor == "xgboost":
        model = xgboost.XGBClassifier(n_estimators=5).fit(X, y)
        expected = model.predict_proba(X)[:, 1]
    else:
        source = LogisticRegression().fit(X, y)
        model, expected = to_onnx(source, X.to_numpy("f")[:1]), source.predict_proba(X)[:, 1]
    function = loaded(getattr(mlflow, flavor), model, signature=infer_signature(X))
    np.testing.assert_allclose(Explainer(function, DATA, y).predict(DATA), expected, atol=1e-6)


def test_default_parameters_of_the_signature_are_honoured(loaded):
    model = xgboost.XGBRegressor(n_estimators=5).fit(X, SIGNAL)
    signature = infer_signature(X, params={"iteration_range": [0, 2]})
    function = loaded(mlflow.xgboost, model, signature=signature)
    expected = model.predict(X, iteration_range=(0, 2))
    np.testing.assert_allclose(Explainer(function, DATA).predict(DATA), expected)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_the_users_own_class_gets_the_signatures_order_and_types(loaded, kind):
    def function(rows):
        assert [*map(str, rows.dtypes)][:2] == ["float32", "int32"]
        return pd.DataFrame({"price": rows.iloc[:, 0] - rows.iloc[:, 1] * (rows["region"] == "n")})

    region = pd.Series(["n", "s"] * 100)
    signed = X.assign(region=region)
    model = loaded(mlflow.pyfunc, python_model=Custom(function), signature=infer_signature(signed))
    data = kind(DATA.assign(region=region.astype("category")))
    explainer = Explainer(model, data, SIGNAL, predicts="mean")
    np.testing.assert_allclose(explainer.predict(data), model.predict(signed)["price"])
    assert set(explainer.what_if(data[:1]).table["feature"]) == set(signed)
    with pytest.raises(InputError, match="signature has 'region'"):
        Explainer(model, DATA)
    with pytest.raises(InputError, match=r"int32 for the column 'visits', which cannot hold 0\.5"):
        Explainer(model, signed.assign(visits=0.5))


def test_an_optional_column_is_passed_if_data_has_it(loaded):
    specs = Schema([ColSpec("float", "size"), ColSpec("long", "visits", required=False)])
    custom = Custom(lambda rows: rows.sum(axis=1))
    model = loaded(mlflow.pyfunc, python_model=custom, signature=ModelSignature(specs))
    for data in (X, X[["size"]], X.assign(visits=X["visits"].mask(X["size"] > 1))):
        np.testing.assert_allclose(Explainer(model, data).predict(data), data.sum(axis=1), 1e-6)


def test_a_tensor_signature(loaded):
    signature = infer_signature(X.to_numpy("f"))
    custom = Custom(lambda rows: {"total": rows.sum(axis=1)})
    model = loaded(mlflow.pyfunc, python_model=custom, signature=signature)
    np.testing.assert_allclose(Explainer(model, X).predict(X), X.sum(axis=1), atol=1e-5)


@pytest.mark.parametrize("columns", [["label", "early", "late"], ["label", "late"]])
def test_a_label_beside_probabilities(loaded, columns):
    source = LogisticRegression().fit(X, WORDS)

    def function(rows):
        table = pd.DataFrame(source.predict_proba(rows), columns=source.classes_)
        return table.assign(label=source.predict(rows))[columns]

    model = loaded(mlflow.pyfunc, python_model=Custom(function))
    if len(columns) == 2:  # which could as well be the probability of the label
        with pytest.raises(InputError, match=r"returns the columns 'label'.* 'late'"):
            Explainer(model, X, WORDS)
    else:
        found = Explainer(model, X, WORDS).predict(X)
        np.testing.assert_allclose(found, source.predict_proba(X)[:, 1])
