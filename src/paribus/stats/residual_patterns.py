"""Which features, and which pairs of them, the mean residual depends on."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc

from paribus._runtime.blocks import Runner, row_blocks

_MOST_FEATURES = 6
_MOST_PAIRS = 3
_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Terms:
    """What each row adds to a group's total residual, and to two estimates of its variance.

    A test takes the larger: the residuals' own fails for skewed noise and rare outcomes, and the
    expected one for uneven noise.
    """

    weights: np.ndarray
    residuals: np.ndarray
    square_weights: np.ndarray
    expected: np.ndarray  # each residual's variance if the model is right

    def stacked(self) -> np.ndarray:
        variances = [self.residuals**2, self.expected] * self.square_weights
        return np.vstack([self.weights * self.residuals, variances])

    def without(self, groups: np.ndarray) -> "Terms":
        """With the mean residual of each group taken out."""
        totals = np.bincount(groups, self.weights)
        means = np.bincount(groups, self.weights * self.residuals) / np.where(totals, totals, 1)
        residuals = self.residuals - means[groups]
        return Terms(self.weights, residuals, self.square_weights, self.expected)


def single_effects(
    terms: Terms, fine: list[np.ndarray], coarse: list[np.ndarray], level: float
) -> tuple[np.ndarray, Terms]:
    """The strength of each feature's effect, and the terms without those effects.

    The strongest is taken out before the rest are tested again, so that a feature is not chosen
    only because it goes with another.
    """
    terms = terms.without(np.zeros(len(terms.weights), dtype=np.uint8))
    strengths, candidates = np.zeros(len(fine)), np.arange(len(fine))
    while len(candidates) and np.count_nonzero(strengths) < _MOST_FEATURES:
        stacked = terms.stacked()
        tests = [_chi_square(_totals(fine[j], stacked)) for j in candidates]
        total, largest, n_groups = np.array([(x.sum(), x.max(), n.sum()) for x, n in tests]).T
        found = _strength(total, largest, n_groups, level / len(fine))
        if not found.any():
            break
        best = candidates[found.argmax()]
        strengths[best] = found.max()
        terms = terms.without(fine[best]).without(coarse[best])
        candidates = candidates[(found > 0) & (candidates != best)]
    return strengths, terms


def pair_effects(
    terms: Terms, coarse: list[np.ndarray], level: float, runner: Runner
) -> np.ndarray:
    """For each feature, its strength in the strongest few pairs, each tested on a grid."""
    strengths = np.zeros(len(coarse))
    if len(coarse) < 2:
        return strengths
    starts = np.cumsum([0, *(int(groups.max()) + 1 for groups in coarse)])
    stacked = terms.stacked()
    scale = np.sqrt(stacked[1:].mean()) or 1.0
    stacked = (stacked / [[scale], [scale**2], [scale**2]]).astype(np.float32)
    blocks = row_blocks(stacked.shape[1], _BLOCK_CELLS // starts[-1])
    totals = sum(runner.map(partial(_pair_totals, coarse, starts, stacked), blocks), np.zeros(1))
    first, second = np.triu_indices(len(coarse), 1)
    parts, is_filled = _chi_square(totals)
    total, largest, n_cells = (
        how.reduceat(how.reduceat(cells, starts[:-1], 0), starts[:-1], 1)[first, second]
        for how, cells in ((np.add, parts), (np.maximum, parts), (np.add, is_filled))
    )
    found = _strength(total, largest, n_cells, level / len(first))
    for pair in np.argsort(-found, kind="stable")[:_MOST_PAIRS]:
        if found[pair] >= found.max() / 2:
            strengths[[first[pair], second[pair]]] += found[pair]
    return strengths


def _totals(groups: np.ndarray, stacked: np.ndarray) -> np.ndarray:
    positions = groups.astype(np.intp)
    return np.array([np.bincount(positions, term) for term in stacked])


def _pair_totals(
    coarse: list[np.ndarray], starts: np.ndarray, stacked: np.ndarray, block: slice
) -> np.ndarray:
    """Each term's total in every cell of every pair's grid, as products of indicator columns."""
    indicators = np.empty((starts[-1], block.stop - block.start), dtype=np.float32)
    for groups, start, end in zip(coarse, starts, starts[1:], strict=False):
        indicators[start:end] = groups[block] == np.arange(end - start, dtype=np.uint8)[:, None]
    residuals, *variances = stacked[:, block]
    # A matrix times its own transpose takes half the work, but needs terms of one sign.
    shortfall, excess = (_gram(indicators, sign * residuals) for sign in (-1, 1))
    return np.array([excess - shortfall, *(_gram(indicators, term) for term in variances)])


def _gram(indicators: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The totals of the positive terms."""
    rows = np.flatnonzero(terms > 0)
    scaled = indicators.take(rows, axis=1) * np.sqrt(terms[rows])
    return scaled @ scaled.T


def _chi_square(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's part in the statistic, and whether it has any rows."""
    variance = np.maximum(totals[1], totals[2])
    is_filled = variance > 0
    return totals[0] ** 2 / np.where(is_filled, variance, np.inf), is_filled.astype(int)


def _strength(
    total: np.ndarray, largest: np.ndarray, n_groups: np.ndarray, level: float
) -> np.ndarray:
    """A measure proportional to the size of the effect, or zero if it could be chance.

    The total over the groups finds a broad effect, and the largest part a narrow one.
    """
    freedom = np.maximum(n_groups - 1, 1)
    p_value = 2 * np.minimum(chdtrc(freedom, total), n_groups * chdtrc(1, largest))
    return np.sqrt(np.maximum(total - freedom, largest)) * ((p_value < level) & (n_groups > 1))
