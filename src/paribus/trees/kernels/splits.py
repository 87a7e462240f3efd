"""Which way values go at a split."""

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus._runtime.compiling import part
from paribus._runtime.simd import first_bit
from paribus.trees.kernels.simd import lanes_above, lanes_missing
from paribus.trees.packets import WIDTH


@part
def goes_right(node: np.void, value: float, sets: np.ndarray | None) -> bool:
    right = (value > node["threshold"]) | ((value != value) & node["missing_right"])
    if sets is None:  # known when compiling, so the rest then costs nothing
        return right
    if node["is_set"] and value == value:
        is_inside = (value >= 0) & (value < 32 * sets.shape[1])
        category = int(value) if is_inside else 0
        word = sets[index(node["threshold"]), index(category >> 5)]
        right = is_inside & ((word >> (category & 31)) & 1 != 0)
    return right


@part
def lanes_right(
    node: np.void,
    floats: np.ndarray,
    at: int,
    lanes: int,
    has_missing: bool,
    sets: np.ndarray | None,
) -> int:
    """Which of some `lanes`, of the floats from `at` on, go right."""
    right, rest = 0, lanes
    if sets is not None and node["is_set"]:
        while rest:
            lane = first_bit(rest)
            right |= int(goes_right(node, floats[index(at + lane)], sets)) << lane
            rest &= rest - 1
        return right
    while rest:
        lane = first_bit(rest)
        found = lanes_above(floats, at + lane, node["threshold"])
        if has_missing:
            found |= lanes_missing(floats, at + lane) * node["missing_right"]
        right |= found << lane
        rest &= -(1 << WIDTH) << lane
    return right & lanes
