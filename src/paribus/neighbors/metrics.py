"""The metrics that a user can name, and the checks of their arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from paribus.data.schema import Schema
from paribus.errors import InputError

NAMES = ("weighted_gower", "gower", "euclidean", "manhattan", "chebyshev", "cosine", "mahalanobis")


@dataclass(frozen=True)
class Gower:
    """Gower's distance, with weights of your own or on some of the features.

    Parameters
    ----------
    weights
        A mapping from feature to weight, in which a feature left out has weight 1; or one weight
        for each of `features`. Only their ratios matter.
    features
        The features that count. By default, all.

    Examples
    --------
    >>> metric = Gower(weights={"age": 3}, features=["age", "fare", "class"])
    """

    weights: Mapping[str, float] | Sequence[float] | None = None
    features: str | Sequence[str] | None = None

    def feature_weights(self, schema: Schema) -> np.ndarray:
        """One weight for each feature of the schema."""
        chosen = schema.positions(self.features, "Gower(features=)")
        weights = np.zeros(len(schema))
        weights[chosen] = 1
        if self.weights is None:
            return weights
        if hasattr(self.weights, "items"):
            pairs = [(schema.position(k, "Gower(weights=)"), w) for k, w in self.weights.items()]
        elif np.shape(self.weights) == (len(chosen),):
            pairs = list(zip(chosen, self.weights, strict=True))
        else:
            raise InputError(
                f"Gower(weights={self.weights!r}) must map features to weights, or list one "
                f"weight for each of the {len(chosen)} features."
            )
        for position, weight in pairs:
            if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
                raise InputError(
                    f"Gower(weights=) gives {schema.names[position]!r} the weight {weight!r}. "
                    "Weights must be finite numbers, zero or more."
                )
            weights[position] *= float(weight)
        if not weights.any():
            raise InputError("Gower(weights=) is zero for every feature. Give one a weight.")
        return weights


@dataclass(frozen=True)
class Minkowski:
    """The Minkowski distance between standardized numbers.

    Parameters
    ----------
    p
        The power, 1 or more: 1 is the Manhattan distance and 2 the Euclidean.
    """

    p: float = 2.0

    def __post_init__(self) -> None:
        if not isinstance(self.p, Real) or not float(self.p) >= 1:
            raise InputError(f"Minkowski(p={self.p!r}) must be a number, 1 or more.")


Metric = str | Gower | Minkowski | Callable[[np.ndarray, np.ndarray], float]


def check_metric(metric: object, names: Sequence[str] = NAMES) -> None:
    is_named = isinstance(metric, str) and metric in names
    is_function = callable(metric) and not isinstance(metric, type)
    if not (is_named or is_function or isinstance(metric, Gower | Minkowski)):
        raise InputError(
            f"metric={metric!r} is not known. Use one of {', '.join(map(repr, names))}, "
            "paribus.Gower(...), paribus.Minkowski(...) or a function of two rows."
        )


def metric_name(metric: object) -> str:
    """How a sentence refers to a metric."""
    if isinstance(metric, str):
        name = {"weighted_gower": "weighted Gower", "cosine": "cosine"}.get(metric, metric.title())
        return f"{name} distance"
    if isinstance(metric, Gower | Minkowski):
        return f"{type(metric).__name__} distance"
    return "the given distance"
