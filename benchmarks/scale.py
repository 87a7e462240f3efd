"""Time at ten times the rows, and the peak memory of the whole process, data included."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import paribus
from benchmarks.harness import timed
from benchmarks.workloads import numeric_data, standard_model

STEPS = {
    "Performance": lambda e, x: e.performance(),
    "Importance": lambda e, x: e.permutation_importance(),
    "Partial dependence": lambda e, x: e.partial_dependence(),
    "Accumulated dependence": lambda e, x: e.accumulated_dependence(),
    "Weak spots": lambda e, x: e.weak_spots(),
    "100 verdicts": lambda e, x: e.local_fidelity(x[:100]),
}


def measure(n_rows, threads):
    model = standard_model("XGBoost", "regression")
    for size in (5000, n_rows):  # the first loads the compiled code
        x, y = numeric_data(size, "regression")
        explainer = paribus.Explainer(model, x, y, n_jobs=threads)
        times = [
            timed(lambda step=step, e=explainer, x=x: step(e, x).table, enough=0)[0]
            for step in STEPS.values()
        ]
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def run(bench):
    if not bench.wants("scale"):
        return
    if not bench.has_peers:
        for name, seconds in zip(STEPS, measure(100_000, bench.threads)[0], strict=True):
            bench.show(f"{name}, 100,000 rows", seconds)
        return
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (small, small_peak), (large, peak) = pool.map(
            measure, (100_000, 1_000_000), [bench.threads] * 2
        )
    print("| Step | 100,000 rows | 1,000,000 rows | Growth |")
    for name, before, after in zip(STEPS, small, large, strict=True):
        print(f"| {name} | {before:.3g} s | {after:.3g} s | {after / before:.1f}× |")
    print(f"| Peak memory | {small_peak:.2f} GB | {peak:.2f} GB | |")
