"""Every private name of another library that paribus reads. A test fails when one moves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class ScorerParts(NamedTuple):
    metric: Callable[..., Any]
    response_methods: list[str]  # those of the model that it tries, in order
    sign: int


def scorer_parts(scorer: object) -> ScorerParts | None:
    """What scikit-learn's `make_scorer` was given, or None for any other object."""
    made: Any = scorer
    if not hasattr(made, "_score_func"):
        return None
    return ScorerParts(made._score_func, np.atleast_1d(made._response_method).tolist(), made._sign)
