"""The result of `local_fidelity`: its table, the neighbors behind it, and what its charts show."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.feature import Feature
from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.errors import InputError, check_choice
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.local_tests import MEASURES, VERDICT_NAMES, Judged, Verdict
from paribus.evaluation.residuals import Residuals
from paribus.methods.fidelity import text as words
from paribus.neighbors.rows import NeighborRows
from paribus.plots.fidelity import RowPanel, VerdictPanel, fidelity_chart, verdicts_chart
from paribus.result import Columns, Result, axes_of, panel_name
from paribus.stats.histograms import bin_of, round_edges
from paribus.stats.segments import Segments

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


_FEATURES_SHOWN, _SEGMENTS = 3, 8
GROUPS = ("neighbors", "others")


@dataclass(frozen=True, eq=False)
class Details:
    positions: np.ndarray  # (rows, outputs, largest size)
    distances: np.ndarray
    rows: NeighborRows
    bins: np.ndarray  # of the rows that `rows` keeps, as are the weights
    weights: np.ndarray
    edges: np.ndarray
    bin_totals: np.ndarray

    @classmethod
    def of(cls, context: Context, rows: Table, judged: Judged) -> "Details":
        weights = Residuals.of(context).design.weights
        edges, bins, totals = context.remember("histogram", lambda: _histogram(context, weights))
        near = NeighborRows.of(context, rows, judged.positions, Evaluation.of(context).predictions)
        kept = bins[near.kept], weights[near.kept]
        return cls(judged.positions, judged.distances, near, *kept, edges, totals)

    def histogram(self, sizes: np.ndarray, outputs: tuple[str, ...]) -> Columns:
        """`sizes` is `(rows, outputs)`: how many neighbors each verdict reports."""
        n_bins = len(self.edges) - 1
        near = np.empty((2, *sizes.shape, n_bins))
        for (row, output), size in np.ndenumerate(sizes):
            lines = np.searchsorted(self.rows.kept, self.positions[row, output, :size])
            for kind, weights in enumerate((None, self.weights[lines])):
                near[kind, row, output] = np.bincount(self.bins[lines, output], weights, n_bins)
        others = np.maximum(self.bin_totals[:, None] - near, 0)
        counts, weights = np.stack([near, others], axis=3)
        totals = weights.sum(axis=-1, keepdims=True)
        row_of, output_of, group, bins = axes_of(*counts.shape)
        return {
            "row": row_of,
            "output": Labels(outputs, output_of),
            "group": Labels(GROUPS, group),
            "low": self.edges[bins],
            "high": self.edges[bins + 1],
            "count": counts.ravel().astype(np.int64),
            "share": (weights / np.where(totals > 0, totals, 1)).ravel(),
        }


def _histogram(context: Context, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The edges, each row's bins, and their count and weight `(2, outputs, bins)`."""
    evaluation = Evaluation.of(context)
    tame = np.delete(evaluation.shown_residuals, evaluation.wild_rows, axis=0)
    edges = round_edges(tame.min(), tame.max())
    bins = bin_of(evaluation.shown_residuals, edges).clip(0, len(edges) - 2).astype(np.uint8)
    totals = [[np.bincount(b, w, len(edges) - 1) for b in bins.T] for w in (None, weights)]
    return edges, bins, np.array(totals)


def breakdowns(
    rows: Table, quantity: str, predictions: np.ndarray, verdicts: np.ndarray
) -> list[tuple[str, pd.DataFrame]]:
    """The verdicts by prediction, and by the features that best tell them apart."""
    tables = [
        _crossed(f, column, verdicts) for f, column in zip(rows.schema, rows.values.T, strict=True)
    ]
    telling = np.argsort([-_association(table[1]) for table in tables], kind="stable")
    shown = [(rows.schema[j].label, _frame(*tables[j])) for j in telling[:_FEATURES_SHOWN]]
    prediction = Feature(quantity, "number", float)
    by_prediction = _crossed(prediction, predictions, verdicts)
    return [(quantity, _frame(*by_prediction)), *shown]


def _crossed(
    feature: Feature, column: np.ndarray, verdicts: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The names of a feature's groups, and the count of each verdict in each."""
    segments = Segments.of(column, feature.is_categorical, _SEGMENTS, _SEGMENTS)
    cells = segments.codes.astype(np.intp) * len(Verdict) + verdicts
    counts = np.bincount(cells, minlength=len(segments) * len(Verdict))
    return segments.names(feature), counts.reshape(-1, len(Verdict))


def _association(counts: np.ndarray) -> float:
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(np.sum((counts - expected) ** 2 / (expected + 1)))


def _frame(names: list[str], counts: np.ndarray) -> pd.DataFrame:
    group, verdict = np.nonzero(counts)
    return pd.DataFrame(
        {
            "group": np.array(names)[group],
            "verdict": np.array(VERDICT_NAMES)[verdict],
            "rows": counts[group, verdict],
        }
    )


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
    _findings: np.ndarray
    _wording: words.Wording
    _sizes: np.ndarray
    _shows_book_test: bool
    _by_size: np.ndarray | None  # for a single row: (outputs, bias and its limits, sizes)
    _details: Details | None  # left out of a very large result

    @property
    def _predictions(self) -> np.ndarray:
        return self._findings["prediction"]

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

    @property
    def evidence(self) -> str:
        """What the model expected of the first row's neighbors, and what came of them."""
        output = words.most_concerning(self._findings[0])
        return self._wording.figures(self._findings[0, output], output)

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
            note = words.joint_note({label: r._wording.caveat for label, r in results.items()})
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
        ks = float(finding["ks_statistic"]), float(finding["ks_p_value"])
        return RowPanel(
            model=label,
            title=f"{name}: {VERDICT_NAMES[finding['verdict']]}" if name else "",
            quantity=self.about.quantity(output),
            histogram=histogram[histogram["output"] == self.about.outputs[output]],
            by_size=pd.DataFrame({"size": self._sizes, "bias": bias, "low": low, "high": high}),
            n_neighbors=int(finding["n_neighbors"]),
            tolerance=float(finding["tolerance"]),
            ks=ks if self._shows_book_test else None,
            prediction=float(finding["prediction"]),
            estimate=None if self.about.quantile else float(finding["estimate"]),
            cutoff=self.about.cutoff,
        )

    def _verdict_panel(self, output: int, name: str) -> "VerdictPanel":

        predictions, verdicts = self._predictions[:, output], self._findings["verdict"][:, output]
        quantity = self.about.quantity(output)
        return VerdictPanel(name, breakdowns(self._rows, quantity, predictions, verdicts))

    @cached_property
    def _reasons(self) -> Labels:
        return self._wording.reasons(self._findings)

    def _explanation(self) -> str:
        caveat, notes = self._wording.caveat, self._wording.caveats.on_rows()
        if len(self._rows) > 1:
            notes = f"{self._wording.level.sentence} {notes}".strip()
            figures = words.tally_figures(self.about, self._findings)
            return f"{figures} {caveat or words.HELD_OUT} {notes}".strip()
        findings = self._findings[0]
        output = words.most_concerning(findings)
        sentences = [
            self._reasons.names[self._reasons.positions[output]],  # ends with any caveat
            self.evidence,
            self._wording.on_estimate(findings[output]),
            words.other_outputs(self.about, findings),
            "" if caveat else words.HELD_OUT,
            notes,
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

    @property
    def _explained(self) -> Table:
        return self._rows

    def _columns(self) -> Columns:
        row, output = axes_of(*self._findings.shape)
        lines = self._findings.ravel()
        return {
            "row": row,
            "output": Labels(self.about.outputs, output),
            "prediction": lines["prediction"],
            "estimate": lines["estimate"],
            "verdict": Labels(VERDICT_NAMES, lines["verdict"].astype(np.intp)),
            "reason": self._reasons,
            "n_neighbors": lines["n_neighbors"].astype(np.int64),
            **{name: lines[name] for name in MEASURES},
        }
