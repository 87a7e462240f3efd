"""The verdicts of many rows, counted by groups of the prediction and of the features."""

import numpy as np
import pandas as pd

from paribus.data.feature import Feature
from paribus.data.table import Table
from paribus.methods.fidelity.findings import VERDICT_NAMES, Verdict
from paribus.stats.binning import grouped

_FEATURES_SHOWN = 3
_GROUPS = 8


def breakdowns(
    rows: Table, quantity: str, predictions: np.ndarray, verdicts: np.ndarray
) -> list[tuple[str, pd.DataFrame]]:
    """The verdicts by prediction, and by the features that best tell them apart."""
    tables = [
        _crossed(f, column, verdicts) for f, column in zip(rows.schema, rows.values.T, strict=True)
    ]
    telling = np.argsort([-_association(table[1]) for table in tables], kind="stable")
    shown = [(rows.schema.names[j], _frame(*tables[j])) for j in telling[:_FEATURES_SHOWN]]
    prediction = Feature(quantity, "number", float)
    by_prediction = _crossed(prediction, predictions, verdicts)
    return [(quantity, _frame(*by_prediction)), *shown]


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
