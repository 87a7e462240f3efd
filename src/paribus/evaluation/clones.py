"""The clones that stand in for the model under `cv`, and whether they can.

An estimator does not record what it was fitted to. If not to `y`, its clones are another model.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from paribus._runtime.blocks import evenly_spaced
from paribus.context import Context, Split
from paribus.errors import InputError
from paribus.models.model import Model
from paribus.models.refit import refit, target_scales
from paribus.models.trial import spearman
from paribus.text import contrasted

_COMPARED_ROWS = 1000
_SURELY = 5  # standard errors
_FAR = 0.5  # of the outcomes' standard deviation
_FACTOR = 1.5


class _Pair(NamedTuple):
    """One output of the model and of a clone, for the same rows."""

    own: np.ndarray
    clone: np.ndarray
    y: np.ndarray
    spread: float  # of the outcomes in all of `data`
    shift: float  # from their mean there to that in the clone's rows, as in a split by time


def fit_clones(context: Context, model: Model, splits: list[Split]) -> list[Model]:
    """One for each split, fitted to `y` on the first scale that makes them like the model."""
    y, weights = context.need_outcome("cv").given, context.weights if context.is_weighted else None
    fit = partial(refit, model, context.data, y, weights, exposure=context.exposure)
    trains = [split.train for split in splits]
    largest, why = int(np.argmax([*map(len, trains)])), None
    for scale in target_scales(model, context.data, y):
        clones = list(context.runner.map(partial(fit, scale=scale), trains))
        if not (why := _why_unlike(context, model, clones[largest], splits[largest])):
            return clones
    raise InputError(
        f"cv refits clones of the model to y, and they are not like it: {why}. So it was fitted to "
        "another outcome, scale or weighting. Pass held-out rows as data without cv, or a model "
        "that is fitted to y itself, such as a TransformedTargetRegressor."
    )


def _why_unlike(context: Context, model: Model, clone: Model, split: Split) -> str | None:
    """A model of high variance is like its clone only on rows that both have seen, or neither.

    So a difference on the clone's training rows is excused if the others do not show it at all.
    """
    outcomes = _outcomes(context, model)
    counted = outcomes[context.weights > 0]
    spreads = counted.std(axis=0)
    shifts = np.abs(outcomes[split.train].mean(axis=0) - counted.mean(axis=0))

    def pairs(rows: np.ndarray) -> list[_Pair]:
        rows = rows[context.weights[rows] > 0]
        if len(rows) < 2:
            return []
        rows = rows[evenly_spaced(len(rows), _COMPARED_ROWS)]
        data = context.data
        own, theirs = (one.predict(data.schema.decode(data.values[rows])) for one in (model, clone))
        return [*map(_Pair, own.T, theirs.T, outcomes[rows].T, spreads, shifts)]

    tests = (
        [_other_order] if model.predicts == "score" else [_other_level, _other_size, _other_order]
    )
    for output, seen in enumerate(pairs(split.train)):
        for test in tests:
            if why := test(seen, _SURELY / np.sqrt(len(seen.y))):
                unseen = pairs(split.test)
                if not unseen or test(unseen[output], 0):
                    return why
    return None


def _outcomes(context: Context, model: Model) -> np.ndarray:
    """In the shape and the direction of the model's predictions."""
    outcome, exposure = context.need_outcome("cv"), context.exposure
    if outcome.class_positions is not None:
        return 1.0 * (outcome.class_positions[:, None] == np.array(model.picked))
    values = np.abs(outcome.values) if model.has_censoring else outcome.values
    values = -values if model.is_reversed else values
    return values if exposure is None else values / np.where(exposure, exposure, 1)[:, None]


def _other_level(pair: _Pair, chance: float) -> str | None:
    """`chance` is the share of a standard deviation that sampling could account for."""
    own, theirs = pair.own.mean(), pair.clone.mean()
    gap, least = abs(own - theirs) - 2 * pair.shift, min(own, theirs)
    is_far = gap > _FAR * pair.spread or (pair.y.min() >= 0 and gap > (_FACTOR - 1) * least)
    if not is_far or gap <= chance * pair.spread or not pair.spread:
        return None
    return "their predictions average {}, and its own {}".format(*contrasted(theirs, own))


def _other_size(pair: _Pair, chance: float) -> str | None:
    own, theirs = pair.own.std(), pair.clone.std()
    is_far = abs(own - theirs) - 2 * pair.shift > max(_FAR / 2, chance) * pair.spread > 0
    if not is_far or max(own, theirs) < _FACTOR * min(own, theirs):
        return None
    return "their predictions have a standard deviation of {}, and its own {}".format(
        *contrasted(theirs, own)
    )


def _other_order(pair: _Pair, chance: float) -> str | None:
    """Only a model that clearly ranks the outcomes has an order that its clones must share."""
    skill = spearman(pair.own, pair.y)
    if skill > chance and spearman(pair.own, pair.clone) < skill / 3:
        return "they put the rows in another order"
    return None
