"""Whether a row with one value changed is still like any real row.

A distance over all the features cannot tell: one changed value of thirty barely moves it. So this
takes the rows most alike in the features that go with the changed one, and asks whether any of
them has about the new value.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from paribus.stats.segments import Segments

_BINS = 8
_NEAR = 0.25  # standard deviations


def near_data(
    sample: np.ndarray, is_categorical: np.ndarray
) -> Callable[[np.ndarray, int, np.ndarray], np.ndarray]:
    """A test `(rows, feature, values)`, which says for each of `(rows, points)` values whether
    the row, so changed, is near a row of the sample."""
    ordered = np.sort(sample, axis=0)
    ranks = _ranks(sample, ordered, is_categorical)
    columns = zip(sample.T, is_categorical, strict=True)
    bins = np.column_stack(
        [Segments.of(*column, _BINS, _BINS, least_rows=10).codes for column in columns]
    ).astype(int)
    return partial(_is_near, sample, is_categorical, ordered, ranks, bins)


def _is_near(
    sample: np.ndarray,
    is_categorical: np.ndarray,
    ordered: np.ndarray,
    ranks: np.ndarray,
    bins: np.ndarray,
    rows: np.ndarray,
    feature: int,
    values: np.ndarray,
) -> np.ndarray:
    weights = _associations(bins, feature) ** 2
    related = np.flatnonzero(weights > 0.01 * weights.max())
    column = sample[:, feature]
    known = column[np.isfinite(column)]
    reach = 0 if is_categorical[feature] or not len(known) else _NEAR * known.std()
    n_alike = min(len(sample), max(30, len(sample) // 20))
    row_ranks = _ranks(rows[:, related], ordered[:, related], is_categorical[related])

    is_near = np.empty(values.shape, dtype=bool)
    for i, row in enumerate(rows):
        gaps = abs(ranks[:, related] - row_ranks[i])
        distances = np.minimum(gaps, 1) @ weights[related]
        alike = column[distances <= np.partition(distances, n_alike - 1)[n_alike - 1]]
        seen = np.sort(np.append(alike, row[feature]))
        is_near[i] = np.searchsorted(seen, values[i] - reach) < np.searchsorted(
            seen, values[i] + reach, side="right"
        )
    return is_near


def _ranks(values: np.ndarray, ordered: np.ndarray, is_categorical: np.ndarray) -> np.ndarray:
    """Numbers as quantiles, and categories and missing values at least 1 from anything else."""
    ranks = values.copy()
    for j in np.flatnonzero(~is_categorical):
        ranks[:, j] = np.searchsorted(ordered[:, j], values[:, j]) / len(ordered)
    return np.where(np.isnan(values), -1, ranks)


def _associations(bins: np.ndarray, feature: int) -> np.ndarray:
    """Cramér's V² of each feature with this one, less what chance could give; 0 for itself."""
    (n_rows, n_features), size = bins.shape, bins.max() + 1
    cells = (np.arange(n_features) * size + bins) * size + bins[:, [feature]]
    counts = np.bincount(cells.ravel(), minlength=n_features * size**2).reshape(-1, size, size)
    theirs, ours = counts.sum(axis=2), counts.sum(axis=1)
    expected = theirs[:, :, None] * ours[:, None, :] / n_rows
    chi_square = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum(axis=(1, 2))
    n_theirs, n_ours = np.count_nonzero(theirs, axis=1) - 1, np.count_nonzero(ours, axis=1) - 1
    freedom = n_theirs * n_ours
    excess = np.maximum(chi_square - freedom - 5 * np.sqrt(2 * freedom), 0)
    excess[feature] = 0
    return excess / (n_rows * np.maximum(np.minimum(n_theirs, n_ours), 1))
