"""A bounded beam search for the cheapest counterfactuals, with local search around the best.

Every action is tried alone. The best unfinished plans then grow by one action at a time, and the
cheapest that reach the goal are trimmed, and checked on the real models for validity, robustness
and plausibility. Each of these stages is one batch for the model.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.engines.interface import Change
from paribus.methods.advice.candidates import ActionSet, FeatureDomain, fingerprints, replaced
from paribus.methods.advice.request import Goal, Models
from paribus.neighbors.nearest import MOST_REMOTE, remoteness

# Few rows lie between two extreme values, so the cheapest plans tend to end far from the data.
# Each time that one does, the search keeps out of more of every feature's tails.
_TAILS = (0, 0.002, 0.01, 0.03, 0.07, 0.15)
MOST_ROUNDS = len(_TAILS)
_MOST_TRIMS = 3
_NEAR_MISSES = 4
_PATIENCE = 2  # rounds that leave most of the gap, after which the goal is out of reach
_MOST_OF_THE_GAP = 0.9
BATCH_PLANS = 2000
_NOISE = 1e-9  # an engine adds leaves in another order than the model, which has the last word

_STAGES = 6  # of progress towards the goal, each of which keeps its own best plans
_BASES_PER_STAGE = 8
_FURTHEST = 3  # plans kept whatever they cost, for a goal that is barely within reach
# Effects do not quite add, so an action is tried at these multiples of what seems to be needed.
_TO_FINISH = np.array([0.6, 0.85, 1.0, 1.15, 1.5, np.inf])
_TO_ADVANCE = np.array([0.2, 0.4])
_SHIFTS = np.array([1, 2, 4, 7, 11, 16, 24])
_COARSE = 12

OVERSHOOTS = np.array([0.01, 0.02, 0.03])  # shares of the data, or of its range if that is less
SPIKE_DEPTH = 0.25  # in standard deviations of the predictions
_SPREAD_ROWS = 1000


def most_plans(n_slots: int) -> int:
    """How many plans a search can try after the single actions: growing, exploring and trimming."""
    return MOST_ROUNDS * (n_slots - 1 + 2 + _MOST_TRIMS) * BATCH_PLANS


class Archive:
    """Every plan tried so far, by position. Plan 0 changes nothing, and plan `m` is action `m`."""

    def __init__(
        self, models: Models, goal: Goal, actions: ActionSet, n_slots: int, alone: np.ndarray
    ) -> None:
        """`alone` has the predictions for the row as it is, and then for each action."""
        self.models, self.goal, self.actions = models, goal, actions
        self.plans = np.zeros((len(actions), n_slots), dtype=int)
        self.plans[:, 0] = np.arange(len(actions))
        self.keys = fingerprints(self.plans)
        self.efforts = actions.effort
        self.gaps = goal.gap(alone)
        self.noise = _NOISE * np.abs(alone).max()

    @property
    def is_short(self) -> np.ndarray:
        return self.gaps > self.noise

    def add(self, plans: np.ndarray) -> bool:
        """Score the first batch of these plans that are new. False if none is."""
        plans = plans[self.actions.is_coherent(plans)]
        keys = fingerprints(plans)
        firsts = np.unique(np.append(self.keys, keys), return_index=True)[1] - len(self.keys)
        new = np.sort(firsts[firsts >= 0])[:BATCH_PLANS]
        if not len(new):
            return False
        [predictions] = self.models.vary([self.actions.change(plans[new])])
        self._append(plans[new], self.goal.gap(predictions))
        return True

    def add_reaching(self, k: int, values: np.ndarray) -> None:
        """Add the values of domain `k` that reach the goal alone: the first of each cost."""
        domain, actions = self.actions.domains[k], self.actions
        if not len(values):
            return
        gaps = self.goal.gap(self.models.vary([Change.of(domain.position, values)])[0])
        kept = np.flatnonzero(gaps <= self.noise)
        kept = kept[np.unique(domain.costs(values[kept]), return_index=True)[1]]
        kept = kept[~np.isin(values[kept], actions.value[actions.by_domain[k]])]
        kept = kept[np.argsort(values[kept])]  # as `actions` numbers them
        plans = np.zeros((len(kept), self.plans.shape[1]), dtype=int)
        plans[:, 0] = len(actions) + np.arange(len(kept))
        actions.add(k, values[kept])
        self._append(plans, gaps[kept])

    def _append(self, plans: np.ndarray, gaps: np.ndarray) -> None:
        self.plans = np.concatenate([self.plans, plans])
        self.keys = np.append(self.keys, fingerprints(plans))
        self.efforts = np.append(self.efforts, self.actions.effort[plans].sum(axis=1))
        self.gaps = np.append(self.gaps, gaps)

    def cheapest_first(self, positions: np.ndarray) -> np.ndarray:
        return positions[np.argsort(self.efforts[positions], kind="stable")]

    def misses(self) -> np.ndarray:
        """The plans that fall short, nearest first. The row as it is may be the nearest."""
        missing = np.append(0, np.flatnonzero(self.is_short[1:]) + 1)
        gaps = np.round(self.gaps[missing] / (self.noise or 1))
        return missing[np.lexsort((self.efforts[missing], gaps))]

    def different(self, positions: np.ndarray, count: int) -> list[int]:
        """The first plan, then each first that does without the largest actions of those before.

        Failing that, one whose features neither include nor are among those of an earlier one.
        """
        plans = self.plans[positions]
        domains, sizes = self.actions.domain[plans], (plans > 0).sum(axis=1)
        is_apart, is_unlike = np.ones((2, len(plans)), dtype=bool)
        picked: list[int] = []
        while len(picked) < count and (is_apart.any() or is_unlike.any()):
            best = np.argmax(is_apart if is_apart.any() else is_unlike)
            picked.append(int(positions[best]))
            largest = domains[best, self.actions.effort[plans[best]].argmax()]
            shared = (domains[:, :, None] == domains[best, plans[best] > 0]).sum(axis=(1, 2))
            is_apart &= (domains != largest).all(axis=1)
            is_unlike &= shared < np.minimum(sizes, sizes[best])
        return picked


class CounterfactualSearch:
    def __init__(self, archive: Archive, n_options: int, start: np.ndarray) -> None:
        self.archive, self.actions, self.n_options = archive, archive.actions, n_options
        self.start = start  # the predictions for the row as it is
        self.accepted: dict[int, np.ndarray] = {}  # with the real models' predictions
        self.rejected = [0]
        self.has_fragile_plans = False
        self._n_first_actions = len(archive.actions)
        self._n_retreats = 0
        self._sharpened = np.zeros(len(self.actions.domains))  # up to which cost, by feature

    def run(self, rng: np.random.Generator) -> list[int]:
        """The best plans that passed the checks, cheapest first."""
        archive = self.archive
        if not archive.is_short[0]:
            [self.start] = archive.models.ask_directly(archive.models.row.values)
        if archive.goal.is_met(self.start) or not self.actions.domains:
            return []
        stalled = 0
        for round_ in range(MOST_ROUNDS):
            for size in range(1, archive.plans.shape[1]):
                self._grow(size)
            if not self._leaders():
                stalled += not self._explore(rng)
            leaders = self._sharpen(self._trim())
            self._check(leaders, 4**round_)
            is_done = all(leader in self.accepted for leader in leaders)
            if is_done and (leaders or stalled >= _PATIENCE):
                break
        accepted = archive.cheapest_first(np.array(list(self.accepted), dtype=int))
        return sorted(archive.different(accepted, self.n_options), key=archive.efforts.__getitem__)

    def nearest_miss(self) -> np.ndarray:
        """Without the finer actions added on the way, which creep up on another row's value."""
        plans = self.archive.plans[self.archive.misses()]
        return plans[np.argmax((plans < self._n_first_actions).all(axis=1))]

    def _reaching(self) -> np.ndarray:
        """The plans that seem to reach the goal, cheapest first."""
        is_open = ~self.archive.is_short
        is_open[self.rejected] = False
        return self.archive.cheapest_first(np.flatnonzero(is_open))

    def _is_central(self) -> np.ndarray:
        """For each action, whether it keeps out of the tails."""
        return self.actions.tail >= _TAILS[self._n_retreats]

    def _leaders(self) -> list[int]:
        reaching = self._reaching()
        if self._n_retreats:
            is_central = self._is_central()[self.archive.plans[reaching]].all(axis=1)
            reaching = reaching[is_central | np.isin(reaching, list(self.accepted))]
        return self.archive.different(reaching, self.n_options)

    def _grow(self, size: int) -> None:
        """Add an action to the best plans that have `size` actions and fall short."""
        archive, actions, leaders = self.archive, self.actions, self._leaders()
        gains, whole = self._gains(), max(archive.gaps[0], archive.noise)
        is_base = archive.is_short & ((archive.plans > 0).sum(axis=1) == size)
        short = np.flatnonzero(is_base & (gains[archive.plans] > -np.inf).all(axis=1))
        short = short[_bases(actions, archive.plans[short], 1 - archive.gaps[short] / whole)]
        is_last = size + 1 == archive.plans.shape[1]
        base, action = _completions(actions, gains, archive.gaps[short], is_last)
        plans = np.sort(archive.plans[short], axis=1)[base]
        plans[:, 0] = action

        efforts = actions.effort[plans].sum(axis=1)
        ceiling = archive.efforts[leaders].max() if len(leaders) == self.n_options else np.inf
        kept = np.flatnonzero((efforts < ceiling) & (gains[action] > -np.inf))
        hoped = np.clip(1 - (archive.gaps[short][base] - gains[action])[kept] / whole, 1e-9, 1)
        furthest = np.argsort(-hoped, kind="stable")[: BATCH_PLANS // 20]
        best_value = np.argsort(efforts[kept] / hoped**2, kind="stable")
        archive.add(plans[kept[np.append(furthest, best_value)]])

    def _gains(self) -> np.ndarray:
        """How much of the gap each action closes alone; minus infinity if it is a dead end."""
        archive, first = self.archive, slice(self._n_first_actions)
        gains = np.full(len(self.actions), -np.inf)
        gains[first] = np.where(
            archive.is_short[first], archive.gaps[0] - archive.gaps[first], -np.inf
        )
        gains[archive.plans[self.rejected]] = gains[~self._is_central()] = -np.inf
        gains[0] = 0
        return gains

    def _explore(self, rng: np.random.Generator) -> bool:
        """Look around the nearest misses, and at random. False if the goal comes no nearer."""
        archive, nearest = self.archive, self.archive.misses()[:_NEAR_MISSES]
        _zoom(self.actions, archive.plans[nearest[0]])
        archive.add(np.concatenate([_variations(self.actions, p) for p in archive.plans[nearest]]))
        archive.add(_guesses(self.actions, (BATCH_PLANS, archive.plans.shape[1]), rng))
        return archive.gaps[archive.misses()[0]] < _MOST_OF_THE_GAP * archive.gaps[nearest[0]]

    def _trim(self) -> list[int]:
        """The leaders, once no variation on them is cheaper."""
        archive, leaders, trimmed = self.archive, self._leaders(), list(self.accepted)
        for _ in range(_MOST_TRIMS):
            cheaper = [archive.plans[:0]]
            for leader in (leader for leader in leaders if leader not in trimmed):
                plans = _variations(self.actions, archive.plans[leader])
                is_cheaper = self.actions.effort[plans].sum(axis=1) < archive.efforts[leader]
                cheaper.append(plans[is_cheaper & self._is_central()[plans].all(axis=1)])
            trimmed += leaders
            if not archive.add(np.concatenate(cheaper)):
                break
            leaders = self._leaders()
        return leaders

    def _sharpen(self, leaders: list[int]) -> list[int]:
        """Trees can jump between any two candidates, so a lone action meets every round rival."""
        archive, actions = self.archive, self.actions
        for plan in archive.plans[leaders] if archive.models.context.engines.has_trees else ():
            k, cost = actions.domain[plan.max()], actions.cost[plan.max()]
            is_alone = np.count_nonzero(plan) == 1
            if is_alone and actions.domains[k].has_gaps and cost > self._sharpened[k]:
                self._sharpened[k] = cost
                archive.add_reaching(k, actions.domains[k].round_values_under(cost))
                return self._sharpen(self._leaders())
        return leaders

    def _check(self, leaders: list[int], n_spares: int) -> None:
        """Check the leaders, and some plans that would take their place."""
        archive, waiting = self.archive, self._reaching()
        if all(one in self.accepted for one in leaders or waiting[:1]):
            return
        kinds = fingerprints(self.actions.domain[archive.plans[waiting]])
        alike = [waiting[kinds == kinds[waiting == one]][: n_spares + 1] for one in leaders]
        wanted = leaders + np.concatenate([*alike, waiting[: n_spares + 1]]).tolist()
        asked = np.array([one for one in dict.fromkeys(wanted) if one not in self.accepted])
        checked = _validate(archive.models, archive.goal, self.actions, archive.plans[asked])

        passed = checked.is_valid & ~checked.is_on_spike & ~checked.is_remote
        self.accepted |= dict(zip(asked[passed].tolist(), checked.predictions[passed], strict=True))
        self.rejected += asked[~passed].tolist()
        self.has_fragile_plans |= bool((checked.is_valid & ~passed).any())
        self._n_retreats += any(one in leaders for one in asked[checked.is_remote].tolist())
        self.start = checked.start


def _bases(actions: ActionSet, plans: np.ndarray, progress: np.ndarray) -> np.ndarray:
    """Which unfinished plans to build on: the best value for their cost, and unlike each other."""
    stage = np.clip(np.ceil(progress * _STAGES), 0, _STAGES).astype(np.uint64)
    order = np.argsort(
        actions.effort[plans].sum(axis=1) / np.maximum(progress, 1e-9), kind="stable"
    )
    kinds = fingerprints(actions.domain[plans]) + stage
    best = order[np.sort(np.unique(kinds[order], return_index=True)[1])]
    staged = [best[stage[best] == s][:_BASES_PER_STAGE] for s in range(_STAGES + 1)]
    return np.concatenate([np.argsort(-progress, kind="stable")[:_FURTHEST], *staged])


def _completions(
    actions: ActionSet, gains: np.ndarray, gaps: np.ndarray, is_last: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For plans with these gaps left: `(plan, action)` pairs, by what each action gained alone."""
    wanted = np.outer(gaps, _TO_FINISH if is_last else np.append(_TO_ADVANCE, _TO_FINISH))
    chosen = []
    for numbers in actions.by_domain:
        numbers = numbers[np.lexsort((gains[numbers], actions.effort[numbers]))]
        if len(numbers) <= wanted.shape[1]:
            chosen.append(np.tile(numbers, (len(gaps), 1)))
        else:
            best = np.maximum.accumulate(gains[numbers])
            chosen.append(numbers[np.searchsorted(best, np.minimum(wanted, best[-1]))])
    table = np.hstack(chosen)
    return np.repeat(np.arange(len(gaps)), table.shape[1]), table.ravel()


def _variations(actions: ActionSet, plan: np.ndarray) -> np.ndarray:
    """The plan with one action resized or undone, two traded off, or one slot given to another."""
    slots = np.flatnonzero(plan).tolist()
    lines = {slot: actions.by_domain[actions.domain[plan[slot]]] for slot in slots}
    varied = [replaced(plan[None], slot, np.append(0, line)) for slot, line in lines.items()]
    for first, second in combinations(slots, 2):
        shifted = replaced(plan[None], first, _around(lines[first], plan[first]))
        varied.append(replaced(shifted, second, _around(lines[second], plan[second])))
    others = np.concatenate([_coarse(line) for line in actions.by_domain])
    return np.concatenate(varied + [replaced(plan[None], s, others) for s in range(len(plan))])


def _guesses(actions: ActionSet, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Random plans, for models on which no action shows its worth alone. Many go to an extreme."""
    sizes = np.array([len(line) for line in actions.by_domain])
    domains = rng.integers(len(sizes), size=shape)
    places = (rng.uniform(-0.3, 1.3, shape) * sizes[domains]).clip(0, sizes[domains] - 1)
    return np.concatenate(actions.by_domain)[
        (np.cumsum(sizes) - sizes)[domains] + places.astype(int)
    ]


def _zoom(actions: ActionSet, plan: np.ndarray) -> None:
    """Add finer actions on both sides of each of the plan's own."""
    for number in plan[plan > 0]:
        k, value = actions.domain[number], actions.value[number]
        domain = actions.domains[k]
        if domain.is_continuous:
            low, high = domain.limits.within(domain.distribution)
            known = actions.value[actions.by_domain[k]]
            below, above = known[known < value], known[known > value]
            actions.add(k, domain.between(below.max(initial=low), above.min(initial=high)))


def _around(line: np.ndarray, number: int) -> np.ndarray:
    places = np.argmax(line == number) + np.append(-_SHIFTS, _SHIFTS)
    return line[places[(places >= 0) & (places < len(line))]]


def _coarse(line: np.ndarray) -> np.ndarray:
    return (
        line
        if len(line) <= _COARSE
        else line[np.arange(_COARSE) * (len(line) - 1) // (_COARSE - 1)]
    )


@dataclass(frozen=True, eq=False)
class Validation:
    """What the real models say of some plans, before anyone is told to follow them."""

    start: np.ndarray  # (models,): the predictions for the row as it is
    predictions: np.ndarray  # (plans, models)
    is_valid: np.ndarray  # it meets the goal, and would not with any one action undone
    is_on_spike: np.ndarray
    is_remote: np.ndarray


def _validate(models: Models, goal: Goal, actions: ActionSet, plans: np.ndarray) -> Validation:
    """Ask each model once: for the row, the plans, each action undone and each action overshot."""
    rows = models.followers.applied(actions.rows(models.row.values[0], plans))
    owners, slots = np.nonzero(plans)
    undone = plans[owners]
    undone[np.arange(len(owners)), slots] = 0
    overshot, overshot_owners = _overshot(actions, rows, owners, plans[owners, slots])
    asked = [models.row.values, rows, actions.rows(models.row.values[0], undone), overshot]
    answers = models.ask_directly(np.concatenate(asked))
    start, own, without, beyond = np.split(answers, np.cumsum([len(part) for part in asked[:-1]]))

    is_valid, is_on_spike = goal.is_met(own), np.zeros(len(plans), dtype=bool)
    is_valid &= models.are_possible(rows)
    is_valid[owners[goal.is_met(without)]] = False
    is_on_spike[overshot_owners[_falls_back(models.context, goal, start[0], beyond)]] = True
    return Validation(start[0], own, is_valid, is_on_spike, _is_remote(models, rows))


def _overshot(
    actions: ActionSet, rows: np.ndarray, owners: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Copies of the rows in which one number goes a little too far, and the plan of each."""
    copies, plans = [rows[:0]], [owners[:0]]
    for k in np.unique(actions.domain[numbers]):
        domain, is_own = actions.domains[k], actions.domain[numbers] == k
        if domain.is_continuous:
            plans.append(np.repeat(owners[is_own], len(OVERSHOOTS)))
            copies.append(rows[plans[-1]])
            copies[-1][:, domain.position] = _beyond(domain, actions.value[numbers[is_own]]).ravel()
    return np.concatenate(copies), np.concatenate(plans)


def _beyond(domain: FeatureDomain, values: np.ndarray) -> np.ndarray:
    """`(values, overshoots)`. The rows at the value itself count towards the share passed."""
    left = np.maximum(domain.tails(values)[:, None] - OVERSHOOTS, 0)
    values = values[:, None]
    sign = np.where(values < domain.current, -1.0, 1.0)
    by_share = sign * (domain.distribution.quantiles(np.where(sign < 0, left, 1 - left)) - values)
    return domain.feature.rounded(values + sign * np.clip(by_share, 0, OVERSHOOTS * domain.span))


def _falls_back(context: Context, goal: Goal, start: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """Whether a prediction is well short of the goal again. To pass through it is no spike."""
    if goal.is_met(beyond).all():
        return np.zeros(len(beyond), dtype=bool)
    depth = SPIKE_DEPTH * context.remember("advice spread", lambda: _spread(context))
    is_under = (beyond < goal.low - depth) & (start <= goal.high)
    is_over = (beyond > goal.high + depth) & (start >= goal.low)
    return np.asarray((is_under | is_over).any(axis=1))


def _spread(context: Context) -> float:
    if len(context.data) <= _SPREAD_ROWS:  # the verdicts need these too
        return float(context.predictions()[context.sample(_SPREAD_ROWS)].std())
    return float(context.predict(context.data.take(context.sample(_SPREAD_ROWS))).std())


def _is_remote(models: Models, rows: np.ndarray) -> np.ndarray:
    """A row that is remote already cannot be asked to become less so."""
    table = Table(models.row.schema, np.asfortranarray(np.concatenate([models.row.values, rows])))
    shares = remoteness(models.context, table)
    return shares[1:] > max(MOST_REMOTE, shares[0])
