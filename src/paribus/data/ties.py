"""Noticing a column that is the sum, difference, product or ratio of two others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from paribus.data.formulas import decimals_of
from paribus.data.table import Table

_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_NOISE = 1e-6  # relative, which allows for single precision
_LEAST_ROWS = 10
_TRIED_ROWS = 200  # which rule out nearly every false candidate before all the rows are read
_MOST_PROBES = 100
_MOST_FEATURES = 2000  # whose pairs fit in memory


@dataclass(frozen=True)
class Tie:
    """In every row of `data`, feature `result` is `left operator right`."""

    result: int
    left: int
    operator: str
    right: int
    decimals: int | None  # to which the result is rounded
    is_exact: bool = True  # the rounding takes nothing away

    @property
    def features(self) -> frozenset[int]:
        return frozenset((self.result, self.left, self.right))

    def compute(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            found = _OPERATIONS[self.operator](rows[:, self.left], rows[:, self.right])
        return found if self.is_exact or self.decimals is None else np.round(found, self.decimals)

    def holds(self, rows: np.ndarray) -> np.ndarray:
        """True too where a column that it reads is missing, but not for a division by zero."""
        own, left, right = rows[:, self.result], rows[:, self.left], rows[:, self.right]
        is_off = _is_off(
            own, left, self.operator, right, 0 if self.is_exact else _slack(self.decimals)
        )
        return ~is_off & ~np.isinf(self.compute(rows))


def find_ties(data: Table) -> list[Tie]:
    """Every way to write each tie: an exact sum is also found as two differences."""
    tried = data.values[:: 1 + len(data) // _TRIED_ROWS]
    numbers = [
        j
        for j, feature in enumerate(data.schema)
        if feature.kind == "number" and _count_distinct(data.values[:, j], tried[:, j]) > 1
    ][:_MOST_FEATURES]
    sample = np.random.default_rng(0).permutation(tried[:, numbers])
    ties = []
    for operator, result, left, right in _candidates(sample):
        tie = _confirmed(data.values, numbers[result], numbers[left], operator, numbers[right])
        ties += [tie] if tie else []
    return ties


def _count_distinct(column: np.ndarray, tried: np.ndarray) -> int:
    """Up to three."""
    count = len(np.unique(tried[np.isfinite(tried)]))
    return min(3, count if count > 1 else len(np.unique(column[np.isfinite(column)])))


def _candidates(rows: np.ndarray) -> Iterator[tuple[str, int, int, int]]:
    """Look each column up among the sorted results of all pairs in one row, then sift by others."""
    slack = [_slack(decimals_of(column)) for column in rows.T]
    is_open = np.array([_count_distinct(column, column) > 2 for column in rows.T], bool)
    is_telling = np.isfinite(rows) & (rows != 0)  # a zero matches too many pairs
    for _ in range(_MOST_PROBES):
        if not is_open.any():
            return
        best = np.argmax((is_telling & is_open).sum(axis=1))
        probe, results = rows[best], np.flatnonzero(is_open & is_telling[best])
        is_open[results] = False
        for operator, operation in _OPERATIONS.items():
            with np.errstate(all="ignore"):
                pairs = operation.outer(probe, probe)
            if operator in "+*":
                pairs[np.tril_indices(len(probe), -1)] = np.nan
            order = np.argsort(pairs, axis=None)
            ordered = pairs.ravel()[order]
            for result in results:
                # Wide, since a difference of large numbers has their noise.
                reach = slack[result] + 1000 * _NOISE * np.abs(probe[result])
                first = ordered.searchsorted(probe[result] - reach)
                end = ordered.searchsorted(probe[result] + reach, side="right")
                left, right = np.divmod(order[first:end], len(probe))
                is_kept = (left != result) & (right != result)
                for row in (rows[i] for i in np.argsort(~is_telling[:, result], kind="stable")):
                    left, right = left[is_kept], right[is_kept]
                    if not len(left):
                        break
                    is_kept = ~_is_off(row[result], row[left], operator, row[right], slack[result])
                else:
                    for one, other in zip(left[is_kept], right[is_kept], strict=True):
                        yield operator, int(result), int(one), int(other)


def _confirmed(values: np.ndarray, result: int, left: int, operator: str, right: int) -> Tie | None:
    own, first, second = values[:, result], values[:, left], values[:, right]
    decimals = decimals_of(own)
    is_known = np.isfinite(own) & np.isfinite(first) & np.isfinite(second)
    slack = _slack(decimals)
    if is_known.sum() < _LEAST_ROWS or _is_off(own, first, operator, second, slack).any():
        return None
    if any((np.abs(own - each)[is_known] <= 2 * slack).all() for each in (first, second)):
        return None  # a copy of one column, with which the other has nothing to do
    is_exact = not _is_off(own, first, operator, second, 0).any()
    if not is_exact and own[is_known].std() < 4 * slack:
        return None  # rounded so coarsely that much else would fit
    return Tie(result, left, operator, right, decimals, is_exact)


def _slack(decimals: int | None) -> float:
    return 0 if decimals is None else 0.5 * 10.0**-decimals


def _is_off(
    own: np.ndarray, left: np.ndarray, operator: str, right: np.ndarray, slack: float
) -> np.ndarray:
    """A row in which either side is missing or infinite says nothing."""
    with np.errstate(all="ignore"):
        gap = np.abs(_OPERATIONS[operator](left, right) - own)
    size = np.abs(left) + np.abs(right) if operator in "+-" else np.abs(own)
    return np.isfinite(gap) & (gap > slack + _NOISE * size)
