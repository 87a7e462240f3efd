"""Adverse reasons for a batch, beside shap's values and a sort."""

from functools import partial

import numpy as np

import paribus
from benchmarks.shapley import BACKGROUND_ROWS, _shap_trees
from benchmarks.workloads import numeric_data, standard_model

N_ROWS, N_REASONS = 10_000, 4


def run(bench):
    for name in ("XGBoost", "LightGBM"):
        case = f"reasons, {name}, {N_ROWS:,} rows on {BACKGROUND_ROWS}"
        if not bench.wants(case):
            continue
        data, _ = numeric_data(N_ROWS + BACKGROUND_ROWS)
        job = standard_model(name, threads=bench.threads), data[:N_ROWS], data[N_ROWS:]
        ours, peers = partial(_ours, *job, bench.threads), {"shap": partial(_shap, *job)}
        bench.compare(case, ours, peers, check=_agree, target=5)


def _ours(model, rows, background, threads):
    return paribus.Explainer(model, background, n_jobs=threads).reasons(rows).table


def _shap(model, rows, background):
    return -np.sort(-_shap_trees(model, rows, background), axis=1)[:, :N_REASONS].clip(max=0)


def _agree(table, theirs):
    ours = np.zeros(theirs.shape)
    ours[table["row"], table["rank"] - 1] = table["contribution"]
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
