"""Between moments and what a time zone's clock shows, both in microseconds since 1970."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

SECOND = 1e6
DAY = 86_400 * SECOND

# pandas fails near the years 1 and 9999, which often stand for "never". No clock changes out there.
_CONVERTIBLE = np.array(["1700-01-01", "9999-12-29"], "datetime64[us]").astype(float)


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
    within = np.clip(np.nan_to_num(values), *_CONVERTIBLE).astype(np.int64)
    times = pd.DatetimeIndex(within.ravel().view("datetime64[us]"))
    return values + (convert(times).asi8.reshape(within.shape) - within)
