"""Finding what each of the user's formulas reads, and checking it against `data`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from joblib import wrap_non_picklable_objects

from paribus.data.feature import Feature
from paribus.data.layout import Formula
from paribus.errors import InputError
from paribus.text import listing

Coded = tuple[Feature, np.ndarray]

_TRIED_ROWS = 2000
_MOST_DECIMALS = 8


def read_formulas(
    functions: Mapping[str, Callable[[Any], Any]], coded: Mapping[str, Coded], library: str
) -> dict[str, Formula]:
    """Each formula after those that it reads. Its inputs are positions in `coded`."""
    names, columns = list(coded), list(coded.values())
    formulas = {}
    for name, function in functions.items():
        own = names.index(name)
        # So that a result, which keeps its schema, can be pickled even if this is a lambda.
        portable = wrap_non_picklable_objects(function)
        formula = Formula(columns[own][0], portable, tuple(range(len(names))))
        if library in ("numpy", "sparse"):  # to leave a column out would move the others
            later = [names.index(other) for other in functions if other not in formulas]
            known = [(f, 0 * x if k in later else x) for k, (f, x) in enumerate(columns)]
        else:
            others = [k for k in formula.inputs if k != own]
            known, formula = columns, _narrowed(formula, others, columns, library)
        formulas[name] = _checked(formula, known, columns[own][1], library)
    if library in ("numpy", "sparse"):
        return formulas
    reads = {name: [names[k] for k in formula.inputs] for name, formula in formulas.items()}
    try:
        order = list(TopologicalSorter(reads).static_order())
    except CycleError as error:
        raise InputError(
            f"The formulas of {listing(map(repr, error.args[1][1:]))} read one another in a "
            "circle. Leave one of them without a formula."
        ) from error
    return {name: formulas[name] for name in order if name in formulas}


def _computed(formula: Formula, columns: Sequence[Coded], rows: slice, library: str) -> np.ndarray:
    values = np.column_stack([columns[k][1][rows] for k in formula.inputs])
    return formula.compute([columns[k][0] for k in formula.inputs], values, library)[1]


def _narrowed(formula: Formula, kept: list[int], columns: Sequence[Coded], library: str) -> Formula:
    """With only the columns that it cannot do without, found by leaving out ever shorter runs."""
    rows = slice(None, None, 1 + len(columns[0][1]) // _TRIED_ROWS)
    if not kept:
        raise InputError(f"data has no other column for the formula of {formula.column.name!r}.")

    def answer(inputs: list[int]) -> np.ndarray:
        return _computed(replace(formula, inputs=tuple(inputs)), columns, rows, library)

    wanted, runs = answer(kept), [kept]
    while runs:
        run = runs.pop()
        rest = sorted(set(kept) - set(run))
        try:
            is_needed = not rest or not np.array_equal(answer(rest), wanted, equal_nan=True)
        except InputError:
            is_needed = True
        if not is_needed:
            kept = rest
        elif len(run) > 1:
            runs += [run[: len(run) // 2], run[len(run) // 2 :]]
    return replace(formula, inputs=tuple(kept))


def _checked(formula: Formula, columns: Sequence[Coded], own: np.ndarray, library: str) -> Formula:
    """The formula, rounded as `data` has it, if it gives every row's value."""
    column, found = formula.column, _computed(formula, columns, slice(None), library)
    is_number = column.kind == "number"
    noise = 1e-6 * np.abs(own[np.isfinite(own)]).mean() if np.isfinite(own).any() else 0

    def agree(ours: np.ndarray, theirs: np.ndarray, slack: float = 0) -> np.ndarray:
        rtol, atol = (1e-6, slack + 1e-3 * noise) if is_number else (0, 0)
        return np.isclose(ours, theirs, rtol=rtol, atol=atol, equal_nan=True)

    for rows in slice(1), slice(len(own) - 1, None), slice(None, None, 1 + len(own) // 7):
        if not agree(_computed(formula, columns, rows, library), found[rows]).all():
            raise InputError(
                f"The formula of {column.name!r} gives a row another value among other rows. "
                "It must read each row alone: write any mean or total in it as a number."
            )
    is_right = agree(found, own)
    if is_right.all():
        return formula
    decimals = decimals_of(own) if is_number else None
    if decimals is not None:
        is_right = agree(found, own, 0.5 * 10.0**-decimals)
        if is_right.all():
            return replace(formula, decimals=decimals)
    first = int(np.argmin(is_right))
    gives = "another level" if column.is_categorical else column.text(found[first])
    raise InputError(
        f"The formula of {column.name!r} disagrees with data in {np.sum(~is_right):,} of "
        f"{len(own):,} rows. At position {first} it gives {gives}, and data has "
        f"{column.text(own[first])}. Correct the formula in columns, or leave it out."
    )


def decimals_of(values: np.ndarray) -> int | None:
    """The digits after the point to which all are rounded, if any, in either precision."""
    known = values[np.isfinite(values)]
    with np.errstate(over="ignore"):
        kind = np.float32 if (known.astype(np.float32) == known).all() else np.float64
    for decimals in range(_MOST_DECIMALS + 1):
        if all((np.round(x, decimals).astype(kind) == x).all() for x in (known[:20], known)):
            return decimals
    return None
