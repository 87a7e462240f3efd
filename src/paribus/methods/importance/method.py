"""From the arguments to the result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paribus.context import Context
from paribus.data.schema import Schema, as_list
from paribus.engines.interface import EngineChoice, Job
from paribus.errors import InputError, check_count, check_flag, check_seed
from paribus.evaluation.held_out import HeldOut, caveat
from paribus.methods.importance.falls import falls_by_engine, falls_by_model
from paribus.methods.importance.pooling import parts_of, pooled
from paribus.methods.importance.result import Importance
from paribus.methods.importance.scorers import ModelScorer
from paribus.methods.importance.scoring import is_negated, named_scorings, read_scorer
from paribus.methods.importance.shuffling import Shuffling
from paribus.result import About

_ROUNDING = 1e-13


def permutation_importance(
    context: Context,
    scoring: Any,
    n_repeats: int,
    groups: Any,
    conditional: bool,
    random_state: int | None,
) -> Importance:
    context.need_outcome("permutation_importance")
    check_count("n_repeats", n_repeats)
    check_seed(random_state)
    check_flag("conditional", conditional)
    scorings = named_scorings(context, scoring)
    sets = _feature_sets(context.data.schema, groups)
    parts = parts_of(context, scorings, np.random.default_rng(random_state))
    if not parts:
        return _importance(context, scorings, sets, n_repeats, conditional, random_state)
    seeds = np.random.default_rng(random_state).integers(2**32, size=len(parts)).tolist()
    results = [
        _importance(context.on_rows(rows), scorings, sets, n_repeats, conditional, seed)
        for rows, seed in context.runner.each(list(zip(parts, seeds, strict=True)))
    ]
    return pooled(context, parts, results)


def _importance(
    context: Context,
    scorings: dict[str, Any],
    sets: dict[str, tuple[int, ...]],
    n_repeats: int,
    conditional: bool,
    random_state: int | None,
) -> Importance:
    width = round(sum(map(len, sets.values())) / len(sets))
    job = Job(len(context.data), n_repeats * len(sets), len(sets), width)
    held_out = HeldOut.of(context, "permutation_importance", job)
    scorers = {name: read_scorer(context, held_out, name, s) for name, s in scorings.items()}
    shuffling = Shuffling.draw(
        context.data, held_out, list(sets.values()), n_repeats, conditional, random_state,
        needs_batches=not all(scorer.has_influence for scorer in scorers.values()),
    )  # fmt: skip

    on_model = {name: s for name, s in scorers.items() if isinstance(s, ModelScorer)}
    on_engine = {name: s for name, s in scorers.items() if not isinstance(s, ModelScorer)}
    found = falls_by_engine(context.runner, shuffling, on_engine) if on_engine else {}
    found |= {name: falls_by_model(context.runner, shuffling, s) for name, s in on_model.items()}

    baseline = np.array([found[name].baseline for name in scorers])
    falls = np.array([found[name].falls for name in scorers])
    margins = np.array([found[name].margins for name in scorers])
    is_unused = np.abs(falls).max(axis=2) <= _ROUNDING * np.abs(baseline)[:, None]
    falls[is_unused], margins[is_unused] = 0, 0
    calls_model = EngineChoice("generic", "the scorer calls the model itself")
    return Importance(
        about=About.of(context),
        engine=held_out.parts[0].engine.choice if on_engine else calls_model,
        scorings=tuple(scorers),
        are_errors=tuple(is_negated(name, scorings[name], s) for name, s in scorers.items()),
        features=tuple(sets),
        baseline=baseline,
        falls=falls,
        margins=margins,
        n_rows=len(held_out),
        is_conditional=bool(conditional),
        caveat=caveat(context),
    )


def _feature_sets(schema: Schema, groups: Any) -> dict[str, tuple[int, ...]]:
    """What is shuffled together: each group, and each feature that is in none."""
    if not isinstance(groups, Mapping | None):
        raise InputError(
            f"groups={groups!r} must map a name to the features that are shuffled together, "
            "such as {'size': ['area', 'rooms']}."
        )
    sets = {
        str(name): tuple(schema.positions(as_list(members), f"groups[{name!r}]"))
        for name, members in (groups or {}).items()
    }
    grouped = {position for members in sets.values() for position in members}
    for position, name in enumerate(schema.names):
        if position not in grouped and sets.setdefault(name, (position,)) != (position,):
            raise InputError(
                f"groups has a group named {name!r}, and so is a feature outside it. "
                "Rename the group, or put the feature in it."
            )
    return sets
