"""Can I trust this prediction, and what would change it? Diagnostics for any tabular model."""

from paribus import datasets
from paribus.errors import InputError
from paribus.explainer import Explainer
from paribus.neighbors.metrics import Gower, Minkowski

__all__ = ["Explainer", "Gower", "InputError", "Minkowski", "datasets"]
