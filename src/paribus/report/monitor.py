"""The page on new rows: what shifted, what that did, and what to expect. It holds no row."""

from dataclasses import replace

import numpy as np

from paribus.context import Context
from paribus.methods.monitor.result import Monitoring, Period, percent
from paribus.report.page import Opening, Report, Section, Sheet, assemble
from paribus.report.privacy import without_wild_rows
from paribus.stats.scores import in_words, is_error
from paribus.stats.segments import FEWEST_SHOWN
from paribus.text import counted, number, signed

_MOST_LINES = 60


def monitor_report(monitoring: Monitoring, context: Context) -> Report:
    title, lead = f"Monitoring of {context.label}", f"{monitoring.finding}."
    periods = tuple(period for period in monitoring.found if period.n_rows >= FEWEST_SHOWN)
    sections = []
    if periods:
        shown = replace(without_wild_rows(monitoring), found=periods)
        sections = [_features(shown), _predictions(shown), _trust(shown)]
    if n_left := len(monitoring.found) - len(periods):
        note = (
            f"Figures on fewer than {FEWEST_SHOWN} rows could give one of them away, so this page "
            f"leaves out {counted(n_left, 'period')}."
        )
        sections.append(Section("What is left out?", [note]))
    answers = [(section.heading, section.paragraphs[0]) for section in sections]
    return assemble(Opening(title, lead, answers=answers), sections, [context], holds_rows=False)


def _features(monitoring: Monitoring) -> Section:
    period = monitoring.shown
    answer = monitoring.features_sentence(period) or "No feature has clearly shifted."
    lines = [
        [each.name, shift.words(), number(shift.psi, 2), signed(shift.effect)]
        + ([] if np.isnan(each.flagged) else [f"{100 * shift.decision_effect:+.1f} points"])
        for each in reversed(monitoring.found)
        for shift in each.shifted_features
    ]
    header = ["Period", "What changed", "Size (PSI)", "Effect on the mean prediction"]
    header += [] if np.isnan(period.flagged) else ["Effect on the share flagged"]
    more = f"The table has the latest {_MOST_LINES} of {len(lines):,} shifts."
    return Section(
        "Which features have shifted?",
        [answer, *([more] if len(lines) > _MOST_LINES else [])],
        charts=[monitoring.plot()],
        sheets=[Sheet(header, lines[:_MOST_LINES])] if lines else [],
        results=[monitoring],
    )


def _predictions(monitoring: Monitoring) -> Section:
    answer = monitoring.predictions_sentence(monitoring.shown)
    columns = {"Mean prediction": [number(period.mean) for period in _all(monitoring)]}
    if not np.isnan(monitoring.before.flagged):
        columns["Flagged"] = [percent(period.flagged) for period in _all(monitoring)]
    columns["Shifted"] = [
        "",
        *("yes" if p.shifts[-1].is_shifted else "no" for p in monitoring.found),
    ]
    sheet = _by_period(monitoring, columns)
    return Section("What happened to the predictions?", [answer], sheets=[sheet])


def _trust(monitoring: Monitoring) -> Section:
    period, periods = monitoring.shown, _all(monitoring)
    sentences = monitoring.trust_sentence(period), monitoring.scores_sentence(period)
    answer = (
        " ".join(filter(None, sentences)) or "Nearly all the new rows are like some in the data."
    )
    columns = {"Unlike any in the data": ["", *(percent(p.uncovered) for p in monitoring.found)]}
    if not np.isnan(period.in_weak_spots):
        columns["In weak spots"] = [percent(each.in_weak_spots) for each in periods]
    for name in list(monitoring.before.scores)[:3]:
        columns[f"Expected {in_words(name)}"] = [_score(each, name) for each in periods]
    note = (
        "No outcome of the new rows was used. If the link between the features and the outcome "
        "has changed, only outcomes can show it."
    )
    sheet = _by_period(monitoring, columns)
    return Section("Can the model still be trusted?", [answer, note], sheets=[sheet])


def _score(period: Period, name: str) -> str:
    if name not in period.scores:
        return ""
    score, *ends = (-value if is_error(name) else value for value in period.scores[name])
    if np.isnan(ends).any():
        return f"{number(score)}, measured"
    return f"{number(score)} ({number(min(ends))} to {number(max(ends))})"


def _all(monitoring: Monitoring) -> list[Period]:
    return [monitoring.before, *monitoring.found]


def _by_period(monitoring: Monitoring, columns: dict[str, list[str]]) -> Sheet:
    starts = [(period.name, f"{period.n_rows:,}") for period in _all(monitoring)]
    lines = [[*start, *cells] for start, *cells in zip(starts, *columns.values(), strict=True)]
    return Sheet(["Period", "Rows", *columns], lines, marks_first=True)
