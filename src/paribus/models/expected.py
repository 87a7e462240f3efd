"""What a fitted model expects of a table, through any wrapper: names, kinds of value and codes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from paribus.models.adapters import adapter_of, library_of
from paribus.models.adapters.base import NUMBER, Expected, expected_like
from paribus.models.adapters.lightgbm import LightGBM
from paribus.models.adapters.tables import as_identifier
from paribus.models.lineage import NO_FEATURE, readers
from paribus.models.structure import Part, estimators_within, read_structure

__all__ = ["NUMBER", "Expected", "expected_like", "library_of"]


def first_readers(part: Part) -> Iterator[Any]:
    """The steps and estimators that get the table itself, members before their wrapper."""
    if not part.steps and part.kind != "bag":
        for member in part.members:
            yield from first_readers(member)
    yield (*part.steps, part.estimator)[0]


def fitted_features(fitted: Any, columns: Sequence[str] = ()) -> list[str] | None:
    """The columns that it was fitted on, in that order. None if it does not know their names.

    LightGBM records "loan size" as "loan_size". Such a name comes back as it is in `columns`.
    """
    with suppress(AttributeError, ValueError):  # not fitted
        for reader in first_readers(read_structure(fitted)):
            if names := adapter_of(reader).feature_names():
                return respelled(names, columns)
    return None


def respelled(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    spellings = {as_identifier(name): name for name in columns}
    spellings |= {name.replace(" ", "_"): name for name in columns} | {n: n for n in columns}
    return [spellings.get(name, name) for name in names]


def feature_count(fitted: Any) -> int | None:
    counts = (adapter_of(one).feature_count() for one in first_readers(read_structure(fitted)))
    return next(filter(None, counts), None)


def expectations(fitted: Any, names: Sequence[str]) -> dict[str, Expected]:
    """For each feature, what the first estimator to read it expects, or any that lists levels."""
    found: dict[str, Expected] = {}
    for estimator, features in readers(read_structure(fitted), np.arange(len(names))):
        for j, expected in zip(
            features, adapter_of(estimator).expected(len(features)), strict=False
        ):
            known = found.get(names[j])
            if j != NO_FEATURE and (known is None or (expected.levels and not known.levels)):
                found[names[j]] = expected
    return found


def unplaced_levels(fitted: Any) -> list[Expected]:
    """Levels of some of the features, in their order, from a model that does not say of which."""
    first = adapter_of(next(first_readers(read_structure(fitted))))
    return first.unplaced_levels() if isinstance(first, LightGBM) else []


def missing_codes(fitted: Any) -> dict[str, Any] | Any:
    """The values that it takes for missing, as XGBoost's `missing` and imputers' `missing_values`.

    A dict by feature, which is empty if there are none, with an array's features as "x0", "x1" and
    so on. But a model without names that has one code for all its features gives just that code.
    """
    codes = {id(one): (one, adapter_of(one).missing_code()) for one in estimators_within(fitted)}
    codes = {key: pair for key, pair in codes.items() if pair[1] is not None}
    found: dict[str, Any] = {}
    if not codes:
        return found
    part, known = read_structure(fitted), fitted_features(fitted)
    with suppress(AttributeError, ValueError):  # not fitted
        names = known or [f"x{j}" for j in range(feature_count(fitted) or 0)]
        for estimator, features in readers(part, np.arange(len(names))) if names else ():
            if (code := adapter_of(estimator).missing_code()) is not None:
                found = {names[j]: code for j in features if j != NO_FEATURE} | found
        if not known and names and [*map(found.get, names)] == [found.get("x0", ...)] * len(names):
            return found["x0"]
    # Behind a step or wrapper that is not understood, a column that keeps its name keeps its code.
    for estimator, code in () if found else codes.values():
        own = fitted_features(estimator) if code != 0 else None
        found |= {name: code for name in own or () if known is None or name in known}
    return found
