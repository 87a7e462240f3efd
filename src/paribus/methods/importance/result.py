"""The result of `permutation_importance`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from paribus.data.libraries import Labels
from paribus.errors import InputError, check_count
from paribus.evaluation.caveats import Caveats
from paribus.plots.importance import importance_chart
from paribus.result import Columns, Result, axes_of, stacked
from paribus.stats.scores import in_words
from paribus.text import counted, listing, number, shortened

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Importance(Result):
    """How far each score falls when a feature, or a group of them, is shuffled.

    The table lists each score's features from the most important down. `std` is the spread over
    the shuffles; `low` and `high` are a 95% interval that also covers the sampling of the rows.

    Attributes
    ----------
    scorings, features
        The names of the scores, and of the features or groups.
    baseline
        Each score with nothing shuffled.
    falls
        The fall under every shuffle, `(scorings, features, repeats)`.
    """

    scorings: tuple[str, ...]
    are_errors: tuple[bool, ...]  # by score: whether it is an error with a minus sign
    features: tuple[str, ...]
    baseline: np.ndarray
    falls: np.ndarray
    margins: np.ndarray
    n_rows: int
    is_conditional: bool
    caveats: Caveats

    @property
    def summary(self) -> str:
        return " ".join(
            filter(None, [f"{self._finding()}.", self._detail(), self.caveats.for_scores()])
        )

    def plot(self, *others: Self, max_features: int = 20) -> "Figure":
        """Bars with their intervals for the `max_features` that matter most, a panel per score."""
        check_count("max_features", max_features)
        results = self._together(others)
        frame = stacked({label: result._frame() for label, result in results.items()})
        frame["feature"] = frame["feature"].map(self.about.wording.label)
        how = " among rows alike in the other features" if self.is_conditional else ""
        notes = [f"Each feature is shuffled{how}. Lines are 95% intervals."]
        notes += filter(None, dict.fromkeys(r.caveats.for_scores() for r in results.values()))
        axes = {
            name: f"{'Rise' if is_error else 'Fall'} in {in_words(name)} when shuffled"
            for name, is_error in zip(self.scorings, self.are_errors, strict=True)
        }
        title = _joint_finding(results) if others else self._finding()
        return importance_chart(frame, axes, title, " ".join(notes), max_features)

    def _label(self, feature: int) -> str:
        return shortened(self.about.wording.label(self.features[feature]))

    def _columns(self) -> Columns:
        importance = self.falls.mean(axis=2)
        scoring, _ = axes_of(*importance.shape)
        feature = np.argsort(-importance, axis=1, kind="stable").ravel()
        mean, margin = importance[scoring, feature], self.margins[scoring, feature]
        return {
            "scoring": Labels(self.scorings, scoring),
            "feature": Labels(self.features, feature),
            "importance": mean,
            "std": self.falls.std(axis=2)[scoring, feature],
            "low": mean - margin,
            "high": mean + margin,
        }

    def _check_comparable(self, other: Self) -> None:
        if set(other.scorings) != set(self.scorings) or other.is_conditional != self.is_conditional:
            raise InputError(
                f"These results cannot share a chart: their scores are {listing(self.scorings)}, "
                f"and {listing(other.scorings)}. Use the same scoring and conditional for each."
            )

    def _clear(self) -> list[int]:
        """The features whose interval for the first score lies above zero, the largest first."""
        importance = self.falls[0].mean(axis=1)
        order = np.argsort(-importance, kind="stable")
        return [int(j) for j in order if importance[j] > self.margins[0, j]]

    def _finding(self) -> str:
        names = [self._label(j) for j in self._clear()[:3]]
        if not names:
            return f"No single feature clearly matters to {self.about.model}"
        then = f", then on {listing(names[1:])}" if names[1:] else ""
        given = "Given the other features, " if self.is_conditional else ""
        return f"{given}{self.about.model} relies most on {names[0]}{then}"

    def _detail(self) -> str:
        name, clear = self.scorings[0], self._clear()
        sign, verb = (-1, "raises") if self.are_errors[0] else (1, "lowers")
        rows, before = counted(self.n_rows, "row"), number(sign * self.baseline[0])
        if not clear:
            return f"On {rows}, no shuffle surely {verb} its {in_words(name)} of {before}."
        fall, margin = self.falls[0, clear[0]].mean(), self.margins[0, clear[0]]
        return (
            f"On {rows}, shuffling {self._label(clear[0])} {verb} the "
            f"{in_words(name)} of {before} by {number(fall)} (95% interval {number(fall - margin)} "
            f"to {number(fall + margin)}); the effect is clear for {len(clear):,} of "
            f"{counted(len(self.features), 'feature')}."
        )


def _joint_finding(results: Mapping[str, Importance]) -> str:
    leading = {
        label: next((result._label(j) for j in result._clear()), "no single feature")
        for label, result in results.items()
    }
    if len(set(leading.values())) == 1:
        return f"{listing(leading)} each rely most on {next(iter(leading.values()))}"
    return "; ".join(f"{label} relies most on {name}" for label, name in leading.items())
