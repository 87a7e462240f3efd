"""Reading a table file as the features and the outcomes of one model."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from paribus.cli.loading.columns import FileColumn, cast_columns, place_levels
from paribus.cli.loading.header import Header, columns_below, find_header
from paribus.cli.loading.sheets import open_sheets
from paribus.cli.options import FileOptions
from paribus.errors import InputError
from paribus.models.expected import (
    Expected,
    expectations,
    expected_like,
    feature_count,
    feature_names,
    unplaced_levels,
)
from paribus.text import counted, listing, shortened


def read_data(
    path: Path,
    model: object,
    *,
    target: str,
    outcome: Expected,
    features: list[str] | None,
    options: FileOptions,
) -> tuple[pd.DataFrame, pd.Series]:
    """The model's features, in its order and types, and the outcomes."""
    names = _known_names(model, target, features)
    with _opened(path, [*(names or ()), target], options) as header:
        if names is None:
            names = header.names_besides(target)
        columns = columns_below(path, header, [*names, target])
        _check_count(model, names)
        expected = dict.fromkeys(names, Expected()) | expectations(model, names)
        expected |= place_levels(unplaced_levels(model), {name: columns[name] for name in names})
        table = cast_columns(columns, expected | {target: outcome}, options)
        _check_outcomes(columns[target], table[target], outcome)
    outcomes = table.pop(target)
    _warn_of_new_levels(path, table, expected)
    is_category = isinstance(outcomes.dtype, pd.CategoricalDtype)
    return table, outcomes.astype(outcomes.cat.categories.dtype) if is_category else outcomes


def read_rows(path: Path, model: object, like: pd.DataFrame, options: FileOptions) -> pd.DataFrame:
    """More rows, with the features of `like`."""
    names = list(like.columns)
    of_model = {
        name: one for name, one in expectations(model, names).items() if like[name].dtype != bool
    }
    expected = {name: of_model.get(name) or expected_like(like[name]) for name in names}
    with _opened(path, names, options) as header:
        table = cast_columns(columns_below(path, header, names), expected, options)
    _warn_of_new_levels(path, table, of_model)
    return table


@contextmanager
def _opened(path: Path, wanted: list[str], options: FileOptions) -> Iterator[Header]:
    with open_sheets(path, options.encoding, wanted) as sheets:
        picked = [
            one for one in sheets if options.sheet is None or one.title in (options.sheet, "")
        ]
        if sheets and not picked:
            titles = listing(repr(sheet.title) for sheet in sheets)
            raise InputError(f"--sheet {options.sheet!r} is not in {path}, which has {titles}.")
        yield find_header(path, picked, wanted)


def _known_names(model: object, target: str, features: list[str] | None) -> list[str] | None:
    names = feature_names(model)
    if names and features:
        raise InputError("This model records its features' names, so leave --features out.")
    names = names or features
    if names and target in names:
        raise InputError(
            f"--target {target!r} is one of the model's features. Name the column that it predicts."
        )
    return names


def _check_count(model: object, names: list[str]) -> None:
    count = feature_count(model)
    if count is not None and count != len(names):
        raise InputError(
            f"The model takes {counted(count, 'feature')} and does not record their names. It was "
            f"offered {len(names)}: {listing(map(repr, names))}. List the right ones, in the "
            "order of fitting, as --features NAME,NAME,..."
        )


def _check_outcomes(column: FileColumn, outcomes: pd.Series, expected: Expected) -> None:
    if outcomes.hasnans:
        raise column.error(
            column.text_at(outcomes.isna().argmax()),
            "and every row needs its outcome. Remove the rows without one.",
        )
    if expected.levels and not (known := outcomes.isin(expected.levels)).all():
        classes = listing(map(repr, expected.levels))
        raise column.error(
            column.text_at(known.argmin()),
            f"which is none of the classes {classes}. If the model knows its classes only by "
            "number, name them with --classes.",
        )


def _warn_of_new_levels(path: Path, table: pd.DataFrame, expected: Mapping[str, Expected]) -> None:
    for name, one in expected.items():
        if one.kind == "levels" and not one.levels:
            warnings.warn(
                f"The model does not record the levels of {name!r}. They are taken in sorted "
                f"order, which is right only if {path} has every level that it was fitted on.",
                stacklevel=1,
            )
        elif one.levels and len(new := table[name].cat.categories[len(one.levels) :]):
            shown = listing(repr(shortened(str(level))) for level in new)
            warnings.warn(
                f"{path}: in {counted(table[name].isin(new).sum(), 'row')}, {name!r} has a level "
                f"that the model does not list: {shown}.",
                stacklevel=1,
            )
