"""What every result has: a table, a chart, a plain summary and the engine behind it."""

import html
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.column import Wording
from paribus.data.libraries import Labels, library
from paribus.data.table import Table
from paribus.engines.interface import EngineChoice
from paribus.errors import InputError
from paribus.models.predicts import Predicts, Quantile
from paribus.text import listing, number

Columns = dict[str, Any]  # each an array or `Labels`

MAX_TABLE_LINES = 50_000_000
_SHOWN_LINES = 12
_NOUNS = {"probability": "probability of", "score": "score for", "label": "decision (1 or 0) for"}
_SCALED = {"logit": "log-odds of", "log": "log probability of"}


@dataclass(frozen=True)
class About:
    """The words in which a result speaks of the model and its predictions."""

    model: str
    library: str
    outputs: tuple[str, ...]
    outcome: str | None  # the name of `y`, if it has one
    is_classifier: bool
    scale: str
    wording: Wording
    data_ids: Table
    predicts: Predicts
    is_rate: bool
    cutoff: float | None  # for charts to draw: none unless the user or the model states one

    @classmethod
    def of(cls, context: Context, scale: str = "response") -> "About":
        name = context.outcome.name if context.outcome else "y"
        model, kind = context.model, context.data.schema.library
        outcome = None if context.data.schema.wording.label(name) == "y" else name
        return cls(
            context.label,
            kind,
            model.outputs,
            outcome,
            model.is_classifier,
            scale,
            context.data.schema.wording,
            context.data.only_ids(),
            model.predicts,
            context.exposure is not None,
            context.stated_cutoff if scale == "response" else None,
        )

    def quantity(self, output: int | None = None) -> str:
        """Such as "probability of default = yes" or "predicted price". None is for all outputs."""
        outcome = self.outcome and self.wording.label(self.outcome)
        if not self.is_classifier:
            name = self._number(outcome)
            return f"log of the {name}" if self.scale == "log" else name
        noun = _SCALED.get(self.scale) or _NOUNS[str(self.predicts)]
        if output is None and len(self.outputs) > 1:
            return f"{noun} each class of {outcome}" if outcome else f"{noun} each class"
        label = self.wording.level(self.outcome or "y", self.outputs[output or 0])
        return f"{noun} {outcome} = {label}" if outcome else f"{noun} class {label}"

    @property
    def quantile(self) -> float | None:
        return self.predicts.level if isinstance(self.predicts, Quantile) else None

    def misfit(self, output: int, bias: float, roughly: str = "") -> str:
        """What a bias comes to, such as "the predicted price is 300 too low on average"."""
        if self.quantile:
            return (
                f"{roughly}{min(1, max(0, self.quantile - bias)):.0%} of the outcomes are at or "
                f"below the prediction, where {100 * self.quantile:g}% should be"
            )
        side = "low" if bias > 0 else "high"
        return f"the {self.quantity(output)} is {roughly}{number(abs(bias))} too {side} on average"

    def bias_title(self) -> str:
        if self.quantile:
            return f"Bias: {100 * self.quantile:g}% less the share at or below the prediction"
        return f"Bias: outcome less {self.quantity()}"

    def _number(self, outcome: str | None) -> str:
        if self.predicts == "score":
            return "score"
        if self.quantile:
            return (
                f"predicted {100 * self.quantile:g}% quantile{f' of {outcome}' if outcome else ''}"
            )
        if self.is_rate:
            return f"predicted rate of {outcome}" if outcome else "predicted rate"
        return f"predicted {outcome}" if outcome else "prediction"

    def is_like(self, other: "About") -> bool:
        """Whether two models predict the same thing. The classes 1, 1.0 and True are one."""

        def key(about: About) -> object:
            spellings = {"True": "1", "False": "0"}
            classes = [spellings.get(name, name.removesuffix(".0")) for name in about.outputs]
            return about.scale, classes if about.is_classifier else None

        is_same_claim = self.quantile == other.quantile and self.is_rate == other.is_rate
        return (
            is_same_claim
            and key(self) == key(other)
            and len({self.outcome, other.outcome} - {None}) < 2
        )

    def in_words(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Lines of profiles, with the user's words for their levels."""
        if not self.wording.levels:
            return lines
        return lines.assign(level=list(map(self._level, lines["feature"], lines["level"])))

    def _level(self, feature: str, level: object) -> object:
        return self.wording.level(feature, level) if isinstance(level, str) else level

    def statement(self, rows: Table, output: int, prediction: float) -> str:
        """Of the first row, such as "For row 7 the predicted price is 5200"."""
        return f"For {rows.row_name(0)} the {self.quantity(output)} is {number(prediction)}"

    def table(
        self, columns: Columns, library_name: str | None = None, rows: Table | None = None
    ) -> Any:
        """A tidy table in the library of `data`, led by `model`. `row` has positions in `rows`."""
        n_lines = len(next(iter(columns.values())))
        named: Columns = {"model": Labels.repeated(self.model, n_lines)}
        for name, values in columns.items():
            is_shared = isinstance(values, np.ndarray) and not values.flags.writeable
            named[name] = values.copy() if isinstance(values, np.ndarray) and is_shared else values
        for name, table in ("row", rows), ("neighbor", self.data_ids):
            if table is not None and name in columns:
                named |= table.id_columns(name, columns[name])
        kind = library(library_name or self.library)
        return kind.tidy({name: kind.tidy_column(values) for name, values in named.items()})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    """Subclasses add array fields, `summary`, `_columns` and `plot(*others)`."""

    about: About
    engine: EngineChoice

    def __post_init__(self) -> None:
        for attribute in fields(self):
            _freeze(getattr(self, attribute.name))

    def __getstate__(self) -> dict[str, Any]:
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    @property
    @abstractmethod
    def summary(self) -> str:
        """One or two plain sentences on what was found."""

    @abstractmethod
    def _columns(self) -> Columns:
        """The table's columns after `model`."""

    @cached_property
    def table(self) -> Any:
        """A tidy frame in the library of `data`, or in pandas for an array."""
        return self.about.table(self._columns(), rows=self._explained)

    def __repr__(self) -> str:
        frame = self._frame()
        lines = frame.to_string(max_rows=_SHOWN_LINES, index=False, max_colwidth=40, na_rep="")
        return self.summary if frame.empty else f"{self.summary}\n\n{lines}"

    def _repr_html_(self) -> str:
        lines = self._frame().to_html(max_rows=_SHOWN_LINES, index=False, border=0, na_rep="")
        # The class stops a notebook from reading two dollar signs as a formula.
        return f'<div class="tex2jax_ignore"><p>{html.escape(self.summary)}</p>{lines}</div>'

    def _frame(self) -> pd.DataFrame:
        """The table in pandas, whatever the library of `data`."""
        return self.about.table(self._columns(), "pandas", self._explained)

    @property
    def _explained(self) -> Table | None:
        """The rows that the table's `row` column counts, if it has one."""
        return None

    def _together(self, others: Sequence[Self]) -> dict[str, Self]:
        """This result and others that can share its chart, under labels that differ."""
        for other in others:
            if type(other) is not type(self):
                raise InputError(
                    f"plot draws results of one kind together: this is a {type(self).__name__} "
                    f"and was given a {type(other).__name__}."
                )
            if not self.about.is_like(other.about):
                raise InputError(
                    f"These results cannot share a chart: {self._described()}, and "
                    f"{other._described()}. Use the same outcome, target_class and scale."
                )
            self._check_comparable(other)
        results = [self, *others]
        labels = distinct_labels([result.about.model for result in results])
        return dict(zip(labels, results, strict=True))

    def _check_comparable(self, other: Self) -> None:  # noqa: B027
        """Raise `InputError` if a result of the same kind answers another question."""

    @staticmethod
    def _check_same_rows(rows: Table, other: Table) -> None:
        """For `_check_comparable`. The two models may use different features of the rows."""
        if len(rows) != len(other):
            raise InputError(
                f"These results cannot share a chart: they explain {len(rows):,} and "
                f"{len(other):,} rows. Give each model the same rows."
            )
        for name in (name for name in rows.schema.names if name in other.schema.names):
            ours, theirs = (t.setting(0, t.schema.position(name)) for t in (rows, other))
            if ours != theirs:
                raise InputError(
                    f"These results cannot share a chart: one row has {ours} and the other "
                    f"{theirs}. Give each model the same rows."
                )

    def _described(self) -> str:
        quantities = listing(map(self.about.quantity, range(len(self.about.outputs))), 3)
        return f"{self.about.model!r} gives the {quantities}"


def distinct_labels(labels: Sequence[str]) -> list[str]:
    """Tell labels that clash apart: `forest`, `forest (2)`."""
    distinct: list[str] = []
    seen: Counter[str] = Counter()
    for label in labels:
        candidate = label
        while candidate in distinct or (candidate != label and candidate in labels):
            seen[label] += 1
            candidate = f"{label} ({seen[label] + 1})"
        distinct.append(candidate)
    return distinct


def panel_name(
    results: Mapping[str, Result], label: str, output: int, rows: Table | None = None, row: int = 0
) -> str:
    """What sets one panel of a chart apart: its model, row and output, where there are several."""
    about = results[label].about
    parts = [
        label if len(results) > 1 else "",
        rows.row_name(row) if rows is not None and len(rows) > 1 else "",
        about.quantity(output) if len(about.outputs) > 1 else "",
    ]
    return ", ".join(filter(None, parts))


def stacked(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """One frame from those of several models, each under its label."""
    labelled = [frame.assign(model=label) for label, frame in frames.items()]
    return pd.concat(labelled, ignore_index=True)


def axes_of(*shape: int) -> list[np.ndarray]:
    """For an array of this shape, flattened: each cell's position along each axis."""
    return list(np.indices(shape).reshape(len(shape), -1))


def check_fits(n_lines: int, request: str, way_round: str) -> None:
    """Refuse, before any work, a result that would not fit in memory."""
    if n_lines > MAX_TABLE_LINES:
        raise InputError(
            f"{request} would give a table of {n_lines:,} lines, and the limit is "
            f"{MAX_TABLE_LINES:,}. {way_round}"
        )


def _freeze(value: object) -> None:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, tuple):
        for item in value:
            _freeze(item)
