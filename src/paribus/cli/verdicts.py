"""The table that `check` writes: verdicts, and on request reasons and intervals."""

import pandas as pd

from paribus.cli.loading.study import Study
from paribus.cli.options import Additions
from paribus.explainer import Explainer


def verdict_table(
    study: Study,
    explainer: Explainer,
    new: pd.DataFrame | None,
    additions: Additions,
    *,
    confidence: float,
    tolerance: float | None,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A line for each row and output, in the file's order, and what to say of them."""
    rows = study.rows if new is None else new
    added, later_findings = _added(explainer, rows, additions)  # first, as it may be refused
    parts = {"Does the model fit the rows like each one?": new}
    if new is None and len(waiting := study.rows_without_outcome):
        parts["And the rows like those without an outcome?"] = waiting
    tables, findings = [], {}
    for question, some in parts.items():
        fidelity = explainer.local_fidelity(some, confidence=confidence, tolerance=tolerance)
        findings[question] = fidelity.summary
        names = study.row_names(study.data if some is None else some)
        row = names.repeat(len(explainer.outputs))
        tables.append(fidelity.table.assign(row=row.array).set_axis(row.index))
    table = pd.concat(tables).sort_index(kind="stable").join(added)
    return table.reset_index(drop=True), findings | later_findings


def _added(
    explainer: Explainer, rows: pd.DataFrame, additions: Additions
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Indexed as `rows` is."""
    columns, findings = pd.DataFrame(index=range(len(rows))), {}
    if additions.intervals:
        intervals = explainer.predict_interval(rows, coverage=additions.coverage)
        columns[["low", "high"]] = intervals.table[["low", "high"]]
        findings["Where will the outcomes lie?"] = intervals.summary
    if additions.reasons:
        reasons = explainer.reasons(
            rows,
            n_reasons=additions.n_reasons,
            exclude=additions.exclude,
            adverse=None if additions.adverse is None else additions.adverse.value,
        )
        texts = reasons.table.set_index("row")
        for rank in range(1, min(additions.n_reasons, len(explainer.features)) + 1):
            columns[f"reason_{rank}"] = texts.loc[texts["rank"] == rank, "reason"].astype("string")
        findings["What counts against the rows?"] = reasons.summary
    return columns.set_axis(rows.index), findings
