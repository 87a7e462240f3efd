"""The compiled loop behind `LocalTerms.sums`. Importing this loads Numba."""

import numpy as np

from paribus._runtime.compiling import kernel


@kernel
def accumulate(
    positions: np.ndarray, sizes: np.ndarray, weights: np.ndarray, terms: np.ndarray,
    clusters: np.ndarray | None, correlation: float, totals: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Fill `sums[term, row, output, size]` with the fields of `Sums`, in their order.

    `totals` is zeroed room for each cluster's running weight, residual and square.
    """
    for row in range(len(positions)):
        for output in range(terms.shape[1]):
            n = w1 = w_r = w_r2 = w_p = w_p2 = w_v = w_t = ww = wr = rr = wq = qq = 0.0
            wc = wc_v = wcc_v = wcc_vp = 0.0
            for size in range(len(sizes)):
                for rank in range(sizes[size - 1] if size else 0, sizes[size]):
                    i = positions[row, rank]
                    w, p, v = weights[i], terms[i, output, 1], terms[i, output, 2]
                    r = w * terms[i, output, 0]
                    q = r * terms[i, output, 0]
                    own_w = own_r = own_q = 0.0
                    if clusters is not None:
                        own = totals[clusters[i]]
                        own_w, own_r, own_q = own[0], own[1], own[2]
                        own[0], own[1], own[2] = own_w + w, own_r + r, own_q + q
                    n += own_w == 0
                    w1 += w
                    w_r += r
                    w_r2 += q
                    w_p += w * p
                    w_p2 += w * p * p
                    w_v += w * v
                    w_t += w * terms[i, output, 3]
                    ww += w * (w + 2 * own_w)
                    wr += w * (r + own_r) + own_w * r
                    rr += r * (r + 2 * own_r)
                    wq += w * (q + own_q) + own_w * q
                    qq += q * (q + 2 * own_q)
                    tied = correlation * own_w
                    c, cc = w + 2 * tied, w * w + 3 * tied * (w + tied)
                    wc += w * c
                    wc_v += w * c * v
                    wcc_v += w * cc * v
                    wcc_vp += w * cc * v * p
                so_far = (
                    n, w1, w_r, w_r2, w_p, w_p2, w_v, w_t,
                    ww, wr, rr, wq, qq, wc, wc_v, wcc_v, wcc_vp,
                )  # fmt: skip
                for term in range(len(so_far)):
                    sums[term, row, output, size] = so_far[term]
            if clusters is not None:
                for rank in range(sizes[-1]):
                    totals[clusters[positions[row, rank]]] = 0
