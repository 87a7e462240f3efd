"""Do the 95% intervals of `permutation_importance` cover the true importance?

The truth is worked out apart from paribus, with scikit-learn's metrics on 400,000 fresh rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import metrics

import paribus
from validation.claims import Claim

_N_FEATURES = 4


@dataclass(frozen=True)
class _Case:
    scoring: Any
    metric: Any
    n_rows: int = 1000
    intercept: float | None = None  # of a classifier's log-odds
    noise: float = 1.0
    n_repeats: int = 10
    is_weighted: bool = False

    def predict(self, x: np.ndarray) -> np.ndarray:
        signal = x[:, 0] + 0.6 * np.abs(x[:, 1]) + 0.8 * x[:, 2] * (x[:, 3] > 0)
        return signal if self.intercept is None else expit(signal + self.intercept)

    def draw(self, rng: np.random.Generator, n_rows: int) -> tuple[np.ndarray, ...]:
        x = (rng.normal(size=(n_rows, _N_FEATURES)) + 0.5 * rng.normal(size=(n_rows, 1))) / 1.1
        if self.intercept is None:
            y = self.predict(x) + self.noise * rng.normal(size=n_rows)
        else:
            y = 1 * (rng.random(n_rows) < self.predict(x))
        weights = rng.uniform(0.1, 1, n_rows) * (1 + 2 * (x[:, 0] > 0))
        return x, y, weights if self.is_weighted else np.ones(n_rows)


def _accuracy(y: np.ndarray, prediction: np.ndarray, sample_weight: np.ndarray) -> float:
    return metrics.accuracy_score(y, prediction > 0.5, sample_weight=sample_weight)


def _own_error(y: np.ndarray, prediction: np.ndarray, sample_weight: Any = None) -> float:
    return -np.average(np.abs(y - prediction) ** 1.5, weights=sample_weight)


_CASES = {
    "R²": _Case("r2", metrics.r2_score),
    "R², 300 rows": _Case("r2", metrics.r2_score, n_rows=300),
    "R², little noise": _Case("r2", metrics.r2_score, noise=0.1),
    "R², one shuffle": _Case("r2", metrics.r2_score, n_repeats=1),
    "R², unequal weights": _Case("r2", metrics.r2_score, is_weighted=True),
    "AUC": _Case("roc_auc", metrics.roc_auc_score, intercept=0),
    "AUC, 2% events": _Case("roc_auc", metrics.roc_auc_score, n_rows=4000, intercept=-5.3),
    "AUC, unequal weights": _Case("roc_auc", metrics.roc_auc_score, intercept=0, is_weighted=True),
    "Accuracy": _Case("accuracy", _accuracy, intercept=0),
    "A user's own function": _Case(_own_error, _own_error),
}


def claims(quick: bool) -> list[Claim]:
    n_runs, n_true_rows, bounds = (
        (30, 50_000, (0.85, 1.0)) if quick else (300, 400_000, (0.92, 0.99))
    )
    return [
        Claim(
            "95% importance intervals cover the truth",
            name,
            _coverage(case, n_runs, n_true_rows),
            *bounds,
            n_runs=n_runs,
        )
        for name, case in _CASES.items()
    ]


def _coverage(case: _Case, n_runs: int, n_true_rows: int) -> float:
    rng = np.random.default_rng(11)
    truth, covered = _true_importance(case, rng, n_true_rows), []
    for run in range(n_runs):
        x, y, weights = case.draw(rng, case.n_rows)
        explainer = paribus.Explainer(
            case.predict, x, y, sample_weight=weights if case.is_weighted else None
        )
        table = explainer.permutation_importance(
            scoring=case.scoring, n_repeats=case.n_repeats, random_state=run
        ).table.sort_values("feature")
        covered.append((table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy()))
    return float(np.mean(covered))


def _true_importance(case: _Case, rng: np.random.Generator, n_rows: int) -> np.ndarray:
    x, y, weights = case.draw(rng, n_rows)
    scores = [case.metric(y, case.predict(x), sample_weight=weights)]
    for feature in range(_N_FEATURES):
        shuffled = x.copy()
        shuffled[:, feature] = rng.choice(x[:, feature], n_rows, p=weights / weights.sum())
        scores.append(case.metric(y, case.predict(shuffled), sample_weight=weights))
    return scores[0] - np.array(scores[1:])
