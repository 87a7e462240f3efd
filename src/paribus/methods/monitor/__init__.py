"""New rows against `data`, before their outcomes are known."""

from paribus.methods.monitor.compute import monitor
from paribus.methods.monitor.result import Monitoring

__all__ = ["Monitoring", "monitor"]
