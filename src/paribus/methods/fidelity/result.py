"""The result of `local_fidelity`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.errors import InputError, check_choice
from paribus.methods.fidelity import summary as words
from paribus.methods.fidelity.details import Details
from paribus.methods.fidelity.findings import MEASURES, VERDICT_NAMES
from paribus.plots.fidelity import RowPanel, fidelity_chart
from paribus.plots.verdicts import VerdictPanel, verdicts_chart
from paribus.result import Columns, Result, axes_of, panel_name

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LocalFidelity(Result):
    """A verdict for each row and output, with the figures behind it.

    Attributes
    ----------
    confidence
        The level of the intervals, which are corrected for every test that was made for a row.
    n_sampled
        How many rows of `data` the remoteness and the model's weights came from.
    """

    confidence: float
    n_sampled: int
    _rows: Table
    _predictions: np.ndarray
    _findings: np.ndarray
    _reasons: Labels
    _caveat: str
    _sizes: np.ndarray
    _by_size: np.ndarray | None  # for a single row: (outputs, bias and its limits, sizes)
    _details: Details | None  # left out of a very large result

    @property
    def headline(self) -> str:
        """The finding in one line."""
        if len(self._rows) > 1:
            return words.tally_headline(self.about, self._findings)
        output = words.most_concerning(self._findings[0])
        verdict = self._findings["verdict"][0, output]
        return words.row_headline(self.about, verdict, output, self._rows.row_name(0))

    @property
    def summary(self) -> str:
        return f"{self.headline}. {self._explanation()}"

    @cached_property
    def histogram(self) -> Any:
        """The residuals of the neighbors and of all the other rows, in the same bins.

        Its columns are `model row output group low high count share`. A bin holds its `high` edge,
        and `share` is of its group's weight.
        """
        return self.about.table(self._histogram())

    def side_by_side(self, row: int = 0, output: Any = None) -> Any:
        """A row at rank 0, then the neighbors behind its verdict, nearest first.

        The table has each one's distance, outcome, prediction and features. `output` names a
        class; by default it is the one that the summary speaks of.
        """
        details = self._kept_details()
        details.rows.check(row)
        column = words.most_concerning(self._findings[row])
        if output is not None:
            check_choice("output", str(output), self.about.outputs)
            column = self.about.outputs.index(str(output))
        near = (row, column, slice(self._findings["n_neighbors"][row, column]))
        positions, distances = details.positions[near], details.distances[near]
        return details.rows.table(self.about, row, positions, distances, self._predictions[row])

    def plot(self, *others: Self) -> "Figure":
        """For one row, the residuals nearby and elsewhere, and the bias by neighborhood size.

        For many rows, where the verdicts fall.
        """
        results = self._together(others)
        panels = [
            (result, label, output, panel_name(results, label, output))
            for label, result in results.items()
            for output in range(len(self.about.outputs))
        ]
        if others:
            title = words.joint_headline({label: r._findings for label, r in results.items()})
            note = words.joint_note({label: r._caveat for label, r in results.items()})
        else:
            title, note = self.headline, self._explanation()
        if len(self._rows) == 1:
            of_row = [r._row_panel(label, output, name) for r, label, output, name in panels]
            return fidelity_chart(of_row, title, note)
        by_verdict = [r._verdict_panel(output, name) for r, _, output, name in panels]
        return verdicts_chart(by_verdict, title, note)

    def _row_panel(self, label: str, output: int, name: str) -> "RowPanel":
        assert self._by_size is not None
        finding = self._findings[0, output]
        histogram = self.about.table(self._histogram(), "pandas")
        bias, low, high = self._by_size[output]
        return RowPanel(
            model=label,
            title=f"{name}: {VERDICT_NAMES[finding['verdict']]}" if name else "",
            quantity=self.about.quantity(output),
            histogram=histogram[histogram["output"] == self.about.outputs[output]],
            by_size=pd.DataFrame({"size": self._sizes, "bias": bias, "low": low, "high": high}),
            n_neighbors=int(finding["n_neighbors"]),
            tolerance=float(finding["tolerance"]),
            ks=(float(finding["ks_statistic"]), float(finding["ks_p_value"])),
        )

    def _verdict_panel(self, output: int, name: str) -> "VerdictPanel":
        from paribus.methods.fidelity.breakdowns import breakdowns

        predictions, verdicts = self._predictions[:, output], self._findings["verdict"][:, output]
        quantity = self.about.quantity(output)
        return VerdictPanel(name, breakdowns(self._rows, quantity, predictions, verdicts))

    def _explanation(self) -> str:
        if len(self._rows) > 1:
            return f"{words.tally_figures(self._findings)} {self._caveat or words.HELD_OUT}"
        findings = self._findings[0]
        output = words.most_concerning(findings)
        sentences = [
            self._reasons.names[self._reasons.positions[output]],  # ends with any caveat
            words.row_figures(findings[output], self.confidence),
            words.other_outputs(self.about, findings),
            "" if self._caveat else words.HELD_OUT,
        ]
        return " ".join(filter(None, sentences))

    def _histogram(self) -> Columns:
        return self._kept_details().histogram(self._findings["n_neighbors"], self.about.outputs)

    def _kept_details(self) -> Details:
        if self._details is None:
            raise InputError(
                f"A result for {len(self._rows):,} rows is too large to keep their neighbors. "
                "Call local_fidelity again on the rows that you want to look into."
            )
        return self._details

    def _check_comparable(self, other: Self) -> None:
        self._check_same_rows(self._rows, other._rows)

    def _columns(self) -> Columns:
        row, output = axes_of(*self._findings.shape)
        lines = self._findings.ravel()
        return {
            "row": row,
            "output": Labels(self.about.outputs, output),
            "prediction": self._predictions.ravel(),
            "verdict": Labels(VERDICT_NAMES, lines["verdict"].astype(np.intp)),
            "reason": self._reasons,
            "n_neighbors": lines["n_neighbors"].astype(np.int64),
            **{name: lines[name] for name in MEASURES},
        }
