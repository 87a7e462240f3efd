"""How far a column's distribution has moved between two samples, and whether chance explains it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc, rel_entr

from paribus.data.distribution import Distribution
from paribus.stats.inference import Design
from paribus.stats.segments import FEWEST_SHOWN, MOST_READ_LEVELS, Segments

_N_RANGES = 10
_TAIL = 0.02  # of the rows, at either end
_MARGIN = 0.1  # of the range, beyond which a value is well outside it
_EMPTY_SHARE = 1e-4  # what an empty segment counts as in the PSI, which has its logarithm
_FEWEST_CLUSTERS = 10  # to estimate a design effect from
_MOST_EXCESS = 0.2  # of a sparse cell's mean G over 1, which is largest near a count of one


def common_segments(
    before: np.ndarray, now: np.ndarray, is_categorical: bool, weights: np.ndarray | None
) -> tuple[Segments, np.ndarray]:
    """For both columns, end to end, and the group that each segment counts under in the PSI.

    Numbers go by the earlier column's deciles, with a group on either side for values well outside
    its range. The tails are segments of their own, for a test to see a move within an end decile.
    Levels are the commonest of both, as those picked in one would seem to shrink in the other.
    """
    both, known = np.concatenate([before, now]), Distribution.of(before, weights)
    if is_categorical or not known.has_more_than(_N_RANGES):
        segments = Segments.by_level(both, MOST_READ_LEVELS, least_rows=FEWEST_SHOWN)
        return segments, np.arange(len(segments))
    deciles, ends = Segments.by_quantile(before, _N_RANGES, weights).cuts, known.values[[0, -1]]
    assert deciles is not None
    bounds = np.union1d(deciles, ends + _MARGIN * np.ptp(ends) * np.array([-1, 1]))
    low, high = known.values_at(np.array([_TAIL, 1 - _TAIL]))
    cuts = np.union1d(bounds, [np.nextafter(low, -np.inf), high])
    groups = np.append(np.searchsorted(bounds, cuts), len(bounds) + np.arange(2))
    return Segments.at(both, cuts), groups


class Histogram(NamedTuple):
    shares: np.ndarray  # by segment; missing is the last
    n_effective: float  # independent rows that would be as precise

    @classmethod
    def of(cls, codes: np.ndarray, n_segments: int, design: Design) -> Self:
        shares = np.bincount(codes, design.shares, n_segments)
        is_plain = design.clusters is None and not np.ptp(design.weights)
        if is_plain or design.n_effective < _FEWEST_CLUSTERS:
            return cls(shares, design.n_effective)
        return cls(shares, _least_effective_size(codes, shares, design))


def _least_effective_size(codes: np.ndarray, shares: np.ndarray, design: Design) -> float:
    """By the largest generalized design effect of Rao and Scott (1981), which is on the safe side.

    It differs by column: a customer's age is the same in all their rows, and a payment is not.
    """
    clusters = np.arange(len(codes)) if design.clusters is None else design.clusters
    is_filled = shares > 0
    sums = csr_array((design.shares, (clusters, codes)), (design.n_clusters, len(shares)))
    centering = np.eye(len(shares)) - shares
    covariance = (centering.T @ (sums.T @ sums).toarray() @ centering)[is_filled][:, is_filled]
    roots = np.sqrt(shares[is_filled])
    largest = np.linalg.eigvalsh(covariance / roots / roots[:, None])[-1]
    if is_filled.sum() == 1:
        return design.n_effective
    largest *= design.n_effective / (design.n_effective - 1)
    return float(1 / max(largest, design.shares @ design.shares))


def psi(before: Sequence[float] | np.ndarray, now: Sequence[float] | np.ndarray) -> float:
    """The population stability index of two sets of shares, which is Jeffreys' divergence."""
    old, new = (np.maximum(side, _EMPTY_SHARE) for side in (before, now))
    return float((new - old) @ np.log(new / old))


def shift_p_value(before: Histogram, now: Histogram) -> float:
    """By the G-test, which unlike Pearson's is not set off by one row in a rare segment.

    The correction for small counts is after Williams (1976).
    """
    sizes, shares = np.array([before.n_effective, now.n_effective]), [before.shares, now.shares]
    pooled = sizes @ shares / sizes.sum()
    expected = pooled[pooled > 0] / (1 / sizes).sum()
    if len(expected) < 2:
        return 1.0
    g = 2 * sizes @ rel_entr(shares, pooled).sum(axis=1)
    excess = np.minimum(1 / (6 * expected), _MOST_EXCESS).mean()
    return float(chdtrc(len(expected) - 1, max(0, g) / (1 + excess)))
