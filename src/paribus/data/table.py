"""Rows in the one form that the rest of paribus works on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paribus.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Table:
    """`values` is `(rows, features)`, read-only and stored by column, coded as `Feature` says.

    The schema is that of `data`, with a level appended for each category that `data` lacks.
    """

    schema: Schema
    values: np.ndarray
    index: np.ndarray | None = None  # a pandas index: for display, never for look-up
    extra: dict[str, Any] = field(default_factory=dict)  # columns that are no feature

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: np.ndarray | slice) -> "Table":
        labels = np.arange(len(self)) if self.index is None else self.index
        return Table(self.schema, np.array(self.values[positions], order="F"), labels[positions])

    def bare(self) -> "Table":
        """Without the columns that are no feature, for a result to keep."""
        return Table(self.schema, self.values, self.index)

    def setting(self, position: int, feature: int) -> str:
        """Such as "age = 47"."""
        text = self.schema[feature].text(self.values[position, feature])
        return f"{self.schema[feature].name} = {text}"

    def row_name(self, position: int) -> str:
        """How a sentence or a chart refers to a row."""
        if self.index is not None:
            return f"row {self.index[position]}"
        return "this row" if len(self) == 1 else f"row {position}"
