"""A move gives one feature one new value. A plan is a few moves, each on another feature.

Plans are integer arrays `(plans, slots)` of move numbers, in which 0 is an empty slot.
"""

from collections.abc import Sequence

import numpy as np

from paribus.engines.interface import Change
from paribus.methods.advice.levers import Lever

# Of moves that pass the same rows of the data, the shortest comes first.
_TIE_BREAK = 1e-9


class Moves:
    def __init__(self, levers: Sequence[Lever], candidates: Sequence[np.ndarray]) -> None:
        self.levers = levers
        self.lever = np.array([-1])  # for each move, a position in `levers`
        self.value = np.array([np.nan])
        self.cost = np.zeros(1)
        self.effort = np.zeros(1)  # the cost, with ties broken
        self.tail = np.ones(1)
        self.by_lever = [np.empty(0, dtype=int) for _ in levers]  # move numbers, by rising value
        for k, values in enumerate(candidates):
            self.add(k, values)

    def __len__(self) -> int:
        return len(self.lever)

    def add(self, k: int, values: np.ndarray) -> None:
        lever, known = self.levers[k], self.by_lever[k]
        if len(known):
            values = np.setdiff1d(values, self.value[known])
        costs = lever.costs(values)
        lengths = np.fmin(np.abs(values - lever.current) / lever.span, 1)
        numbers = np.append(known, len(self) + np.arange(len(values)))
        self.lever = np.append(self.lever, np.full(len(values), k))
        self.value = np.append(self.value, values)
        self.cost = np.append(self.cost, costs)
        self.effort = np.append(self.effort, costs + _TIE_BREAK * (1 + lengths))
        self.tail = np.append(self.tail, lever.tails(values))
        self.by_lever[k] = numbers[np.argsort(self.value[numbers], kind="stable")]

    def of_each_lever(self) -> list[Change]:
        """Every move alone, lever by lever."""
        pairs = zip(self.levers, self.by_lever, strict=True)
        return [Change.of(lever.position, self.value[numbers]) for lever, numbers in pairs]

    def change(self, plans: np.ndarray) -> Change:
        """The plans as values for all the levers at once."""
        # Empty slots write to the spare last column.
        current = [*(lever.current for lever in self.levers), np.nan]
        values = np.tile(current, (len(plans), 1))
        values[np.arange(len(plans))[:, None], self.lever[plans]] = self.value[plans]
        return Change(tuple(lever.position for lever in self.levers), values[None, :, :-1])

    def rows(self, row: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """Whole copies of a row, one for each plan."""
        change = self.change(plans)
        rows = np.tile(row, (len(plans), 1))
        rows[:, change.features] = change.values[0]
        return rows

    def is_coherent(self, plans: np.ndarray) -> np.ndarray:
        """Whether each plan moves no feature twice."""
        levers = np.sort(self.lever[plans], axis=1)
        return ((levers[:, 1:] != levers[:, :-1]) | (levers[:, 1:] < 0)).all(axis=1)


def replaced(plans: np.ndarray, slot: int, numbers: np.ndarray) -> np.ndarray:
    """Each of the plans with each of these moves in one slot."""
    copies = np.repeat(plans, len(numbers), axis=0)
    copies[:, slot] = np.tile(numbers, len(plans))
    return copies


def fingerprints(numbers: np.ndarray) -> np.ndarray:
    """One integer per line, the same for lines that hold the same numbers in any order."""
    bits = (numbers + 2).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return ((bits ^ (bits >> np.uint64(29))) * bits).sum(axis=1)
