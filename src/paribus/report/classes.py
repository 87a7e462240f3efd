"""Of many classes, the few that a page speaks of."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.models.classes import class_position
from paribus.stats.segments import FEWEST_SHOWN

MOST_CLASSES = 6


def for_class(context: Context, output: str) -> Context:
    """As if the explainer had this `target_class`."""
    model, outcome = context.model, context.outcome
    if model.n_outputs == 1:
        return context

    def narrowed() -> Context:
        k = class_position(model.outputs, output) or 0
        one = replace(model, outputs=(model.outputs[k],), picked=(model.picked[k],))
        return replace(
            context,
            model=one,
            outcome=outcome and replace(outcome, values=outcome.values[:, [k]]),
            engines=replace(context.engines, model=one),
            _remembered={},
        )

    return context.remember(("for class", context.label, output), narrowed)


def only_classes(result: Any, kept: Sequence[int], **by_class: int) -> Any:
    """A result with these outputs alone. `by_class` gives the axis that has them, in each field."""

    def taken(field: Any, axis: int) -> Any:
        return tuple(field[k] for k in kept) if isinstance(field, tuple) else field.take(kept, axis)

    about = replace(result.about, outputs=taken(result.about.outputs, 0))
    fields = {name: taken(getattr(result, name), axis) for name, axis in by_class.items()}
    return replace(result, about=about, **fields)


def commonest_classes(context: Context) -> list[int]:
    """Positions among the outputs. A class of a few rows is left out: its figures are theirs."""
    if context.model.n_outputs == 1:
        return [0]
    shares = context.predictions() if context.outcome is None else context.outcome.values
    counts = shares[context.weights > 0].sum(axis=0)
    first, *rest = np.argsort(-counts, kind="stable")[:MOST_CLASSES].tolist()
    return sorted([first, *(k for k in rest if counts[k] >= FEWEST_SHOWN)])
