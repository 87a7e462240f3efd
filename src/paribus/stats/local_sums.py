"""The sums over a row's nearest neighbors from which every local test is worked out."""

from typing import NamedTuple

import numpy as np

from paribus._runtime.compiling import kernel


class Sums(NamedTuple):
    """Sums of terms in a row's weight `w`, residual `r`, prediction `p` and `v = p(1 - p)`.

    `c` is the weight of the row and its copies together, so `w * c` stands where independent rows
    would have a squared weight.
    """

    w: np.ndarray
    w_r: np.ndarray
    w_r2: np.ndarray
    w_p: np.ndarray
    w_v: np.ndarray
    wc: np.ndarray
    wc_r: np.ndarray
    wc_r2: np.ndarray
    wc_r4: np.ndarray
    wc_v: np.ndarray
    wcc_v: np.ndarray
    wcc_vp: np.ndarray

    @property
    def bias(self) -> np.ndarray:
        return self.w_r / self.w

    @property
    def n_effective(self) -> np.ndarray:
        """How many independent rows of equal weight would give as steady a mean."""
        return self.w**2 / self.wc

    @property
    def freedom(self) -> np.ndarray:
        """Student's degrees of freedom for a mean over these rows."""
        return np.fmax(self.n_effective - 1, 0.5)

    @property
    def standard_error(self) -> np.ndarray:
        """Of the bias. It is infinite for fewer than about two rows."""
        return self._error_of_mean(self.bias, self.wc_r, self.wc_r2)

    @property
    def mean_square(self) -> np.ndarray:
        return self.w_r2 / self.w

    @property
    def mean_square_error(self) -> np.ndarray:
        """The standard error of `mean_square`."""
        return self._error_of_mean(self.mean_square, self.wc_r2, self.wc_r4)

    def _error_of_mean(self, mean: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        scatter = np.maximum(second - 2 * mean * first + mean**2 * self.wc, 0)
        return np.where(self.n_effective > 1.5, np.sqrt(scatter / (self.w**2 - self.wc)), np.inf)


def local_sums(
    positions: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    copy_weights: np.ndarray,
    residuals: np.ndarray,
    predictions: np.ndarray,
) -> np.ndarray:
    """`(len(Sums), rows, outputs, sizes)`, over the first `size` of each row's `positions`."""
    sums = np.empty((len(Sums._fields), len(positions), residuals.shape[1], len(sizes)))
    _accumulate(positions, sizes, weights, copy_weights, residuals, predictions, sums)
    return sums


@kernel
def _accumulate(
    positions: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    copy_weights: np.ndarray,
    residuals: np.ndarray,
    predictions: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(positions)):
        for output in range(residuals.shape[1]):
            w1 = w_r = w_r2 = w_p = w_v = wc = wc_r = wc_r2 = wc_r4 = wc_v = wcc_v = wcc_vp = 0.0
            for step in range(len(sizes)):
                for rank in range(sizes[step - 1] if step else 0, sizes[step]):
                    i = positions[row, rank]
                    w, c = weights[i], copy_weights[i]
                    r, p = residuals[i, output], predictions[i, output]
                    v = p * (1 - p)
                    w1 += w
                    w_r += w * r
                    w_r2 += w * r * r
                    w_p += w * p
                    w_v += w * v
                    wc += w * c
                    wc_r += w * c * r
                    wc_r2 += w * c * r * r
                    wc_r4 += w * c * r * r * r * r
                    wc_v += w * c * v
                    wcc_v += w * c * c * v
                    wcc_vp += w * c * c * v * p
                so_far = (w1, w_r, w_r2, w_p, w_v, wc, wc_r, wc_r2, wc_r4, wc_v, wcc_v, wcc_vp)
                for term in range(len(so_far)):
                    sums[term, row, output, step] = so_far[term]
