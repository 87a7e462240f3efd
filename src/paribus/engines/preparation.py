"""Which of the final estimator's columns each feature owns, and what its values become there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from paribus._runtime.blocks import evenly_spaced, row_blocks
from paribus.data.libraries import library_name
from paribus.data.schema import Schema
from paribus.data.table import Table
from paribus.engines.interface import BLOCK_CELLS, Change
from paribus.engines.prepared_cache import PreparedCache
from paribus.models.lineage import NotColumnwiseError, trace
from paribus.models.model import Model
from paribus.models.structure import sklearn_name

_CHECKED_ROWS = 32
_EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True, eq=False)
class ColumnMap:
    """Rows and values come in coded by a schema, and go out as float64."""

    steps: Sequence[Any]
    final: Model  # takes what `as_input` gives
    owners: np.ndarray  # the feature behind each column
    checked: np.ndarray  # `checked_rows`, which the pipeline accepts
    typical: Any  # those rows, prepared
    library: str  # of what the final estimator receives: "numpy", "sparse", "pandas" or "polars"
    names: list[Any] | None  # its column names, if it is a frame
    dtype: type  # its precision
    cache: PreparedCache

    @property
    def n_columns(self) -> int:
        return len(self.owners)

    @property
    def is_sparse(self) -> bool:
        return self.library == "sparse"

    @cached_property
    def columns(self) -> list[np.ndarray]:
        """Each feature's columns, ascending. A feature that is dropped has none."""
        return [np.flatnonzero(self.owners == feature) for feature in range(self.checked.shape[1])]

    def prepare(self, schema: Schema, rows: np.ndarray) -> Any:
        """`(rows, columns)` by one call of the real steps: CSR if `is_sparse`, else an array."""
        return _as_floats(run_steps(self.steps, schema, rows))

    def transform(
        self, schema: Schema, values: Mapping[int, np.ndarray], as_sparse: bool = False
    ) -> dict[int, Any]:
        """For each feature's `(m,)` values, its `(m, its columns)`, as an array or as CSR."""
        if as_sparse:
            return self._transform(schema, values, as_sparse)
        return dict(self.cache.prepared(schema, values, self._transform))

    def _transform(
        self, schema: Schema, values: Mapping[int, np.ndarray], as_sparse: bool = False
    ) -> dict[int, Any]:
        """A call of the steps costs milliseconds, so all the features ride in the same rows."""
        n_rows = max(1, *map(len, values.values()))
        width = len(schema) if self.is_sparse else max(len(schema), self.n_columns)
        parts: dict[int, list[Any]] = {feature: [] for feature in values}
        for block in row_blocks(n_rows, BLOCK_CELLS // width):
            rows = np.repeat(self.checked[0, :, None], block.stop - block.start, axis=1).T
            for feature, column in values.items():
                rows[: len(column[block]), feature] = column[block]
            prepared = self.prepare(schema, rows)
            prepared = prepared.tocsc() if self.is_sparse else prepared
            for feature, column in values.items():
                part = prepared[: len(column[block]), self.columns[feature]]
                parts[feature].append(sparse.csr_matrix(part) if as_sparse else _dense(part))
        stack = sparse.vstack if as_sparse else np.concatenate
        return {feature: stack(pieces) for feature, pieces in parts.items()}

    def as_input(self, prepared: Any) -> Any:
        """Prepared rows in the form that the steps hand to the final estimator."""
        prepared = prepared.astype(self.dtype, copy=False)
        if self.is_sparse:
            return sparse.csr_matrix(prepared).sorted_indices()
        if self.library == "pandas":
            return pd.DataFrame(_dense(prepared), columns=self.names, copy=False)
        if self.library == "polars":
            import polars

            return polars.from_numpy(_dense(prepared), self.names, orient="row")
        return _dense(prepared)


@dataclass(frozen=True, eq=False)
class BagColumns:
    """What a bag does to the rows for one of its members, as a step."""

    positions: np.ndarray

    def transform(self, table: Any) -> Any:
        return (table.tocsr() if sparse.issparse(table) else np.asarray(table))[:, self.positions]


def with_steps(steps: Sequence[Any], estimator: Any) -> Any:
    """A fitted estimator behind fitted steps."""
    if not steps:
        return estimator
    from sklearn.pipeline import Pipeline

    return Pipeline([(str(k), step) for k, step in enumerate([*steps, estimator])])


def is_columnwise(step: Any) -> bool:
    try:
        _trace(step, np.arange(getattr(step, "n_features_in_", 1)))
    except Exception:
        return isinstance(step, BagColumns)
    return True


def _trace(step: Any, owners: np.ndarray) -> np.ndarray:
    if isinstance(step, BagColumns):
        return owners[step.positions]
    is_ufunc = sklearn_name(step) == "FunctionTransformer" and isinstance(step.func, np.ufunc)
    return owners if is_ufunc else trace([step], owners)


def read_column_map(model: Model, data: Table) -> ColumnMap:
    """The map of a pipeline, or `NotColumnwiseError` with the reason."""
    if model.is_custom:
        raise NotColumnwiseError("predict_function may do anything with the pipeline")
    if data.schema.library == "sparse":
        raise NotColumnwiseError("the pipeline takes sparse rows")
    steps, final = model.structure.steps, model.structure.estimator
    try:
        owners = _first_owners(steps[0] if steps else None, data.schema)
        for step in steps:
            owners = _trace(step, owners)
        rows = checked_rows(data)
        output = run_steps(steps, data.schema, rows)
        library, dtype = _form(output)
        typical = _as_floats(output)
        _check_owners(rows, typical, owners)
    except NotColumnwiseError:
        raise
    except Exception as error:
        raise NotColumnwiseError(f"its steps raised {type(error).__name__}: {error}") from error
    names = list(output.columns) if library in ("pandas", "polars") else None
    cache = PreparedCache(data, np.bincount(owners, minlength=len(data.schema)))
    final_model = replace(model, fitted=final)
    return ColumnMap(steps, final_model, owners, rows, typical, library, names, dtype, cache)


def checked_rows(data: Table) -> np.ndarray:
    """Rows from all over `data`, and as many that mix their values, with rare levels as well."""
    rows = data.values[np.resize(evenly_spaced(len(data), _CHECKED_ROWS), _CHECKED_ROWS)]
    mixed = rows.copy()
    for j, feature in enumerate(data.schema):
        if feature.is_categorical:
            mixed[:, j] = np.resize(pd.unique(data.values[:, j]), _CHECKED_ROWS)
    return np.concatenate([rows, np.random.default_rng(0).permuted(mixed, axis=0)])


def _first_owners(step: Any, schema: Schema) -> np.ndarray:
    """A column transformer finds its columns by name, and may be given more, or fewer."""
    if schema.formulas:
        raise NotColumnwiseError("a formula ties several features to one column")
    owners = np.ravel(schema.sources)
    if schema.library == "numpy" or not hasattr(step, "feature_names_in_"):
        return owners
    found = pd.Index(schema.model_columns.names).get_indexer(step.feature_names_in_)
    return np.append(owners, -1)[found]


def run_steps(steps: Sequence[Any], schema: Schema, rows: np.ndarray) -> Any:
    table = schema.decode(np.array(rows, order="F"))  # a copy: a step may work in place
    return transformed(steps, table)


def transformed(steps: Sequence[Any], table: Any) -> Any:
    for step in steps:
        table = step.transform(table)
    return table


def _form(output: Any) -> tuple[str, type]:
    """The library and precision of the steps' output, which must hold plain numbers."""
    library = library_name(output)
    if library == "pandas":
        are_numbers = all(dtype.kind in "fiub" for dtype in output.dtypes)
    elif library == "polars":
        are_numbers = all(t.is_numeric() or t.to_python() is bool for t in output.dtypes)
    else:
        are_numbers = library != "numpy" or not any(isinstance(c, str) for c in output[0])
    if library is None or not are_numbers:
        raise NotColumnwiseError("its steps pass on columns that are not plain numbers")
    dtype = output.dtype if library == "sparse" else np.asarray(output).dtype
    return library, np.float32 if dtype == np.float32 else np.float64


def _check_owners(rows: np.ndarray, prepared: Any, owners: np.ndarray) -> None:
    """Wherever two rows agree on a feature, they must agree on its columns."""
    if prepared.shape[1] != len(owners) or (owners < 0).any():
        raise NotColumnwiseError("its steps give other columns than their settings imply")
    twins = np.array([np.argmax(bits[:, None] == bits, axis=1) for bits in rows.view(np.int64).T])
    prepared = _dense(prepared)
    expected = np.take_along_axis(prepared, twins[owners].T, axis=0)
    if not np.allclose(prepared, expected, rtol=1e-12, atol=0, equal_nan=True):
        raise NotColumnwiseError("a column of its steps depends on more than one feature")


def _as_floats(output: Any) -> Any:
    """Refuses what some final estimator would tell from the floats."""
    if sparse.issparse(output):
        matrix = sparse.csr_matrix(output, dtype=float)
        if not matrix.data.all():  # a stored zero is no absent entry to XGBoost
            raise NotColumnwiseError("its steps store zeros in a sparse matrix")
        return matrix
    is_whole = isinstance(output, np.ndarray) and output.dtype.kind in "iu"
    if is_whole and (np.abs(output) > _EXACT_IN_FLOAT32).any():  # which LightGBM would round
        raise NotColumnwiseError("its steps pass on integers too large for single precision")
    if isinstance(output, pd.DataFrame):
        return output.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(output).astype(float, copy=False)


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def coded_by_value(
    rows: np.ndarray, changes: Sequence[Change]
) -> tuple[np.ndarray, list[Change], list[np.ndarray]]:
    """The rows and changes as positions among each feature's distinct values, and those values."""
    codes = np.zeros(rows.shape, np.intp, order="F")
    coded = [Change(c.features, np.empty(c.values.shape, np.intp)) for c in changes]
    cells = [[(source, target)] for source, target in zip(rows.T, codes.T, strict=True)]
    for change, twin in zip(changes, coded, strict=True):
        for position, feature in enumerate(change.features):
            cells[feature].append((change.values[..., position], twin.values[..., position]))
    values = []
    for pairs in cells:
        if len(pairs) == len(rows) == 1:
            values.append(pairs[0][0])
            continue
        together = np.concatenate([source.ravel() for source, _ in pairs], dtype=float)
        positions, distinct = pd.factorize(together.view(np.int64))
        values.append(distinct.view(float))
        start = 0
        for _, target in pairs:
            target[...] = positions[start : start + target.size].reshape(target.shape)
            start += target.size
    return codes, coded, values
