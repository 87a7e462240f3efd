"""The one exception that paribus raises, and the argument checks that every layer shares."""

from collections.abc import Sequence
from numbers import Integral, Real


class InputError(ValueError):
    """An argument, a table or a model cannot be used as given. The message says what would work."""


def check_choice(argument: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise InputError(f"{argument}={value!r} is not known. Use one of {allowed}.")


def check_count(argument: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{argument}={value!r} must be a whole number, {least} or more.")


def check_share(argument: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{argument}={value!r} must be a number between 0 and 1, such as 0.95.")


def check_callable(argument: str, value: object) -> None:
    if value is not None and not callable(value):
        raise InputError(f"{argument}={value!r} must be a function.")


def check_seed(random_state: object) -> None:
    if random_state is not None:
        check_count("random_state", random_state, least=0)


def check_flag(argument: str, value: object) -> None:
    if value not in (True, False):
        raise InputError(f"{argument}={value!r} must be True or False.")


def check_row(row: object, n_rows: int) -> None:
    if not isinstance(row, Integral) or not 0 <= int(row) < n_rows:
        raise InputError(f"row={row!r} must be a position from 0 to {n_rows - 1}.")
