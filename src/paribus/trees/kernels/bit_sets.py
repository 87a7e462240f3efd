"""Sets of rows or of points, one in each line of an int64 matrix, 64 members to a word.

A walk keeps a stack of them, and works on its `top` line.
"""

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus._runtime.compiling import part
from paribus._runtime.simd import first_bit
from paribus.trees.kernels.lanes import count_bits
from paribus.trees.kernels.splits import lanes_right
from paribus.trees.packs import Packs


@part
def n_words(n_members: int) -> int:
    return (n_members + 63) >> 6


@part
def full_word(n_members: int, word: int) -> int:
    """One word of the set that has all the members."""
    n_here = n_members - 64 * word
    return -1 if n_here >= 64 else (1 << n_here) - 1


@part
def copy_up(stack: np.ndarray, top: int) -> None:
    for word in range(stack.shape[1]):
        stack[index(top + 1), word] = stack[index(top), word]


@part
def split_rows(rows: np.ndarray, top: int, right: np.ndarray) -> tuple[int, int]:
    """Whether some go left, and some `right`. If both, those that go right move to `top + 1`."""
    low = high = 0
    for word in range(len(right)):
        low |= rows[index(top), word] & ~right[word]
        high |= rows[index(top), word] & right[word]
    if low and high:
        for word in range(len(right)):
            rows[index(top + 1), word] = rows[index(top), word] & right[word]
        for word in range(len(right)):
            rows[index(top), word] &= ~right[word]
    return int(low != 0), int(high != 0)


@part
def split_points(
    points: np.ndarray,
    top: int,
    node: np.void,
    packs: Packs,
    entry: np.void,
    sets: np.ndarray | None,
) -> tuple[int, int]:
    """As `split_rows`, by the entry's cells."""
    low = high = 0
    n_points = entry["n_lanes"]
    for word in range(n_words(n_points)):
        at, lanes = entry["first_cell"] + 64 * word, full_word(n_points, word)
        right = lanes_right(node, packs.cells, at, lanes, packs.has_missing, sets)
        points[top + 1, word] = points[top, word] & right
        low |= points[top, word] & ~right
        high |= points[top, word] & right
    if low and high:
        for word in range(n_words(n_points)):
            points[top, word] ^= points[top + 1, word]
    return int(low != 0), int(high != 0)


@part
def weight_of(rows: np.ndarray, weights: np.ndarray) -> float:
    """No `weights` means that each row weighs 1."""
    count, total = 0, 0.0
    if len(weights):
        for word in range(len(rows)):
            rest = rows[word]
            while rest:
                total += weights[index(64 * word + first_bit(rest))]
                rest &= rest - 1
    else:
        for word in range(len(rows)):
            count += count_bits(rows[word])
    return total + count
