"""The Gower search and the verdicts, beside scikit-learn's brute search on the same distance."""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

import paribus
from benchmarks.workloads import numeric_data

N_ROWS = 100_000


def run(bench):
    _search(bench)
    for metric in ("euclidean", "manhattan", "chebyshev", "cosine"):
        _library_metric(bench, metric)
    x, y = numeric_data(N_ROWS, "regression", n_features=20)
    _verdicts(bench, "verdicts, 100,000 rows, LightGBM", x, y, _boosted)
    # The hardest case: no feature matters more than another, and all three neighborhoods exist.
    flawed = _total(x) + 0.3 * (x["f5"] > 1) + 0.2 * x["f7"] * x["f8"]
    flawed += np.random.default_rng(0).normal(size=N_ROWS)
    _verdicts(bench, "verdicts, 100,000 rows, 20 equal features", x, flawed, lambda _: _total)


def _total(rows):
    return rows.to_numpy().sum(axis=1)


def _boosted(threads):
    import lightgbm

    model = lightgbm.LGBMRegressor(n_estimators=100, verbose=-1, n_jobs=threads, random_state=0)
    return model.fit(*numeric_data(20_000, "regression", n_features=20, seed=0))


def _brute(points, count, threads):
    return NearestNeighbors(
        n_neighbors=count, algorithm="brute", metric="manhattan", n_jobs=threads
    ).fit(points)


def _search(bench):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(N_ROWS + 1000, 14))).add_prefix("number")
    for n_levels in range(3, 9):
        table[f"category{n_levels}"] = pd.Categorical(rng.integers(n_levels, size=len(table)))
    data, rows = table[:N_ROWS], table[N_ROWS:]
    numbers = table.select_dtypes("number")
    ranges = numbers[:N_ROWS].max() - numbers[:N_ROWS].min()
    # Two one-hot columns differ for each mismatch, so each counts half.
    levels = pd.get_dummies(table.select_dtypes("category")) / 2
    points = np.ascontiguousarray(np.hstack([numbers / ranges, levels]) / table.shape[1])

    def ours():
        explainer = paribus.Explainer(lambda r: r["number0"], data, n_jobs=bench.threads)
        return explainer.neighbors(rows, 50, metric="gower").table

    def check(found, theirs):
        np.testing.assert_allclose(found["distance"], theirs[0].ravel())
        np.testing.assert_array_equal(found["neighbor"], theirs[1].ravel())

    def theirs():
        return _brute(points[:N_ROWS], 50, bench.threads).kneighbors(points[N_ROWS:])

    case = "Gower search, 100,000 rows, 20 mixed columns, 1,000 queries"
    bench.compare(case, ours, {"scikit-learn": theirs}, check=check, target=15)


def _library_metric(bench, metric):
    x, _ = numeric_data(N_ROWS + 1000, n_features=20)
    data, rows = x[:N_ROWS], x[N_ROWS:]

    def ours():
        explainer = paribus.Explainer(_total, data, n_jobs=bench.threads)
        return explainer.neighbors(rows, 50, metric=metric).table

    def theirs():
        points = ((x - data.mean()) / data.std(ddof=0)).to_numpy()
        search = NearestNeighbors(
            n_neighbors=50, algorithm="brute", metric=metric, n_jobs=bench.threads
        )
        return search.fit(points[:N_ROWS]).kneighbors(points[N_ROWS:], return_distance=False)

    def check(found, theirs):
        np.testing.assert_array_equal(found["neighbor"], theirs.ravel())

    case = f"{metric.title()} search, 100,000 rows, 20 columns, 1,000 queries"
    bench.compare(case, ours, {"scikit-learn": theirs}, check=check)


def _typical_differences(x):
    """Gini's mean difference of each column, winsorized by 1%: the weighted distance's unit."""
    n, ordered = len(x), np.sort(x, axis=0)
    kept = np.clip(ordered, ordered[n // 100], ordered[-1 - n // 100])
    return 2 * (2 * np.arange(n) - n + 1) @ kept / n**2


def _verdicts(bench, case, x, y, make_model):
    if not bench.wants(case):
        return
    model = make_model(bench.threads)
    warm = paribus.Explainer(model, x, y, n_jobs=bench.threads)
    weights = np.array(list(warm.neighbors(x[:1]).feature_weights.values()))
    stretches = weights / _typical_differences(x)
    points, residuals = np.ascontiguousarray(x * stretches), np.asarray(y - warm.predict(x))

    def theirs():
        """The mean residual of each row's 320 neighbors, in chunks that fit in memory."""
        search = _brute(points, 321, bench.threads)
        chunks = (search.kneighbors(c, return_distance=False) for c in np.array_split(points, 10))
        return np.concatenate([residuals[near[:, 1:]].mean(axis=1) for near in chunks])

    def check(found, biases):
        fits = found["verdict"] == "fits"  # these report the model's own neighborhood
        assert fits.sum() > 1000
        np.testing.assert_allclose(found["bias"][fits], biases[fits], atol=1e-6)

    def ours():
        return paribus.Explainer(model, x, y, n_jobs=bench.threads).local_fidelity().table

    warm.local_fidelity(x[:1])
    peers = {"scikit-learn's search alone": theirs}
    bench.compare(case, ours, peers, check=check, target=5, is_warm=True)
    bench.alone(f"{case}: one more row", lambda: warm.local_fidelity(x[1:2]).table)
