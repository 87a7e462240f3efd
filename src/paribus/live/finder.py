"""Finding rows. The table stays here, and only a page of it goes to the browser."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from paribus.errors import InputError
from paribus.evaluation.local_tests import VERDICT_NAMES
from paribus.evaluation.regions.columns import meets
from paribus.evaluation.verdicts import VerdictOptions, judge_rows
from paribus.live import words
from paribus.live.subject import Answer, Query, Subject, Subjects
from paribus.methods.weak_spots import WeakSpots, weak_spots
from paribus.report.story import quantity_of
from paribus.result import About
from paribus.stats.segments import Segments
from paribus.text import counted

PAGE_ROWS = 20
# A verdict searches all the data for neighbors, so a filter judges no more rows than this allows.
MOST_COMPARISONS, FEWEST_JUDGED = 4 * 10**8, 500
_SHOWN_FEATURES = 3


class Grouping(NamedTuple):
    names: list[str]
    segments: Segments


def choices(subjects: Subjects) -> Answer:
    """What the page's controls offer."""
    first = subjects[0]
    data, about = first.source, About.of(first.context)
    names = [*data.schema.names, *data.schema.formulas, *data.extra]
    return {
        "models": [subject.context.label for subject in subjects],
        "classes": words.class_names(first.context) if len(about.outputs) > 1 else [],
        "columns": [(n, about.wording.label(n)) for n in names if n != data.schema.id_column],
        "verdicts": list(words.VERDICT_LABELS.items()) if first.has_verdicts else [],
        "has_cutoff": first.context.cutoff is not None,
        "unit": "%" if first.is_in_percent else "",
    }


def rows(subjects: Subjects, query: Query) -> Answer:
    subject, problems = subjects.chosen(query), dict[str, str]()
    n_rows = len(subject.source)
    grouping = _grouping(subjects[0], query["by"]) if query.get("by") else None
    is_kept = np.ones(n_rows, bool)
    for key, compare in ("low", np.greater_equal), ("high", np.less_equal):
        try:
            if query.get(key):
                bound = subject.read_prediction(query[key])
                is_kept &= compare(subject.shown(query, subject.predictions), bound)
        except InputError as error:
            problems[key] = str(error)
    if grouping and query.get("group"):
        is_kept &= grouping.segments.codes == query.position("group", len(grouping.names))
    if query.get("spot"):
        in_spots = _in_spots(subject)
        is_kept &= in_spots[query.position("spot", len(in_spots))]
    found = _sorted(subject, query, np.flatnonzero(is_kept), grouping)
    found, n_exact = _named(subjects[0], found, query.get("find", "").strip())
    found, note = _by_verdict(subject, query, found)

    n_pages = max(1, -(-len(found) // PAGE_ROWS))
    page = min(query.position("page", n_rows + 1), n_pages - 1)
    shown = found[page * PAGE_ROWS :][:PAGE_ROWS]
    of_all = f" of {n_rows:,}" if len(found) < n_rows else ""
    return {
        "count": f"{len(found):,}{of_all} rows" if of_all else counted(len(found), "row"),
        "note": note,
        "problems": problems,
        "page": page,
        "n_pages": n_pages,
        "match": int(found[0]) if len(found) == 1 or (n_exact == 1 and len(found)) else None,
        "groups": _groups(grouping) if grouping else [],
        "positions": shown.tolist(),
        "columns": [*_columns(subjects[0], subject, query, shown)],
    }


def verdicts(subjects: Subjects, query: Query) -> Answer:
    """For the rows on show. They are asked for apart, so that the list need not wait for them."""
    subject = subjects.chosen(query)
    asked = query.get("positions", "").split(",")[:PAGE_ROWS]
    shown = np.array([Query(row=text).position("row", len(subject.source)) for text in asked])
    codes = _verdicts(subject, query, shown)
    return {"verdicts": [(VERDICT_NAMES[k], words.VERDICT_LABELS[VERDICT_NAMES[k]]) for k in codes]}


def spots(subjects: Subjects, query: Query) -> Answer:
    found = _spots(subject := subjects.chosen(query))
    return {
        "note": found.caveats.for_tests() if found.spots else found.summary,
        "spots": [words.weak_spot(spot, subject.context) for spot in found.spots],
    }


def _spots(subject: Subject) -> WeakSpots:
    return subject.context.remember("explorer's weak spots", lambda: weak_spots(subject.context))


def _in_spots(subject: Subject) -> np.ndarray:
    """`(spots, rows)`."""

    def compute() -> np.ndarray:
        table = subject.table
        holds = [meets(spot.rule, table) for spot in _spots(subject).spots]
        return np.array(holds, bool).reshape(-1, len(table))

    return subject.context.remember("rows in weak spots", compute)


def _grouping(first: Subject, name: str) -> Grouping:
    def compute() -> Grouping:
        feature, values = first.source.column(name, "The segment")
        segments = Segments.for_reading(feature, values, first.context.weights)
        return Grouping(segments.names(feature), segments)

    return first.context.remember(("explorer's segments", name), compute)


def _groups(grouping: Grouping) -> list[tuple[int, str]]:
    counts = grouping.segments.counts
    return [(k, f"{name} ({counts[k]:,})") for k, name in enumerate(grouping.names) if counts[k]]


def _sorted(
    subject: Subject,
    query: Query,
    found: np.ndarray,
    grouping: Grouping | None,
) -> np.ndarray:
    match query.get("sort"):
        case "highest":
            keys = -subject.shown(query, subject.predictions[found])
        case "lowest":
            keys = subject.shown(query, subject.predictions[found])
        case "cutoff" if subject.context.cutoff is not None:
            keys = abs(subject.predictions[found, 0] - subject.context.cutoff)
        case "spot":
            keys = np.vstack([_in_spots(subject)[:, found], np.ones(len(found), bool)]).argmax(0)
        case "segment" if grouping:
            keys = grouping.segments.codes[found]
        case _:
            return found
    return found[np.argsort(keys, kind="stable")]


def _named(first: Subject, found: np.ndarray, text: str) -> tuple[np.ndarray, int]:
    """The rows whose ID has this text, and how many lead because it is their whole ID."""
    if not text:
        return found, 0

    def spelled() -> np.ndarray:
        texts = [str(name).casefold() for name in first.source.ids.tolist()]
        return np.array(texts, np.dtypes.StringDType())

    ids, text = first.context.remember("IDs as text", spelled), text.casefold()
    found = found[(np.strings.find(ids, text) >= 0)[found]]
    is_exact = ids[found] == text
    return np.concatenate([found[is_exact], found[~is_exact]]), int(is_exact.sum())


def _by_verdict(subject: Subject, query: Query, found: np.ndarray) -> tuple[np.ndarray, str]:
    wanted, is_sorted = query.get("verdict"), query.get("sort") == "verdict"
    if not (wanted or is_sorted):
        return found, ""
    judged = found[: max(FEWEST_JUDGED, MOST_COMPARISONS // len(subject.context.data))]
    codes = _verdicts(subject, query, judged)
    note = (
        f"Verdicts take time, so only the first {len(judged):,} of {len(found):,} rows were "
        "judged. Narrow the other filters to reach the rest."
    ) * (len(judged) < len(found))
    if wanted:
        return judged[(np.array(VERDICT_NAMES) == wanted)[codes]], note
    ranks = np.array([list(words.VERDICT_LABELS).index(name) for name in VERDICT_NAMES])
    return judged[np.argsort(ranks[codes], kind="stable")], note


def _verdicts(subject: Subject, query: Query, positions: np.ndarray) -> np.ndarray:
    """As positions in `VERDICT_NAMES`. Each row is judged once."""
    codes, outputs = np.empty(len(positions), np.int8), np.zeros(len(positions), int)
    if len(positions) and subject.context.model.n_outputs > 1:
        outputs = subject.output(query, subject.context.predict(subject.rows(positions)))
    for output in np.unique(outputs):
        context, here = subject.for_output(output), positions[outputs == output]
        known = context.remember("verdicts", lambda: np.full(len(subject.source), -1, np.int8))
        if len(new := here[known[here] < 0]):
            judged = judge_rows(context, subject.rows(new), VerdictOptions()).judged
            known[new] = judged.findings["verdict"][:, 0]
        codes[outputs == output] = known[here]
    return codes


def _columns(
    first: Subject, subject: Subject, query: Query, shown: np.ndarray
) -> Iterator[tuple[str, str, list[str]]]:
    """The role, heading and cells of each. A narrow screen leaves out the details."""
    if not len(shown):
        return
    rows, schema, n_outputs = (
        subject.rows(shown),
        first.source.schema,
        subject.context.model.n_outputs,
    )
    predictions = subject.shown(query, subject.context.predict(rows))
    quantity = quantity_of(subject.for_output(query.position("class", n_outputs)))
    heading = "Likeliest class" if n_outputs > 1 and not query.get("class") else quantity.name
    yield "id", schema.wording.label(schema.id_column or "Row"), [*map(str, rows.ids)]
    yield "number", heading, [*map(quantity.text, predictions)]
    if any(decisions := words.decisions(subject.context, rows, predictions)):
        yield "text", "Decision", decisions
    if subject.has_verdicts:
        yield "verdict", "Can it be trusted?", ["…"] * len(shown)
    if first.context.outcome:
        yield "detail", "What happened", words.outcomes(first, shown)
    if query.get("sort") == "spot":
        holds = _in_spots(subject)[:, shown].T
        yield "detail", "Weak spot", [", ".join(map(str, 1 + np.flatnonzero(h))) for h in holds]
    for name in dict.fromkeys(filter(None, [query.get("by"), *schema.names[:_SHOWN_FEATURES]])):
        feature, values = first.source.column(name, "by")
        yield "detail", feature.label, [*map(feature.worded, values[shown])]
