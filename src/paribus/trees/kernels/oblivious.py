"""Oblivious trees, kept up to date as some columns of a block of rows change step by step.

Only the tables, splits and trees that a step can reach are worked out again. Every inner loop runs
over the rows, so the compiler gives it SIMD instructions.
"""

import numpy as np
from numpy import uint64 as index  # unsigned, so that Numba adds no code for negative positions

from paribus._runtime.compiling import kernel, part
from paribus.trees.oblivious import EMPTY, HASH_FACTOR, NO_TEST, Arrays

_FACTOR = np.uint64(HASH_FACTOR)
_SLOT_SHIFT = np.uint64(36)  # the high bits of a product are the well-mixed ones
_DIFFERS, _LEAST, _MOST = 0, 1, 2


@kernel
def count_below(borders: np.ndarray, values: np.ndarray, missing: int) -> np.ndarray:
    """The bin of each value, by binary searches that run side by side and without branches."""
    bins, size = np.zeros(len(values), np.int32), len(borders)
    values = values.astype(np.float32)  # as CatBoost holds them
    while size:
        half = max(1, size >> 1)
        for i in range(len(values)):
            bins[i] += half * (borders[index(bins[i] + half - 1)] < values[i])
        size -= half
    for i in range(len(values)):
        bins[i] = bins[i] if values[i] == values[i] else missing
    return bins


@kernel
def fill_table(keys: np.ndarray, bits: np.ndarray, found: np.ndarray, words: np.ndarray) -> None:
    for i in range(len(found)):
        slot = _slot(keys, found[i])
        if found[i] != EMPTY:
            keys[slot], bits[slot] = found[i], words[i]


@kernel
def advance(
    model: Arrays,
    words: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
    columns: np.ndarray,
    steps: np.ndarray,
    is_first: bool,
) -> np.ndarray:
    """The sums after each step. `words`, `leaves` and `sums` are the rows' state, and move on."""
    n_rows, n_tables = words.shape[1], len(model.first_slot) - 1
    out = np.empty((len(steps), len(sums), n_rows))
    new, hashes = np.empty(n_rows, np.int32), np.empty(n_rows, np.uint64)
    reached, is_stale = np.empty_like(leaves), np.zeros(len(leaves), np.bool_)
    moves = np.zeros((len(words), 3), np.int32)
    for step in range(len(steps)):
        moves[:] = 0
        for k in range(len(columns)):
            given = steps[step, k]
            if len(given) == 1:
                new[:] = given[0]
            _assign(
                model,
                columns[k],
                new if len(given) == 1 else given,
                words,
                moves,
                leaves,
                reached,
                is_stale,
            )
        for table in range(n_tables):
            elements = model.elements[model.first_element[table] : model.first_element[table + 1]]
            is_reached = is_first
            for element in elements:
                is_reached |= _can_move(element, moves)
            if is_reached:
                slots = slice(model.first_slot[table], model.first_slot[table + 1])
                _look_up(elements, model.keys[slots], model.bits[slots], words, hashes, new)
                _assign(
                    model,
                    len(words) - n_tables + table,
                    new,
                    words,
                    moves,
                    leaves,
                    reached,
                    is_stale,
                )
        for tree in range(len(leaves)):
            if is_stale[tree]:
                is_stale[tree] = False
                old, now = leaves[tree], reached[tree]
                for s in range(len(sums)):
                    values, total = model.values[s, model.first_leaf[tree] :], sums[s]
                    for r in range(n_rows):
                        total[r] += values[now[r]] - values[old[r]]
                for r in range(n_rows):
                    old[r] = now[r]
        for s in range(len(sums)):
            for r in range(n_rows):
                out[step, s, r] = sums[s, r]
    return out


@kernel
def pick(
    sums: np.ndarray, picks: np.ndarray, base: np.ndarray, out: np.ndarray, start: int
) -> None:
    """Copy each point's step of `sums` to `out`, `(rows, points, sums)`, from `start` on."""
    for s in range(len(base)):
        for r in range(len(out)):
            own, line = picks[:, min(r, picks.shape[1] - 1)], out[r, start:, s]
            for point in range(len(own)):
                line[point] = base[s] + sums[index(own[point]), s, r]


@part
def _assign(
    model: Arrays,
    word: int,
    new: np.ndarray,
    words: np.ndarray,
    moves: np.ndarray,
    leaves: np.ndarray,
    reached: np.ndarray,
    is_stale: np.ndarray,
) -> None:
    """Set a word, note how far it moved, and turn the splits that it may have crossed."""
    own, differs, least, most = words[word], np.int32(0), new[0], new[0]
    for r in range(len(new)):
        differs = np.int32(differs | (own[r] ^ new[r]))
        least, most = min(least, min(own[r], new[r])), max(most, max(own[r], new[r]))
        own[r] = new[r]
    moves[word, _DIFFERS] = differs
    moves[word, _LEAST], moves[word, _MOST] = (
        (least, most) if model.is_binned[word] else (np.int32(NO_TEST), np.int32(1))
    )
    for split in model.splits[model.first_split[word] : model.first_split[word + 1]]:
        if _can_move(split, moves):
            tree, mask, above = split["owner"], split["mask"], split["above"]
            bit, now = np.uint16(1 << split["level"]), reached[tree]
            if not is_stale[tree]:
                is_stale[tree], old = True, leaves[tree]
                for r in range(len(new)):
                    now[r] = old[r]
            for r in range(len(new)):
                now[r] = now[r] | bit if np.int32(own[r] & mask) > above else now[r] & ~bit


@part
def _can_move(test: np.void, moves: np.ndarray) -> bool:
    word = index(test["word"])
    is_crossed = (moves[word, _LEAST] <= test["above"]) & (test["above"] < moves[word, _MOST])
    return is_crossed & (moves[word, _DIFFERS] & test["mask"] != 0)


@part
def _look_up(
    elements: np.ndarray,
    keys: np.ndarray,
    bits: np.ndarray,
    words: np.ndarray,
    hashes: np.ndarray,
    out: np.ndarray,
) -> None:
    for r in range(len(out)):
        hashes[r] = 0
    for element in elements:
        own, mask, above = words[element["word"]], element["mask"], element["above"]
        for r in range(len(out)):
            value = np.int64(own[r] if above == NO_TEST else np.int32(own[r] & mask) > above)
            hashes[r] = _FACTOR * (hashes[r] + _FACTOR * np.uint64(value))
    for r in range(len(out)):
        out[r] = bits[_slot(keys, hashes[r])]


@part
def _slot(keys: np.ndarray, key: np.uint64) -> np.uint64:
    """Where the key is, or else a free slot."""
    last = index(len(keys) - 1)
    slot = (key >> _SLOT_SHIFT) & last
    while min(keys[slot] ^ key, ~keys[slot]) != 0:
        slot = (slot + index(1)) & last
    return slot
