"""Permutation importance (Breiman, 2001; Fisher, Rudin and Dominici, 2019), from the arguments."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from paribus._runtime.blocks import Runner
from paribus.context import Context
from paribus.data.schema import Schema, as_list
from paribus.engines.interface import EngineChoice, Job
from paribus.errors import InputError, check_count, check_flag, check_seed
from paribus.evaluation.evaluation import Evaluation, ScoredRows
from paribus.methods.importance.permutations import Permutations, drops_by_engine, drops_by_model
from paribus.methods.importance.result import Importance
from paribus.methods.importance.scorers import (
    ModelScorer,
    Scorer,
    Scoring,
    is_negated,
    named_scorings,
    read_scorer,
)
from paribus.result import About

PART_ROWS = 100_000
MOST_REPEATS, _MOST_DONORS = 10_000, 500_000_000
_LEAST_OF_A_CLASS = 20
_ROUNDING = 1e-13
# Scores whose value on the whole is, up to chance, a mean of those on random parts.
_POOLED = (
    "r2", "roc_auc", "roc_auc_ovr", "accuracy", "neg_log_loss", "neg_brier_score",
    "neg_mean_squared_error", "neg_mean_absolute_error",
)  # fmt: skip


class _Measured(NamedTuple):
    baseline: np.ndarray  # (scorings,)
    drops: np.ndarray  # (scorings, sets, repeats)
    margins: np.ndarray  # (scorings, sets)


def permutation_importance(
    context: Context,
    *,
    scoring: Scoring = None,
    n_repeats: int = 10,
    groups: Mapping[str, Sequence[str]] | None = None,
    conditional: bool = False,
    random_state: int | None = 0,
    max_rows: int | None = None,
) -> Importance:
    """`max_rows` takes about so many rows at random, for the default score."""
    context.need_outcome("permutation_importance")
    _check_repeats(n_repeats, len(context.data))
    check_seed(random_state)
    check_flag("conditional", conditional)
    sets = _feature_sets(context.data.schema, groups)
    width = round(sum(map(len, sets.values())) / len(sets))
    job = Job(len(context.data), n_repeats * len(sets), len(sets), width)
    evaluation = Evaluation.of(context, job)
    scorings = named_scorings(evaluation, scoring)
    scorers = {name: read_scorer(evaluation, name, one) for name, one in scorings.items()}

    scored, rng = evaluation.scored, np.random.default_rng(random_state)
    measure = partial(_measure, context.runner, scorers, [*sets.values()], n_repeats, conditional)
    can_pool = all(scorings[n] == n in _POOLED and s.has_influence for n, s in scorers.items())
    parts = _parts(scored, max_rows or PART_ROWS, rng)[: 1 if max_rows else None]
    if can_pool and parts:
        seeds = rng.integers(2**32, size=len(parts)).tolist()
        work = context.runner.each(list(zip(parts, seeds, strict=True)))
        found = [measure(scored.take(rows), seed) for rows, seed in work]
        baseline, drops, margins = _pooled(scored, parts, found, [*scorers])
    else:
        (baseline, drops, margins), parts = measure(scored, random_state), [scored.rows]

    is_unused = np.abs(drops).max(axis=2) <= _ROUNDING * np.abs(baseline)[:, None]
    drops[is_unused], margins[is_unused] = 0, 0
    calls_model = all(isinstance(scorer, ModelScorer) for scorer in scorers.values())
    by_model = EngineChoice("generic", "the scorer calls the model itself")
    return Importance(
        about=About.of(context),
        engine=by_model if calls_model else scored.engines[0].choice,
        scorings=tuple(scorers),
        are_errors=tuple(is_negated(name, scorings[name], s) for name, s in scorers.items()),
        features=tuple(sets),
        baseline=baseline,
        falls=drops,
        margins=margins,
        n_rows=sum(map(len, parts)),
        is_conditional=bool(conditional),
        caveats=evaluation.caveats,
    )


def _check_repeats(n_repeats: int, n_rows: int) -> None:
    check_count("n_repeats", n_repeats)
    if n_repeats > (most := max(100, min(MOST_REPEATS, _MOST_DONORS // n_rows))):
        raise InputError(
            f"n_repeats={n_repeats:,} is over the limit of {most:,} for {n_rows:,} rows. Beyond a "
            "few dozen, more repeats hardly narrow the intervals."
        )


def _measure(
    runner: Runner,
    scorers: Mapping[str, Scorer],
    sets: list[tuple[int, ...]],
    n_repeats: int,
    conditional: bool,
    scored: ScoredRows,
    random_state: int | None,
) -> _Measured:
    permutations = Permutations.draw(
        scored,
        sets,
        n_repeats=n_repeats,
        conditional=conditional,
        random_state=random_state,
        needs_batches=not all(scorer.has_influence for scorer in scorers.values()),
    )
    on_model = {name: s for name, s in scorers.items() if isinstance(s, ModelScorer)}
    on_engine = {name: s for name, s in scorers.items() if not isinstance(s, ModelScorer)}
    found = drops_by_engine(runner, permutations, on_engine) if on_engine else {}
    found |= {name: drops_by_model(runner, permutations, s) for name, s in on_model.items()}
    parts = ((found[n].baseline, found[n].values, found[n].margins) for n in scorers)
    return _Measured(*map(np.array, zip(*parts, strict=True)))


def _parts(scored: ScoredRows, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Random parts of very many rows, or nothing if the rows are best taken whole.

    A score needs the predictions for all its rows at once. Those of a million rows fit in memory
    for only a few features, and the engine would walk the rows again for each few.
    """
    classes = scored.truth.classes
    rarest = len(scored) if classes is None else np.unique(classes, return_counts=True)[1].min()
    n_parts = min(round(len(scored) / size), rarest // _LEAST_OF_A_CLASS)
    n_parts = min(n_parts, scored.design.n_clusters // _LEAST_OF_A_CLASS)
    if len(scored) < 2 * size or n_parts < 2:
        return []
    part = scored.design.folds(n_parts, rng, classes)
    return [np.flatnonzero(part == number) for number in range(n_parts)]


def _pooled(
    scored: ScoredRows, parts: list[np.ndarray], found: list[_Measured], names: list[str]
) -> _Measured:
    """Each part counts by its weight and, for R², by the spread of its outcomes too."""
    y, weights = scored.truth.values[0], scored.design.weights
    sizes = np.array([weights[rows].sum() for rows in parts])
    spreads = np.array([np.cov(y[rows], aweights=weights[rows], bias=True) for rows in parts])
    shares = np.array([sizes * spreads if name == "r2" else sizes for name in names])
    shares /= shares.sum(axis=1, keepdims=True)
    baselines, drops, margins = map(np.array, zip(*found, strict=True))
    return _Measured(
        np.einsum("sp,ps->s", shares, baselines),
        np.einsum("sp,psfr->sfr", shares, drops),
        np.einsum("sp,psf->sf", shares**2, margins**2) ** 0.5,
    )


def _feature_sets(
    schema: Schema, groups: Mapping[str, Sequence[str]] | None
) -> dict[str, tuple[int, ...]]:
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
