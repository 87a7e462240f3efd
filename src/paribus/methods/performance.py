"""The usual scores, each with an interval, and how the outcomes follow the predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.errors import InputError
from paribus.evaluation.caveats import Caveats
from paribus.evaluation.estimates import Estimates
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.level import Level
from paribus.evaluation.scores import scores_with_intervals
from paribus.plots.performance import calibration_chart, cutoff_chart, residual_chart, trend_chart
from paribus.result import About, Columns, Result, stacked
from paribus.stats.scores import in_words, is_error
from paribus.stats.scores.calibration import Bin, calibration_bins
from paribus.stats.scores.cutoffs import Cutoff, along_cutoffs
from paribus.stats.segments import FEWEST_SHOWN
from paribus.text import counted, listing, number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Performance(Result):
    """Scores under scikit-learn's names, with 95% intervals over the sampling of the rows.

    Higher is better, so an error has a minus sign; but `observed_over_expected` and
    `calibration_slope` are best at 1, and `coverage` at the quantile's level. A score that these
    rows leave undefined, such as AUC where all have one class, is left out. `headroom` is the
    share of the squared error that the second opinion removes, out of fold, and is best at 0.
    """

    scorings: tuple[str, ...]
    scores: np.ndarray  # (scorings, 3): the score, and the ends of its interval
    bins: tuple[list[Bin], ...]  # by output
    steps: tuple[Cutoff, ...]  # none unless the model ranks the rows for one class
    cutoff: float | None
    n_rows: int
    claims_a_level: bool
    level: Level
    caveats: Caveats

    @property
    def summary(self) -> str:
        phrases = [self._phrase(k, with_interval=True) for k in range(min(2, len(self.scorings)))]
        lead = f"On {counted(self.n_rows, 'row')}, {self.about.model} has {listing(phrases)}."
        headroom = dict(zip(self.scorings, self.scores[:, 0], strict=True)).get("headroom", 0)
        room = f"Its corrected model has {headroom:.0%} less squared error." * int(headroom >= 0.01)
        return " ".join(filter(None, [lead, self.level.sentence, room, self.caveats.for_scores()]))

    @cached_property
    def calibration(self) -> Any:
        """Groups of rows with similar predictions: their mean prediction and mean outcome.

        `low` and `high` are the outcome's 95% interval, and `is_off` allows for the number of
        groups. For a quantile, the outcome is the share at or below the prediction.
        """
        groups = [group for bins in self.bins for group in bins]
        outputs = np.repeat(np.arange(len(self.bins)), [len(bins) for bins in self.bins])
        n_rows, prediction, outcome, low, high, _, is_off = map(np.array, zip(*groups, strict=True))
        columns = {"output": Labels(self.about.outputs, outputs), "n_rows": n_rows}
        means = {"prediction": prediction, "outcome": outcome, "low": low, "high": high}
        return self.about.table(columns | means | {"is_off": is_off})

    @cached_property
    def cutoffs(self) -> Any:
        """What each of up to 49 cut-offs would flag, catch and get right."""
        steps = self._steps()
        return self.about.table({name: steps[name].to_numpy() for name in steps})

    def plot_cutoffs(self, *others: Self) -> "Figure":
        """The trade-off along the cut-off, for a classifier with a probability or a score."""
        results = self._together(others)
        for label in (label for label, result in results.items() if not result.steps):
            raise InputError(
                f"{label!r} has no cut-offs to draw. They need a probability or a score for one "
                f"class (of many, pass target_class), both outcomes, and {2 * FEWEST_SHOWN} rows."
            )
        steps = stacked({label: result._steps() for label, result in results.items()})
        marked = {k: r.cutoff for k, r in results.items() if r.cutoff is not None}
        title = "; ".join(result._at_cutoff(label) for label, result in results.items())
        notes = " ".join(dict.fromkeys(r.caveats.for_scores() for r in results.values()))
        return cutoff_chart(steps, marked, self.about.quantity(), title, notes)

    def plot(self, *others: Self) -> "Figure":
        """How the outcomes follow the predictions, in groups of rows with similar predictions."""
        results, about = self._together(others), self.about
        bins = stacked({label: result._bin_frame() for label, result in results.items()})
        title = "; ".join(f"{label} has {result._phrase(0)}" for label, result in results.items())
        if not others and self.claims_a_level:
            title += f", and {self._agreement()}"
        notes = " ".join(dict.fromkeys(r.caveats.for_scores() for r in results.values()))
        if about.quantile or about.predicts == "score":
            observed = "Observed share" if about.is_classifier else "Mean outcome"
            observed = (
                "Share of outcomes at or below the prediction" if about.quantile else observed
            )
            return trend_chart(bins, (about.quantity(), observed), about.quantile, title, notes)
        if about.is_classifier:
            axes = {name: about.quantity(j) for j, name in enumerate(about.outputs)}
            return calibration_chart(bins, axes, title, notes, self.cutoff)
        return residual_chart(bins, about.quantity(), title, notes)

    def _columns(self) -> Columns:
        score, low, high = self.scores.T
        names = Labels(self.scorings, np.arange(len(score)))
        return {"scoring": names, "score": score, "low": low, "high": high}

    def _phrase(self, position: int, with_interval: bool = False) -> str:
        name = self.scorings[position]
        score, *ends = self.scores[position] * (-1 if is_error(name) else 1)
        interval = f" (95% interval {number(min(ends))} to {number(max(ends))})"
        return f"{in_words(name)} {number(score)}{interval if with_interval else ''}"

    def _steps(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.steps, columns=list(Cutoff._fields), dtype=float)
        return frame.astype({"n_flagged": int})

    def _at_cutoff(self, label: str) -> str:
        scores = dict(zip(self.scorings, self.scores[:, 0], strict=True))
        if self.cutoff is None or "precision" not in scores:
            return f"What each cut-off of {label} would flag"
        return (
            f"At its cut-off of {number(self.cutoff)}, {label} catches {scores['recall']:.0%} of "
            f"the true cases, and {scores['precision']:.0%} of its flags are right"
        )

    def _agreement(self) -> str:
        are_off = [group.is_clearly_off for bins in self.bins for group in bins]
        if not any(are_off):
            return "its predictions show no clear bias at any level"
        return (
            f"its predictions are clearly off in {sum(are_off)} of {counted(len(are_off), 'group')}"
        )

    def _bin_frame(self) -> pd.DataFrame:
        pairs = zip(self.about.outputs, self.bins, strict=True)
        frame = pd.concat([pd.DataFrame(bins).assign(output=name) for name, bins in pairs])
        return frame[frame["rows"] >= FEWEST_SHOWN]


def performance(context: Context) -> Performance:
    context.need_outcome("performance")
    evaluation = Evaluation.of(context)
    if not (scores := scores_with_intervals(evaluation)):
        raise InputError("A score is judged by how it ranks, and y is the same for every row.")
    if headroom := Estimates.of(context).headroom():
        scores["headroom"] = headroom
    return Performance(
        about=About.of(context),
        engine=evaluation.scored.engines[0].choice,
        scorings=tuple(scores),
        scores=np.array(list(scores.values())),
        bins=tuple(_bins(evaluation, output) for output in range(context.model.n_outputs)),
        steps=tuple(_steps(evaluation) if "roc_auc" in scores else ()),
        cutoff=context.cutoff,
        n_rows=len(evaluation.scored),
        claims_a_level=evaluation.claims_a_level,
        level=Level.of(evaluation),
        caveats=evaluation.caveats,
    )


def _steps(evaluation: Evaluation) -> list[Cutoff]:
    truth, output = evaluation.scored.truth, evaluation.scored.truth.target_output
    predictions = truth.without_rounding_error(evaluation.scored.predictions[0, output])
    return along_cutoffs(predictions, truth.values[output], truth.weights)


def _bins(evaluation: Evaluation, output: int) -> list[Bin]:
    rows, scored = evaluation.scored.rows, evaluation.scored
    predictions = scored.truth.without_rounding_error(evaluation.predictions[rows, output])
    observed, claimed = (side[rows, output] for side in evaluation.identified[:2])
    if evaluation.quantile is not None:  # shown as coverage
        observed, claimed = 1 - observed, 1 - claimed
    # A tie could count on either side, so where there are any a coverage is not called off.
    is_claimed = evaluation.claims_a_level and np.mean(evaluation.identified.ties) < 0.02
    return calibration_bins(predictions, observed, claimed if is_claimed else None, scored.design)
