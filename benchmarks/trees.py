"""The tree engine on the standard models. Permutation importance is in `importance.py`."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.inspection import partial_dependence

import paribus
from benchmarks.harness import timed
from benchmarks.workloads import MODELS, numeric_data, standard_model

RESOLUTION = 101
ENDS = (0.05, 0.95)  # the quantiles between which partial dependence is taken


def run(bench):
    for name in MODELS:
        what_if(bench, name)
    dependence(bench, "regression", target=200)
    dependence(bench, "classification", target=15)
    for name in MODELS:
        for task in ("regression", "classification"):
            against_generic(bench, name, task)
        two_threads(bench, name)
        small_jobs(bench, name)


def response(model, rows):
    return model.predict_proba(rows)[:, 1] if hasattr(model, "classes_") else model.predict(rows)


def assert_same_tables(ours, theirs):
    ours, theirs = (getattr(each, "table", each) for each in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4, atol=1e-5)


def what_if(bench, name):
    case = f"What-if, 1,000 rows, {name}"
    if not bench.wants(case):
        return
    model, (x, y) = standard_model(name, threads=bench.threads), numeric_data(5000)
    rows, grids = x[:1000], x.quantile(np.linspace(0, 1, RESOLUTION))

    def batched():
        profiles = {}
        for j, feature in enumerate(x):
            copies = np.repeat(rows.to_numpy(), RESOLUTION, axis=0)
            copies[:, j] = np.tile(grids[feature], len(rows))
            profiles[feature] = response(model, pd.DataFrame(copies, columns=x.columns, copy=False))
        return profiles

    def check(ours, profiles):
        for feature, part in ours.groupby("feature"):
            is_on_grid = np.isin(part.value.round(10), grids[feature].round(10))
            assert_allclose(part.prediction[is_on_grid], profiles[feature], atol=1e-5)

    bench.compare(
        case,
        lambda: paribus.Explainer(model, x, y, n_jobs=bench.threads).what_if(rows).table,
        {"batched predict": batched},
        check=check,
        target=40 if name == "LightGBM" else 15,
    )


def dependence(bench, task, target):
    case = f"Partial dependence, 20,000 rows, XGBoost {task}"
    if not any(bench.wants(f"{case}, {peer}") for peer in ("brute", "woodelf")):
        return
    model, (x, y) = standard_model("XGBoost", task, bench.threads), numeric_data(20_000, task)
    points = {feature: np.linspace(*x[feature].quantile(ENDS), RESOLUTION) for feature in x}
    if bench.has_peers:
        from woodelf.pdp import build_points_for_pdp, woodelf_pdp

        points = build_points_for_pdp(model, x, RESOLUTION, ENDS)  # woodelf takes no other grid
    grids = {feature: np.asarray(points[feature], float) for feature in x}

    def ours():
        explainer = paribus.Explainer(model, x, y, n_jobs=bench.threads)
        return explainer.partial_dependence(grid=grids).table

    def brute():
        options = {"method": "brute", "custom_values": grids}
        return {f: partial_dependence(model, x, [f], **options)["average"][0] for f in x}

    def woodelf():
        return woodelf_pdp(model, x, k=RESOLUTION, centered=False, verbose=False)[0]

    def check(table, curves):
        for feature, part in table.groupby("feature"):
            assert_allclose(part.prediction, curves[feature], atol=1e-4)

    bench.compare(f"{case}, brute", ours, {"scikit-learn": brute}, check=check, target=target)
    if task == "regression" and bench.has_peers:
        bench.compare(f"{case}, woodelf", ours, {"woodelf": woodelf}, check=check, target=5)


def against_generic(bench, name, task):
    x, y = numeric_data(5000, task)
    works = {
        "Break-down, 1 row": lambda explainer: explainer.break_down(x[:1]),
        "Local stability, 20 rows": lambda explainer: explainer.local_stability(x[:20]),
        "Interactions, 100 rows": lambda explainer: explainer.interactions(max_rows=100),
    }
    for label, work in works.items():
        case = f"{label}, {name} {task}"
        if not bench.wants(case):
            continue
        model = standard_model(name, task, bench.threads)

        def table(engine, model=model, work=work):
            return work(paribus.Explainer(model, x, y, engine=engine, n_jobs=bench.threads)).table

        peers = {"generic engine": lambda table=table: table("generic")}
        bench.compare(case, lambda t=table: t("auto"), peers, check=assert_same_numbers, target=5)
        if label.startswith("Break-down") and bench.has_peers:
            peer = bench.dalex(model, x, y)
            peers = {"dalex": lambda peer=peer: peer.predict_parts(x[:1], type="break_down").result}
            check = partial(assert_same_steps, model, x)
            bench.compare(case, lambda t=table: t("auto"), peers, check=check, target=5)


def assert_same_numbers(ours, theirs):
    """Lines whose numbers are equal but for rounding may come in either order."""
    keys = [column for column in ours if column == "row" or column.startswith("feature")]
    ours, theirs = (table.set_index(keys).sort_index() for table in (ours, theirs))
    compared = ours.columns.intersection(["contribution", "spread", "non_additivity", "strength"])
    assert_allclose(ours[compared], theirs[compared], atol=1e-3)


def assert_same_steps(model, x, ours, result):
    """dalex orders the steps in its own way, so they are compared in that order."""
    order = result.variable_name[1:-1].tolist()
    again = paribus.Explainer(model, x).break_down(x[:1], order=order).table
    assert_allclose(again.cumulative, result.cumulative[1:-1], atol=1e-4)
    assert_allclose(ours.cumulative.iloc[-1], result.cumulative.iloc[-1], atol=1e-4)


def two_threads(bench, name):
    x, y = numeric_data(50_000)
    works = {
        "partial dependence, 10,000 rows": (10_000, lambda e: e.partial_dependence().table),
        "importance, 50,000 rows": (50_000, lambda e: e.permutation_importance().table),
        "what-if, 5,000 rows, before its table": (5000, lambda e: e.what_if(x[:5000])),
    }
    for label, (n_rows, work) in works.items():
        case = f"Two threads, {label}, {name}"
        if not bench.wants(case):
            continue

        def table(n_jobs, n_rows=n_rows, work=work):
            model = standard_model(name, threads=n_jobs)
            return lambda: work(paribus.Explainer(model, x[:n_rows], y[:n_rows], n_jobs=n_jobs))

        alone = {"one thread": table(1)}
        bench.compare(case, table(2), alone, check=assert_same_tables, target=1.6, turns=4)


def small_jobs(bench, name):
    """The choice may cost no more than 10% or 5 ms, on either side of where the trees take over."""
    x, y = numeric_data(200)

    def fresh(work, model, engine):
        return work(paribus.Explainer(model, x, y, engine=engine))

    works = {
        "one feature of one row": lambda explainer: explainer.what_if(x[:1], "f0"),
        "what-if, 1 row": lambda explainer: explainer.what_if(x[:1]),
        "what-if, 4 rows": lambda explainer: explainer.what_if(x[:4]),
        "what-if, 16 rows": lambda explainer: explainer.what_if(x[:16]),
        "two features at once": lambda explainer: explainer.what_if_2d(x[:1], ["f0", "f1"]),
        "break-down, 200 rows": lambda explainer: explainer.break_down(x[:1]),
        "one shuffle, 200 rows": lambda explainer: explainer.permutation_importance(n_repeats=1),
    }
    for label, work in works.items():
        case = f"Small job, {label}, {name}"
        if not bench.wants(case):
            continue
        model = standard_model(name, threads=bench.threads)
        if not bench.has_peers:
            bench.alone(case, partial(fresh, work, model, "auto"))
            continue
        paribus.Explainer(model, x, engine="tree").break_down(x[:1])  # loads the kernels
        generic = auto = np.inf
        for _ in range(3):  # in turn, so that a busy moment does not fall on one side
            generic = min(generic, timed(partial(fresh, work, model, "generic"), 0.3)[0])
            seconds, result = timed(partial(fresh, work, model, "auto"), 0.3)
            auto = min(auto, seconds)
        verdict = "met" if auto <= max(1.1 * generic, generic + 0.005) else "MISSED"
        print(
            f"| {case} | generic engine | {generic:.3g} s | {auto:.3g} s ({result.engine.name}) "
            f"| {generic / auto:.1f}× | no slower: {verdict} | |",
            flush=True,
        )
