"""Three ways to average what-if profiles over `data`."""

from paribus.methods.dependence.compute import (
    accumulated_dependence,
    local_dependence,
    partial_dependence,
)
from paribus.methods.dependence.result import Dependence

__all__ = ["Dependence", "accumulated_dependence", "local_dependence", "partial_dependence"]
