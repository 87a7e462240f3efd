"""Each feature's distinct values, which are all that a pipeline's steps need be given."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from paribus.engines.interface import Change


def coded_by_value(
    rows: np.ndarray, changes: Sequence[Change]
) -> tuple[np.ndarray, list[Change], list[np.ndarray]]:
    """The rows and changes as positions among each feature's distinct values, and those values."""
    codes = np.zeros(rows.shape, np.intp, order="F")
    coded = [Change(c.features, np.empty(c.values.shape, np.intp)) for c in changes]
    cells = [[(source, target)] for source, target in zip(rows.T, codes.T, strict=True)]
    for change, twin in zip(changes, coded, strict=True):
        for position, feature in enumerate(change.features):
            cells[feature].append((change.values[..., position], twin.values[..., position]))
    values = []
    for pairs in cells:
        if len(pairs) == len(rows) == 1:
            values.append(pairs[0][0])
            continue
        together = np.concatenate([source.ravel() for source, _ in pairs], dtype=float)
        positions, distinct = pd.factorize(together.view(np.int64))
        values.append(distinct.view(float))
        start = 0
        for _, target in pairs:
            target[...] = positions[start : start + target.size].reshape(target.shape)
            start += target.size
    return codes, coded, values
