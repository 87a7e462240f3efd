"""The what-if chart, cut into a panel for each field.

Compiling a chart takes the browser longer than a change may. So a panel is a template, which
seldom changes and is compiled once, and the data and axis ranges that go into it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from paribus.live.subject import Answer
from paribus.methods.what_if import WhatIf
from paribus.plots.theme import BLUE, GREY, Spec

_COLORS = [GREY, BLUE]  # the original, then the row as it now is


def live_panels(result: WhatIf, cutoff: float | None) -> Answer:
    """`result` has two rows: the original, and the changed one."""
    result = replace(result, outcomes=np.full(result.outcomes.shape, np.nan))
    names = result.oscillations().ranked_features()
    spec = result.plot(max_features=len(names), cutoff=cutoff).spec()
    views = zip(names, _layered(spec["vconcat"]), strict=True)
    return {
        "config": spec["config"],
        "panels": [(name, _Panel(spec["datasets"]).of(view)) for name, view in views],
    }


def _layered(views: list[Spec]) -> Iterator[Spec]:
    for view in views:
        yield from [view] if "layer" in view else _layered(view.get("concat") or view["vconcat"])


class _Panel:
    def __init__(self, datasets: dict[str, Any]) -> None:
        self.datasets = datasets
        self.names: dict[str, str] = {}  # which hold a hash of the data, for lasting ones

    def of(self, view: Spec) -> Answer:
        template = self._lasting(
            {key: view[key] for key in view.keys() - {"title", "width", "height"}}
        )
        for layer in template["layer"]:  # the rug keeps to the foot of a panel of any height
            place = layer.get("encoding", {}).get("y", {})
            if place.get("value", 0) > view["height"] / 2:
                place["value"] = {"expr": f"height - {view['height'] - place['value']}"}
        y = template["encoding"]["y"]
        domain, y["scale"]["domain"], y["axis"]["title"] = y["scale"]["domain"], {"expr": "y"}, None
        data = {new: self.datasets[old] for old, new in self.names.items() if old in self.datasets}
        return {"template": dict(sorted(template.items())), "data": data, "domain": domain}

    def _lasting(self, node: Any) -> Any:
        if isinstance(node, list):
            return [*map(self._lasting, node)]
        if not isinstance(node, dict):
            return node
        if node.get("field") == "series":
            return node | {"scale": node["scale"] | {"range": _COLORS}, "legend": None}
        return {
            key: self.names.setdefault(value, f"part{len(self.names)}")
            if key in ("name", "param")
            else self._lasting(value)
            for key, value in node.items()
        }
