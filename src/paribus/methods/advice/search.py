"""A bounded search for the cheapest plans.

Every move is tried alone. The best unfinished plans then grow by one move at a time, and the
cheapest that reach the goal are trimmed and checked. Each step is one batch for the model.
"""

import numpy as np

from paribus.methods.advice import proposals
from paribus.methods.advice.checks import check
from paribus.methods.advice.moves import fingerprints
from paribus.methods.advice.pool import BATCH_PLANS, Pool

# Few rows lie between two extreme values, so the cheapest plans tend to end far from the data.
# Each time that one does, the search keeps out of more of every feature's tails.
_TAILS = (0, 0.002, 0.01, 0.03, 0.07, 0.15)
MOST_ROUNDS = len(_TAILS)
_MOST_TRIMS = 3
_NEAR_MISSES = 4
_PATIENCE = 2  # rounds that leave most of the gap, after which the goal is out of reach
_MOST_OF_THE_GAP = 0.9


def most_plans(n_slots: int) -> int:
    """How many plans a search can try after the single moves: growing, exploring and trimming."""
    return MOST_ROUNDS * (n_slots - 1 + 2 + _MOST_TRIMS) * BATCH_PLANS


class Search:
    def __init__(self, pool: Pool, n_options: int, start: np.ndarray) -> None:
        self.pool, self.moves, self.n_options = pool, pool.moves, n_options
        self.start = start  # the predictions for the row as it is
        self.accepted: dict[int, np.ndarray] = {}  # with the real models' predictions
        self.rejected = [0]
        self.has_fragile_plans = False
        self._n_first_moves = len(pool.moves)
        self._n_retreats = 0
        self._sharpened = np.zeros(len(pool.moves.levers))  # up to which cost, for each lever

    def run(self, rng: np.random.Generator) -> list[int]:
        """The best plans that passed the checks, cheapest first."""
        pool = self.pool
        if not pool.is_short[0]:
            [self.start] = pool.models.ask_directly(pool.models.row.values)
        if pool.goal.is_met(self.start) or not self.moves.levers:
            return []
        stalled = 0
        for round_ in range(MOST_ROUNDS):
            for size in range(1, pool.plans.shape[1]):
                self._grow(size)
            if not self._leaders():
                stalled += not self._explore(rng)
            leaders = self._sharpen(self._trim())
            self._check(leaders, 4**round_)
            is_done = all(leader in self.accepted for leader in leaders)
            if is_done and (leaders or stalled >= _PATIENCE):
                break
        accepted = pool.cheapest_first(np.array(list(self.accepted), dtype=int))
        return sorted(pool.different(accepted, self.n_options), key=pool.efforts.__getitem__)

    def nearest_miss(self) -> np.ndarray:
        """Without the finer moves added on the way, which creep up on another row's value."""
        plans = self.pool.plans[self.pool.misses()]
        return plans[np.argmax((plans < self._n_first_moves).all(axis=1))]

    def _reaching(self) -> np.ndarray:
        """The plans that seem to reach the goal, cheapest first."""
        is_open = ~self.pool.is_short
        is_open[self.rejected] = False
        return self.pool.cheapest_first(np.flatnonzero(is_open))

    def _is_central(self) -> np.ndarray:
        """For each move, whether it keeps out of the tails."""
        return self.moves.tail >= _TAILS[self._n_retreats]

    def _leaders(self) -> list[int]:
        reaching = self._reaching()
        if self._n_retreats:
            is_central = self._is_central()[self.pool.plans[reaching]].all(axis=1)
            reaching = reaching[is_central | np.isin(reaching, list(self.accepted))]
        return self.pool.different(reaching, self.n_options)

    def _grow(self, size: int) -> None:
        """Add a move to the best plans that have `size` moves and fall short."""
        pool, moves, leaders = self.pool, self.moves, self._leaders()
        gains, whole = self._gains(), max(pool.gaps[0], pool.noise)
        is_base = pool.is_short & ((pool.plans > 0).sum(axis=1) == size)
        short = np.flatnonzero(is_base & (gains[pool.plans] > -np.inf).all(axis=1))
        short = short[proposals.bases(moves, pool.plans[short], 1 - pool.gaps[short] / whole)]
        is_last = size + 1 == pool.plans.shape[1]
        base, move = proposals.completions(moves, gains, pool.gaps[short], is_last)
        plans = np.sort(pool.plans[short], axis=1)[base]
        plans[:, 0] = move

        efforts = moves.effort[plans].sum(axis=1)
        ceiling = pool.efforts[leaders].max() if len(leaders) == self.n_options else np.inf
        kept = np.flatnonzero((efforts < ceiling) & (gains[move] > -np.inf))
        hoped = np.clip(1 - (pool.gaps[short][base] - gains[move])[kept] / whole, 1e-9, 1)
        furthest = np.argsort(-hoped, kind="stable")[: BATCH_PLANS // 20]
        best_value = np.argsort(efforts[kept] / hoped**2, kind="stable")
        pool.add(plans[kept[np.append(furthest, best_value)]])

    def _gains(self) -> np.ndarray:
        """How much of the gap each move closes alone; minus infinity if none should build on it."""
        pool, first = self.pool, slice(self._n_first_moves)
        gains = np.full(len(self.moves), -np.inf)
        gains[first] = np.where(pool.is_short[first], pool.gaps[0] - pool.gaps[first], -np.inf)
        gains[pool.plans[self.rejected]] = gains[~self._is_central()] = -np.inf
        gains[0] = 0
        return gains

    def _explore(self, rng: np.random.Generator) -> bool:
        """Look around the nearest misses, and at random. False if the goal comes no nearer."""
        pool, nearest = self.pool, self.pool.misses()[:_NEAR_MISSES]
        proposals.zoom(self.moves, pool.plans[nearest[0]])
        pool.add(np.concatenate([proposals.variations(self.moves, p) for p in pool.plans[nearest]]))
        pool.add(proposals.guesses(self.moves, (BATCH_PLANS, pool.plans.shape[1]), rng))
        return pool.gaps[pool.misses()[0]] < _MOST_OF_THE_GAP * pool.gaps[nearest[0]]

    def _trim(self) -> list[int]:
        """The leaders, once no variation on them is cheaper."""
        pool, leaders, trimmed = self.pool, self._leaders(), list(self.accepted)
        for _ in range(_MOST_TRIMS):
            cheaper = [pool.plans[:0]]
            for leader in (leader for leader in leaders if leader not in trimmed):
                plans = proposals.variations(self.moves, pool.plans[leader])
                is_cheaper = self.moves.effort[plans].sum(axis=1) < pool.efforts[leader]
                cheaper.append(plans[is_cheaper & self._is_central()[plans].all(axis=1)])
            trimmed += leaders
            if not pool.add(np.concatenate(cheaper)):
                break
            leaders = self._leaders()
        return leaders

    def _sharpen(self, leaders: list[int]) -> list[int]:
        """Trees can jump between any two candidates, so a lone move meets every round rival."""
        pool, moves = self.pool, self.moves
        for plan in pool.plans[leaders] if pool.models.has_trees else ():
            k, cost = moves.lever[plan.max()], moves.cost[plan.max()]
            is_alone = np.count_nonzero(plan) == 1
            if is_alone and moves.levers[k].has_gaps and cost > self._sharpened[k]:
                self._sharpened[k] = cost
                pool.add_reaching(k, moves.levers[k].round_values_under(cost))
                return self._sharpen(self._leaders())
        return leaders

    def _check(self, leaders: list[int], n_spares: int) -> None:
        """Check the leaders, and some plans that would take their place."""
        pool, waiting = self.pool, self._reaching()
        if all(one in self.accepted for one in leaders or waiting[:1]):
            return
        kinds = fingerprints(self.moves.lever[pool.plans[waiting]])
        alike = [waiting[kinds == kinds[waiting == one]][: n_spares + 1] for one in leaders]
        wanted = leaders + np.concatenate([*alike, waiting[: n_spares + 1]]).tolist()
        asked = np.array([one for one in dict.fromkeys(wanted) if one not in self.accepted])
        checked = check(pool.models, pool.goal, self.moves, pool.plans[asked])

        passed = checked.is_valid & ~checked.is_on_spike & ~checked.is_remote
        self.accepted |= dict(zip(asked[passed].tolist(), checked.predictions[passed], strict=True))
        self.rejected += asked[~passed].tolist()
        self.has_fragile_plans |= bool((checked.is_valid & ~passed).any())
        self._n_retreats += any(one in leaders for one in asked[checked.is_remote].tolist())
        self.start = checked.start
