"""The models inside a wrapper, each with the rows and outcomes as it would have been fitted to."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from paribus.data.libraries import library_name
from paribus.models.structure import Part, estimators_within, read_structure, sklearn_name
from paribus.trees.readers import find_reader

_MOST_MEMBERS = 8  # of one wrapper


@dataclass(frozen=True, eq=False)
class Learner:
    estimator: Any
    rows: Any
    y: np.ndarray | None  # numbers, or positions among the classes
    weights: np.ndarray
    has_classes: bool
    drawn: float = 1.0  # the share of the wrapper's training rows that it was given
    is_prepared: bool = False  # by steps, which may have given other values in training
    is_indirect: bool = False  # it may have been fitted to other outcomes or columns than these
    moved_columns: tuple[int, ...] = ()  # known to have had other values in training

    @property
    def n_rows(self) -> int:
        return len(self.weights)


def learners(part: Part, given: Learner, *, looks_within: bool = True) -> Iterator[Learner]:
    """`given` has what `part` receives. A part that refuses it is left out."""
    try:
        own = _prepared(part, given)
    except Exception:  # as under a predict_function that passes it other rows
        return
    if part.members:
        for position, member in enumerate(part.members[:_MOST_MEMBERS]):
            yield from learners(member, _for_member(part, position, own), looks_within=looks_within)
        return
    yield own
    if looks_within and not _has_trees(part):  # a function, or a wrapper that is not understood
        within = map(read_structure, estimators_within(part.estimator)[1:])
        for inner in islice(filter(_has_trees, within), _MOST_MEMBERS):
            yield from learners(inner, replace(own, is_indirect=True), looks_within=False)


def take_rows(rows: Any, positions: np.ndarray) -> Any:
    if issparse(rows):
        return rows.tocsr()[positions]
    return rows.take(positions) if library_name(rows) in ("pandas", "pyarrow") else rows[positions]


def _has_trees(part: Part) -> bool:
    return any(find_reader(single.estimator) for single in part.singles())


def _prepared(part: Part, given: Learner) -> Learner:
    rows, y, names = given.rows, given.y, getattr(part.fitted, "feature_names_in_", None)
    if given.is_indirect and isinstance(rows, pd.DataFrame) and names is not None:
        rows = rows[list(names)] if set(names) <= set(rows.columns) else rows
    moved = given.moved_columns
    if part.steps:  # which may work in place
        raw, rows = rows, part.prepare(rows.copy() if hasattr(rows, "copy") else rows)
        moved = _encoded_columns(part, rows, raw)
    if rows.shape[0] != given.n_rows:
        raise ValueError("the steps drop rows")
    if part.kind == "target" and y is not None:
        y = np.asarray(part.estimator.transformer_.transform(y[:, None].copy()), float).ravel()
        y = y if np.isfinite(y).all() else None
    return replace(
        given,
        estimator=part.estimator,
        rows=rows,
        y=y,
        is_prepared=given.is_prepared or bool(part.steps),
        is_indirect=given.is_indirect or part.is_resampled or bool(moved),
        moved_columns=moved,
    )


def _encoded_columns(part: Part, prepared: Any, rows: Any) -> tuple[int, ...]:
    """Those that change with a `TargetEncoder`'s means, which were cross-fitted in training."""
    if not _target_encoders(part.steps):
        return ()
    other, some = replace(part, steps=deepcopy(part.steps)), np.arange(min(rows.shape[0], 20))
    for encoder in _target_encoders(other.steps):
        encoder.encodings_ = [means + 1 + np.abs(means) for means in encoder.encodings_]
    tables = take_rows(prepared, some), other.prepare(take_rows(rows, some))
    before, after = (
        pd.DataFrame(one.toarray() if issparse(one) else np.asarray(one)) for one in tables
    )
    return tuple(j for j in range(before.shape[1]) if not before[j].equals(after[j]))


def _target_encoders(steps: Sequence[Any]) -> list[Any]:
    within = (one for step in steps for one in estimators_within(step))
    return [
        one for one in within if sklearn_name(one) == "TargetEncoder" and hasattr(one, "encodings_")
    ]


def _for_member(part: Part, position: int, given: Learner) -> Learner:
    n_members, wrapper = len(part.members), part.estimator
    if part.kind == "calibration" and n_members > 1:
        return replace(given, drawn=given.drawn * (1 - 1 / n_members))
    if part.kind == "one_vs_rest" and n_members > 1 and given.y is not None:
        return replace(given, y=(given.y == position) * 1.0)
    if part.kind == "bag":
        rows = given.rows.tocsr() if issparse(given.rows) else np.asarray(given.rows)
        size = wrapper.max_samples if isinstance(wrapper.max_samples, float) else 1.0
        drawn = given.drawn * (1 - np.exp(-size) if wrapper.bootstrap else size)
        columns = np.asarray(part.members[position].columns)
        moved = tuple(np.flatnonzero(np.isin(columns, given.moved_columns)).tolist())
        rows = rows[:, columns]
        return replace(given, rows=rows, drawn=drawn, is_indirect=True, moved_columns=moved)
    return given
