"""Finding which changed rows are the same, without building any of them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from paribus.engines.interface import Change


def distinct_copies(rows: np.ndarray, changes: Sequence[Change]) -> tuple[np.ndarray, np.ndarray]:
    """Number the changed copies `row * n_points + point`, and find the distinct ones.

    Returns the number of the first copy of each kind, ascending, and each copy's kind. A row's
    fingerprint is the sum of its cells' 64-bit hashes, so a change only swaps a few terms.
    """
    cells = _hashes(rows, np.arange(rows.shape[1]))
    whole = cells.sum(axis=1)
    fingerprints = [
        (whole - cells[:, change.features].sum(axis=1))[:, None]
        + _hashes(change.values, np.array(change.features, dtype=int)).sum(axis=2)
        for change in changes
    ]
    kinds, _ = pd.factorize(np.concatenate(fingerprints, axis=1).ravel())
    # Kinds are numbered as they first appear, so each first copy sets a new maximum.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
    return firsts, kinds


def replacements(
    changes: Sequence[Change], row: np.ndarray, point: np.ndarray
) -> Iterator[tuple[Change, np.ndarray, np.ndarray]]:
    """For copies given by row and point: each change, which copies it makes, and their values."""
    starts = np.cumsum([0, *(change.n_points for change in changes)])
    numbers = np.arange(len(changes), dtype=np.min_scalar_type(len(changes)))
    owner = np.repeat(numbers, np.diff(starts))[point]
    order = np.argsort(owner, kind="stable")
    bounds = np.searchsorted(owner[order], np.arange(len(changes) + 1))
    for position in np.flatnonzero(np.diff(bounds)).tolist():
        change, copies = changes[position], order[bounds[position] : bounds[position + 1]]
        source = row[copies] if len(change.values) > 1 else [0]
        points = point[copies] - starts[position] if change.n_points > 1 else [0]
        yield change, copies, change.values[source, points]


def _hashes(values: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The SplitMix64 finalizer of each value's bits, salted by its feature."""
    salt = (features.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = np.asarray(values, dtype=float).view(np.uint64) + salt
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
