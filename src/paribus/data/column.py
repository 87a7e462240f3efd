"""What the user can say about a column that the table itself does not show."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paribus.errors import InputError, check_callable


@dataclass(frozen=True, kw_only=True)
class Column:
    """How a column is worded, and how it is tied to others.

    Parameters
    ----------
    label, unit
        Its name and unit in sentences and charts. Tables keep the real name.
    levels
        Words for its codes, such as `{-2: "no balance"}`.
    missing
        A code that means missing, such as -999, or a list of them.
    formula
        `f(rows)`, which computes it from other columns. It is then never varied itself.
    dummies
        The 0/1 columns that together hold this one category. An empty list says that this
        column is a flag of its own, and part of no such set.
    reason
        The sentence to give a person for this column.

    Examples
    --------
    >>> Column(label="yearly income", unit="€", missing=-999).missing_codes
    (-999,)
    """

    label: str | None = None
    unit: str | None = None
    levels: Mapping[Any, str] | None = None
    missing: object = None
    formula: Callable[[Any], Any] | None = None
    dummies: Sequence[str | int] | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        for name in ("label", "unit", "reason"):
            text = getattr(self, name)
            if text is not None and not (isinstance(text, str) and text.strip()):
                raise InputError(f"Column({name}={text!r}) must be a text that is not empty.")
        if self.levels is not None and not (
            isinstance(self.levels, Mapping)
            and all(isinstance(words, str) for words in self.levels.values())
        ):
            raise InputError(
                f"Column(levels={self.levels!r}) must map codes to words, as {{0: 'no', 1: 'yes'}}."
            )
        if isinstance(self.missing, Mapping) or any(
            callable(code) or _is_list(code) for code in self.missing_codes
        ):
            raise InputError(f"Column(missing={self.missing!r}) must be a code or a list of codes.")
        check_callable("formula", self.formula)
        if self.dummies is None:
            return
        if not _is_list(self.dummies):
            raise InputError(f"Column(dummies={self.dummies!r}) must be a list of column names.")
        object.__setattr__(self, "dummies", tuple(self.dummies))
        if self.dummies and (self.formula or self.missing_codes):
            raise InputError("A Column with dummies can have neither formula nor missing.")

    @property
    def missing_codes(self) -> tuple[Any, ...]:
        if isinstance(self.missing, Iterable) and not isinstance(self.missing, str):
            return tuple(self.missing)
        return () if self.missing is None else (self.missing,)


@dataclass(frozen=True)
class Wording:
    """The user's words, for whatever knows a column only by name, as a result's table does."""

    labels: Mapping[str, str]
    levels: Mapping[str, Mapping[str, str]]

    def label(self, name: str) -> str:
        return self.labels.get(name, name)

    def level(self, name: str, text: str) -> str:
        """The outcome's class 1 may have been given as 1.0, or the reverse."""
        words = self.levels.get(name, {})
        return words.get(text) or words.get(text.removesuffix(".0")) or words.get(f"{text}.0", text)


def read_columns(columns: object) -> dict[Any, Column]:
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise InputError(
            f"columns is a {type(columns).__name__}. Pass a mapping from name to paribus.Column, "
            "or use features= to say which columns the model takes."
        )
    for name, column in columns.items():
        if not isinstance(column, Column):
            raise InputError(f"columns[{name!r}] is {column!r}. Pass a paribus.Column.")
    return dict(columns)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)
