"""Moved to `paribus.evaluation.regions.rules`."""

from paribus.evaluation.regions.rules import Levels, Range, Rule

__all__ = ["Levels", "Range", "Rule"]
