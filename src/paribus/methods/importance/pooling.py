"""Importance on very many rows, from random parts of them that are shuffled one at a time.

A score needs the predictions for all its rows at once. Those of a million rows fit in memory for
only a few features, and the engine would walk the rows again for each few. Only scores whose value
on the whole is, up to chance, a mean of those on the parts are taken this way.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.methods.importance.result import Importance
from paribus.stats.donors import balanced_batches

PART_ROWS = 100_000
_LEAST_OF_A_CLASS = 20
_POOLED = (
    "r2", "roc_auc", "roc_auc_ovr", "accuracy", "neg_log_loss", "neg_brier_score",
    "neg_mean_squared_error", "neg_mean_absolute_error",
)  # fmt: skip


def parts_of(
    context: Context, scorings: dict[str, Any], rng: np.random.Generator
) -> list[np.ndarray]:
    """The rows of each part, or nothing if the rows are best taken whole."""
    counted = np.flatnonzero(context.weights)
    is_pooled = all(s in _POOLED and s == name for name, s in scorings.items())
    if len(counted) < 2 * PART_ROWS or context.splits is not None or not is_pooled:
        return []
    classes = context.need_outcome("permutation_importance").class_positions
    strata = np.zeros(len(counted), dtype=int) if classes is None else classes[counted]
    rarest = np.unique(strata, return_counts=True)[1].min()
    n_parts = min(round(len(counted) / PART_ROWS), rarest // _LEAST_OF_A_CLASS)
    return [counted[part] for part in balanced_batches(strata, n_parts, rng)] if n_parts > 1 else []


def pooled(
    context: Context, parts: Sequence[np.ndarray], results: Sequence[Importance]
) -> Importance:
    """Each part counts by its weight and, for R², by the spread of its outcomes too."""
    y, weights = context.need_outcome("permutation_importance").values[:, 0], context.weights
    sizes = np.array([weights[rows].sum() for rows in parts])
    spreads = np.array([np.cov(y[rows], aweights=weights[rows], bias=True) for rows in parts])
    shares = np.array([sizes * spreads if name == "r2" else sizes for name in results[0].scorings])
    shares /= shares.sum(axis=1, keepdims=True)
    return replace(
        results[0],
        baseline=np.einsum("sp,ps->s", shares, [result.baseline for result in results]),
        falls=np.einsum("sp,psfr->sfr", shares, [result.falls for result in results]),
        margins=np.einsum("sp,psf->sf", shares**2, [result.margins**2 for result in results])
        ** 0.5,
        n_rows=sum(result.n_rows for result in results),
    )
