"""Proposing rules on some rows, and testing them on the rest with Bonferroni's correction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from paribus.context import Context
from paribus.data.table import Table
from paribus.errors import check_seed, check_share
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.level import Level
from paribus.evaluation.residuals import Residuals
from paribus.methods.weak_spots.result import Spot, WeakSpots
from paribus.methods.weak_spots.rules import Binning
from paribus.methods.weak_spots.search import Candidate, searched_boxes, single_rules
from paribus.result import About
from paribus.stats.bias import BiasTest
from paribus.stats.local_sums import Sums

_MOST_SEARCHED_ROWS, _MOST_SEARCHED_CELLS = 150_000, 10_000_000
_SIZES = np.array([5, 10, 20, 40, 80, 160, 320, 640, 1280])  # of a regression's resampled tails
_FEWEST_ROWS = 5
_HIGH_RATIO, _SURE_RATIO = 1.5, 1.2
_MOST_OVERLAP, _MOSTLY = 0.5, 0.8
_SINGLES_SHARE = 0.4  # of the chance of a false alarm; the search has the rest
_REST_TAIL = 0.001


def weak_spots(
    context: Context, *, confidence: float = 0.95, random_state: int | None = 0
) -> WeakSpots:
    context.need_outcome("weak_spots")
    check_share("confidence", confidence)
    check_seed(random_state)
    evaluation = Evaluation.of(context)
    evaluation.refuse_a_score("weak_spots")
    residuals = Residuals.of(context)
    order, n_searched = _split(context, residuals, np.random.default_rng(random_state))
    can_tell = 0 < n_searched < len(order)
    return WeakSpots(
        about=About.of(context),
        engine=evaluation.folds[0].engine.choice,
        schema=context.data.schema,
        spots=tuple(_find(context, order, n_searched, 1 - confidence) if can_tell else ()),
        n_searched=n_searched,
        n_tested=len(order) - n_searched,
        confidence=float(confidence),
        caveats=evaluation.caveats,
        level=Level.of(evaluation),
    )


def _split(
    context: Context, residuals: Residuals, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """The rows in random order, and how many of the first are searched. Clusters stay whole."""
    design, rows = residuals.design, np.flatnonzero(residuals.design.weights)
    clusters = rows if design.clusters is None else design.clusters[rows]
    lots = rng.permutation(design.n_clusters)[clusters]
    order = np.argsort(lots, kind="stable")
    size = min(len(rows) // 2, _most_rows(context.data))
    return rows[order], int(np.searchsorted(lots[order], lots[order[size]]))


def _most_rows(data: Table) -> int:
    return min(_MOST_SEARCHED_ROWS, _MOST_SEARCHED_CELLS // len(data.schema))


def _find(context: Context, order: np.ndarray, n_searched: int, alpha: float) -> list[Spot]:
    data, residuals, outputs = context.data, Residuals.of(context), range(context.model.n_outputs)
    binned = order[: _most_rows(data)]
    binning = Binning.of(data.schema.features, data.values, binned)
    # Bare decisions are off on average almost everywhere, so only their error rate says anything.
    seeks_bias = Evaluation.of(context).claims_a_level
    search = partial(searched_boxes, residuals, binning.head(n_searched), order[:n_searched])
    boxes = list(context.runner.map(partial(search, seeks_bias), outputs))
    if Evaluation.of(context).quantile:  # how far its misses go is no part of a quantile's claim
        boxes = [[box for box in found if box.is_about_bias] for found in boxes]
    singles = [single_rules(residuals, binning, binned, o) for o in outputs if seeks_bias]

    tests = context.remember("region tests", lambda: residuals.tests(_SIZES))
    is_counted = residuals.design.weights > 0
    is_unseen = np.bincount(order[n_searched:], minlength=len(data)) > 0
    share = _SINGLES_SHARE * seeks_bias
    on_unseen = _Test(data, residuals, tests, is_unseen, sum(map(len, boxes)) / (1 - share), alpha)
    n_singles = sum(n_tried for _, n_tried in singles) / _SINGLES_SHARE
    on_all = _Test(data, residuals, tests, is_counted, n_singles, alpha)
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
        if adds and all(_overlap(holds, other.holds) < _MOST_OVERLAP for other in kept):
            kept.append(_Region(spot, holds))
            known_bias[holds], known_ratio[holds] = spot.bias, max(spot.error_ratio, 1)
    return kept


def _is_worse(spot: Spot, known_bias: float) -> bool:
    least = min(abs(spot.bias_low), abs(spot.bias_high))
    return bool(least > _HIGH_RATIO * np.sign(spot.bias) * known_bias)


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Jaccard's index."""
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)


@dataclass(frozen=True, eq=False)
class _Test:
    data: Table
    residuals: Residuals
    tests: Sequence[BiasTest]  # by output
    is_tested: np.ndarray  # by row of `data`
    correction: float  # what each p-value is multiplied by
    alpha: float

    def confirmed(self, candidates: Sequence[Candidate]) -> list[_Region]:
        features, values = self.data.schema.features, self.data.values
        pairs = ((one, one.rule.holds(features, values)) for one in candidates)
        return [_Region(spot, holds) for one, holds in pairs if (spot := self._spot(one, holds))]

    def with_single(self, regions: list[_Region], single: _Region) -> list[_Region]:
        """A single condition joins if its bias goes beyond the regions, or it says the same more
        simply. It then stands for those inside it that are no worse."""
        spot, holds = single
        alike = [r for r in regions if r.spot.is_about_bias and r.spot.bias * spot.bias > 0]
        twins = [r for r in alike if _overlap(r.holds, holds) >= _MOST_OVERLAP]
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

    def _spot(self, candidate: Candidate, holds: np.ndarray) -> Spot | None:
        output = candidate.output
        if np.count_nonzero(holds & self.is_tested) < _FEWEST_ROWS:
            return None
        sums, test = self._sums(holds, output), self.tests[output]
        expected = self._expected_square(sums, holds, output)
        ratio = np.sqrt(sums.mean_square / expected)
        if candidate.is_about_bias:
            tail = 2 * test.tail(sums)
        else:
            t = (sums.mean_square - _SURE_RATIO**2 * expected) / sums.mean_square_error
            tail = np.where(ratio >= _HIGH_RATIO, stdtr(sums.freedom, -t), 1)
        if not (p_value := tail.item() * self.correction) < self.alpha:
            return None
        below, above = test.margins(sums, self.alpha / 2 / self.correction)
        return Spot(
            output=output,
            rule=candidate.rule,
            is_about_bias=candidate.is_about_bias,
            n_rows=int(holds.sum()),
            bias=sums.bias.item(),
            bias_low=(sums.bias - below).item(),
            bias_high=(sums.bias + above).item(),
            error_ratio=ratio.item(),
            p_value=p_value,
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
