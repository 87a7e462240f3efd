"""Kernels that only borrow their arrays."""

from typing import Any

from paribus.compiled import Function, kernel


def borrowing_kernel(function: Function) -> Function:
    """A kernel that makes no array, and so need not count references to those it is given.

    The counts are atomic, and would take half the time of a walk down a deep tree.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return compiled
