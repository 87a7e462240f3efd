"""The search for a box, over a few binned features, in which some signal is unusually high.

A box is worth its squared z score, `sum(signal)² / sum(variance)`, less a cost for each bound or
level that its rule would name. From several starts, one feature's condition at a time is made the
best that the others allow.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

MOST_FEATURES, MOST_LEVELS = 3, 10

_BOUND_COST = 6.0
_FEATURE_DISCOUNT = 0.95  # with many rows, any trifle would pay a fixed cost
_PRIOR_ROWS = 5  # this many rows of no signal join every box, which keeps tiny ones out
_NO_SKEW = 1e-3
_STARTS, _ROUNDS = 3, 4
_PAIR_CELLS = 4_000_000
_SINGLE_CUTS = np.array([0.03, *np.arange(1, 10) / 10, 0.97])


@dataclass(frozen=True, eq=False)
class Binned:
    """One feature. Its last bin is for missing values."""

    codes: np.ndarray
    n_bins: int
    is_ordered: bool


@dataclass(frozen=True, eq=False)
class Condition:
    allowed: np.ndarray  # a flag for each bin
    cost: float


Box = dict[int, Condition]


def inside(features: Sequence[Binned], box: Box) -> np.ndarray:
    """The positions of the rows in a box."""
    rows = np.arange(len(features[0].codes))
    for feature, condition in box.items():
        rows = rows.compress(condition.allowed.take(features[feature].codes.take(rows)))
    return rows


@dataclass(frozen=True, eq=False)
class BoxSearch:
    features: Sequence[Binned]
    signal: np.ndarray
    variance: np.ndarray

    @cached_property
    def prior(self) -> float:
        return _PRIOR_ROWS * float(self.variance.mean())

    @cached_property
    def jump(self) -> float:
        """The size of the events whose count would be as skewed as a sum of the signal."""
        centered = self.signal - self.signal.mean()
        skewed = float(np.sum(centered**2 * centered) / self.variance.sum())
        return max(skewed, _NO_SKEW * float(self.variance.mean()) ** 0.5)

    def best(self) -> tuple[float, Box]:
        """The best box found and its worth. The empty box stands for all the rows."""
        boxes = [{}, *(self._climb(start) for start in self._starts())]
        return max(((self._worth(box), box) for box in boxes), key=lambda pair: pair[0])

    def _starts(self) -> Iterator[Box]:
        for _, feature, condition in self._additions({})[:_STARTS]:
            yield {feature: condition}
        if len(self.features) > 1:
            yield self._best_quadrant()

    def _climb(self, box: Box) -> Box:
        for _ in range(_ROUNDS):
            before = self._worth(box)
            for feature in list(box) * 2 if len(box) > 1 else []:
                box = self._refitted(box, feature)
            if len(box) < MOST_FEATURES:
                for _, feature, condition in self._additions(box)[:1]:
                    box = self._better(box, box | {feature: condition})
            if self._worth(box) <= before + 1:
                break
        return box

    def _refitted(self, box: Box, feature: int) -> Box:
        rest = {other: condition for other, condition in box.items() if other != feature}
        [(_, _, condition)] = self._conditions(rest, [feature])
        return self._better(rest, rest | {feature: condition})

    def _better(self, simpler: Box, other: Box) -> Box:
        return other if self._worth(other) > self._worth(simpler) else simpler

    def _additions(self, box: Box) -> list[tuple[float, int, Condition]]:
        unused = [feature for feature in range(len(self.features)) if feature not in box]
        return sorted(self._conditions(box, unused), key=lambda item: -item[0])

    def _conditions(self, box: Box, among: list[int]) -> Iterator[tuple[float, int, Condition]]:
        rows = inside(self.features, box)
        signal, variance = self.signal[rows], self.variance[rows]
        for feature in among:
            binned = self.features[feature]
            codes = binned.codes.take(rows).astype(np.intp)
            sums = np.array([np.bincount(codes, w, binned.n_bins) for w in (signal, variance)])
            worth, condition = (self._interval if binned.is_ordered else self._levels)(sums)
            yield worth, feature, condition

    def _interval(self, sums: np.ndarray) -> tuple[float, Condition]:
        """The best run of bins, with or without the missing values."""
        starts, stops, with_missing, costs = _runs(sums.shape[1] - 1, bool(sums[1, -1] > 0))
        # Totals up to each bin, and then the same again with the missing values in them.
        totals = np.zeros((2, 2, sums.shape[1]))
        np.cumsum(sums[:, :-1], axis=1, out=totals[:, 0, 1:])
        totals[:, 1] = totals[:, 0] + sums[:, -1:]
        flat = totals.reshape(2, -1)
        spans = flat.take(stops + with_missing * sums.shape[1], 1) - flat.take(starts, 1)
        worths = self._z_squared(*spans) - costs
        best = worths.argmax()
        allowed = np.zeros(sums.shape[1], dtype=bool)
        allowed[starts[best] : stops[best]], allowed[-1] = True, with_missing[best]
        return worths[best], Condition(allowed, costs[best])

    def _levels(self, sums: np.ndarray) -> tuple[float, Condition]:
        """The best few levels, or all but the worst few."""
        n_levels = sums.shape[1]
        order = np.argsort(-sums[0] / (sums[1] + self.prior), kind="stable")
        sizes = np.arange(1, n_levels + 1)
        named = np.minimum(sizes, n_levels - sizes)
        costs = _BOUND_COST + (named - 1).clip(0) * 2 * np.log(n_levels)
        worths = self._z_squared(*np.cumsum(sums[:, order], axis=1)) - costs
        best = np.where(named <= MOST_LEVELS, worths, -np.inf).argmax()
        allowed = np.zeros(n_levels, dtype=bool)
        allowed[order[: best + 1]] = True
        return worths[best], Condition(allowed, costs[best])

    def _best_quadrant(self) -> Box:
        """A start for an interaction, which neither feature shows on its own."""
        rows = slice(_PAIR_CELLS // len(self.features))
        lower = [_lower_half(binned) for binned in self.features]
        pairs = zip(lower, self.features, strict=True)
        flags = np.array([half.take(binned.codes[rows]) for half, binned in pairs], np.float32)
        sums = []
        for terms in (self.signal[rows], self.variance[rows]):
            both = (flags * terms.astype(np.float32)) @ flags.T
            one = both.diagonal()[:, None]
            sums.append(
                np.array([[terms.sum() - one - one.T + both, one.T - both], [one - both, both]])
            )
        worths = np.triu(self._z_squared(*sums) + 1, k=1)
        first_low, _, first, second = np.unravel_index(worths.argmax(), worths.shape)
        return self._refitted_pair(int(first), lower[first] == first_low, int(second))

    def _refitted_pair(self, first: int, half: np.ndarray, second: int) -> Box:
        """The second feature's best condition on one half of the first, and then the reverse."""
        [(_, _, condition)] = self._conditions({first: Condition(half, 0)}, [second])
        return self._refitted({second: condition}, first)

    def _worth(self, box: Box) -> float:
        rows = inside(self.features, box)
        z_squared = self._z_squared(self.signal[rows].sum(), self.variance[rows].sum())
        z_squared *= _FEATURE_DISCOUNT ** len(box)
        return float(z_squared - sum(condition.cost for condition in box.values()))

    def _z_squared(self, signal: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Discounted for skew by Bennett's bound, which is Poisson's deviance for rare events.

        Without that, a few events that lie close together outweigh a large, real region.
        """
        variance = np.abs(variance) + self.prior
        lift = np.maximum(signal, 0) * (self.jump / variance)
        return 2 * variance / self.jump**2 * ((1 + lift) * np.log1p(lift) - lift)


def _lower_half(binned: Binned) -> np.ndarray:
    counts = np.cumsum(np.bincount(binned.codes, minlength=binned.n_bins))
    return np.arange(binned.n_bins) <= np.abs(counts - len(binned.codes) / 2).argmin()


@cache
def _runs(n_known: int, has_missing: bool) -> tuple[np.ndarray, ...]:
    """Every run of bins: its start, its stop, whether the missing values join it, and its cost."""
    starts, stops = np.triu_indices(n_known + 1, k=1)
    costs = _BOUND_COST * np.maximum(1.0 * (starts > 0) + (stops < n_known), 1)
    if not has_missing:
        return starts, stops, np.zeros_like(starts), costs
    return (  # the last is the missing values alone
        np.r_[starts, starts, 0],
        np.r_[stops, stops, 0],
        np.repeat([0, 1], [len(starts), len(starts) + 1]),
        np.r_[costs, costs + _BOUND_COST / 2, _BOUND_COST],
    )


def single_conditions(
    features: Sequence[Binned], signal: np.ndarray, variance: np.ndarray
) -> tuple[list[tuple[float, Box]], int]:
    """Each feature's clearest condition of either sign with its z score, and how many were tried.

    Tried are each level, missing, and the values up to and beyond about every tenth of the rows.
    They are fixed by the features alone, so Bonferroni's correction for their number holds.
    """
    found, n_tried = [], 0
    for position, binned in enumerate(features):
        counts = np.bincount(binned.codes, minlength=binned.n_bins)
        bins = np.arange(binned.n_bins)
        alone = bins[(counts >= _PRIOR_ROWS) & (counts < counts.sum())]
        is_single = not binned.is_ordered or binned.n_bins <= MOST_LEVELS + 2
        alone = alone if is_single else alone[alone == bins[-1]]
        sums = np.array([np.bincount(binned.codes, x, binned.n_bins) for x in (signal, variance)])
        tried, spans = list(alone), [sums[:, alone]]
        if binned.is_ordered and counts[:-1].any():
            below = np.cumsum(counts[:-1]) / counts[:-1].sum()
            cuts = np.unique(np.searchsorted(below, _SINGLE_CUTS))
            cuts = cuts[below[cuts] < 1]
            lower = np.cumsum(sums[:, :-1], axis=1)
            spans += [lower[:, cuts], lower[:, -1:] - lower[:, cuts]]
            tried += [*(slice(c + 1) for c in cuts), *(slice(c + 1, -1) for c in cuts)]
        totals, variances = np.hstack(spans)
        z = totals / np.sqrt(np.where(variances > 0, variances, np.inf))
        n_tried += len(tried)
        for best in {z.argmin(), z.argmax()} if tried else ():
            allowed = np.zeros(binned.n_bins, dtype=bool)
            allowed[tried[best]] = True
            found.append((float(z[best]), {position: Condition(allowed, _BOUND_COST)}))
    return sorted(found, key=lambda pair: -abs(pair[0])), n_tried
