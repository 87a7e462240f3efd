"""The kind of value that a model expects in a column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd


@dataclass(frozen=True)
class Expected:
    """`levels`: a category, missing allowed. `text`: a category that is never missing."""

    kind: Literal["number", "levels", "text", "anything"] = "anything"
    levels: tuple[Any, ...] = ()  # empty if the model does not record them


NUMBER = Expected("number")

# The table's name for each column that reaches an estimator; None if a step before made it.
Names = Sequence[str | None]


def expected_like(column: pd.Series) -> Expected:
    if column.dtype.kind in "iufb":
        return NUMBER
    return (
        Expected()
        if column.dtype.kind == "M"
        else levels_of(column.astype("category").cat.categories)
    )


def by_name(names: Names, expected: Sequence[Expected]) -> dict[str, Expected]:
    return {name: one for name, one in zip(names, expected, strict=True) if name is not None}


def levels_of(levels: Any) -> Expected:
    return Expected("levels", tuple(pd.Index(levels).dropna().tolist()))
