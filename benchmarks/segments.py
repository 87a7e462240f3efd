"""`segments` beside fairlearn's bootstrapped intervals: 100,000 rows in five groups.

fairlearn gets four decision rates and 100 resamples, which is few for a 95% interval.
"""

import numpy as np

import paribus
from benchmarks import workloads

CASE = "Segments, 100,000 rows"


def run(bench):
    if not bench.wants(CASE):
        return
    model, (x, y) = workloads.standard_model("LightGBM"), workloads.numeric_data(100_000)
    group = np.random.default_rng(0).choice(list("abcde"), len(x))
    table = x.assign(group=group)

    def ours():
        return paribus.Explainer(model, table, y, n_jobs=bench.threads).segments("group").table

    def theirs():
        from fairlearn import metrics
        from sklearn.metrics import accuracy_score

        rates = {
            "flagged": metrics.selection_rate,
            "true_positive_rate": metrics.true_positive_rate,
            "false_positive_rate": metrics.false_positive_rate,
            "accuracy": accuracy_score,
        }
        return metrics.MetricFrame(
            metrics=rates,
            y_true=y,
            y_pred=model.predict(x),
            sensitive_features=group,
            n_boot=100,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )

    def check(lines, frame):
        for name, wanted in zip(["low", "high"], frame.by_group_ci, strict=True):
            ends = lines.pivot(index="group", columns="measure", values=name)
            np.testing.assert_allclose(ends[wanted.columns], wanted.astype(float), atol=0.005)
        values = lines.pivot(index="group", columns="measure", values="value")
        np.testing.assert_allclose(values[frame.by_group.columns], frame.by_group)

    bench.compare(CASE, ours, {"fairlearn": theirs}, check=check, target=10)
