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


def borrowing_kernel(function: Function) -> Function:
    """A kernel that makes no array, and so need not count references to those it is given.

    The counts are atomic, and would take half the time of a walk down a deep tree.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


def part(function: Function) -> Function:
    """Compile into each kernel that calls it. It cannot make arrays, or be called from Python.

    In return Numba counts no references to its arguments, which would take most of the time.
    """
    options: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", forceinline=True, **options))
