"""Shapley values beside shap and Woodelf: exact for trees, and to the same error where sampled."""

from functools import partial

import numpy as np
import pandas as pd

import paribus
from benchmarks.workloads import credit_data, numeric_data, standard_model, standard_pipeline

BACKGROUND_ROWS = 100  # shap's default
SAMPLED_ROWS = 5
REFERENCE_SEEDS = 20


def run(bench):
    _trees(bench, "XGBoost", 200, 100, {"shap": _shap_trees, "woodelf": _woodelf})
    # shap's time grows as rows * background, so here it would take over 1,000 times as long.
    _trees(bench, "XGBoost", 5000, 5000, {"woodelf": _woodelf})
    _trees(bench, "LightGBM", 200, 100, {"shap": _shap_trees, "woodelf": _woodelf})
    _trees(bench, "forest", 50, 100, {"shap": _shap_trees})
    data, _ = credit_data(SAMPLED_ROWS + BACKGROUND_ROWS)
    for name in ("logistic", "MLP"):
        _sampled(bench, f"{name} pipeline", partial(standard_pipeline, name), data)
    data, _ = numeric_data(SAMPLED_ROWS + BACKGROUND_ROWS)
    booster = partial(standard_model, "XGBoost", threads=bench.threads)
    _sampled(bench, "XGBoost's probability", booster, data)


def _ours(model, rows, background, threads, seed=0):
    explainer = paribus.Explainer(model, background, n_jobs=threads)
    table = explainer.shapley(rows, random_state=seed).table
    return table["contribution"].to_numpy().reshape(rows.shape)


def _trees(bench, name, n_rows, n_background, peers):
    case = f"Shapley, {name}, {n_rows:,} rows on {n_background:,}"
    if not bench.wants(case):
        return
    model = standard_model(name, "regression", bench.threads)
    data, _ = numeric_data(n_rows + n_background, "regression")
    job = model, data[:n_rows], data[n_rows:]
    bench.compare(
        case,
        partial(_ours, *job, bench.threads),
        {peer: partial(explain, *job) for peer, explain in peers.items()},
        check=_agree,
    )


def _agree(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def _shap_trees(model, rows, background):
    import shap

    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
    return explainer.shap_values(rows, check_additivity=False)


def _woodelf(model, rows, background):
    from woodelf import WoodelfExplainer

    return WoodelfExplainer(model, background).shap_values(rows, verbose=False)


def _sampled(bench, name, fit, data):
    """shap's error falls as the root of its permutations, and it gets enough to equal ours."""
    case = f"Shapley, {name}, {SAMPLED_ROWS} rows on {BACKGROUND_ROWS}, same error"
    if not bench.wants(case):
        return
    job = fit(), data[:SAMPLED_ROWS], data[SAMPLED_ROWS:]
    ours = partial(_ours, *job, bench.threads)
    if not bench.has_peers:
        bench.alone(case, ours)
        return
    runs = [ours(seed) for seed in range(REFERENCE_SEEDS)]
    reference, goal = np.mean(runs, axis=0), np.sqrt(np.var(runs, axis=0, ddof=1).mean())

    def error(values):
        return np.sqrt(np.mean((values - reference) ** 2))

    def check(_, their_values):
        assert error(their_values) < 3 * goal

    singles = [_shap_permutations(*job, 1, seed) for seed in range(REFERENCE_SEEDS)]
    n_permutations = int((error(singles) / goal) ** 2)
    theirs = partial(_shap_permutations, *job, n_permutations)
    bench.compare(case, ours, {f"shap, {n_permutations} permutations": theirs}, check=check)


def _shap_permutations(pipeline, rows, background, n_permutations, seed=0):
    """shap takes numbers only, so categories travel as their codes."""
    import shap

    types = rows.select_dtypes("category").dtypes

    def coded(table):
        return table.assign(**{name: table[name].cat.codes for name in types.index}).to_numpy(float)

    def predict(values):
        table = pd.DataFrame(values, columns=rows.columns)
        for name, dtype in types.items():
            table[name] = pd.Categorical.from_codes(table[name].astype(int), dtype=dtype)
        return pipeline.predict_proba(table)[:, 1]

    explainer = shap.PermutationExplainer(predict, coded(background), seed=seed)
    max_evals = n_permutations * (2 * rows.shape[1] + 1)
    return explainer(coded(rows), max_evals=max_evals, silent=True).values
