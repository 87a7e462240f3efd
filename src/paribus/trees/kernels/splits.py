"""Which way values go at a split."""

import numpy as np

from paribus.trees.kernels.lanes import first_bit, lanes_above, lanes_missing
from paribus.trees.kernels.parts import part
from paribus.trees.packs import WIDTH


@part
def goes_right(node: np.void, value: float, sets: np.ndarray) -> bool:
    right = (value > node["threshold"]) | ((value != value) & node["missing_right"])
    if node["is_set"] and value == value:
        is_inside = (value >= 0) & (value < 32 * sets.shape[1])
        category = int(value) if is_inside else 0
        word = sets[int(node["threshold"]), category >> 5]
        right = is_inside & ((word >> (category & 31)) & 1 != 0)
    return right


@part
def lanes_right(
    node: np.void,
    floats: np.ndarray,
    at: int,
    n_lanes: int,
    wanted: int,
    has_missing: bool,
    sets: np.ndarray,
) -> int:
    """Which of the `wanted` lanes of `floats[at:at + n_lanes]` go right, as a mask."""
    right = 0
    if node["is_set"]:
        left_to_do = wanted
        while left_to_do:
            lane = first_bit(left_to_do)
            right |= np.int64(goes_right(node, floats[at + lane], sets)) << lane
            left_to_do &= left_to_do - 1
    else:
        for lane in range(0, n_lanes, WIDTH):
            right |= lanes_above(floats, at + lane, node["threshold"]) << lane
        if has_missing:
            missing = 0
            for lane in range(0, n_lanes, WIDTH):
                missing |= lanes_missing(floats, at + lane) << lane
            right |= missing & -np.int64(node["missing_right"])
    return right & wanted
