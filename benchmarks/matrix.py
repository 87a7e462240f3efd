"""Every method, table, chart and command, in each library, on shapes that nothing is tuned to.

Cases are named `shape: method`. Times are from a new explainer, with compiled code loaded.
"""

import cProfile
import io
import pstats
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import polars
from sklearn import inspection
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR

import paribus
from benchmarks.harness import timed
from benchmarks.workloads import numeric_data

TWO, FOUR = slice(2), slice(4)
RESOLUTION = 20
REPEATS = 3
FAST_ENOUGH = 0.05  # seconds, whatever a peer takes


def _levels(n_rows):
    x, y = numeric_data(n_rows, n_features=8)
    return x.assign(
        shop=[f"shop {i}" for i in np.random.default_rng(0).integers(5000, size=n_rows)]
    ), y


def _classes(n_rows):
    x, y = numeric_data(n_rows, "regression", 12)
    return x, np.digitize(y, np.quantile(y, np.arange(1, 10) / 10))


def _regression(n_features):
    return partial(numeric_data, task="regression", n_features=n_features)


_ONE_HOT = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), [8]), remainder="passthrough"
)
_SMALL_BOOSTER = {"n_estimators": 40, "num_leaves": 15, "verbose": -1}

# For each shape: its data, its model, and how many rows to fit it to and to explain it on.
SHAPES = {
    "200 rows": (_regression(8), Ridge(), 200, 200),
    "1,000,000 rows": (
        _regression(12),
        lightgbm.LGBMRegressor(**_SMALL_BOOSTER),
        20_000,
        1_000_000,
    ),
    "500 features": (
        _regression(500),
        MLPRegressor(hidden_layer_sizes=(16,), max_iter=20, random_state=0),
        2000,
        2000,
    ),
    "5,000 levels": (_levels, make_pipeline(_ONE_HOT, LogisticRegression()), 20_000, 20_000),
    "10 classes": (_classes, lightgbm.LGBMClassifier(**_SMALL_BOOSTER), 5000, 5000),
    "slow black box": (_regression(8), SVR(), 2000, 500),
}


def _advise(e, x):
    return e.advise(x[:1], e.features[FOUR], at_least=float(e.predict(x[:1])[0]) + 0.1)


def _dependence(kind):
    return lambda e, x: getattr(e, f"{kind}_dependence")(
        e.features[TWO], grid_resolution=RESOLUTION
    )


METHODS = {
    "neighbors": lambda e, x: e.neighbors(x[:100], metric="gower"),
    "local_fidelity": lambda e, x: e.local_fidelity(x[:1]),
    "local_stability": lambda e, x: e.local_stability(x[:1], e.features[FOUR]),
    "what_if": lambda e, x: e.what_if(x[:1]),
    "what_if_2d": lambda e, x: e.what_if_2d(x[:1], e.features[TWO]),
    **{f"{kind}_dependence": _dependence(kind) for kind in ("partial", "accumulated", "local")},
    "interactions": lambda e, x: e.interactions(e.features[FOUR], max_rows=100),
    "permutation_importance": lambda e, x: e.permutation_importance(n_repeats=REPEATS),
    "break_down": lambda e, x: e.break_down(x[:1]),
    "shapley": lambda e, x: e.shapley(x[:1], background=x[:100]),
    "advise": _advise,
    "weak_spots": lambda e, x: e.weak_spots(),
    "performance": lambda e, x: e.performance(),
}


def peers(bench, model, x, y):
    """The fastest other tool for each method that has one, on the same work."""
    import shap

    is_classifier = hasattr(model, "predict_proba")
    predict = (
        (lambda m, rows: m.predict_proba(rows)[:, 1])
        if is_classifier
        else (lambda m, rows: m.predict(rows))
    )
    dx = bench.dalex(model, x, y, predict_function=predict)
    scoring = ("roc_auc_ovr" if len(model.classes_) > 2 else "roc_auc") if is_classifier else "r2"
    two = x.columns[TWO].tolist()
    profile = partial(
        dx.model_profile, variables=two, N=None, grid_points=RESOLUTION, verbose=False
    )
    found = {
        "what_if": lambda: dx.predict_profile(
            x[:1], variable_splits_type="quantiles", verbose=False
        ),
        "partial_dependence": lambda: [
            inspection.partial_dependence(
                model, x, [name], grid_resolution=RESOLUTION, method="brute"
            )
            for name in two
        ],
        "accumulated_dependence": lambda: profile("accumulated"),
        "local_dependence": lambda: profile("conditional"),
        "permutation_importance": lambda: inspection.permutation_importance(
            model, x, y, scoring=scoring, n_repeats=REPEATS
        ),
        "break_down": lambda: dx.predict_parts(x[:1], type="break_down"),
    }
    if "shop" in x:
        return found
    found["neighbors"] = lambda: _nearest(x.to_numpy())
    if isinstance(model, lightgbm.LGBMRegressor):
        found["shapley"] = lambda: shap.TreeExplainer(model, x[:100]).shap_values(x[:1])
    if len(x) > 100_000:  # dalex holds every changed row at once, which is tens of gigabytes here
        del found["accumulated_dependence"], found["local_dependence"]
    return found


def _nearest(values):
    scaled = values / np.ptp(values, axis=0)
    return (
        NearestNeighbors(n_neighbors=20, metric="manhattan", algorithm="brute")
        .fit(scaled)
        .kneighbors(scaled[:100])
    )


def run(bench):
    warnings.simplefilter("ignore")
    if bench.has_peers:
        print("| Case | pandas | Polars | NumPy | In model | Table | Chart | Peer | Ratio | 2× |")
    for shape, (make, model, n_fitted, n_rows) in SHAPES.items():
        names = [name for name in [*METHODS, "commands"] if bench.wants(f"{shape}: {name}")]
        if not names:
            continue
        x, y = make(n_fitted + n_rows)
        model.fit(x[:n_fitted], y[:n_fitted])
        x, y = x[n_fitted:].reset_index(drop=True), y[n_fitted:]
        theirs = peers(bench, model, x, y) if bench.has_peers else {}
        for name in names:
            if name == "commands":
                commands(bench, shape, model, x, y)
            else:
                measure(bench, f"{shape}: {name}", METHODS[name], model, x, y, theirs.get(name))


def measure(bench, case, method, model, x, y, peer):
    # Advice is for one class.
    options = {"target_class": 1} if method is _advise and hasattr(model, "classes_") else {}

    def ours(data):
        return method(paribus.Explainer(model, data, y, **options), data)

    if not bench.has_peers:
        bench.alone(case, lambda: ours(x).table)
        return
    ours(x)  # loads the compiled code
    times = [
        timed(partial(ours, data), enough=1)[0] for data in (x, polars.from_pandas(x), x.to_numpy())
    ]
    in_model, result = _share_in_model(partial(ours, x))
    table, _ = timed(lambda: result.table, enough=0)
    chart, _ = timed(lambda: result.plot().save(io.BytesIO(), "png"), enough=0)
    cells = [
        *(f"{seconds:.3g}" for seconds in times),
        f"{in_model:.0%}",
        f"{table:.2g}",
        f"{chart:.2g}",
    ]
    if peer:
        seconds, _ = timed(peer, enough=1)
        ratio = seconds / (times[0] + table)
        # Twice the peer's speed is out of reach if the model alone takes half the peer's time.
        short = "bound by predict" if in_model * times[0] > seconds / 2 else "MISSED"
        if times[0] + table < FAST_ENOUGH:
            short = "fast enough"
        cells += [f"{seconds:.3g}", f"{ratio:.1f}×", "met" if ratio >= 2 else short]
    print(f"| {case} | {' | '.join(cells)} |", flush=True)


def _share_in_model(work):
    """By the profiler, since a wrapper around the model would change the choice of engine."""
    with cProfile.Profile() as profile:
        result = work()
    stats, ours = pstats.Stats(profile), str(Path(paribus.__file__).parent)
    spent = [
        cumulative
        for (file, _, name), (*_, cumulative, _) in stats.stats.items()
        if name in ("predict", "predict_proba") and not file.startswith(ours)
    ]
    return max(spent, default=0) / stats.total_tt, result


def commands(bench, shape, model, x, y):
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(model, Path(folder, "model.joblib"))
        polars.from_pandas(x.assign(y=y)).write_csv(Path(folder, "data.csv"))
        x[:100].to_csv(Path(folder, "new.csv"), index=False)
        for command in ("report --row 0", "report", "check --rows new.csv -o verdicts.csv"):
            arguments = f"{command} model.joblib data.csv --target y --trust-pickle".split()
            call = partial(
                subprocess.run,
                [sys.executable, "-m", "paribus", *arguments],
                cwd=folder,
                check=True,
                capture_output=True,
            )
            bench.show(f"{shape}: paribus {command}", timed(call, enough=0)[0])
