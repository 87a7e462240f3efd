"""The usual scores, each with an interval, and how the outcomes follow the predictions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.evaluation.caveats import Caveats
from paribus.evaluation.evaluation import Evaluation
from paribus.plots.performance import calibration_chart, residual_chart
from paribus.result import About, Columns, Result, stacked
from paribus.stats.inference import Interval
from paribus.stats.scores import SCORES, in_words, is_error
from paribus.stats.scores.calibration import Bin, calibration_bins
from paribus.stats.scores.intervals import score_interval
from paribus.text import counted, listing, number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_OF_NUMBERS = (
    "r2", "neg_root_mean_squared_error", "neg_mean_squared_error", "neg_mean_absolute_error",
    "neg_median_absolute_error",
)  # fmt: skip
_OF_ONE_CLASS = (
    "roc_auc", "accuracy", "balanced_accuracy", "precision", "recall", "f1", "average_precision",
    "neg_log_loss", "neg_brier_score",
)  # fmt: skip
_OF_MANY_CLASSES = (
    "roc_auc_ovr", "accuracy", "balanced_accuracy", "precision_macro", "recall_macro", "f1_macro",
    "neg_log_loss", "neg_brier_score",
)  # fmt: skip
_MOST_POINTS = 1500


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Performance(Result):
    """Scores under scikit-learn's names, with 95% intervals over the sampling of the rows.

    Higher is always better, so an error has a minus sign. A score that these rows leave undefined,
    such as AUC where all have one class, is left out.
    """

    scorings: tuple[str, ...]
    scores: np.ndarray  # (scorings, 3): the score, and the ends of its interval
    bins: tuple[Bin, ...]
    points: np.ndarray  # (some rows, 2): prediction and residual, for a regression's chart
    n_rows: int
    caveats: Caveats

    @property
    def summary(self) -> str:
        scores = listing(self._phrase(position, with_interval=True) for position in (0, 1))
        rows = counted(self.n_rows, "row")
        return f"On {rows}, {self.about.model} has {scores}. {self.caveats.for_scores()}".strip()

    def plot(self, *others: Self) -> "Figure":
        """Calibration for a classifier; residuals against predictions for a regression."""
        results = self._together(others)
        bins = stacked({label: result._bin_frame() for label, result in results.items()})
        title = "; ".join(f"{label} has {result._phrase(0)}" for label, result in results.items())
        if not others:
            title += f", and {self._agreement()}"
        notes = " ".join(dict.fromkeys(result.caveats.for_scores() for result in results.values()))
        if self.about.is_classifier:
            axes = {name: self.about.quantity(j) for j, name in enumerate(self.about.outputs)}
            return calibration_chart(bins, axes, title, notes)
        points = stacked({label: result._point_frame() for label, result in results.items()})
        if len(self.points) < self.n_rows:
            notes = f"Dots are a sample of {len(self.points):,} rows. {notes}"
        return residual_chart(bins, points, self.about.quantity(), title, notes)

    def _columns(self) -> Columns:
        score, low, high = self.scores.T
        names = Labels(self.scorings, np.arange(len(score)))
        return {"scoring": names, "score": score, "low": low, "high": high}

    def _phrase(self, position: int, with_interval: bool = False) -> str:
        name = self.scorings[position]
        score, *ends = self.scores[position] * (-1 if is_error(name) else 1)
        interval = f" (95% interval {number(min(ends))} to {number(max(ends))})"
        return f"{in_words(name)} {number(score)}{interval if with_interval else ''}"

    def _agreement(self) -> str:
        n_off = sum(group.is_clearly_off for group in self.bins)
        if not n_off:
            return "its predictions show no clear bias at any level"
        return f"its predictions are clearly off in {n_off} of {counted(len(self.bins), 'group')}"

    def _bin_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.bins)

    def _point_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.points, columns=["prediction", "residual"])


def performance(context: Context) -> Performance:
    context.need_outcome("performance")
    evaluation = Evaluation.of(context)
    scored = evaluation.scored
    truth, predictions = scored.truth, scored.predictions[0]
    found = {name: _score(evaluation, name) for name in _names(evaluation)}
    scores = {name: interval for name, interval in found.items() if interval}
    outputs = range(len(truth.values)) if truth.target is None else [truth.target_output]
    bins = [
        found
        for name, output in zip(context.model.outputs, outputs, strict=True)
        for found in calibration_bins(name, truth, predictions, output, scored.design)
    ]
    n_points = min(len(scored), _MOST_POINTS) if truth.classes is None else 0
    shown = np.random.default_rng(0).choice(len(scored), n_points, replace=False)
    return Performance(
        about=About.of(context),
        engine=scored.engines[0].choice,
        scorings=tuple(scores),
        scores=np.array(list(scores.values())),
        bins=tuple(bins),
        points=np.column_stack([predictions[0], truth.values[0] - predictions[0]])[shown],
        n_rows=len(scored),
        caveats=evaluation.caveats,
    )


def _names(evaluation: Evaluation) -> list[str]:
    truth = evaluation.scored.truth
    of_classes = _OF_MANY_CLASSES if truth.target is None else _OF_ONE_CLASS
    return [
        name
        for name in (_OF_NUMBERS if truth.classes is None else of_classes)
        if SCORES[name].is_defined(truth)
        and (SCORES[name].reads != "probabilities" or evaluation.has_probabilities)
    ]


def _score(evaluation: Evaluation, name: str) -> Interval | None:
    scored = evaluation.scored
    truth, predictions = scored.truth, scored.predictions
    if SCORES[name].reads == "decisions" and evaluation.has_own_decisions:
        picked = np.array(scored.engines[0].model.picked)
        predictions = 1.0 * (picked[:, None] == evaluation.decisions[scored.rows])[None]
    return score_interval(name, truth, predictions, scored.design)
