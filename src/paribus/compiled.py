"""How every kernel is compiled. Importing this loads Numba, so only kernel modules do."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call: serial, without the GIL, and cached on disk where that is possible."""
    try:
        compiled = numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # Numba found no folder that it can write to
        compiled = numba.njit(function, nogil=True, error_model="numpy")
    return cast(Function, compiled)
