"""Keeping the ties that `data` shows: a ratio or a total follows the columns that it is made of."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Self

import numpy as np

from paribus.data.table import Table
from paribus.data.ties import Tie
from paribus.engines.interface import Change


@dataclass(frozen=True, eq=False)
class Followers:
    """For changed copies of one row."""

    row: Table
    leading: tuple[Tie, ...]  # whose results are recomputed, each after those that it reads
    others: tuple[Tie, ...]  # whose results follow another tie already, so they are only checked

    @classmethod
    def of(cls, row: Table, ties: Iterable[Tie], varied: Collection[int]) -> Self:
        """Of three tied columns, the one with most digits follows; then one that is not varied."""

        def preference(tie: Tie) -> tuple[float, bool, int]:
            digits = np.inf if tie.decimals is None or not tie.is_exact else tie.decimals
            return -digits, tie.result in varied, -tie.result

        ranked = sorted(ties, key=preference)
        chosen: list[Tie] = []
        for tie in ranked:
            if all(tie.features != one.features and tie.result != one.result for one in chosen):
                chosen = _in_order([*chosen, tie]) or chosen
        kept = {tie.features for tie in chosen}
        return cls(row, tuple(chosen), tuple(tie for tie in ranked if tie.features not in kept))

    def leads(self, feature: int) -> bool:
        return any(feature in (tie.left, tie.right) for tie in self.leading)

    def formula(self, tie: Tie) -> str:
        names = self.row.schema.names
        return f"{names[tie.left]} {tie.operator} {names[tie.right]}"

    def applied(self, rows: np.ndarray) -> np.ndarray:
        """A copy, with each follower recomputed where a column that it is made of has changed."""
        rows = np.array(rows, order="F")
        for tie in self.leading:
            found = self.row.schema[tie.result].stored(tie.compute(rows))
            is_due = self._have_changed(rows, [tie.left, tie.right]) & np.isfinite(found)
            rows[is_due, tie.result] = found[is_due]
        return rows

    def extended(self, change: Change) -> Change:
        if not any(map(self.leads, change.features)):
            return change
        rows = np.tile(self.row.values, (change.n_points, 1))
        rows[:, change.features] = change.values[0]
        features = sorted({*change.features, *(tie.result for tie in self.leading)})
        return Change(tuple(features), self.applied(rows)[None, :, features])

    def are_kept(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row breaks no tie among the columns that it changes."""
        is_kept = np.ones(len(rows), bool)
        for tie in (*self.leading, *self.others):
            is_kept &= tie.holds(rows) | ~self._have_changed(rows, list(tie.features))
        return is_kept

    def _have_changed(self, rows: np.ndarray, features: list[int]) -> np.ndarray:
        now, before = rows[:, features], self.row.values[:, features]
        return np.asarray(((now != before) & ~np.isnan(now)).any(axis=1))


def _in_order(ties: Sequence[Tie]) -> list[Tie]:
    """Empty if they read one another in a circle."""
    by_result = {tie.result: tie for tie in ties}
    try:
        order = TopologicalSorter({t.result: (t.left, t.right) for t in ties}).static_order()
        return [by_result[feature] for feature in order if feature in by_result]
    except CycleError:
        return []
