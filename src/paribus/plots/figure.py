"""The Altair chart that every `.plot()` returns. It needs no network, saved or in a notebook.

Charts are described as plain Vega-Lite dictionaries, since building Altair's objects one by one
validates each and takes seconds for forty panels. The tests validate every kind of chart.
"""

import io
import json
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import altair as alt

from paribus.errors import InputError
from paribus.files import write_file
from paribus.plots.pictures import picture
from paribus.plots.theme import CONFIG, Spec

_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>paribus chart</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<script>{scripts}</script></head><body><div id="chart"></div>
<script>paribusChart(document.getElementById("chart"), {spec});</script></body></html>
"""


class Figure(alt.VConcatChart):
    """An Altair chart whose `save` writes PNG, SVG, PDF, JSON or a self-contained HTML page."""

    def __init__(self, vconcat: Any = (), **properties: Any) -> None:
        super().__init__(**properties)
        self.vconcat = list(vconcat)  # Altair's own constructor refuses dictionaries

    def to_dict(self, validate: bool = True, **options: Any) -> Spec:
        """The theme joins only here, since Altair will not combine charts that carry one."""
        bare = self.copy(deep=False)
        bare.datasets = alt.Undefined  # Altair would walk through every cell
        spec = super(Figure, bare).to_dict(validate, **options)
        if self.datasets is not alt.Undefined:
            spec["datasets"] = spec.get("datasets", {}) | self.datasets
        context = options.get("context") or {}
        if not context.get("top_level", True):
            context["datasets"].update(spec.pop("datasets", {}))
            return spec
        own = spec.get("config", {})
        themed = {
            key: part | own.get(key, {}) for key, part in CONFIG.items() if isinstance(part, dict)
        }
        return spec | {"config": CONFIG | own | themed}

    def spec(self) -> Spec:
        """The Vega-Lite specification, without the slow validation of `to_dict`."""
        return self.to_dict(validate=False)

    def interactive(self, *_: Any) -> "Figure":
        """The chart as it is: it follows the pointer already, and its axes are fixed."""
        return self

    def __and__(self, other: Any) -> "Figure":
        return Figure([self, other])

    def __or__(self, other: Any) -> "Figure":  # type: ignore[override]
        return Figure([{"hconcat": [self, other]}])

    def save(  # type: ignore[override]
        self,
        fp: Any,
        format: str | None = None,
        scale_factor: float = 2.0,
        ppi: float = 72,
        inline: bool = True,
    ) -> None:
        """Write to a path or an open file, in the format that its name ends in.

        `inline` is Altair's switch for an offline page, and a page is offline either way.
        """
        name = getattr(fp, "name", "") if hasattr(fp, "write") else fp
        content = self._rendered(format or Path(str(name)).suffix[1:], scale_factor, ppi)
        if not hasattr(fp, "write"):
            write_file(fp, content)
        else:
            is_encoded = isinstance(content, str) and not isinstance(fp, io.TextIOBase)
            fp.write(str(content).encode() if is_encoded else content)

    def to_html(self) -> str:  # type: ignore[override]
        return _PAGE.format(scripts=scripts(), spec=script_json(self.spec()))

    def _repr_mimebundle_(self, *args: Any, **kwds: Any) -> Any:
        # Notebooks that can draw Vega-Lite do so with their own copy; the rest show the picture.
        spec = self.spec()
        forms: dict[str, Any] = {"application/vnd.vegalite.v6+json": spec, "text/plain": repr(self)}
        with suppress(InputError):
            forms["image/png"] = picture(spec, "png")
        return forms

    def __repr__(self) -> str:
        title = self.spec().get("title", "")
        text = title["text"] if isinstance(title, dict) else title
        words = text if isinstance(text, str) else " ".join(text)
        return f"<Chart: {words}. Write it to a file with .save('chart.png').>"

    def _rendered(self, ending: str, scale: float, ppi: float) -> str | bytes:
        match ending.lower():
            case "png":
                return picture(self.spec(), "png", scale=scale, ppi=ppi)
            case "svg" | "pdf":
                return picture(self.spec(), ending.lower())
            case "html":
                return self.to_html()
            case "json":
                return json.dumps(self.spec())
        raise InputError(
            f"A chart cannot be saved as {ending!r}. End the path in .png, .svg, .pdf or .html."
        )


@cache
def scripts() -> str:
    """Vega under its licences, and `paribusChart(element, spec)`, to go inside a page."""
    names = ("vega/LICENSES.txt", "vega/bundle.js", "charts.js")
    licences, vega, own = (files(__package__).joinpath(n).read_text("utf-8") for n in names)
    return f"/*\n{licences}*/\n{vega}\n{own}"


def script_json(value: Any) -> str:
    """JSON that cannot close the `<script>` element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
