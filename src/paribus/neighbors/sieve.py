"""Rough distances to a whole leaf of rows at once, in 16-bit vector instructions.

Numba widens small integers and keeps no vector in a register across a loop, so this one step is
written in LLVM's own terms. They are portable, and run on any processor.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LEAF_ROWS = 64

intrinsic: Any = extending.intrinsic  # its own annotation keeps the argument that callers omit

_CODES = ir.VectorType(ir.IntType(16), LEAF_ROWS)
_ZEROS = _CODES(None)


@intrinsic
def rows_within(
    _: Any, leaf: Any, query: Any, mismatches: Any, n_numbers: Any, limit: Any, skips: Any
) -> Any:
    """A bit for each row of `leaf[axis, row]` whose rough distance to `query` is at most `limit`.

    Each of the first `n_numbers` axes adds the gap between two codes, and each later one adds
    `mismatches[axis]` if they differ. The sum stops at 65,535. Unless `skips` is None, a negative
    code is missing and adds nothing.
    """

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        rows, wanted, costs = (
            context.make_array(signature.args[i])(context, builder, given[i]) for i in range(3)
        )
        add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_CODES, [_CODES] * 2), f"llvm.uadd.sat.v{LEAF_ROWS}i16"
        )
        vectors = builder.bitcast(rows.data, _CODES.as_pointer())
        total = cgutils.alloca_once_value(builder, _ZEROS)

        def at(array: Any, axis: Any) -> Any:
            return _repeated(builder, builder.load(builder.gep(array.data, [axis])))

        def gap(ours: Any, theirs: Any, axis: Any) -> Any:
            signed = builder.sub(ours, theirs)
            is_negative = builder.icmp_signed("<", signed, _ZEROS)
            return builder.select(is_negative, builder.sub(_ZEROS, signed), signed)

        def mismatch(ours: Any, theirs: Any, axis: Any) -> Any:
            return builder.select(builder.icmp_signed("!=", ours, theirs), at(costs, axis), _ZEROS)

        for term, start, stop in ((gap, None, given[3]), (mismatch, given[3], wanted.nitems)):
            with cgutils.for_range(builder, stop, start) as loop:
                ours = builder.load(builder.gep(vectors, [loop.index]), align=2)
                theirs = at(wanted, loop.index)
                part = term(ours, theirs, loop.index)
                if skips != types.none:
                    is_missing = builder.icmp_signed("<", builder.or_(ours, theirs), _ZEROS)
                    part = builder.select(is_missing, _ZEROS, part)
                builder.store(builder.call(add, [builder.load(total), part]), total)
        most = _repeated(builder, builder.trunc(given[4], _CODES.element))
        is_within = builder.icmp_unsigned("<=", builder.load(total), most)
        return builder.bitcast(is_within, ir.IntType(LEAF_ROWS))

    return types.int64(leaf, query, mismatches, types.intp, types.int64, skips), build


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.cttz(given[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@intrinsic
def add_in_any_order(_: Any, total: Any, term: Any) -> Any:
    """`total + term`, which lets the compiler split a sum over the lanes of a vector."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.fadd(*given, flags=["reassoc"])

    return types.float64(types.float64, types.float64), build


def _repeated(builder: Any, code: Any) -> Any:
    first = builder.insert_element(_ZEROS, code, ir.IntType(32)(0))
    return builder.shuffle_vector(first, _ZEROS, ir.VectorType(ir.IntType(32), LEAF_ROWS)(None))
