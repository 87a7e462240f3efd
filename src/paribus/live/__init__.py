"""The explorer: a local web page on the real model, made of the reports' results and charts."""

from paribus.live.server import Explorer, explore

__all__ = ["Explorer", "explore"]
