"""From results to the tidy frames that the two fidelity charts draw."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from paribus.data.feature import Feature
from paribus.methods.fidelity.findings import VERDICT_NAMES, Verdict
from paribus.methods.fidelity.summary import MEANING, most_concerning
from paribus.methods.result import panel_name
from paribus.plots.fidelity import RowPanel, fidelity_chart
from paribus.plots.figure import Figure
from paribus.plots.verdicts import VerdictPanel, verdicts_chart
from paribus.stats.binning import grouped

if TYPE_CHECKING:
    from paribus.methods.fidelity.result import LocalFidelity

_FEATURES_SHOWN = 3
_GROUPS = 8


def row_chart(results: "Mapping[str, LocalFidelity]") -> Figure:
    panels = [
        _row_panel(result, label, output, panel_name(results, label, output))
        for label, result in results.items()
        for output in range(len(result.about.outputs))
    ]
    first = next(iter(results.values()))
    if len(results) == 1:
        return fidelity_chart(panels, first.headline, first._explanation())
    verdicts = (
        f"{label}: {VERDICT_NAMES[r._findings['verdict'][0, most_concerning(r._findings[0])]]}"
        for label, r in results.items()
    )
    return fidelity_chart(panels, "; ".join(verdicts), _shared_note(results))


def rows_chart(results: "Mapping[str, LocalFidelity]") -> Figure:
    panels = [
        _verdict_panel(result, output, panel_name(results, label, output))
        for label, result in results.items()
        for output in range(len(result.about.outputs))
    ]
    first = next(iter(results.values()))
    if len(results) == 1:
        return verdicts_chart(panels, first.headline, first._explanation())
    shares = (
        f"{label} fits for {np.mean(r._findings['verdict'] == Verdict.FITS):.0%}"
        for label, r in results.items()
    )
    title = f"Over {len(first._rows):,} rows, {'; '.join(shares)}"
    return verdicts_chart(panels, title, _shared_note(results))


def _shared_note(results: "Mapping[str, LocalFidelity]") -> str:
    caveats = (f"{label}: {r._caveat}" for label, r in results.items() if r._caveat)
    return " ".join([f"{MEANING}.", *caveats])


def _row_panel(result: "LocalFidelity", label: str, output: int, name: str) -> RowPanel:
    assert result._by_size is not None
    finding, about = result._findings[0, output], result.about
    histogram = about.table(result._histogram(), "pandas")
    bias, low, high = result._by_size[output]
    return RowPanel(
        model=label,
        title=f"{name}: {VERDICT_NAMES[finding['verdict']]}" if name else "",
        quantity=about.quantity(output),
        histogram=histogram[histogram["output"] == about.outputs[output]],
        by_size=pd.DataFrame({"size": result._sizes, "bias": bias, "low": low, "high": high}),
        n_neighbors=int(finding["n_neighbors"]),
        tolerance=float(finding["tolerance"]),
        ks=(float(finding["ks_statistic"]), float(finding["ks_p_value"])),
    )


def _verdict_panel(result: "LocalFidelity", output: int, name: str) -> VerdictPanel:
    """The verdicts by prediction, and by the features that best tell them apart."""
    rows, verdicts = result._rows, result._findings["verdict"][:, output]
    tables = [
        _crossed(f, column, verdicts) for f, column in zip(rows.schema, rows.values.T, strict=True)
    ]
    telling = np.argsort([-_association(table[1]) for table in tables], kind="stable")
    shown = [(rows.schema.names[j], _frame(*tables[j])) for j in telling[:_FEATURES_SHOWN]]
    prediction = Feature(result.about.quantity(output), "number", float)
    by_prediction = _crossed(prediction, result._predictions[:, output], verdicts)
    return VerdictPanel(name, [(prediction.name, _frame(*by_prediction)), *shown])


def _crossed(
    feature: Feature, column: np.ndarray, verdicts: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The names of a feature's groups, and the count of each verdict in each."""
    groups = grouped(column, feature.is_categorical, _GROUPS, _GROUPS, least_rows=1).astype(np.intp)
    ends = pd.Series(column).groupby(groups).agg(["min", "max", "count", "size"])
    counts = np.bincount(groups * len(Verdict) + verdicts, minlength=len(ends) * len(Verdict))
    names = []
    for low, high, n_known, n_rows in ends.itertuples(index=False):
        if not n_known or (low == high and n_known == n_rows):
            names.append(feature.text(low))
        elif feature.is_categorical:
            names.append("(all others)")
        else:
            names.append(" to ".join(_brief(feature, low, high)))
    return names, counts.reshape(-1, len(Verdict))


def _brief(feature: Feature, low: float, high: float) -> list[str]:
    """The ends of a range, rounded to a hundredth or so of its width."""
    if feature.kind == "number" and np.isfinite(high - low):
        decimals = 1 - int(np.floor(np.log10(high - low)))
        low, high = round(low, decimals), round(high, decimals)
    return [feature.text(low), feature.text(high)]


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
