"""Weak spots: short rules for the regions where the model is biased, or unusually noisy.

A search always finds something. So one part of the rows proposes rules, and only the rest tests
and measures them, with a correction for how many were proposed.
"""

from paribus.methods.weak_spots.compute import weak_spots
from paribus.methods.weak_spots.result import WeakSpots

__all__ = ["WeakSpots", "weak_spots"]
