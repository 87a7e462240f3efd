"""The one source of every score, test and decision: each row's honest prediction and outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from paribus._runtime.blocks import row_blocks
from paribus.context import Context
from paribus.data.table import Table
from paribus.engines.choice import Engines
from paribus.engines.interface import BLOCK_CELLS, Engine, Job
from paribus.engines.training_rows import Overlap, find_overlap
from paribus.errors import InputError
from paribus.evaluation.caveats import Caveats, Flattery, WildRow
from paribus.evaluation.clones import fit_clones
from paribus.evaluation.clusters import Clusters, clusters_of
from paribus.evaluation.twins import Twins
from paribus.models.model import Model, ask
from paribus.models.predicts import Quantile
from paribus.stats.clusters import intraclass_correlation
from paribus.stats.inference import Design
from paribus.stats.noise import relative_variances, wild_rows
from paribus.stats.scores.truth import DecisionRule, Truth, are_saturated
from paribus.stats.segments import Segments

_HEAP_SHARE = 0.01
_TIE = 0.01  # of the outcomes' mean absolute deviation


class Identified(NamedTuple):
    """Each is `(rows, outputs)`. For a quantile, an outcome is whether it lies above."""

    observed: np.ndarray
    claimed: np.ndarray
    ties: np.ndarray | float = 0.0


class Fold(NamedTuple):
    """Some rows, ascending, and the engine of a model that is meant not to have seen them."""

    rows: np.ndarray
    engine: Engine


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Arrays are by row of `data`. Under `cv`, a row's prediction is its refitted clone's.

    With an exposure, an outcome is the row's own rate and its weight includes the exposure, so
    that a weighted mean of either is a total over a total.
    """

    context: Context
    folds: Sequence[Fold]
    class_predictions: np.ndarray  # a column for every class, even if one of many is explained

    @classmethod
    def of(cls, context: Context, job: Job | None = None) -> Self:
        """`job` is what will be asked of the model next, so that one engine can serve for both."""
        job, schema = job or Job(len(context.data)), context.data.schema
        job = replace(job, n_rows=job.n_rows // len(context.splits)) if context.splits else job
        folds = [
            Fold(rows, engines.choose(job, schema, "response"))
            for rows, engines in context.remember("fold engines", lambda: _fold_engines(context))
        ]
        key = ("evaluation", *(str(fold.engine.choice) for fold in folds))
        return context.remember(key, lambda: cls(context, folds, _predict(context, folds)))

    @property
    def model(self) -> Model:
        return self.context.model

    @cached_property
    def predictions(self) -> np.ndarray:
        """`(rows, outputs)`."""
        return self.explained(self.class_predictions)

    def explained(self, of_every_class: np.ndarray) -> np.ndarray:
        """The columns of the outputs, from those of `class_predictions`."""
        is_one_of_many = of_every_class.shape[1] > self.model.n_outputs
        return of_every_class[:, self.model.picked if is_one_of_many else slice(None)]

    @property
    def model_of_every_class(self) -> Model:
        return _with_every_class(self.context).model

    def predict_every_class(self, rows: Table) -> np.ndarray:
        """As `class_predictions`, by the fitted model itself, for any rows."""
        if rows is self.context.data and self.context.splits is None:
            return self.class_predictions
        engine = _with_every_class(self.context).choose(Job(len(rows)), rows.schema, "response")
        return engine.predict(rows.values)

    @property
    def class_outcomes(self) -> np.ndarray:
        """In the shape of `class_predictions`."""
        if self.class_predictions.shape == self.outcomes.shape:
            return self.outcomes
        classes = np.asarray(self.context.need_outcome("y").class_positions)
        return (classes[:, None] == np.arange(self.class_predictions.shape[1])) * 1.0

    @cached_property
    def outcomes(self) -> np.ndarray:
        """`(rows, outputs)`."""
        values, exposure = self.context.need_outcome("This method").values, self.context.exposure
        return values if exposure is None else values / np.where(exposure, exposure, 1)[:, None]

    @cached_property
    def weights(self) -> np.ndarray:
        """Zero for a row that no split of `cv` holds out."""
        weights, exposure = np.zeros(len(self.context.data)), self.context.exposure
        for fold in self.folds:
            weights[fold.rows] = self.context.weights[fold.rows]
        return weights if exposure is None else weights * exposure

    @property
    def is_weighted(self) -> bool:
        return self.context.is_weighted or self.context.exposure is not None

    @cached_property
    def counted(self) -> np.ndarray:
        """The rows that have any weight."""
        return np.flatnonzero(self.weights)

    @cached_property
    def has_probabilities(self) -> bool:
        """False too for a function that gives only 0 and 1, which are decisions."""
        if self.model.predicts != "probability":
            return False
        if not self.model.is_custom and hasattr(self.model.fitted, "predict_proba"):
            return True
        return not np.isin(self.predictions, (0, 1)).all()

    @property
    def quantile(self) -> float | None:
        """The level of the quantile that the model predicts, if it predicts one."""
        return self.model.predicts.level if isinstance(self.model.predicts, Quantile) else None

    @property
    def claims_a_level(self) -> bool:
        """False for a score or a label, which no outcome can show to be too high or too low."""
        return self.has_probabilities or self.model.predicts == "mean" or self.quantile is not None

    @property
    def can_decide(self) -> bool:
        """A score has no cut-off of its own."""
        is_cut = self.model.predicts != "score" or self.context.cutoff is not None
        return self.model.is_classifier and is_cut

    def refuse_a_score(self, method: str) -> None:
        if self.model.predicts == "score":
            raise InputError(
                f"{method} tests whether predictions are too high or too low, and this model gives "
                "a score, which only ranks. Use performance(), or pass predicts= if its number "
                "does estimate the outcome."
            )

    @cached_property
    def identified(self) -> "Identified":
        """The identification function (Gneiting, 2011), as two sides that agree on average
        wherever the prediction is what it claims to be."""
        outcomes, predictions = self.outcomes, self.predictions
        if self.quantile is None:
            return Identified(
                outcomes, predictions.clip(0, 1) if self.has_probabilities else predictions
            )
        # Where outcomes heap on a few values, a prediction at one of them is right either way.
        _, value, counts = np.unique(outcomes.ravel(), return_inverse=True, return_counts=True)
        is_heaped = counts[value, None] >= max(3, _HEAP_SHARE * len(outcomes))
        gaps = outcomes - predictions
        near = _TIE * is_heaped * np.abs(outcomes - np.median(outcomes)).mean()
        ties = (np.abs(gaps) <= near) * 1.0
        return Identified((gaps > near) * 1.0, np.full(gaps.shape, 1 - self.quantile), ties)

    @cached_property
    def shown_residuals(self) -> np.ndarray:
        """For charts: by the user's function, called for each output, or the difference."""
        function = self.context.residual_function
        if function is None:
            return self.outcomes - self.predictions
        pairs = zip(self.outcomes.T.copy(), self.predictions.T.copy(), strict=True)
        return np.column_stack([_checked(partial(function, *pair), len(pair[0])) for pair in pairs])

    @property
    def are_events(self) -> bool:
        """Whether each identified outcome is 0 or 1, against a chance of it."""
        return self.has_probabilities or self.quantile is not None

    @cached_property
    def variances(self) -> np.ndarray:
        """`(rows, outputs)`, of a right model's residuals; for a regression, up to a factor."""
        if self.are_events:
            return self.identified.claimed * (1 - self.identified.claimed)
        if self.model.predicts != "mean":
            return np.ones(self.predictions.shape)
        return relative_variances(self.outcomes[:, 0], self.predictions[:, 0], self.weights)[
            :, None
        ]

    @cached_property
    def wild_rows(self) -> np.ndarray:
        """The few rows of a regression that are so far off that they alone would decide a test."""
        if self.model.predicts != "mean":
            return np.empty(0, np.intp)
        outcomes, exposure = self.outcomes[self.counted, 0], self.context.exposure
        residuals = outcomes - self.predictions[self.counted, 0]
        found = wild_rows(self._standardized, outcomes)
        if len(found) and exposure is None:  # an ordinary error on a tiny prediction is no typo
            found = found[np.abs(residuals[found]) >= np.quantile(np.abs(residuals), 0.98)]
        if exposure is not None and not len(found):  # a wild exposure sways the variances too
            is_huge = exposure[self.counted] > exposure[self.counted].sum() / 10
            found = wild_rows(residuals * np.sqrt(exposure[self.counted]), outcomes)
            found = found[is_huge[found]]
        return self.counted[found]

    @cached_property
    def clusters(self) -> Clusters:
        return clusters_of(self.context, self._standardized, self.counted)

    @cached_property
    def design(self) -> Design:
        if self.context.outcome is None:
            return Design(self.weights, self.context.clusters, 1.0)
        codes = self.clusters.codes
        if codes is None:
            return Design(self.weights)
        is_tame = ~np.isin(self.counted, self.wild_rows)
        residuals = self._standardized[is_tame] - self._standardized[is_tame].mean()
        correlation = intraclass_correlation(residuals, codes[self.counted[is_tame]])
        return Design(self.weights, codes, correlation)

    @cached_property
    def tame_design(self) -> Design:
        """For tests and estimates: a wild row has no weight, and the heaviest row has 1."""
        weights = self.weights / self.weights.max()
        weights[self.wild_rows] = 0
        return replace(self.design, weights=weights)

    @cached_property
    def overlap(self) -> Overlap | None:
        """The rows that the model shows it was fitted to. Under `cv` that does not matter."""
        context, residuals = self.context, np.full(len(self.weights), np.nan)
        if context.splits is not None:
            return None
        learnt_from = getattr(context.model.fitted, "_learnt_from", None)  # of a corrected model
        if isinstance(learnt_from, Twins) and (share := learnt_from.share_of(context.data)) > 0.3:
            return Overlap(share)
        if context.outcome is not None:
            residuals[self.counted] = self._standardized
        arguments = context.model, context.data, context.weights, context.outcome, residuals
        return context.remember("training", partial(find_overlap, *arguments))

    @property
    def flattery(self) -> Flattery:
        return Flattery.of(self.overlap) if self.context.splits is None else Flattery.OUT_OF_FOLD

    @cached_property
    def caveats(self) -> Caveats:
        wild = [
            WildRow(self.context.data.row_name(i), self.outcomes[i, 0], self.predictions[i, 0])
            for i in self.wild_rows
        ]
        found = self.clusters
        return Caveats(
            self.flattery, found.n_copies, found.tie, found.column, tuple(wild), self.overlap
        )

    @cached_property
    def rule(self) -> DecisionRule:
        """With no cut-off stated, a model breaks a tie by argmax, and a bare function as R does."""
        model, cutoff = self.model, self.context.stated_cutoff
        target = model.picked[0] if model.n_outputs == 1 else None
        is_bare = model.is_custom or callable(model.fitted)
        is_bare = is_bare and not hasattr(model.fitted, "predict_proba")
        return DecisionRule(target, cutoff, is_inclusive=cutoff is not None or is_bare)

    @cached_property
    def decisions(self) -> np.ndarray:
        """Each row's decided class, as a position among the model's."""
        decisions = np.zeros(len(self.weights), np.intp)
        for rows, engine in self.folds:
            table = Table(self.context.data.schema, take_rows(self.context.data.values, rows))
            decisions[rows] = self._decide(engine.model, table, self.class_predictions[rows])
        return decisions

    def decide(self, rows: Table) -> np.ndarray:
        """As `decisions`, by the fitted model itself, for any rows."""
        return self._decide(self.model, rows, self.predict_every_class(rows))

    @cached_property
    def scored(self) -> "ScoredRows":
        rows = np.concatenate([fold.rows[self.weights[fold.rows] > 0] for fold in self.folds])
        sizes = [np.count_nonzero(self.weights[fold.rows]) for fold in self.folds]
        predictions = np.ascontiguousarray(self.class_predictions[rows].T)[None]
        design, classes = self.design.take(rows), self.context.need_outcome("y").class_positions
        if classes is None:
            truth = Truth(
                self.outcomes[rows].T.copy(),
                design.shares,
                level=self.quantile,
                is_reversed=self.model.is_reversed,
                has_censoring=self.model.has_censoring,
            )
        else:
            events = np.array(self.folds[0].engine.model.picked)[:, None] == classes[rows]
            is_saturated = self.has_probabilities and are_saturated(predictions)
            truth = Truth(events * 1.0, design.shares, classes[rows], self.rule, is_saturated)
        engines = [fold.engine for fold in self.folds]
        fold = np.repeat(np.arange(len(sizes)), sizes)
        return ScoredRows(self.context.data, rows, fold, engines, predictions, truth, design)

    @cached_property
    def has_own_decisions(self) -> bool:
        """Whether the model's `predict` decides otherwise than `rule` does from its predictions."""
        by_rule = self.rule.decide(self.class_predictions[self.counted].T[None])[0]
        return bool((self.decisions[self.counted] != by_rule).any())

    @cached_property
    def _standardized(self) -> np.ndarray:
        """For the rows that count, of the output that varies most. Classes keep their scale."""
        residuals = (self.identified.observed - self.identified.claimed)[self.counted]
        if self.model.predicts == "score":  # it claims no level, so give it the outcomes' own
            by_score = Segments.by_quantile(self.predictions[self.counted, 0], 20).filled()
            outcomes = self.outcomes[self.counted, 0]
            return outcomes - (np.bincount(by_score, outcomes) / np.bincount(by_score))[by_score]
        if self.model.predicts != "mean":
            return residuals[:, residuals.var(axis=0).argmax()]
        return residuals[:, 0] / np.sqrt(self.variances[self.counted, 0])

    def _decide(self, model: Model, rows: Table, predictions: np.ndarray) -> np.ndarray:
        has_both = hasattr(model.fitted, "predict") and hasattr(model.fitted, "predict_proba")
        has_both = has_both and not model.is_custom and model.predicts != "score"
        if has_both and self.context.given_cutoff is None:
            blocks = row_blocks(len(rows), BLOCK_CELLS // len(rows.schema))
            tables = (rows.schema.decode(np.array(rows.values[block])) for block in blocks)
            labels = [ask(lambda fitted, x: fitted.predict(x), model.fitted, x) for x in tables]
            matches = np.concatenate(labels) == np.array(model.classes, dtype=object)
            if matches.any(axis=1).all():
                return matches.argmax(axis=1)
        return self.rule.decide(predictions.T[None])[0]


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The rows of an `Evaluation` that count, fold after fold, in the shapes that scores take."""

    data: Table
    rows: np.ndarray  # positions in `data`
    fold: np.ndarray  # each row's, as a position in `engines`
    engines: Sequence[Engine]
    predictions: np.ndarray  # (1, outputs, rows)
    truth: Truth
    design: Design

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def spans(self) -> list[tuple[slice, Engine]]:
        """The rows that each engine predicts."""
        ends = np.searchsorted(self.fold, np.arange(len(self.engines) + 1))
        spans = zip(map(slice, ends, ends[1:]), self.engines, strict=True)
        return [(span, engine) for span, engine in spans if span.stop > span.start]

    def take(self, positions: np.ndarray) -> "ScoredRows":
        """For ascending positions."""
        return ScoredRows(
            Table(self.data.schema, np.asfortranarray(self.data.values[self.rows[positions]])),
            np.arange(len(positions)),
            self.fold[positions],
            self.engines,
            self.predictions[..., positions],
            self.truth.take(positions),
            self.design.take(positions),
        )


def take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]` for ascending rows, without a copy if they are consecutive."""
    return values[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] == len(rows) - 1 else values[rows]


def _fold_engines(context: Context) -> list[tuple[np.ndarray, Engines]]:
    engines, data = _with_every_class(context), context.data
    if context.splits is None:
        return [(np.arange(len(data)), engines)]
    clones = fit_clones(context, engines.model, context.splits)
    return [
        (np.sort(split.test), Engines(clone, data, context.runner, engines.preference))
        for split, clone in zip(context.splits, clones, strict=True)
    ]


def _with_every_class(context: Context) -> Engines:
    """Accuracy and log loss need all the classes, even where `target_class` picks one of many."""
    model, engines = context.model, context.engines
    if len(model.classes) <= 2 or model.n_outputs > 1:
        return engines
    outputs, picked = tuple(map(str, model.classes)), tuple(range(len(model.classes)))
    whole = replace(model, outputs=outputs, picked=picked)
    return context.remember("every class", lambda: replace(engines, model=whole))


def _predict(context: Context, folds: Sequence[Fold]) -> np.ndarray:
    first = folds[0].engine
    if first.model is context.model:
        return context.predictions_by(first)
    values = context.data.values
    predictions = np.zeros((len(values), first.model.n_outputs))
    for rows, engine in folds:
        predictions[rows] = engine.predict(take_rows(values, rows))
    is_left = np.bincount(np.concatenate([fold.rows for fold in folds]), minlength=len(values)) == 0
    if is_left.any():  # they have no weight, and are only shown
        engine = _with_every_class(context).generic(context.data.schema, "response")
        predictions[is_left] = engine.predict(values[is_left])
    return predictions


def _checked(residuals_of: partial[object], n_rows: int) -> np.ndarray:
    try:
        residuals = np.asarray(residuals_of(), dtype=float).ravel()
    except Exception as error:
        raise InputError(f"residual_function raised {type(error).__name__}: {error}") from error
    if len(residuals) != n_rows or not np.isfinite(residuals).all():
        raise InputError(
            f"residual_function returned {len(residuals):,} values for {n_rows:,} rows, "
            f"{(~np.isfinite(residuals)).sum():,} of them NaN or infinite. "
            "It must return one finite number per row."
        )
    return residuals
