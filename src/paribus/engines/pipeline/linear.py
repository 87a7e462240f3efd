"""Final estimators whose prediction is a link of a sum, with one term for each feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paribus.engines.pipeline.steps import sklearn_name

_REGRESSORS = (
    "ElasticNet", "ElasticNetCV", "HuberRegressor", "Lars", "Lasso", "LassoCV", "LassoLars",
    "LinearRegression", "LinearSVR", "QuantileRegressor", "Ridge", "RidgeCV", "SGDRegressor",
)  # fmt: skip
_CLASSIFIERS = ("LogisticRegression", "LogisticRegressionCV")
_HEADROOM = 256
_MOST_GROWTH = 10_000  # from the model's coefficients to an ordinary row's sum


@dataclass(frozen=True, eq=False)
class Linear:
    slopes: np.ndarray  # (columns, sums)
    intercept: np.ndarray
    is_classifier: bool
    quantum: float  # a power of two

    def terms(self, prepared: Any, columns: np.ndarray) -> np.ndarray:
        """What one feature's columns add, `(values, sums)`, less its last few bits.

        Sums of these are exact, so equal rows tie however they came about, as ranks need.
        """
        return np.round(prepared @ self.slopes[columns] / self.quantum) * self.quantum

    def are_huge(self, terms: np.ndarray) -> np.ndarray:
        """Which of a feature's values add so much that sums with them are no longer exact."""
        return (np.abs(terms) > 2.0**52 * self.quantum).any(axis=1)

    def response(self, sums: np.ndarray) -> np.ndarray:
        """The estimator's own prediction, for a last axis of sums, which it overwrites."""
        from scipy.special import expit, softmax

        sums += self.intercept
        if not self.is_classifier:
            return sums
        return expit(sums, out=sums) if sums.shape[-1] == 1 else softmax(sums, axis=-1)


def is_linear(estimator: Any) -> bool:
    """Such a model gains from the pipeline engine even with no steps before it."""
    return sklearn_name(estimator) in _REGRESSORS + _CLASSIFIERS


def read_linear(final: Any, prepared: Any) -> Linear | None:
    """None for any other estimator. `prepared` are typical rows, which show how large sums get."""
    if not is_linear(final) or not isinstance(final.coef_, np.ndarray):
        return None
    slopes = np.atleast_2d(final.coef_).T.astype(float)
    sizes = np.sort((abs(prepared) @ abs(slopes)).max(axis=1))
    sizes = sizes[sizes > 0]
    # An outlier must not set the quantum, even where these rows hold nothing else.
    intercept = np.ravel(final.intercept_)
    own_size = max(abs(slopes).max(), abs(intercept).max()) or 1.0
    modest = min(sizes[len(sizes) // 4], _MOST_GROWTH * own_size) if len(sizes) else own_size
    quantum = float(np.spacing(_HEADROOM * modest))
    return Linear(slopes, intercept, sklearn_name(final) in _CLASSIFIERS, quantum)
