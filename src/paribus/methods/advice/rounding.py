"""Values that a person can remember: 3,500 and not 3,487.26."""

import math

import numpy as np

from paribus.data.clocks import DAY, SECOND, from_clock, to_clock
from paribus.data.feature import Feature

_DATE_UNITS = np.array([DAY, 3600 * SECOND, 60 * SECOND, SECOND, 1.0])
_POWERS_OF_TEN = 12


def round_units(feature: Feature, precision: float) -> np.ndarray:
    """What a value may be a multiple of, coarsest first, down to `precision` or just under.

    No unit is finer than the feature's own step, so whole numbers stay whole.
    """
    precision = max(precision, feature.step)
    if feature.kind == "date":
        return _DATE_UNITS[: np.count_nonzero(precision < _DATE_UNITS) + 1]
    if feature.is_duration and precision >= 1:
        return _DATE_UNITS[: np.count_nonzero(precision * SECOND < _DATE_UNITS) + 1] / SECOND
    powers = 10.0 ** (math.floor(math.log10(precision)) + np.arange(_POWERS_OF_TEN, -1, -1))
    return np.outer(powers, (5, 1)).ravel()


def roundest(feature: Feature, near: np.ndarray, far: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Between each `near` and `far`, the first multiple of the coarsest unit that has one.

    NaN where no unit has. A date is round on the clock of its own time zone.
    """
    zone = feature.step_zone if feature.step == DAY else feature.zone
    return from_clock(_roundest(to_clock(near, zone), to_clock(far, zone), units), zone)


def _roundest(near: np.ndarray, far: np.ndarray, units: np.ndarray) -> np.ndarray:
    sign = np.where(far < near, -1.0, 1.0)
    start, end = (sign * near)[:, None], (sign * far)[:, None]
    candidates = multiples(np.ceil(start / units), units)
    fits = (candidates >= start) & (candidates <= end)
    best = candidates[np.arange(len(near)), fits.argmax(axis=1)]
    return np.where(fits.any(axis=1), sign * best + 0.0, np.nan)  # adding zero turns -0 into 0


def multiples(counts: np.ndarray, units: np.ndarray) -> np.ndarray:
    """`counts * units`, such that 3 tenths is 0.3 and not 0.30000000000000004."""
    return counts * np.maximum(units, 1) / np.round(1 / np.minimum(units, 1))
