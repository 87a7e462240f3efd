"""A tree model's own training rows are recognised, and other rows are not taken for them."""

import numpy as np
import pandas as pd
import pytest
import tree_models as models
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.spatial.distance import cdist
from sklearn import ensemble as sk
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier
from tree_models import MIXED, NUMBERS, seeded, table
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

import paribus
from paribus.engines.training_rows import find_overlap

CASES = {
    "bootstrap": seeded(sk.RandomForestClassifier),
    "small bootstrap": seeded(sk.RandomForestRegressor, max_samples=0.5),
    "shallow bootstrap": seeded(sk.RandomForestRegressor, max_depth=4, n_estimators=50),
    "extra trees": seeded(sk.ExtraTreesRegressor),
    "stumps": seeded(sk.GradientBoostingRegressor, max_depth=1, n_estimators=50),
    "subsampled boosting": seeded(sk.GradientBoostingRegressor, subsample=0.7, n_estimators=50),
    "early stopping": models.histogram(early_stopping=True),
    "lightgbm": models.lightgbm(LGBMClassifier),
    "bagged lightgbm": models.lightgbm(subsample=0.8, subsample_freq=1),
    "xgboost": models.xgboost(XGBClassifier),
    "pruned xgboost": models.xgboost(tree_method="exact", gamma=1, enable_categorical=False),
    "subsampled xgboost": models.xgboost(XGBClassifier, subsample=0.8, max_depth=6),
    "catboost": models.catboost(CatBoostClassifier),
    "pipeline": models.pipeline(seeded(sk.RandomForestClassifier)),
}


def is_recognised(model, x, **arguments):
    return share_of(model, x, **arguments) > 0


def share_of(model, x, **arguments):
    context = paribus.Explainer(model, x, engine="generic", **arguments)._context
    overlap = find_overlap(context.model, context.data, context.weights, context.outcome)
    return overlap.share if overlap else 0


@pytest.mark.parametrize("name", CASES)
def test_training_rows_are_told_from_as_many_others(name):
    features = MIXED if name == "pipeline" else NUMBERS
    x, y = table(1000)
    model = CASES[name].fit(x[features], (y > 2.5).astype(int))
    assert is_recognised(model, x[features].sample(frac=1, random_state=0))
    for seed, n_rows in [(1, 1000), (2, 1000), (3, 1000), (4, 300), (5, 3000)]:
        assert not is_recognised(model, table(n_rows, seed)[0][features])


def test_weighted_training_rows_are_recognised_by_their_weights():
    x, y = table()
    weights = np.random.default_rng(0).uniform(0.5, 3, len(x))
    model = models.xgboost().fit(x, y, sample_weight=weights)
    assert is_recognised(model, x, sample_weight=weights)


def test_other_models_cannot_tell():
    x, y = table()
    assert not is_recognised(LinearRegression().fit(x[NUMBERS], y), x[NUMBERS])


def test_a_part_of_a_regression_forests_training_rows_never_fits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    y = x[:, 0] + rng.normal(size=len(x))
    forest = sk.RandomForestRegressor(20, random_state=0).fit(x[:2000], y[:2000])
    seen, unseen = (
        paribus.Explainer(forest, x[rows], y[rows]).local_fidelity(tolerance=1).table.verdict
        for rows in (slice(1000), slice(2000, None))
    )
    assert not (seen == "fits").any()
    assert (unseen == "fits").any()


@pytest.mark.parametrize(
    "model",
    [
        sk.RandomForestClassifier(random_state=0),
        sk.RandomForestClassifier(class_weight="balanced", random_state=0),
        sk.ExtraTreesClassifier(20, random_state=0),
        DecisionTreeClassifier(random_state=0),
        make_pipeline(StandardScaler(), sk.RandomForestClassifier(random_state=0)),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.3, 1])
def test_a_part_of_a_classifiers_training_rows_is_told_from_others(model, noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3500, 4))
    y = np.array(["c", "a", "b"])[np.digitize(x.sum(axis=1) + rng.normal(0, noise, 3500), [0, 2])]
    model.fit(x[:2000], y[:2000])
    assert is_recognised(model, x[:500], y=y[:500])
    for rows in (slice(2000, 2030), slice(2000, 2500), slice(2500, None)):
        assert not is_recognised(model, x[rows], y=y[rows])


@pytest.mark.parametrize("forest", [sk.RandomForestClassifier, sk.ExtraTreesClassifier])
@pytest.mark.parametrize("n_values", [2, 4, 8])
def test_other_rows_that_repeat_training_rows_are_not_taken_for_them(forest, n_values):
    rng = np.random.default_rng(0)
    x = rng.integers(n_values, size=(2500, 4))
    y = x[:, 0] + rng.normal(0, n_values / 4, len(x)) > n_values / 2
    model = forest(random_state=0).fit(x[:2000], y[:2000])
    assert not is_recognised(model, x[2000:], y=y[2000:])


@pytest.mark.parametrize("weigh", [lambda u: u, lambda u: (3 * u).astype(int), lambda u: u**8])
def test_other_rows_are_not_taken_for_those_that_a_weighted_forest_seldom_drew(weigh):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 4))
    y = x[:, 0] + rng.normal(size=len(x)) > 0
    model = sk.RandomForestClassifier(random_state=0)
    model.fit(x[:1500], y[:1500], sample_weight=weigh(rng.random(1500)))
    assert not is_recognised(model, x[1500:], y=y[1500:])


def test_other_rows_are_not_taken_for_a_table_that_was_learnt_by_heart():
    x = np.random.default_rng(0).integers(3, size=(2500, 5))
    y = (x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3] + x[:, 4]) % 3
    model = DecisionTreeClassifier(random_state=0).fit(x[:2000], y[:2000])
    assert model.score(x[2000:], y[2000:]) == 1
    assert not is_recognised(model, x[2000:], y=y[2000:])


@pytest.mark.filterwarnings("error")
def test_a_forest_that_cannot_read_the_data_itself_cannot_tell():
    data = pd.DataFrame({"day": pd.date_range("2020", periods=100), "size": np.arange(100.0)})

    def numbers(rows):
        return rows.assign(day=rows["day"].dt.month).to_numpy()

    y = data["size"] % 2
    model = sk.RandomForestClassifier(5, random_state=0).fit(numbers(data), y)
    options = {"predict_function": lambda model, rows: model.predict_proba(numbers(rows))}
    assert not is_recognised(model, data, y=y, **options)


@pytest.fixture(scope="module")
def people():
    """The first 1,500 are for training."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(2000, 5))).add_prefix("x")
    x["town"] = rng.integers(40, size=len(x))
    return x, x["x0"] + np.sin(x["town"]) / 2 + rng.normal(size=len(x))


def booster(kind=LGBMClassifier, **settings):
    return kind(n_estimators=40, verbose=-1, n_jobs=1, random_state=0, **settings)


def cat(**settings):
    return CatBoostClassifier(40, verbose=0, thread_count=1, allow_writing_files=False, **settings)


WRAPPED = {
    "bare": booster,
    "subsampled": lambda: booster(subsample=0.7, subsample_freq=1),
    "balanced": lambda: booster(class_weight="balanced"),
    "goss": lambda: booster(data_sample_strategy="goss"),
    "xgboost, weighted classes": lambda: XGBClassifier(n_estimators=30, scale_pos_weight=4),
    "catboost, weighted classes": lambda: cat(auto_class_weights="Balanced"),
    "catboost, target statistics": lambda: cat(cat_features=["town"]),
    "catboost, by leaf": lambda: cat(grow_policy="Lossguide"),
    "target encoder": lambda: make_pipeline(
        make_column_transformer((TargetEncoder(), ["town"]), remainder="passthrough"),
        StandardScaler(),
        booster(),
    ),
    "custom step": lambda: make_pipeline(FunctionTransformer(np.arcsinh), booster()),
    "calibrator": lambda: CalibratedClassifierCV(booster(), cv=3),
    "search": lambda: GridSearchCV(booster(), {"num_leaves": [20, 31]}, cv=2),
    "vote": lambda: sk.VotingClassifier(
        [("a", LogisticRegression()), ("b", booster())], voting="soft"
    ),
    "stack": lambda: sk.StackingClassifier([("a", booster()), ("b", LogisticRegression())], cv=2),
    "bag": lambda: sk.BaggingClassifier(max_features=0.8, random_state=0),
    "target": lambda: TransformedTargetRegressor(
        booster(LGBMRegressor), func=np.arcsinh, inverse_func=np.sinh
    ),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", WRAPPED)
def test_the_share_of_training_rows_is_found_through_any_wrapper(people, name):
    x, y = people
    y = y if name == "target" else (y > 0.7).astype(int)
    model = WRAPPED[name]().fit(x[:1500], y[:1500])
    assert share_of(model, x, y=y) == pytest.approx(0.75, abs=0.15)
    assert share_of(model, x[1500:], y=y[1500:]) == 0


@pytest.mark.parametrize("scale", [1e-3, 1, 50])
def test_the_size_of_unknown_weights_does_not_feign_training_rows(people, scale):
    x, y = people
    weights = scale * np.random.default_rng(0).uniform(0.5, 1.5, 1500)
    model = models.xgboost(min_child_weight=0, reg_lambda=0)
    model.fit(x[:1500], y[:1500], sample_weight=weights)
    assert is_recognised(model, x, y=y)
    assert not is_recognised(model, x[1500:], y=y[1500:])


def test_a_model_inside_a_function_is_found(people):
    x, y = people
    model = booster(LGBMRegressor).fit(x[:1500], y[:1500])
    assert is_recognised(model, x, y=y, predict_function=lambda m, rows: m.predict(rows).clip(-2))
    assert is_recognised(lambda rows: model.predict(rows), x, y=y)


@pytest.mark.parametrize(
    "model", [booster(LGBMRegressor), sk.RandomForestRegressor(20, random_state=0)]
)
def test_new_outcomes_of_the_very_same_people_are_held_out(people, model):
    x, y = people
    later = x["x0"] + np.sin(x["town"]) / 2 + np.random.default_rng(1).normal(size=len(x))
    assert not is_recognised(model.fit(x, y), x, y=later)


@pytest.mark.parametrize("model", [KNeighborsRegressor(), KNeighborsClassifier(), SVR()])
def test_the_rows_that_neighbors_and_kernels_keep_are_found(people, model):
    x, y = people
    y = y > 0 if isinstance(model, KNeighborsClassifier) else y
    model = make_pipeline(StandardScaler(), model).fit(x[:1500], y[:1500])
    assert share_of(model, x, y=y) == pytest.approx(0.75, abs=0.05)
    assert share_of(model, x[1500:], y=y[1500:]) == 0
    coarse = np.sign(x)
    assert share_of(model.fit(coarse[:1500], y[:1500]), coarse[1500:], y=y[1500:]) == 0


def test_dummies_that_are_one_feature_reach_the_trees_as_columns(people):
    x, y = people
    x = pd.get_dummies(x.assign(town=x["town"] % 4), columns=["town"])
    model = booster(LGBMRegressor).fit(x[:1500], y[:1500])
    assert len(paribus.Explainer(model, x).features) < x.shape[1]
    assert share_of(model, x, y=y) == pytest.approx(0.75, abs=0.15)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (booster(), 3),
        (cat(), 3),
        (XGBClassifier(n_estimators=10), 3),
        (XGBClassifier(n_estimators=10, multi_strategy="multi_output_tree"), 3),
        (XGBRFClassifier(n_estimators=20), 2),
        (XGBRegressor(n_estimators=20, objective="count:poisson"), 4),
        (XGBRegressor(n_estimators=20, objective="reg:tweedie"), 4),
    ],
)
def test_each_objective_counts_its_rows_in_its_own_way(people, model, n_classes):
    x, y = people[0], pd.qcut(people[1], n_classes, labels=False)
    model.fit(x[:1500], y[:1500])
    assert share_of(model, x, y=y) == pytest.approx(0.75, abs=0.2)
    assert share_of(model, x[1500:], y=y[1500:]) == 0


def test_every_summary_gives_the_share_and_nothing_fits(people):
    x, y = people
    model = booster(LGBMRegressor).fit(x[:1000], y[:1000])
    explainer = paribus.Explainer(model, x, y)
    for result in (
        explainer.performance(),
        explainer.permutation_importance(),
        explainer.weak_spots(),
    ):
        assert "About 50% of these rows are the model's own training rows" in result.summary
    assert not (explainer.local_fidelity(x[:50], tolerance=2).table.verdict == "fits").any()


def test_any_function_that_bends_to_its_rows_never_fits_them():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (3000, 3))
    y = x[:, 0] + rng.normal(size=len(x))

    def smoother(rows):
        kernel = np.exp(-10 * cdist(rows, x[:1500], "sqeuclidean"))
        return kernel @ y[:1500] / kernel.sum(axis=1)

    seen, unseen = (
        paribus.Explainer(smoother, x[at], y[at]) for at in np.split(np.arange(3000), 2)
    )
    assert "err in opposite directions" in seen.performance().summary
    assert not (seen.local_fidelity(x[:50], tolerance=2).table.verdict == "fits").any()
    assert (unseen.local_fidelity(x[:50], tolerance=2).table.verdict == "fits").any()
