"""Each measure in each group, and its gap from the reference, with Bonferroni's correction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from paribus.context import Context
from paribus.evaluation.clusters import Tie
from paribus.evaluation.evaluation import Evaluation
from paribus.methods.segments.groups import Groups
from paribus.methods.segments.measures import Measure, Measurer
from paribus.methods.segments.result import RATIOS, Line, Segmented
from paribus.result import About
from paribus.stats.gaps import Estimate, gap, gap_p_value, ratio
from paribus.stats.inference import Design, Interval
from paribus.stats.segments import FEWEST_SHOWN

_FEWEST_INDEPENDENT = 3
_UNKNOWN = Interval(np.nan, np.nan, np.nan)


def segments(context: Context, by: object, *, reference: object = None) -> Segmented:
    evaluation = Evaluation.of(context)
    rows = evaluation.scored.rows if context.outcome else evaluation.counted
    design, caveats = evaluation.design.take(rows), evaluation.caveats if context.outcome else None
    groups = Groups.of(context.data, by, rows, design.weights)
    base = groups.position(reference)
    is_by_tie = caveats and caveats.tie_column in [column.name for column in groups.columns]
    if caveats and caveats.tie is Tie.COLUMN and is_by_tie and _are_whole(groups, design):
        # That a group's rows err alike is then the finding, and no reason to count them once.
        design, caveats = Design(design.weights), replace(caveats, tie=None, n_copies=0)
    sizes = [len(members) for members in groups.members]
    can_test = [size >= FEWEST_SHOWN and sizes[base] >= FEWEST_SHOWN for size in sizes]
    lines = [
        line
        for measure in Measurer(evaluation, rows, design).measures()
        for line in _lines(measure, groups.members, base, can_test)
    ]
    n_tests = sum(
        line.group != base and line.measure not in RATIOS and not np.isnan(line.p_value)
        for line in lines
    )
    lines = [x._replace(p_value=np.minimum(1, x.p_value * max(1, n_tests))) for x in lines]
    return Segmented(
        about=About.of(context),
        engine=evaluation.folds[0].engine.choice,
        by=tuple(column.name for column in groups.columns),
        by_label=" and ".join(column.label for column in groups.columns),
        groups=tuple(groups.names),
        group_words=tuple(groups.words),
        phrases=tuple(groups.phrases),
        sizes=tuple(sizes),
        base=base,
        lines=tuple(sorted(lines, key=lambda line: line.group)),
        is_weighted=evaluation.is_weighted,
        caveats=caveats,
    )


def _are_whole(groups: Groups, design: Design) -> bool:
    """Whether the groups are hardly more than the clusters themselves."""
    return bool(np.median([design.take(rows).n_clusters for rows in groups.members]) < 2)


def _lines(
    measure: Measure, members: Sequence[np.ndarray], base: int, can_test: Sequence[bool]
) -> Iterator[Line]:
    estimates = [measure.estimate(rows) for rows in members]
    other = estimates[base]
    for group, one in enumerate(estimates):
        if one is None:
            continue
        difference, p_value = _UNKNOWN, np.nan
        if group == base:
            difference, p_value = Interval(0, 0, 0), 1.0
        elif other is not None:
            difference = gap(one.interval, other.interval, one.correlation(other))
            fewest = min(one.n_independent, other.n_independent)
            if can_test[group] and fewest >= _FEWEST_INDEPENDENT:
                p_value = gap_p_value(one, other)
        yield Line(group, measure.name, measure.output, one.interval, difference, p_value)
        if measure.name == "flagged" and other is not None:
            for name, value in _ratios(one, other):
                yield Line(
                    group, name, measure.output, value, Interval(*np.subtract(value, 1)), p_value
                )


def _ratios(one: Estimate, other: Estimate) -> Iterator[tuple[str, Interval]]:
    """Of the shares that are flagged, and of those that are not: either may be the favoured."""
    flagged = one.interval, other.interval
    unflagged = tuple(Interval(1 - value, 1 - high, 1 - low) for value, low, high in flagged)
    for name, (ours, theirs) in zip(RATIOS, (flagged, unflagged), strict=True):
        if theirs.low > 0:
            is_same = one is other
            yield (
                name,
                Interval(1, 1, 1) if is_same else ratio(ours, theirs, one.correlation(other)),
            )
