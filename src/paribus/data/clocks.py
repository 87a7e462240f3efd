"""Between moments and what a time zone's clock shows, both in microseconds since 1970."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

import numpy as np


def to_clock(moments: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    if zone is None:
        return moments
    return _converted(moments, lambda t: t.tz_localize("UTC").tz_convert(zone).tz_localize(None))


def from_clock(readings: np.ndarray, zone: tzinfo | None) -> np.ndarray:
    """The first moment at which the clock shows each reading, or has skipped past it."""
    if zone is None:
        return readings
    return _converted(
        readings, lambda t: t.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    )


def _converted(values: np.ndarray, convert: Callable[[Any], Any]) -> np.ndarray:
    import pandas as pd

    converted, is_known = np.array(values, float), np.isfinite(values)
    times = pd.DatetimeIndex(converted[is_known].astype(np.int64).view("datetime64[us]"))
    converted[is_known] = convert(times).asi8
    return converted
