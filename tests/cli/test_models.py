"""A model loaded from its file predicts from a CSV what it predicted from the original frame."""

import json
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import statsmodels.formula.api as smf
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from paribus import InputError
from paribus.cli.loading.models import load_model

# Before version 3.4, XGBoost's files lose the last level of a feature with accents.
pytestmark = pytest.mark.filterwarnings("ignore:.*'region' has a level")

CATEGORIES = ["zip", "owner", "region", "class"]
CATBOOST = {"iterations": 10, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


@pytest.fixture(scope="module")
def loans():
    """Levels that a reader would take for numbers, booleans or missing, and not in sorted order."""
    rng = np.random.default_rng(0)
    levels = {"zip": ["010", "007", "7"], "owner": ["yes", "no"], "region": ["Zürich", "NA", "EU"]}
    X = pd.DataFrame({"loan size": rng.normal(size=400), "flag": rng.random(400) < 0.5})
    for name, values in (levels | {"class": [3, 1, 2]}).items():
        X[name] = pd.Categorical(rng.choice(values, 400), values)
    score = X["loan size"] + X["flag"] + sum(X[name].cat.codes - 1 for name in CATEGORIES)
    return X, pd.Series(np.where(score > 0, "good", "bad"), name="risk")


def save_csv(X, y):
    pd.concat([y, X.iloc[:, ::-1]], axis=1).to_csv("data.csv", sep=";", decimal=",")


def predictions(study):
    return study.explainer(None, 1).predict(study.data)


def encoded(estimator, encoder=None):
    categories = make_pipeline(SimpleImputer(strategy="most_frequent"), encoder or OneHotEncoder())
    columns = make_column_transformer((categories, CATEGORIES), remainder=StandardScaler())
    return make_pipeline(columns, estimator)


def passed_through(estimator):
    columns = make_column_transformer((StandardScaler(), [0]), remainder="passthrough")
    return make_pipeline(columns.set_output(transform="pandas"), estimator)


SKLEARN = {
    "logistic": lambda: encoded(LogisticRegression()),
    "forest": lambda: encoded(RandomForestClassifier(5), OrdinalEncoder()),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=5),
    "search": lambda: GridSearchCV(encoded(LogisticRegression()), {}, cv=2),
    "calibrated": lambda: CalibratedClassifierCV(encoded(LogisticRegression()), cv=2),
    "selector": lambda: make_pipeline(
        make_column_transformer((OneHotEncoder(), make_column_selector(dtype_include="category"))),
        LogisticRegression(),
    ),
    "booster in a pipeline": lambda: passed_through(lightgbm.LGBMClassifier(verbose=-1)),
}


@pytest.mark.parametrize("make", SKLEARN.values(), ids=SKLEARN)
def test_skops_file(load, loans, make):
    model = make().fit(*loans)
    skops.io.dump(model, "model.skops")
    load_model(Path("model.skops"), trust_pickle=False)
    save_csv(*loans)
    study = load("model.skops", "data.csv", "risk")
    np.testing.assert_allclose(predictions(study), model.predict_proba(loans[0])[:, 1])
    assert study.y.tolist() == loans[1].tolist()


def fit_native(name, X, y):
    if name.startswith("catboost"):
        categories = [column for column in CATEGORIES if column in getattr(X, "columns", ())]
        model = CatBoostClassifier(cat_features=categories, one_hot_max_size=5, **CATBOOST)
        model.fit(X, y).save_model(name, "json" if name.endswith("json") else "cbm")
    elif name.startswith("lightgbm"):
        model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(X, y)
        model.booster_.save_model(name)
    else:
        model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True)
        model.fit(X, np.unique(y, return_inverse=True)[1]).save_model(name)
    return model


NATIVE = ["xgboost.json", "xgboost.ubj", "lightgbm.txt", "catboost.cbm"]


@pytest.mark.filterwarnings("ignore:The model file does not name its classes")
@pytest.mark.parametrize("name", NATIVE)
def test_native_file_on_data_that_lacks_a_level(load, loans, name):
    X, y = loans
    model = fit_native(name, X, y)
    kept = X["zip"] != "010"
    save_csv(X[kept], y[kept])
    study = load(name, "data.csv", "risk")
    np.testing.assert_allclose(predictions(study), model.predict_proba(X[kept])[:, 1], rtol=1e-6)
    assert study.explainer(None, 1).outputs == ["good"]


@pytest.mark.parametrize("name", [*NATIVE[1:], "catboost.json"])
def test_model_without_names_takes_the_other_columns_or_those_listed(load, loans, name):
    X, y = loans[0][["loan size", "flag"]].astype(float), (loans[1] == "good").astype(int)
    expected = fit_native(name, X.to_numpy(), y).predict_proba(X.to_numpy())[:, 1]
    X.assign(risk=y).to_csv("data.csv")
    np.testing.assert_allclose(predictions(load(name, "data.csv", "risk")), expected, rtol=1e-6)
    save_csv(loans[0], y)
    with pytest.raises(InputError, match=r"takes 2 features.*--features"):
        load(name, "data.csv", "risk")
    study = load(name, "data.csv", "risk", features="loan size, flag")
    np.testing.assert_allclose(predictions(study), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["xgboost.json", "lightgbm.txt"])
def test_unnamed_classes_are_never_read_upside_down(load, loans, name):
    X, y = loans
    expected = fit_native(name, X, y == "bad").predict_proba(X)[:, 1]
    save_csv(X, y)
    with pytest.raises(InputError, match="--classes"):
        load(name, "data.csv", "risk")
    study = load(name, "data.csv", "risk", classes="good,bad")
    assert study.explainer(None, 1).outputs == ["bad"]
    np.testing.assert_allclose(predictions(study), expected, rtol=1e-6)


def test_three_unnamed_classes_are_taken_in_sorted_order(load, loans):
    X, y = loans[0].drop(columns="region"), pd.cut(loans[0]["loan size"], 3, labels=list("cab"))
    fit_native("lightgbm.txt", X, y.astype(str))
    save_csv(X, y.rename("grade"))
    with pytest.warns(UserWarning, match="0 as 'a', 1 as 'b' and 2 as 'c'"):
        assert load("lightgbm.txt", "data.csv", "grade").explainer(None, 1).outputs == list("abc")


def test_a_label_that_is_none_of_the_classes_is_named(load, loans):
    fit_native("catboost.cbm", *loans)
    save_csv(loans[0], loans[1].mask(loans[1].index == 7, "fair"))
    with pytest.raises(InputError, match=r"'fair' in row 7.*'bad' and 'good'"):
        load("catboost.cbm", "data.csv", "risk")


def test_lightgbm_ordered_categories_are_found_by_their_levels(load, loans):
    X, y = loans[0].assign(zip=loans[0]["zip"].cat.as_ordered()), loans[1] == "good"
    expected = fit_native("lightgbm.txt", X, y).predict_proba(X)[:, 1]
    save_csv(X, y)
    np.testing.assert_allclose(predictions(load("lightgbm.txt", "data.csv", "risk")), expected)
    save_csv(X.assign(zip="unheard of"), y)
    with pytest.raises(InputError, match="categorical_feature"):
        load("lightgbm.txt", "data.csv", "risk")


def test_accents_from_an_xgboost_that_records_them_otherwise_are_refused(loans):
    fit_native("xgboost.json", *loans)
    saved = json.loads(Path("xgboost.json").read_bytes())
    saved["version"] = [3, 2, 0] if saved["version"] >= [3, 4] else [3, 4, 0]
    Path("xgboost.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match=rf"not ASCII.*XGBoost 3\.{saved['version'][1]},"):
        load_model(Path("xgboost.json"), trust_pickle=False)


def test_xgboost_stops_at_its_best_round(load, loans):
    X, noise = loans[0], pd.Series(np.random.default_rng(1).normal(size=400), name="y")
    model = xgboost.XGBRegressor(enable_categorical=True, early_stopping_rounds=5)
    model.fit(X[:300], noise[:300], eval_set=[(X[300:], noise[300:])], verbose=False)
    model.save_model("model.json")
    save_csv(X, noise)
    np.testing.assert_allclose(predictions(load("model.json", "data.csv", "y")), model.predict(X))


def test_an_early_stopped_linear_booster_is_read(load, loans):
    X, y = loans[0][["loan size"]], pd.Series(np.random.default_rng(1).normal(size=400), name="y")
    model = xgboost.XGBRegressor(booster="gblinear", early_stopping_rounds=2)
    model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    model.save_model("model.json")
    save_csv(X, y)
    found = predictions(load("model.json", "data.csv", "y"))
    np.testing.assert_allclose(found, model.predict(X), atol=1e-6)


@pytest.mark.parametrize("codes", [[0, 1, 2], [0, 1], [10, 20, 30, 40]])
@pytest.mark.parametrize("listed", [["code"], ["code", "zip"]])
@pytest.mark.parametrize("order", [1, -1])
def test_lightgbm_with_an_integer_category_and_a_category_column(load, loans, codes, listed, order):
    X = loans[0][["loan size", "zip"]].assign(code=np.resize(codes, 400)).iloc[:, ::order]
    y = (X["zip"].cat.codes + 3 * (X["code"] == codes[1])).rename("y")
    model = lightgbm.LGBMRegressor(n_estimators=9, verbose=-1).fit(X, y, categorical_feature=listed)
    model.booster_.save_model("model.txt")
    save_csv(X, y)
    np.testing.assert_allclose(predictions(load("model.txt", "data.csv", "y")), model.predict(X))


@pytest.mark.parametrize("dtype", [bool, str])
def test_catboost_gets_booleans_as_it_was_fitted_on_them(load, loans, dtype):
    X, y = loans[0][["loan size", "flag"]].astype({"flag": dtype}), loans[1]
    model = CatBoostClassifier(cat_features=["flag"], **CATBOOST).fit(X, y)
    model.save_model("model.cbm")
    save_csv(X, y)
    study = load("model.cbm", "data.csv", "risk")
    np.testing.assert_allclose(predictions(study), model.predict_proba(X)[:, 1])


def test_a_model_that_is_not_fitted_is_named():
    joblib.dump(encoded(LogisticRegression()), "model.pkl")
    with pytest.raises(InputError, match=r"model.pkl.*not fitted"):
        load_model(Path("model.pkl"), trust_pickle=True)


def test_catboost_counts_are_predicted_as_counts(load, loans):
    X, y = loans[0][["loan size"]], loans[0]["class"].astype(int)
    model = CatBoostRegressor(loss_function="Poisson", **CATBOOST).fit(X, y)
    model.save_model("model.cbm")
    save_csv(X, y)
    study = load("model.cbm", "data.csv", "class")
    np.testing.assert_allclose(predictions(study), model.predict(X))


def test_statsmodels_formula_takes_only_its_own_columns(load, flats):
    fit = smf.ols("price ~ np.log(area) + C(district)", flats).fit()
    fit.save("model.pkl")
    flats.to_csv("data.csv")
    study = load("model.pkl", "data.csv", "price")
    assert list(study.data) == ["area", "district"]
    np.testing.assert_allclose(predictions(study), fit.fittedvalues)


def as_number(table):
    assert table["day"].dtype.kind == "M"
    return np.column_stack([table["day"].dt.month, table["owner"] == "yes", table["flag"] * 1])


def test_columns_behind_a_function_are_read_as_they_look(load, loans):
    X = loans[0][["owner", "flag"]].assign(day=pd.date_range("2024-01-01", periods=400))
    model = make_pipeline(FunctionTransformer(as_number), LogisticRegression()).fit(X, loans[1])
    joblib.dump(model, "model.joblib")
    save_csv(X, loans[1])
    study = load("model.joblib", "data.csv", "risk")
    np.testing.assert_allclose(predictions(study), model.predict_proba(X)[:, 1])


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


@pytest.mark.parametrize("name", ["model.pkl", "model.joblib", "model.skops", "model.json"])
def test_a_pickle_under_any_name_runs_only_when_trusted(name):
    joblib.dump(LeavesAMark(), name)
    with pytest.raises(InputError, match=r"run any code.*--trust-pickle"):
        load_model(Path(name), trust_pickle=False)
    assert not Path("mark").exists()
    load_model(Path(name), trust_pickle=True)
    assert Path("mark").exists()


def test_a_skops_file_that_names_a_function_needs_trust_too():
    skops.io.dump(make_pipeline(FunctionTransformer(as_number)), "model.skops")
    with pytest.raises(InputError, match=r"as_number.*--trust-pickle"):
        load_model(Path("model.skops"), trust_pickle=False)
    assert load_model(Path("model.skops"), trust_pickle=True)[0].func is as_number


@pytest.mark.parametrize("name", NATIVE)
def test_a_file_cut_short_is_named(loans, name):
    fit_native(name, *loans)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=name):
        load_model(Path(name), trust_pickle=False)
