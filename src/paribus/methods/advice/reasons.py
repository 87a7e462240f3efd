"""Why the row has its prediction: each feature's own value, against its usual values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.context import Context
from paribus.data.grids import level_grid
from paribus.data.table import Table
from paribus.engines.interface import Change

MOST_REASONS = 5
_OCTILES = (np.arange(8) + 0.5) / 8
_COMMON_LEVELS = 12
_SLIGHT = 0.01  # of the largest effect


@dataclass(frozen=True)
class Reason:
    """`effect` is the prediction, less its mean with this feature alone at its usual values."""

    feature: str
    value: str
    effect: float


@dataclass(frozen=True, eq=False)
class UsualValues:
    changes: list[Change]
    shares: list[np.ndarray]

    @classmethod
    def of(cls, context: Context) -> "UsualValues":
        def compute() -> UsualValues:
            usual = [_usual(context, j) for j in range(len(context.data.schema))]
            changes = [Change.of(j, values) for j, (values, _) in enumerate(usual)]
            return cls(changes, [shares / shares.sum() for _, shares in usual])

        return context.remember("usual values", compute)

    def reasons(
        self, row: Table, prediction: float, answers: Sequence[np.ndarray]
    ) -> tuple[Reason, ...]:
        """The largest effects, from the predictions for `changes`."""
        means = [shares @ part[:, 0] for shares, part in zip(self.shares, answers, strict=True)]
        effects = prediction - np.array(means)
        least = max(_SLIGHT * np.abs(effects).max(), 1e-9 * abs(prediction))
        return tuple(
            Reason(row.schema[j].name, row.schema[j].text(row.values[0, j]), float(effects[j]))
            for j in np.argsort(-np.abs(effects), kind="stable")[:MOST_REASONS]
            if abs(effects[j]) > least
        )


def _usual(context: Context, position: int) -> tuple[np.ndarray, np.ndarray]:
    feature, distribution = context.data.schema[position], context.distribution(position)
    if not len(distribution.values):
        return np.array([np.nan]), np.ones(1)
    if not feature.is_categorical:
        return np.unique(feature.rounded(distribution.quantiles(_OCTILES)), return_counts=True)
    levels = level_grid(distribution, _COMMON_LEVELS)
    shares = distribution.level_shares(levels)
    common = np.argsort(-shares, kind="stable")[:_COMMON_LEVELS]
    return levels[common], shares[common]
