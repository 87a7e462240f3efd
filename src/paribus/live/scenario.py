"""A row with some values changed: from what was typed to coded values, and back to fields."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from paribus.context import Context, Value
from paribus.data.feature import Feature
from paribus.data.grids import level_grid, quantile_grid
from paribus.data.reading import read_values
from paribus.data.table import Table
from paribus.data.ties import find_ties
from paribus.errors import InputError
from paribus.live.subject import Answer, Query, Subject, read_number
from paribus.methods.advice.followers import Followers
from paribus.plots.panels import MAX_LEVELS
from paribus.text import MISSING, listing

_MOST_CHOICES = 200  # beyond which a level is typed
_SLIDER_STOPS = 41


@dataclass(frozen=True, eq=False)
class Scenario:
    subject: Subject
    query: Query
    original: Table
    row: Table  # a value that could not be read stays as it was
    followers: Followers
    problems: dict[str, str]  # by feature

    @classmethod
    def of(cls, subject: Subject, query: Query, prefix: str = "set") -> Self:
        original = subject.rows(np.array([query.position("row", len(subject.source))]))
        context, schema = subject.context, original.schema
        ties = context.remember("ties", lambda: find_ties(context.data))
        followers = Followers.of(original, ties, ())
        values, problems = original.values.copy(), {}
        for name, text in query.group(prefix).items():
            if (j := schema.find(name)) is not None:  # another model may take it
                try:
                    values[0, j] = _read(context, original, j, text)
                except InputError as error:
                    problems[name] = str(error)
        values = _with_ties(followers, values, problems)
        row = original
        if not np.array_equal(values, original.values, equal_nan=True):
            outcome = context.outcome and context.outcome.name  # which nobody knows of this row
            extra = {name: x for name, x in original.extra.items() if name != outcome}
            row = Table(schema, values, np.array([f"{original.ids[0]} as changed"]), extra)
        return cls(subject, query, original, row, followers, problems)

    @property
    def is_changed(self) -> bool:
        return self.row is not self.original

    @cached_property
    def both(self) -> Table:
        """The original, then the row as it now is."""
        values = np.asfortranarray(np.vstack([self.original.values, self.row.values]))
        return replace(self.row.take(np.zeros(2, int)), values=values)

    @cached_property
    def output(self) -> int:
        """Of many classes, one that does not switch as values change."""
        if self.subject.context.model.n_outputs == 1:
            return 0
        return int(self.subject.output(self.query, self.subject.context.predict(self.original))[0])

    @property
    def context(self) -> Context:
        return self.subject.for_output(self.output)

    def as_recorded(self, key: str, compute: Callable[[Table], Value]) -> Value | None:
        """Something small about the original row, to show beside a changed one."""
        if not self.is_changed:
            return None
        lasting = ("as recorded", key, self.query.position("row", len(self.subject.source)))
        return self.context.remember(lasting, lambda: compute(self.original))

    @cached_property
    def changed(self) -> list[int]:
        before, now = self.both.values
        return np.flatnonzero(_differ(before, now)).tolist()

    def fields(self, order: list[int]) -> list[Answer]:
        """A description of each feature's input, then of each column that a formula computes."""
        schema = self.original.schema
        sources = {tie.result: (tie.left, tie.right) for tie in self.followers.leading}
        fields = [
            _computed(self.original, schema.names[j], sources[j])
            if j in sources
            else _field(self.subject.context, self.original, j)
            for j in order
        ]
        return fields + [_computed(self.original, *formula) for formula in schema.formulas.items()]

    def computed_values(self) -> list[tuple[str, str]]:
        schema = self.row.schema
        names = [*(schema.names[tie.result] for tie in self.followers.leading), *schema.formulas]
        return [(name, _worded(self.row, name)) for name in names]


def typed(feature: Feature, value: float) -> str:
    """The text that gives exactly this value."""
    if feature.is_categorical:
        return feature.text(value)
    if np.isnan(value):
        return ""
    if feature.kind == "date":
        return feature.text(value)
    return repr(float(feature.shortest(np.array(value)))).removesuffix(".0")


def _differ(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.asarray((values != others) & ~(np.isnan(values) & np.isnan(others)))


def _shown(feature: Feature, value: float) -> str:
    """The original value in its field: a long fraction is cut short."""
    exact = typed(feature, value)
    is_long = feature.kind == "number" and not feature.is_duration and len(exact) > 10
    return feature.text(value).replace(",", "") if is_long else exact


def _read(context: Context, original: Table, j: int, text: str) -> float:
    feature, own = original.schema[j], original.values[0, j]
    if text == _shown(feature, own):
        return float(own)
    can_miss = context.distribution(j).missing_share > 0
    if feature.is_categorical:
        codes = {words: int(code) for code, words in feature.words.items()}
        codes |= {feature.text(code): code for code in range(len(feature.levels))}
        if text in codes:
            return float(feature.without_codes(np.array(float(codes[text]))))
        if can_miss and text in ("", feature.text(np.nan)):
            return np.nan
        raise InputError(f"Enter a value that occurs in the data, such as {feature.text(0)}.")
    if can_miss and text.strip() in ("", MISSING):
        return np.nan
    if feature.kind == "date":
        return _read_date(original, j, text)
    value = read_number(text)
    if feature.is_integer and not value.is_integer():
        raise InputError("Enter a whole number.")
    if abs(value) > (2**53 if feature.is_integer else float(np.finfo(feature.precision).max)):
        raise InputError("That number is too large.")
    return float(feature.without_codes(feature.stored(np.array(value))))


def _read_date(original: Table, j: int, text: str) -> float:
    try:
        return float(read_values(original.schema, j, [text.strip() or "?"], "The field")[1][0])
    except InputError:
        raise InputError("Enter a date as year-month-day, such as 2024-01-31.") from None


def _with_ties(followers: Followers, values: np.ndarray, problems: dict[str, str]) -> np.ndarray:
    """Followers recomputed. Changes that a tie cannot bear, as a zero divisor, are undone."""
    before, schema = followers.row.values, followers.row.schema
    results = [tie.result for tie in followers.leading]
    values[:, results] = before[:, results]
    tied = followers.applied(values)
    is_changed = _differ(tied, before)[0]
    for tie in (*followers.leading, *followers.others):
        inputs = [j for j in (tie.left, tie.right) if is_changed[j]]
        if tie in followers.leading and np.isnan(tied[0, inputs]).any():
            tied[0, tie.result] = np.nan
        elif inputs and not tie.holds(tied)[0]:
            undone = [j for j in tie.features if is_changed[j] and j not in results]
            undone = undone or np.flatnonzero(is_changed).tolist()
            for j in undone:
                problems[schema.names[j]] = f"{schema[tie.result].label} cannot follow this value."
            values[:, undone] = before[:, undone]
            return _with_ties(followers, values, problems)
    return tied


def _field(context: Context, original: Table, j: int) -> Answer:
    feature, own, distribution = original.schema[j], original.values[0, j], context.distribution(j)
    field: Answer = {
        "name": feature.name,
        "label": feature.title + ", in seconds" * feature.is_duration,
        "kind": feature.kind,
        "value": _shown(feature, own),
        "worded": feature.worded(own),
        "has_order": not feature.is_categorical or feature.is_ordered,
    }
    if not len(distribution.values):
        return field
    if feature.is_categorical:
        values = np.append(level_grid(distribution, _MOST_CHOICES), own)
        values = np.append(values, [np.nan] * (distribution.missing_share > 0))
        kind = "suggestions" if len(feature.levels) > _MOST_CHOICES else "choices"
        listed = [(typed(feature, value), feature.worded(value)) for value in np.unique(values)]
        note = f"The chart shows only {MAX_LEVELS} of the values" * (len(listed) > MAX_LEVELS)
        return field | {kind: listed, "note": note}
    grid = quantile_grid(feature, distribution, _SLIDER_STOPS)
    stops = {_shown(feature, value): value for value in np.sort(np.append(grid, own))}
    return field | {
        "stops": [text for text, value in stops.items() if np.isfinite(value)],
        "words": [(typed(feature, code), words) for code, words in feature.words.items()],
    }


def _computed(original: Table, name: str, sources: tuple[int, ...]) -> Answer:
    return {
        "name": name,
        "label": original.column(name, "name")[0].label,
        "kind": "computed",
        "worded": _worded(original, name),
        "follows": f"Follows {listing(original.schema.labels[j] for j in sources)}",
    }


def _worded(row: Table, name: str) -> str:
    feature, values = row.column(name, "name")
    return feature.worded(values[0])
