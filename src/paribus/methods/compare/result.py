"""The result of `compare`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from paribus.data.libraries import Labels
from paribus.evaluation.caveats import Caveats
from paribus.methods.compare.decisions import Disagreement
from paribus.methods.compare.regions import Region, Retest
from paribus.plots.intervals import interval_panels
from paribus.plots.weak_spots import wrapped
from paribus.result import Columns, Result, stacked
from paribus.stats.scores import CHECKS, in_words, is_error
from paribus.stats.segments import FEWEST_SHOWN
from paribus.text import contrasted, counted, listing, number, shortened, signed

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_ALPHA = 0.05
_RESTATED = ("gini", "neg_mean_squared_error")  # as AUC, and as its root
_FATES = {
    "fixed": "fixed",
    "smaller": "smaller but still there",
    "remains": "still there",
    "reversed": "now off the other way",
    "unclear": "too close to call",
}


class Difference(NamedTuple):
    scoring: str
    score: float
    other_score: float
    difference: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """Each score of this model less the other's, on the same rows, with a 95% interval.

    Above zero this model is better, except in `observed_over_expected`, `calibration_slope` and
    `coverage`, which are best at one value.

    Attributes
    ----------
    other
        The other model's label.
    n_rows
        How many rows both were scored on.
    region_scoring
        The score whose difference `regions` has. None if a model only ranks.
    """

    other: str
    differences: tuple[Difference, ...]
    n_rows: int
    n_unpaired: int
    is_moved: bool
    disagreement: Disagreement | None
    region_scoring: str | None
    found_regions: tuple[Region, ...]
    retests: tuple[Retest, ...] | None
    caveats: tuple[Caveats, Caveats | None]

    @property
    def summary(self) -> str:
        sentences = [
            self.conclusion,
            self.disagreement.sentence if self.disagreement else "",
            self.on_regions,
            self.on_weak_spots,
            self.notes,
        ]
        return " ".join(filter(None, sentences))

    @property
    def is_better(self) -> bool:
        """Whether this model is clearly better in the leading score, such as AUC or R²."""
        return bool(self._leading.p_value < _ALPHA and self._leading.difference > 0)

    @property
    def is_worse(self) -> bool:
        """Whether it is clearly worse in that score."""
        return bool(self._leading.p_value < _ALPHA and self._leading.difference < 0)

    @cached_property
    def regions(self) -> Any:
        """Confirmed regions where one model is better: this one if `difference` is above zero."""
        found = self.found_regions
        return self.about.table(
            {
                "rule": _labels([region.rule.words() for region in found]),
                "n_rows": np.array([region.n_rows for region in found], int),
                **_floats(found, "difference", "low", "high"),
            }
        )

    @cached_property
    def decisions(self) -> Any:
        """A line for each row that the two decide differently. `right` names the right model."""
        found, none = self.disagreement, np.empty((2, 0), int)
        classes = found.classes if found else ()
        decisions, predictions = (found.decisions, found.predictions) if found else (none, none)
        are_right = none if found is None or found.are_right is None else found.are_right
        outcomes = none[0] if found is None or found.outcomes is None else found.outcomes
        right = np.where(are_right.any(axis=0), are_right[1], 2)
        columns = {
            "row": found.rows if found else none[0],
            "prediction": 1.0 * predictions[0],
            "other_prediction": 1.0 * predictions[1],
            "decision": Labels(classes, decisions[0]),
            "other_decision": Labels(classes, decisions[1]),
            "outcome": Labels(classes, outcomes),
            "right": Labels([self.about.model, self.other, "(neither)"], right),
        }
        return self.about.table(columns, rows=self.about.data_ids)

    @cached_property
    def weak_spots(self) -> Any:
        """The other model's weak spots, each tested again on this one."""
        retests = self.retests or ()
        spots = [retest.spot for retest in retests]
        return self.about.table(
            {
                "output": Labels(self.about.outputs, np.array([s.output for s in spots], int)),
                "rule": _labels([spot.rule.words() for spot in spots]),
                "n_rows": np.array([spot.n_rows for spot in spots], int),
                "verdict": _labels([retest.verdict for retest in retests]),
                **_floats(spots, "bias", "bias_low", "bias_high", "error_ratio"),
                **_floats(retests, "other_bias", "other_error_ratio"),
            }
        )

    def plot(self, *others: Self) -> "Figure":
        """The difference in each score, and in each region, with its interval."""
        results = self._together(others)
        lines = stacked({label: result._lines() for label, result in results.items()})
        title = "; ".join(result._verdict(label) for label, result in results.items())
        subtitle = (
            f"Right of zero, {'the model' if others else self.about.model} is better than "
            f"{listing(dict.fromkeys(r.other for r in results.values()))}. Lines are 95% "
            f"intervals of the difference on the same rows. {self.notes}"
        )
        return interval_panels(lines, title, subtitle, zero="No difference")

    @property
    def conclusion(self) -> str:
        """Which model is better. Further scores are corrected for their number."""
        lead = self._leading
        sign = -1 if is_error(lead.scoring) else 1
        ours, theirs = contrasted(sign * lead.score, sign * lead.other_score)
        low, high = sorted((sign * lead.low, sign * lead.high))
        text = (
            f"{self._verdict(self.about.model)}: on {counted(self.n_rows, 'row')} its "
            f"{in_words(lead.scoring)} is {ours} against {theirs}, a difference of "
            f"{signed(sign * lead.difference)} (95% interval {number(low)} to {number(high)})."
        )
        rest = [line for line in self._ranked if line is not lead]
        clear = [line for line in rest if line.p_value * len(rest) < _ALPHA]
        others = []
        for word, side, is_said in ("better", 1, self.is_better), ("worse", -1, self.is_worse):
            names = [in_words(line.scoring) for line in clear if line.difference * side > 0]
            if names and not is_said:
                others.append(f"clearly {word} in {listing(names, 4)}")
        return f"{text} But it is {', and '.join(others)}." if others else text

    @property
    def on_regions(self) -> str:
        sentences = []
        for label, side in (self.about.model, 1), (self.other, -1):
            if won := [region for region in self.found_regions if region.difference * side > 0]:
                rule = shortened(won[0].rule.words(in_labels=True), 160)
                more = f", and in {counted(len(won) - 1, 'more region')}" if won[1:] else ""
                is_ahead = self.is_better if side > 0 else self.is_worse
                verb = "gains most" if is_ahead else "is better"
                rows = counted(won[0].n_rows, "row")
                sentences.append(f"{label} {verb} where {rule} ({rows}){more}.")
        return " ".join(sentences)

    @property
    def on_weak_spots(self) -> str:
        if not self.retests:
            return ""
        counts, own = Counter(str(retest.verdict) for retest in self.retests), self.about.model
        if len(self.retests) == 1:
            return f"In {own}, the weak spot of {self.other} is {_FATES[self.retests[0].verdict]}."
        fates = listing(
            f"{counts[verdict]} {'is' if counts[verdict] == 1 else 'are'} {words}"
            for verdict, words in _FATES.items()
            if verdict in counts
        )
        return f"Of the {len(self.retests)} weak spots of {self.other}, in {own} {fates}."

    @property
    def notes(self) -> str:
        """On the rows behind the figures."""
        notes = []
        if self.is_moved:
            notes.append(
                f"{self.other} had other rows, so it was scored on those of {self.about.model}; "
                "any that it was fitted to flatter it."
            )
        elif self.n_unpaired:
            notes.append(f"Only the {counted(self.n_rows, 'row')} that both have are compared.")
        ours, theirs = (caveats.for_scores() if caveats else "" for caveats in self.caveats)
        if ours == theirs:
            return " ".join(filter(None, [*notes, ours]))
        own = [
            f"For {k}: {text}"
            for k, text in ((self.about.model, ours), (self.other, theirs))
            if text
        ]
        return " ".join([*notes, *own])

    def _columns(self) -> Columns:
        names = _labels([line.scoring for line in self.differences])
        return {"scoring": names, **_floats(self.differences, *Difference._fields[1:])}

    @property
    def _ranked(self) -> list[Difference]:
        """The scores in which higher is better, without those that only restate another."""
        return [line for line in self.differences if line.scoring not in (*CHECKS, *_RESTATED)]

    @property
    def _leading(self) -> Difference:
        return self._ranked[0]

    def _verdict(self, label: str) -> str:
        if self.is_better or self.is_worse:
            return f"{label} is {'better' if self.is_better else 'worse'} than {self.other}"
        return f"{label} is not clearly better or worse than {self.other}"

    def _lines(self) -> pd.DataFrame:
        """Scores in the outcome's units each get an axis of their own."""
        lines = []
        for line in self._ranked:
            words = in_words(line.scoring)
            panel = f"{'Fall' if is_error(line.scoring) else 'Gain'} in {words}"
            panel = (
                "Gain in each score, or fall in each error" if self.about.is_classifier else panel
            )
            lines.append((panel, words, self.n_rows, line.difference, line.low, line.high))
        scoring = self.region_scoring or ""
        panel = f"{'Fall' if is_error(scoring) else 'Gain'} in {in_words(scoring)}, by region"
        lines += [
            (panel, "\n".join(wrapped(region.rule.words(in_labels=True))), *region[1:])
            for region in self.found_regions
            if region.n_rows >= FEWEST_SHOWN
        ]
        return pd.DataFrame(lines, columns=["panel", "name", "rows", "value", "low", "high"])


def _labels(texts: Sequence[str]) -> Labels:
    positions, names = pd.factorize(np.array(texts, object))
    return Labels(names.tolist(), positions)


def _floats(lines: Sequence[object], *names: str) -> Columns:
    return {name: np.array([getattr(line, name) for line in lines], float) for name in names}
