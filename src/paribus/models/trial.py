"""Trying a model on some rows of `data`, to learn what it does not say of itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from paribus._runtime.blocks import evenly_spaced
from paribus.data.table import Table
from paribus.models.adapters.base import Calling
from paribus.models.model import InverseLink, as_numbers, ask, turned_back

FEW_ROWS, _MORE_ROWS = 32, 2000


@dataclass(frozen=True, eq=False)
class Trial:
    """The model is asked about a few rows and, only where those leave doubt, about more."""

    fitted: Any
    calling: Calling
    is_custom: bool
    data: Table
    y: pd.Series | None
    exposure: np.ndarray | None
    inverse_link: InverseLink | None = None

    @property
    def rows(self) -> np.ndarray:
        return evenly_spaced(len(self.data), FEW_ROWS)

    @property
    def more_rows(self) -> np.ndarray:
        return evenly_spaced(len(self.data), _MORE_ROWS)

    @cached_property
    def answer(self) -> np.ndarray:
        """For `rows`, as the model gave it."""
        return ask(self.calling.predict, self.fitted, self.table(self.rows))

    @cached_property
    def more(self) -> np.ndarray:
        return self.predict(self.more_rows)

    @cached_property
    def values(self) -> np.ndarray:
        """Enough answers to tell labels from probabilities, which a few ones and zeros do not."""
        calling, values = self.calling, self._turned_back(self.answer)
        if calling.gives_probabilities or calling.gives_labels or calling.task == "regression":
            return values
        is_unsure = values.dtype.kind == "f" and values.shape[1] == 1 and are_in(values, (0, 1))
        return self.more if is_unsure else values

    @cached_property
    def outcomes(self) -> np.ndarray | None:
        """`y`, if it is all numbers."""
        if self.y is None or self.y.to_numpy().dtype.kind not in "iufb":
            return None
        return self.y.to_numpy(float)

    @cached_property
    def two_classes(self) -> list[Any]:
        """The values of `y`, if there are two, or only zeros or ones. Otherwise empty."""
        if self.y is None or self.y.head(99).nunique() > 2:
            return []
        values = self.y.unique().tolist()
        return values if len(values) == 2 or set(values) <= {0, 1} else []

    def table(self, rows: np.ndarray) -> Any:
        return self.data.schema.decode(self.data.values[rows])

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self._turned_back(ask(self.calling.predict, self.fitted, self.table(rows)))

    def _turned_back(self, answer: np.ndarray) -> np.ndarray:
        return turned_back(as_numbers(answer), self.inverse_link) if self.inverse_link else answer


def are_numbers(answer: np.ndarray) -> bool:
    return answer.dtype.kind in "iufb" or not any(isinstance(cell, str) for cell in answer.flat)


def are_probabilities(values: np.ndarray) -> bool:
    return are_numbers(values) and bool((np.abs(as_numbers(values) - 0.5) <= 0.5).all())


def spearman(first: np.ndarray, second: np.ndarray) -> float:
    """The rank correlation, or 0 if either is constant."""
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(pd.Series(first).rank(), pd.Series(second).rank())[0, 1])


def are_in(values: np.ndarray, allowed: Iterable[Any]) -> bool:
    return set(values.ravel().tolist()) <= set(allowed)
