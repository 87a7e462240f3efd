"""Wrapped LightGBM models of 300 trees, on 5,000 rows of the credit-card table.

Each is timed against scikit-learn's importance, a batched `predict`, our own generic engine, and
an allowance: 1.5 times our time for its bare members, plus what its own functions and steps take.
"""

from copy import copy
from functools import cache, partial

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import paribus
from benchmarks.harness import timed
from paribus.models.structure import read_structure

N_ROWS, N_PROFILES, N_REPEATS = 5000, 500, 10
AMOUNT = "bill_sep"
JOBS = {
    "Importance": lambda ex, x: ex.permutation_importance(n_repeats=N_REPEATS),
    "What-if": lambda ex, x: ex.what_if(x[:N_PROFILES]),
    "Dependence": lambda ex, x: ex.partial_dependence(x.columns[:6].tolist()),
}


def with_ratio(rows):
    return rows.assign(ratio=rows["bill_aug"] / (1 + rows["age"]))


def makers():
    import lightgbm

    settings = {"n_estimators": 300, "verbose": -1, "n_jobs": 1, "random_state": 0}
    classifier = partial(lightgbm.LGBMClassifier, **settings)
    regressor = partial(lightgbm.LGBMRegressor, **settings)
    two = lambda kind: [("wide", kind()), ("narrow", kind(num_leaves=15))]  # noqa: E731
    texts = lambda rows: rows.select_dtypes("category").columns  # noqa: E731
    encode = make_column_transformer((OneHotEncoder(), texts), remainder="passthrough")
    step = FunctionTransformer(with_ratio)
    return {
        "calibrated": CalibratedClassifierCV(classifier(), cv=3),
        "calibrated, isotonic": CalibratedClassifierCV(
            classifier(), method="isotonic", cv=3, ensemble=False
        ),
        "log target": TransformedTargetRegressor(regressor(), func=np.log, inverse_func=np.exp),
        "stacked": StackingClassifier(two(classifier), LogisticRegression(), cv=3),
        "voting": VotingRegressor(two(regressor)),
        "custom step": make_pipeline(step, classifier()),
        "custom step, regression": make_pipeline(step, regressor()),
        "custom step and encoder": make_pipeline(step, encode, classifier()),
    }


@cache
def workload(name):
    model = makers()[name]
    table = paribus.datasets.credit_default().sample(2 * N_ROWS, random_state=0)
    x, y = table.drop(columns="default"), (table["default"] == "yes").to_numpy(int)
    x = x.astype(dict.fromkeys(x.columns.drop(x.select_dtypes("number").columns), "category"))
    if not hasattr(model, "predict_proba"):
        y = 1000.0 + x.pop(AMOUNT).clip(lower=0).to_numpy()
    return model.fit(x[:N_ROWS], y[:N_ROWS]), x[N_ROWS:].reset_index(drop=True), y[N_ROWS:]


def run(bench):
    for name in makers():
        for job in JOBS:
            if bench.wants(case := f"{job}, {name}"):
                _compare(bench, case, job, *workload(name))


def _compare(bench, case, job, model, x, y):
    def ours(model=model, x=x, y=y, engine="auto"):
        return JOBS[job](paribus.Explainer(model, x, y, engine=engine), x).table

    if job == "Importance":
        scoring = "roc_auc" if hasattr(model, "predict_proba") else "r2"
        peer = partial(permutation_importance, model, x, y, scoring=scoring, n_repeats=N_REPEATS)

        def by_score():
            explainer = paribus.Explainer(model, x, y)
            return explainer.permutation_importance(scoring=scoring, n_repeats=N_REPEATS).table

        check = partial(_check_importance, x.columns)
        bench.compare(case, by_score, {"scikit-learn": peer}, check=check, target=20)
    elif job == "What-if":
        peer = partial(_batched, model, x, ours())
        check = lambda table, found: assert_allclose(table["prediction"], found)  # noqa: E731
        bench.compare(case, ours, {"a batched predict": peer}, check=check, target=30)
    generic = {"the generic engine": partial(ours, engine="generic")}
    bench.compare(case, ours, generic, check=_check_same, target=0.91)
    if bench.has_peers:
        n_copies = {
            "Importance": x.size * N_REPEATS,
            "What-if": len(ours()),
            "Dependence": len(ours()) * len(x),
        }[job]
        _show_allowance(case, ours, model, x, y, n_copies)


def _show_allowance(case, ours, model, x, y, n_copies):
    whole = read_structure(model)
    prepared = whole.prepare(x)
    if whole.kind == "target":
        y = whole.estimator.transformer_.transform(y[:, None])[:, 0]
    members = [part.estimator for part in whole.singles()]
    bare = sum(timed(partial(ours, member, pd.DataFrame(prepared), y))[0] for member in members)
    own, seconds = _own_seconds(whole, x) * n_copies, timed(ours)[0]
    allowed = 1.5 * bare + own
    print(
        f"| {case} | 1.5 × {bare:.3g} s bare + {own:.3g} s own | {allowed:.3g} s | {seconds:.3g} s "
        f"| {allowed / seconds:.1f}× | 1× {'met' if seconds <= allowed else 'MISSED'} | |",
        flush=True,
    )


def _own_seconds(whole, x, times=8):
    """For one row, in the steps and in the wrapper around members that answer at once."""
    rows = x.iloc[np.tile(np.arange(len(x)), times)].reset_index(drop=True)
    work = partial(whole.prepare, rows)
    if whole.members:
        wrapper = whole.with_members([_instant(member.fitted, rows) for member in whole.members])
        work = partial(_predict, wrapper, rows)
    return timed(work)[0] / len(rows)


def _instant(fitted, rows):
    twin = copy(fitted)
    for name in ("predict", "predict_proba", "decision_function"):
        if hasattr(fitted, name):

            def method(_, answer=getattr(fitted, name)(rows)):  # noqa: B008
                return answer

            method.__name__ = name
            setattr(twin, name, method)
    return twin


def _predict(model, rows):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows)[:, 1]
    return model.predict(rows)


def _batched(model, x, table):
    """One call for each feature, on the rows and values of our own table."""
    found = np.empty(len(table))
    for name, lines in table.groupby("feature", sort=False).indices.items():
        rows = x.iloc[table["row"].to_numpy()[lines]].reset_index(drop=True)
        is_category = x[name].dtype == "category"
        values = table["level" if is_category else "value"].to_numpy()[lines]
        rows[name] = pd.Series(values).astype(x[name].dtype if is_category else float)
        found[lines] = _predict(model, rows)
    return found


def _check_importance(names, table, found):
    table = table.set_index("feature").loc[names]
    error = np.hypot(table["std"], found.importances_std) / np.sqrt(N_REPEATS - 1)
    assert (abs(table["importance"] - found.importances_mean) <= 6 * error + 1e-9).all()


def _check_same(ours, theirs):
    assert_allclose(*(t.select_dtypes("number") for t in (ours, theirs)), rtol=1e-6, atol=1e-8)
