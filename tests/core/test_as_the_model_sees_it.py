"""Reading `data` and writing it back must not change what the model predicts."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tree_models as models
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import paribus


@pytest.mark.parametrize(
    "wrap",
    [lambda model: make_pipeline(StandardScaler(), model), lambda m: GridSearchCV(m, {}, cv=2)],
    ids=["pipeline", "search"],
)
@pytest.mark.parametrize("is_classifier", [False, True])
@pytest.mark.parametrize(
    ("make", "classifier"),
    [
        (models.catboost, CatBoostClassifier),
        (models.lightgbm, LGBMClassifier),
        (models.xgboost, XGBClassifier),
    ],
)
def test_a_wrapped_booster_keeps_its_task(make, classifier, is_classifier, wrap):
    x, y = models.table()
    x, y = x[["a", "b"]], (y > 2.5).astype(int) if is_classifier else y
    model = wrap(make(classifier) if is_classifier else make()).fit(x, y)
    expected = model.predict_proba(x)[:, 1] if is_classifier else model.predict(x)
    explainer = paribus.Explainer(model, x, y, cv=2, engine="tree")
    np.testing.assert_allclose(explainer.predict(x), expected, atol=1e-5)
    assert np.isfinite(explainer.performance().table.score).all()


@pytest.mark.parametrize("gaps", [[None, np.nan], [np.nan, None]])
def test_none_and_nan_in_one_column_stay_apart(gaps):
    data = pd.DataFrame({"word": pd.Series(["u", "v", *gaps] * 50, dtype=object)})
    outcomes = np.array([{"u": 0, "v": 1, None: 9}.get(word, 5) for word in data.word])
    encode = make_column_transformer((OneHotEncoder(), ["word"]))
    model = make_pipeline(encode, Ridge(1e-9)).fit(data, outcomes)
    explainer = paribus.Explainer(model, data)
    np.testing.assert_allclose(explainer.predict(data), outcomes, atol=1e-5)
    assert explainer.predict({"word": None}) == pytest.approx(9)
    table = explainer.what_if(data[:1]).table
    found = dict(zip(table.level, table.prediction.round(), strict=True))
    assert found == {"u": 0, "v": 1, "None": 9, "missing": 5}
    assert not len(explainer.advise(data[:1], ["word"], at_least=3).table)


def test_stored_zeros_are_refused_only_if_the_model_tells_them_from_absent_ones():
    values = np.random.default_rng(0).normal(size=(400, 2)).clip(0)
    data = sparse.csr_matrix(values)
    data.data[::9] = 0
    outcomes = data.toarray()[:, 0] + 5 * (values[:, 0] == 0)
    ridge = Ridge().fit(data, outcomes)
    np.testing.assert_allclose(paribus.Explainer(ridge, data).predict(data), ridge.predict(data))
    with pytest.raises(paribus.InputError, match="stores zeros"):
        paribus.Explainer(models.xgboost().fit(data, outcomes), data)


@pytest.mark.parametrize("grid", ["quantile", "uniform"])
@pytest.mark.parametrize(
    "convert", [pl.from_arrow, pa.table, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_a_decimal_is_shown_as_it_is_scored(convert, grid):
    cents = [Decimal(count) / 100 for count in range(0, 3000, 7)]
    data = convert(pa.table({"rate": pa.array(cents, pa.decimal128(9, 2))}))
    explainer = paribus.Explainer(lambda rows: [float(str(v)) for v in rows["rate"]], data)
    np.testing.assert_array_equal(explainer.predict(data), np.array(cents, float))
    table = explainer.what_if(data[:1], grid=grid).table
    np.testing.assert_array_equal(table["prediction"], table["value"])
