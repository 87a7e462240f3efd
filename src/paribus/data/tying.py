"""From the columns of `data` to its features: one for each set of dummies, none for a formula."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from paribus.data.coding import described
from paribus.data.column import Column
from paribus.data.dummies import OTHER, find_sets, name_and_levels
from paribus.data.feature import Feature
from paribus.data.formulas import Coded
from paribus.data.layout import Copy, Dummy, Formula, Layout, Part
from paribus.errors import InputError
from paribus.text import listing

_ROUNDING = 1e-3  # of the step from off to on, in a standardized dummy that was typed or saved


def dummy_sets(
    coded: Mapping[str, Coded],
    declared: Mapping[str, Column],
    given: Mapping[str, list[str]],
    reserved: Collection[str],
    is_named: bool,
) -> dict[str, list[str]]:
    """The sets that were given, and those found among the other columns, under free names."""
    sets, used = dict(given), [name for names in given.values() for name in names]
    for name in (name for name in used if used.count(name) > 1):
        raise InputError(f"columns lists {name!r} as a dummy more than once.")
    for name in (name for name in sets if name in coded or name in reserved):
        raise InputError(
            f"columns[{name!r}] has dummies, and data has a column of that name in use. Give the "
            "category another name."
        )
    apart = {n for n, c in declared.items() if c.dummies == () or c.formula or c.missing_codes}
    free = (name for name in coded if name not in {*used, *apart})
    flags = {name: as_flag(*_with_states(*coded[name])) for name in free}
    for names in find_sets({name: x for name, x in flags.items() if x is not None}, is_named):
        name = name_and_levels(names, is_named)[0]
        while name in coded or name in sets or name in reserved:
            name += "*"
        sets[name] = names
    return sets


def tied(
    coded: Mapping[str, Coded],
    n_taken: int,
    sets: Mapping[str, list[str]],
    formulas: Mapping[str, Formula],
    declared: Mapping[str, Column],
    is_named: bool,
) -> tuple[list[Coded], Layout | None]:
    """The features, each where its first column is, and how to make the columns again."""
    owners = {member: name for name, members in sets.items() for member in members}
    features: list[Coded] = []
    parts: dict[str, Part] = dict(formulas)
    for name in (name for name in coded if name not in parts):
        if name not in owners:
            parts[name] = Copy(len(features))
            features.append(coded[name])
            continue
        members = sets[owners[name]]
        said = next((declared[n] for n in (owners[name], *members) if n in declared), Column())
        columns = {member: _with_states(*coded[member]) for member in members}
        feature, values = _category(owners[name], [*columns.values()], said, is_named)
        for level, member in enumerate(members, len(feature.levels) - len(members)):
            parts[member] = _dummy(columns[member][0], len(features), level)
        features.append((feature, values))
    if not (sets or formulas or any(feature.missing_codes for feature, _ in features)):
        return features, None
    names = list(coded)
    order = tuple(map(names.index, formulas))
    return features, Layout(tuple(parts[name] for name in names), n_taken, order)


def as_flag(feature: Feature, values: np.ndarray) -> np.ndarray | None:
    """A column of only its values for off and on, or of booleans, as booleans."""
    if feature.is_categorical:
        is_flag = set(feature.levels) <= {0, 1} and not np.isnan(values).any()
        return np.array(feature.levels, bool)[values.astype(int)] if is_flag else None
    is_number = feature.kind == "number" and not feature.is_duration
    off, on = feature.off_and_on
    slack = 0 if (off, on) == (0, 1) else _ROUNDING * (on - off)
    if is_number and all(
        (np.minimum(np.abs(x - off), np.abs(x - on)) <= slack).all() for x in (values[:9], values)
    ):
        return np.asarray(values > (off + on) / 2)
    return None


def _with_states(feature: Feature, values: np.ndarray) -> Coded:
    """Notes the two values of what may be a dummy that was centred or scaled."""
    if feature.kind != "number" or len(set(values[:9].tolist())) > 2:
        return feature, values
    off, on = float(values.min()), float(values.max())
    is_scaled = off < 0 < on or (off == 0 and on % 1)
    if is_scaled and ((values == off) | (values == on)).all():
        return replace(feature, off_and_on=(off, on)), values
    return feature, values


def joined(feature: Feature, members: Sequence[Coded], argument: str) -> np.ndarray:
    """A category's values from its dummies. With none on, it is the dropped level or missing."""
    first = len(feature.levels) - len(members)
    values = np.full(len(members[0][1]), 0.0 if first else np.nan)
    is_set = np.zeros(len(values), bool)
    for level, (column, cells) in enumerate(members, first):
        is_on = as_flag(column, cells)
        if is_on is None:
            off, on = column.off_and_on
            raise InputError(
                f"{argument} has values other than {off:g} and {on:g} in {column.name!r}, which is "
                f"a dummy of the category {feature.name!r}."
            )
        for row in np.flatnonzero(is_on & is_set)[:1]:
            both = feature.dummies[int(values[row]) - first], column.name
            raise InputError(
                f"{argument} has both {listing(map(repr, both))} on, at position {row}, and they "
                f"are dummies of one category, {feature.name!r}. Set only one. If they are flags "
                f"of their own, pass columns={{{column.name!r}: paribus.Column(dummies=[])}}."
            )
        values[is_on], is_set = level, is_set | is_on
    return values


def _category(name: str, members: Sequence[Coded], said: Column, is_named: bool) -> Coded:
    names = tuple(column.name for column, _ in members)
    levels = name_and_levels(names, is_named)[1]
    if all(each.startswith(f"{name}_") for each in names):
        levels = [each.removeprefix(f"{name}_") for each in names]
    feature = Feature(name, "category", np.dtype(object), tuple(levels), dummies=names)
    values = joined(feature, members, "data")
    if np.isnan(values).any():
        other = OTHER if OTHER not in levels else "none of these"
        feature, values = replace(feature, levels=(other, *levels)), np.nan_to_num(values + 1)
    return described(feature, values, said, ())


def _dummy(column: Feature, feature: int, level: int) -> Dummy:
    if not column.is_categorical:
        return Dummy(column, feature, level, *column.off_and_on)
    column = replace(column, levels=(*column.levels, *({0, 1} - set(column.levels))))
    return Dummy(column, feature, level, column.codes[0], column.codes[1])
