"""Which plans are worth asking the model about next. Nothing here calls it."""

from itertools import combinations

import numpy as np

from paribus.methods.advice.moves import Moves, fingerprints, replaced

_STAGES = 6  # of progress towards the goal, each of which keeps its own best plans
_BASES_PER_STAGE = 8
_FURTHEST = 3  # plans kept whatever they cost, for a goal that is barely within reach
# Effects do not quite add, so a move is tried at these multiples of what seems to be needed.
_TO_FINISH = np.array([0.6, 0.85, 1.0, 1.15, 1.5, np.inf])
_TO_ADVANCE = np.array([0.2, 0.4])
_SHIFTS = np.array([1, 2, 4, 7, 11, 16, 24])
_COARSE = 12


def bases(moves: Moves, plans: np.ndarray, progress: np.ndarray) -> np.ndarray:
    """Which unfinished plans to build on: the best value for their cost, and unlike each other."""
    stage = np.clip(np.ceil(progress * _STAGES), 0, _STAGES).astype(np.uint64)
    order = np.argsort(moves.effort[plans].sum(axis=1) / np.maximum(progress, 1e-9), kind="stable")
    kinds = fingerprints(moves.lever[plans]) + stage
    best = order[np.sort(np.unique(kinds[order], return_index=True)[1])]
    staged = [best[stage[best] == s][:_BASES_PER_STAGE] for s in range(_STAGES + 1)]
    return np.concatenate([np.argsort(-progress, kind="stable")[:_FURTHEST], *staged])


def completions(
    moves: Moves, gains: np.ndarray, gaps: np.ndarray, is_last: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For plans with these gaps left: `(plan, move)` pairs, by what each move gained alone."""
    wanted = np.outer(gaps, _TO_FINISH if is_last else np.append(_TO_ADVANCE, _TO_FINISH))
    chosen = []
    for numbers in moves.by_lever:
        numbers = numbers[np.lexsort((gains[numbers], moves.effort[numbers]))]
        if len(numbers) <= wanted.shape[1]:
            chosen.append(np.tile(numbers, (len(gaps), 1)))
        else:
            best = np.maximum.accumulate(gains[numbers])
            chosen.append(numbers[np.searchsorted(best, np.minimum(wanted, best[-1]))])
    table = np.hstack(chosen)
    return np.repeat(np.arange(len(gaps)), table.shape[1]), table.ravel()


def variations(moves: Moves, plan: np.ndarray) -> np.ndarray:
    """The plan with one move resized or undone, two traded off, or one slot given to any other."""
    slots = np.flatnonzero(plan).tolist()
    lines = {slot: moves.by_lever[moves.lever[plan[slot]]] for slot in slots}
    varied = [replaced(plan[None], slot, np.append(0, line)) for slot, line in lines.items()]
    for first, second in combinations(slots, 2):
        shifted = replaced(plan[None], first, _around(lines[first], plan[first]))
        varied.append(replaced(shifted, second, _around(lines[second], plan[second])))
    others = np.concatenate([_coarse(line) for line in moves.by_lever])
    return np.concatenate(varied + [replaced(plan[None], s, others) for s in range(len(plan))])


def guesses(moves: Moves, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Random plans, for models on which no move shows its worth alone. Many go to an extreme."""
    sizes = np.array([len(line) for line in moves.by_lever])
    levers = rng.integers(len(sizes), size=shape)
    rungs = (rng.uniform(-0.3, 1.3, shape) * sizes[levers]).clip(0, sizes[levers] - 1)
    return np.concatenate(moves.by_lever)[(np.cumsum(sizes) - sizes)[levers] + rungs.astype(int)]


def zoom(moves: Moves, plan: np.ndarray) -> None:
    """Add finer moves on both sides of each of the plan's own."""
    for number in plan[plan > 0]:
        k, value = moves.lever[number], moves.value[number]
        lever = moves.levers[k]
        if lever.is_continuous:
            low, high = lever.limits.within(lever.distribution)
            known = moves.value[moves.by_lever[k]]
            below, above = known[known < value], known[known > value]
            moves.add(k, lever.between(below.max(initial=low), above.min(initial=high)))


def _around(line: np.ndarray, number: int) -> np.ndarray:
    rungs = np.argmax(line == number) + np.append(-_SHIFTS, _SHIFTS)
    return line[rungs[(rungs >= 0) & (rungs < len(line))]]


def _coarse(line: np.ndarray) -> np.ndarray:
    return (
        line
        if len(line) <= _COARSE
        else line[np.arange(_COARSE) * (len(line) - 1) // (_COARSE - 1)]
    )
