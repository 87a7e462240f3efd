"""Vector instructions that the compiler would not find by itself. None checks its bounds."""

from typing import Any

from llvmlite import ir
from numba import types

from paribus._runtime.simd import intrinsic, repeated

LANES = 8
WORD = 64


@intrinsic
def add_scaled(_: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """`target[at] += factor * source[start]`, for contiguous float64 arrays `(n, LANES)`."""
    vector = ir.VectorType(ir.DoubleType(), LANES)

    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        place, other = (
            builder.gep(
                _start(context, builder, signature.args[i], given[i], vector), [given[i + 1]]
            )
            for i in (0, 2)
        )
        product = builder.fmul(repeated(builder, given[4], LANES), builder.load(other, align=8))
        builder.store(builder.fadd(builder.load(place, align=8), product), place, align=8)

    return types.void(target, types.int64, source, types.int64, types.float64), build


@intrinsic
def disjoint(_: Any, words: Any, at: Any, word: Any) -> Any:
    """A bit for each of `words.flat[at : at + WORD]` that has no bit in common with `word`."""
    vector = ir.VectorType(ir.IntType(64), WORD)

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        first = _start(context, builder, signature.args[0], given[0], vector.element)
        place = builder.bitcast(builder.gep(first, [given[1]]), vector.as_pointer())
        common = builder.and_(builder.load(place, align=8), repeated(builder, given[2], WORD))
        return builder.bitcast(builder.icmp_unsigned("==", common, vector(None)), vector.element)

    return types.int64(words, types.int64, types.int64), build


def _start(context: Any, builder: Any, kind: Any, array: Any, element: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, element.as_pointer())
