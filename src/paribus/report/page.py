"""The parts of a report, and the finished page."""

import html
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.files import write_page
from paribus.pages import render
from paribus.report.provenance import provenance
from paribus.result import Result
from paribus.text import number

if TYPE_CHECKING:
    from paribus.plots.figure import Figure


@dataclass(frozen=True)
class Sheet:
    """A table on the page."""

    header: Sequence[str]
    lines: Sequence[Sequence[Any]]
    marks_first: bool = False


@dataclass(frozen=True)
class Section:
    heading: str
    paragraphs: Sequence[str] = ()
    steps: Sequence[str] = ()
    charts: Sequence["Figure"] = ()
    sheets: Sequence[Sheet] = ()
    results: Sequence[Result] = ()  # what it was made from, for the record of engines
    answer: str = ""  # what it adds to the plain words at the top

    @classmethod
    def of(cls, heading: str, results: Sequence[Any], **plot_options: Any) -> "Section":
        """The same result for each model: their summaries, and one chart."""
        chart = results[0].plot(*results[1:], **plot_options)
        paragraphs = summaries(results)
        return cls(heading, paragraphs, charts=[chart], results=results, answer=results[0].summary)


@dataclass(frozen=True, repr=False)
class Report:
    """One self-contained HTML page.

    Attributes
    ----------
    summary
        The plain words that the page opens with.
    html
        The whole page.
    """

    summary: str
    html: str = field(compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. If that fails, an earlier file at `path` stays whole."""
        write_page(path, self.html)

    def __repr__(self) -> str:
        return f"{self.summary}\n\nWrite the page with .save('report.html')."

    def _repr_html_(self) -> str:
        size = "width: 100%; height: 80vh; border: 0"
        page = html.escape(self.html)
        return f'<iframe sandbox="allow-scripts" style="{size}" srcdoc="{page}"></iframe>'


def assemble(
    title: str,
    lead: str,
    sections: Sequence[Section],
    contexts: Sequence[Context],
    holds_rows: bool,
) -> Report:
    from paribus.plots.figure import script_json, scripts

    specs = {id(chart): chart.spec() for section in sections for chart in section.charts}
    titles = {key: spec.pop("title") for key, spec in specs.items()}
    results = {s.heading: s.results for s in sections if s.results}
    page = render(
        "report.html",
        title=title,
        lead=lead,
        holds_rows=holds_rows,
        text=_cell,
        sections=sections,
        caption=lambda section, chart: _caption(section, titles[id(chart)]),
        provenance=provenance(contexts, results),
        libraries=scripts(),
        specs=script_json([*specs.values()]),
    )
    return Report(" ".join([lead, *(s.answer for s in sections if s.answer)]), page)


def summaries(results: Sequence[Result]) -> list[str]:
    """Each result's summary, under its model's name if there are several."""
    return [
        result.summary
        if len(results) == 1 or result.about.model in result.summary
        else f"{result.about.model}: {result.summary}"
        for result in results
    ]


def _caption(section: Section, title: dict[str, list[str]]) -> str:
    """A chart's subtitle as page text, which wraps, less what the section has already said."""
    said = " ".join(section.paragraphs)
    sentences = re.split(r"(?<=\.) ", " ".join(title.get("subtitle", [])))
    return " ".join(sentence for sentence in sentences if sentence not in said)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return number(float(value), 4) if isinstance(value, float | np.floating) else str(value)
