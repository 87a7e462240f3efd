"""How the parts that kernels are built from are compiled."""

from typing import Any, cast

import numba

from paribus.compiled import Function


def part(function: Function) -> Function:
    """Compile into each kernel that calls it. It cannot make arrays, or be called from Python.

    In return Numba counts no references to its arguments, which would take most of the time.
    """
    options: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", forceinline=True, **options))
