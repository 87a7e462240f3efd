"""The engine for a wrapper of other models: each member runs on its own best engine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paribus.data.schema import Schema
from paribus.engines.combination import Combination, WeightedSum
from paribus.engines.interface import BLOCK_CELLS, Change, Engine, split_by_change
from paribus.engines.scale import additive_outputs, is_additive, rescale


@dataclass(frozen=True, eq=False)
class CompositeEngine(Engine):
    combination: Combination
    members: Sequence[Engine]  # on the response scale

    def for_schema(self, schema: Schema) -> Engine:
        return replace(self, schema=schema, members=[m.for_schema(schema) for m in self.members])

    def block_rows(self, n_changes: int, n_points: int) -> int:
        widths = [member.model.n_outputs for member in self.members]
        held = sum(widths) if self.combination.weighted_sum is None else max(widths)
        own = max(1, BLOCK_CELLS // 2 // (n_points * held))
        return min(own, *(member.block_rows(n_changes, n_points) for member in self.members))

    def changes_at_once(self, n_rows: int, n_changes: int, n_points: int) -> int:
        return min(member.changes_at_once(n_rows, n_changes, n_points) for member in self.members)

    def predict_block(self, rows: np.ndarray) -> np.ndarray:
        return self._combined(member.predict_block(rows) for member in self.members)

    def vary_block(self, rows: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        return self._combined(member.vary_block(rows, changes) for member in self.members)

    def walk(self, starts: np.ndarray, ends: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        return self._combined(member.walk(starts, ends, ranks) for member in self.members)

    def average(
        self, rows: np.ndarray, weights: np.ndarray, changes: Sequence[Change]
    ) -> list[np.ndarray]:
        if (additive := self._as_sum()) is None:
            return super().average(rows, weights, changes)
        linear, members = additive
        means = (np.concatenate(member.average(rows, weights, changes)) for member in members)
        return split_by_change(self._outputs(linear.total(means)), changes)

    def steps(self, feature: int) -> np.ndarray | None:
        found = [member.steps(feature) for member in self.members]
        known = [breakpoints for breakpoints in found if breakpoints is not None]
        return np.unique(np.concatenate(known)) if len(known) == len(found) else None

    def shapley(
        self, rows: np.ndarray, background: np.ndarray, weights: np.ndarray
    ) -> np.ndarray | None:
        if (additive := self._as_sum()) is None:
            return None
        linear, members = additive
        total = np.zeros(1)
        for weight, member in zip(linear.weights, members, strict=True):
            if (values := member.shapley(rows, background, weights)) is None:
                return None
            total = total + weight * values
        return self._outputs(total) - self._outputs(np.zeros(total.shape[-1]))

    def _as_sum(self) -> tuple[WeightedSum, Sequence[Engine]] | None:
        """If predictions on this scale are a weighted sum of what some engines predict."""
        if (linear := self.combination.weighted_sum) is None:
            return None
        if is_additive(linear.link, self.scale):
            return linear, self.members
        is_member = (list(linear.weights), linear.offset, linear.link) == ([1], 0, "identity")
        if is_member and not (self.model.is_classifier and self.scale == "log"):
            return linear, [replace(self.members[0], scale=self.scale)]
        return None

    def _outputs(self, totals: np.ndarray) -> np.ndarray:
        return additive_outputs(totals, self.scale, self.model)

    def _combined(self, answers: Iterable[np.ndarray]) -> np.ndarray:
        return rescale(self.combination.predictions(answers), self.scale, self.model)
