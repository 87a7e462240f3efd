import numpy as np
import pandas as pd
import polars as pl
import pytest
from methods import assert_same
from sklearn.linear_model import LogisticRegression, Ridge

import paribus

X = np.random.default_rng(0).normal(size=(2000, 4)).round(2)
Y = X @ [1, -2, 0.5, 0] + np.random.default_rng(1).normal(size=len(X))


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("model", "y"),
    [(Ridge(), Y), (LogisticRegression(), Y > 0), (LogisticRegression(), np.digitize(Y, [-1, 1]))],
)
def test_a_linear_model_without_steps_gives_the_generic_answer(convert, model, y):
    data = convert(X)
    model.fit(data, y)
    ours, generic = (
        paribus.Explainer(model, data, y, engine=e).partial_dependence()
        for e in ("auto", "generic")
    )
    assert ours.engine.name == "pipeline"
    assert_same(ours, generic, rtol=1e-9)
