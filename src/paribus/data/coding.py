"""From a user's column to a feature and its coded values."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from paribus.data.clocks import DAY, SECOND, from_clock, to_clock
from paribus.data.column import Column
from paribus.data.feature import MOST_MISSING_CODES, Feature, Kind
from paribus.data.libraries import NativeColumn, are_huge
from paribus.errors import InputError
from paribus.text import listing

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "timedelta64"}
_DATES = {"datetime64", "datetime", "date"}
_MOST_DECIMALS = 9


def describe(column: NativeColumn, is_categorical: bool) -> tuple[Feature, np.ndarray]:
    """The feature that a column of `data` is, and its values."""
    series = column.series
    kind = "category" if is_categorical else _kind(series)
    make = partial(Feature, column.key, kind, column.dtype, missing=column.missing)
    if kind == "category":
        return _describe_category(make(), series)
    if kind == "date":
        feature = make(zone=getattr(next(iter(series.dropna().head(1)), None), "tzinfo", None))
    else:
        dtype = getattr(series.dtype, "numpy_dtype", series.dtype)
        precision = dtype.type if dtype in (np.float16, np.float32) else np.float64
        is_integer = column.is_integer or infer_dtype(series, skipna=True) == "integer"
        feature = make(is_integer=is_integer, precision=precision, decimals=_decimals(column))
    _, values = encode(feature, series, "data")
    return _with_step(feature, values), values


def described(
    feature: Feature, values: np.ndarray, column: Column, model_codes: Sequence[Any]
) -> tuple[Feature, np.ndarray]:
    """With what the user said of the column, and the codes that the model takes for missing."""
    if column == Column() and not len(model_codes):
        return feature, values
    argument = f"columns[{feature.name!r}]"
    words = {_coded(feature, code, argument): text for code, text in (column.levels or {}).items()}
    if feature.is_categorical:  # a level that `data` lacks has no position yet
        words = {code: text for code, text in words.items() if code < len(feature.levels)}
    feature = replace(
        feature, given_label=column.label, unit=column.unit, words=words, reason=column.reason
    )
    if column.formula:  # which gives the codes itself
        return feature, values
    codes = []
    for code in column.missing_codes:
        feature, coded = encode(feature, pd.Series([code]), argument)
        codes.append(coded[0])
    for code in model_codes:
        if code == 0 and _is_yes_or_no(feature, values):  # whose 0 can only mean no
            continue
        if feature.is_categorical:
            codes.append(feature.codes.get(code, np.nan))
        elif feature.kind == "number" and isinstance(code, Real):
            codes.append(_coded(feature, code, argument))
    codes = [float(code) for code in dict.fromkeys(codes) if not np.isnan(code)]
    if not codes:
        return feature, values
    if len(codes) >= MOST_MISSING_CODES:
        raise InputError(f"{argument} has {len(codes):,} codes for missing. Recode the column.")
    codes.sort(key=lambda code: -np.count_nonzero(values == code))
    feature = replace(feature, missing_codes=(np.nan,) * bool(np.isnan(values).any()) + (*codes,))
    values = feature.without_codes(values)
    return feature if feature.is_categorical else _with_step(feature, values), values


def _is_yes_or_no(feature: Feature, values: np.ndarray) -> bool:
    if feature.is_categorical:
        return set(feature.levels) <= {0, 1}
    return bool(np.isin(values, (0, 1)).all())


def _coded(feature: Feature, value: Any, argument: str) -> float:
    return float(encode(feature, pd.Series([value]), argument)[1][0])


def _with_step(feature: Feature, values: np.ndarray) -> Feature:
    steps: list[tuple[float, tzinfo | None]] = [(DAY, feature.zone)] if feature.zone else []
    steps += [(DAY, None), (SECOND, None)] if feature.kind == "date" else [(1.0, None)]
    for step, zone in steps:
        if _are_multiples(values[:99], step, zone) and _are_multiples(values, step, zone):
            return replace(feature, step=step, step_zone=zone)
    return feature


def encode(feature: Feature, series: pd.Series, argument: str) -> tuple[Feature, np.ndarray]:
    """Code any values for a known feature, which gains a level for each unseen category."""
    if feature.dummies:
        return feature, _encode_set(feature, series, argument)
    if feature.is_categorical:
        feature, values = _encode_category(feature, series, argument)
        return feature, feature.without_codes(values)
    convert = _as_microseconds if feature.kind == "date" else _as_floats
    values = convert(feature, series)
    if np.isnan(values).any():
        unread = series[np.isnan(values) & series.notna().to_numpy()]
        for value in unread[unread.astype(str) != "nan"][:1]:
            wanted = "dates, such as '2024-01-31'" if feature.kind == "date" else "numbers"
            raise InputError(
                f"{argument} has {value!r} for {feature.name!r}, which holds {wanted}."
            )
    return feature, feature.without_codes(feature.stored(values))


def _kind(series: pd.Series) -> Kind:
    if series.dtype.kind == "f":
        return "number"
    inferred = infer_dtype(series, skipna=True)
    if inferred == "integer":
        known = series.dropna()
        return "category" if are_huge(known.min(), known.max()) else "number"
    if inferred in _DATES or series.dtype.kind == "M":
        return "date"
    return "number" if inferred in _NUMBERS else "category"


def _decimals(column: NativeColumn) -> int | None:
    """None for any other type, and for so many digits that a float loses some first."""
    scale = getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "scale", None)
    return scale if scale is not None and scale <= _MOST_DECIMALS else None


def _are_multiples(values: np.ndarray, step: float, zone: tzinfo | None) -> bool:
    return not (from_clock(np.floor(to_clock(values, zone) / step) * step, zone) < values).any()


def _describe_category(feature: Feature, series: pd.Series) -> tuple[Feature, np.ndarray]:
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = series.dtype.categories.tolist()
        feature = replace(feature, is_ordered=bool(series.dtype.ordered))
    elif infer_dtype(series, skipna=True) == "boolean":
        levels = [False, True]
    else:
        levels = _factorize(feature, series, "data")[1]
        levels.sort(
            key=lambda level: (0, level, "") if isinstance(level, Real) else (1, 0, str(level))
        )
    if feature.missing is not None and _are_none(series).any():
        levels.append(None)  # which encoders and imputers tell from the other gaps
    return _encode_category(replace(feature, levels=tuple(levels)), series, "data")


def _are_none(series: pd.Series) -> np.ndarray:
    found = np.zeros(len(series), bool)
    if series.dtype == object:
        is_gap = series.isna().to_numpy()
        found[is_gap] = [cell is None for cell in series.to_numpy()[is_gap]]
    return found


def _factorize(feature: Feature, series: pd.Series, argument: str) -> tuple[np.ndarray, list[Any]]:
    try:
        positions, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise InputError(
            f"{argument} has lists or other nested values in {feature.name!r}. "
            "Each cell must be a number, a date, a text or a boolean."
        ) from error
    return positions, distinct.tolist()


def _encode_category(
    feature: Feature, series: pd.Series, argument: str
) -> tuple[Feature, np.ndarray]:
    positions, distinct = _factorize(feature, series, argument)
    known = feature.codes.copy()
    codes = [
        known[value]
        if value in known
        else known.setdefault(_like_levels(feature, value, argument), len(known))
        for value in distinct
    ]
    if len(known) > len(feature.levels):
        feature = replace(feature, levels=tuple(known))
    values = np.array([*codes, np.nan])[positions]
    if None in known:
        values[_are_none(series)] = known[None]
    return feature, values


def _encode_set(feature: Feature, series: pd.Series, argument: str) -> np.ndarray:
    """A level may also go by its dummy's name. One without a dummy cannot reach the model."""
    first = len(feature.levels) - len(feature.dummies)
    known = {name: code for code, name in enumerate(feature.dummies, first)} | feature.codes
    positions, distinct = _factorize(feature, series, argument)
    texts = [str(v) if str(v) in known else _like_levels(feature, v, argument) for v in distinct]
    for text in (text for text in texts if text not in known):
        raise InputError(
            f"{argument} has {text!r} for {feature.name!r}, which has no dummy for that. Its "
            f"levels are {listing(map(repr, feature.levels))}."
        )
    return np.array([*map(known.get, texts), 0 if first else np.nan], float)[positions]


def _like_levels(feature: Feature, value: Any, argument: str) -> Any:
    """Cast a value to the type of the levels, so that 3 finds "3" and "3" finds 3."""
    example = feature.levels[0] if feature.levels else value
    if isinstance(example, str):
        is_whole = isinstance(value, float) and value.is_integer()
        return str(int(value) if is_whole else value)
    if isinstance(example, bool):
        if str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
    elif isinstance(example, Real):
        with suppress(ValueError, TypeError):
            if isinstance(example, float) or float(value).is_integer():
                return float(value) if isinstance(example, float) else int(float(value))
    else:
        return next((level for level in feature.levels if str(level) == str(value)), value)
    raise InputError(
        f"{argument} has {value!r} for {feature.name!r}, whose values are like "
        f"{listing(map(repr, feature.levels), 4)}."
    )


def _as_floats(feature: Feature, series: pd.Series) -> np.ndarray:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiub":
        return series.to_numpy(dtype=float)  # with no search for gaps, which are NaN already
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    elif series.dtype.kind not in "fiub":
        series = pd.to_numeric(series.astype(object), errors="coerce")
    return series.to_numpy(dtype=float, na_value=np.nan)


def _as_microseconds(feature: Feature, series: pd.Series) -> np.ndarray:
    if series.dtype.kind in "fiub":
        return np.full(len(series), np.nan)
    # Only ISO text, because 01/02/2024 is one day in London and another in Boston.
    # No cache, since pandas 2 crashes as it fills one with a zoned date in the year 1.
    read = partial(pd.to_datetime, errors="coerce", format="ISO8601", cache=False)
    dates = pd.DatetimeIndex(read(series, utc=True))
    if feature.zone and read(series.dropna().head(1)).dt.tz is None:
        local = dates.tz_localize(None)  # a time given without a zone is in the column's own
        dates = local.tz_localize(feature.zone, ambiguous="NaT", nonexistent="NaT")
    return np.where(dates.isna(), np.nan, dates.as_unit("us").asi8)
