"""What kernels written in LLVM's own terms share. Importing this loads Numba."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

_CACHE_LINE = 64

# Callers leave out the first argument, which a type checker cannot know.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


@intrinsic
def first_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest bit that is on."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.cttz(given[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


def repeated(builder: Any, value: Any, width: int) -> Any:
    """A vector with one value in all its lanes."""
    empty = ir.VectorType(value.type, width)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that starts on a cache line, so that no vector lies across two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:n_bytes].view(dtype).reshape(shape)
