"""Scores, bias and decision rates by group, with each group's gap from a reference."""

from paribus.methods.segments.compute import segments
from paribus.methods.segments.result import Segmented

__all__ = ["Segmented", "segments"]
