"""Weak spots: short rules for the regions where the model is biased, or unusually noisy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.reading import read_rows
from paribus.data.schema import Schema
from paribus.errors import check_seed, check_share
from paribus.evaluation.caveats import Caveats
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.level import Level
from paribus.evaluation.regions.columns import SearchedColumns, meets
from paribus.evaluation.regions.spots import Spot, Spots
from paribus.plots.weak_spots import weak_spots_chart
from paribus.result import About, Columns, Result, stacked
from paribus.text import counted, listing, number, shortened, signed

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_MEASURES = ("bias", "bias_low", "bias_high", "error_ratio", "p_value")
_MOST_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WeakSpots(Result):
    """Regions where the model is biased, and then those where its errors are unusually large.

    `n_rows` counts the rows of `data` that meet the rule. The other numbers allow for the number
    of rules tested. For a rule that a search found, they come from rows that it did not see.

    Attributes
    ----------
    n_searched, n_tested
        How many rows proposed the rules, and how many others tested them.
    """

    schema: Schema
    spots: tuple[Spot, ...]
    n_searched: int
    n_tested: int
    confidence: float
    caveats: Caveats
    level: Level
    restating: tuple[str, ...]  # the labels of the extra columns that were left out

    @property
    def summary(self) -> str:
        notes = self._detail(), self.level.sentence, self._left_out(), self.caveats.for_tests()
        return " ".join(filter(None, [f"{self._finding()}.", *notes]))

    def __repr__(self) -> str:
        """A line for each region, since a table would cut the rules short."""
        lines = [
            f"- {line.rule} {line.note}: bias {signed(line.bias)}, "
            f"error ratio {number(line.error_ratio, 2)}"
            for line in self._noted("").itertuples()
        ]
        if len(self.spots) > len(lines):
            lines.append(f"- and {len(self.spots) - len(lines)} more, in .table")
        return "\n".join([self.summary, "", *lines]).strip()

    def contains(self, rows: Any) -> np.ndarray:
        """Which rules each row meets: booleans `(rows, regions)`, in the order of the table."""
        table = read_rows(self.schema, rows)
        holds = np.empty((len(table), len(self.spots)), dtype=bool)
        for position, spot in enumerate(self.spots):
            holds[:, position] = meets(spot.rule, table)
        return holds

    def plot(self, *others: Self) -> "Figure":
        """Each region's bias, with its interval, and its error ratio."""
        results = self._together(others)
        spots = stacked({k: r._noted(k if others else "") for k, r in results.items()})
        counts = (f"{k} has {counted(len(r.spots), 'weak spot')}" for k, r in results.items())
        title = "; ".join(counts) if others else self._finding()
        notes = [
            f"Lines are {number(100 * self.confidence, 4)}% intervals, which allow for the search. "
            "Right of zero, the model predicts too little."
            if len(spots)
            else self._detail(),
            *dict.fromkeys(result.caveats.for_tests() for result in results.values()),
        ]
        if any(len(result.spots) > _MOST_SHOWN for result in results.values()):
            notes.append(f"A model's first {_MOST_SHOWN} regions are shown.")
        return weak_spots_chart(
            spots, list(results), self.about.bias_title(), title, " ".join(filter(None, notes))
        )

    def _columns(self) -> Columns:
        def of_spots(name: str, kind: type) -> np.ndarray:
            return np.array([getattr(spot, name) for spot in self.spots], dtype=kind)

        rules = [spot.rule.words() for spot in self.spots]
        return {
            "output": Labels(self.about.outputs, of_spots("output", int)),
            "rule": Labels(rules, np.arange(len(rules))),
            "n_rows": of_spots("n_rows", int),
            **{name: of_spots(name, float) for name in _MEASURES},
        }

    def _noted(self, label: str) -> pd.DataFrame:
        frame, has_classes = self._frame().head(_MOST_SHOWN), len(self.about.outputs) > 1
        notes = [
            [label, f"class {output}" * has_classes, counted(n_rows, "row")]
            for output, n_rows in zip(frame["output"], frame["n_rows"], strict=True)
        ]
        return frame.assign(
            rule=[spot.rule.words(in_labels=True) for spot in self.spots[:_MOST_SHOWN]],
            note=[f"({', '.join(filter(None, note))})" for note in notes],
        )

    def _left_out(self) -> str:
        names = listing(self.restating, 4)
        return f"Not searched, for restating the outcome: {names}." if names else ""

    def _finding(self) -> str:
        label = self.about.model
        if not self.spots:
            return f"No weak spot of {label} was confirmed"
        rule = self.spots[0].rule
        where = f"where {shortened(rule.words(in_labels=True), 160)}"
        worst = "" if len(self.spots) == 1 else ", the worst"
        place = where if rule.conditions else "across all rows"
        return f"{label} has {counted(len(self.spots), 'weak spot')}{worst} {place}"

    def _detail(self) -> str:
        if not self.spots:
            return (
                f"Rules were sought on {counted(self.n_searched, 'row')} and tested on "
                f"{self.n_tested:,} others; a small or mild one could go unseen."
            )
        spot = self.spots[0]
        rows = f"For those {counted(spot.n_rows, 'row')}"
        if spot.n_tested < spot.n_rows:
            rows += f", judged by the {spot.n_tested:,} kept aside to test it"
        if not spot.is_about_bias and np.isinf(spot.error_ratio):
            return f"{rows}, the model makes errors, and it makes none elsewhere."
        if not spot.is_about_bias:
            return f"{rows}, the errors are {number(spot.error_ratio, 2)} times the expected size."
        low, high = sorted(map(abs, (spot.bias_low, spot.bias_high)))
        if level := self.about.quantile:
            low, high = np.clip([level - spot.bias_high, level - spot.bias_low], 0, 1)
        return (
            f"{rows}, {self.about.misfit(spot.output, spot.bias)} "
            f"({number(100 * self.confidence, 4)}% interval {number(low)} to {number(high)})."
        )


def weak_spots(
    context: Context, *, confidence: float = 0.95, random_state: int | None = 0
) -> WeakSpots:
    context.need_outcome("weak_spots")
    check_share("confidence", confidence)
    check_seed(random_state)
    evaluation = Evaluation.of(context)
    evaluation.refuse_a_score("weak_spots")
    found = Spots.of(context, confidence, random_state)
    return WeakSpots(
        about=About.of(context),
        engine=evaluation.folds[0].engine.choice,
        schema=context.data.schema,
        spots=found.spots,
        n_searched=int(found.is_searched.sum()),
        n_tested=found.n_tested,
        confidence=float(confidence),
        caveats=evaluation.caveats,
        level=Level.of(evaluation),
        restating=tuple(feature.label for feature in SearchedColumns.of(context).restating),
    )
