"""The search for a box, over a few binned features, in which some signal is unusually high.

A box is worth its squared z score, `sum(signal)² / sum(variance)`, less a cost for each bound or
level that its rule would name. From several starts, one feature's condition at a time is made the
best that the others allow.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

MOST_FEATURES, MOST_LEVELS = 3, 10

_BOUND_COST = 6.0
_PRIOR_ROWS = 5  # this many rows of no signal join every box, which keeps tiny ones out
_STARTS, _ROUNDS = 3, 4
_PAIR_CELLS = 4_000_000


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


def inside(features: Sequence[Binned], box: Box, rows: np.ndarray) -> np.ndarray:
    for feature, condition in box.items():
        rows = rows[condition.allowed.take(features[feature].codes.take(rows))]
    return rows


@dataclass(frozen=True, eq=False)
class Search:
    features: Sequence[Binned]
    signal: np.ndarray
    variance: np.ndarray
    rows: np.ndarray  # those still to be searched
    prior: float

    @classmethod
    def of(
        cls, features: Sequence[Binned], signal: np.ndarray, variance: np.ndarray, rows: np.ndarray
    ) -> "Search":
        return cls(features, signal, variance, rows, _PRIOR_ROWS * float(variance.mean()))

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
            if self._worth(box) <= before:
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
        found = [item for item in self._conditions(box, unused) if not item[2].allowed.all()]
        return sorted(found, key=lambda item: -item[0])

    def _conditions(self, box: Box, among: list[int]) -> Iterator[tuple[float, int, Condition]]:
        rows = inside(self.features, box, self.rows)
        signal, variance = self.signal[rows], self.variance[rows]
        for feature in among:
            binned = self.features[feature]
            codes = binned.codes.take(rows).astype(np.intp)
            sums = np.array([np.bincount(codes, w, binned.n_bins) for w in (signal, variance)])
            worth, condition = (self._interval if binned.is_ordered else self._levels)(sums)
            yield worth, feature, condition

    def _interval(self, sums: np.ndarray) -> tuple[float, Condition]:
        """The best run of bins, with or without the missing values."""
        n_known = sums.shape[1] - 1
        totals = np.zeros((2, n_known + 1))
        np.cumsum(sums[:, :-1], axis=1, out=totals[:, 1:])
        spans = (totals[:, None, :] - totals[:, :, None])[:, None]
        ends = np.arange(n_known + 1)
        costs = _BOUND_COST * (1.0 * (ends > 0)[:, None] + (ends < n_known))[None]
        costs[0, 0, -1] = _BOUND_COST  # "is not missing"
        if sums[1, -1] > 0:
            spans = np.concatenate([spans, spans + sums[:, -1, None, None, None]], axis=1)
            costs = np.concatenate([costs, costs + _BOUND_COST / 2])
            costs[1, 0, 0] = _BOUND_COST  # "is missing"
        is_run = ends[:, None] < ends
        is_run[0, 0] = True
        worths = np.where(is_run, self._z_squared(*spans) - costs, -np.inf)
        best = np.unravel_index(worths.argmax(), worths.shape)
        with_missing, start, stop = best
        allowed = (ends >= start) & (ends < stop)
        allowed[-1] = with_missing
        return worths[best], Condition(allowed, costs[best])

    def _levels(self, sums: np.ndarray) -> tuple[float, Condition]:
        """The best few levels, or all but the worst few."""
        n_levels = sums.shape[1]
        order = np.argsort(-sums[0] / (sums[1] + self.prior), kind="stable")
        sizes = np.arange(1, n_levels + 1)
        named = np.minimum(sizes, n_levels - sizes)
        costs = _BOUND_COST + (named - 1).clip(0) * np.log(n_levels)
        worths = self._z_squared(*np.cumsum(sums[:, order], axis=1)) - costs
        best = np.where(named <= MOST_LEVELS, worths, -np.inf).argmax()
        allowed = np.zeros(n_levels, dtype=bool)
        allowed[order[: best + 1]] = True
        return worths[best], Condition(allowed, costs[best])

    def _best_quadrant(self) -> Box:
        """A start for an interaction, which neither feature shows on its own."""
        rows = self.rows[: _PAIR_CELLS // len(self.features)]
        lower = [_lower_half(binned, rows) for binned in self.features]
        is_low = np.array(
            [h.take(b.codes[rows]) for h, b in zip(lower, self.features, strict=True)]
        )
        flags = is_low.astype(np.float32)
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
        rows = inside(self.features, box, self.rows)
        z_squared = self._z_squared(self.signal[rows].sum(), self.variance[rows].sum())
        return float(z_squared - sum(condition.cost for condition in box.values()))

    def _z_squared(self, signal: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return np.maximum(signal, 0) ** 2 / (np.abs(variance) + self.prior)


def _lower_half(binned: Binned, rows: np.ndarray) -> np.ndarray:
    counts = np.cumsum(np.bincount(binned.codes[rows], minlength=binned.n_bins))
    return np.arange(binned.n_bins) <= np.abs(counts - len(rows) / 2).argmin()
