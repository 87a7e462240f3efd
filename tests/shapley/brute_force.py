"""Shapley values straight from their definition."""

from itertools import combinations
from math import factorial

import numpy as np


def brute_force(predict, rows, background, weights=None, groups=None):
    """`(rows, features, outputs)`, of arrays or frames. `groups` lists a feature's columns."""
    groups = groups or [[j] for j in range(rows.shape[1])]
    n, n_rows, n_background = len(groups), len(rows), len(background)
    ours = rows.take(np.repeat(np.arange(n_rows), n_background), axis=0)
    theirs = background.take(np.tile(np.arange(n_background), n_rows), axis=0)

    def worth(members):
        columns = [column for j in members for column in groups[j]]
        if isinstance(rows, np.ndarray):
            mixed = np.where(np.isin(np.arange(rows.shape[1]), columns), ours, theirs)
        else:
            mixed = theirs.assign(**{name: ours[name].array for name in rows.columns[columns]})
        predictions = np.asarray(predict(mixed), float).reshape(n_rows, n_background, -1)
        return np.average(predictions, axis=1, weights=weights)

    worths = {frozenset(s): worth(s) for size in range(n + 1) for s in combinations(range(n), size)}
    values = [
        sum(
            (worths[s | {j}] - worths[s]) * factorial(len(s)) * factorial(n - len(s) - 1)
            for s in worths
            if j not in s
        )
        for j in range(n)
    ]
    return np.stack(values, axis=1) / factorial(n)


def values_of(result, column="contribution"):
    """A column of the result's table, as `(rows, features, outputs)`."""
    return np.asarray(result.table[column]).reshape(result.contributions.shape).transpose(0, 2, 1)
