"""The page on two models: which is better, for whom, and where. It holds no row."""

from collections.abc import Sequence

from paribus.context import Context
from paribus.methods.compare.result import Comparison
from paribus.report.conclusions import choice
from paribus.report.page import Opening, Report, Section, Sheet, assemble
from paribus.report.privacy import wild_note, without_values
from paribus.stats.scores import in_words, is_error
from paribus.text import contrasted, signed


def compare_report(comparison: Comparison, contexts: Sequence[Context]) -> Report:
    n_wild = max(len(caveats.wild_rows) for caveats in comparison.caveats if caveats)
    shown = without_values(comparison, *contexts)
    notes = " ".join(filter(None, [shown.notes, wild_note(n_wild)]))
    sections = [_scores(shown, notes), *_decisions(shown), _regions(shown), *_weak_spots(shown)]
    title = f"{shown.about.model} against {shown.other}"
    answers = [(section.heading, text) for section in sections for text in section.paragraphs]
    opening = Opening(title, shown.conclusion, answers=answers, steps=[choice(shown)])
    return assemble(opening, sections, contexts, holds_rows=False)


def _scores(comparison: Comparison, notes: str) -> Section:
    lines = []
    for line in comparison.differences:
        sign = -1 if is_error(line.scoring) else 1
        scores = contrasted(sign * line.score, sign * line.other_score)
        difference = _with_interval(sign * line.difference, sign * line.low, sign * line.high)
        lines.append([in_words(line.scoring), *scores, difference])
    header = ["Score", comparison.about.model, comparison.other, "Difference (95% interval)"]
    return Section(
        "How do their scores differ?",
        [notes] if notes else [],
        charts=[comparison.plot()],
        sheets=[Sheet(header, lines, marks_first=True)],
        results=[comparison],
    )


def _decisions(comparison: Comparison) -> list[Section]:
    if comparison.disagreement is None:
        return []
    answer = comparison.disagreement.sentence
    return [Section("Who is decided differently?", [answer])]


def _regions(comparison: Comparison) -> Section:
    answer = comparison.on_regions or "No region was found where one is clearly better."
    lines = [
        [
            region.rule.words(),
            f"{region.n_rows:,}",
            comparison.about.model if region.difference > 0 else comparison.other,
            _with_interval(*map(abs, (region.difference, region.low, region.high))),
        ]
        for region in comparison.found_regions
    ]
    gain = f"By how much, in {in_words(comparison.region_scoring or '')}"
    sheets = [Sheet(["Where", "Rows", "Better", gain], lines)] if lines else []
    return Section("Where is each one better?", [answer], sheets=sheets)


def _weak_spots(comparison: Comparison) -> list[Section]:
    if not comparison.retests:
        return []
    lines = [
        [
            retest.spot.rule.words(),
            f"{retest.spot.n_rows:,}",
            signed(retest.other_bias),
            signed(retest.spot.bias),
            retest.verdict,
        ]
        for retest in comparison.retests
    ]
    biases = (f"Outcome less prediction: {k}" for k in (comparison.other, comparison.about.model))
    sheet, answer = Sheet(["Where", "Rows", *biases, "Verdict"], lines), comparison.on_weak_spots
    return [Section("Are the weak spots fixed?", [answer], sheets=[sheet])]


def _with_interval(value: float, *ends: float) -> str:
    return f"{signed(value)} ({signed(min(ends))} to {signed(max(ends))})"
