"""The reading of a model's parts, and of where its columns go."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from paribus.models.lineage import NotColumnwiseError, readers, trace
from paribus.models.structure import read_structure

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=90), "b": rng.normal(size=90), "c": rng.integers(0, 3, 90)})
y = (X["a"] + rng.normal(size=90) > 0).astype(int)

WRAPPERS = [
    lambda inner: make_pipeline(StandardScaler(), "passthrough", inner),
    lambda inner: GridSearchCV(inner, {}, cv=2),
    lambda inner: CalibratedClassifierCV(inner, cv=2),
    lambda inner: FixedThresholdClassifier(inner, threshold=0.2),
    lambda inner: ensemble.VotingClassifier(
        [("a", inner), ("b", LogisticRegression(C=0.01))], voting="soft"
    ),
    lambda inner: ensemble.StackingClassifier(
        [("a", inner), ("b", "drop")], LogisticRegression(), cv=2
    ),
    lambda inner: ensemble.BaggingClassifier(inner, 2, bootstrap=False, max_features=0.9),
    OneVsRestClassifier,
]


def reassembled(part):
    """The model again, from nothing but what was read of it."""
    members = [reassembled(member) for member in part.members]
    last = part.with_members(members) if members else part.estimator
    return make_pipeline(*part.steps, last) if part.steps else last


@pytest.mark.parametrize("seed", range(12))
def test_the_parts_of_any_nesting_predict_as_the_whole(seed):
    model = LogisticRegression()
    for position in np.random.default_rng(seed).permutation(len(WRAPPERS))[:3]:
        model = WRAPPERS[position](model)
    part = read_structure(FrozenEstimator(model.fit(X, y)))
    assert {type(single.estimator) for single in part.singles()} == {LogisticRegression}
    assert reassembled(part).predict_proba(X) == pytest.approx(model.predict_proba(X))


def test_a_stand_in_answers_for_a_member_and_the_model_is_left_alone():
    model = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp).fit(X, y + 1)
    other, own = Ridge().fit(X, X["a"]), model.regressor_
    changed = read_structure(model).with_members([other])
    assert changed.predict(X) == pytest.approx(np.exp(other.predict(X)))
    assert model.regressor_ is own


def test_a_resampler_is_no_step():
    imblearn = pytest.importorskip("imblearn")
    steps = StandardScaler(), imblearn.over_sampling.SMOTE(), LogisticRegression()
    part = read_structure(imblearn.pipeline.make_pipeline(*steps).fit(X, y))
    assert (part.steps, part.estimator, part.is_resampled) == (steps[:1], steps[2], True)


def test_a_subclass_is_read_unless_it_predicts_in_its_own_way():
    class Named(Pipeline):
        owner = "risk"

    class Doubled(Pipeline):
        def predict(self, rows):
            return 2 * super().predict(rows)

    steps = [("scale", StandardScaler()), ("fit", Ridge())]
    assert read_structure(Named(steps)).estimator is steps[1][1]
    assert isinstance(read_structure(Doubled(steps)).estimator, Doubled)


def test_columns_are_followed_as_far_as_the_steps_are_known():
    def fitted(middle):
        coded = make_pipeline(SimpleImputer(), OneHotEncoder())
        step = make_column_transformer((coded, ["c"]), (middle, ["b"]), remainder="passthrough")
        return read_structure(make_pipeline(step, Ridge()).fit(X, y))

    assert trace(fitted(StandardScaler()).steps, np.arange(3)).tolist() == [2, 2, 2, 1, 0]
    with pytest.raises(NotColumnwiseError, match="PCA"):
        trace(fitted(PCA()).steps, np.arange(3))
    met = {type(one): features.tolist() for one, features in readers(fitted(PCA()), np.arange(3))}
    assert met == {SimpleImputer: [2], OneHotEncoder: [2], PCA: [1], Ridge: [-1, -1, -1, -1, 0]}
