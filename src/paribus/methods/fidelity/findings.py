"""What is found for one row and output."""

from enum import IntEnum

import numpy as np

MOST_REMOTE = 0.99


class Verdict(IntEnum):
    """In the order in which they apply."""

    UNCOVERED = 0
    OVER = 1
    UNDER = 2
    NOISY = 3
    FITS = 4
    INCONCLUSIVE = 5


VERDICT_NAMES = ("uncovered", "overpredicts", "underpredicts", "noisy", "fits", "inconclusive")

MEASURES = (
    "bias", "bias_low", "bias_high", "p_value", "local_error", "error_ratio",
    "remoteness", "ks_statistic", "ks_p_value",
)  # fmt: skip

FINDING = np.dtype(
    [
        *((name, float) for name in MEASURES),
        ("tolerance", float),
        ("n_neighbors", np.int32),
        ("apart", np.int32, 3),  # the features in which a remote row differs most, then -1
        ("neighborhood", np.int8),
        ("verdict", np.int8),
    ],
    align=True,
)
