"""Rows in the one form that the rest of paribus works on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from paribus.data.coding import describe, described
from paribus.data.column import Column
from paribus.data.feature import Feature
from paribus.data.libraries import Labels, level_positions, library
from paribus.data.libraries.pandas_frames import column as native_column
from paribus.data.schema import Schema, position_of


@dataclass(frozen=True, eq=False)
class Table:
    """`values` is `(rows, features)`, read-only and stored by column, coded as `Feature` says.

    The schema is that of `data`, with a level appended for each category that `data` lacks.
    """

    schema: Schema
    values: np.ndarray
    index: np.ndarray | None = None  # `id_column` or a pandas index: never for look-up
    extra: Mapping[str, pd.Series] = field(default_factory=dict)  # columns that are no feature

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.values)

    @property
    def ids(self) -> np.ndarray:
        """Each row's name: its `id_column`, or else its pandas index, or else its position."""
        return np.arange(len(self)) if self.index is None else self.index

    def id_columns(self, name: str, positions: np.ndarray) -> dict[str, np.ndarray | Labels]:
        """For a result's table: `{name}_id` for the rows at these positions, given `id_column`."""
        if self.schema.id_column is None:
            return {}
        is_gap, positions = np.ma.getmaskarray(positions), np.ma.filled(positions, 0)
        if self.ids.dtype.kind in "iu":
            ids = self.ids[positions]
            return {f"{name}_id": np.ma.array(ids, mask=is_gap) if is_gap.any() else ids}
        used, places = np.unique(positions, return_inverse=True)
        return {f"{name}_id": Labels(list(map(str, self.ids[used])), np.where(is_gap, -1, places))}

    def take(self, positions: np.ndarray | slice) -> "Table":
        extra = {k: x.iloc[positions].reset_index(drop=True) for k, x in self.extra.items()}
        values = np.array(self.values[positions], order="F")
        return Table(self.schema, values, self.ids[positions], extra)

    def column(self, name: object, argument: str) -> tuple[Feature, np.ndarray]:
        """A feature, a computed column or an extra one, and its coded values."""
        schema = self.schema
        if (j := schema.find(name)) is not None:
            return schema[j], self.values[:, j]
        if str(name) in schema.formulas:
            plain, values = schema.untie(self.values)
            return Table(plain, values).column(name, argument)
        position_of(name, (*schema.names, *schema.formulas, *self.extra), argument, "column")
        coded = describe(native_column(name, self.extra[str(name)]), is_categorical=False)
        return described(*coded, schema.declared.get(str(name), Column()), ())

    def has_features(self, schema: Schema) -> bool:
        """Whether `as_columns` has all that another explainer needs."""
        own = self.take(slice(1)).as_columns().keys()
        return all(f.name in own or (f.dummies and {*f.dummies} <= own) for f in schema)

    def as_columns(self) -> dict[str, pd.Series]:
        """Every column as the user gave it, so that another explainer can read these rows."""
        plain, values = self.schema.untie(self.values)
        natives = library(plain.library).read(plain.decode(values))
        columns = {**self.extra, **{n: c.series for n, c in zip(plain.names, natives, strict=True)}}
        for feature, codes in zip(self.schema, self.values.T, strict=True):
            if feature.dummies and len(feature.levels) == len(feature.dummies):  # each has a name
                levels = np.array([*feature.levels, None])
                columns[feature.name] = pd.Series(levels[level_positions(feature, codes)])
        return columns

    def untied(self) -> "Table":
        """These rows in the columns that the model takes."""
        if self.schema.layout is None:
            return self
        return Table(self.schema.model_columns, self.schema.expand(self.values), self.index)

    def bare(self) -> "Table":
        """Without the columns that are no feature, for a result to keep."""
        return Table(self.schema, self.values, self.index)

    def only_ids(self) -> "Table":
        """No more than `id_columns` needs."""
        ids = None if self.schema.id_column is None else self.index
        return Table(
            Schema((), self.schema.library, id_column=self.schema.id_column),
            np.empty((len(self), 0)),
            ids,
        )

    def setting(self, position: int, feature: int) -> str:
        """Such as "age = 47"."""
        text = self.schema[feature].worded(self.values[position, feature])
        return f"{self.schema[feature].label} = {text}"

    def row_name(self, position: int) -> str:
        """How a sentence or a chart refers to a row."""
        if self.index is not None:
            return f"row {self.index[position]}"
        return "this row" if len(self) == 1 else f"row {position}"
