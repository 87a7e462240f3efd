"""Small tree models of every library, with every setting that changes how they predict."""

from functools import cache

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble as sk
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor, XGBRFRegressor

import paribus
from paribus.engines.interface import Job

NUMBERS = ["a", "b", "count", "flag", "zeros"]
GAPS = [*NUMBERS, "gaps"]
MIXED = [*GAPS, "colour", "grade"]


def table(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "a": rng.normal(size=n_rows),
            "b": rng.normal(size=n_rows).astype(np.float32),
            "count": rng.integers(0, 40, n_rows),
            "flag": rng.random(n_rows) < 0.5,
            "zeros": rng.normal(size=n_rows) * (rng.random(n_rows) < 0.6),
            "gaps": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "colour": pd.Categorical.from_codes(rng.integers(-1, 4, n_rows), list("rgbk")),
            "grade": pd.Categorical.from_codes(rng.integers(0, 3, n_rows), [9, 2, 5], ordered=True),
        }
    )
    signal = x.a * x.b + np.sin(x["count"]) + x.flag + (x.zeros == 0) + x.gaps.fillna(2)
    signal += x.colour.cat.codes % 3 + (x.grade == 2) + rng.normal(size=n_rows) / 2
    return x, signal.to_numpy()


OUTCOMES = {
    "number": lambda signal: signal,
    "positive": lambda signal: np.exp(signal / 4),
    "binary": lambda signal: (signal > 2.5).astype(int),
    "classes": lambda signal: np.digitize(signal, [1.5, 3.5]),
}


def lightgbm(kind=LGBMRegressor, **settings):
    return kind(**{"n_estimators": 8, "min_child_samples": 5, "verbose": -1} | settings)


def xgboost(kind=XGBRegressor, **settings):
    return kind(**{"n_estimators": 8, "max_depth": 4, "enable_categorical": True} | settings)


def catboost(kind=CatBoostRegressor, **settings):
    return kind(**{"iterations": 8, "depth": 4, "verbose": 0} | settings, allow_writing_files=False)


def histogram(kind=sk.HistGradientBoostingRegressor, **settings):
    return kind(**{"max_iter": 8, "min_samples_leaf": 5, "random_state": 0} | settings)


def seeded(kind, **settings):
    return kind(**{"n_estimators": 8, "random_state": 0} | settings)


def pipeline(final, encoder=None, sparse_threshold=0):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    prepare = make_column_transformer(
        (encoder or OneHotEncoder(handle_unknown="ignore"), ["colour", "grade"]),
        (numbers, ["a", "count", "gaps"]),
        ("passthrough", ["zeros", "b"]),
        sparse_threshold=sparse_threshold,
    )
    return make_pipeline(prepare, final)


_boosting, _classifier = sk.GradientBoostingRegressor, sk.GradientBoostingClassifier

# The model, its features, its outcome, and any arguments of `fit`.
MODELS = {
    "tree": (DecisionTreeRegressor(random_state=0), GAPS, "number"),
    "forest": (seeded(sk.RandomForestRegressor), [*GAPS, "grade"], "number"),
    "forest binary": (seeded(sk.RandomForestClassifier), GAPS, "binary"),
    "forest classes": (seeded(sk.ExtraTreesClassifier, max_depth=6), NUMBERS, "classes"),
    "boosting": (seeded(_boosting, loss="huber"), NUMBERS, "number"),
    "boosting from zero": (seeded(_boosting, init="zero"), NUMBERS, "number"),
    "boosting exponential": (seeded(_classifier, loss="exponential"), NUMBERS, "binary"),
    "boosting classes": (seeded(_classifier), NUMBERS, "classes"),
    "histogram categories": (histogram(), MIXED, "number"),
    "histogram codes": (histogram(loss="poisson", categorical_features=[2]), GAPS, "positive"),
    "histogram classes": (histogram(sk.HistGradientBoostingClassifier), MIXED, "classes"),
    "lightgbm categories": (lightgbm(min_data_per_group=5), MIXED, "number"),
    "lightgbm codes": (
        lightgbm(min_data_per_group=5, cat_smooth=1),
        GAPS,
        "number",
        {"categorical_feature": [2]},
    ),
    "lightgbm binary": (lightgbm(LGBMClassifier, sigmoid=0.7), GAPS, "binary"),
    "lightgbm classes": (lightgbm(LGBMClassifier), MIXED, "classes"),
    "lightgbm one against all": (lightgbm(LGBMClassifier, objective="ova"), GAPS, "classes"),
    "lightgbm poisson": (lightgbm(objective="poisson"), GAPS, "positive"),
    "lightgbm zero missing": (lightgbm(zero_as_missing=True), GAPS, "number"),
    "lightgbm no missing": (lightgbm(use_missing=False), GAPS, "number"),
    "lightgbm dart": (lightgbm(boosting_type="dart", drop_rate=0.5), GAPS, "number"),
    "lightgbm forest": (
        lightgbm(LGBMClassifier, boosting_type="rf", subsample=0.6, subsample_freq=1),
        GAPS,
        "binary",
    ),
    "lightgbm one leaf": (lightgbm(min_child_samples=1000), GAPS, "number"),
    "xgboost categories": (xgboost(max_cat_to_onehot=4), MIXED, "number"),
    "xgboost binary": (xgboost(XGBClassifier), GAPS, "binary"),
    "xgboost classes": (xgboost(XGBClassifier, objective="multi:softmax"), MIXED, "classes"),
    "xgboost vectors": (
        xgboost(XGBClassifier, multi_strategy="multi_output_tree"),
        GAPS,
        "classes",
    ),
    "xgboost tweedie": (xgboost(objective="reg:tweedie"), GAPS, "positive"),
    "xgboost zero missing": (xgboost(missing=0), NUMBERS, "number"),
    "xgboost dart": (xgboost(booster="dart", rate_drop=0.5), GAPS, "number"),
    "xgboost pruned": (
        xgboost(tree_method="exact", gamma=20, enable_categorical=False),
        GAPS,
        "number",
    ),
    "xgboost forest": (xgboost(XGBRFRegressor), GAPS, "number"),
    "catboost": (catboost(nan_mode="Max"), GAPS, "number"),
    "catboost poisson": (catboost(loss_function="Poisson"), GAPS, "positive"),
    "catboost binary": (catboost(CatBoostClassifier, grow_policy="Lossguide"), GAPS, "binary"),
    "catboost classes": (catboost(CatBoostClassifier), GAPS, "classes"),
    "catboost one-hot": (
        catboost(cat_features=["colour", "grade"], one_hot_max_size=9),
        MIXED,
        "number",
    ),
    "pipeline forest": (pipeline(seeded(sk.RandomForestRegressor)), MIXED, "number"),
    "pipeline sparse xgboost": (pipeline(xgboost(), sparse_threshold=1), MIXED, "number"),
    "pipeline histogram": (
        pipeline(histogram(categorical_features=[0]), OrdinalEncoder()),
        MIXED,
        "number",
    ),
    "searched lightgbm": (GridSearchCV(lightgbm(), {"num_leaves": [4, 8]}, cv=2), MIXED, "number"),
}
if "categorical_features" in sk.RandomForestRegressor().get_params():  # from release 1.10
    _forest = seeded(sk.RandomForestRegressor, categorical_features="from_dtype")
    MODELS["forest categories"] = (_forest, MIXED, "number")


@cache
def fitted(name):
    """The model, and rows that it was not fitted to with their outcomes."""
    model, features, outcome, *settings = MODELS[name]
    (x, y), (new_x, new_y) = table(), table(seed=1)
    if name == "catboost one-hot":
        x, new_x = (each.fillna({"colour": "r"}) for each in (x, new_x))
    model.fit(x[features], OUTCOMES[outcome](y), **dict(*settings))
    return model, new_x[features], OUTCOMES[outcome](new_y)


def engine_of(model, data, preference, job=None):
    return paribus.Explainer(model, data, engine=preference)._context.engine(job or Job(1))


@cache
def engines(name):
    return [engine_of(*fitted(name)[:2], preference) for preference in ("tree", "generic")]


def awkward_values(tree, j):
    """The data's values, those on and beside each threshold, zeros, and NaN if it is taken."""
    feature, values = tree.schema[j], tree.data.values[:60, j]
    if feature.is_categorical:
        return values
    nodes = tree.ensemble.nodes
    cuts = nodes["threshold"][np.isin(nodes["column"], np.flatnonzero(tree.columns.owners == j))]
    cuts = np.append(cuts[np.abs(cuts) < 1e30], tree.steps(j))
    if feature.is_integer:
        return np.concatenate([values, np.floor(cuts), [-1, 1000]])
    near = [np.nextafter(cuts.astype(t), t(to)) for t in (np.float32, np.float64) for to in (-9, 9)]
    takes_nan = tree.columns.inputs.allows_missing
    odd = np.repeat([0, 1e-36, -1e-36, np.nan if takes_nan else 0], 1 + len(cuts) // 8)
    return feature.stored(np.concatenate([values, cuts, *near, odd]))
