"""Do intervals cover, and does a right model pass for calibrated, with copied rows and under `cv`?

The truth is worked out apart from paribus, with scikit-learn's metrics on fresh rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import paribus
from validation.claims import Claim

_N_ROWS, _N_TRUE_ROWS = 400, 50_000
_SLOPES = np.array([1.0, -0.8, 0.5])
_METRICS = {
    "r2": metrics.r2_score,
    "neg_mean_squared_error": lambda y, p: -metrics.mean_squared_error(y, p),
    "neg_mean_absolute_error": lambda y, p: -metrics.mean_absolute_error(y, p),
    "roc_auc": metrics.roc_auc_score,
    "neg_brier_score": lambda y, p: -np.mean((y - p) ** 2),
    "accuracy": lambda y, p: np.mean(y == (p > 0.5)),
    "precision": lambda y, p: y[p > 0.5].mean(),
}


@dataclass(frozen=True)
class _Case:
    is_classifier: bool
    n_copies: int = 1
    cv: int | None = None
    cluster_size: int = 1

    def truth(self, x: np.ndarray) -> np.ndarray:
        return expit(x @ _SLOPES) if self.is_classifier else x @ _SLOPES

    def draw(self, rng: np.random.Generator, n_rows: int) -> tuple[np.ndarray, ...]:
        """Half of the variance of a cluster's features and noise is common to its rows."""
        clusters = np.arange(n_rows) // self.cluster_size
        scores = rng.normal(size=(n_rows, 4)) + rng.normal(size=(n_rows, 4))[clusters]
        x, noise = scores[:, :3] / np.sqrt(2), scores[:, 3] / np.sqrt(2)
        if self.is_classifier:
            return x, 1 * (ndtr(noise) < self.truth(x)), clusters
        return x, self.truth(x) + noise, clusters


_CASES = {
    f"{task}, {name}": _Case(task == "Classifier", **settings)
    for name, settings in {
        "400 rows": {},
        "400 rows, each ten times": {"n_copies": 10},
        "cv=5": {"cv": 5},
        "cv=5, each row ten times": {"cv": 5, "n_copies": 10},
    }.items()
    for task in ("Regression", "Classifier")
}


def claims(quick: bool) -> list[Claim]:
    n_runs, bounds, most = (15, (0.8, 1.0), 0.3) if quick else (200, (0.92, 0.99), 0.07)
    found = []
    for name, case in _CASES.items():
        scores, importances, alarms = _simulate(case, n_runs)
        found += [
            Claim("95% score intervals cover the truth", name, scores, *bounds, n_runs),
            Claim("95% importance intervals cover the truth", name, importances, *bounds, n_runs),
            Claim("A right model is called miscalibrated", name, alarms, 0, most, n_runs),
        ]
    return found


def _simulate(case: _Case, n_runs: int) -> tuple[float, float, float]:
    """Under `cv` the truth is that of the true model, which clones on 320 rows come close to."""
    rng = np.random.default_rng(12)
    x, y, _ = case.draw(rng, _N_TRUE_ROWS)
    names = [*_METRICS][3:] if case.is_classifier else [*_METRICS][:3]
    true_scores = np.array([_METRICS[name](y, case.truth(x)) for name in names])
    shuffled = (np.where(np.arange(3) == j, rng.permutation(x), x) for j in range(3))
    true_drops = [true_scores[0] - _METRICS[names[0]](y, case.truth(one)) for one in shuffled]
    scores, importances, alarms = [], [], []
    for run in range(n_runs):
        x, y, _ = case.draw(rng, _N_ROWS * case.cluster_size)
        rows = rng.permutation(np.tile(np.arange(len(y)), case.n_copies))
        model = case.truth
        if case.cv:
            model = (LogisticRegression(C=100) if case.is_classifier else LinearRegression()).fit(
                x, y
            )
        explainer = paribus.Explainer(model, x[rows], y[rows], cv=case.cv)
        performance = explainer.performance()
        scores.append(_covers(performance.table.set_index("scoring").loc[names], true_scores))
        table = explainer.permutation_importance(n_repeats=5, random_state=run).table
        importances.append(_covers(table.sort_values("feature"), true_drops))
        alarms.append(any(group.is_clearly_off for group in performance.bins))
    return float(np.mean(scores)), float(np.mean(importances)), float(np.mean(alarms))


def _covers(table, truth) -> np.ndarray:
    return (table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy())
