"""From the arguments to the result."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from paribus.context import Context
from paribus.engines.interface import Job
from paribus.errors import check_seed, check_share
from paribus.evaluation.held_out import caveat
from paribus.methods.weak_spots.result import Spot, WeakSpots
from paribus.methods.weak_spots.thresholds import Binning
from paribus.result import About

if TYPE_CHECKING:
    from paribus.evaluation.evidence import Evidence


_MOST_SEARCHED_ROWS, _MOST_SEARCHED_CELLS = 150_000, 10_000_000


def weak_spots(context: Context, confidence: float, random_state: int | None) -> WeakSpots:
    from paribus.evaluation.evidence import Evidence

    context.need_outcome("weak_spots")
    check_share("confidence", confidence)
    check_seed(random_state)
    evidence = Evidence.of(context)
    searched, is_tested = _split(context, evidence, np.random.default_rng(random_state))
    can_tell = len(searched) > 0 and is_tested.any()
    return WeakSpots(
        about=About.of(context),
        engine=context.engine(Job(len(context.data))).choice,
        schema=context.data.schema,
        spots=tuple(_find(context, evidence, searched, is_tested, confidence) if can_tell else ()),
        n_searched=len(searched),
        n_tested=int(is_tested.sum()),
        confidence=float(confidence),
        caveat=caveat(context),
    )


def _find(
    context: Context,
    evidence: "Evidence",
    searched: np.ndarray,
    is_tested: np.ndarray,
    confidence: float,
) -> list[Spot]:
    from paribus.methods.weak_spots.candidates import candidates
    from paribus.methods.weak_spots.confirming import SIZES, Confirmer

    data, model = context.data, context.model
    binning = Binning.of(data.schema.features, data.values, searched)
    # Bare decisions are off on average almost everywhere, so only their error rate says anything.
    seeks_bias = context.has_probabilities or not model.is_classifier
    search = partial(candidates, evidence, binning, searched, seeks_bias)
    by_output = list(context.runner.map(search, range(model.n_outputs)))
    tests = context.remember("region tests", lambda: evidence.tests(SIZES))
    confirmer = Confirmer(data, evidence, tests, is_tested, sum(map(len, by_output)), confidence)
    with np.errstate(divide="ignore", invalid="ignore"):
        spots = [spot for proposed in by_output for spot in confirmer.confirmed(proposed)]
    return sorted(spots, key=lambda spot: (not spot.is_about_bias, -spot.severity))


def _split(
    context: Context, evidence: "Evidence", rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to search, in random order, and a flag on those to test. Copies stay together."""
    from paribus.evaluation.evidence import fingerprints

    values, is_counted = context.data.values, evidence.weights > 0
    lots = rng.permutation(len(values))
    copied = np.flatnonzero(evidence.copy_weights > evidence.weights)
    if len(copied):
        kinds = fingerprints(values) + fingerprints(evidence.residuals[:, :1].round(9))
        _, first, kind = np.unique(kinds[copied], return_index=True, return_inverse=True)
        lots[copied] = lots[copied[first]][kind]
    order = np.flatnonzero(is_counted)[np.argsort(lots[is_counted], kind="stable")]
    size = min(len(order) // 2, _MOST_SEARCHED_ROWS, _MOST_SEARCHED_CELLS // values.shape[1])
    is_tested = is_counted & (lots >= lots[order[size]])
    return order[~is_tested[order]], is_tested
