"""The engine for a pipeline: prepare each distinct value once, and put rows together from those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from paribus._runtime.blocks import Runner
from paribus.data.table import Table
from paribus.engines.generic import GenericEngine
from paribus.engines.interface import BLOCK_CELLS, Change, Engine, EngineChoice
from paribus.engines.preparation import ColumnMap, coded_by_value
from paribus.engines.scale import additive_outputs, from_margins, is_additive, link_of, rescale
from paribus.models.lineage import NotColumnwiseError
from paribus.models.model import Model
from paribus.models.structure import sklearn_name
from paribus.trees.ensemble import Link

_REGRESSORS = (
    "ElasticNet", "ElasticNetCV", "HuberRegressor", "Lars", "Lasso", "LassoCV", "LassoLars",
    "LinearRegression", "LinearSVR", "QuantileRegressor", "Ridge", "RidgeCV", "SGDRegressor",
)  # fmt: skip
_CLASSIFIERS = ("LogisticRegression", "LogisticRegressionCV")
_HEADROOM = 256
_MOST_GROWTH = 10_000  # from the model's coefficients to an ordinary row's sum


@dataclass(frozen=True, eq=False)
class Linear:
    slopes: np.ndarray  # (columns, sums)
    intercept: np.ndarray
    link: Link
    quantum: float  # a power of two

    def terms(self, prepared: Any, columns: np.ndarray) -> np.ndarray:
        """What one feature's columns add, `(values, sums)`, less its last few bits.

        Sums of these are exact, so equal rows tie however they came about, as ranks need.
        """
        return np.round(prepared @ self.slopes[columns] / self.quantum) * self.quantum

    def are_huge(self, terms: np.ndarray) -> np.ndarray:
        """Which of a feature's values add so much that sums with them are no longer exact."""
        return (np.abs(terms) > 2.0**52 * self.quantum).any(axis=1)


def is_linear(estimator: Any) -> bool:
    """Such a model gains from the pipeline engine even with no steps before it."""
    return sklearn_name(estimator) in _REGRESSORS + _CLASSIFIERS


def read_linear(model: Model, prepared: Any) -> Linear | None:
    """None for any other estimator. `prepared` are typical rows, which show how large sums get."""
    final = model.fitted
    if not is_linear(final) or not isinstance(final.coef_, np.ndarray):
        return None
    slopes = np.atleast_2d(final.coef_).T.astype(float)
    sizes = np.sort((abs(prepared) @ abs(slopes)).max(axis=1))
    sizes = sizes[sizes > 0]
    # An outlier must not set the quantum, even where these rows hold nothing else.
    intercept = np.ravel(final.intercept_)
    own_size = max(abs(slopes).max(), abs(intercept).max()) or 1.0
    modest = min(sizes[len(sizes) // 4], _MOST_GROWTH * own_size) if len(sizes) else own_size
    quantum = float(np.spacing(_HEADROOM * modest))
    link: Link = "sigmoid" if slopes.shape[1] == 1 else "softmax"
    link = link_of(model, link if sklearn_name(final) in _CLASSIFIERS else "identity")
    return Linear(slopes, intercept, link, quantum)


_MOST_DENSE_COLUMNS = 256
# The final estimator's own working arrays, such as a network's layers, then stay in the cache.
_FINAL_BATCH_ROWS = 8192


@dataclass(frozen=True, eq=False)
class PipelineEngine(GenericEngine):
    """A block with a value that the pipeline refuses is left to the pipeline, for its own error."""

    columns: ColumnMap
    linear: Linear | None

    def block_rows(self, n_changes: int, n_points: int) -> int:
        if self.linear is None:
            return super().block_rows(n_changes, n_points)
        return max(1, BLOCK_CELLS // 2 // (n_points * self.model.n_outputs + len(self.schema)))

    def predict_block(self, rows: np.ndarray) -> np.ndarray:
        codes, _, values = coded_by_value(rows, [])
        lookup = self._lookup(values)
        return super().predict_block(rows) if lookup is None else lookup.predict(codes)

    def vary_block(self, rows: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        codes, coded_changes, values = coded_by_value(rows, changes)
        lookup = self._lookup(values)
        if lookup is None:
            return super().vary_block(rows, changes)
        return lookup.vary_block(codes, coded_changes)

    def shapley(
        self, rows: np.ndarray, background: np.ndarray, weights: np.ndarray
    ) -> np.ndarray | None:
        if self.linear is None or not is_additive(self.linear.link, self.scale):
            return None
        codes, _, values = coded_by_value(np.concatenate([rows, background]), [])
        if not isinstance(lookup := self._lookup(values), _LinearTerms):
            return None
        parts = [
            terms[code[: len(rows)]] - np.average(terms[code[len(rows) :]], 0, weights)
            for terms, code in zip(lookup.terms, codes.T, strict=True)
        ]
        outputs = partial(additive_outputs, scale=self.scale, model=self.model)
        return outputs(np.stack(parts, axis=1)) - outputs(np.zeros(parts[0].shape[-1]))

    def _lookup(self, values: list[np.ndarray]) -> Engine | None:
        """An engine for rows that hold positions in `values`."""
        is_wide = self.columns.n_columns > _MOST_DENSE_COLUMNS
        try:
            by_feature = self.columns.transform(self.schema, dict(enumerate(values)), is_wide)
        except Exception:
            return None
        prepared = list(by_feature.values())
        shared = (self.model, self.schema, self.scale, self.runner, self.choice)
        if self.linear is None:
            return _AssembledRows(*shared, self.columns, prepared)
        with np.errstate(all="ignore"):
            terms = list(map(self.linear.terms, prepared, self.columns.columns))
        is_finite = all(np.isfinite(term).all() for term in terms)
        return _LinearTerms(*shared, self.linear, terms) if is_finite else None


def pipeline_engine(
    model: Model, data: Table, runner: Runner, columns: ColumnMap
) -> PipelineEngine:
    """An engine that has matched the whole pipeline on changed rows, or `NotColumnwiseError`.

    It is on the response scale and the schema of `data`; `dataclasses.replace` gives the others.
    """
    rows = columns.checked
    try:
        expected = model.predict(data.schema.decode(rows.copy()))
        linear = read_linear(columns.final, columns.typical)
        choice = EngineChoice("pipeline")
        engine = PipelineEngine(model, data.schema, "response", runner, choice, columns, linear)
        found = engine.predict_block(rows)
    except Exception as error:
        raise NotColumnwiseError(f"checking it raised {type(error).__name__}: {error}") from error
    tolerance = 1e-5 if columns.dtype is np.float32 else 1e-9
    if not np.allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max()):
        raise NotColumnwiseError("its parts predict otherwise than the whole pipeline")
    return engine


@dataclass(frozen=True, eq=False)
class _AssembledRows(GenericEngine):
    """Calls the final estimator on rows put together from each feature's prepared values."""

    columns: ColumnMap
    prepared: list[Any]

    @property
    def batch_rows(self) -> int:
        width = len(self.schema) if self.columns.is_sparse else self.columns.n_columns
        return max(1, min(_FINAL_BATCH_ROWS, BLOCK_CELLS // width))

    def _call_model(self, rows: np.ndarray) -> np.ndarray:
        codes = rows.astype(np.intp, copy=False)
        assemble = self._sparse if sparse.issparse(self.prepared[0]) else self._dense
        table = self.columns.as_input(assemble(codes))
        return rescale(self.columns.final.predict(table), self.scale, self.model)

    def _dense(self, codes: np.ndarray) -> np.ndarray:
        by_column = np.empty((self.columns.n_columns, len(codes)))
        for columns, prepared, code in zip(
            self.columns.columns, self.prepared, codes.T, strict=True
        ):
            by_column[columns] = prepared.take(code, axis=0).T
        return by_column.T

    def _sparse(self, codes: np.ndarray) -> Any:
        parts = [prepared[code] for prepared, code in zip(self.prepared, codes.T, strict=True)]
        by_feature = sparse.hstack(parts, format="csr")
        places = np.concatenate(self.columns.columns)[by_feature.indices]
        return sparse.csr_matrix((by_feature.data, places, by_feature.indptr), by_feature.shape)


@dataclass(frozen=True, eq=False)
class _LinearTerms(Engine):
    """Never builds a row: a change only swaps the terms of its features."""

    linear: Linear
    terms: list[np.ndarray]

    def predict_block(self, rows: np.ndarray) -> np.ndarray:
        return self._predictions(self._sums(range(len(self.terms)), rows))

    def vary_block(self, rows: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
        whole, sums = self._sums(range(len(self.terms)), rows), []
        huge, their_terms = self._with_huge_terms(rows)
        for change in changes:
            rest = whole - self._sums(change.features, rows[:, change.features])
            if len(huge):
                rest[huge] = np.delete(their_terms, change.features, axis=0).sum(axis=0)
            sums.append(rest[:, None] + self._sums(change.features, change.values))
        return self._predictions(np.concatenate(sums, axis=1))

    def _with_huge_terms(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows where one term swamps the rest, so that it cannot be taken off again, and
        their terms `(features, rows, sums)`."""
        starts = np.cumsum([0, *map(len, self.terms[:-1])])
        terms = np.concatenate(self.terms)
        are_huge = self.linear.are_huge(terms)
        huge = np.flatnonzero(are_huge[rows + starts].any(axis=1) if are_huge.any() else [])
        return huge, terms[(rows[huge] + starts).T]

    def _sums(self, features: Sequence[int], codes: np.ndarray) -> np.ndarray:
        sums = np.zeros((*codes.shape[:-1], self.linear.slopes.shape[1]))
        for position, feature in enumerate(features):
            sums += self.terms[feature].take(codes[..., position], axis=0)
        return sums

    def _predictions(self, sums: np.ndarray) -> np.ndarray:
        sums += self.linear.intercept
        return from_margins(sums, self.linear.link, self.scale, self.model)
