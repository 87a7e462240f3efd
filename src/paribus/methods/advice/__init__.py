"""Advice: the cheapest few sets of changes that bring a prediction to a goal."""

from paribus.methods.advice.method import advise
from paribus.methods.advice.result import Advice

__all__ = ["Advice", "advise"]
