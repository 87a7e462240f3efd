"""The share of the rows that tree models were grown on, from all that their leaves record."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from paribus.engines.training_rows.counts import (
    Counted,
    are_unweighted,
    counted_share,
    draw_probes,
    scatter,
)
from paribus.engines.training_rows.gains import Slope, slope_of, weak_gains
from paribus.engines.training_rows.learners import Learner
from paribus.engines.training_rows.memorised import memorised_share
from paribus.engines.training_rows.routes import Routes, route
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader

# For a first look, and for a second if that is in doubt: the leaves to read, the rows to send down
# a tree in all, and the trees to read whatever their size.
_LOOKS = ((1500, 200_000, 2), (8000, 600_000, 8))
_FEWEST_SMALL_TREES = 16
_P_VALUE = 0.003
_LEAST_Z, _SURE_Z = 2.4, 4  # for the counts and the slope together, and for the slope alone
_LEAST_SHARE, _MOSTLY, _GREATEST_SHARE = 0.2, 0.75, 1.35
_DOUBTED_SHARE = 0.45  # a second look is taken unless this much is ruled out
_PRECISE = 0.15  # a standard error


def grown_share(learners: Sequence[Learner], *, do_rows_repeat: bool) -> float | None:
    """Zero unless it is clearly more, and None if there are no trees that take these rows."""
    learners = [one for one in learners if _size(one)]
    if not learners:
        return None
    counted, slope, probes, read = None, None, draw_probes(learners[0].n_rows), 0
    for look in _LOOKS:
        rounds = [_n_rounds(one, len(learners), *look) for one in learners]
        if sum(rounds) < 1.5 * read:
            break
        read, routed = sum(rounds), _routed(learners, rounds)
        if not routed:
            return None
        counted = counted_share([scatter(*pair, probes) for pair in routed])
        is_small = counted is not None and _is_small(counted)
        if is_small and not any(_may_understate(*pair) for pair in routed):
            return 0
        slope = slope_of([found for pair in routed if (found := weak_gains(*pair))])
        if is_small or (counted and counted.p_value < _P_VALUE and counted.error < 1.5 * _PRECISE):
            break
    return _judged(counted, slope, do_rows_repeat) or _memorised(learners)


def _is_small(counted: Counted) -> bool:
    return counted.share + 2 * counted.error < _DOUBTED_SHARE and counted.p_value > 10 * _P_VALUE


def _may_understate(routes: Routes, learner: Learner) -> bool:
    """Held-out rows have other Hessians than training rows, and weights may be unknown."""
    is_weighed = routes.training.measure != "rows" and not are_unweighted(routes)
    has_own_hessians = routes.training.measure == "hessians" and learner.has_classes
    return is_weighed or has_own_hessians or learner.is_indirect


def _judged(counted: Counted | None, slope: Slope | None, do_rows_repeat: bool) -> float:
    is_counted = False
    if counted and counted.p_value < _P_VALUE and counted.share > _LEAST_SHARE:
        # New rows of the same people divide as the old did, and more exactly than a sample can.
        least = counted.share - counted.error * (counted.p_value > 1e-9)
        least = max(least, min(counted.share, _MOSTLY))
        if least > _GREATEST_SHARE or (slope and slope.rules_out(least, do_rows_repeat)):
            return 0
        if counted.error < _PRECISE or slope is None:
            return counted.share
        is_counted = True
    if slope is None:
        return 0
    shares, errors = np.array([slope.share, *([counted[:2]] if counted else [])]).T
    is_clear = shares @ errors**-2 > _LEAST_Z * np.sqrt((errors**-2).sum())
    do_agree = shares[-1] + 2 * errors[-1] > _MOSTLY
    # Weights and encoders make the counts understate the share, so less is asked of the slope.
    is_steep = shares[0] > (_SURE_Z if slope.is_exact else _SURE_Z - 1) * errors[0]
    if not (is_counted or (is_clear and do_agree) or is_steep):
        return 0
    # The test takes the least share that the slope allows, and the estimate a likelier one.
    shares[0] = (shares[0] + slope.value / slope.drawn) / 2
    share = np.average(shares, weights=errors**-2)
    return max(share if do_agree else shares[0], _LEAST_SHARE)


def _memorised(learners: Sequence[Learner]) -> float:
    for learner in learners[:2]:
        with suppress(Unreadable):
            if share := memorised_share(learner):
                return share
    return 0


def _routed(learners: Sequence[Learner], rounds: Sequence[int]) -> list[tuple[Routes, Learner]]:
    routed = []
    for learner, n_rounds in zip(learners, rounds, strict=True):
        with suppress(Unreadable):
            if reader := find_reader(learner.estimator, n_rounds):
                routed.append((route(reader, learner.rows), learner))
    return routed


def _size(learner: Learner) -> tuple[int, int] | None:
    """The trees and one tree's leaves. None if it is no tree model, or is not fitted."""
    try:
        reader = find_reader(learner.estimator)
        size = reader.size() if reader else None
        return (size.n_trees, size.n_leaves) if size else None
    except Exception:
        return None


def _n_rounds(learner: Learner, n_learners: int, n_leaves: int, n_steps: int, fewest: int) -> int:
    n_trees, leaves_each = _size(learner) or (0, 1)
    wanted = min(n_leaves // leaves_each, max(n_steps // learner.n_rows, _FEWEST_SMALL_TREES))
    n_classes = len(getattr(learner.estimator, "classes_", ()))
    per_round = n_classes if n_classes > 2 and n_trees % n_classes == 0 else 1
    return max(1, min(max(wanted, fewest) // n_learners, n_trees) // per_round)
