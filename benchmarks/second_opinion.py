"""What the second opinion costs: the first verdict or interval on 5,000 rows, and one more."""

from functools import partial

import paribus
from benchmarks.workloads import credit_data, numeric_data, standard_model, standard_pipeline


def run(bench):
    for name in ("LightGBM", "forest"):
        if bench.wants(case := f"{name}, 5,000 rows"):
            job = standard_model(name, "regression"), *numeric_data(5000, "regression")
            _time(bench, case, *job)
            bench.alone(f"{case}: the first interval", partial(_first, "predict_interval", *job))
    if bench.wants(case := "logistic pipeline, 5,000 rows"):
        _time(bench, case, standard_pipeline("logistic"), *credit_data())


def _time(bench, case, model, x, y):
    bench.alone(f"{case}: the first verdict", partial(_first, "local_fidelity", model, x, y))
    warm = paribus.Explainer(model, x, y, n_jobs=1)
    bench.alone(f"{case}: one more row", lambda: warm.local_fidelity(x[1:2]).table)


def _first(method, model, x, y):
    return getattr(paribus.Explainer(model, x, y, n_jobs=1), method)(x[:1]).table
