"""The result of `segments`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from paribus.data.libraries import Labels
from paribus.errors import InputError
from paribus.evaluation.caveats import Caveats
from paribus.plots.intervals import interval_grid
from paribus.result import Columns, Result, stacked
from paribus.stats.inference import Interval
from paribus.stats.scores import SCORES, in_words, is_error
from paribus.stats.segments import FEWEST_SHOWN
from paribus.text import contrasted, counted, listing, number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

RATIOS = ("flagged_ratio", "unflagged_ratio")

_ALPHA = 0.05
_ALL_CLASSES = "(all)"
_RATES = {
    "flagged": "share flagged",
    "true_positive_rate": "share of true cases that are flagged",
    "false_positive_rate": "share of other cases that are flagged",
    "precision": "share of flags that are right",
    "accuracy": "share of decisions that are right",
    "coverage": "share of outcomes at or below the prediction",
}
_LEVELS = {"predicted": "mean prediction", "observed": "mean outcome", "bias": "bias"}
_DRAWN = ("bias", "flagged", "true_positive_rate", "false_positive_rate")


class Line(NamedTuple):
    group: int
    measure: str
    output: int | None
    value: Interval
    gap: Interval
    p_value: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segmented(Result):
    """Each measure in each group, and its gap from the reference group.

    Every interval is a 95% one on its own, and `p_value` is corrected for all the gaps in the
    table. A measure that a group leaves undefined has no line, and a gap that has too few rows to
    test has no `p_value`.

    Attributes
    ----------
    by, groups
        The names of the columns, and of the groups that they make.
    """

    by: tuple[str, ...]
    by_label: str
    groups: tuple[str, ...]
    group_words: tuple[str, ...]
    phrases: tuple[str, ...]
    sizes: tuple[int, ...]
    base: int
    lines: tuple[Line, ...]
    is_weighted: bool
    caveats: Caveats | None

    @property
    def reference(self) -> str:
        """The group that the gaps are from."""
        return self.groups[self.base]

    @property
    def has_gaps(self) -> bool:
        """Whether any group clearly differs from the reference, in any measure."""
        return bool(self._clear(*{line.measure for line in self.lines}))

    @property
    def summary(self) -> str:
        sentences = [
            f"{self._finding()}.",
            self._on_bias(),
            self._on_decisions(),
            self._on_errors(),
            self._on_few(),
            self.caveats.for_scores() if self.caveats else "",
        ]
        return " ".join(filter(None, sentences))

    def plot(self, *others: Self) -> "Figure":
        """Each group's bias, decision rates and leading score, with intervals."""
        results = self._together(others)
        lines = stacked({label: result._drawn() for label, result in results.items()})
        is_bias, is_rate = lines["measure"] == "bias", lines["measure"].map(self._is_share)
        title = "; ".join(result._finding(label) for label, result in results.items())
        notes = ["Lines are 95% intervals."]
        if is_bias.any():
            notes.append("With a bias above zero, the model predicts too little.")
        if min(self.sizes) < FEWEST_SHOWN:
            notes.append(f"Groups of fewer than {FEWEST_SHOWN} rows are not drawn.")
        zeros = dict.fromkeys(lines["panel"][is_bias], "No bias")
        shares = set(lines["panel"][is_rate.astype(bool)])
        return interval_grid(lines, zeros, shares, title, " ".join(notes))

    def _check_comparable(self, other: Self) -> None:
        if self.by != other.by:
            raise InputError(
                f"These results cannot share a chart: their groups are by {listing(self.by)}, "
                f"and by {listing(other.by)}. Use the same by for each."
            )

    def _columns(self) -> Columns:
        groups = np.array([line.group for line in self.lines])
        measures, names = pd.factorize(np.array([line.measure for line in self.lines], object))
        numbers = np.array([(*line.value, *line.gap, line.p_value) for line in self.lines], float)
        fields = "value", "low", "high", "gap", "gap_low", "gap_high", "p_value"
        columns = {
            "group": Labels(self.groups, groups),
            "measure": Labels(names.tolist(), measures),
            "n_rows": np.array(self.sizes)[groups],
            **dict(zip(fields, numbers.T, strict=True)),
        }
        if (n_outputs := len(self.about.outputs)) > 1:
            outputs = [n_outputs if line.output is None else line.output for line in self.lines]
            columns["of_class"] = Labels([*self.about.outputs, _ALL_CLASSES], np.array(outputs))
        return columns

    def _clear(self, *measures: str) -> list[Line]:
        """The confirmed gaps, the surest first."""
        found = [x for x in self.lines if x.measure in measures and x.p_value < _ALPHA]
        return sorted(found, key=lambda x: (x.p_value, -abs(x.gap.value)))

    def _value(self, group: int, measure: str, output: int | None) -> float | None:
        wanted = (group, measure, output)
        return next((line.value.value for line in self.lines if line[:3] == wanted), None)

    @property
    def _of_errors(self) -> list[str]:
        """The measures of how right the model is, other than its bias."""
        names = dict.fromkeys(line.measure for line in self.lines)
        return [name for name in names if name not in (*_LEVELS, *RATIOS, "flagged", "coverage")]

    def _finding(self, label: str | None = None) -> str:
        label, by = label or self.about.model, self.by_label
        if len(self.groups) == 1:
            return f"All the rows of {label} have {self.phrases[0]}, so there is no gap to measure"
        if not any(line.p_value >= 0 for line in self.lines if line.group != self.base):
            return f"The groups of {by} have too few independent rows to compare {label} on"
        findings = {
            "its bias": ["bias"],
            "its decisions": ["flagged"],
            "its errors": self._of_errors,
        }
        found = [words for words, measures in findings.items() if self._clear(*measures)]
        if found:
            return f"{label} differs by {by} in {listing(found)}"
        if self._clear("predicted"):
            errors = ", but no gap in its errors is clear" if self._of_errors else ""
            return f"The predictions of {label} differ by {by}{errors}"
        return f"{label} shows no clear gap between the {len(self.groups):,} groups of {by}"

    def _on_bias(self) -> str:
        if not (clear := self._clear("bias")):
            return ""
        output = clear[0].output
        pair = sorted(
            (clear[0].group, self.base), key=lambda g: -abs(self._value(g, "bias", output) or 0)
        )
        first, second = (self._level(group, output) for group in pair)
        more = len({line.group for line in clear}) - 1
        also = f" The bias differs in {counted(more, 'more group')} too." if more else ""
        return f"For {self.phrases[pair[0]]} {first}; for {self.phrases[pair[1]]} {second}.{also}"

    def _level(self, group: int, output: int | None) -> str:
        about, size = self.about, self.sizes[group]
        predicted, observed, bias = (self._value(group, name, output) or 0 for name in _LEVELS)
        rows = f"({counted(size, 'row')})"
        if about.quantile:
            return f"{rows} {about.misfit(0, bias)}"
        if not about.is_classifier:
            ours, theirs = contrasted(predicted, observed)
            return f"{rows} the {about.quantity()} averages {ours}, and the outcome {theirs}"
        shares = f"{predicted:.1%}", f"{observed:.1%}"
        if self.is_weighted:
            return f"{rows} it expects {shares[0]} to be {self._class(output)}, and {shares[1]} are"
        return (
            f"it expects {predicted * size:,.0f} of {counted(size, 'row')} ({shares[0]}) to be "
            f"{self._class(output)}, and {observed * size:,.0f} ({shares[1]}) are"
        )

    def _on_decisions(self) -> str:
        if not (clear := self._clear("flagged")):
            return ""
        line = max(clear, key=lambda line: abs(line.gap.value))
        shares = line.value.value, line.value.value - line.gap.value
        text = (
            f"It flags {shares[0]:.1%} of the rows with {self.phrases[line.group]} as "
            f"{self._class(line.output)}, against {shares[1]:.1%} with {self.phrases[self.base]}"
        )
        if len(self.about.outputs) > 1:
            return f"{text}."
        ratios = [
            f"{number(value, 2)} if a flag is {case}"
            for name, case in zip(RATIOS[::-1], ("bad news", "good news"), strict=True)
            if (value := self._value(line.group, name, line.output)) is not None
        ]
        return f"{text}: the ratio of favourable decisions is {', or '.join(ratios)}."

    def _on_errors(self) -> str:
        if not (clear := self._clear(*self._of_errors)):
            return ""
        line = clear[0]
        values = np.array([line.value.value, line.value.value - line.gap.value])
        ours, theirs = (
            [f"{value:.1%}" for value in values]
            if line.measure in _RATES
            else contrasted(*values * (-1 if is_error(line.measure) else 1))
        )
        return (
            f"The {self._words(line)} is {ours} for {self.phrases[line.group]}, against {theirs} "
            f"for {self.phrases[self.base]}."
        )

    def _on_few(self) -> str:
        small = [g for g, size in enumerate(self.sizes) if size < FEWEST_SHOWN]
        notes = []
        if small:
            names = listing((f"{self.group_words[g]} ({self.sizes[g]})" for g in small), 4)
            notes.append(f"Too few rows to test: {names}.")
        alike = dict.fromkeys(
            self.group_words[line.group]
            for line in self.lines
            if line.measure == "observed" and self.about.is_classifier and line.group not in small
            if np.isclose(line.value.value, 1)
            or (line.value.value == 0 and len(self.about.outputs) == 1)
        )
        if alike:
            notes.append(
                f"All the rows of {listing(alike, 4)} have one class, so measures that need both, "
                "such as AUC, are left out there."
            )
        return " ".join(notes)

    def _class(self, output: int | None) -> str:
        """Such as "default = yes"."""
        about = self.about
        level = about.wording.level(about.outcome or "y", about.outputs[output or 0])
        return (
            f"{about.wording.label(about.outcome)} = {level}" if about.outcome else f"class {level}"
        )

    def _words(self, line: Line) -> str:
        words = (_RATES | _LEVELS).get(line.measure) or in_words(line.measure)
        has_class = len(self.about.outputs) > 1 and line.output is not None
        return f"{words} ({self._class(line.output)})" if has_class else words

    def _is_share(self, measure: str) -> bool:
        if self.about.predicts == "probability" and measure in _LEVELS:
            return True
        return measure in _RATES or (measure == "bias" and self.about.quantile is not None)

    def _drawn(self) -> pd.DataFrame:
        names = dict.fromkeys(line.measure for line in self.lines)
        scores = [name for name in names if name in SCORES and name not in _RATES]
        rates = _DRAWN if len(self.about.outputs) == 1 else _DRAWN[:1]
        drawn = [
            "predicted",
            *rates,
            *(scores or ["accuracy"])[: 1 if self.about.is_classifier else 2],
        ]
        rows = []
        for line in self.lines:
            if line.measure in drawn and self.sizes[line.group] >= FEWEST_SHOWN:
                value, low, high = np.multiply(line.value, -1 if is_error(line.measure) else 1)
                words, size = self._words(line), self.sizes[line.group]
                name = f"{self.group_words[line.group]} ({counted(size, 'row')})"
                rows.append(
                    (
                        line.measure,
                        words[0].upper() + words[1:],
                        name,
                        size,
                        value,
                        *sorted((low, high)),
                    )
                )
        return pd.DataFrame(
            rows, columns=["measure", "panel", "name", "rows", "value", "low", "high"]
        )
