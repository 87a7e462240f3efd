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

_HEIGHT = 110
_COLORS = [GREY, BLUE]  # the original, then the row as it now is


def live_panels(result: WhatIf, cutoff: float | None) -> Answer:
    """`result` has two rows: the original, and the changed one."""
    result = replace(result, outcomes=np.full(result.outcomes.shape, np.nan))
    names = result.oscillations().ranked_features()
    spec = result.plot(max_features=len(names), cutoff=cutoff).spec()
    views = zip(names, _layered(spec["vconcat"]), strict=True)
    return {
        "config": spec["config"] | {"aria": False},  # the page labels a chart, and keys read it out
        "panels": [(name, _Panel(spec["datasets"]).of(view)) for name, view in views],
    }


def _layered(views: list[Spec]) -> Iterator[Spec]:
    for view in views:
        yield from [view] if "layer" in view else _layered(view.get("concat") or view["vconcat"])


class _Panel:
    def __init__(self, datasets: dict[str, Any]) -> None:
        self.datasets = datasets
        self.names: dict[str, str] = {}  # a lasting name for each dataset, whose own is a hash

    def of(self, view: Spec) -> Answer:
        template = self._lasting(view) | {"height": _HEIGHT, "autosize": {"resize": True}}
        del template["title"], template["width"]  # the field has the name, and the page the width
        for layer in template["layer"]:  # the rug keeps to the foot of the panel
            place = layer.get("encoding", {}).get("y", {})
            if isinstance(place.get("value"), int):
                place["value"] += _HEIGHT - view["height"]
        y = template["encoding"]["y"]
        domain, y["scale"]["domain"] = y["scale"]["domain"], {"expr": "y"}
        y["axis"] |= {"title": None, "tickCount": 4}
        datasets = {new: self.datasets[old] for old, new in self.names.items()}
        return {"template": template, "datasets": datasets, "domain": domain}

    def _lasting(self, node: Any) -> Any:
        if isinstance(node, list):
            return [*map(self._lasting, node)]
        if not isinstance(node, dict):
            return node
        if node.get("field") == "series":
            return node | {"scale": node["scale"] | {"range": _COLORS}, "legend": None}
        return {
            key: self.names.setdefault(value, f"part{len(self.names)}")
            if key == "name"
            else self._lasting(value)
            for key, value in node.items()
        }
