"""A background that is grouped once gives the values of one that is walked each time."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import paribus
from paribus.attribution.shapley import shapley_values
from paribus.trees import leaf_patterns

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 5)), columns=[*"abcde"]).mask(RNG.random((400, 5)) < 0.1)
X["kind"] = pd.Categorical(RNG.choice([*"pqrst"], 400))
SIGNAL = X["a"].fillna(1) * X["b"].fillna(0) + X["kind"].isin(["p", "s"]) + RNG.normal(size=400)
CASES = {
    "regression": (lightgbm.LGBMRegressor(n_estimators=20, verbose=-1), X, SIGNAL, "response"),
    "log-odds": (HistGradientBoostingClassifier(max_iter=15), X, SIGNAL > 0, "logit"),
    "classes": (
        RandomForestClassifier(5, random_state=0),
        X.drop(columns="kind"),
        np.digitize(SIGNAL, [0, 1]),
        "response",
    ),
}


@pytest.mark.parametrize("fits", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_preparing_changes_no_value(case, fits, monkeypatch):
    model, x, y, scale = CASES[case]
    weights = np.arange(len(x)) % 3
    context = paribus.Explainer(model.fit(x, y), x, sample_weight=weights)._context
    options = {"background": None, "scale": scale, "random_state": 0}
    rows = context.data.take(slice(8))
    expected = shapley_values(context, rows, **options)
    if fits:
        monkeypatch.setattr("paribus.trees.shapley.tree_shapley", None)
    else:
        monkeypatch.setattr(leaf_patterns, "_MOST_PATTERNS", 50)
    found = shapley_values(replace(context, is_interactive=True), rows, **options)
    np.testing.assert_allclose(found.contributions, expected.contributions, atol=1e-10)
    np.testing.assert_allclose(found.means, expected.means)
