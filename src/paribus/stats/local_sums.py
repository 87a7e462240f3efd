"""`Design.mean` for many neighborhoods at once: the sums that every local test is made from."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from paribus.stats.inference import Design


class Sums(NamedTuple):
    """Over some rows, of their weight `w`, residual `r`, prediction `p` and expected variance `v`.

    The doubled names are sums over clusters, of products of a cluster's totals of `w`, `w r` and
    `q = w r²`. `w c` stands for a squared weight, raised by the correlation within clusters.
    """

    n: np.ndarray  # clusters
    w: np.ndarray
    w_r: np.ndarray
    w_r2: np.ndarray
    w_p: np.ndarray
    w_p2: np.ndarray
    w_v: np.ndarray
    w_t: np.ndarray  # of the rows whose outcome ties with a predicted quantile
    ww: np.ndarray
    wr: np.ndarray
    rr: np.ndarray
    wq: np.ndarray
    qq: np.ndarray
    wc: np.ndarray
    wc_v: np.ndarray
    wcc_v: np.ndarray
    wcc_vp: np.ndarray

    @property
    def bias(self) -> np.ndarray:
        return self.w_r / self.w

    @property
    def mean_prediction(self) -> np.ndarray:
        return self.w_p / self.w

    @property
    def prediction_spread(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.w_p2 / self.w - self.mean_prediction**2, 0))

    @property
    def n_effective(self) -> np.ndarray:
        """How many independent rows of equal weight would give as steady a mean."""
        return self.w**2 / self.wc

    @property
    def freedom(self) -> np.ndarray:
        """Student's degrees of freedom for a mean over these rows."""
        return np.fmax(self.w**2 / self.ww - 1, 0.5)

    @property
    def standard_error(self) -> np.ndarray:
        """Of the bias. It is infinite for fewer than about two clusters."""
        return self._error_of_mean(self.bias, self.wr, self.rr)

    @property
    def mean_square(self) -> np.ndarray:
        return self.w_r2 / self.w

    @property
    def mean_square_error(self) -> np.ndarray:
        """The standard error of `mean_square`."""
        return self._error_of_mean(self.mean_square, self.wq, self.qq)

    def _error_of_mean(self, mean: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        scatter = np.maximum(second - 2 * mean * first + mean**2 * self.ww, 0)
        return np.where(self.w**2 > 1.5 * self.ww, np.sqrt(scatter / (self.w**2 - self.ww)), np.inf)


@dataclass(frozen=True, eq=False)
class LocalTerms:
    """What each row adds to the sums."""

    design: Design
    terms: np.ndarray  # (rows, outputs, 4), side by side so that a neighbor is one fetch

    @classmethod
    def of(
        cls,
        design: Design,
        residuals: np.ndarray,
        predictions: np.ndarray,
        variances: np.ndarray | float = 1.0,
        ties: np.ndarray | float = 0.0,
    ) -> Self:
        """Each array is `(rows, outputs)`."""
        columns = np.broadcast_arrays(residuals, predictions, variances, ties)
        return cls(design, np.stack(columns, axis=-1, dtype=float))

    def sums(self, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """`(len(Sums), rows, outputs, sizes)`, over the first `size` of each row's `positions`."""
        from paribus.stats.local_kernel import accumulate

        design = self.design
        sums = np.empty((len(Sums._fields), len(positions), self.terms.shape[1], len(sizes)))
        totals = np.zeros((0 if design.clusters is None else design.clusters.max() + 1, 3))
        accumulate(
            positions, sizes, design.weights, self.terms,
            design.clusters, design.correlation, totals, sums,
        )  # fmt: skip
        named = Sums(*sums)
        # A tie counts as under the quantile, or as over it, whichever the model needs.
        named.w_r[...] += np.clip(-named.w_r, 0, named.w_t)
        return sums

    def total(self, rows: np.ndarray) -> Sums:
        """By output."""
        return Sums(*self.sums(rows[None], np.array([len(rows)]))[:, 0, :, 0])
