"""What is drawn for one row: background rows, each paired with its own order of the features.

The background is cut into strata of like predictions, and each stratum is drawn from twice. The
two halves are independent, so their differences show the sampling error.
"""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Fixed, so that a row's values depend on neither the machine nor the other rows explained.
_PREDICTIONS_PER_ROW = 2**15
_FEWEST_STRATA = 64


class Draws(NamedTuple):
    """The first two axes are `(half, stratum)`."""

    positions: np.ndarray  # in the background
    weights: np.ndarray  # each half sums to 1, on average
    ranks: np.ndarray  # each feature's place in the order


@dataclass(frozen=True, eq=False)
class Design:
    background: np.ndarray
    shares: np.ndarray  # the background's weights, which sum to 1
    means: np.ndarray  # its mean prediction
    n_strata: int
    order: np.ndarray  # its rows as they lie along the strata
    chances: np.ndarray  # each one's share of the draws
    ends: np.ndarray  # the running sum of those, in `order`
    is_whole: bool  # no stratum has more than one row

    @classmethod
    def of(cls, background: np.ndarray, weights: np.ndarray, predictions: np.ndarray) -> "Design":
        n_strata = max(_FEWEST_STRATA, _PREDICTIONS_PER_ROW // (4 * background.shape[1]))
        shares = weights / weights.sum()
        means = shares @ predictions
        # Rows with extreme predictions are drawn more often and weigh less, so that a rare one
        # neither is missed nor swings the estimate.
        distances = abs(predictions - means).sum(axis=1)
        chances = shares * (1 + distances / (shares @ distances or 1))
        chances /= chances.sum()
        is_whole = len(background) <= 2 * n_strata
        if is_whole:
            counts = np.maximum(1, np.round(chances * max(n_strata, len(background))))
            chances, n_strata = counts / counts.sum(), int(counts.sum())
        order = np.argsort(predictions[:, predictions.var(axis=0).argmax()], kind="stable")
        ends = np.cumsum(chances[order])
        return cls(background, shares, means, n_strata, order, chances, ends, is_whole)

    @property
    def n_orders(self) -> int:
        """Two draws in each stratum, and each order also backwards."""
        return 4 * self.n_strata

    def draw(self, row: np.ndarray, random_state: int | None) -> Draws:
        """Rows draw apart, so that their errors average out, each by its own values."""
        seed = None if random_state is None else [random_state, zlib.crc32(row.tobytes())]
        rng = np.random.default_rng(seed)
        shape, n_features = (2, self.n_strata), self.background.shape[1]
        spots = (np.arange(self.n_strata) + rng.random(shape)) / self.n_strata
        positions = self.order[np.searchsorted(self.ends[:-1], spots)]
        weights = self.shares[positions] / self.chances[positions] / self.n_strata
        ranks = np.broadcast_to(np.arange(n_features, dtype=np.int32), (*shape, n_features))
        return Draws(positions, weights, rng.permuted(ranks, axis=-1))
