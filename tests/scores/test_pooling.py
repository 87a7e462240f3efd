import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import paribus
from paribus.methods.importance import compute

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20_000, 3))
SIGNAL = X @ [2, 1, 0]


@pytest.mark.parametrize("weights", [None, RNG.lognormal(size=len(X))], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lambda x: x @ [2, 1, 0], SIGNAL + RNG.standard_t(3, len(X))),
        (lambda x: expit(x @ [2, 1, 0]), RNG.random(len(X)) < expit(SIGNAL)),
    ],
    ids=["r2", "auc"],
)
def test_parts_of_the_rows_give_the_importance_of_the_whole(model, y, weights, monkeypatch):
    explainer = paribus.Explainer(model, X, y, sample_weight=weights)
    whole = explainer.permutation_importance()
    monkeypatch.setattr(compute, "PART_ROWS", 4000)
    parts = explainer.permutation_importance()
    assert not np.array_equal(parts.falls, whole.falls)
    assert parts.n_rows == len(X)
    assert_allclose(parts.baseline, whole.baseline, rtol=1e-3)
    shuffling_error = (
        np.hypot(parts.table["std"], whole.table["std"]) / 3
    )  # nine degrees of freedom
    assert (abs(parts.table.importance - whole.table.importance) <= 4 * shuffling_error).all()
    assert_allclose(parts.margins, whole.margins, rtol=0.15)
