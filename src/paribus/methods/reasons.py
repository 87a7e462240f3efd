"""The reasons that count against each row of a batch."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from paribus.attribution.reasons import AdverseReasons, Side, adverse_reasons
from paribus.context import Context
from paribus.data.libraries import Labels
from paribus.data.schema import as_list
from paribus.data.table import Table
from paribus.errors import check_count
from paribus.plots.importance import ranked_bars
from paribus.result import About, Columns, Result, stacked
from paribus.text import counted, listing

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reasons(Result):
    """Table columns: `row`, `rank`, `reason`, `feature`, `contribution`.

    `contribution` is the reason's Shapley value towards the adverse side, on `scale`, and is always
    above zero. A row has fewer lines, or none, if less counts against it.
    """

    rows: Table
    found: AdverseReasons

    @property
    def adverse(self) -> Side:
        """The side of the prediction that was taken to be unwanted."""
        return self.found.adverse

    @property
    def scale(self) -> str:
        """The scale of the contributions: `"response"`, `"logit"` or `"log"`."""
        return self.found.scale

    @property
    def summary(self) -> str:
        found = self._of_one() if len(self.rows) == 1 else self._of_many()
        other = "lower" if self.adverse == "higher" else "higher"
        reverse = f"If that is what people want, pass adverse={other!r}."
        return " ".join(filter(None, [found, self._meaning(), reverse, self._withheld()]))

    def _of_one(self) -> str:
        schema, name = self.rows.schema, self.rows.row_name(0)
        texts = [
            f"{_quoted(reason.text)} ({setting})" if schema[reason.feature].reason else setting
            for reason in self.found.of_row(0)
            for setting in [self.rows.setting(0, reason.feature)]
        ]
        if not texts:
            return f"There is no reason to give for {name}."
        return f"What counts most against {name} is {listing(texts)}."

    def _of_many(self) -> str:
        firsts = self._counts(self.found.codes[:, 0])
        if not firsts.any():
            return f"There is no reason to give for any of the {len(self.rows):,} rows."
        leading = [
            f"{_quoted(self.found.texts[code])} for {firsts[code]:,}"
            for code in np.argsort(-firsts, kind="stable")[:3]
            if firsts[code]
        ]
        n_without = len(self.rows) - firsts.sum()
        without = f" There is no reason to give for {n_without:,}." if n_without else ""
        return f"Of {len(self.rows):,} rows, the first reason is {listing(leading)}.{without}"

    def _meaning(self) -> str:
        verb = "raises" if self.adverse == "higher" else "lowers"
        return f"A reason is what {verb} the {replace(self.about, scale='response').quantity()}."

    def _withheld(self) -> str:
        labels = self.rows.schema.labels
        counts = {labels[j]: int(rows.sum()) for j, rows in self.found.withheld.items()}
        used = [f"{label} for {counted(n, 'row')}" for label, n in counts.items() if n]
        if used:
            return f"The model still uses what is excluded: a reason would be {listing(used)}."
        return "No excluded feature would have been a reason." if counts else ""

    def _counts(self, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes[codes >= 0], minlength=len(self.found.texts))

    def plot(self, *others: Self, max_features: int = 12) -> "Figure":
        """One row's reasons by their size, or for how many rows each reason is given."""
        check_count("max_features", max_features)
        bars = stacked({label: r._bars() for label, r in self._together(others).items()})
        own, is_one = self._bars(), len(self.rows) == 1
        if own.empty:
            title = "There is no reason to give"
        else:
            text, size = own.loc[own["size"].idxmax(), ["name", "size"]]
            title = (
                f"{_quoted(text)} counts most against {self.rows.row_name(0)}"
                if is_one
                else f"{_quoted(text)} is a reason for {size:,} of {len(self.rows):,} rows"
            )
        verb = "Raises" if self.adverse == "higher" else "Lowers"
        axis = f"{verb} the {self.about.quantity()} by" if is_one else "Rows with this reason"
        subtitle = f"{self._meaning()} {self._withheld()}".strip()
        order = bars.groupby("name", sort=False)["size"].max().nlargest(max_features).index
        return ranked_bars(bars, order.tolist(), title, subtitle, axis)

    def _bars(self) -> pd.DataFrame:
        sizes = self._counts(self.found.codes)
        if len(self.rows) == 1:
            is_given = self.found.codes >= 0
            amounts = self.found.contributions[is_given]
            sizes = np.bincount(self.found.codes[is_given], amounts, len(sizes))
        return pd.DataFrame({"name": self.found.texts, "size": sizes})[sizes > 0]

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self.rows, other.rows)

    @property
    def _explained(self) -> Table:
        return self.rows

    def _columns(self) -> Columns:
        lines = np.nonzero(self.found.codes >= 0)
        return {
            "row": lines[0],
            "rank": lines[1] + 1,
            "reason": Labels(self.found.texts, self.found.codes[lines]),
            "feature": Labels(self.rows.schema.names, self.found.features[lines]),
            "contribution": self.found.contributions[lines],
        }


def _quoted(text: str) -> str:
    return f"“{text.rstrip('.')}”"


def reasons(
    context: Context,
    rows: Table,
    *,
    n_reasons: int = 4,
    exclude: object = (),
    background: object = None,
    adverse: Side | None = None,
    scale: str | None = None,
) -> Reasons:
    names = [] if exclude is None else as_list(exclude)
    found = adverse_reasons(
        context,
        rows,
        n_reasons=n_reasons,
        exclude=rows.schema.positions(names, "exclude") if names else (),
        background=background,
        adverse=adverse,
        scale=scale,
    )
    about = About.of(context, found.scale)
    return Reasons(about=about, engine=found.shapley.engine, rows=rows.bare(), found=found)
