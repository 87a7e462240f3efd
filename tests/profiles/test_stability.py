import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from support import mixed_formula, mixed_table

import paribus

TABLE = mixed_table()


@pytest.mark.parametrize("seed", range(3))
def test_spread_and_non_additivity_follow_from_the_profiles(seed):
    explainer = paribus.Explainer(mixed_formula, TABLE)
    result = explainer.local_stability(mixed_table(2, seed + 1), n_neighbors=40, grid_resolution=7)
    unit = mixed_formula(TABLE).std()
    for line in result.table.itertuples():
        mine = result.profiles.query("row == @line.row and feature == @line.feature")
        matrix = mine.prediction.to_numpy().reshape(41, -1)
        centered = matrix - matrix.mean(axis=1, keepdims=True)
        assert line.spread == pytest.approx(np.sqrt(matrix.var(axis=0).mean()) / unit)
        assert line.non_additivity == pytest.approx(np.sqrt(centered.var(axis=0).mean()) / unit)


def test_a_logistic_regression_is_additive_on_the_logit_scale_only():
    x = TABLE[["size", "year"]] - [0, 2000]
    explainer = paribus.Explainer(LogisticRegression().fit(x, mixed_formula(TABLE) > 1), x)
    assert explainer.local_stability(x[:1], scale="logit").table.non_additivity.max() < 1e-9
    assert explainer.local_stability(x[:1]).table.non_additivity.min() > 1e-3


def test_the_bars_end_at_the_neighbors_outcomes_or_follow_a_custom_residual():
    y = mixed_formula(TABLE) + 2
    for function, length in ((None, 2), (lambda y, prediction: (prediction - y) / 2, -1)):
        explainer = paribus.Explainer(mixed_formula, TABLE, y, residual_function=function)
        datasets = explainer.local_stability(TABLE[:1], "size").plot().spec()["datasets"].values()
        bars = [
            r["outcome"] - r["prediction"] for data in datasets for r in data if r.get("outcome")
        ]
        assert bars == pytest.approx([length] * len(bars))
        assert len(bars) >= 10
