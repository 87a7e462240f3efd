"""SIMD instructions that the compiler would not find by itself, for use inside kernels.

A *mask* is an int64 with one bit for each of up to 64 consecutive floats, its *lanes*. The
instructions are LLVM's portable ones, and run on any processor. None checks its bounds: an array
must go on for a whole vector from the position given.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from paribus._runtime.simd import intrinsic, repeated
from paribus.trees.packets import WIDTH

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)


@intrinsic
def lanes_above(_: Any, floats: Any, at: Any, threshold: Any) -> Any:
    """The mask of `floats[at:at + WIDTH] > threshold`."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes = builder.load(_address(context, builder, signature, given), align=8)
        return _mask(builder, builder.fcmp_ordered(">", lanes, repeated(builder, given[2], WIDTH)))

    return types.int64(floats, types.int64, types.float64), build


@intrinsic
def lanes_missing(_: Any, floats: Any, at: Any) -> Any:
    """The mask of `isnan(floats[at:at + WIDTH])`."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes = builder.load(_address(context, builder, signature, given), align=8)
        return _mask(builder, builder.fcmp_unordered("uno", lanes, lanes))

    return types.int64(floats, types.int64), build


@intrinsic
def add_to_lanes(_: Any, floats: Any, at: Any, mask: Any, amount: Any) -> Any:
    """Add to those of `floats[at:at + WIDTH]` whose bit is on."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        address = _address(context, builder, signature, given)
        lanes = builder.load(address, align=8)
        flags = builder.bitcast(builder.trunc(given[2], ir.IntType(WIDTH)), _FLAGS)
        added = builder.fadd(lanes, repeated(builder, given[3], WIDTH))
        builder.store(builder.select(flags, added, lanes), address, align=8)
        return context.get_dummy_value()

    return types.void(floats, types.int64, types.int64, types.float64), build


@intrinsic
def after_first_lanes(_: Any, mask: Any) -> Any:
    """The mask without its first `WIDTH` lanes. Unlike `>>`, this ends at 0 for any mask."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.lshr(given[0], given[0].type(WIDTH))

    return types.int64(types.int64), build


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.ctpop(given[0])

    return types.int64(types.int64), build


def _address(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, given[0]).data
    return builder.bitcast(builder.gep(start, [given[1]]), _FLOATS.as_pointer())


def _mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64))


CHUNK = 8
WORD = 64
_WORDS = ir.VectorType(ir.IntType(64), CHUNK)
_SHIFTS = (1, 2, 4)


@intrinsic
def add_scaled(_: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """`target[at] += factor * source[start]`, for contiguous float64 arrays `(n, CHUNK)`."""
    vector = ir.VectorType(ir.DoubleType(), CHUNK)

    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        place, other = (
            builder.gep(
                _start(context, builder, signature.args[i], given[i], vector), [given[i + 1]]
            )
            for i in (0, 2)
        )
        product = builder.fmul(repeated(builder, given[4], CHUNK), builder.load(other, align=8))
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


@intrinsic
def gathered_right(
    _: Any, floats: Any, words: Any, at: Any, shift: Any, threshold: Any, missing_right: Any
) -> Any:
    """Which of `CHUNK` floats go right. Each is at the 32 bits from `shift` of a word from `at`."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        first = _start(context, builder, signature.args[0], given[0], ir.DoubleType())
        word = _start(context, builder, signature.args[1], given[1], _WORDS.element)
        lanes = ir.VectorType(ir.DoubleType(), CHUNK)(ir.Undefined)
        for lane in map(_WORDS.element, range(CHUNK)):
            whole = builder.load(builder.gep(word, [builder.add(given[2], lane)]))
            place = builder.and_(builder.lshr(whole, given[3]), whole.type(0xFFFFFFFF))
            lanes = builder.insert_element(lanes, builder.load(builder.gep(first, [place])), lane)
        above = builder.fcmp_ordered(">", lanes, repeated(builder, given[4], CHUNK))
        missing = builder.fcmp_unordered("uno", lanes, lanes)
        right = builder.or_(above, builder.and_(missing, repeated(builder, given[5], CHUNK)))
        return builder.zext(builder.bitcast(right, ir.IntType(CHUNK)), _WORDS.element)

    return types.int64(floats, words, types.int64, types.int64, types.float64, types.boolean), build


@intrinsic
def keep_disjoint(
    _: Any, lines: Any, at: Any, to: Any, lanes: Any, bit: Any, second: Any, third: Any
) -> Any:
    """Copy some `lanes` of `lines[:3, at : at + CHUNK]` to the front of the chunk at `to`.

    The second and third lines gain `bit` in the lanes of their masks, and a lane is kept only if
    they then have no bit in common. Returns how many are.
    """

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, given[0])
        length, byte = builder.extract_value(array.shape, 1), ir.IntType(CHUNK)

        def chunk(line: int, position: Any) -> Any:
            offset = builder.add(builder.mul(length, length.type(line)), position)
            return builder.bitcast(builder.gep(array.data, [offset]), _WORDS.as_pointer())

        vectors = [builder.load(chunk(line, given[1]), align=8) for line in range(3)]
        for line, mask in enumerate(given[5:], start=1):
            flags = builder.bitcast(builder.trunc(mask, byte), ir.VectorType(ir.IntType(1), CHUNK))
            marked = builder.or_(vectors[line], repeated(builder, given[4], CHUNK))
            vectors[line] = builder.select(flags, marked, vectors[line])
        is_kept = builder.icmp_unsigned("==", builder.and_(*vectors[1:]), _WORDS(None))
        kept = builder.and_(builder.zext(builder.bitcast(is_kept, byte), length.type), given[3])
        for line, vector in enumerate(_compressed(context, builder, vectors, kept)):
            builder.store(vector, chunk(line, given[2]), align=8)
        return builder.ctpop(kept)

    return types.int64(lines, *[types.int64] * 6), build


def _compressed(context: Any, builder: Any, vectors: list[Any], mask: Any) -> list[Any]:
    """The lanes of `mask` moved to the front, by shifts that need no branch on any processor."""
    kind = types.uint8[:, ::1]
    table = context.make_constant_array(builder, kind, _arrivals())
    first = _start(context, builder, kind, table, ir.IntType(CHUNK))
    for stage, shift in enumerate(_SHIFTS):
        place = builder.gep(first, [builder.add(mask, mask.type(stage << CHUNK))])
        flags = builder.bitcast(builder.load(place), ir.VectorType(ir.IntType(1), CHUNK))
        order = ir.VectorType(ir.IntType(32), CHUNK)([(k + shift) % CHUNK for k in range(CHUNK)])
        vectors = [builder.select(flags, builder.shuffle_vector(v, v, order), v) for v in vectors]
    return vectors


def _arrivals() -> np.ndarray:
    """`[stage, mask]`: the lanes that a kept one moves into, as it closes the gaps bit by bit."""
    is_kept = np.arange(2**CHUNK)[:, None] >> np.arange(CHUNK) & 1
    gaps = np.cumsum(1 - is_kept, axis=1) * is_kept
    moves = [(gaps & s > 0) << np.arange(CHUNK) - gaps % (2 * s) for s in _SHIFTS]
    return np.sum(moves, axis=2).astype(np.uint8)


def _start(context: Any, builder: Any, kind: Any, array: Any, element: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, element.as_pointer())
