"""The public class. Each of its methods reads the arguments and calls one module of `methods`."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from paribus._runtime.blocks import Runner
from paribus.context import Context
from paribus.data.column import Column
from paribus.data.reading import count_rows, read_data, read_row, read_rows
from paribus.data.table import Table
from paribus.data.vectors import (
    names_column,
    read_clusters,
    read_exposure,
    read_vector,
    read_weights,
)
from paribus.engines.choice import PREFERENCES, Engines
from paribus.errors import InputError, check_callable, check_choice
from paribus.evaluation.folds import read_splits
from paribus.live import Explorer, explore
from paribus.methods.advice import Advice, advise
from paribus.methods.advice.request import Vary
from paribus.methods.break_down import BreakDown, break_down
from paribus.methods.compare import Comparison, compare
from paribus.methods.dependence import (
    Dependence,
    accumulated_dependence,
    local_dependence,
    partial_dependence,
)
from paribus.methods.fidelity import LocalFidelity, local_fidelity
from paribus.methods.importance import Importance, permutation_importance
from paribus.methods.importance.scorers import Scoring
from paribus.methods.interactions import Interactions, interactions
from paribus.methods.monitor import Monitoring, monitor
from paribus.methods.monotonicity import Monotonicity, monotonicity
from paribus.methods.neighbors import Neighbors, neighbors
from paribus.methods.performance import Performance, performance
from paribus.methods.prediction_interval import PredictionIntervals, predict_interval
from paribus.methods.reasons import Reasons, reasons
from paribus.methods.segments import Segmented, segments
from paribus.methods.shapley import Shapley, shapley
from paribus.methods.stability import LocalStability, local_stability
from paribus.methods.weak_spots import WeakSpots, weak_spots
from paribus.methods.what_if import WhatIf, what_if
from paribus.methods.what_if_2d import WhatIf2D, what_if_2d
from paribus.models.expected import missing_codes
from paribus.models.guards import check_stored_zeros
from paribus.models.outcome import read_outcome
from paribus.models.predicts import Declared
from paribus.models.reading import default_label, read_model
from paribus.models.unpacking import unpack
from paribus.neighbors.metrics import Metric
from paribus.profiles.grids import GridRequest
from paribus.report import Report, model_report, row_report
from paribus.result import check_fits

if TYPE_CHECKING:
    from paribus.methods.corrected import CorrectedClassifier, CorrectedRegressor


class NativeTable(Protocol):
    """A pandas or Polars frame, a PyArrow table, a 2-D array or a sparse matrix."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class Splitter(Protocol):
    """One of scikit-learn's, such as `KFold`."""

    def split(self, *arrays: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


Rows = NativeTable | Mapping[str, object] | Sequence[object]
Vector = ArrayLike | str  # a value for each row, or the name of their column
Features = str | Sequence[str] | None
Grid = Literal["quantile", "uniform", "exact"] | Mapping[str, ArrayLike]
Scale = Literal["response", "logit", "log"]


class Explainer:
    """A fitted model and the table on which to examine it.

    Parameters
    ----------
    model
        A scikit-learn estimator or pipeline, an XGBoost, LightGBM or CatBoost model or booster,
        a statsmodels fit, an ONNX graph or session, an MLflow Python-function model, any function
        from rows to predictions, or a list of these to average.
    data
        A pandas or Polars frame, a PyArrow table or a 2-D array, best of rows that the model was
        not fitted to. The model is always called with this kind of table, names and types.
    y
        The outcomes, or the name of their column in `data`. Verdicts and scores need them.
    label
        The model's name in tables and charts. By default, the name of its class.
    predict_function
        `f(model, rows)`, in place of the model's own way to predict.
    residual_function
        `f(y, prediction)`, for histograms and residual bars. By default `y - prediction`.
    task
        `"regression"` or `"classification"`, if the model and `y` do not show which.
    target_class
        The class whose probability is explained. By default the second of two, or each of many.
    sample_weight
        A weight for each row, or their column's name. Every average, score and test honours it.
    features
        The columns that the model takes. By default those it was fitted on, if it knows their
        names, else all. The others ride along, and are never passed to the model or varied.
    columns
        A `Column` for any column's name: its wording, codes for missing, formula or dummies.
    id_column
        The column that names the rows. By default a pandas index does, else the position.
    predicts
        What the model's number is: `"mean"`, `"probability"`, `"logit"`, `"log"`, `"label"`,
        `"score"` (it only ranks) or a `Quantile`. By default it is read from the model. A logit or
        a log is turned back, so that results are on the outcome's scale.
    exposure
        Each row's time at risk or size, or their column's name. `y` is then a total, and the
        prediction a rate.
    clusters
        A value for each row, or their column's name. Rows that share one, such as a customer's,
        are not independent, and every interval, test, split and fold allows for it.
    cutoff
        The prediction from which the decision is for the target class. By default the model's own
        threshold, or else 0.5.
    categorical_features
        Numeric columns that are really categories, such as postal codes.
    cv
        For when `data` is the training set: a number of shuffled folds, a splitter or a list of
        splits. Residuals and scores then come from refitted clones.
    engine
        `"auto"` takes the fastest engine, `"generic"` only ever calls the model as given, and
        `"tree"` insists on the tree engine.
    n_jobs
        The number of workers, as in joblib and on its active backend.
    progress
        Whether long work shows a bar. By default, only in a terminal or a notebook.

    Notes
    -----
    Wherever a method takes `rows`, it takes a table, a Series, a dict or a 1-D array; columns are
    matched by name. `features` is a name or a list of names, and None means all. `grid` is
    `"quantile"`, `"uniform"`, `"exact"` (every step of a tree model) or a mapping from feature to
    values. `scale` is `"response"`, `"logit"` or `"log"`.

    Examples
    --------
    >>> import pandas as pd
    >>> flats = pd.DataFrame({"rooms": [1, 2, 3]})
    >>> explainer = Explainer(lambda rows: 100 * rows["rooms"], flats)
    >>> explainer.what_if({"rooms": 2}).table["prediction"].tolist()
    [100.0, 200.0, 300.0]
    """

    def __init__(
        self,
        model: object,
        data: NativeTable,
        y: Vector | None = None,
        *,
        label: str | None = None,
        predict_function: Callable[[Any, Any], Any] | None = None,
        residual_function: Callable[[np.ndarray, np.ndarray], ArrayLike] | None = None,
        task: Literal["auto", "regression", "classification"] = "auto",
        target_class: Hashable = None,
        sample_weight: Vector | None = None,
        features: Features = None,
        columns: Mapping[str, Column] | None = None,
        id_column: str | None = None,
        predicts: Declared | None = None,
        exposure: Vector | None = None,
        clusters: Vector | None = None,
        cutoff: float | None = None,
        categorical_features: Features = None,
        cv: int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
        engine: Literal["auto", "generic", "tree"] = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        check_choice("task", task, ("auto", "regression", "classification"))
        check_choice("engine", engine, PREFERENCES)
        check_callable("predict_function", predict_function)
        check_callable("residual_function", residual_function)
        runner = Runner(n_jobs, progress)

        model, known = (model, None) if predict_function else unpack(model, data)
        table = read_data(
            data,
            outcome_column=y if names_column(y, data) else None,
            outcome_name=getattr(y, "name", None),
            categorical_features=categorical_features,
            features=features,
            fitted_features=known,
            columns=columns,
            id_column=id_column,
            missing_codes=None if predict_function else missing_codes(model),
        )
        outcomes = None if y is None else read_vector(y, data, "y")
        weights, exposures = (
            read_weights(sample_weight, data),
            read_exposure(exposure, data, outcomes),
        )
        wrapped = read_model(
            model,
            table,
            outcomes,
            predict_function=predict_function,
            task=task,
            target_class=target_class,
            predicts=predicts,
            exposure=exposures,
        )
        check_stored_zeros(wrapped, data, table)
        context = Context(
            label=default_label(model) if label is None else str(label),
            model=wrapped,
            data=table,
            outcome=None if outcomes is None else read_outcome(outcomes, wrapped),
            weights=weights,
            is_weighted=sample_weight is not None,
            residual_function=residual_function,
            engines=Engines(wrapped, table, runner, engine),
            runner=runner,
            exposure=exposures,
            exposure_column=exposure
            if isinstance(exposure, str)
            else getattr(exposure, "name", None),
            clusters=read_clusters(clusters, data),
            given_cutoff=cutoff,
        )
        if cv is not None:
            context = replace(context, splits=read_splits(cv, context))
        self._unchecked = context

    @property
    def _context(self) -> Context:
        """Every method starts here, so none mixes the answers of two fits."""
        self._unchecked.model.check_unchanged()
        return self._unchecked

    @property
    def label(self) -> str:
        """The model's name in tables and charts."""
        return self._unchecked.label

    @property
    def features(self) -> list[str]:
        """The names of the features, in the model's order. A set of dummies is one."""
        return list(self._unchecked.data.schema.names)

    @property
    def outputs(self) -> list[str]:
        """The classes that are explained, or the outcome's name in a regression."""
        return list(self._unchecked.model.outputs)

    def __repr__(self) -> str:
        n_rows, n_features = self._unchecked.data.values.shape
        return f"<Explainer of {self.label} on {n_rows:,} rows of {n_features:,} features>"

    def predict(self, rows: Rows) -> np.ndarray:
        """One prediction per row, or a column for each class of a multiclass model."""
        predictions = self._context.predict(self._rows(rows))
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    def neighbors(
        self, rows: Rows, n_neighbors: int = 20, *, metric: Metric = "weighted_gower"
    ) -> Neighbors:
        """The rows of `data` most like each of `rows`.

        `metric` is `"weighted_gower"`, `"gower"`, `"euclidean"`, `"manhattan"`, `"chebyshev"`,
        `"cosine"`, `"mahalanobis"`, a `Gower`, a `Minkowski` or a function.
        """
        return neighbors(self._context, self._rows(rows), n_neighbors=n_neighbors, metric=metric)

    def local_fidelity(
        self,
        rows: Rows | None = None,
        n_neighbors: int | str = "auto",
        *,
        metric: Metric = "auto",
        confidence: float = 0.95,
        tolerance: float | None = None,
    ) -> LocalFidelity:
        """Can each prediction be trusted, by its neighbors and by the second opinion on it?

        Without `rows`, every row of `data` is judged, and none is its own neighbor.
        `tolerance` is the largest bias that still counts as a fit, in the outcome's units.
        """
        table = None if rows is None else self._rows(rows)
        return local_fidelity(
            self._context,
            table,
            n_neighbors=n_neighbors,
            metric=metric,
            confidence=confidence,
            tolerance=tolerance,
        )

    def predict_interval(self, rows: Rows, *, coverage: float = 0.9) -> PredictionIntervals:
        """A range that holds each row's numeric outcome with the chance `coverage`."""
        return predict_interval(self._context, self._rows(rows), coverage=coverage)

    def corrected_model(self) -> "CorrectedRegressor | CorrectedClassifier":
        """The second opinion as a fitted scikit-learn-style model, on the same kind of table."""
        from paribus.methods.corrected import corrected_model

        return corrected_model(self._context)

    def local_stability(
        self,
        rows: Rows,
        features: Features = None,
        n_neighbors: int = 10,
        *,
        metric: Metric = "weighted_gower",
        grid: Grid = "quantile",
        grid_resolution: int = 101,
        scale: Scale = "response",
    ) -> LocalStability:
        """Are the what-if profiles of a row and its neighbors close, and parallel?"""
        request = GridRequest(self._features(features), grid, grid_resolution, scale)
        return local_stability(self._context, rows, request, n_neighbors=n_neighbors, metric=metric)

    def what_if(
        self,
        rows: Rows,
        features: Features = None,
        *,
        grid: Grid = "quantile",
        grid_resolution: int = 101,
        scale: Scale = "response",
    ) -> WhatIf:
        """The prediction as one feature at a time changes and all the others stay."""
        request = GridRequest(self._features(features), grid, grid_resolution, scale)
        return what_if(self._context, rows, request)

    def what_if_2d(
        self,
        row: Rows,
        features: Sequence[str],
        *,
        grid: Grid = "quantile",
        grid_resolution: int = 101,
        scale: Scale = "response",
    ) -> WhatIf2D:
        """The prediction for one row as two features change together."""
        request = GridRequest(self._features(features), grid, grid_resolution, scale)
        return what_if_2d(self._context, row, request)

    def partial_dependence(
        self,
        features: Features = None,
        *,
        by: str | None = None,
        grid: Grid = "quantile",
        grid_resolution: int = 101,
        scale: Scale = "response",
    ) -> Dependence:
        """The mean what-if profile of all the rows, or of each group of the feature `by`."""
        request = GridRequest(self._features(features), grid, grid_resolution, scale)
        return partial_dependence(self._context, request, by=by)

    def accumulated_dependence(
        self,
        features: Features = None,
        *,
        by: str | None = None,
        grid: Grid = "quantile",
        grid_resolution: int = 101,
        scale: Scale = "response",
    ) -> Dependence:
        """A feature's effect from small changes only, which suits correlated features."""
        request = GridRequest(self._features(features), grid, grid_resolution, scale)
        return accumulated_dependence(self._context, request, by=by)

    def local_dependence(
        self,
        features: Features = None,
        *,
        by: str | None = None,
        grid: Grid = "quantile",
        grid_resolution: int = 101,
        scale: Scale = "response",
    ) -> Dependence:
        """The mean profile of the rows whose own value is near each grid point."""
        request = GridRequest(self._features(features), grid, grid_resolution, scale)
        return local_dependence(self._context, request, by=by)

    def interactions(
        self,
        features: Features = None,
        *,
        scale: Scale = "response",
        max_rows: int = 200,
        random_state: int | None = 0,
    ) -> Interactions:
        """Friedman's H² for each pair of features, on a sample of at most `max_rows` rows."""
        return interactions(
            self._context,
            self._features(features),
            scale=scale,
            max_rows=max_rows,
            random_state=random_state,
        )

    def permutation_importance(
        self,
        *,
        scoring: Scoring = None,
        n_repeats: int = 10,
        groups: Mapping[str, Sequence[str]] | None = None,
        conditional: bool = False,
        random_state: int | None = 0,
    ) -> Importance:
        """How far the score falls when a feature, or a group of them, is shuffled.

        `scoring` is a scikit-learn name, a callable, or a list or dict of those; by default R², or
        AUC for a classifier. `conditional` shuffles among rows alike in the other features.
        """
        return permutation_importance(
            self._context,
            scoring=scoring,
            n_repeats=n_repeats,
            groups=groups,
            conditional=conditional,
            random_state=random_state,
        )

    def break_down(
        self,
        rows: Rows,
        *,
        order: Sequence[str] | None = None,
        interactions: bool = False,
        scale: Scale = "response",
    ) -> BreakDown:
        """From the mean prediction to the row's, by fixing one feature, or pair, at a time."""
        return break_down(
            self._context,
            self._attributed(rows),
            order=order,
            interactions=interactions,
            scale=scale,
        )

    def shapley(
        self,
        rows: Rows,
        *,
        background: Rows | None = None,
        scale: Scale = "response",
        random_state: int | None = 0,
    ) -> Shapley:
        """Interventional Shapley values, against all of `data` unless a background is given."""
        return shapley(
            self._context,
            self._attributed(rows),
            background=background,
            scale=scale,
            random_state=random_state,
        )

    def reasons(
        self,
        rows: Rows,
        *,
        n_reasons: int = 4,
        exclude: Features = (),
        background: Rows | None = None,
        adverse: Literal["higher", "lower"] | None = None,
        scale: Scale | None = None,
    ) -> Reasons:
        """The features that count against each row, by Shapley value, the strongest first.

        `adverse` is the unwanted side of the prediction: `"higher"`, unless the target class has a
        name such as "good" or "approved". `exclude` names features never to give as a reason.
        `scale` is by default the one on which the model's leaves or terms add up.
        """
        return reasons(
            self._context,
            self._attributed(rows),
            n_reasons=n_reasons,
            exclude=exclude,
            background=background,
            adverse=adverse,
            scale=scale,
        )

    def advise(
        self,
        row: Rows,
        vary: Vary,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        max_changes: int = 3,
        n_options: int = 3,
        compare_with: Sequence["Explainer"] = (),
        random_state: int | None = 0,
    ) -> Advice:
        """The cheapest few sets of changes that bring the prediction to a goal.

        `vary` lists the features that may change, or maps each to `"any"`, `"up"`, `"down"`, a
        `(low, high)` tuple or a list of allowed values. The advice also holds for the model of
        each explainer in `compare_with`. The default goal is the welcome side of the cut-off
        or, if no class's name shows which that is, the other side.
        """
        others = _contexts(compare_with)
        return advise(
            self._context,
            self._row(row),
            vary,
            at_least=at_least,
            at_most=at_most,
            max_changes=max_changes,
            n_options=n_options,
            others=others,
            random_state=random_state,
        )

    def weak_spots(self, *, confidence: float = 0.95, random_state: int | None = 0) -> WeakSpots:
        """Short rules for the regions where the model is biased or unusually noisy."""
        return weak_spots(self._context, confidence=confidence, random_state=random_state)

    def performance(self) -> Performance:
        """The usual scores, each with a 95% interval."""
        return performance(self._context)

    def compare(self, other: "Explainer", *, random_state: int | None = 0) -> Comparison:
        """Is this model better than `other` on the same rows, for whom, and where?"""
        if not isinstance(other, Explainer):
            raise InputError(f"other is a {type(other).__name__}. Wrap the model in an Explainer.")
        return compare(self._context, other._context, random_state=random_state)

    def segments(self, by: str | Sequence[str], *, reference: object = None) -> Segmented:
        """Scores, bias and decision rates for each group of a column, or of several.

        `by` may name extra columns. Dates go by period, and numbers by quartile. Gaps are from
        the group `reference`, by default the largest.
        """
        return segments(self._context, by, reference=reference)

    def monotonicity(
        self, directions: Mapping[str, Literal["up", "down"]], *, max_rows: int = 20_000
    ) -> Monotonicity:
        """For what share of the rows the prediction moves against the expected direction.

        `{"income": "down"}` expects it never to rise as income does. Every step of a tree model is
        tried, on a sample of at most `max_rows` rows.
        """
        return monotonicity(self._context, directions, max_rows=max_rows)

    def monitor(self, rows: Rows, *, by: str | None = None, min_psi: float = 0.1) -> Monitoring:
        """What has shifted in new rows, what that did to the predictions, and the scores to expect.

        `rows` need no outcomes. `by` names their column of periods or dates. A shift counts if
        chance cannot explain it and its population stability index is at least `min_psi`.
        """
        return monitor(self._context, self._rows(rows), by=by, min_psi=min_psi)

    def report(
        self,
        row: Rows | None = None,
        *,
        features: Features = None,
        advice: Advice | None = None,
        compare_with: Sequence["Explainer"] = (),
        segments: str | Sequence[str] | None = None,
        monotonicity: Mapping[str, str] | None = None,
    ) -> Report:
        """One offline page on a row or, without one, on the model as a whole.

        For the whole model, `segments` names columns whose groups to compare, each on its own, and
        `monotonicity` has the directions to check, such as `{"income": "down"}`.
        """
        contexts = [self._context, *_contexts(compare_with)]
        shown = None if features is None else self._features(features)
        if row is not None and (segments is not None or monotonicity is not None):
            raise InputError("segments and monotonicity are for the whole model. Leave row out.")
        if row is not None:
            return row_report(contexts, row, shown, advice)
        if advice is not None:
            raise InputError("advice is for one row. Pass that row too, or leave advice out.")
        return model_report(contexts, shown, by=segments, directions=monotonicity)

    def explore(
        self, *, port: int = 0, open_browser: bool = True, compare_with: Sequence["Explainer"] = ()
    ) -> Explorer:
        """Start a local web page on which to find a row and change its values, and return at once.

        `port=0` takes any free port. The page can switch to each model in `compare_with`.
        """
        contexts = [self._context, *_contexts(compare_with)]
        return explore(contexts, port=port, open_browser=open_browser)

    def _rows(self, rows: Rows) -> Table:
        return read_rows(self._unchecked.data.schema, rows)

    def _attributed(self, rows: Rows) -> Table:
        """Rows that get a line for each feature. Too many are refused before they are copied."""
        n_lines = count_rows(rows) * len(self.features) * len(self.outputs)
        check_fits(n_lines, "A contribution for each feature", "Pass fewer rows at a time.")
        return self._rows(rows)

    def _row(self, row: Rows) -> Table:
        return read_row(self._unchecked.data.schema, row)

    def _features(self, features: Features) -> list[int]:
        return self._unchecked.data.schema.positions(features)


def _contexts(compare_with: "Sequence[Explainer] | Explainer") -> list[Context]:
    others: list[Any] = (
        list(compare_with) if isinstance(compare_with, list | tuple) else [compare_with]
    )
    for other in others:
        if not isinstance(other, Explainer):
            raise InputError(
                f"compare_with holds a {type(other).__name__}. Wrap each model in an Explainer."
            )
    return [other._context for other in others]
