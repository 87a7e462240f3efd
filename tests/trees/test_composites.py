"""Wrappers of trees, and steps of any kind before them, answer as the whole model does."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import tree_models as models
from lightgbm import LGBMClassifier
from sklearn import ensemble as sk
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tree_models import OUTCOMES, engine_of, seeded, table
from xgboost import XGBClassifier

import paribus
from paribus.engines.interface import NO_CHANGE, Change, Job

pytestmark = [
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

FRAME, SIGNAL = table(240)
X = FRAME[["a", "count", "zeros"]].assign(b=FRAME.b.astype(float))
VALUES = X.to_numpy(float)
LARGE = Job(100_000, 3000, 30)


class AddProduct(TransformerMixin, BaseEstimator):
    def fit(self, rows, y=None):
        self.is_fitted_ = True
        return self

    def transform(self, rows):
        cells = np.asarray(rows, float)
        product = cells[:, 0] * cells[:, -1]
        if isinstance(rows, pd.DataFrame):
            return rows.assign(**{f"made{rows.shape[1]}": product})
        return np.column_stack([cells, product])


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_single(rng, is_classifier, must_be_trees):
    # XGBoost rounds to single precision, which a wrapper with steps of its own may magnify.
    if is_classifier:
        trees = models.lightgbm(LGBMClassifier), seeded(sk.RandomForestClassifier, max_depth=4)
        trees += (models.histogram(sk.HistGradientBoostingClassifier),)
        others = LogisticRegression(), KNeighborsClassifier()
    else:
        trees = models.lightgbm(), seeded(sk.ExtraTreesRegressor, max_depth=4), models.catboost()
        others = Ridge(), KNeighborsRegressor()
    return pick(rng, *trees, *(() if must_be_trees else others))


def random_model(rng, outcome, depth, must_be_trees=True):
    is_classifier = outcome in ("binary", "classes")
    if not depth:
        return random_single(rng, is_classifier, must_be_trees)

    def inner(must_be_trees=must_be_trees, outcome=outcome):
        return random_model(rng, outcome, depth - 1, must_be_trees)

    def several():
        return [("first", inner()), ("gone", "drop"), ("other", inner(False))]

    bag = {"n_estimators": 2, "max_features": 0.8, "bootstrap": False, "random_state": 0}
    step = pick(rng, StandardScaler(), AddProduct(), PCA(2), FunctionTransformer(np.arcsinh))
    stack = {"cv": 2, "passthrough": pick(rng, False, False, True)}
    makers = [lambda: make_pipeline(step, inner()), lambda: GridSearchCV(inner(), {}, cv=2)]
    if is_classifier:
        method, is_ensemble = pick(rng, "sigmoid", "isotonic"), pick(rng, True, False)
        makers += [
            lambda: CalibratedClassifierCV(inner(), method=method, cv=2, ensemble=is_ensemble),
            lambda: sk.VotingClassifier(several(), voting="soft", weights=[1, 5, 2]),
            lambda: sk.StackingClassifier(several(), LogisticRegression(), **stack),
            lambda: sk.BaggingClassifier(inner(), **bag),
            lambda: OneVsRestClassifier(inner(outcome="binary")),
        ]
        makers += [lambda: FixedThresholdClassifier(inner(), threshold=0.3)] * (outcome == "binary")
    else:
        transform = pick(
            rng, {"transformer": StandardScaler()}, {"func": np.arcsinh, "inverse_func": np.sinh}
        )
        makers += [
            lambda: TransformedTargetRegressor(inner(), **transform),
            lambda: sk.VotingRegressor(several(), weights=[1, 5, 2]),
            lambda: sk.StackingRegressor(
                several(), pick(rng, None, KNeighborsRegressor()), **stack
            ),
            lambda: sk.BaggingRegressor(inner(), **bag),
        ]
    return pick(rng, *makers)()


def both_engines(model, data=X, scale="response", **options):
    job = Job(1, needs_trees=True)
    contexts = (paribus.Explainer(model, data, engine=e, **options) for e in ("tree", "generic"))
    return [each._context.engine(job, scale=scale) for each in contexts]


def assert_same_answers(ours, generic, values=VALUES, tolerance=1e-8):
    rng = np.random.default_rng(0)
    rows, drawn = values[:25], values[rng.integers(len(values), size=(25, 3))]
    shared = [NO_CHANGE, Change.of(1, drawn[:, 0, 1]), Change((2, 0), drawn[:1][:, :, [2, 0]])]
    changes = [*shared, *(Change.of(j, drawn[:, :, j]) for j in range(rows.shape[1]))]
    weights, ranks = rng.random(25), rng.random(rows.shape).argsort(axis=1)
    for ask in (
        lambda engine: engine.predict(rows),
        lambda engine: engine.vary_joined(rows, changes),
        lambda engine: np.vstack(engine.average(rows, weights, shared)),
        lambda engine: np.vstack(engine.average(rows, weights, changes)),
        lambda engine: engine.walk(rows, drawn[:, 0], ranks),
    ):
        expected = ask(generic)
        with pytest.MonkeyPatch.context() as patch:  # so that no block can fall back
            patch.setitem(vars(ours.model), "predict", None)
            np.testing.assert_allclose(ask(ours), expected, rtol=tolerance, atol=tolerance)


def shapley_by_definition(generic, rows, background):
    n = rows.shape[1]
    values = np.zeros((len(rows), n, generic.model.n_outputs))
    orders = list(itertools.permutations(range(n)))
    for order, (i, row) in itertools.product(orders, enumerate(rows)):
        mixes = [np.where(np.isin(range(n), order[:k]), row, background) for k in range(n + 1)]
        means = generic.predict(np.vstack(mixes)).reshape(n + 1, len(background), -1).mean(axis=1)
        values[i, order] += np.diff(means, axis=0) / len(orders)
    return values


def exact_shapley(ours, generic):
    """Whether there are exact values. If so, they must be right."""
    values = X.to_numpy(float)
    found = ours.shapley(values[:1], values[5:11], np.ones(6))
    if found is not None:
        expected = shapley_by_definition(generic, values[:1], values[5:11])
        np.testing.assert_allclose(found, expected, atol=1e-7)
    return found is not None


@pytest.mark.parametrize("seed", range(36))
def test_random_nestings_answer_as_the_whole_model(seed):
    rng = np.random.default_rng(seed)
    outcome = ("number", "binary", "classes")[seed % 3]
    model = random_model(rng, outcome, depth=2 + (seed % 4 == 0))
    model.fit(X, OUTCOMES[outcome](SIGNAL))
    target = {"target_class": pick(rng, 0, 1, None)} if outcome != "number" else {}
    ours, generic = both_engines(FrozenEstimator(model) if seed % 5 == 0 else model, **target)
    assert_same_answers(ours, generic)
    exact_shapley(ours, generic)


def light(**settings):
    return models.lightgbm(LGBMClassifier, **settings)


def forest():
    return seeded(sk.RandomForestClassifier, max_depth=4)


def logged(inverse):
    return TransformedTargetRegressor(
        models.lightgbm(), func=np.log, inverse_func=inverse, check_inverse=False
    )


def calibrated(member, **settings):
    return CalibratedClassifierCV(member, **{"cv": 2, "ensemble": False} | settings)


PAIR = [("trees", models.lightgbm()), ("line", make_pipeline(StandardScaler(), Ridge()))]
SCALED = TransformedTargetRegressor(models.lightgbm(), transformer=StandardScaler())
FORESTS = [("one", forest()), ("other", DecisionTreeClassifier(max_depth=3, random_state=0))]


@pytest.mark.parametrize(
    ("model", "outcome", "scale", "is_exact"),
    [
        (sk.VotingRegressor(PAIR, weights=[3, 1]), "number", "response", True),
        (sk.StackingRegressor([*PAIR, ("scaled", SCALED)], cv=2), "number", "response", True),
        (sk.BaggingRegressor(max_features=3, random_state=0), "number", "response", True),
        (make_pipeline(StandardScaler(), sk.BaggingClassifier()), "classes", "response", True),
        (make_pipeline(FunctionTransformer(np.arcsinh), SCALED), "number", "response", True),
        (logged(np.exp), "positive", "log", True),
        (logged(lambda z: 3 * 10**z), "positive", "log", True),
        (logged(np.exp), "positive", "response", False),
        (logged(np.expm1), "positive", "response", False),
        (logged(lambda z: np.exp(np.minimum(z, 9))), "positive", "log", False),
        (calibrated(light()), "binary", "logit", True),
        (calibrated(forest()), "binary", "logit", True),
        (calibrated(light(), ensemble=True), "binary", "logit", False),
        (calibrated(light(), method="isotonic"), "binary", "response", False),
        (FixedThresholdClassifier(light(), threshold=0.1), "binary", "logit", True),
        (FixedThresholdClassifier(light(), threshold=0.1), "binary", "log", False),
        (sk.VotingClassifier(FORESTS, voting="soft"), "classes", "response", True),
        (sk.VotingClassifier([*FORESTS, ("light", light())]), "binary", "response", False),
        (
            sk.VotingClassifier([*FORESTS, ("near", KNeighborsClassifier())]),
            "classes",
            "response",
            False,
        ),
        (sk.StackingClassifier(FORESTS, cv=2), "binary", "logit", True),
        (OneVsRestClassifier(light()), "classes", "logit", False),
        (make_pipeline(AddProduct(), models.lightgbm()), "number", "response", False),
    ],
)
def test_shapley_values_are_exact_where_the_whole_is_a_sum(model, outcome, scale, is_exact):
    model.fit(X, OUTCOMES[outcome](SIGNAL))
    ours, generic = both_engines(
        model, scale=scale, **{"target_class": 0} if outcome == "binary" else {}
    )
    assert_same_answers(ours, generic)
    assert exact_shapley(ours, generic) == is_exact


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_a_fitted_xgboost_model_that_was_calibrated_later(method):
    y = OUTCOMES["binary"](SIGNAL)
    frozen = FrozenEstimator(models.xgboost(XGBClassifier).fit(X[:120], y[:120]))
    model = CalibratedClassifierCV(frozen, method=method).fit(X[120:], y[120:])
    ours, generic = both_engines(model)
    assert str(ours.choice) == "composite"
    assert_same_answers(ours, generic, tolerance=1e-4)


def test_a_wrappers_predictions_jump_only_at_its_members_steps():
    model = calibrated(light(), ensemble=True).fit(X, OUTCOMES["binary"](SIGNAL))
    ours, generic = both_engines(model)
    steps, rows = ours.steps(0), X.to_numpy(float)[:20]
    sides = [Change.of(0, steps[:-1]), Change.of(0, np.nextafter(steps[1:], -np.inf))]
    at_first, at_last = generic.vary(rows, sides)
    np.testing.assert_array_equal(at_first, at_last)
    assert np.ptp(at_first, axis=1).all()


def with_bands(rows):
    band = np.where(rows["a"] * rows["count"] > 90, "rare", np.where(rows["a"] > 0, "up", "down"))
    return rows.assign(band=band, colour=rows["colour"].astype(str))


def as_categories(rows):
    return with_bands(rows).astype({"band": "category", "colour": "category"})


ENCODE = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["band", "colour"]), remainder="passthrough"
)
WORDY = FRAME[["a", "count", "zeros", "colour"]].fillna({"colour": "r"})


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([FunctionTransformer(as_categories), models.lightgbm(min_data_per_group=5)], "tree"),
        ([FunctionTransformer(with_bands), ENCODE, models.lightgbm()], "tree"),
        ([FunctionTransformer(with_bands), ENCODE, Ridge()], "pipeline"),
        ([FunctionTransformer(with_bands), ENCODE, sk.VotingRegressor(PAIR)], "composite"),
    ],
)
def test_a_step_may_make_categories_that_it_did_not_at_first(steps, name):
    model = make_pipeline(*steps).fit(WORDY, SIGNAL)
    generic = engine_of(model, WORDY, "generic")
    ours = engine_of(model, WORDY, "auto" if name == "pipeline" else "tree", LARGE)
    assert ours.choice.name == name
    assert_same_answers(ours, generic, paribus.Explainer(model, WORDY)._context.data.values)
    rows, far = np.array([[0.5, 30, 0, 1]]), [Change.of(0, np.array([-9.0, 9.0]))]
    sent = pickle.loads(pickle.dumps(ours))
    np.testing.assert_allclose(sent.vary_joined(rows, far), generic.vary_joined(rows, far))


def with_rare_edit(rows):
    """It writes in place, and seems to pass every column on until one value is far out."""
    rows.loc[rows["a"] > 8, "zeros"] = 5
    return rows


@pytest.mark.parametrize("seconds", [0, np.inf], ids=["distinct copies", "every copy"])
@pytest.mark.parametrize("step", [with_rare_edit, as_categories])
def test_quick_steps_and_slow_ones_answer_as_the_whole_model(step, seconds, monkeypatch):
    monkeypatch.setattr("paribus.engines.any_steps._SPARING_SECONDS", seconds)
    data = X if step is with_rare_edit else WORDY
    model = make_pipeline(FunctionTransformer(step), models.lightgbm(min_data_per_group=5))
    ours, generic = both_engines(model.fit(data.copy(), SIGNAL + data["zeros"]), data)
    assert ours.stage.pace.is_quick == bool(seconds)
    values = paribus.Explainer(model, data)._context.data.values.copy()
    values[::3, 0] = 9
    assert_same_answers(ours, generic, values)


def test_what_a_step_refuses_is_refused():
    model = make_pipeline(PCA(2), DecisionTreeRegressor()).fit(X, SIGNAL)
    ours, _ = both_engines(model)
    with pytest.raises(paribus.InputError, match="The model raised ValueError"):
        ours.vary(X.to_numpy(float), [Change.of(0, np.array([np.nan]))])


def test_a_wrapper_that_does_more_than_combine_is_left_to_itself(monkeypatch):
    model = sk.VotingRegressor(PAIR).fit(X, SIGNAL)
    assert str(engine_of(model, X, "auto", LARGE).choice) == "composite"
    predict = sk.VotingRegressor.predict

    def with_a_surcharge(self, rows):
        return predict(self, rows) + np.asarray(rows)[:, 0]

    monkeypatch.setattr(sk.VotingRegressor, "predict", with_a_surcharge)
    choice = engine_of(model, X, "auto", LARGE).choice
    assert choice.name == "generic"
    assert "combine to other predictions" in choice.reason


def test_a_member_that_is_not_read_is_called_and_named():
    members = [("plain", models.lightgbm()), ("odd", models.lightgbm(linear_tree=True))]
    ours, generic = both_engines(sk.VotingRegressor(members).fit(X, SIGNAL))
    assert ours.choice.name == "composite"
    assert "linear" in ours.choice.reason
    assert_same_answers(ours, generic)


def test_the_wrapper_is_left_as_it_was_and_its_engine_can_be_saved():
    model = sk.StackingClassifier(FORESTS, light(), cv=2).fit(X, OUTCOMES["binary"](SIGNAL))
    model.predict_proba(X)  # which notes the widths of its members
    before = pickle.dumps(model)
    ours, generic = both_engines(model)
    assert_same_answers(pickle.loads(pickle.dumps(ours)), generic)
    assert pickle.dumps(model) == before


TIED = pd.get_dummies(WORDY, dtype=int).assign(share=lambda rows: rows.a / (1 + rows["count"]))
SHARE = {"share": paribus.Column(formula=lambda rows: rows["a"] / (1 + rows["count"]))}


@pytest.mark.parametrize("columns", [None, SHARE], ids=["dummies", "formula"])
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (models.lightgbm(), "tree"),
        (make_pipeline(StandardScaler(), models.lightgbm()), "tree"),
        (make_pipeline(AddProduct(), models.lightgbm()), "tree"),
        (sk.VotingRegressor(PAIR), "composite"),
        (sk.BaggingRegressor(n_estimators=2, max_features=5, random_state=0), "composite"),
        (make_pipeline(StandardScaler(), Ridge()), "pipeline"),
    ],
)
def test_tied_columns_follow_their_features(model, name, columns):
    model.fit(TIED, SIGNAL)
    ours, generic = (
        paribus.Explainer(model, TIED, engine=engine, columns=columns)._context
        for engine in ("auto" if name == "pipeline" else "tree", "generic")
    )
    assert ours.engine(LARGE).choice.name == name
    assert len(ours.data.schema) == 5 - bool(columns)
    assert_same_answers(ours.engine(LARGE), generic.engine(LARGE), ours.data.values)


@pytest.mark.parametrize(("predicts", "scale"), [("log", "log"), ("logit", "logit")])
@pytest.mark.parametrize("model", [models.lightgbm(), sk.VotingRegressor(PAIR)])
def test_a_log_or_a_logit_is_turned_back_and_is_exact_on_its_own_scale(model, predicts, scale):
    model.fit(X, SIGNAL / 4)
    assert_same_answers(*both_engines(model, predicts=predicts))
    assert exact_shapley(*both_engines(model, scale=scale, predicts=predicts))


@pytest.mark.parametrize("outcome", ["number", "binary", "classes"])
@pytest.mark.parametrize("kind", ["pipeline", "lightgbm booster", "xgboost booster"])
def test_a_list_of_fold_models_is_averaged(kind, outcome):
    y, is_number = OUTCOMES[outcome](SIGNAL), outcome == "number"
    if kind == "xgboost booster":
        model = models.xgboost() if is_number else models.xgboost(XGBClassifier)
    else:
        model = models.lightgbm() if is_number else light()
    model = make_pipeline(StandardScaler(), model) if kind == "pipeline" else model
    folds = [clone(model).fit(X[k::3], y[k::3]) for k in range(3)]
    each = [fold.predict(X) if is_number else fold.predict_proba(X) for fold in folds]
    expected = np.mean(each, axis=0)
    if kind != "pipeline":
        folds = [fold.booster_ if "lightgbm" in kind else fold.get_booster() for fold in folds]
    found = paribus.Explainer(folds, X, y).predict(X)
    np.testing.assert_allclose(found, expected[:, 1] if outcome == "binary" else expected, 1e-5)
    ours, generic = both_engines(folds)
    assert str(ours.choice) == "composite"
    assert_same_answers(ours, generic, tolerance=1e-5)
    if kind == "pipeline":
        assert exact_shapley(ours, generic) == is_number


def test_a_list_that_cannot_be_averaged_is_refused():
    number, binary = Ridge().fit(X, SIGNAL), light().fit(X, SIGNAL > 2)
    for given in ([], [number, "text"], [number, binary]):
        with pytest.raises(paribus.InputError, match="list"):
            paribus.Explainer(given, X)
    with pytest.raises(paribus.InputError, match="cv refits"):
        paribus.Explainer([number, number], X, SIGNAL, cv=2).performance()
