"""A prediction as people read it: 73% and not 0.726, with its unit, on its side of the cut-off."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from paribus.text import number

if TYPE_CHECKING:
    from paribus.data.schema import Schema
    from paribus.result import About


@dataclass(frozen=True)
class Quantity:
    name: str  # such as "probability of default"
    is_share: bool = False
    unit: str | None = None
    cutoff: float | None = None

    @classmethod
    def of(cls, about: "About", schema: "Schema", output: int | None = None) -> Self:
        is_plain = about.scale == "response"
        has_unit = is_plain and not (about.is_classifier or about.is_rate)
        column = schema.declared.get(about.outcome or "y")
        return cls(
            re.sub(r" = (yes|true)$", "", about.quantity(output), flags=re.IGNORECASE),
            is_plain and about.predicts == "probability",
            column.unit if column and has_unit and about.predicts != "score" else None,
            about.cutoff,
        )

    @property
    def title(self) -> str:
        """For an axis."""
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def text(self, value: float, *bounds: float) -> str:
        return self.texts([value], *bounds)[0]

    def texts(self, values: Sequence[float], *bounds: float) -> list[str]:
        """With digits enough to part the lowest from the highest, and each from the bounds."""
        factor = 100 if self.is_share else 1
        marks = [factor * mark for mark in (*bounds, self.cutoff) if mark is not None]
        exact = [factor * float(value) for value in values]
        marks += [100] * self.is_share  # never round a probability up to certainty
        for digits in range(2 if self.is_share else 3, 10):
            texts = [number(value, digits) for value in exact]
            read = [float(text.replace(",", "").replace("missing", "nan")) for text in texts]
            is_apart = max(read) - min(read) >= 0.5 * (max(exact) - min(exact))
            if is_apart and _sides(read, marks) == _sides(exact, marks):
                break
        return [self._with_unit(text) for text in texts]

    def exact(self, value: float) -> str:
        """A cut-off or a goal, as it was given."""
        return self._with_unit(number(value * (100 if self.is_share else 1), 7))

    def change(self, amount: float) -> str:
        """Its size. Between percentages that is in points."""
        if not self.is_share:
            return self._with_unit(number(abs(amount)))
        text = number(100 * abs(amount), 2)
        return f"{text} point{'s' * (text != '1')}"

    def signed(self, amount: float) -> str:
        return f"{'-' if amount < 0 else '+'}{self.change(amount)}"

    def column(self, values: Sequence[float], sign: str = "") -> list[str]:
        """All with the same decimals, and without the unit, which goes in the heading."""
        scaled = [value * (100 if self.is_share else 1) for value in values]
        return [
            text and text + "%" * (self.is_share and not sign) for text in aligned(scaled, sign)
        ]

    def side(self, value: float) -> str:
        """Such as "over the cut-off of 40%", or nothing if there is none."""
        if self.cutoff is None:
            return ""
        side = "over" if value > self.cutoff else "under" if value < self.cutoff else "at"
        return f"{side} the cut-off of {self.exact(self.cutoff)}"

    def statement(self, row_name: str, value: float) -> str:
        """Such as "For row 7 the probability of default is 73%, over the cut-off of 40%"."""
        side = self.side(value)
        return f"For {row_name} the {self.name} is {self.text(value)}{side and ', '}{side}"

    def _with_unit(self, text: str) -> str:
        if self.is_share or self.unit == "%":
            return f"{text}%"
        return f"{text} {self.unit}" if self.unit else text


def aligned(values: Sequence[float], sign: str = "", digits: int = 3) -> list[str]:
    """Numbers for one column. The largest has `digits`, or more if they would all read alike."""
    known = [float(value) for value in values if math.isfinite(value)] or [0.0]
    size, spread = max(map(abs, known)), max(known) - min(known)
    if size and not 1e-5 <= size < 1e15:
        return [f"{value:{sign}.{digits - 1}e}" if value == value else "" for value in values]
    decimals = digits - 1 - math.floor(math.log10(size or 1))
    if spread > 1e-9 * size:
        decimals = max(decimals, -math.floor(math.log10(spread)))
    while decimals > 0 and all(round(v, decimals) == round(v, decimals - 1) for v in known):
        decimals -= 1
    form = f"{sign}z{',' * (size >= 10_000)}.{max(0, decimals)}f"
    return [format(value, form) if value == value else "" for value in values]


def _sides(values: Sequence[float], marks: Sequence[float]) -> list[int]:
    return [
        0 if math.isclose(value, mark, rel_tol=1e-12) else 1 if value > mark else -1
        for value in values
        for mark in marks
    ]
