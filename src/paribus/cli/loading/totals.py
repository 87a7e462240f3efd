"""Finding the lines of a spreadsheet that sum up other lines: totals, subtotals and means.

A label may be in any language, and "Average" may be a real level, so the arithmetic decides.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

# For RE2, on a whole cell. The formulas are those of a workbook that holds no results.
LABEL = (
    r"(?i)(.*[\s(])?((sub|grand)?-?tota(ls?|le|al|ux)|(zwischen|gesamt)?summe|(ins)?gesamt|sum"
    r"|somme|suma|mean|average|avg|median|mittelwert|durchschnitt|moyenne|promedio)([\s:.)].*)?"
    r"|=(sum|subtotal|average)\(.*"
)

_FOOT = 5  # how many of the last lines may be a total or a mean
_ROUNDING = 1e-3  # of a sum, since a file may show its terms rounded
_MANY_TERMS = 10
_COUNTLESS_TERMS = 30
_CHANCE = 1e-4  # that an ordinary row is this close to the means


@dataclass(frozen=True)
class _Sums:
    """What a total or a mean of some rows is compared with, for each column."""

    count: np.ndarray
    terms: np.ndarray  # values that are not zero
    total: np.ndarray
    absolute: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        is_known = np.isfinite(rows)
        known = np.where(is_known, rows, 0)
        parts = (is_known, known != 0, known, np.abs(known), known**2)
        return cls(*(part.sum(axis=0) for part in parts))

    def plus(self, rows: np.ndarray) -> Self:
        pairs = zip(vars(self).values(), vars(self.of(rows)).values(), strict=True)
        return type(self)(*(ours + theirs for ours, theirs in pairs))


def summary_lines(numbers: np.ndarray, labelled: Iterable[np.ndarray]) -> list[int]:
    """The positions of the lines that are not rows of data.

    `numbers` is `(lines, columns)`, with NaN for any other cell. `labelled` has, for each column
    of the file, the positions of the cells that match `LABEL`.
    """
    found: set[int] = set()
    for lines in labelled:
        if 0 < 2 * len(lines) <= len(numbers) and _labels_mean_it(numbers, lines):
            found.update(lines.tolist())
    for search in (_subtotals, _at_the_ends):
        left = np.delete(np.arange(len(numbers)), list(found))
        found.update(left[search(numbers[left] if found else numbers)].tolist())
    return sorted(found)


def _labels_mean_it(numbers: np.ndarray, lines: np.ndarray) -> bool:
    """Whether they are only at the foot, or most sum up the rows above, below or all round."""
    if lines[0] == len(numbers) - len(lines) and len(lines) <= _FOOT < len(numbers) / 6:
        return True
    everything = _Sums.of(np.delete(numbers, lines, axis=0))
    blocks = [
        _Sums.of(numbers[start + 1 : end])
        for start, end in pairwise([-1, *lines[:21], len(numbers)])
    ]
    # A row that merely repeats the others' values is their mean too.
    is_total, is_mean, chances = _compare(numbers[lines[0]], everything)
    if len(lines) == 1 and not (is_total & (everything.terms > 1) | is_mean & (chances < 1)).any():
        return False
    fits = [
        any(
            _share_that_fits(numbers[line], sums) > 0.5 for sums in (*blocks[i : i + 2], everything)
        )
        for i, line in enumerate(lines[:20])
    ]
    return sum(fits) > 0.75 * len(fits)


def _subtotals(numbers: np.ndarray) -> list[int]:
    """Lines that each add up the rows since the one before."""
    for column in numbers.T:
        if len(np.unique(column[:1000])) <= _MANY_TERMS:
            continue  # small counts add up by chance
        lines = _running_total_resets(np.nan_to_num(column, posinf=0, neginf=0))
        blocks = [numbers[start + 1 : end] for start, end in pairwise([-1, *lines])]
        reach_the_foot = len(lines) > 2 and lines[-1] >= len(numbers) - _FOOT
        # Rows that each come twice add up too, in blocks of one.
        if not lines or np.mean(list(map(len, blocks))) < (2 if reach_the_foot else _MANY_TERMS):
            continue
        shares = map(_share_that_fits, numbers[lines], map(_Sums.of, blocks))
        if all(share > 0.5 if reach_the_foot else share == 1 for share in shares):
            return lines
    return []


def _running_total_resets(column: np.ndarray) -> list[int]:
    lines, running, largest = [], 0.0, np.abs(column).max()
    for line, value in enumerate(column):
        if value and abs(value - running) <= _ROUNDING * abs(running):
            lines.append(line)
            running = 0.0
        elif abs(running := running + value) > 2 * largest:
            break
    return lines


def _at_the_ends(numbers: np.ndarray) -> list[int]:
    """Totals and means of all the rows, among the last lines or right below the header."""
    foot = max(len(numbers) - _FOOT, 2)
    middle = _Sums.of(numbers[1:foot])
    lines: list[int] = []
    sums = middle.plus(numbers[:1])
    for line in range(foot, len(numbers)):
        if _surely_fits(numbers[line], sums):
            lines.append(line)
        else:
            sums = sums.plus(numbers[[line]])
    is_first = len(numbers) > 2 and _surely_fits(numbers[0], middle.plus(numbers[foot:]))
    return [0] if is_first else lines


def _share_that_fits(line: np.ndarray, sums: _Sums) -> float:
    """Of the line's numbers, other than zeros, the share that are totals or means."""
    is_total, is_mean, _ = _compare(line, sums)
    is_filled = np.isfinite(line) & (line != 0)
    return (is_total | is_mean)[is_filled].sum() / max(is_filled.sum(), 1)


def _surely_fits(line: np.ndarray, sums: _Sums) -> bool:
    """Whether no ordinary row would fit so well, which is all that an unknown label leaves."""
    is_total, is_mean, chances = _compare(line, sums)
    # Terms of both signs can add up to an ordinary value.
    terms = sums.terms[is_total & (2 * np.abs(sums.total) > sums.absolute)].max(initial=0)
    if terms >= (_MANY_TERMS if _share_that_fits(line, sums) > 0.5 else _COUNTLESS_TERMS):
        return True
    # A row whose gaps were filled with means fits in some of its cells, but not in all.
    return (is_total | is_mean)[np.isfinite(line)].all() and chances[is_mean].prod() < _CHANCE


def _compare(line: np.ndarray, sums: _Sums) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which cells are totals, which are means, and roughly how often a row's is so near a mean."""
    line = np.where(np.isfinite(line), line, np.nan)  # or infinity would be near everything
    decimals = [len(np.format_float_positional(value).partition(".")[2]) for value in line]
    slack = 0.6 * 0.1 ** np.array(decimals) + 1e-9 * np.abs(line)
    with np.errstate(all="ignore"):
        mean = sums.total / sums.count
        chances = np.fmin(slack / np.sqrt(sums.squares / sums.count - mean**2), 1)
        is_total = np.abs(line - sums.total) <= slack + _ROUNDING * np.abs(sums.total)
        return is_total, np.abs(line - mean) <= slack, chances
