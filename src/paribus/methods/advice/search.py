"""A bounded search for the cheapest plans.

Every move is tried alone. The best unfinished plans then grow by one move at a time, and the
cheapest that reach the goal are trimmed and checked. Each step is one batch for the model.
"""

import numpy as np

from paribus.methods.advice import proposals
from paribus.methods.advice.checks import check
from paribus.methods.advice.goal import Goal
from paribus.methods.advice.moves import Moves, fingerprints
from paribus.methods.advice.panel import Panel

BATCH_PLANS = 2000
MOST_ROUNDS = 6
_MOST_TRIMS = 3
_NEAR_MISSES = 4
_PATIENCE = 2  # rounds without a nearer miss, after which the goal is out of reach
_NOISE = 1e-9  # an engine adds leaves in another order than the model, which has the last word


class Search:
    """Holds every plan tried so far, and refers to one by its position."""

    def __init__(
        self, panel: Panel, goal: Goal, moves: Moves, n_slots: int, alone: np.ndarray
    ) -> None:
        """`alone` has the predictions for the row as it is, and then for each move."""
        self.panel, self.goal, self.moves = panel, goal, moves
        self.plans = np.zeros((len(moves), n_slots), dtype=int)
        self.plans[:, 0] = np.arange(len(moves))
        self.keys = fingerprints(self.plans)
        self.efforts = moves.effort
        self.gaps = goal.gap(alone)
        self.noise = _NOISE * np.abs(alone).max()
        self.gains = np.where(self.gaps > self.noise, self.gaps[0] - self.gaps, -np.inf)
        self.rejected = [0]
        self.accepted: dict[int, np.ndarray] = {}  # with the real models' predictions
        self.has_fragile_plans = False
        self.start = alone[0]

    def run(self, n_options: int, rng: np.random.Generator) -> list[int]:
        """The best plans that passed the checks, cheapest first."""
        if self.gaps[0] <= self.noise:
            [self.start] = self.panel.ask_models(self.panel.row.values)
        if self.goal.is_met(self.start) or not self.moves.levers:
            return []
        stalled = 0
        for round_ in range(MOST_ROUNDS):
            self._grow(n_options)
            if not len(self._reaching()):
                gap = self.gaps[self.misses()[0]]
                self._explore(rng)
                stalled += self.gaps[self.misses()[0]] >= gap
            leaders = self._trim(n_options)
            self._check(leaders, 4**round_)
            is_done = all(leader in self.accepted for leader in leaders)
            if is_done and (leaders or stalled >= _PATIENCE):
                break
        accepted = np.array(list(self.accepted), dtype=int)
        chosen = self._pick(accepted[np.argsort(self.efforts[accepted], kind="stable")], n_options)
        return sorted(chosen, key=lambda plan: self.efforts[plan])

    def misses(self) -> np.ndarray:
        """The plans that fall short, nearest first. The row as it is may be the nearest."""
        missing = np.append(0, np.flatnonzero(self.gaps[1:] > self.noise) + 1)
        gaps = np.round(self.gaps[missing] / (self.noise or 1))
        return missing[np.lexsort((self.efforts[missing], gaps))]

    def _reaching(self) -> np.ndarray:
        """The plans that seem to reach the goal, cheapest first."""
        is_open = self.gaps <= self.noise
        is_open[self.rejected] = False
        reaching = np.flatnonzero(is_open)
        return reaching[np.argsort(self.efforts[reaching], kind="stable")]

    def _pick(self, positions: np.ndarray, n_options: int) -> list[int]:
        """The first plan, then each first that does without the largest moves of those before.

        Failing that, one whose features neither include nor are among those of an earlier one.
        """
        plans = self.plans[positions]
        levers, sizes = self.moves.lever[plans], (plans > 0).sum(axis=1)
        is_apart, is_unlike = np.ones((2, len(plans)), dtype=bool)
        picked: list[int] = []
        while len(picked) < n_options and (is_apart.any() or is_unlike.any()):
            best = np.argmax(is_apart if is_apart.any() else is_unlike)
            picked.append(int(positions[best]))
            largest = levers[best, self.moves.effort[plans[best]].argmax()]
            shared = (levers[:, :, None] == levers[best, plans[best] > 0]).sum(axis=(1, 2))
            is_apart &= (levers != largest).all(axis=1)
            is_unlike &= shared < np.minimum(sizes, sizes[best])
        return picked

    def _grow(self, n_options: int) -> None:
        n_slots = self.plans.shape[1]
        is_usable = np.ones(len(self.moves), dtype=bool)
        is_usable[self.plans[self.rejected]] = False
        is_usable[0] = True
        gains = np.full(len(self.moves), -np.inf)
        gains[: len(self.gains)] = self.gains
        gains[~is_usable] = -np.inf
        whole = max(self.gaps[0], self.noise)
        for size in range(1, n_slots):
            is_base = ((self.plans > 0).sum(axis=1) == size) & is_usable[self.plans].all(axis=1)
            short = np.flatnonzero(is_base & (self.gaps > self.noise))
            progress = 1 - self.gaps[short] / whole
            short = short[proposals.bases(self.moves, self.plans[short], progress)]
            base, move = proposals.completions(
                self.moves, gains, self.gaps[short], size + 1 == n_slots
            )
            plans = np.sort(self.plans[short], axis=1)[base]
            plans[:, 0] = move
            efforts = self.moves.effort[plans].sum(axis=1)
            hoped = np.clip(1 - (self.gaps[short][base] - gains[move]) / whole, 1e-3, 1)
            kept = np.flatnonzero((efforts < self._ceiling(n_options)) & (gains[move] > -np.inf))
            self._try(plans[kept[np.argsort((efforts / hoped**2)[kept], kind="stable")]])

    def _ceiling(self, n_options: int) -> float:
        """The effort above which a plan is of no interest."""
        leaders = self._pick(self._reaching(), n_options)
        return self.efforts[leaders].max() if len(leaders) == n_options else np.inf

    def _explore(self, rng: np.random.Generator) -> None:
        nearest = self.plans[self.misses()[:_NEAR_MISSES]]
        proposals.zoom(self.moves, nearest[0])
        close = proposals.variations(self.moves, nearest[0])
        swaps = rng.permutation(proposals.swaps(self.moves, nearest))
        self._try(np.concatenate([close, swaps]))
        self._try(proposals.guesses(self.moves, (BATCH_PLANS, self.plans.shape[1]), rng))

    def _trim(self, n_options: int) -> list[int]:
        """The best plans, once no variation on them is cheaper."""
        leaders, trimmed = self._pick(self._reaching(), n_options), list(self.accepted)
        for _ in range(_MOST_TRIMS):
            cheaper = [self.plans[:0]]
            for leader in leaders:
                if leader not in trimmed:
                    plans = proposals.variations(self.moves, self.plans[leader])
                    efforts = self.moves.effort[plans].sum(axis=1)
                    cheaper.append(plans[efforts < self.efforts[leader]])
            trimmed += leaders
            if not self._try(np.concatenate(cheaper)):
                break
            leaders = self._pick(self._reaching(), n_options)
        return leaders

    def _check(self, leaders: list[int], n_spares: int) -> None:
        """Check the leaders, and some plans that would take their place."""
        if all(leader in self.accepted for leader in leaders):
            return
        waiting = self._reaching()
        kinds = fingerprints(self.moves.lever[self.plans[waiting]])
        alike = [waiting[kinds == kinds[waiting == one]][: n_spares + 1] for one in leaders]
        asked = np.concatenate([leaders, *alike, waiting[: n_spares + 1]])
        asked = np.array([one for one in dict.fromkeys(asked.tolist()) if one not in self.accepted])
        checked = check(self.panel, self.goal, self.moves, self.plans[asked])
        passed = checked.is_valid & checked.is_robust
        self.accepted |= dict(zip(asked[passed].tolist(), checked.predictions[passed], strict=True))
        self.rejected += asked[~passed].tolist()
        self.has_fragile_plans |= bool((checked.is_valid & ~checked.is_robust).any())
        self.start = checked.start

    def _try(self, plans: np.ndarray) -> bool:
        """Score the first batch of these plans that are new. False if none is."""
        plans = plans[self.moves.is_coherent(plans)]
        keys = fingerprints(plans)
        firsts = np.unique(np.append(self.keys, keys), return_index=True)[1] - len(self.keys)
        new = np.sort(firsts[firsts >= 0])[:BATCH_PLANS]
        if not len(new):
            return False
        [predictions] = self.panel.vary([self.moves.change(plans[new])])
        self.plans = np.concatenate([self.plans, plans[new]])
        self.keys = np.append(self.keys, keys[new])
        self.efforts = np.append(self.efforts, self.moves.effort[plans[new]].sum(axis=1))
        self.gaps = np.append(self.gaps, self.goal.gap(predictions))
        return True
