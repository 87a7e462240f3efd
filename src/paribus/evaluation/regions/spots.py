"""Weak spots: rules proposed on some rows, and tested on the rest with Bonferroni's correction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from paribus.context import Context
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.regions.columns import SearchedColumns
from paribus.evaluation.regions.rules import Binning, Rule
from paribus.evaluation.regions.search import (
    MOST_OVERLAP,
    Candidate,
    most_rows,
    overlap,
    searched_boxes,
    single_rules,
    split,
)
from paribus.evaluation.residuals import Residuals
from paribus.stats.bias import BiasTest
from paribus.stats.local_sums import Sums

_SIZES = np.array([5, 10, 20, 40, 80, 160, 320, 640, 1280])  # of a regression's resampled tails
_FEWEST_ROWS = 5
_HIGH_RATIO, SURE_RATIO = 1.5, 1.2
_MOSTLY = 0.8
_SINGLES_SHARE = 0.4  # of the chance of a false alarm; the search has the rest
_REST_TAIL = 0.001


@dataclass(frozen=True)
class Spot:
    output: int
    rule: Rule
    is_about_bias: bool  # or else about the size of the errors
    n_rows: int
    n_tested: int  # those of them behind the figures
    bias: float
    bias_low: float
    bias_high: float
    error_ratio: float
    p_value: float

    @property
    def severity(self) -> float:
        """What orders the spots of one kind. A bias counts for more in a larger region."""
        return abs(self.bias) * self.n_rows**0.5 if self.is_about_bias else self.error_ratio


@dataclass(frozen=True, eq=False)
class Spots:
    spots: tuple[Spot, ...]
    is_searched: np.ndarray  # by row of `data`
    n_tested: int

    @classmethod
    def of(
        cls, context: Context, confidence: float = 0.95, random_state: int | None = 0
    ) -> "Spots":
        """The model must claim more than a ranking. Found once for each seed."""

        def find() -> "Spots":
            n_columns = len(SearchedColumns.of(context).features)
            rng = np.random.default_rng(random_state)
            order, n_searched = split(Residuals.of(context).design, n_columns, rng)
            can_tell = 0 < n_searched < len(order)
            spots = _find(context, order, n_searched, 1 - confidence) if can_tell else ()
            is_searched = np.bincount(order[:n_searched], minlength=len(context.data)) > 0
            return cls(tuple(spots), is_searched, len(order) - n_searched)

        key = ("weak spots", confidence, random_state)
        return find() if random_state is None else context.remember(key, find)


def tested(
    context: Context, candidate: Candidate, holds: np.ndarray, is_fair: np.ndarray, n_rules: int
) -> Spot | None:
    """One of `n_rules` found elsewhere, measured on the fair rows. None if too few are in it."""
    is_tested = is_fair & (Residuals.of(context).design.weights > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _Test.of(context, is_tested, n_rules, 0.05).measured(candidate, holds)


def _find(context: Context, order: np.ndarray, n_searched: int, alpha: float) -> list[Spot]:
    data, residuals, outputs = context.data, Residuals.of(context), range(context.model.n_outputs)
    columns = SearchedColumns.of(context)
    binned = order[: most_rows(len(columns.features))]
    binning = Binning.of(columns.features, columns.values, binned)
    # Bare decisions are off on average almost everywhere, so only their error rate says anything.
    seeks_bias = Evaluation.of(context).claims_a_level
    search = partial(searched_boxes, residuals, binning.head(n_searched), order[:n_searched])
    boxes = list(context.runner.map(partial(search, seeks_bias), outputs))
    if Evaluation.of(context).quantile:  # how far its misses go is no part of a quantile's claim
        boxes = [[box for box in found if box.is_about_bias] for found in boxes]
    singles = [single_rules(residuals, binning, binned, o) for o in outputs if seeks_bias]

    is_counted = residuals.design.weights > 0
    is_unseen = np.bincount(order[n_searched:], minlength=len(data)) > 0
    share = _SINGLES_SHARE * seeks_bias
    on_unseen = _Test.of(context, is_unseen, sum(map(len, boxes)) / (1 - share), alpha)
    n_singles = sum(n_tried for _, n_tried in singles) / _SINGLES_SHARE
    on_all = _Test.of(context, is_counted, n_singles, alpha)
    spots = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for output in outputs:
            regions = _distinct(on_unseen.confirmed(boxes[output]))
            for single in on_all.confirmed(singles[output][0]) if seeks_bias else ():
                regions = on_all.with_single(regions, single)
            spots += [region.spot for region in regions]
    return sorted(spots, key=lambda spot: (not spot.is_about_bias, -spot.severity))


class _Region(NamedTuple):
    spot: Spot
    holds: np.ndarray  # by row of `data`


def _distinct(found: Sequence[_Region]) -> list[_Region]:
    """In the search's order, those that are not much the same rows as an earlier one, and are
    clearly worse than the earlier ones already say of their rows."""
    kept: list[_Region] = []
    n_rows = len(found[0].holds) if found else 0
    known_bias, known_ratio = np.zeros(n_rows), np.ones(n_rows)
    for spot, holds in found:
        if spot.is_about_bias:
            adds = _is_worse(spot, known_bias[holds].mean())
        else:
            adds = spot.error_ratio >= _HIGH_RATIO * known_ratio[holds].mean()
        if adds and all(overlap(holds, other.holds) < MOST_OVERLAP for other in kept):
            kept.append(_Region(spot, holds))
            known_bias[holds], known_ratio[holds] = spot.bias, max(spot.error_ratio, 1)
    return kept


def _is_worse(spot: Spot, known_bias: float) -> bool:
    least = min(abs(spot.bias_low), abs(spot.bias_high))
    return bool(least > _HIGH_RATIO * np.sign(spot.bias) * known_bias)


@dataclass(frozen=True, eq=False)
class _Test:
    columns: SearchedColumns
    residuals: Residuals
    tests: Sequence[BiasTest]  # by output
    is_tested: np.ndarray  # by row of `data`
    correction: float  # what each p-value is multiplied by
    alpha: float

    @classmethod
    def of(cls, context: Context, is_tested: np.ndarray, correction: float, alpha: float) -> Self:
        residuals = Residuals.of(context)
        tests = context.remember("region tests", lambda: residuals.tests(_SIZES))
        return cls(SearchedColumns.of(context), residuals, tests, is_tested, correction, alpha)

    def confirmed(self, candidates: Sequence[Candidate]) -> list[_Region]:
        pairs = ((one, self.columns.holds(one.rule)) for one in candidates)
        found = ((self.measured(one, holds), holds) for one, holds in pairs)
        return [_Region(spot, holds) for spot, holds in found if spot and spot.p_value < self.alpha]

    def with_single(self, regions: list[_Region], single: _Region) -> list[_Region]:
        """A single condition joins if its bias goes beyond the regions, or it says the same more
        simply. It then stands for those inside it that are no worse."""
        spot, holds = single
        alike = [r for r in regions if r.spot.is_about_bias and r.spot.bias * spot.bias > 0]
        twins = [r for r in alike if overlap(r.holds, holds) >= MOST_OVERLAP]
        rest = holds & ~np.any([r.holds for r in alike], axis=0)
        is_tiled = len(alike) > 1 and rest.sum() < (1 - _MOSTLY) * holds.sum()
        if (rest != holds).any() and not is_tiled and not self._is_biased(rest, spot):
            clearest = max((self._z(twin) for twin in twins), default=np.inf)
            if self._z(single) < 0.98 * clearest:
                return regions
        replaced = [
            r.spot
            for r in alike
            if holds[r.holds].mean() >= _MOSTLY * (not any(r is twin for twin in twins))
            and not _is_worse(r.spot, spot.bias * self._growth(r, single))
        ]
        return [*(r for r in regions if r.spot not in replaced), single]

    def _is_biased(self, holds: np.ndarray, like: Spot) -> bool:
        if np.count_nonzero(holds & self.is_tested) < _FEWEST_ROWS:
            return False
        sums = self._sums(holds, like.output)
        tail = self.tests[like.output].tail(sums).item()
        return sums.bias.item() * like.bias > 0 and tail < _REST_TAIL

    def _growth(self, part: _Region, whole: _Region) -> float:
        """An amount that is off by one factor everywhere is further off where it is larger."""
        sums = [self._sums(region.holds, whole.spot.output) for region in (part, whole)]
        growth = (sums[0].w_p / sums[0].w / (sums[1].w_p / sums[1].w)).item()
        return max(1.0, growth) if self.residuals.is_amount else 1.0

    def _z(self, region: _Region) -> float:
        sums = self._sums(region.holds, region.spot.output)
        return abs(sums.w_r / np.sqrt(sums.wc_v)).item()

    def measured(self, candidate: Candidate, holds: np.ndarray) -> Spot | None:
        output = candidate.output
        if np.count_nonzero(holds & self.is_tested) < _FEWEST_ROWS:
            return None
        sums, test = self._sums(holds, output), self.tests[output]
        expected = self._expected_square(sums, holds, output)
        ratio = np.sqrt(sums.mean_square / expected)
        if candidate.is_about_bias:
            tail = 2 * test.tail(sums)
        else:
            t = (sums.mean_square - SURE_RATIO**2 * expected) / sums.mean_square_error
            tail = np.where(ratio >= _HIGH_RATIO, stdtr(sums.freedom, -t), 1)
        below, above = test.margins(sums, self.alpha / 2 / self.correction)
        return Spot(
            output=output,
            rule=candidate.rule,
            is_about_bias=candidate.is_about_bias,
            n_rows=int(holds.sum()),
            n_tested=int((holds & self.is_tested).sum()),
            bias=sums.bias.item(),
            bias_low=(sums.bias - below).item(),
            bias_high=(sums.bias + above).item(),
            error_ratio=ratio.item(),
            p_value=float(np.fmin(1, tail.item() * self.correction)),
        )

    def _expected_square(self, sums: Sums, holds: np.ndarray, output: int) -> np.ndarray:
        """What the probabilities themselves imply, or else what the other rows do."""
        if self.residuals.are_events and sums.w_v > 0:
            return sums.w_v / sums.w
        others = self._sums(~holds, output) if (self.is_tested & ~holds).any() else sums
        # A tree that predicts only 0 and 1 implies no error at all, which is no yardstick.
        if self.residuals.are_events:
            return others.mean_square
        return others.w_r2 / others.w_v * sums.w_v / sums.w

    def _sums(self, holds: np.ndarray, output: int) -> Sums:
        by_output = self.residuals.terms.total(np.flatnonzero(holds & self.is_tested))
        return Sums(*np.array(by_output)[:, [output]])
