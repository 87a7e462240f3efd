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
_HEADROOM = 32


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
    largest = (abs(prepared) @ abs(slopes)).max()
    quantum = float(np.spacing(_HEADROOM * (largest or 1.0)))
    return Linear(slopes, np.ravel(final.intercept_), sklearn_name(final) in _CLASSIFIERS, quantum)
