"""What monitoring found, as tables, sentences and a chart."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from paribus.data.feature import Feature
from paribus.data.libraries import Labels
from paribus.errors import check_count
from paribus.evaluation.caveats import Caveats
from paribus.plots.monitor import monitor_chart
from paribus.result import Columns, Result, distinct_labels, stacked
from paribus.stats.inference import Interval
from paribus.stats.scores import in_words, is_error
from paribus.stats.segments import OTHERS
from paribus.stats.shift import psi
from paribus.text import MISSING, contrasted, counted, listing, number, signed

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_NOTABLE_SHARE = 0.05  # of uncovered rows
_MISSING_PART = 0.25  # of the PSI, from which a shift is told as one of missing values
_FEW_ROWS = 100


class Shift(NamedTuple):
    """Of one feature, or of the prediction, in one period. Pairs are `(before, now)`."""

    feature: Feature
    psi: float
    missing: tuple[float, float]
    effect: float
    decision_effect: float
    p_value: float
    is_shifted: bool
    level: str | None  # of a category, the one that grew most
    typical: tuple[float, float]  # its share, or else the mean if that has moved

    def words(self) -> str:
        """Such as "income is missing in 40% of rows, against 2% before"."""
        feature, (before, now) = self.feature, self.typical
        if psi(*([share, 1 - share] for share in self.missing)) > _MISSING_PART * self.psi:
            was, share = map(percent, self.missing)
            return f"{feature.label} is missing in {share} of rows, against {was} before"
        if self.level is not None:
            level = "a rare level" if self.level == OTHERS else self.level
            shares = f"{percent(now)} of rows, against {percent(before)} before"
            return f"{feature.label} is {level} in {shares}"
        if np.isnan([before, now]).any():
            return f"{feature.label} is spread differently"
        is_plain = feature.kind == "number" and not feature.is_duration
        rounded = feature.rounded(np.array(self.typical))
        texts = contrasted(before, now) if is_plain else map(feature.text, rounded)
        was, mean = (f"{text} {feature.unit or ''}".strip() for text in texts)
        return f"{feature.label} averages {mean}, against {was} before"


class Forecast:
    """A period's scores, worked out when first read: an alarm need not wait for a second opinion.

    That asks nothing more of the model, so a later refit cannot change them.
    """

    def __init__(self, compute: Callable[[], dict[str, Interval]]) -> None:
        self._compute = compute

    @property
    def scores(self) -> dict[str, Interval]:
        scores = self._compute()
        self._compute = partial(dict, scores)  # which lets go of the rows
        return scores

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return Forecast, (partial(dict, self.scores),)


class Period(NamedTuple):
    """A share is NaN where it has no meaning, as that of flagged rows without a cut-off."""

    name: str
    n_rows: int
    shifts: tuple[Shift, ...]  # each feature's, and then the prediction's
    mean: float
    flagged: float
    in_weak_spots: float
    uncovered: float
    unforeseen: float  # the share that the forecast leaves out, as unlike `data`
    forecast: Forecast

    @property
    def scores(self) -> dict[str, Interval]:
        return self.forecast.scores

    @property
    def has_shifted(self) -> bool:
        return any(shift.is_shifted for shift in self.shifts)

    @property
    def shifted_features(self) -> list[Shift]:
        """The one that moved the predictions most first."""
        shifted = (shift for shift in self.shifts[:-1] if shift.is_shifted)
        return sorted(shifted, key=lambda shift: (-abs(shift.effect), -shift.psi))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Monitoring(Result):
    """Table columns: `period`, `feature`, `psi`, `missing_before`, `missing_now`, `effect`,
    `p_value`, `is_shifted`.

    Each period has a line for every feature, and one for the prediction. A feature's `effect` is
    its part in the change of the mean prediction, which is the prediction's own `effect`.
    `p_value` is corrected for the number of lines.
    """

    output: int  # of several classes, the one whose mean prediction moved most
    before: Period  # `data`
    found: tuple[Period, ...]
    min_psi: float
    cutoff: float | None
    why_no_scores: str
    caveats: Caveats | None

    @property
    def has_shifted(self) -> bool:
        """Whether any feature, or the prediction, has shifted in any period."""
        return any(period.has_shifted for period in self.found)

    @cached_property
    def periods(self) -> Any:
        """A line for each period: its size, mean prediction, and shares of rows of each kind."""
        columns: Columns = {
            "period": self._period_names([1] * len(self.found)),
            "n_rows": np.array([period.n_rows for period in self.found]),
        }
        for name, field in ("prediction", "mean"), ("flagged",) * 2, ("in_weak_spots",) * 2:
            columns[f"{name}_before"] = np.full(len(self.found), getattr(self.before, field))
            columns[f"{name}_now"] = np.array([getattr(period, field) for period in self.found])
        columns["uncovered"] = np.array([period.uncovered for period in self.found])
        columns["is_shifted"] = np.array([period.has_shifted for period in self.found])
        return self.about.table(columns)

    @cached_property
    def decisions(self) -> Any:
        """As `table`, with each feature's part in the change of the share that is flagged."""
        lines = self._columns()
        effects = np.array([shift.decision_effect for shift in self._shifts])
        return self.about.table({k: lines[k] for k in ("period", "feature")} | {"effect": effects})

    @cached_property
    def expected(self) -> Any:
        """The scores to expect in each period, with 95% intervals. Without `y` there are none.

        They are for the share of its rows that is `covered` by `data`, if that is most of them.
        """
        names = [name for period in self.found for name in period.scores]
        scores = np.reshape([s for period in self.found for s in period.scores.values()], (-1, 3))
        return self.about.table(
            {
                "period": self._period_names([len(period.scores) for period in self.found]),
                "scoring": Labels(names, np.arange(len(names))),
                **dict(zip(("score", "low", "high"), scores.T, strict=True)),
                "covered": np.array([1 - p.unforeseen for p in self.found for _ in p.scores]),
            }
        )

    @property
    def shown(self) -> Period:
        """The period that the summary speaks of: the last that has shifted, or else the last."""
        return max(reversed(self.found), key=lambda p: (p.has_shifted, p.name != MISSING))

    @property
    def summary(self) -> str:
        period = self.shown
        sentences = self.features_sentence(period), self.predictions_sentence(period)
        trust = self.trust_sentence(period), self.scores_sentence(period)
        return " ".join(filter(None, [f"{self.finding}.", *sentences, *trust]))

    @property
    def finding(self) -> str:
        """The conclusion, in a few words."""
        n_rows = sum(period.n_rows for period in self.found)
        where = f"the {counted(n_rows, 'new row')}"
        if not self.has_shifted:
            where += f" of {len(self.found)} periods" if len(self.found) > 1 else ""
            is_few = max(period.n_rows for period in self.found) < _FEW_ROWS
            doubt = ", though so few rows would show only a large shift" if is_few else ""
            return f"Nothing has clearly shifted in {where}{doubt}"
        periods = [period for period in self.found if period.has_shifted]
        if len(self.found) > 1:
            names = listing((period.name for period in periods), 3)
            where = f"{len(periods)} of {len(self.found)} periods ({names})"
        labels = dict.fromkeys(s.feature.label for p in periods[::-1] for s in p.shifted_features)
        if not labels:
            return f"The predictions have shifted in {where}, though no single feature has"
        count = f"{len(labels)} of {counted(len(self.shown.shifts) - 1, 'feature')}"
        return f"{count} shifted in {where}: {listing(labels, 4)}"

    def features_sentence(self, period: Period) -> str:
        described = [shift.words() for shift in period.shifted_features[:2]]
        return f"{self._when(period)}, {'; '.join(described)}." if described else ""

    def predictions_sentence(self, period: Period) -> str:
        before, now = contrasted(self.before.mean, period.mean)
        is_placed = period.shifted_features or len(self.found) == 1
        lead = "The" if is_placed else f"{self._when(period)}, the"
        text = f"{lead} mean {self.about.quantity(self.output)} is {now}, against {before} before"
        for leader in period.shifted_features[:1]:
            part = signed(leader.effect) if leader.effect else "none"
            text += f", and {leader.feature.label} accounts for {part} of that"
        if np.isnan(period.flagged):
            return f"{text}."
        shares = f"{percent(period.flagged)} of rows, against {percent(self.before.flagged)}"
        return f"{text}. {self.flagging} {shares}."

    @property
    def flagging(self) -> str:
        """The start of a sentence that ends in a share of the rows."""
        if self.about.is_classifier and self.about.cutoff is None:
            return "The model decides for that class in"
        return f"The cut-off of {number(self.cutoff or 0)} is reached in"

    def trust_sentence(self, period: Period) -> str:
        parts = []
        if period.uncovered >= _NOTABLE_SHARE:
            parts.append(f"{percent(period.uncovered)} of the rows are unlike any in the data")
        if period.in_weak_spots > 0:
            before = percent(self.before.in_weak_spots)
            share = percent(period.in_weak_spots)
            parts.append(f"{share} of the rows are in weak spots, against {before}")
        return f"{listing(parts)}." if parts else ""

    def scores_sentence(self, period: Period) -> str:
        for name, interval in period.scores.items():
            sign = -1 if is_error(name) else 1
            score, *ends = (sign * value for value in interval)
            doubt = bool(period.unforeseen) * (
                f" That leaves out {percent(period.unforeseen)} of the rows, which the data does "
                "not cover: with them it may be far worse."
            )
            return (
                f"If outcomes follow the features as before, expect {in_words(name)} "
                f"{number(score)} ({number(min(ends))} to {number(max(ends))}), against "
                f"{number(sign * self.before.scores[name].value)}.{doubt} "
                f"{self.caveats.for_scores() if self.caveats else ''}"
            ).strip()
        if not self.why_no_scores:
            return "No score can be foreseen for such rows." if period.unforeseen else ""
        return f"Scores cannot be foreseen without a second opinion: {self.why_no_scores}."

    def _when(self, period: Period) -> str:
        return f"In {period.name}" if len(self.found) > 1 else "Now"

    def plot(self, *others: Self, max_features: int = 10) -> "Figure":
        """The size and effect of each shift, and over several periods their course."""
        check_count("max_features", max_features)
        lines = stacked({label: r._drawn() for label, r in self._together(others).items()})
        note = (
            f"A shift counts if chance cannot explain it and its size (PSI) is at least "
            f"{number(self.min_psi)}, the share that is missing has moved by 5 points, or it has "
            "a material effect."
        )
        quantity = self.about.quantity(self.output)
        return monitor_chart(lines, self.finding, note, quantity, self.min_psi, max_features)

    def _drawn(self) -> pd.DataFrame:
        labels = distinct_labels([shift.feature.label for shift in self.shown.shifts])
        return self._frame().assign(
            feature=labels * len(self.found),
            is_prediction=[s is p.shifts[-1] for p in self.found for s in p.shifts],
            is_shown=[p is self.shown for p in self.found for _ in p.shifts],
        )

    @property
    def _shifts(self) -> list[Shift]:
        return [shift for period in self.found for shift in period.shifts]

    def _period_names(self, n_lines: list[int]) -> Labels:
        names = distinct_labels([period.name for period in self.found])
        return Labels(names, np.arange(len(names)).repeat(n_lines))

    def _columns(self) -> Columns:
        shifts = self._shifts
        names = distinct_labels([shift.feature.name for shift in self.shown.shifts])
        missing = np.array([shift.missing for shift in shifts])
        return {
            "period": self._period_names([len(names)] * len(self.found)),
            "feature": Labels(names, np.arange(len(shifts)) % len(names)),
            "psi": np.array([shift.psi for shift in shifts]),
            "missing_before": missing[:, 0],
            "missing_now": missing[:, 1],
            "effect": np.array([shift.effect for shift in shifts]),
            "p_value": np.array([shift.p_value for shift in shifts], float),
            "is_shifted": np.array([shift.is_shifted for shift in shifts]),
        }


def percent(share: float) -> str:
    return f"{number(100 * share, 2)}%"
