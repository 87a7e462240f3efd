"""What is measured in each group: means, decision rates and scores, each from its influences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.scores import predictions_for, usual_scores
from paribus.stats.gaps import Estimate
from paribus.stats.inference import Design, Interval
from paribus.stats.scores import SCORES
from paribus.stats.scores.intervals import fewest_trials, interval_around

# Every further measure weakens the tests, so those that restate another are left out.
_SCORES = (
    "roc_auc", "roc_auc_ovr", "neg_log_loss", "r2", "neg_root_mean_squared_error",
    "neg_mean_absolute_error", "neg_mean_pinball_loss", "rank_correlation", "concordance",
    "neg_mean_poisson_deviance", "neg_mean_gamma_deviance", "neg_mean_tweedie_deviance",
)  # fmt: skip


class Measure(NamedTuple):
    name: str
    output: int | None  # None if it is about all the classes
    estimate: Callable[[np.ndarray], Estimate | None]  # from a group's rows; None if undefined


@dataclass(frozen=True, eq=False)
class Measurer:
    """`design` and every array are about `rows` of the data, in that order."""

    evaluation: Evaluation
    rows: np.ndarray
    design: Design

    def measures(self) -> Iterator[Measure]:
        evaluation, has_outcome = self.evaluation, self.evaluation.context.outcome is not None
        for output in range(evaluation.model.n_outputs):
            estimates = self._of_level(output, has_outcome)
            if evaluation.can_decide:
                estimates |= self._of_decisions(output, has_outcome)
            yield from (Measure(name, output, estimate) for name, estimate in estimates.items())
        if not has_outcome:
            return
        if evaluation.can_decide:
            classes = evaluation.context.need_outcome("segments").class_positions
            is_right = (evaluation.decisions == classes)[self.rows]
            yield Measure("accuracy", None, partial(self._proportion, is_right, None))
        for name in usual_scores(evaluation):
            if name in _SCORES:
                predictions = predictions_for(evaluation, name)
                yield Measure(name, None, partial(self._score, name, predictions))

    def _of_level(self, output: int, has_outcome: bool) -> dict[str, partial[Estimate | None]]:
        evaluation, rows = self.evaluation, self.rows
        found = {"predicted": partial(self._mean, evaluation.predictions[rows, output], None)}
        if not has_outcome:
            return found
        of_outcomes = self._proportion if evaluation.model.is_classifier else self._mean
        found["observed"] = partial(of_outcomes, evaluation.outcomes[rows, output], None)
        if evaluation.claims_a_level:
            observed, claimed = (side[rows, output] for side in evaluation.identified[:2])
            found["bias"] = partial(
                self._mean, observed - claimed, evaluation.variances[rows, output]
            )
            if evaluation.quantile is not None:
                found["coverage"] = partial(self._proportion, 1 - observed, None)
        return found

    def _of_decisions(self, output: int, has_outcome: bool) -> dict[str, partial[Estimate | None]]:
        is_flagged = self.evaluation.decisions[self.rows] == self.evaluation.model.picked[output]
        found = {"flagged": partial(self._proportion, is_flagged, None)}
        if has_outcome:
            is_event = self.evaluation.outcomes[self.rows, output] == 1
            found["true_positive_rate"] = partial(self._proportion, is_flagged, is_event)
            found["false_positive_rate"] = partial(self._proportion, is_flagged, ~is_event)
            found["precision"] = partial(self._proportion, is_event, is_flagged)
        return found

    def _mean(
        self, values: np.ndarray, variances: np.ndarray | None, group: np.ndarray
    ) -> Estimate | None:
        """`variances` are those of the values, up to a factor, if they are known to differ."""
        design = self.design.take(group)
        relative = 1.0 if variances is None else variances[group] @ design.shares
        interval, exposure = design.mean(values[group]), relative / design.n_effective
        if design.n_effective < 1.5:
            interval = Interval(interval.value, np.nan, np.nan)
        return self._estimate(interval, values[group], group, design, exposure)

    def _proportion(
        self, is_success: np.ndarray, is_trial: np.ndarray | None, group: np.ndarray
    ) -> Estimate | None:
        trials = group if is_trial is None else group[is_trial[group]]
        if not len(trials):
            return None
        design, successes = self.design.take(trials), 1.0 * is_success[trials]
        interval = design.proportion(successes)
        return self._estimate(interval, successes, trials, design, 1 / design.n_effective)

    def _score(self, name: str, predictions: np.ndarray, group: np.ndarray) -> Estimate | None:
        score, design = SCORES[name], self.design.take(group)
        truth, predictions = self.evaluation.scored.truth.take(group), predictions[..., group]
        if not score.is_defined(truth):
            return None
        [value], [influence] = score.formula(truth, predictions)
        if not (interval := interval_around(name, value, influence, truth, predictions, design)):
            return None
        if design.n_effective < 1.5:
            interval = Interval(value, np.nan, np.nan)
        n_trials = fewest_trials(truth, design, "ranks") if score.reads == "ranks" else None
        return self._estimate(interval, influence, group, design, None, n_trials)

    def _estimate(
        self,
        interval: Interval,
        influence: np.ndarray,
        rows: np.ndarray,
        design: Design,
        exposure: float | None,
        n_trials: float | None = None,
    ) -> Estimate:
        n_trials = n_trials or design.n_effective
        exposure = 1 / n_trials if exposure is None else exposure
        terms = design.totals(design.shares * (influence - influence @ design.shares))
        if self.design.clusters is None:
            return Estimate(interval, float(terms @ terms), n_trials, exposure)
        clusters = np.unique(self.design.clusters[rows])
        return Estimate(interval, float(terms @ terms), n_trials, exposure, clusters, terms)
