"""From the arguments to the result."""

from collections.abc import Callable, Sequence

import numpy as np

from paribus.context import Context
from paribus.engines.interface import Change, Engine, Job
from paribus.methods.dependence.curves import Group, accumulated_curves, local_curves, read_groups
from paribus.methods.dependence.result import Dependence
from paribus.profiles.grids import Grid, GridRequest
from paribus.profiles.panels import lacking_missing
from paribus.result import About

# From an engine, some rows and the grids, to a `(points, outputs)` curve for each grid.
Curves = Callable[[Engine, Group, Sequence[Grid]], list[np.ndarray]]

_SAMPLE_PROFILES = 30


def partial_dependence(
    context: Context, request: GridRequest, *, by: str | None = None
) -> Dependence:
    return _dependence(context, request, by, "partial", _partial_curves)


def local_dependence(
    context: Context, request: GridRequest, *, by: str | None = None
) -> Dependence:
    return _dependence(context, request, by, "local", local_curves)


def accumulated_dependence(
    context: Context, request: GridRequest, *, by: str | None = None
) -> Dependence:
    return _dependence(context, request, by, "accumulated", accumulated_curves)


def _partial_curves(engine: Engine, group: Group, grids: Sequence[Grid]) -> list[np.ndarray]:
    return engine.average(group.rows, group.weights, [grid.change for grid in grids])


def _dependence(
    context: Context, request: GridRequest, by: str | None, kind: str, curves: Curves
) -> Dependence:
    names, membership = read_groups(context, by)
    schema, grids = request.grids(context, f"{kind}_dependence", len(names) + _SAMPLE_PROFILES)
    n_rows = len(context.data)
    if kind == "accumulated":
        job = Job(n_rows, 2 * len(grids), len(grids))
    else:
        job = request.job(n_rows, grids, averaged=kind == "partial")
    engine = context.engine(job, schema, request.scale)
    means = [
        np.concatenate(curves(engine, Group.of(context, membership == position), grids))
        for position in context.runner.each(range(len(names)))
    ]
    # Few enough beside the main work that nobody waits for profiles that they do not draw.
    drawn = context.sample(min(_SAMPLE_PROFILES, max(5, n_rows // 100)))
    at_missing = {
        schema.names[j]: np.concatenate(
            [
                engine.average(group.rows, group.weights, [Change.of(j, np.array([np.nan]))])[0]
                for group in (Group.of(context, membership == k) for k in range(len(names)))
            ]
        )
        for j in (lacking_missing(grids) if kind == "partial" else ())
    }
    return Dependence(
        at_missing=at_missing,
        about=About.of(context, request.scale),
        engine=engine.choice,
        kind=kind,
        by=None if by is None else context.data.column(by, "by")[0].label,
        groups=tuple(names),
        schema=schema,
        grids=tuple(grids),
        means=np.stack(means),
        sample_groups=membership[drawn],
        sample_profiles=engine.vary_joined(context.data.values[drawn], [g.change for g in grids]),
    )
