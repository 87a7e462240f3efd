"""Can I trust this prediction, and what would change it? Diagnostics for any tabular model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from paribus import datasets as datasets

if TYPE_CHECKING:
    from paribus.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """pandas and SciPy load on first use, so that `paribus --help` answers at once."""
    if name.startswith("_") and name != "__all__":
        raise AttributeError(f"module 'paribus' has no attribute {name!r}")
    return getattr(import_module("paribus.api"), name)


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "datasets"]
