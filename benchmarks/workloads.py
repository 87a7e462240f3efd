"""The standard models and pipelines. Fitted models are cached in `build/benchmarks`."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from paribus import datasets

MODELS = ("LightGBM", "XGBoost", "forest")
PIPELINES = ("logistic", "MLP", "forest")

_folder = Path(__file__).parents[1] / "build" / "benchmarks"
_memory = joblib.Memory(_folder / f"{sklearn.__version__}-{pd.__version__}", verbose=0)


def numeric_data(n_rows, task="classification", n_features=30, seed=1):
    """Normal features, with effects that fade along the columns, curves and two interactions."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, n_features))
    signal = x @ (1 / np.arange(1, n_features + 1)) + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3]
    signal += (x[:, 4] > 0) * x[:, 5] + 0.5 * (x[:, 6] ** 2 - 1) + rng.normal(size=n_rows)
    y = (signal > 0).astype(int) if task == "classification" else signal
    return pd.DataFrame(x, columns=[f"f{j}" for j in range(n_features)]), y


def standard_model(name, task="classification", threads=1):
    """One of `MODELS`, fitted to 20,000 rows of 30 features. Explain it on `numeric_data`."""
    return _fitted_model(name, task).set_params(n_jobs=threads)


def credit_data(n_rows=5000):
    """Rows of the credit-card table that the standard pipelines were not fitted to."""
    return _credit(slice(5000, 5000 + n_rows))


@_memory.cache
def standard_pipeline(name):
    """One of `PIPELINES`: one-hot and scaling, then the model, fitted to 5,000 rows."""
    x, y = _credit(slice(5000))
    numbers = x.select_dtypes("number").columns.tolist()
    prepare = make_column_transformer(
        (StandardScaler(), numbers),
        (OneHotEncoder(handle_unknown="ignore"), x.columns.drop(numbers).tolist()),
    )
    final = {
        "logistic": LogisticRegression(max_iter=1000),
        "MLP": MLPClassifier((100,), early_stopping=True, random_state=0),
        "forest": RandomForestClassifier(300, random_state=0),
    }[name]
    return make_pipeline(prepare, final).fit(x, y)


@_memory.cache
def _fitted_model(name, task):
    import lightgbm
    import xgboost

    regressor, classifier, settings = {
        "LightGBM": (
            lightgbm.LGBMRegressor,
            lightgbm.LGBMClassifier,
            {"n_estimators": 300, "num_leaves": 63, "verbose": -1},
        ),
        "XGBoost": (
            xgboost.XGBRegressor,
            xgboost.XGBClassifier,
            {"n_estimators": 300, "max_depth": 6},
        ),
        "forest": (RandomForestRegressor, RandomForestClassifier, {"n_estimators": 100}),
    }[name]
    kind = classifier if task == "classification" else regressor
    return kind(**settings, random_state=0).fit(*numeric_data(20_000, task, seed=0))


def _credit(rows):
    table = datasets.credit_default().sample(frac=1, random_state=0).iloc[rows]
    table = table.reset_index(drop=True)
    return table.drop(columns="default"), (table["default"] == "yes").to_numpy(dtype=int)
