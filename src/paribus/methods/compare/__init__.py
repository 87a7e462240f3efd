"""Two models on the same rows: which is better, by how much, for whom and where."""

from paribus.methods.compare.compute import compare
from paribus.methods.compare.result import Comparison

__all__ = ["Comparison", "compare"]
