"""CatBoost's oblivious trees over target statistics (Prokhorenkova et al. 2018).

Such a statistic may draw on several features, so it is no column of an `Ensemble`. Here a row is a
set of whole-number *words*: first one for each of the model's columns, which is a number's bin or
a category's hash; then one for each *table*, which looks up a combination of earlier words, and
gives a bit for each split on that combination's statistics. Every test is `word & mask > above`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paribus._runtime.broadcast import Broadcast
from paribus.trees.ensemble import Link
from paribus.trees.inputs import Inputs

WHOLE = -1  # a mask
NO_TEST = -1  # for `above`: a table takes the word itself
EMPTY = np.uint64(2**64 - 1)  # CatBoost's own mark for a free slot
HASH_FACTOR = 0x4906BA494954CB65

TEST = np.dtype([(name, np.int32) for name in ("word", "mask", "above", "owner", "level")])


class Arrays(NamedTuple):
    """What the kernel takes. The `owner` of a split is its tree, and of an element its table."""

    splits: np.ndarray  # TEST records, sorted by word
    first_split: np.ndarray  # (words + 1,)
    elements: np.ndarray  # TEST records, table by table, in the order in which they are hashed
    first_element: np.ndarray  # (tables + 1,)
    keys: np.ndarray  # open addressing, with a power of two of slots for each table
    bits: np.ndarray  # the word in each slot; in a free one, that for an unseen combination
    first_slot: np.ndarray  # (tables + 1,)
    values: np.ndarray  # (sums, leaves)
    first_leaf: np.ndarray  # (trees + 1,)
    is_binned: np.ndarray  # (words,)


@dataclass(frozen=True, eq=False)
class ObliviousTrees(Broadcast):
    arrays: Arrays
    base: np.ndarray  # (sums,)
    link: Link
    inputs: Inputs
    borders: dict[int, np.ndarray]  # for each column of numbers
    missing_above: frozenset[int]  # columns in which NaN is above every border, and not below

    @cached_property
    def is_used(self) -> np.ndarray:
        """Whether any split or table reads each column."""
        read = np.concatenate([self.arrays.splits["word"], self.arrays.elements["word"]])
        return np.isin(np.arange(self.inputs.n_columns), read)
