"""Ordinary scikit-learn models load from skops files without --trust-pickle."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import skops.io
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression, TweedieRegressor
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import GridSearchCV, RepeatedKFold, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from paribus import InputError
from paribus.cli.loading.models import load_model

X = np.random.default_rng(0).random((40, 3))
Y = (X[:, 0] > 0.5).astype(int)


def search(**options):
    return GridSearchCV(LogisticRegression(), {"C": range(1, 3)}, **{"cv": 2} | options)


MODELS = {
    "search": search(scoring="roc_auc", cv=RepeatedKFold(n_splits=2, n_repeats=1, random_state=0)),
    "several scores": search(scoring=["f1", "neg_log_loss"], refit="f1"),
    "own scorer": search(scoring=make_scorer(fbeta_score, beta=2)),
    "selection": make_pipeline(SelectKBest(k=2), LogisticRegression()),
    "information": make_pipeline(SelectKBest(mutual_info_classif, k=2), LogisticRegression()),
    "splines": make_pipeline(SplineTransformer(), LogisticRegression()),
    "tuned threshold": TunedThresholdClassifierCV(LogisticRegression(), cv=2),
    "Tweedie": TweedieRegressor(power=1.5),
    "Gaussian process": GaussianProcessClassifier(),
    "ball tree": KNeighborsClassifier(algorithm="ball_tree", p=1),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_ordinary_parts_need_no_trust(model):
    skops.io.dump(model.fit(X, Y), "model.skops")
    loaded = load_model(Path("model.skops"), trust_pickle=False)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("function", [np.load, partial(np.loadtxt, "notes.txt")])
def test_a_trusted_part_does_not_vouch_for_the_function_that_it_holds(function):
    skops.io.dump(SelectKBest(function), "model.skops")
    with pytest.raises(InputError, match=r"numpy\..*--trust-pickle"):
        load_model(Path("model.skops"), trust_pickle=False)
