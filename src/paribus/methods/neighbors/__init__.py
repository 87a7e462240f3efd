"""The rows of `data` most like a given row, and how far a row lies from the data."""

from paribus.methods.neighbors.method import neighbors
from paribus.methods.neighbors.reach import remoteness
from paribus.methods.neighbors.result import Neighbors
from paribus.methods.neighbors.searches import nearest

__all__ = ["Neighbors", "nearest", "neighbors", "remoteness"]
