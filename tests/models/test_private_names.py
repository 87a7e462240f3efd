"""Each private name of another library still means what paribus takes it to mean."""

import numpy as np
import pytest
from scipy.special import logit
from sklearn import ensemble
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.tree import DecisionTreeClassifier

from paribus._runtime import private

X = np.random.default_rng(0).integers(0, 4, (80, 3)).astype(float)
y = (X[:, 0] > 2).astype(int)


def test_scorers_and_thresholds():
    scorer = make_scorer(log_loss, greater_is_better=False, response_method="predict_proba")
    assert private.scorer_parts(scorer) == (log_loss, ["predict_proba"], -1)
    scoring = make_scorer(f1_score, pos_label=0)
    tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring, cv=2).fit(X, y)
    assert private.decided_class(tuned) == 0


def test_column_transformers():
    step = ColumnTransformer([("last", "passthrough", [2, 0])]).fit(X)
    assert private.transformer_inputs(step, "last") == [2, 0]


def test_forests():
    forest = ensemble.RandomForestClassifier(2, max_samples=30).fit(X, y)
    assert (private.forest_rows(forest), private.forest_draws(forest)) == (80, 30)
    assert private.takes_missing(DecisionTreeClassifier().fit(X, y))


def test_gradient_boosters():
    plain = ensemble.GradientBoostingClassifier(n_estimators=2).fit(X, y)
    binned = ensemble.HistGradientBoostingClassifier(max_iter=3, categorical_features=[1]).fit(X, y)
    assert private.link_name(plain) == private.link_name(binned) == "LogitLink"
    assert private.initial_sums(plain) == pytest.approx([logit(y.mean())])
    assert private.histogram_baseline(binned) == pytest.approx([logit(y.mean())])
    assert [len(trees) for trees in private.histogram_rounds(binned)] == [1, 1, 1]
    assert private.histogram_validates(binned)
    encoder = private.category_encoder(binned).named_transformers_["encoder"]
    assert encoder.categories_[0].tolist() == [0, 1, 2, 3]


def test_xgboost():
    from xgboost import XGBRegressor

    wrapper, other = XGBRegressor(n_estimators=1).fit(X, y), XGBRegressor(n_estimators=3).fit(X, y)
    private.set_booster(wrapper, other.get_booster())
    assert wrapper.predict(X).tolist() == other.predict(X).tolist()


def test_statsmodels():
    from statsmodels.discrete.discrete_model import MNLogit

    model = MNLogit(np.array(["b", "a", "c", "a"])[X[:, 0].astype(int)], X[:, 1:])
    assert private.multinomial_names(model) == ["a", "b", "c"]


def test_numba_compiles_without_its_runtime():
    import numba

    def allocates():
        return np.zeros(2).sum()

    assert numba.njit(allocates)() == 0
    borrowing = numba.njit(allocates)
    private.stop_counting_references(borrowing)
    for compiled in (borrowing, numba.njit(allocates, **private.NUMBA_INNER_OPTIONS)):
        with pytest.raises(numba.TypingError, match="zeros"):
            compiled.compile(())
