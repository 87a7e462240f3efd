"""Whether the rows bear out the splits that are too weak to be more than noise.

A split records how the training residuals differ between its sides. Training rows repeat that
difference in full, so their residuals have a slope of 1 on it. Held-out rows repeat only the part
that is signal, which is small where the best split that could be found gained no more than chance.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from paribus.engines.training_rows.counts import are_unweighted
from paribus.engines.training_rows.learners import Learner
from paribus.engines.training_rows.routes import Routes

_STAGES = 6  # splits are judged weak in groups: by stage of boosting, and by size
_SIZES = 8
_WEAK = 4  # a group's gain, as a multiple of what any one split of pure noise would gain
_LEAST_STRENGTH = 2
_STEEPEST = 1.35  # on all splits; past it the leaves are not the steps that they are taken for
# The most that held-out rows were seen to repeat on real tables, by the splits' strength, and how
# far off that may be. A forest's splits are weak for being small, and keep more signal.
_BOOSTED_SIGNAL, _FOREST_SIGNAL, _SIGNAL_PER_STRENGTH, _SIGNAL_ERROR = 0.12, 0.2, 0.12, 0.07


class Gains(NamedTuple):
    """Of one model's weak splits."""

    repeated: np.ndarray  # by row; over `gain`, they sum to the slope
    gain: float
    noise: float
    drawn: float  # the share of the training rows that grew each tree
    is_boosted: bool
    is_exact: bool  # the residuals are those that the trees were fitted to


class Slope(NamedTuple):
    value: float
    error: float
    signal: float  # the most that held-out rows give
    drawn: float
    is_boosted: bool
    is_exact: bool

    @property
    def share(self) -> tuple[float, float]:
        """At least, and its standard error."""
        span = self.drawn * (1 - self.signal)
        return (self.value - self.signal) / span, np.hypot(self.error, _SIGNAL_ERROR) / span

    def rules_out(self, share: float, do_rows_repeat: bool) -> bool:
        """As when the same people have new outcomes."""
        drawn = self.drawn * min(share, 1)
        # An overfitted booster has a negative slope on the other rows.
        slack = 0.12 + 0.6 * (1 - drawn) if self.is_boosted else 0.03
        slack = min(slack, 0.2 * (1 - drawn) + 0.02) if do_rows_repeat else slack
        least = max(drawn - slack, 0.55 * drawn)
        return self.is_exact and self.value + 2 * self.error < least


def slope_of(gains: Sequence[Gains]) -> Slope | None:
    if not gains:
        return None
    repeated = np.mean([one.repeated / one.gain for one in gains], axis=0)
    is_boosted, is_exact = any(one.is_boosted for one in gains), all(one.is_exact for one in gains)
    # A few wild residuals can make the splits seem weaker than they are.
    strength = max(fmean(one.gain / one.noise for one in gains), _LEAST_STRENGTH)
    signal = (_BOOSTED_SIGNAL if is_boosted else _FOREST_SIGNAL) + _SIGNAL_PER_STRENGTH * strength
    error, drawn = repeated.std() * len(repeated) ** 0.5, fmean(one.drawn for one in gains)
    return Slope(repeated.sum(), error, signal, drawn, is_boosted, is_exact)


def weak_gains(routes: Routes, learner: Learner) -> Gains | None:
    training, ensemble, y = routes.training, routes.ensemble, learner.y
    if y is None or not training.learning_rate or not len(routes.splits):
        return None
    is_weighted = training.is_weighted or not are_unweighted(routes)
    g, h = _residuals(routes, learner, y, is_weighted)
    splits, sides, counts = routes.splits, routes.sides, routes.recorded
    sums, found = routes.sums(g), routes.sums(h)
    if training.measure == "hessians":
        grown = counts + 1e-12
    else:
        tally = routes.sums(learner.weights if is_weighted and training.measure != "rows" else 1.0)
        grown = counts * (found + h.mean()) / (tally + 1) + 1e-12
    if is_weighted and training.measure != "rows" and grown[0] < found[0] / 2:
        return None  # the weights were light, so the counts do not tell how strong a split is
    steps = ensemble.values[:, 0] / training.learning_rate
    means = routes.add_up(steps * (grown + training.l2)) / routes.add_up(grown)
    # A booster's first tree may hold its starting value too.
    is_read = (counts[sides] > 0).all(axis=0) & (splits >= ensemble.starts[1] * training.is_boosted)
    contrasts, centres = (means[sides] - means[splits]) * is_read, means[splits]
    gains = (contrasts**2 * found[sides]).sum(axis=0)
    if ensemble.link == "identity":
        spread = routes.sums(g * g / h.clip(1e-12))[splits] - 2 * centres * sums[splits]
        spread += centres**2 * found[splits]
    else:
        spread = found[splits]
    noise = is_read * spread / grown[splits]
    stage = (np.searchsorted(ensemble.starts, splits, "right") - 1) * _STAGES // ensemble.n_trees
    size = (np.log2(counts[0] / counts[splits].clip(1e-12)) / 2).clip(0, _SIZES - 1).astype(int)
    group = stage * _SIZES * training.is_boosted + size
    is_weak = (np.bincount(group, gains) < _WEAK * np.bincount(group, noise))[group]
    repeated = (contrasts * (sums[sides] - centres * found[sides])).sum()
    if not gains[is_weak].sum() > 0 or repeated > _STEEPEST * gains.sum():
        return None
    paths = np.zeros((2, len(means)))
    paths[:, sides] = contrasts * is_weak, contrasts * is_weak * centres
    along, offset = (routes.add_down(path)[routes.leaves] for path in paths)
    is_exact = not (is_weighted or learner.is_indirect or training.moved_columns)
    return Gains(
        (along * g - offset * h).sum(axis=0),
        gains[is_weak].sum(),
        noise[is_weak].sum(),
        training.share * learner.drawn,
        training.is_boosted,
        is_exact,
    )


def _residuals(
    routes: Routes, learner: Learner, y: np.ndarray, is_weighted: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`(trees, rows)`: the negative gradients that each tree was given, and their Hessians."""
    ensemble, shape = routes.ensemble, routes.leaves.shape
    if learner.has_classes:
        y = y == (ensemble.first_sum[:, None] if ensemble.n_sums > 1 else 1)
    weights = learner.weights if is_weighted else np.ones(shape[1])
    if not routes.training.is_boosted:
        return np.broadcast_to(weights * y, shape), np.broadcast_to(weights, shape)
    if is_weighted and learner.has_classes and ensemble.n_sums == 1 and 0 < y.mean() < 1:
        # Where boosting has settled, the class weights balance the residuals.
        last = weights * np.abs(y - routes.predictions[-1])
        weights = weights * np.where(y, last[~y].sum() / last[y].sum(), 1)
        weights = weights if routes.training.class_weights else weights / weights.mean()
    return weights * (y - routes.predictions), weights * routes.hessians
