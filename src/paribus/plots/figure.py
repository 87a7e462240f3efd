"""The Altair chart that every `.plot()` returns. It needs no network, saved or in a notebook.

Charts are described as plain Vega-Lite dictionaries, since building Altair's objects one by one
validates each and takes seconds for forty panels. The tests validate every kind of chart.
"""

import hashlib
import json
import textwrap
from pathlib import Path
from typing import Any

import altair as alt
import pandas as pd
import vl_convert

from paribus.errors import InputError
from paribus.files import write_file
from paribus.plots.theme import CONFIG, Spec

_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>paribus chart</title>
<script>{scripts}</script></head><body><div id="chart"></div>
<script>vegaEmbed("#chart", {spec}, {{actions: false, renderer: "svg"}});</script></body></html>
"""


class Figure(alt.VConcatChart):
    """An Altair chart whose `save` writes PNG, SVG, PDF, JSON or a self-contained HTML page."""

    def __init__(self, vconcat: Any = (), **properties: Any) -> None:
        super().__init__(**properties)
        self.vconcat = list(vconcat)  # Altair's own constructor refuses dictionaries

    def spec(self) -> Spec:
        """The Vega-Lite specification, without the slow validation of `to_dict`."""
        return self.to_dict(validate=False)

    def save(  # type: ignore[override]
        self, fp: Any, format: str | None = None, scale_factor: float = 2.0, ppi: float = 72
    ) -> None:
        """Write to a path or an open file, in the format that the path's ending names."""
        is_path = not hasattr(fp, "write")
        content = self._rendered(
            format or Path(fp if is_path else "").suffix[1:], scale_factor, ppi
        )
        if is_path:
            write_file(fp, content)
        else:
            fp.write(content)

    def to_html(self) -> str:  # type: ignore[override]
        return _PAGE.format(scripts=scripts(), spec=script_json(self.spec()))

    def _repr_mimebundle_(self, *args: Any, **kwds: Any) -> Any:
        # Notebooks that can draw Vega-Lite do so with their own copy; the rest show the picture.
        spec = self.spec()
        return {
            "application/vnd.vegalite.v6+json": spec,
            "image/png": vl_convert.vegalite_to_png(spec),
            "text/plain": repr(self),
        }

    def __repr__(self) -> str:
        title = self.spec().get("title", "")
        words = " ".join(title["text"]) if isinstance(title, dict) else title
        return f"<Chart: {words}. Write it to a file with .save('chart.png').>"

    def _rendered(self, ending: str, scale: float, ppi: float) -> str | bytes:
        match ending.lower():
            case "png":
                return vl_convert.vegalite_to_png(self.spec(), scale=scale, ppi=ppi)
            case "svg":
                return vl_convert.vegalite_to_svg(self.spec())
            case "pdf":
                return vl_convert.vegalite_to_pdf(self.spec())
            case "html":
                return self.to_html()
            case "json":
                return json.dumps(self.spec())
        raise InputError(
            f"A chart cannot be saved as {ending!r}. End the path in .png, .svg, .pdf or .html."
        )


def figure(parts: list[Spec], title: str, subtitle: str = "", width: int = 600) -> Figure:
    """Stack Vega-Lite views under a title, which is wrapped to about `width` pixels.

    Wherever a view has `"data": frame`, the frame is stored once and referred to by name. Keep its
    column names fixed, and users' text in its cells.
    """
    datasets: dict[str, Any] = {}
    chart = Figure(_hoisted(parts, datasets, {}), datasets=datasets, config=CONFIG)
    chart.title = {"text": textwrap.wrap(title, width // 8)}
    if subtitle:
        chart.title["subtitle"] = textwrap.wrap(subtitle, int(width / 5.7), break_on_hyphens=False)
    return chart


def scripts() -> str:
    """Vega, Vega-Lite and Vega-Embed, to go inside a page."""
    return vl_convert.javascript_bundle()  # type: ignore[call-arg]


def script_json(value: Any) -> str:
    """JSON that cannot close the `<script>` element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _hoisted(node: Any, datasets: dict[str, Any], names: dict[int, str]) -> Any:
    if isinstance(node, pd.DataFrame):
        if id(node) not in names:
            records = node.to_json(orient="records", double_precision=12)
            names[id(node)] = f"data-{hashlib.sha256(records.encode()).hexdigest()[:12]}"
            datasets[names[id(node)]] = json.loads(records)
        return {"name": names[id(node)]}
    if isinstance(node, dict):
        return {key: _hoisted(value, datasets, names) for key, value in node.items()}
    if isinstance(node, list):
        return [_hoisted(value, datasets, names) for value in node]
    return node
