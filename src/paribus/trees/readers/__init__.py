"""One reader per library, imported only when a model comes from that library."""

from importlib import import_module
from typing import Any

from paribus.models.adapters import package_of
from paribus.trees.readers.reader import Reader

# A library's package, and the module here whose `reader_for(fitted)` gives its `Reader` class.
_MODULES = {
    "xgboost": "xgboost",
    "lightgbm": "lightgbm",
    "catboost": "catboost",
    "sklearn": "scikit_learn",
}


def find_reader(fitted: Any, n_rounds: int | None = None) -> Reader | None:
    """The reader of a model's trees, or of its first rounds. None if it is no tree model."""
    if (package := package_of(fitted, _MODULES)) is None:
        return None
    reader = import_module(f"{__name__}.{_MODULES[package]}").reader_for(fitted)
    return None if reader is None else reader(fitted, package, n_rounds)
