"""Guide lines and headings that several charts draw alike."""

from paribus.plots.theme import GREY, Spec
from paribus.text import shortened


def guide(meaning: str, **places: float) -> Spec:
    """A dashed line at `x` or `y`, or from there to `x2` and `y2`, whose tooltip is its meaning."""
    encoding: Spec = {channel: {"datum": place} for channel, place in places.items()}
    return {
        "data": {"values": [{}]},
        "mark": {"type": "rule", "color": GREY, "strokeDash": [4, 3]},
        "encoding": encoding | {"tooltip": {"value": meaning}},
    }


def headed(views: Spec, heading: str) -> Spec:
    """Some views under one heading, if there is one."""
    title = {"text": shortened(heading, 110), "fontSize": 13, "offset": 6}
    return views | {"title": title} if heading else views
