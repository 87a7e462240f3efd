"""Monitoring: its speed beside Evidently's drift report, and its expected AUC beside NannyML's."""

import os
import warnings
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import paribus
from benchmarks.workloads import credit_data, numeric_data

N_ROWS = 100_000
N_RUNS, N_BATCHES, BATCH_ROWS = 4, 8, 3000


def run(bench):
    os.environ |= {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1"}  # the peers report home
    _speed(bench, "shifts, effects and weak spots", "table")
    _speed(bench, "the same and the expected scores", "expected")
    if bench.has_peers:
        for table in ("normal", "credit"):
            for model in ("LightGBM", "logistic"):
                _accuracy(bench, table, model)


def _booster(threads):
    import lightgbm

    return lightgbm.LGBMClassifier(verbose=-1, random_state=0, n_jobs=threads)


def _speed(bench, what, part):
    """Evidently finds only the shifts."""
    case = f"monitor, {N_ROWS:,} rows against as many: {what}"
    if not bench.wants(case):
        return
    model = _booster(bench.threads).fit(*numeric_data(20_000, seed=0))
    (data, y), (new, _) = numeric_data(N_ROWS), numeric_data(N_ROWS, seed=2)
    new["f3"] += 0.5

    def ours():
        result = paribus.Explainer(model, data, y, n_jobs=bench.threads).monitor(new)
        assert len(getattr(result, part))
        return result.table

    def check(table, drifted):
        assert set(table.feature[table.is_shifted]) - {"prediction"} == {"f3"}
        assert drifted - {"prediction"} == {"f3"}

    bench.compare(case, ours, {"Evidently": partial(_evidently, model, data, new)}, check=check)


def _evidently(model, data, new):
    from evidently import Report
    from evidently.presets import DataDriftPreset

    data, new = (rows.assign(prediction=model.predict_proba(rows)[:, 1]) for rows in (data, new))
    metrics = Report([DataDriftPreset()]).run(new, data).dict()["metrics"]
    return {
        metric["config"]["column"]
        for metric in metrics
        if "column" in metric["config"] and metric["value"] > metric["config"]["threshold"]
    }


def _accuracy(bench, table, name):
    """Each batch favours rows by one feature, so the outcome follows the features as before."""
    case = f"expected AUC, {name}, {table} table"
    if not bench.wants(case):
        return
    errors = np.concatenate([_errors(table, name, seed, bench.threads) for seed in range(N_RUNS)])
    ours, theirs = abs(errors).mean(axis=0)
    verdict = "met" if ours <= theirs else "MISSED"
    print(f"| {case} | NannyML | off by {theirs:.4f} | off by {ours:.4f} | {verdict} |", flush=True)


def _errors(table, name, seed, threads):
    """`(batches, 2)`: ours and theirs."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rng = np.random.default_rng(seed)
    x, y = numeric_data(25_000, seed=seed) if table == "normal" else credit_data(25_000)
    x = x.select_dtypes("number")
    fitted, held_out, later = np.split(rng.permutation(len(x)), [6000, 12_000])
    linear = make_pipeline(StandardScaler(), LogisticRegression())
    model = (_booster(threads) if name == "LightGBM" else linear).fit(x.iloc[fitted], y[fitted])
    explainer, risks = (
        paribus.Explainer(model, x.iloc[held_out], y[held_out]),
        model.predict_proba(x),
    )
    cbpe = _cbpe(risks[held_out, 1], y[held_out])
    errors = []
    for column in x.columns[:N_BATCHES]:
        ranks = x[column].iloc[later].rank(pct=True).to_numpy()
        chances = expit(rng.choice([-8, 8]) * (ranks - 0.5)) ** 2
        rows = rng.choice(later, BATCH_ROWS, replace=False, p=chances / chances.sum())
        ours = explainer.monitor(x.iloc[rows]).expected.set_index("scoring").score["roc_auc"]
        errors.append(
            np.array([ours, cbpe(risks[rows, 1])]) - roc_auc_score(y[rows], risks[rows, 1])
        )
    return np.array(errors)


def _cbpe(risks, y):
    """NannyML's estimate of the AUC, as a function of a batch's predictions."""
    import nannyml
    import pandas as pd

    def frame(predictions):
        return pd.DataFrame({"risk": predictions, "decision": 1 * (predictions > 0.5)})

    estimator = nannyml.CBPE(
        y_pred_proba="risk",
        y_pred="decision",
        y_true="y",
        metrics=["roc_auc"],
        problem_type="classification_binary",
        chunk_size=BATCH_ROWS,
    )

    def estimate(predictions):
        with warnings.catch_warnings(action="ignore"):
            result = estimator.estimate(frame(predictions)).filter(period="analysis")
        return result.to_df()["roc_auc", "value"].item()

    with warnings.catch_warnings(action="ignore"):
        estimator.fit(frame(risks).assign(y=y))
    return estimate
