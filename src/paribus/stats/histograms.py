"""The book's comparison of the neighbors' residuals with all the others': two histograms, and the
Kolmogorov-Smirnov test (Biecek and Burzykowski, 2021, chapter 12)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import kolmogorov

_BINS = 20


@dataclass(frozen=True, eq=False)
class ResidualRanks:
    """One output's residuals in order, so that a test costs only as much as its neighbors."""

    rank_of_row: np.ndarray
    weights: np.ndarray  # by rank, as are the next two
    below: np.ndarray  # the weight of the rows with a smaller residual
    up_to: np.ndarray  # and of those with an equal one too
    square_weight: float

    @classmethod
    def of(cls, residuals: np.ndarray, weights: np.ndarray) -> "ResidualRanks":
        order = np.argsort(residuals)
        ranks = np.empty(len(order), dtype=np.int32)
        ranks[order] = np.arange(len(order))
        ordered, before = residuals[order], np.append(0, np.cumsum(weights[order]))
        below, up_to = (before[np.searchsorted(ordered, ordered, s)] for s in ("left", "right"))
        return cls(ranks, weights[order], below, up_to, float(np.sum(weights**2)))

    def kolmogorov_smirnov(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `positions`: the statistic, and its p-value in the limit."""
        ranks = np.sort(self.rank_of_row.take(positions), axis=1).astype(np.intp)
        weights = self.weights.take(ranks)
        passed = np.cumsum(weights, axis=1)
        total = self.up_to[-1]
        near, far = passed[:, -1], total - passed[:, -1]
        # The gap between the two curves is `passed / near - (all passed - passed) / far`. It peaks
        # at a neighbor's residual, and dips just before one.
        stretch = (total / near)[:, None]
        peak = (passed * stretch - self.up_to.take(ranks)).max(axis=1)
        dip = (self.below.take(ranks) - (passed - weights) * stretch).max(axis=1)
        statistic = np.clip(np.maximum(peak, dip) / far, 0, 1)
        near_square = np.einsum("ij,ij->i", weights, weights)
        variance = near_square / near**2 + (self.square_weight - near_square) / far**2
        return statistic, kolmogorov(statistic / np.sqrt(variance))


def round_edges(low: float, high: float) -> np.ndarray:
    """About twenty bins with round edges. Each holds its right edge, and no value is left out."""
    wanted = max(high - low, 1e-6 * max(abs(low), abs(high))) / _BINS or 1.0
    power = int(np.floor(np.log10(wanted)))
    step = min((1, 2, 5, 10), key=lambda unit: abs(np.log(unit * 10.0**power / wanted)))
    first, last = np.floor(np.array([low, high]) / (step * 10.0**power))
    edges = np.round(np.arange(first - 1, last + 3) * step * 10.0**power, -power)
    return edges[np.searchsorted(edges, low) - 1 : np.searchsorted(edges, high) + 1]


def bin_of(residuals: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.searchsorted(edges, residuals) - 1
