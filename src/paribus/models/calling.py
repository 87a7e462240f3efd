"""How a whole model is asked for predictions, and what it says of them."""

from typing import Any

from paribus.models.adapters import adapter_of
from paribus.models.adapters.base import Calling


def calling_of(fitted: Any) -> Calling | None:
    """None if there is no known way to call this object."""
    return adapter_of(fitted).calling()
