"""Each period of the new rows against `data`, with Bonferroni's correction over all the tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from paribus._runtime.blocks import evenly_spaced
from paribus.context import Context
from paribus.data.feature import Feature
from paribus.data.table import Table
from paribus.engines.interface import Engine, Job
from paribus.errors import InputError
from paribus.evaluation.coverage import novelties
from paribus.evaluation.estimates import Estimates, why_no_estimate
from paribus.evaluation.evaluation import Evaluation, take_rows
from paribus.evaluation.regions.columns import lacking, meets
from paribus.evaluation.regions.spots import Spots
from paribus.methods.monitor.batches import Batch, batches, exposures
from paribus.methods.monitor.effects import effects, walked_rows
from paribus.methods.monitor.expected import Forecaster, Predicted, most_rows
from paribus.methods.monitor.result import Forecast, Monitoring, Period, Shift
from paribus.neighbors.nearest import MOST_REMOTE, remoteness
from paribus.result import About
from paribus.stats.inference import Design, Interval
from paribus.stats.segments import FEWEST_SHOWN, Segments
from paribus.stats.shift import Histogram, common_segments, psi, shift_p_value

_ALPHA = 0.05
_LEAST_MISSING_CHANGE = 0.05
_LEAST_MOVE = 0.15  # of a mean, in standard deviations, for a sentence to speak of it
_PLACED_ROWS, _FEWEST_PLACED = 2000, 200  # of all the periods, and of one: each needs a search
_TRIAL_ROWS = 5000
_MANY_REMOTE = 0.1  # fewer such rows are much like the 1% of `data` that are as remote
_LEAST_COVERED = 0.5  # for any score to be forecast
_PREDICTION = Feature("prediction", "number", np.float64)


def monitor(context: Context, rows: Table, *, by: object, min_psi: float) -> Monitoring:
    if isinstance(min_psi, bool) or not isinstance(min_psi, Real) or not float(min_psi) >= 0:
        raise InputError(f"min_psi={min_psi!r} must be a number, zero or more, such as 0.1.")
    periods = batches(context, rows, by)
    comparison = _Comparison(Evaluation.of(context), rows, periods, float(min_psi))
    return Monitoring(
        about=About.of(context),
        engine=comparison.engine.choice,
        output=comparison.output,
        before=comparison.baseline(),
        found=tuple(map(comparison.period, periods)),
        min_psi=float(min_psi),
        cutoff=context.cutoff,
        why_no_scores=why_no_estimate(comparison.evaluation),
        caveats=comparison.evaluation.caveats if context.outcome else None,
    )


class _Answers(NamedTuple):
    every_class: np.ndarray
    predictions: np.ndarray  # (rows, outputs)
    decided: np.ndarray  # 1 where the decision is for the output's class, or at the cut-off


@dataclass(frozen=True, eq=False)
class _Comparison:
    evaluation: Evaluation
    rows: Table
    periods: list[Batch]
    min_psi: float

    @property
    def context(self) -> Context:
        return self.evaluation.context

    def baseline(self) -> Period:
        """`data` itself, measured as the periods are."""
        data, everyone = self.context.data, self._old_rows
        mean, decided = self._old_means
        return Period(
            name="before",
            n_rows=len(everyone),
            shifts=(),
            mean=mean,
            flagged=decided if self._decides else np.nan,
            in_weak_spots=self._weak_share(self._in_weak_spots(data), everyone, self._old_design),
            uncovered=1 - MOST_REMOTE,
            unforeseen=0.0,
            forecast=Forecast(self._measured_scores),
        )

    def period(self, batch: Batch) -> Period:
        histograms = [self._histogram(j, batch) for j in range(len(self._segments))]
        now = self._means(self._now, batch.positions, batch.design)
        new, weights = take_rows(self.rows.values, batch.positions), batch.design.weights
        moved = effects(self.context, self.engine, new, weights, self._walked, self._n_walked)
        moved = np.vstack([moved, now - self._old_means])
        moved[:, 1] = moved[:, 1] if self._decides else np.nan
        uncovered, unforeseen, foreseen = self._coverage(batch)
        return Period(
            name=batch.period,
            n_rows=len(batch.positions),
            shifts=tuple(self._shift(j, batch, h, moved[j]) for j, h in enumerate(histograms)),
            mean=now[0],
            flagged=now[1] if self._decides else np.nan,
            in_weak_spots=self._weak_share(self._is_weak, batch.positions, batch.design),
            uncovered=uncovered,
            unforeseen=unforeseen,
            forecast=Forecast(partial(self._scores, batch, foreseen)),
        )

    # The predictions and decisions, before and now.

    @cached_property
    def engine(self) -> Engine:
        n_features = len(self.rows.schema)
        n_walks = self._n_walked * len(self.periods)
        job = Job(n_walks, n_features + 1, n_features, max(1, n_features // 2))
        return self.context.engine(job, self.rows.schema)

    @cached_property
    def _n_walked(self) -> int:
        return walked_rows(len(self.rows.schema), len(self.periods))

    @cached_property
    def _before(self) -> _Answers:
        evaluation = self.evaluation
        return self._answers(evaluation.class_predictions, lambda: evaluation.decisions)

    @cached_property
    def _now(self) -> _Answers:
        every_class = self.evaluation.predict_every_class(self.rows)
        return self._answers(every_class, lambda: self.evaluation.decide(self.rows))

    @cached_property
    def output(self) -> int:
        """Of several classes, the one whose mean prediction moved most."""
        before = np.average(self._before.predictions, 0, self.context.weights)
        return int(abs(self._now.predictions.mean(axis=0) - before).argmax())

    @property
    def _decides(self) -> bool:
        return self.evaluation.can_decide or self.context.cutoff is not None

    def _answers(self, every_class: np.ndarray, ask_model: Callable[[], np.ndarray]) -> _Answers:
        evaluation, predictions = self.evaluation, self.evaluation.explained(every_class)
        if not evaluation.can_decide:
            return _Answers(every_class, predictions, self._by_cutoff(predictions))
        classes = ask_model() if self._has_own_decisions else self._by_rule(every_class)
        decided = classes[:, None] == np.array(self.context.model.picked)
        return _Answers(every_class, predictions, 1.0 * decided)

    @cached_property
    def _has_own_decisions(self) -> bool:
        """On a sample, which spares most models a second pass over all the rows."""
        rows = self.rows.bare().take(evenly_spaced(len(self.rows), _TRIAL_ROWS))
        by_rule = self._by_rule(self.evaluation.predict_every_class(rows))
        return bool((self.evaluation.decide(rows) != by_rule).any())

    def _by_rule(self, every_class: np.ndarray) -> np.ndarray:
        return self.evaluation.rule.decide(every_class.T[None])[0]

    def _by_cutoff(self, predictions: np.ndarray) -> np.ndarray:
        if predictions.shape[-1] > 1:
            return 1.0 * (predictions == predictions.max(axis=-1, keepdims=True))
        cutoff = self.context.cutoff
        return 1.0 * (predictions >= (0.5 if cutoff is None else cutoff))

    def _means(self, answers: _Answers, rows: np.ndarray, design: Design) -> np.ndarray:
        parts = answers.predictions, answers.decided
        return np.array([part[rows, self.output] @ design.shares for part in parts])

    @cached_property
    def _old_means(self) -> np.ndarray:
        return self._means(self._before, self._old_rows, self._old_design)

    def _walked(self, predictions: np.ndarray) -> np.ndarray:
        both = predictions, self._by_cutoff(predictions)
        return np.stack([part[..., self.output] for part in both], axis=-1)

    # The shift of each feature, and then of the prediction.

    @cached_property
    def _old_rows(self) -> np.ndarray:
        return np.flatnonzero(self.context.weights)

    @cached_property
    def _old_design(self) -> Design:
        design = Design(self.context.weights, self.evaluation.design.clusters)
        return design.take(self._old_rows)

    def _columns(self, j: int) -> tuple[Feature, np.ndarray, np.ndarray]:
        if j < len(self.rows.schema):
            return self.rows.schema[j], self.context.data.values[:, j], self.rows.values[:, j]
        # Engines differ in the last digits, which must not move a row across a cut.
        before, now = (
            side.predictions[:, self.output].astype(np.float32).astype(float)
            for side in (self._before, self._now)
        )
        return _PREDICTION, before, now

    @cached_property
    def _segments(self) -> list[tuple[Segments, np.ndarray]]:
        weights = self.context.weights if self.context.is_weighted else None
        columns = map(self._columns, range(len(self.rows.schema) + 1))
        return [common_segments(old, new, f.is_categorical, weights) for f, old, new in columns]

    @cached_property
    def _old_histograms(self) -> list[Histogram]:
        return [
            Histogram.of(segments.codes[self._old_rows], len(segments), self._old_design)
            for segments, _ in self._segments
        ]

    def _histogram(self, j: int, batch: Batch) -> Histogram:
        segments, _ = self._segments[j]
        codes = segments.codes[len(self.context.data) :][batch.positions]
        found = Histogram.of(codes, len(segments), batch.design)
        if not batch.has_unknown_clusters:
            return found
        kept = self._old_histograms[j].n_effective / Design(self._old_design.weights).n_effective
        return found._replace(n_effective=max(1, found.n_effective * kept))

    def _shift(self, j: int, batch: Batch, now: Histogram, moved: np.ndarray) -> Shift:
        (feature, old, new), before = self._columns(j), self._old_histograms[j]
        n_tests = len(self.periods) * (len(self.rows.schema) + self.context.model.n_outputs)
        segments, groups = self._segments[j]
        size = psi(np.bincount(groups, before.shares), np.bincount(groups, now.shares))
        p_value = min(1, n_tests * shift_p_value(before, now))
        missing = np.minimum([before.shares[-1], now.shares[-1]], 1)
        is_large = size >= self.min_psi or np.ptp(missing) >= _LEAST_MISSING_CHANGE
        level = None
        if feature.is_categorical:
            k = int((now.shares - before.shares)[:-1].argmax())
            level = segments.names(feature)[k]
            typical = before.shares[k], now.shares[k]
        else:
            typical = _moved_means(
                (old[self._old_rows], self._old_design), (new[batch.positions], batch.design)
            )
        return Shift(
            feature=feature,
            psi=size,
            missing=(missing[0], missing[1]),
            effect=moved[0],
            decision_effect=moved[1],
            p_value=p_value,
            is_shifted=bool((is_large or self._is_material(*moved)) and p_value < _ALPHA),
            level=level,
            typical=typical,
        )

    def _is_material(self, effect: float, decision_effect: float) -> bool:
        """A normal mean that moves by d deviations has a PSI of d², and half that move counts."""
        least_effect = np.sqrt(self.min_psi * self._old_variance) / 2
        return abs(effect) > least_effect > 0 or abs(decision_effect) >= self.min_psi / 2

    @cached_property
    def _old_variance(self) -> float:
        predictions = self._before.predictions[self._old_rows, self.output]
        return float((predictions - self._old_means[0]) ** 2 @ self._old_design.shares)

    # How far the model can be trusted on the new rows.

    @cached_property
    def _is_weak(self) -> np.ndarray | None:
        return self._in_weak_spots(self.rows)

    def _in_weak_spots(self, table: Table) -> np.ndarray | None:
        """Of the spots that the new rows have the columns for. None if none can be sought."""
        if self.context.outcome is None or self.context.model.predicts == "score":
            return None
        rules = [s.rule for s in Spots.of(self.context).spots if not lacking(s.rule, self.rows)]
        return np.any([np.zeros(len(table), bool), *(meets(r, table) for r in rules)], axis=0)

    @staticmethod
    def _weak_share(is_weak: np.ndarray | None, positions: np.ndarray, design: Design) -> float:
        return np.nan if is_weak is None else float(is_weak[positions] @ design.shares)

    def _coverage(self, batch: Batch) -> tuple[float, float, np.ndarray]:
        """The shares that are uncovered and left out of the forecast, and the rows to forecast."""
        drawn = _drawn(batch, max(_FEWEST_PLACED, _PLACED_ROWS // len(self.periods)))
        rows, weights = self.rows.bare().take(batch.positions[drawn]), batch.design.weights
        is_novel = self._are_novel(rows)
        is_left = is_novel | (remoteness(self.context, rows) > MOST_REMOTE)
        only_remote = np.average(is_left & ~is_novel, weights=weights[drawn])
        uncovered = float(np.average(is_left, weights=weights[drawn]))
        if only_remote < _MANY_REMOTE and not why_no_estimate(self.evaluation):
            drawn = _drawn(batch, most_rows(self.context.model.n_outputs))
            is_left = self._are_novel(self.rows.bare().take(batch.positions[drawn]))
        left = float(np.average(is_left, weights=weights[drawn]))
        return uncovered, left, drawn[~is_left & (1 - left >= _LEAST_COVERED)]

    def _are_novel(self, rows: Table) -> np.ndarray:
        return np.isin(np.arange(len(rows)), list(novelties(self.context, rows)))

    @cached_property
    def _forecaster(self) -> Forecaster | None:
        if why_no_estimate(self.evaluation):
            return None
        estimates, (_, predictions, decided) = Estimates.of(self.context), self._before
        weights, sizes = self.context.weights, self.context.exposure
        sizes = np.ones(len(weights)) if sizes is None else sizes
        before = Predicted(predictions, decided, estimates.out_of_fold, weights, sizes)
        return Forecaster.of(self.evaluation, before)

    def _measured_scores(self) -> dict[str, Interval]:
        measured = self._forecaster.measured if self._forecaster else {}
        return {name: Interval(score, np.nan, np.nan) for name, score in measured.items()}

    def _scores(self, batch: Batch, drawn: np.ndarray) -> dict[str, Interval]:
        if not len(drawn) or self._forecaster is None:
            return {}
        positions = batch.positions[drawn]
        rows, now = self.rows.take(positions), _Answers(*(part[positions] for part in self._now))
        opinion = Estimates.of(self.context).corrector(rows, now.every_class)
        weights, sizes = batch.design.weights[drawn], exposures(self.context, rows)
        estimates = self.evaluation.explained(opinion.estimate)
        if sizes is None or not sizes.any():
            sizes = self._forecaster.usual_exposures(estimates)
        sample = Predicted(now.predictions, now.decided, estimates, weights, sizes)
        return self._forecaster.scores(sample)


def _drawn(batch: Batch, size: int) -> np.ndarray:
    """Positions in the batch: all, or a sample of that size."""
    return np.sort(np.random.default_rng(0).permutation(len(batch.positions))[:size])


def _moved_means(*sides: tuple[np.ndarray, Design]) -> tuple[float, float]:
    """Before and now. NaN if they are about equal, or of so few values as to give one away."""
    means, spreads = [], []
    for column, design in sides:
        is_known = np.isfinite(column)
        if np.count_nonzero(is_known) < FEWEST_SHOWN:
            return np.nan, np.nan
        means.append(float(np.average(column[is_known], weights=design.weights[is_known])))
        spreads.append(column[is_known].std())
    has_moved = abs(means[1] - means[0]) > _LEAST_MOVE * min(spreads)
    return (means[0], means[1]) if has_moved else (np.nan, np.nan)
