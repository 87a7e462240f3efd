"""Numbers and lists as people read them."""

import math
from collections.abc import Iterable

MISSING = "missing"


def number(value: float, digits: int = 3) -> str:
    """About `digits` significant digits, but never fewer than the whole part has."""
    if math.isnan(value):
        return MISSING
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    if 0.999 < value < 1:  # never round a probability up to certainty
        digits = max(digits, min(6, math.ceil(-math.log10(1 - value))))
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    # No separator in four digits, so that a year reads as a year.
    text = f"{value:,.{decimals}f}" if abs(value) >= 10_000 else f"{value:.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def contrasted(low: float, high: float) -> tuple[str, str]:
    """Two numbers, with digits enough to show how far apart they are."""
    size, gap = max(abs(low), abs(high)), abs(high - low)
    digits = min(9, max(3, math.ceil(math.log10(size / gap)) + 1)) if gap else 3
    return number(low, digits), number(high, digits)


def signed(value: float) -> str:
    return f"{'+' if value > 0 else ''}{number(value)}"


def listing(items: Iterable[object], most: int = 8) -> str:
    """`a, b and c`, or `a, b and 12 more` past `most`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, width: int = 40) -> str:
    """Cut the middle out, since long names often differ only at one end."""
    if len(text) <= width:
        return text
    tail = width // 3
    return f"{text[: width - tail - 1]}…{text[-tail:]}"
