"""Single machine instructions that Numba does not find by itself."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8

# Row `b` has the bits of the byte `b`, lowest first.
BYTE_BITS = ((np.arange(256)[:, None] >> np.arange(LANES)) & 1).astype(float)


@intrinsic
def add_scaled(_: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """`target[at] += factor * source[start]`, for contiguous float64 arrays `(n, LANES)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), LANES)

        def row(position: int) -> Any:
            array = context.make_array(signature.args[position])
            data = array(context, builder, arguments[position]).data
            rows = builder.bitcast(data, vector.as_pointer())
            return builder.gep(rows, [arguments[position + 1]], source_etype=vector)

        factors = cgutils.get_null_value(vector)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
        place = row(0)
        product = builder.fmul(factors, builder.load(row(2), align=8, typ=vector))
        total = builder.fadd(builder.load(place, align=8, typ=vector), product)
        builder.store(total, place, align=8)

    return types.void(target, types.intp, source, types.intp, types.float64), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit of a word that is not zero."""
    return types.int64(word), lambda _, builder, __, a: builder.cttz(a[0], cgutils.true_bit)
