"""The trade-off along the cut-off: what each choice of it would flag, catch and get right."""

from typing import NamedTuple

import numpy as np

from paribus.stats.segments import FEWEST_SHOWN, Segments

_N_STEPS, _DIGITS = 50, 4


class Cutoff(NamedTuple):
    """Shares by weight, if the rows predicted at or above `cutoff` were flagged."""

    cutoff: float
    n_flagged: int
    flagged: float
    true_positive_rate: float
    false_positive_rate: float
    precision: float


def along_cutoffs(predictions: np.ndarray, events: np.ndarray, weights: np.ndarray) -> list[Cutoff]:
    """Ascending, with enough rows between any two to give none away. Both classes must occur."""
    marks = np.quantile(predictions, np.arange(1, _N_STEPS) / _N_STEPS, method="higher")
    cuts = np.unique([float(f"{mark:.{_DIGITS}g}") for mark in marks])
    codes = Segments.at(-predictions, -cuts[::-1]).codes  # so that a range holds its lower end
    counts, flagged, caught = (
        np.bincount(codes, w, len(cuts) + 1).cumsum() for w in (None, weights, weights * events)
    )
    found: list[Cutoff] = []
    for k, cut in enumerate(cuts[::-1].tolist()):
        n_added = counts[k] - (found[-1].n_flagged if found else 0)
        if min(n_added, counts[-1] - counts[k]) >= FEWEST_SHOWN:
            wrong = (flagged[k] - caught[k]) / (flagged[-1] - caught[-1])
            shares = flagged[k] / flagged[-1], caught[k] / caught[-1], wrong, caught[k] / flagged[k]
            found.append(Cutoff(cut, int(counts[k]), *shares))
    return found[::-1]
