"""One reader per library, imported only when a model comes from that library."""

from importlib import import_module
from typing import Any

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
    packages = {cls.__module__.partition(".")[0] for cls in type(fitted).__mro__}
    for package, module in _MODULES.items():
        if package in packages:
            reader = import_module(f"{__name__}.{module}").reader_for(fitted)
            return None if reader is None else reader(fitted, package, n_rounds)
    return None
