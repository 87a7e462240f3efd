"""Cells with two meanings, such as 19.9% or 45292, settled by trying both on the model."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from paribus._runtime.blocks import evenly_spaced
from paribus.cli.loading.columns import FileColumn, folded
from paribus.cli.options import FileOptions
from paribus.errors import InputError

Predict = Callable[[pd.DataFrame], np.ndarray]

_TRIAL_ROWS = 5000
_SURELY = 4  # standard errors
_DIVISORS = {"fraction": 100, "points": 1}
_SERIAL_DAYS = (10_000, 80_000)  # from 1927 to 2119
_DATE_NAME = r"(.*_)?(date|datum|fecha|timestamp|dob)(_.*)?|.*(date|datum|_at|_on)"


@dataclass(frozen=True)
class Trial:
    """The model, to be asked about some rows of a table."""

    predict: Predict

    def answers(self, table: pd.DataFrame) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # about readings that are not kept
            return self.predict(_sample(table))

    def responds(self, table: pd.DataFrame, name: str) -> bool:
        """Whether the model takes the table, and its answers depend on this column."""
        rows = _sample(table)
        shuffled = rows[name].sample(frac=1, random_state=0).array
        try:
            before, after = self.answers(rows), self.answers(rows.assign(**{name: shuffled}))
        except InputError:
            return False
        return not np.array_equal(before, after, equal_nan=before.dtype.kind == "f")


def settle_types(
    table: pd.DataFrame, columns: Mapping[str, FileColumn], trial: Trial, options: FileOptions
) -> pd.DataFrame:
    """For columns behind the user's own code, which may parse `$6,011` itself, or want dates."""
    table, others, numbered = table.copy(deep=False), {}, []
    for name, column in columns.items():
        if column.is_text and column.read_typed:
            # Text that the file records as text stays so, unless the model has no use for it.
            if table[name].dtype.kind != "O":
                others[name] = table[name]
            table[name] = column.read_typed()
        elif table[name].dtype.kind not in "if":
            continue
        elif column.units:
            others[name] = column.tidy_texts()
            if column.first_without_unit() is None:
                table[name], others[name] = others[name], table[name]
        elif (dates := _numbered_dates(table[name])) is not None:
            others[name] = dates
            numbered.append(name)
    changed = _best_changes(table, others, trial)
    for name in numbered:
        is_named_so = re.fullmatch(_DATE_NAME, folded(name))
        if name in changed or (is_named_so and options.date_format == _number_format(table[name])):
            table[name] = as_dates(columns[name], table[name], options)
        elif is_named_so:
            columns[name].warn(
                columns[name].text_at(table[name].notna().argmax()),
                "and is read as a number. If the model was fitted on dates, add --date-format "
                f"{_number_format(table[name])}.",
            )
    return table.assign(**{name: others[name] for name in changed})


def as_dates(column: FileColumn, numbers: pd.Series, options: FileOptions) -> pd.Series:
    """Only if asked: some spreadsheets count their days from 1904."""
    date_format, dates = _number_format(numbers), _numbered_dates(numbers)
    if dates is None or options.date_format != date_format:
        raise column.error(
            column.text_at(numbers.notna().argmax()),
            "where the model needs a date. "
            + (
                "Write dates as 2024-01-31."
                if dates is None
                else f"If the numbers stand for dates, add --date-format {date_format}."
            ),
        )
    return dates


def _numbered_dates(numbers: pd.Series) -> pd.Series | None:
    """The dates, if all the numbers could be a spreadsheet's serial days or such as 20240131."""
    match _number_format(numbers):
        case "serial":
            return pd.to_datetime(numbers, unit="D", origin="1899-12-30").dt.round("s")
        case "%Y%m%d":
            texts = numbers.map("{:.0f}".format)
            dates = pd.to_datetime(texts, format="%Y%m%d", errors="coerce")
            return dates if dates.count() == numbers.count() else None
    return None


def _number_format(numbers: pd.Series) -> str | None:
    low, high = numbers.min(), numbers.max()
    if _SERIAL_DAYS[0] <= low <= high <= _SERIAL_DAYS[1]:
        return "serial"
    return "%Y%m%d" if 1900_00_00 < low <= high < 2200_00_00 else None


def _best_changes(
    table: pd.DataFrame, others: Mapping[str, pd.Series | np.ndarray], trial: Trial
) -> tuple[str, ...]:
    """The fewest columns to read the other way, for the model to respond to the most."""
    best, most = tuple[str, ...](), 0
    sizes = range(len(others) + 1) if len(others) <= 4 else (0, 1, len(others) - 1, len(others))
    for names in (names for size in sizes for names in combinations(others, size)):
        tried = table.assign(**{name: others[name] for name in names})
        if (count := sum(trial.responds(tried, name) for name in others)) > most:
            best, most = names, count
        if most == len(others):
            break
    return best


def given_percent_readings(options: FileOptions, names: list[str]) -> dict[str, str]:
    """What --percent says of these columns. A column's own entry goes before the general one."""
    entries = (entry.rpartition("=") for entry in options.percent or ())
    given = {folded(name): reading for name, _, reading in entries}
    for reading in sorted(set(given.values()) - set(_DIVISORS)):
        raise InputError(f"--percent {reading} is not known. Use fraction or points.")
    return {name: one for name in names if (one := given.get(folded(name), given.get("")))}


def take_percent_reading(column: FileColumn, reading: str | None) -> str:
    """Say which reading the model suggests, or stop if it suggests none."""
    if reading is None:
        raise column.error(
            column.units["%"],
            "and nothing shows on which scale the model was fitted. Add --percent fraction to "
            "read 19.9% as 0.199, or --percent points to read it as 19.9.",
        )
    column.warn(
        column.units["%"],
        f"and is read so that 19.9% is {19.9 / _DIVISORS[reading]:g}, which suits the model. "
        "--percent fraction or --percent points sets the scale.",
    )
    return reading


def percent_readings(
    table: pd.DataFrame, names: list[str], events: np.ndarray, trial: Trial
) -> dict[str, str]:
    """Those of the columns for which the model shows whether 19.9% is 0.199 or 19.9.

    `events` holds the outcomes in the shape of the predictions.
    """
    ranks = _ranks(events[evenly_spaced(len(events), _TRIAL_ROWS)])

    def losses(readings: Mapping[str, str]) -> np.ndarray:
        """By ranks, so that a quantile, a link or a bias cannot favour a reading."""
        answers = trial.answers(with_percents(table, readings))
        width = min(answers.shape[1], ranks.shape[1])
        return -(_ranks(answers)[:, -width:] * ranks[:, -width:]).mean(axis=1)

    guess = min(
        (dict.fromkeys(names, one) for one in _DIVISORS), key=lambda one: losses(one).mean()
    )
    settled: dict[str, str] = {}
    for name in names:
        tries = {one: guess | settled | {name: one} for one in _DIVISORS}
        # On the wrong scale, all the values fall on one side of every split of a tree.
        heeded = [one for one in tries if trial.responds(with_percents(table, tries[one]), name)]
        fraction, points = (losses(tries[one]) for one in _DIVISORS)
        gain = points - fraction
        if len(heeded) == 1:
            settled[name] = heeded[0]
        elif not heeded and not gain.any():
            settled[name] = "points"  # the model answers alike either way
        elif abs(gain.mean()) > _SURELY * gain.std() / np.sqrt(len(gain)):
            settled[name] = "fraction" if gain.mean() > 0 else "points"
    return settled


def percent_reading_like(percents: pd.Series, known: pd.Series) -> str | None:
    """The reading that gives the size of values which are known to be on the right scale."""
    ours, theirs = (values[values != 0].abs().median() for values in (percents, known))
    fitting = (
        one for one, divisor in _DIVISORS.items() if theirs / 4 < ours / divisor < theirs * 4
    )
    return next(fitting, None)


def with_percents(table: pd.DataFrame, readings: Mapping[str, str]) -> pd.DataFrame:
    # Rounded, since 19.9 / 100 is not quite the 0.199 that the model was fitted on.
    fractions = (name for name, reading in readings.items() if reading == "fraction")
    return table.assign(**{name: (table[name] / 100).round(14) for name in fractions})


def _sample(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[evenly_spaced(len(table), _TRIAL_ROWS)]


def _ranks(values: np.ndarray) -> np.ndarray:
    ranks = pd.DataFrame(values).rank().to_numpy()
    return (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1e-12)
