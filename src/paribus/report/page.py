"""The parts of a report, and the finished page."""

import html
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from paribus.context import Context
from paribus.files import write_page
from paribus.pages import render
from paribus.report.provenance import provenance
from paribus.result import Result

if TYPE_CHECKING:
    from paribus.plots.figure import Figure

_FIGURE = re.compile(r"[-+]?[\d,.]+(e[-+]\d+)?[%×]?|")


@dataclass(frozen=True)
class Sheet:
    """A table on the page."""

    header: Sequence[str]
    lines: Sequence[Sequence[str]]
    marks_first: bool = False

    @property
    def are_figures(self) -> list[bool]:
        """By column: whether to set it flush right."""
        return [all(map(_FIGURE.fullmatch, cells)) for cells in zip(*self.lines, strict=True)]


@dataclass(frozen=True)
class Factor:
    """One reason for a prediction."""

    text: str  # the column's `reason`, or nothing
    setting: str  # such as "age: 47 years"
    feature: str
    strength: float  # as a share of the strongest on the page


@dataclass(frozen=True)
class Section:
    heading: str
    paragraphs: Sequence[str] = ()
    steps: Sequence[str] = ()
    factors: dict[str, Sequence[Factor]] = field(default_factory=dict)  # by "raises" and "lowers"
    sheets: Sequence[Sheet] = ()
    charts: Sequence["Figure"] = ()
    note: str = ""  # small print
    folded: Sequence["Section"] = ()  # the statistics, for those who want them
    results: Sequence[Result] = ()  # what it was made from, for the record of engines

    @classmethod
    def of(cls, heading: str, results: Sequence[Any], **plot_options: Any) -> "Section":
        """The same result for each model: their summaries, and one chart."""
        chart = results[0].plot(*results[1:], **plot_options)
        return cls(heading, summaries(results), charts=[chart], results=results)

    def parts(self) -> Iterator["Section"]:
        """In the order of the page."""
        yield self
        yield from self.folded


@dataclass(frozen=True)
class Opening:
    """What the reader must learn at once."""

    title: str
    lead: str
    figure: str = ""  # set large, before the lead
    answers: Sequence[tuple[str, str]] = ()  # each under its question, which may name a section
    steps: Sequence[str] = ()  # what to do next

    @property
    def text(self) -> str:
        return " ".join([self.lead, *map(" ".join, self.answers), *self.steps])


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
    opening: Opening, sections: Sequence[Section], contexts: Sequence[Context], *, holds_rows: bool
) -> Report:
    from paribus.plots.figure import script_json, scripts

    specs = {id(c): c.spec() for section in sections for p in section.parts() for c in p.charts}
    titles = {key: spec.pop("title") for key, spec in specs.items()}
    results = {s.heading: [r for part in s.parts() for r in part.results] for s in sections}
    page = render(
        "report.html",
        title=opening.title,
        opening=opening,
        holds_rows=holds_rows,
        sections=sections,
        anchors={section.heading: f"part-{k}" for k, section in enumerate(sections, 1)},
        name=lambda chart: " ".join(titles[id(chart)]["text"]),
        caption=lambda section, chart: _caption(section, titles[id(chart)]),
        provenance=provenance(contexts, results),
        libraries=scripts(),
        specs=script_json([*specs.values()]),
    )
    return Report(opening.text, page)


def summaries(results: Sequence[Result]) -> list[str]:
    """Each result's summary, under its model's name if there are several."""
    return [named(result.summary, result.about.model, len(results)) for result in results]


def named(text: str, model: str, n_models: int) -> str:
    return text if n_models == 1 or model in text else f"{model}: {text}"


def _caption(section: Section, title: dict[str, list[str]]) -> str:
    """A chart's subtitle as page text, which wraps, less what the section has already said."""
    said = " ".join(section.paragraphs)
    sentences = re.split(r"(?<=\.) ", " ".join(title.get("subtitle", [])))
    return " ".join(sentence for sentence in sentences if sentence not in said)
