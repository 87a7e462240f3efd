"""Permutation importance beside scikit-learn's: 5,000 rows, 10 shuffles, the same score."""

from functools import partial

import numpy as np
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import paribus
from benchmarks import workloads

N_REPEATS = 10
MODEL_TARGETS = {"LightGBM": 40, "XGBoost": 8, "forest": 8}
PIPELINE_TARGETS = {"logistic": 5, "MLP": 2, "forest": 5}


def run(bench):
    rows = workloads.numeric_data(5000)
    for name, target in MODEL_TARGETS.items():
        # scikit-learn's workers share out the features, so the model itself needs no threads.
        model = partial(workloads.standard_model, name)
        _compare(bench, f"Importance, {name}", model, rows, "roc_auc", target)
    for name, target in PIPELINE_TARGETS.items():
        model, credit = partial(workloads.standard_pipeline, name), workloads.credit_data()
        _compare(bench, f"Importance, {name} pipeline", model, credit, "roc_auc", target)

    tree = DecisionTreeClassifier(max_depth=10, random_state=0)
    fit = partial(tree.fit, *workloads.numeric_data(20_000, seed=0))
    _compare(bench, "Importance, one tree", fit, rows, "roc_auc", 2)
    fit = partial(LinearRegression().fit, *workloads.numeric_data(20_000, "regression", seed=0))
    numbers = workloads.numeric_data(5000, "regression")
    _compare(bench, "Importance, linear model", fit, numbers, "r2", 2)


def _compare(bench, case, make_model, rows, scoring, target):
    if not bench.wants(case):
        return
    model, (x, y) = make_model(), rows

    def ours():
        explainer = paribus.Explainer(model, x, y, n_jobs=bench.threads)
        return explainer.permutation_importance(scoring=scoring, n_repeats=N_REPEATS).table

    def theirs():
        return permutation_importance(
            model, x, y, scoring=scoring, n_repeats=N_REPEATS, n_jobs=bench.threads, random_state=0
        )

    def check(table, found):
        table = table.set_index("feature").loc[x.columns]
        error = np.hypot(table["std"], found.importances_std) / np.sqrt(N_REPEATS - 1)
        assert (abs(table["importance"] - found.importances_mean) <= 5 * error + 1e-9).all()

    bench.compare(case, ours, {"scikit-learn": theirs}, check=check, target=target)
