"""Sets of 0/1 columns that hold one category between them, as one-hot encoding makes them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

import numpy as np

OTHER = "other"  # the level that has no dummy of its own

# A name that begins so asks a question of its own, and names no level of a category.
_FLAG = re.compile(
    r"(is|has|have|had|was|were|did|does|can|in|no|not|any|ever|with|uses?|owns?|flag|flg|ind|"
    r"missing|missingindicator)[\W_]*",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"[\W_]")
_LEAST_ROWS = 20
_LEAST_STEM = 3  # letters, where no separator marks the end of the category's name
# Independent flags would be on together in this many rows, so chance is an unlikely cause of none.
_OVERLAPS_IF_NAMED, _OVERLAPS_IF_NOT = 3, 5


def find_sets(flags: Mapping[str, np.ndarray], is_named: bool) -> list[list[str]]:
    """The sets among these boolean columns: never on together, and alike in name or adjacent."""
    left, found = dict(flags), []

    def keep(names: list[str]) -> None:
        found.append(names)
        for name in names:
            del left[name]

    by_prefix = _by_prefix(flags) if is_named else {}
    # Twice, since `loan_` stands out only once `loan_type_` is taken.
    for prefix, names in [*by_prefix.items()] * 2:
        names = [name for name in names if name in left]
        if len(names) > 1 and _is_named_set(prefix, names, flags):
            keep(names)
    needed = _OVERLAPS_IF_NOT + np.log(len(flags) or 1)
    for names in [*by_prefix.values(), list(flags)]:
        for run in _exclusive_runs([name for name in names if name in left], flags):
            counts, n_rows = _counts(run, flags)
            stem = _shared_start(run).rstrip("0123456789")
            is_alike = len(stem) >= _LEAST_STEM and not _FLAG.fullmatch(_first_word(stem))
            is_likely = counts.sum() == n_rows or is_alike or not is_named
            if not is_likely:
                run = _bare_levels(run, flags, left)
            if len(run) > 1 and _expected_overlaps(*_counts(run, flags)) >= needed:
                keep(run)
    return found


def name_and_levels(names: Sequence[str], is_named: bool) -> tuple[str, list[str]]:
    """`job` and `[admin, clerk]`, from `job_admin` and `job_clerk`."""
    shared = _shared_start(names) if is_named else ""
    for pattern in (r"(.*?[^_])_+(?!.*_)", r"(.+)\[(?:T\.)?", r"(.*[\w)])[^\w(\[<>]+", r"(\D{3,})"):
        match = re.match(pattern, shared)
        if match and all(len(name) > match.end() for name in names):
            closing = "]" if "[" in match[0] else ""
            return match[1], [name[match.end() :].removesuffix(closing) for name in names]
    return "/".join(names if len(names) <= 3 else [names[0], "…", names[-1]]), list(names)


def _by_prefix(flags: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
    """The names under each beginning that ends in a separator, the shortest first."""
    groups = defaultdict(list)
    for name in flags:
        for separator in _SEPARATOR.finditer(name, 1):
            groups[name[: separator.end()]].append(name)
    return {prefix: groups[prefix] for prefix in sorted(groups, key=len) if len(groups[prefix]) > 1}


def _is_named_set(prefix: str, names: list[str], flags: Mapping[str, np.ndarray]) -> bool:
    counts, n_rows = _counts(names, flags)
    if counts.sum() > n_rows or _first_overlap(names, flags) < len(names):
        return False
    if counts.sum() == n_rows:
        return bool(counts.max() < n_rows)
    if _FLAG.fullmatch(prefix) or not counts.any():
        return False
    first = list(flags).index(names[0])
    is_as_encoded = list(flags)[first : first + len(names)] == names and _is_sorted(names)
    is_beyond_chance = _expected_overlaps(counts, n_rows) >= _OVERLAPS_IF_NAMED
    return is_beyond_chance or (is_as_encoded and n_rows >= _LEAST_ROWS)


def _bare_levels(run: list[str], flags: Mapping[str, np.ndarray], left: Iterable[str]) -> list[str]:
    """Those of a run that look like the levels of a category, encoded without a prefix.

    No name says where the set ends, so a column at either end must be common enough to show it.
    """
    run = [name for name in run if not _asks_question(name)]
    for end in (-1, 0):
        while len(run) > 1:
            counts, n_rows = _counts(run, flags)
            if counts[end] * (counts.sum() - counts[end]) / n_rows >= _OVERLAPS_IF_NOT:
                break
            run.pop(end)
    # Among many flags, such as a film's genres, some pair seldom meets by its nature.
    is_among_flags = sum(not _asks_question(name) for name in left) > 4
    return run if len(run) > 2 or (_is_sorted(run) and not is_among_flags) else []


def _asks_question(name: str) -> bool:
    return _first_word(name) != name and bool(_FLAG.fullmatch(_first_word(name)))


def _exclusive_runs(names: list[str], flags: Mapping[str, np.ndarray]) -> Iterator[list[str]]:
    while names:
        end = _first_overlap(names, flags) if flags[names[0]].any() else 1
        run, names = names[:end], names[end:]
        while len(run) > 1 and not flags[run[-1]].any():  # nothing shows where this one belongs
            run.pop()
        if len(run) > 1:
            yield run


def _first_overlap(names: list[str], flags: Mapping[str, np.ndarray]) -> int:
    taken = flags[names[0]].copy()
    for position, name in enumerate(names[1:], 1):
        if (taken & flags[name]).any():
            return position
        taken |= flags[name]
    return len(names)


def _counts(names: list[str], flags: Mapping[str, np.ndarray]) -> tuple[np.ndarray, int]:
    return np.array([np.count_nonzero(flags[name]) for name in names]), len(flags[names[0]])


def _expected_overlaps(counts: np.ndarray, n_rows: int) -> float:
    return float(counts.sum() ** 2 - (counts**2).sum()) / (2 * n_rows)


def _is_sorted(names: list[str]) -> bool:
    """As text, or with numbers by their size."""
    padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in names]
    return names == sorted(names) or padded == sorted(padded)


def _shared_start(names: Sequence[str]) -> str:
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in alike)


def _first_word(stem: str) -> str:
    return re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", stem)[0]
