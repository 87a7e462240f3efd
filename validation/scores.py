"""Do intervals cover, and does a right model pass for calibrated, with copied rows and under `cv`?

The truth is worked out apart from paribus, with scikit-learn's metrics on fresh rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from sklearn import metrics
from sklearn.base import BaseEstimator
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
    has_cv: bool = False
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

    def recording(self, fits: list[Callable]) -> BaseEstimator:
        """A model that adds each of its fits to the list."""
        is_classifier = self.is_classifier

        class Recording(LogisticRegression if is_classifier else LinearRegression):
            def fit(self, x, y):
                fits.append(
                    lambda x: self.predict_proba(x)[:, 1] if is_classifier else self.predict(x)
                )
                return super().fit(x, y)

        return Recording()


_CASES = {
    f"{task}, {name}": _Case(task == "Classifier", **settings)
    for name, settings in {
        "400 rows": {},
        "400 rows, each ten times": {"n_copies": 10},
        "cv=5": {"has_cv": True},
        "cv=5, each row ten times": {"has_cv": True, "n_copies": 10},
        "400 given clusters of 10 rows": {"cluster_size": 10},
    }.items()
    for task in ("Regression", "Classifier")
}


def claims(quick: bool) -> list[Claim]:
    n_runs, bounds, most = (10, (0.75, 1.0), 0.3) if quick else (200, (0.92, 0.99), 0.07)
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
    """Under `cv` the figures are about the clones, so the truth is the mean of theirs."""
    rng = np.random.default_rng(12)
    true_x, true_y, _ = replace(case, cluster_size=1).draw(rng, _N_TRUE_ROWS)
    names = [*_METRICS][3:] if case.is_classifier else [*_METRICS][:3]
    shuffled = [np.where(np.arange(3) == j, rng.permutation(true_x), true_x) for j in range(3)]

    def truth_of(fits: list[Callable]) -> np.ndarray:
        """The scores, then the importances. Each fit predicts its own share of the rows."""
        unchanged, *others = (
            np.concatenate(
                [f(part) for f, part in zip(fits, np.array_split(x, len(fits)), strict=True)]
            )
            for x in (true_x, *shuffled)
        )
        scores = [_METRICS[name](true_y, unchanged) for name in names]
        return np.array([*scores, *(scores[0] - _METRICS[names[0]](true_y, p) for p in others)])

    truth, covered, alarms = truth_of([case.truth]), [], []
    for run in range(n_runs):
        x, y, clusters = case.draw(rng, _N_ROWS * case.cluster_size)
        rows, fits = rng.permutation(np.tile(np.arange(len(y)), case.n_copies)), []
        explainer = paribus.Explainer(
            case.recording(fits).fit(x, y) if case.has_cv else case.truth,
            x[rows],
            y[rows],
            cv=5 if case.has_cv else None,
            clusters=clusters[rows] if case.cluster_size > 1 else None,
        )
        performance = explainer.performance()
        importance = explainer.permutation_importance(n_repeats=5, random_state=run)
        tables = (
            performance.table.set_index("scoring").loc[names],
            importance.table.sort_values("feature"),
        )
        covered.append(_covers(pd.concat(tables), truth_of(fits[-5:]) if case.has_cv else truth))
        alarms.append(any(group.is_clearly_off for group in performance.bins[0]))
    scores, importances = np.split(np.array(covered), [len(names)], axis=1)
    return float(scores.mean()), float(importances.mean()), float(np.mean(alarms))


def _covers(table, truth) -> np.ndarray:
    return (table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy())
