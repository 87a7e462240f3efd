"""One feature: what kind it is, and how its values are coded as floats."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any, Literal

import numpy as np

from paribus.data.clocks import DAY, from_clock, to_clock
from paribus.text import MISSING, number

Kind = Literal["number", "date", "category"]

# A NaN has spare bits. The highest say which kind of missing it is, and survive any precision.
_KIND_SHIFT, MOST_MISSING_CODES = 42, 2**9
_NAN_BITS = np.array(np.nan).view(np.int64)


@dataclass(frozen=True, eq=False)
class Feature:
    """A number is itself, a date is microseconds since 1970 (UTC), a category is its position
    in `levels`, and a missing value of any kind is NaN. Booleans are categories."""

    key: Hashable  # the column's name as the user's table has it
    kind: Kind
    dtype: Any  # the column's type in the user's library
    levels: tuple[Any, ...] = field(default=(), repr=False)
    is_ordered: bool = False
    is_integer: bool = False  # the type holds whole numbers only
    precision: type = np.float64  # or a narrower float, if that is the type
    decimals: int | None = None  # the digits after the point, in a decimal type
    step: float = 0.0  # every known value is a multiple of this: 1, SECOND, DAY, or 0 for none
    zone: tzinfo | None = None
    step_zone: tzinfo | None = None  # on whose clock the days are whole, if not on UTC's
    missing: Any = np.nan  # how the column spells a missing value; encoders tell None from NaN
    # What the model is given for each kind of missing value, coded. A plain NaN is the first.
    missing_codes: tuple[float, ...] = ()
    dummies: tuple[str, ...] = ()  # the model's columns for the last levels, one each
    off_and_on: tuple[float, float] = (0, 1)  # of a dummy, which may have been standardized
    given_label: str | None = None
    unit: str | None = None
    words: Mapping[float, str] = field(default_factory=dict, repr=False)  # for coded values
    reason: str | None = None

    @property
    def label(self) -> str:
        """The name in sentences and charts."""
        return self.given_label or self.name

    @property
    def title(self) -> str:
        """For an axis, such as "yearly income (€)"."""
        return f"{self.label} ({self.unit})" if self.unit else self.label

    @property
    def name(self) -> str:
        return str(self.key)

    @property
    def is_categorical(self) -> bool:
        return self.kind == "category"

    @property
    def is_duration(self) -> bool:
        """Durations are coded as numbers, in seconds."""
        is_timed = str(self.dtype).lower().startswith(("timedelta", "duration"))
        return is_timed and self.kind == "number"

    @cached_property
    def codes(self) -> dict[Any, int]:
        """Each level's position."""
        return {level: code for code, level in enumerate(self.levels)}

    def without_codes(self, values: np.ndarray) -> np.ndarray:
        """With NaN for each code that means missing, in a way that `with_codes` can undo."""
        hidden = values
        for kind, code in enumerate(self.missing_codes):
            marked = (_NAN_BITS | (kind << _KIND_SHIFT)).view(float)
            hidden = np.where(values == code, marked, hidden)
        return hidden

    def with_codes(self, values: np.ndarray) -> np.ndarray:
        if not self.missing_codes:
            return values
        kinds = (np.asarray(values, float).view(np.int64) >> _KIND_SHIFT) % MOST_MISSING_CODES
        return np.where(np.isnan(values), np.take(self.missing_codes, kinds, mode="clip"), values)

    def stored(self, values: np.ndarray) -> np.ndarray:
        """The values at the column's own precision, so that what is shown is what is scored."""
        if self.kind == "date" or self.decimals is not None:
            return np.round(values, self.decimals or 0)
        return values.astype(self.precision, copy=False).astype(float, copy=False)

    def shortest(self, values: np.ndarray) -> np.ndarray:
        """The numbers as they were typed: single precision stores 0.3 as 0.30000001."""
        if self.precision is np.float64:
            return values
        return values.astype(self.precision).astype(str).astype(float)

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """The nearest values like the column's own: whole numbers or days, if it has those."""
        return self.stored(self.at_steps(np.round(self.in_steps(values))) if self.step else values)

    def rounded_up(self, values: np.ndarray) -> np.ndarray:
        if not self.step:
            return values
        below = np.floor(self.in_steps(values))  # not ceil: a day may begin after its midnight
        return self.at_steps(below + (self.at_steps(below) < values))

    def in_steps(self, values: np.ndarray) -> np.ndarray:
        """As counts of `step`, or of ones if there is none."""
        return to_clock(values, self.step_zone) / (self.step or 1.0)

    def at_steps(self, counts: np.ndarray) -> np.ndarray:
        return from_clock(counts * (self.step or 1.0), self.step_zone)

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """A result's `value` column: NaN for a category, and days since 1970 for a date."""
        if self.is_categorical:
            return np.full(values.shape, np.nan)
        return values / DAY if self.kind == "date" else values

    def worded(self, value: float, text: str | None = None) -> str:
        """One value for a sentence or a chart: the user's word for it, or `text` with the unit."""
        if (words := self.words.get(float(self.with_codes(np.array(value))))) is not None:
            return words
        text = text or self.text(value)
        if not self.unit or np.isnan(value):
            return text
        return f"{text}%" if self.unit == "%" else f"{text} {self.unit}"

    def text(self, value: float) -> str:
        """One value as a table shows it."""
        if np.isnan(value):
            is_taken = any(level == MISSING for level in self.levels)
            return f"({MISSING})" if is_taken else MISSING
        if self.is_categorical:
            return str(self.levels[int(value)])
        if self.is_duration and abs(value) < timedelta.max.total_seconds():
            sign = "-" if value < 0 else ""
            return sign + str(timedelta(seconds=abs(value))).removesuffix(", 0:00:00")
        if self.kind == "number":
            return number(value, digits=5)
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=value)
        local = moment.astimezone(self.zone or UTC).replace(tzinfo=None)
        return local.isoformat(" ", "seconds").removesuffix(" 00:00:00")
