"""Reading a table file as the features and the outcomes of one model."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from paribus.cli.loading import outcomes
from paribus.cli.loading.ambiguity import (
    Trial,
    as_dates,
    given_percent_readings,
    percent_reading_like,
    percent_readings,
    settle_types,
    take_percent_reading,
    with_percents,
)
from paribus.cli.loading.columns import FileColumn, cast_columns, cast_extra, folded, place_levels
from paribus.cli.loading.header import Header, columns_below, find_header, other_columns
from paribus.cli.loading.sheets import open_sheets
from paribus.cli.options import FileOptions
from paribus.errors import InputError
from paribus.models.adapters.catboost import fit_to_catboost
from paribus.models.calling import Calling
from paribus.models.expected import (
    NUMBER,
    Expected,
    expectations,
    expected_like,
    feature_count,
    fitted_features,
    library_of,
    unplaced_levels,
)
from paribus.models.model import ask
from paribus.text import counted, listing, shortened

_FEW_ROWS = 10


@dataclass(frozen=True)
class Roles:
    """The columns that options name, besides the outcome."""

    names: tuple[str, ...] = ()  # of rows or of clusters
    numbers: tuple[str, ...] = ()  # exposures and weights

    def besides(self, taken: Iterable[str]) -> list[str]:
        return sorted({*self.names, *self.numbers} - set(taken))


_NO_ROLES = Roles()


@dataclass(frozen=True)
class DataFile:
    rows: pd.DataFrame  # the features, in the model's order and types, and then the extra columns
    features: list[str]
    y: pd.Series  # of the rows that have an outcome
    options: FileOptions  # with what was settled, to read more rows in the same way


def read_data(
    path: Path,
    model: object,
    calling: Calling,
    *,
    target: str,
    outcome: Expected,
    features: list[str] | None,
    roles: Roles,
    options: FileOptions,
) -> DataFile:
    names = _known_names(model, target, features)
    trial = Trial(partial(ask, calling.predict, model))
    with _opened(path, [*(names or ()), target], options) as header:
        if names is None:
            names = _unnamed_features(model, header, target, roles)
        named = roles.besides([*names, target])
        columns = columns_below(path, header, [*names, target, *named])
        columns[target] = outcomes.without_marks(columns[target], options.unknown_outcome or [])
        _check_count(model, names)
        expected = dict.fromkeys(names, Expected()) | expectations(model, names)
        expected |= place_levels(unplaced_levels(model), {name: columns[name] for name in names})
        numbers = dict.fromkeys(set(named) & set(roles.numbers), NUMBER)
        wanted = expected | {target: outcome} | numbers
        table = cast_columns({name: columns[name] for name in wanted}, wanted, options)
        extra = _with_percents_like(table[sorted(numbers)], columns, pd.DataFrame(), options)
        table = table.drop(columns=list(numbers))
        y = outcomes.known_outcomes(columns[target], table.pop(target), outcome)
        _warn_of_new_levels(path, table, expected)
        if empty := [name for name in names if not table[name].count()]:
            warnings.warn(
                f"{path}: no row has a value for {listing(map(repr, empty))}.", stacklevel=1
            )
        if library_of(model) == "catboost":
            fit_to_catboost(model, table)
        untyped = {name: columns[name] for name in names if expected[name].kind == "anything"}
        table = settle_types(table, untyped, trial, options)
        if calling.task == "classification" and not outcome.levels:
            n_classes = max(2, trial.answers(table.head(_FEW_ROWS)).shape[1])
            outcomes.check_class_count(columns[target], y, n_classes)

        percents = _percent_columns(table, columns)
        readings = given_percent_readings(options, percents)
        if doubtful := [name for name in percents if name not in readings]:
            events = outcomes.as_numbers(y, outcome, calling.task)
            known = with_percents(table.loc[y.index], readings)
            found = percent_readings(known, doubtful, events, trial)
            readings |= {n: take_percent_reading(columns[n], found.get(n)) for n in doubtful}
        table = with_percents(table, readings)
        if _percent_columns(y.to_frame(), columns):
            predictions = pd.DataFrame({target: trial.answers(table)[:, 0]})
            y = _with_percents_like(y.to_frame(), columns, predictions, options)[target]
        others = {name: columns[name] for name in named if name not in numbers}
        table = pd.concat([table, extra, _extra(path, header, columns, others, roles)], axis=1)
    settled = [f"{name}={reading}" for name, reading in readings.items()]
    return DataFile(table, names, y, replace(options, percent=[*(options.percent or ()), *settled]))


def read_rows(
    path: Path, model: object, like: pd.DataFrame, options: FileOptions, roles: Roles = _NO_ROLES
) -> pd.DataFrame:
    """More rows, with the features of `like`, and then whatever other columns they have."""
    names = list(like.columns)
    of_model = {
        name: one for name, one in expectations(model, names).items() if like[name].dtype != bool
    }
    expected = {name: of_model.get(name) or expected_like(like[name]) for name in names}
    expected |= {name: Expected() for name in names if like[name].dtype.kind == "m"}
    with _opened(path, names, options) as header:
        named = [name for name in roles.besides(names) if header.positions(name)]
        columns = columns_below(path, header, [*names, *named])
        expected |= {name: NUMBER for name in named if name in roles.numbers}
        table = cast_columns({name: columns[name] for name in expected}, expected, options)
        for name in names:
            is_numbered = table[name].dtype.kind in "if" and table[name].count()
            if is_numbered and like[name].dtype.kind == "M":
                table[name] = as_dates(columns[name], table[name], options)
        table = _with_percents_like(table, columns, like, options)
        others = {name: columns[name] for name in named if name not in expected}
        table = pd.concat([table, _extra(path, header, columns, others, roles)], axis=1)
    _warn_of_new_levels(path, table, of_model)
    return table


def _extra(
    path: Path, header: Header, taken: Iterable[str], named: dict[str, FileColumn], roles: Roles
) -> pd.DataFrame:
    """The columns that the model never sees: those that options name, and all not yet taken."""
    others = other_columns(path, header, taken) | named
    return pd.DataFrame(
        {name: cast_extra(one, is_name=name in roles.names) for name, one in others.items()}
    )


def _percent_columns(table: pd.DataFrame, columns: Mapping[str, FileColumn]) -> list[str]:
    return [name for name in table if table[name].dtype.kind in "if" and "%" in columns[name].units]


def _with_percents_like(
    table: pd.DataFrame, columns: Mapping[str, FileColumn], like: pd.DataFrame, options: FileOptions
) -> pd.DataFrame:
    names = _percent_columns(table, columns)
    readings = given_percent_readings(options, names)
    for name in (name for name in names if name not in readings):
        found = percent_reading_like(table[name], like[name]) if name in like else None
        readings[name] = take_percent_reading(columns[name], found)
    return with_percents(table, readings)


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
    names = fitted_features(model)
    if names and features and set(map(folded, names)) != set(map(folded, features)):
        raise InputError(
            f"This model records its features' names, {listing(map(repr, names))}, so leave "
            "--features out."
        )
    names = names or features
    if names and target in names:
        raise InputError(
            f"--target {target!r} is one of the model's features. Name the column that it predicts."
        )
    return names


def _unnamed_features(model: object, header: Header, target: str, roles: Roles) -> list[str]:
    """A column that an option names is no feature, unless the model takes them all."""
    names = header.names_besides([target])
    is_all = feature_count(model) == len(names)
    return names if is_all else header.names_besides([target, *roles.besides([])])


def _check_count(model: object, names: list[str]) -> None:
    count = feature_count(model)
    if count is not None and count != len(names):
        raise InputError(
            f"The model takes {counted(count, 'feature')} and does not record their names. It was "
            f"offered {len(names)}: {listing(map(repr, names))}. List the right ones, in the "
            "order of fitting, as --features NAME,NAME,..."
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
