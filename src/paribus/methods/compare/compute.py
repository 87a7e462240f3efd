"""Paired differences of scores. For AUC, the difference of influences is DeLong's test (1988)."""

from collections.abc import Iterator

import numpy as np

from paribus.context import Context
from paribus.errors import InputError, check_seed
from paribus.evaluation.pairing import Pair
from paribus.evaluation.scores import ranking_score, usual_scores
from paribus.methods.compare.decisions import Disagreement
from paribus.methods.compare.regions import are_alike, region_scoring, regions, retests
from paribus.methods.compare.result import Comparison, Difference
from paribus.result import About, distinct_labels
from paribus.stats.gaps import p_value
from paribus.stats.inference import margin
from paribus.stats.scores import SCORES


def compare(context: Context, other: Context, *, random_state: int | None = 0) -> Comparison:
    context.need_outcome("compare")
    check_seed(random_state)
    pair = Pair.of(context, other)
    label, other_label = distinct_labels([context.label, other.label])
    if pair.design.n_effective < 1.5:
        raise InputError("compare needs at least two rows that are independent of each other.")
    if not (differences := tuple(_differences(pair))):
        raise InputError(
            f"{label!r} and {other_label!r} have no score in common on these rows. To compare a "
            "score with labels, give it a cutoff."
        )
    scoring = region_scoring(pair)
    is_worth_searching = scoring == "accuracy" or not are_alike(pair)
    rng = np.random.default_rng(random_state)
    found = retests(pair, other)
    return Comparison(
        about=About.of(context),
        engine=pair.own.folds[0].engine.choice,
        other=other_label,
        differences=differences,
        n_rows=len(pair.rows),
        n_unpaired=max(len(pair.own.counted), len(pair.other.counted)) - len(pair.rows),
        is_moved=pair.is_moved,
        disagreement=Disagreement.of(pair, (label, other_label)) if pair.can_decide else None,
        region_scoring=scoring,
        found_regions=tuple(regions(pair, scoring, rng) if scoring and is_worth_searching else ()),
        retests=None if found is None else tuple(found),
        caveats=(pair.own.caveats, pair.other.caveats if pair.other.context.outcome else None),
    )


def _differences(pair: Pair) -> Iterator[Difference]:
    design, is_same = pair.design, are_alike(pair)
    for name in _shared_scores(pair):
        scores, influence = pair.scored(name)
        if not np.isfinite(scores).all():
            continue
        difference, variance = scores[0] - scores[1], design.variance(influence)
        is_rounding = abs(difference) <= 1e-12 * abs(scores[0])
        if is_rounding or (is_same and SCORES[name].reads != "decisions"):
            difference = 0.0
        reach = margin(variance, design.n_effective)
        yield Difference(
            name, scores[0], scores[1], difference, difference - reach, difference + reach,
            p_value(difference, variance, design.n_effective),
        )  # fmt: skip


def _shared_scores(pair: Pair) -> list[str]:
    """Those of our usual ones that the other model can be given too."""
    own, other = pair.own, pair.other
    if not own.model.is_classifier and "score" in (own.model.predicts, other.model.predicts):
        names = [ranking_score(own.model, other.model)]
    else:
        names = usual_scores(own)
    can_read = {
        "ranks": other.has_probabilities or other.model.predicts == "score",
        "decisions": other.can_decide,
        "probabilities": other.has_probabilities,
        "levels": other.claims_a_level,
    }
    is_positive = pair.predictions[1].min() > 0
    flags_any = not pair.can_decide or (pair.decisions == own.rule.target).any(axis=1).all()
    return [
        name
        for name in names
        if can_read.get(SCORES[name].reads, True)
        and SCORES[name].is_defined(pair.truth)
        and (is_positive or "deviance" not in name)
        and (flags_any or name != "precision")
    ]
