"""Permutation importance: how far a score falls when a feature's values are shuffled."""

from paribus.methods.importance.compute import permutation_importance
from paribus.methods.importance.result import Importance

__all__ = ["Importance", "permutation_importance"]
