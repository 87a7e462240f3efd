"""Shapley values as a result: a table, a summary and a chart."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from paribus.attribution.shapley import shapley_values
from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.errors import check_count
from paribus.plots.attributions import (
    MOST_OUTPUTS,
    Swarm,
    Waterfall,
    beeswarm_chart,
    waterfall_chart,
)
from paribus.profiles.panels import omitted
from paribus.quantity import Quantity
from paribus.result import About, Columns, Result, axes_of, panel_name
from paribus.text import counted, listing, number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shapley(Result):
    """Table columns: `row`, `output`, `feature`, `contribution`, `standard_error`.

    A row's contributions sum to its prediction less `baseline`.

    Attributes
    ----------
    n_background
        How many rows the values are measured against.
    n_orders
        How many orders of the features were drawn for each row, each with a background row to
        start from. It is 0, as is every standard error, when the values are exact.
    """

    rows: Table
    means: np.ndarray  # the background's mean prediction of each output
    contributions: np.ndarray  # (rows, outputs, features)
    errors: np.ndarray | None
    n_background: int
    n_orders: int

    @property
    def baseline(self) -> float | np.ndarray:
        """The background's mean prediction: a number, or one for each of several outputs."""
        return float(self.means[0]) if len(self.means) == 1 else self.means

    @property
    def summary(self) -> str:
        if len(self.rows) > 1:
            sizes, names = self._sizes(), self.rows.schema.labels
            quantity = self._quantity()
            leading = [
                f"{names[j]} ({quantity.change(sizes[j])} on average)" for j in _largest(sizes)
            ]
            found = f"For these {len(self.rows):,} rows, the {quantity.name}"
        else:
            output = self._likeliest()
            amounts, quantity = self.contributions[0, output], self._quantity(output)
            leading = [
                f"{self.rows.setting(0, j)} ({quantity.signed(amounts[j])})"
                for j in _largest(amounts)
            ]
            stated = quantity.statement(self.rows.row_name(0), self.means[output] + amounts.sum())
            found = f"{stated}; the average is {quantity.text(self.means[output])}. It"
        moved = f"most by {listing(leading[:3])}" if leading else "by no feature"
        return f"{found} is moved {moved}. {self._accuracy()}"

    def plot(self, *others: Self, max_features: int = 12) -> "Figure":
        """A waterfall for one row, or a beeswarm for many. Lesser features are drawn as one."""
        check_count("max_features", max_features)
        results = self._together(others)
        ends = self.means + self.contributions.sum(axis=2).mean(axis=0)
        outputs = sorted(np.argsort(-ends, kind="stable")[:MOST_OUTPUTS].tolist())
        panels = [
            (result, output, panel_name(results, label, output))
            for output in outputs
            for label, result in results.items()
        ]
        note = self._note(results) + omitted(len(outputs), len(ends), "likeliest", "classes")
        texts = self._finding(), note, self._quantity()
        if len(self.rows) > 1:
            swarms = [Swarm(name, r.rows, r.contributions[:, output]) for r, output, name in panels]
            return beeswarm_chart(swarms, *texts, max_features)
        waterfalls = [result._waterfall(output, name) for result, output, name in panels]
        return waterfall_chart(waterfalls, *texts, max_features)

    def _waterfall(self, output: int, title: str) -> Waterfall:
        amounts = self.contributions[0, output]
        order = np.argsort(-abs(amounts), kind="stable")
        labels = [self.rows.setting(0, j) for j in order]
        errors = None if self.errors is None else self.errors[0, output, order]
        return Waterfall(title, self.means[output], labels, amounts[order], errors)

    def _finding(self) -> str:
        if not self.contributions.any():
            return "No feature moves the prediction"
        if len(self.rows) > 1:
            sizes = self._sizes()
            return (
                f"{self.rows.schema.labels[sizes.argmax()]} moves the {self._quantity().name} "
                f"most, by {self._quantity().change(sizes.max())} on average"
            )
        output = self._likeliest()
        feature = int(abs(self.contributions[0, output]).argmax())
        amount = self.contributions[0, output, feature]
        return (
            f"For {self.rows.row_name(0)}, {self.rows.setting(0, feature)} does most: it "
            f"{'raises' if amount > 0 else 'lowers'} the {self._quantity(output).name} "
            f"by {self._quantity().change(amount)}"
        )

    def _note(self, results: dict[str, Self]) -> str:
        if len(results) == 1:
            return self._accuracy()
        errors = [result.errors.max() for result in results.values() if result.errors is not None]
        how = f"have standard errors up to {number(max(errors), 2)}" if errors else "are exact"
        return f"The title speaks of {next(iter(results))}. The Shapley values {how}."

    def _accuracy(self) -> str:
        against = f"Shapley values against {counted(self.n_background, 'background row')}"
        if self.errors is None:
            return f"These are exact {against}."
        return (
            f"These are {against}, sampled from {self.n_orders:,} orders of the features, with "
            f"standard errors up to {self._quantity().change(self.errors.max())}."
        )

    def _quantity(self, output: int | None = None) -> Quantity:
        return Quantity.of(self.about, self.rows.schema, output)

    def _sizes(self) -> np.ndarray:
        return abs(self.contributions).mean(axis=(0, 1))

    def _likeliest(self) -> int:
        return int((self.means + self.contributions[0].sum(axis=1)).argmax())

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self.rows, other.rows)

    @property
    def _explained(self) -> Table:
        return self.rows

    def _columns(self) -> Columns:
        row, output, feature = axes_of(*self.contributions.shape)
        return {
            "row": row,
            "output": Labels(self.about.outputs, output),
            "feature": Labels(self.rows.schema.names, feature),
            "contribution": self.contributions.ravel(),
            "standard_error": np.zeros(len(row)) if self.errors is None else self.errors.ravel(),
        }


def _largest(amounts: np.ndarray) -> list[int]:
    """The positions of those that are not zero, the largest first."""
    return [j for j in np.argsort(-abs(amounts), kind="stable").tolist() if amounts[j]]


def shapley(
    context: Context, rows: Table, *, background: object, scale: str, random_state: int | None
) -> Shapley:
    values = shapley_values(
        context, rows, background=background, scale=scale, random_state=random_state
    )
    return Shapley(about=About.of(context, scale), rows=rows.bare(), **values._asdict())
