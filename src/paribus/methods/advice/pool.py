"""Every plan tried so far, and which of them lead."""

import numpy as np

from paribus.engines.interface import Change
from paribus.methods.advice.goal import Goal
from paribus.methods.advice.models import Models
from paribus.methods.advice.moves import Moves, fingerprints

BATCH_PLANS = 2000
_NOISE = 1e-9  # an engine adds leaves in another order than the model, which has the last word


class Pool:
    """A plan is referred to by its position. Plan 0 changes nothing, and plan `m` is move `m`."""

    def __init__(
        self, models: Models, goal: Goal, moves: Moves, n_slots: int, alone: np.ndarray
    ) -> None:
        """`alone` has the predictions for the row as it is, and then for each move."""
        self.models, self.goal, self.moves = models, goal, moves
        self.plans = np.zeros((len(moves), n_slots), dtype=int)
        self.plans[:, 0] = np.arange(len(moves))
        self.keys = fingerprints(self.plans)
        self.efforts = moves.effort
        self.gaps = goal.gap(alone)
        self.noise = _NOISE * np.abs(alone).max()

    @property
    def is_short(self) -> np.ndarray:
        return self.gaps > self.noise

    def add(self, plans: np.ndarray) -> bool:
        """Score the first batch of these plans that are new. False if none is."""
        plans = plans[self.moves.is_coherent(plans)]
        keys = fingerprints(plans)
        firsts = np.unique(np.append(self.keys, keys), return_index=True)[1] - len(self.keys)
        new = np.sort(firsts[firsts >= 0])[:BATCH_PLANS]
        if not len(new):
            return False
        [predictions] = self.models.vary([self.moves.change(plans[new])])
        self._append(plans[new], self.goal.gap(predictions))
        return True

    def add_reaching(self, k: int, values: np.ndarray) -> None:
        """Add the values of lever `k` that reach the goal alone: the first of each cost."""
        lever, moves = self.moves.levers[k], self.moves
        if not len(values):
            return
        gaps = self.goal.gap(self.models.vary([Change.of(lever.position, values)])[0])
        kept = np.flatnonzero(gaps <= self.noise)
        kept = kept[np.unique(lever.costs(values[kept]), return_index=True)[1]]
        kept = kept[~np.isin(values[kept], moves.value[moves.by_lever[k]])]
        kept = kept[np.argsort(values[kept])]  # as `moves` numbers them
        plans = np.zeros((len(kept), self.plans.shape[1]), dtype=int)
        plans[:, 0] = len(moves) + np.arange(len(kept))
        moves.add(k, values[kept])
        self._append(plans, gaps[kept])

    def _append(self, plans: np.ndarray, gaps: np.ndarray) -> None:
        self.plans = np.concatenate([self.plans, plans])
        self.keys = np.append(self.keys, fingerprints(plans))
        self.efforts = np.append(self.efforts, self.moves.effort[plans].sum(axis=1))
        self.gaps = np.append(self.gaps, gaps)

    def cheapest_first(self, positions: np.ndarray) -> np.ndarray:
        return positions[np.argsort(self.efforts[positions], kind="stable")]

    def misses(self) -> np.ndarray:
        """The plans that fall short, nearest first. The row as it is may be the nearest."""
        missing = np.append(0, np.flatnonzero(self.is_short[1:]) + 1)
        gaps = np.round(self.gaps[missing] / (self.noise or 1))
        return missing[np.lexsort((self.efforts[missing], gaps))]

    def different(self, positions: np.ndarray, count: int) -> list[int]:
        """The first plan, then each first that does without the largest moves of those before.

        Failing that, one whose features neither include nor are among those of an earlier one.
        """
        plans = self.plans[positions]
        levers, sizes = self.moves.lever[plans], (plans > 0).sum(axis=1)
        is_apart, is_unlike = np.ones((2, len(plans)), dtype=bool)
        picked: list[int] = []
        while len(picked) < count and (is_apart.any() or is_unlike.any()):
            best = np.argmax(is_apart if is_apart.any() else is_unlike)
            picked.append(int(positions[best]))
            largest = levers[best, self.moves.effort[plans[best]].argmax()]
            shared = (levers[:, :, None] == levers[best, plans[best] > 0]).sum(axis=(1, 2))
            is_apart &= (levers != largest).all(axis=1)
            is_unlike &= shared < np.minimum(sizes, sizes[best])
        return picked
