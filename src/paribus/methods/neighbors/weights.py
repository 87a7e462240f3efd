"""How much each feature counts in a Gower distance: as the user says, or as the model does."""

from typing import Any

import numpy as np

from paribus.context import Context
from paribus.engines.interface import NO_CHANGE, Change, EngineChoice, Job
from paribus.neighbors.metrics import Gower, check_metric

_SAMPLE_ROWS = 1000
_FLOOR = 0.1
_NO_ENGINE = EngineChoice("generic", "this metric does not call the model")


def feature_weights(context: Context, metric: Any) -> np.ndarray | None:
    """The weight of each feature in a Gower distance, or None for any other metric."""
    check_metric(metric)
    if metric == "weighted_gower":
        return _movements(context)[0] + _FLOOR / len(context.data.schema)
    gower = Gower() if metric == "gower" else metric
    return gower.feature_weights(context.data.schema) if isinstance(gower, Gower) else None


def metric_engine(context: Context, metric: Any) -> EngineChoice:
    return _movements(context)[1] if metric == "weighted_gower" else _NO_ENGINE


def named_weights(context: Context, weights: np.ndarray | None) -> dict[str, float]:
    if weights is None:
        return {}
    return dict(zip(context.data.schema.names, (weights / weights.sum()).tolist(), strict=True))


def leading_features(weights: dict[str, float]) -> list[str]:
    """The few features that carry over half of the weight, or none if it is spread out."""
    names = sorted(weights, key=lambda name: -weights[name])
    if not names or weights[names[0]] == weights[names[-1]]:
        return []
    leading = [name for name in names[:4] if weights[name] >= weights[names[0]] / 3]
    return leading if sum(weights[name] for name in leading) > 0.5 else []


def sampled_rows(context: Context) -> np.ndarray:
    """The fixed rows behind the model's weights and the scale of remoteness, in random order."""
    n_rows = len(context.data)
    return np.random.default_rng(1).choice(n_rows, min(n_rows, _SAMPLE_ROWS), replace=False)


def _movements(context: Context) -> tuple[np.ndarray, EngineChoice]:
    """Each feature's share in how far shuffling moves the prediction."""
    return context.remember("movements", lambda: _shuffle(context))


def _shuffle(context: Context) -> tuple[np.ndarray, EngineChoice]:
    rows = context.data.values[sampled_rows(context)]
    n_rows, n_features = rows.shape
    # The sample is in random order, so the rows that follow each are a fair draw of donors.
    shifts = np.arange(1, 1 + min(n_rows, _SAMPLE_ROWS // n_rows, 10))
    donors = (np.arange(n_rows)[:, None] + shifts) % n_rows
    changes = [Change.of(j, rows[donors, j]) for j in range(n_features)]
    engine = context.engine(Job(n_rows, n_features * len(shifts), n_features))
    before, *shuffled = engine.vary(rows, [NO_CHANGE, *changes])
    moved = np.array([np.abs(after - before).mean() for after in shuffled])
    if moved.sum() <= 1e-12 * np.abs(before).mean():
        return np.zeros(n_features), engine.choice
    # Engines differ in the last digits, which must not change who is a neighbor.
    return np.round(moved / moved.sum(), 3), engine.choice
