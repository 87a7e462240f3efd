"""Where one model's loss is lower, and what has become of the other's weak spots."""

from typing import Literal, NamedTuple

import numpy as np

from paribus.context import Context
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.pairing import Pair
from paribus.evaluation.regions.columns import SearchedColumns, lacking, meets
from paribus.evaluation.regions.rules import Binning, Rule
from paribus.evaluation.regions.search import MOST_OVERLAP, Candidate, gain_rules, overlap, split
from paribus.evaluation.regions.spots import SURE_RATIO, Spot, Spots, tested
from paribus.stats.gaps import p_value
from paribus.stats.inference import margin

_ALPHA, _FEWEST_ROWS = 0.05, 15
_TRIFLE, _MOSTLY_GONE, _SMALLER = 0.2, 0.5, 0.75  # of the other's bias
_STANDS_OUT = 1.5  # standard errors
_ROUNDING = 1e-6  # of the predictions' size: single precision, or sums in another order

Verdict = Literal["fixed", "smaller", "remains", "reversed", "unclear"]


class Region(NamedTuple):
    rule: Rule
    n_rows: int
    difference: float
    low: float
    high: float


class Retest(NamedTuple):
    """A weak spot of the other model, and the same rows under ours."""

    other_bias: float  # with the sign that our own output gives it
    other_error_ratio: float
    spot: Spot
    verdict: Verdict


def region_scoring(pair: Pair) -> str | None:
    """A score that is a mean over the rows, and so has a value in any region."""
    own, other = pair.own, pair.other
    if own.has_probabilities and other.has_probabilities:
        return "neg_brier_score"
    if own.claims_a_level and other.claims_a_level:
        return "neg_mean_squared_error" if own.quantile is None else "neg_mean_pinball_loss"
    return "accuracy" if pair.can_decide else None


def are_alike(pair: Pair) -> bool:
    """Whether the two predict the same, to within rounding."""
    ours, theirs = pair.predictions
    return bool(np.abs(ours - theirs).max() <= _ROUNDING * np.abs(ours).mean())


def regions(pair: Pair, scoring: str, rng: np.random.Generator) -> list[Region]:
    """Sought on half of the rows, and confirmed and measured on the rest.

    A region must also stand out from the other rows, or any would do for a better model.
    """
    own = SearchedColumns.of(pair.own.context).take(pair.rows)
    has_both = pair.other.context.outcome is not None
    columns = (
        own.joined(SearchedColumns.of(pair.other.context).take(pair.other_rows))
        if has_both
        else own
    )
    order, n_searched = split(pair.design, len(columns.features), rng)
    if not 0 < n_searched < len(order):
        return []
    gains, spreads = pair.scored(scoring)[1], _spreads(pair, scoring)
    searched, is_unseen = order[:n_searched], np.bincount(order[n_searched:], None, len(order)) > 0
    binning = Binning.of(columns.features, columns.values, searched)
    rules = gain_rules(gains[searched], spreads[searched], pair.design.take(searched), binning)
    found: list[tuple[Region, np.ndarray]] = []
    for rule in rules:
        holds = columns.holds(rule)
        rows = np.flatnonzero(holds & is_unseen)
        rest = np.flatnonzero(~holds & is_unseen)
        if min(len(rows), len(rest)) < _FEWEST_ROWS:
            continue
        design = pair.design.take(rows)
        gain, variance = float(gains[rows] @ design.shares), design.variance(gains[rows])
        if scoring == "neg_brier_score":  # a region without events shows too little variance
            variance = max(variance, spreads[rows] @ design.shares**2)
        is_known = any(
            known.difference * gain > 0 and overlap(holds, its) >= MOST_OVERLAP
            for known, its in found
        )
        others = pair.design.take(rest)
        excess = np.sign(gain) * (gain - gains[rest] @ others.shares)
        if is_known or excess < _STANDS_OUT * np.sqrt(variance + others.variance(gains[rest])):
            continue
        if p_value(gain, variance, design.n_effective) * len(rules) < _ALPHA:
            reach = margin(variance, design.n_effective, 1 - _ALPHA / len(rules))
            found.append((Region(rule, int(holds.sum()), gain, gain - reach, gain + reach), holds))
    return sorted((one for one, _ in found), key=lambda r: -abs(r.difference) * r.n_rows**0.5)


def _spreads(pair: Pair, scoring: str) -> np.ndarray:
    """The variance of each row's gain, if the truth lies midway. Exact for the Brier score."""
    if scoring == "accuracy":
        return 1.0 * np.not_equal(*pair.decisions)
    gaps, middle = np.subtract(*pair.predictions), pair.predictions.mean(axis=0).clip(0, 1)
    if scoring != "neg_brier_score":
        return gaps[0] ** 2 * pair.own.variances[pair.rows, 0]
    return 4 * np.maximum((gaps**2 * middle).sum(axis=0) - (gaps * middle).sum(axis=0) ** 2, 0)


def retests(pair: Pair, other: Context) -> list[Retest] | None:
    """`other` is as the user gave it. None if either model cannot have weak spots."""
    other = other if pair.is_moved and other.outcome else pair.other.context
    if other.outcome is None or "score" in (pair.own.model.predicts, other.model.predicts):
        return None
    found, n_rows, results = Spots.of(other), len(pair.own.weights), []

    def by_our_row(flags: np.ndarray) -> np.ndarray:
        return np.bincount(pair.rows, flags[pair.other_rows], n_rows) > 0

    for spot in found.spots:
        output = _our_output(pair, spot.output)
        if output is None or lacking(spot.rule, pair.other.context.data):
            continue
        if spot.is_about_bias and not Evaluation.of(pair.own.context).claims_a_level:
            continue
        # The rows that proposed a rule lean its way by chance, under any model.
        is_fair = np.ones(len(pair.other.weights), bool)
        if other is pair.other.context and spot.n_tested < spot.n_rows:
            is_fair = ~found.is_searched
        holds = by_our_row(meets(spot.rule, pair.other.context.data))
        candidate = Candidate(output, spot.rule, spot.is_about_bias)
        ours = tested(pair.own.context, candidate, holds, by_our_row(is_fair), len(found.spots))
        if ours is not None:
            bias = -spot.bias if pair.is_flipped else spot.bias
            results.append(Retest(bias, spot.error_ratio, ours, _verdict(ours, bias)))
    return results


def _our_output(pair: Pair, output: int) -> int | None:
    picked = pair.own.model.picked
    if len(pair.classes) <= 2:
        return 0
    position = pair.classes[pair.other.model.picked[output]]
    return picked.index(position) if position in picked else None


def _verdict(ours: Spot, other_bias: float) -> Verdict:
    if not ours.is_about_bias:
        if ours.p_value < _ALPHA:
            return "remains"
        return "fixed" if ours.error_ratio < SURE_RATIO else "unclear"
    least, most = sorted((ours.bias_low / other_bias, ours.bias_high / other_bias))
    share, furthest = ours.bias / other_bias, max(most, -least)
    if furthest < _TRIFLE:
        return "fixed"
    if least > 0:
        return "smaller" if most < 1 and share < _SMALLER else "remains"
    if most < 0:
        return "reversed"
    return "fixed" if furthest < 1 and share < _MOSTLY_GONE else "unclear"
