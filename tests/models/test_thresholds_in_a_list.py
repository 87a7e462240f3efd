import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from paribus import Explainer

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 2))
Y = np.where(X[:, 0] + rng.normal(size=400) > 0, "good", "bad")


@pytest.mark.parametrize("target_class", ["good", "bad"])
@pytest.mark.parametrize(
    ("options", "mean"),
    [
        ([{"threshold": 0.75}], 0.75),
        ([{"threshold": 0.7}, {"threshold": 0.1, "pos_label": "bad"}], 0.8),
        ([{"threshold": 0.9}, {}], 0.7),
    ],
)
def test_a_list_decides_at_its_members_mean_threshold(options, mean, target_class):
    models = [
        FixedThresholdClassifier(LogisticRegression(), **each).fit(X[i::2], Y[i::2])
        for i, each in enumerate(options)
    ]
    chances = np.mean([model.predict_proba(X)[:, 1] for model in models], axis=0)
    table = Explainer(models, X, Y, target_class=target_class).performance().table
    accuracy = np.mean((chances >= mean) == (Y == "good"))
    assert table.set_index("scoring").score["accuracy"] == pytest.approx(accuracy)
