"""Prediction intervals: where the outcome of each row is likely to fall."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.data.vectors import read_exposure
from paribus.engines.interface import Job
from paribus.errors import InputError, check_count, check_share
from paribus.evaluation.caveats import Caveats
from paribus.evaluation.estimates import Estimates, need_estimates
from paribus.evaluation.twins import Twins
from paribus.plots.prediction_intervals import intervals_chart
from paribus.profiles.panels import omitted
from paribus.result import About, Columns, Result, stacked
from paribus.text import contrasted, number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure
    from paribus.stats.conformal import ConformalIntervals


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PredictionIntervals(Result):
    """Table columns: `row`, `prediction`, `estimate`, `low` and `high`.

    With an exposure all four are rates, and `low` and `high` are for the row's own exposure.
    """

    rows: Table
    coverage: float
    figures: np.ndarray  # (rows, 4)
    is_at_unit_exposure: bool
    caveats: Caveats

    @property
    def finding(self) -> str:
        share = f"{number(100 * self.coverage, 4)}%"
        outcome = self._outcome
        if len(self.rows) > 1:
            width = number(float(np.median(self.figures[:, 3] - self.figures[:, 2])))
            return (
                f"For {share} of these {len(self.rows):,} rows the {outcome} should fall in its "
                f"interval, which is typically {width} wide"
            )
        low, high = contrasted(*self.figures[0, 2:])
        row = self.rows.row_name(0)
        return f"For {share} of rows like {row}, the {outcome} is between {low} and {high}"

    @property
    def summary(self) -> str:
        prediction, estimate = self.figures[0, :2]
        notes = [f"{self.finding}."]
        if len(self.rows) == 1:
            said, suggested = contrasted(prediction, estimate)
            theirs = f", and the held-out rows suggest {suggested}" * (said != suggested)
            notes.append(f"The model says {said}{theirs}.")
        notes.append("That is for an exposure of 1." * self.is_at_unit_exposure)
        return " ".join(filter(None, [*notes, self.caveats.for_tests()]))

    def plot(self, *others: Self, max_rows: int = 20) -> "Figure":
        """Each row's interval, with its prediction and its estimate."""
        check_count("max_rows", max_rows)
        names = [self.rows.row_name(i) for i in range(min(max_rows, len(self.rows)))]
        frames = {
            label: result._frame().head(max_rows).assign(name=names)
            for label, result in self._together(others).items()
        }
        note = omitted(len(names), len(self.rows), "first", "rows")
        return intervals_chart(stacked(frames), self._outcome, self.finding, note)

    @property
    def _outcome(self) -> str:
        outcome = self.about.wording.label(self.about.outcome or "outcome")
        return f"rate of {outcome}" if self.about.is_rate else outcome

    @property
    def _explained(self) -> Table:
        return self.rows

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self.rows, other.rows)

    def _columns(self) -> Columns:
        names = "prediction", "estimate", "low", "high"
        return {"row": np.arange(len(self.rows)), **dict(zip(names, self.figures.T, strict=True))}


def predict_interval(
    context: Context, rows: Table, *, coverage: float = 0.9
) -> PredictionIntervals:
    check_share("coverage", coverage)
    if context.model.is_classifier:
        raise InputError(
            "predict_interval is for a numeric outcome, and this model predicts classes. "
            "For a second opinion on a probability, see the estimate of local_fidelity."
        )
    estimates = need_estimates(context, "predict_interval")
    intervals = context.remember("intervals", lambda: _fit(estimates))
    own = Twins.of(context).find(rows, context.data.ids)
    predictions, opinion = estimates.consult(rows, own)
    exposure = _exposure(context, rows, own)
    ends = intervals.predict(rows.values, opinion.estimate[:, 0], coverage, exposure=exposure)
    is_own = own >= 0
    if context.exposure is not None:
        is_own &= (1.0 if exposure is None else exposure) == context.exposure[own]
    if is_own.any():
        ends[is_own] = intervals.out_of_fold(coverage)[own[is_own]]
    if not np.isfinite(ends).all():
        raise InputError(
            f"coverage={coverage} needs more independent rows than data has: about "
            f"{3 / (1 - coverage):.0f} or more. Pass more rows, or a lower coverage."
        )
    if exposure is not None:
        ends /= np.where(exposure > 0, exposure, 1)[:, None]
    return PredictionIntervals(
        about=About.of(context),
        engine=context.engine(Job(len(rows)), rows.schema).choice,
        rows=rows.bare(),
        coverage=float(coverage),
        figures=np.column_stack([predictions, opinion.estimate, ends]),
        is_at_unit_exposure=context.exposure is not None and exposure is None,
        caveats=estimates.evaluation.caveats,
    )


def _exposure(context: Context, rows: Table, own: np.ndarray) -> np.ndarray | None:
    """From the rows' own column, or else from `data` if they are all its rows."""
    name = context.exposure_column
    if name is not None and (name in rows.extra or name in rows.schema.names):
        column = rows.column(name, "exposure")[1]
        return read_exposure(column, column, None)
    return context.exposure[own] if context.exposure is not None and (own >= 0).all() else None


def _fit(estimates: Estimates) -> "ConformalIntervals":
    from paribus.stats.conformal import ConformalIntervals

    evaluation, context = estimates.evaluation, estimates.evaluation.context
    return ConformalIntervals.fit(
        context.data.values,
        np.array([feature.is_categorical for feature in context.data.schema]),
        context.need_outcome("predict_interval").values[:, 0],
        estimates.out_of_fold[:, 0],
        weights=context.weights * (evaluation.weights > 0),
        clusters=evaluation.design.clusters,
        exposure=context.exposure,
    )
