"""The report on one row: can this prediction be trusted, and what would change it?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.data.reading import read_row, read_rows
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.methods.advice import Advice
from paribus.methods.advice.result import CAVEAT
from paribus.methods.break_down import break_down
from paribus.methods.fidelity import local_fidelity
from paribus.methods.neighbors import neighbors
from paribus.methods.stability import local_stability
from paribus.methods.what_if import what_if
from paribus.profiles.grids import GridRequest
from paribus.profiles.panels import omitted
from paribus.report.classes import for_class
from paribus.report.comparison import compared, decisions_section, shared_features
from paribus.report.page import Report, Section, Sheet, assemble
from paribus.result import About
from paribus.text import listing, number

_NEIGHBORS = 10
_PROFILES = 9
_STABILITY_PANELS = 3
_NEIGHBOR_FEATURES = 6


def row_report(
    contexts: Sequence[Context], row: Any, features: list[int] | None, advice: Advice | None
) -> Report:
    """The first context is the report's subject, and the others are drawn beside it."""
    contexts = compared(contexts)
    own, rows = contexts[0], [read_row(context.data.schema, row) for context in contexts]
    predictions = [c.predict(table)[0] for c, table in zip(contexts, rows, strict=True)]
    if own.model.n_outputs > 1:  # one class a page: that of the advice, or else the likeliest
        likeliest = own.model.outputs[int(predictions[0].argmax())]
        is_advised = isinstance(advice, Advice) and len(advice.about.outputs) == 1
        shown = advice.about.outputs if advice is not None and is_advised else [likeliest]
        every_class, contexts = contexts, [for_class(c, shown[0]) for c in contexts]
        own = contexts[0]
        predictions = [c.predict(table)[0] for c, table in zip(contexts, rows, strict=True)]
    else:
        every_class = contexts
    if advice is not None:
        _check_advice(advice, own, rows[0], predictions[0])
    asked = (
        own.data.schema.names if features is None else [own.data.schema.names[j] for j in features]
    )
    profiles = [
        what_if(c, row, _request(chosen, 101)) for c, chosen in shared_features(contexts, asked)
    ]
    leading = profiles[0].oscillations().ranked_features()
    n_neighbors = min(_NEIGHBORS, *(len(context.data) for context in contexts))
    stabilities = [
        local_stability(
            c, row, _request(chosen, 41), n_neighbors=n_neighbors, metric="weighted_gower"
        )
        for c, chosen in shared_features(contexts, leading[:_STABILITY_PANELS])
    ]
    steps = [
        break_down(c, table, order=None, interactions=False, scale="response")
        for c, table in zip(contexts, rows, strict=True)
    ]
    cutoff = own.cutoff if advice is None else None
    what_if_section = Section.of(
        "What would change it?",
        profiles,
        max_features=max(_PROFILES, len(features or ())),
        cutoff=cutoff,
    )
    fidelity = _fidelity(contexts, rows)
    alike = (
        fidelity.results[0]
        if fidelity.results
        else neighbors(own, rows[0], n_neighbors=n_neighbors, metric="weighted_gower")
    )
    sections = [
        fidelity,
        _neighbors(alike, rows[0], leading[:_NEIGHBOR_FEATURES]),
        replace(Section.of("Are similar rows treated alike?", stabilities), answer=""),
        replace(Section.of("What drove it?", steps), answer=steps[0].finding),
        replace(what_if_section, answer=profiles[0].finding),
        *([] if advice is None else [_advice(advice)]),
        *decisions_section(every_class, rows),
    ]
    title = f"The prediction of {own.label} for {rows[0].row_name(0)}"
    return assemble(
        title, _lead(contexts, rows[0], predictions), sections, contexts, holds_rows=True
    )


def _request(features: list[int], resolution: int) -> GridRequest:
    return GridRequest(features, "quantile", resolution, "response")


def _lead(contexts: Sequence[Context], row: Table, predictions: Sequence[np.ndarray]) -> str:
    output = int(predictions[0].argmax())
    mean = number(contexts[0].mean_prediction()[output])
    theirs = [
        f"{c.label} gives {number(p[output])}" for c, p in zip(contexts, predictions, strict=True)
    ][1:]
    statement = About.of(contexts[0]).statement(row, output, predictions[0][output])
    return f"{statement}, against a mean of {mean}{f'; {listing(theirs)}' if theirs else ''}."


def _fidelity(contexts: Sequence[Context], rows: Sequence[Table]) -> Section:
    heading = "Can it be trusted?"
    if contexts[0].outcome is None:
        text = (
            "No true outcomes were given, so the model's errors on rows like this one are unknown."
        )
        return Section(heading, [text], answer=text)
    if contexts[0].model.predicts == "score":
        text = (
            "The model gives a score, which only ranks rows, so it cannot be too high or too low."
        )
        return Section(heading, [text], answer=text)
    pairs = zip(contexts, rows, strict=True)
    return Section.of(
        heading,
        [local_fidelity(c, row) for c, row in pairs if c.outcome and c.model.predicts != "score"],
    )


def _neighbors(result: Any, row: Table, leading: Sequence[str]) -> Section:
    """`result` is a `LocalFidelity` or a `Neighbors`. Their tables end with the features."""
    import narwhals

    table = narwhals.from_native(result.side_by_side(), eager_only=True).drop("model", "rank")
    n_leading = len(table.columns) - len(row.schema)
    shown = [*range(n_leading), *(n_leading + row.schema.position(name) for name in leading)]
    lines = table[: _NEIGHBORS + 1, shown]
    text = (
        f"The row itself comes first, in bold, then its {len(lines) - 1} nearest neighbors, "
        "by their position in the data."
    ) + omitted(len(leading), len(row.schema), "most influential", "features")
    return Section(
        "The rows most like it", [text], sheets=[Sheet(lines.columns, lines.rows(), True)]
    )


def _advice(advice: Advice) -> Section:
    return Section(
        "What can be done?",
        [CAVEAT] if advice.options else [advice.summary, CAVEAT],
        steps=advice.sentences,
        charts=[advice.plot()] if advice.options else [],
        results=[advice],
        answer=f"The goal is {advice.goal}. {advice.finding}",
    )


def _check_advice(advice: Advice, context: Context, row: Table, prediction: np.ndarray) -> None:
    if not isinstance(advice, Advice):
        raise InputError(f"advice is a {type(advice).__name__}. Pass what advise() returns.")
    is_ours = np.isclose(advice.prediction, prediction, rtol=1e-4, atol=1e-6).any()
    if advice.options:
        suggested = read_rows(row.schema, advice.rows, "advice").values[0]
        differs = ~np.isclose(suggested, row.values[0], rtol=0, atol=0, equal_nan=True)
        is_ours &= differs.sum() == len(advice.options[0].steps)
    if not is_ours:
        raise InputError(
            f"advice was made for another row or model. Pass advice from {context.label}."
        )
