"""What a validator must learn at once of each model, and what to do about it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paribus.context import Context
from paribus.evaluation.caveats import Flattery
from paribus.evaluation.estimates import Estimates
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.local_tests import Verdict
from paribus.evaluation.regions.spots import Spot
from paribus.evaluation.verdicts import VerdictOptions, judge_rows
from paribus.methods.compare import Comparison
from paribus.methods.performance import Performance
from paribus.methods.weak_spots import WeakSpots
from paribus.quantity import Quantity
from paribus.report.privacy import wild_note
from paribus.report.story import quantity_of
from paribus.result import About
from paribus.stats.inference import Interval
from paribus.text import counted, number, shortened

_SHARE = Quantity("share", is_share=True)
_CHANCE = {"roc_auc": 0.5, "roc_auc_ovr": 0.5, "r2": 0.0, "rank_correlation": 0.0}
_LEAST_JUDGED, _ROWS_JUDGED = 100, 500
_BEYOND_CHANCE = 0.1  # a right model has up to 5% of its rows flagged
_WORTHWHILE = 0.05  # of the squared error


@dataclass(frozen=True, eq=False)
class Findings:
    """Of one model with outcomes. The results name no row."""

    context: Context
    performance: Performance
    spots: WeakSpots | None  # a score has none

    @property
    def conclusion(self) -> str:
        flattery = self.performance.caveats.for_scores()
        sentences = [flattery, self.quality, self._on_level, self._on_spots]
        sentences += [self._on_single_rows, self.on_headroom]
        return " ".join(filter(None, sentences))

    @property
    def quality(self) -> str:
        """The leading scores, each by what it means."""
        scores, quantity = self._scores, quantity_of(self.context)
        about = self.performance.about
        sentences = []
        if auc := scores.get("roc_auc"):
            event = quantity.name.removeprefix("probability of ").removeprefix("score for ")
            sentences.append(
                f"Given one row with {event} and one without, it ranks them the right way round "
                f"{_SHARE.text(auc[0])} of the time, where chance gives 50% (AUC {number(auc[0])})."
            )
        if "recall" in scores and "precision" in scores:
            rule = quantity.cutoff is not None and about.predicts != "label"
            at = f"At the cut-off of {quantity.exact(quantity.cutoff or 0)} it" if rule else "It"
            sentences.append(
                f"{at} catches {_SHARE.text(scores['recall'][0])} of the true cases, and "
                f"{_SHARE.text(scores['precision'][0])} of the rows that it flags are true cases."
            )
        elif accuracy := scores.get("accuracy"):
            sentences.append(f"It decides {_SHARE.text(accuracy[0])} of the rows correctly.")
        if (r2 := scores.get("r2")) and (error := scores.get("neg_mean_absolute_error")):
            explains = (
                f"explains {_SHARE.text(r2[0])} of the variation in the outcomes"
                if r2[0] > 0
                else "does no better than always predicting the mean"
            )
            sentences.append(
                f"It is off by {quantity.change(error[0])} on average, and {explains} "
                f"(R² {number(r2[0])})."
            )
        if coverage := scores.get("coverage"):
            sentences.append(
                f"{coverage[0]:.1%} of the outcomes are at or below its prediction, where "
                f"{about.quantile:.0%} should be."
            )
        return " ".join(sentences) or self.performance.summary.partition(". ")[0].rstrip(".") + "."

    @property
    def on_headroom(self) -> str:
        if (headroom := self._headroom) is None:
            return ""
        if not self._has_headroom:
            return "A second model, fitted to its errors, finds little left to gain."
        return (
            f"A second model, fitted to its errors, removes {headroom[0]:.0%} of its squared error."
        )

    @property
    def steps(self) -> list[str]:
        """The most pressing first."""
        label, evaluation, steps = self.context.label, Evaluation.of(self.context), []
        if evaluation.flattery not in (Flattery.NONE, Flattery.OUT_OF_FOLD):
            steps.append(f"Examine {label} again on rows that it was not fitted to, or with cv=5.")
        if n_wild := len(evaluation.wild_rows):
            steps.append(wild_note(n_wild, label))
        if any(self._scores[name][1] <= _CHANCE[name] for name in _CHANCE.keys() & self._scores):
            steps.append(
                f"Do not use {label} as it is: these rows do not show that it beats chance."
            )
        if self._is_off_everywhere:
            steps.append(f"Recalibrate {label}: its predictions are off across all the rows.")
        if local := [s for s in self._spots if s.rule.conditions or not s.is_about_bias]:
            more = f", and in its {counted(len(local) - 1, 'other weak spot')}" * (len(local) > 1)
            steps.append(
                f"Do not rely on {label} {_where(local[0])}{more}, until it is improved there."
            )
        if not steps and self._on_single_rows:
            steps.append(f"Check the verdict on a row before you rely on {label} for it.")
        if self._has_headroom:
            steps.append(
                f"Improve {label}: the data holds more than it has learnt. corrected_model() "
                "gives a version with the errors that could be found taken out."
            )
        return steps

    @property
    def _scores(self) -> dict[str, list[float]]:
        return dict(zip(self.performance.scorings, self.performance.scores.tolist(), strict=True))

    @property
    def _headroom(self) -> Interval | None:
        return Estimates.of(self.context).headroom()

    @property
    def _has_headroom(self) -> bool:
        share, low, _ = self._headroom or (0, 0, 0)
        return share >= _WORTHWHILE and low > 0

    @property
    def _spots(self) -> tuple[Spot, ...]:
        return self.spots.spots if self.spots else ()

    @property
    def _is_off_everywhere(self) -> bool:
        everywhere = (spot.is_about_bias and not spot.rule.conditions for spot in self._spots)
        return self.performance.level.is_off or any(everywhere)

    @property
    def _on_level(self) -> str:
        result = self.performance
        if self._is_off_everywhere or not result.claims_a_level or result.about.quantile:
            return result.level.sentence
        return "Taken over all the rows, its predictions are not clearly too high or too low."

    @cached_property
    def _on_single_rows(self) -> str:
        """A model with no weak spot can still be off for many a row."""
        data = self.context.data
        if self._headroom is None or len(data) < _LEAST_JUDGED:
            return ""
        some = np.random.default_rng(0).permutation(len(data))[:_ROWS_JUDGED]
        verdicts = judge_rows(self.context, data.take(some), VerdictOptions()).judged.findings
        share = np.isin(verdicts["verdict"], [Verdict.OVER, Verdict.UNDER]).any(axis=1).mean()
        found = f"Of {len(some):,} predictions judged one by one, {share:.0%} are too high or low."
        return found if share > _BEYOND_CHANCE else ""

    @property
    def _on_spots(self) -> str:
        if not self._spots:
            return "No weak spot was confirmed." if self.spots else ""
        spot, count = self._spots[0], len(self._spots)
        what = flaw(spot, self.performance.about, quantity_of(self.context))
        return (
            f"It has {counted(count, 'weak spot')}{'; the worst is' if count > 1 else ','} "
            f"{_where(spot)} ({counted(spot.n_rows, 'row')}): {what}."
        )


def flaw(spot: Spot, about: About, quantity: Quantity) -> str:
    """Such as "too low by 12 points"."""
    of = f"for {about.wording.level(about.outcome or 'y', about.outputs[spot.output])}, "
    of *= len(about.outputs) > 1
    if not spot.is_about_bias:
        size = "far over" if spot.error_ratio > 1e6 else f"{number(spot.error_ratio, 2)} times"
        return f"{of}errors {size} the usual size"
    if about.quantile:
        return about.misfit(spot.output, spot.bias)
    return f"{of}too {'low' if spot.bias > 0 else 'high'} by {quantity.change(spot.bias)}"


def choice(result: Comparison) -> str:
    own, other = result.about.model, result.other
    if not (result.is_better or result.is_worse):
        return f"Choose between {own} and {other} on other grounds: the main score is a tie."
    if any(c and c.flattery not in (Flattery.NONE, Flattery.OUT_OF_FOLD) for c in result.caveats):
        return f"Do not choose between {own} and {other} yet: these rows flatter one or both."
    return "Prefer {} to {}.".format(*((own, other) if result.is_better else (other, own)))


def _where(spot: Spot) -> str:
    return (
        f"where {shortened(spot.rule.words(), 160)}" if spot.rule.conditions else "across all rows"
    )
