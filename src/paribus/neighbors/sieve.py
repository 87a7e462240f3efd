"""Rough distances to a whole leaf of rows at once, in 16-bit vector instructions.

Numba widens small integers and keeps no vector in a register across a loop, so this one step is
written in LLVM's own terms. They are portable, and run on any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paribus._runtime.simd import intrinsic, repeated

LEAF_ROWS = 64
SQUARE_SHIFT = 16  # the low bits of a squared gap that are dropped

_CODES = ir.VectorType(ir.IntType(16), LEAF_ROWS)
_WIDE = ir.VectorType(ir.IntType(32), LEAF_ROWS)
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
        sieve = _Sieve(context, builder, signature, given)
        costs = context.make_array(signature.args[2])(context, builder, given[2])

        def mismatch(ours: Any, theirs: Any, axis: Any) -> Any:
            differs = builder.icmp_signed("!=", ours, theirs)
            return builder.select(differs, sieve.at(costs, axis), _ZEROS)

        sieve.gather(sieve.gap, "uadd.sat", stop=given[3], skips=skips != types.none)
        sieve.gather(mismatch, "uadd.sat", start=given[3], skips=skips != types.none)
        return sieve.within(given[4])

    return types.int64(leaf, query, mismatches, types.intp, types.int64, skips), build


@intrinsic
def rows_within_squares(_: Any, leaf: Any, query: Any, limit: Any) -> Any:
    """As `rows_within`, for the sum of the squared gaps of numbers that are all known."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        sieve = _Sieve(context, builder, signature, given)

        def square(ours: Any, theirs: Any, axis: Any) -> Any:
            gap = builder.sext(builder.sub(ours, theirs), _WIDE)
            return builder.trunc(builder.lshr(builder.mul(gap, gap), _WIDE(SQUARE_SHIFT)), _CODES)

        sieve.gather(square, "uadd.sat")
        return sieve.within(given[2])

    return types.int64(leaf, query, types.int64), build


@intrinsic
def rows_within_widest(_: Any, leaf: Any, query: Any, limit: Any) -> Any:
    """As `rows_within_squares`, for the widest gap."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        sieve = _Sieve(context, builder, signature, given)
        sieve.gather(sieve.gap, "umax")
        return sieve.within(given[2])

    return types.int64(leaf, query, types.int64), build


@intrinsic
def add_in_any_order(_: Any, total: Any, term: Any) -> Any:
    """`total + term`, which lets the compiler split a sum over the lanes of a vector."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.fadd(*given, flags=["reassoc"])

    return types.float64(types.float64, types.float64), build


class _Sieve:
    """Writes the instructions for one leaf and query, which are the first two arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, given: Any) -> None:
        leaf, self.query = (
            context.make_array(signature.args[i])(context, builder, given[i]) for i in range(2)
        )
        self.builder, self.vectors = builder, builder.bitcast(leaf.data, _CODES.as_pointer())
        self.total = cgutils.alloca_once_value(builder, _ZEROS)

    def at(self, array: Any, axis: Any) -> Any:
        builder = self.builder
        return repeated(builder, builder.load(builder.gep(array.data, [axis])), LEAF_ROWS)

    def gap(self, ours: Any, theirs: Any, axis: Any) -> Any:
        builder, signed = self.builder, self.builder.sub(ours, theirs)
        is_negative = builder.icmp_signed("<", signed, _ZEROS)
        return builder.select(is_negative, builder.sub(_ZEROS, signed), signed)

    def gather(
        self, term: Any, joining: str, start: Any = None, stop: Any = None, skips: bool = False
    ) -> None:
        """Join each axis's `term` to the total."""
        builder, kind = self.builder, ir.FunctionType(_CODES, [_CODES] * 2)
        join = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.{joining}.v{LEAF_ROWS}i16"
        )
        with cgutils.for_range(builder, self.query.nitems if stop is None else stop, start) as loop:
            ours = builder.load(builder.gep(self.vectors, [loop.index]), align=2)
            theirs = self.at(self.query, loop.index)
            part = term(ours, theirs, loop.index)
            if skips:
                is_missing = builder.icmp_signed("<", builder.or_(ours, theirs), _ZEROS)
                part = builder.select(is_missing, _ZEROS, part)
            builder.store(builder.call(join, [builder.load(self.total), part]), self.total)

    def within(self, limit: Any) -> Any:
        builder = self.builder
        most = repeated(builder, builder.trunc(limit, _CODES.element), LEAF_ROWS)
        is_within = builder.icmp_unsigned("<=", builder.load(self.total), most)
        return builder.bitcast(is_within, ir.IntType(LEAF_ROWS))
