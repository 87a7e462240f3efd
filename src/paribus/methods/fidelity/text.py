"""Verdicts in words: why each was given, what to do about it, and a summary of many."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.data.libraries import Labels
from paribus.data.table import Table
from paribus.evaluation.caveats import Caveats, Flattery
from paribus.evaluation.coverage import Novelty
from paribus.evaluation.level import Level
from paribus.evaluation.local_tests import VERDICT_NAMES, Verdict
from paribus.result import About
from paribus.stats.ruling import Doubt
from paribus.text import contrasted, counted, listing, number

_NO_COVER = (
    "The data cannot vouch for this prediction: check the values, or add rows like this one."
)
_NO_PROBABILITIES = (
    "The classifier gives no probabilities, and a bias in them is what a verdict tests. Pass a "
    "predict_function that returns probabilities, or wrap it in CalibratedClassifierCV."
)
_NAMED = 3
_LARGE_PART = 0.25


@dataclass(frozen=True, eq=False)
class Wording:
    about: About
    rows: Table
    metric: str
    leading: list[list[str]]  # the features of each neighborhood
    level: Level
    n_data: int
    caveats: Caveats
    claims_a_level: bool
    novelties: dict[int, list[Novelty]]
    has_estimates: bool
    is_counted: bool  # the neighbors' events can be given as counts

    @property
    def caveat(self) -> str:
        """Why no verdict is `fits`, or nothing if one can be."""
        return self.caveats.for_verdicts() if self.claims_a_level else _NO_PROBABILITIES

    @np.errstate(all="ignore")
    def reasons(self, findings: np.ndarray) -> Labels:
        """One for each row and output. Figures are rounded, so a million rows share a few texts."""
        if not self.claims_a_level:
            return Labels([self.caveat], np.zeros(findings.size, dtype=np.intp))
        output = np.tile(np.arange(findings.shape[1]), len(findings))
        lines = findings.ravel()
        verdict, tested = lines["verdict"], lines["tested"]
        where, gap = [lines["n_neighbors"], lines["neighborhood"]], _rounded(lines["lean"])
        is_flagged = (verdict == Verdict.OVER) | (verdict == Verdict.UNDER)
        is_own_gap = is_flagged & self.has_estimates & (lines["is_quirk"] | (verdict != tested))
        # The neighbors most clearly off overstate a bias, so the estimate gives its size.
        size = np.where(
            self.has_estimates & (gap * lines["bias"] > 0), gap, _rounded(lines["bias"])
        )
        kinds: list[tuple[np.ndarray, Callable[..., str], list[np.ndarray]]] = [
            (verdict == Verdict.UNCOVERED, self._remote, list(lines["apart"].T)),
            (is_own_gap, self._off, [output, gap, lines["is_quirk"]]),
            (is_flagged, self._biased, [*where, output, size]),
            (lines["doubt"] > 0, self._doubted, [*where, lines["doubt"], gap]),
            (tested == Verdict.NOISY, self._noisy, [*where, _rounded(lines["error_ratio"])]),
            (tested == Verdict.FITS, self._fits, [*where, _rounded(lines["tolerance"])]),
            (np.ones(len(lines), bool), self._open, [*where, _rounded(_rows_needed(lines))]),
        ]
        kind = np.argmax([applies for applies, _, _ in kinds], axis=0)
        texts: list[str] = []
        positions = np.empty(len(lines), dtype=np.intp)
        for position, (_, write, facts) in enumerate(kinds):
            here = np.flatnonzero(kind == position)
            distinct, inverse = _distinct([fact[here] for fact in facts])
            positions[here] = len(texts) + inverse
            texts += [write(*case) for case in distinct]
        by_row = positions.reshape(findings.shape)
        for row, found in self.novelties.items():
            by_row[row] = len(texts)
            texts.append(f"{self._novel(row, found)}. {_NO_COVER}")
        return Labels([f"{text} {self.caveat}".strip() for text in texts], positions)

    def figures(self, finding: np.void, output: int) -> str:
        """What the model expected of one row's neighbors, and what came of them."""
        about, count = self.about, int(finding["n_neighbors"])
        if np.isnan(finding["bias"]) or not self.claims_a_level:
            return ""
        expected, observed = finding["near_mean"], finding["near_mean"] + finding["bias"]
        rows, hood = f"the {counted(count, 'most similar row')}", int(finding["neighborhood"])
        rows = self._rows(count, hood) if hood else rows  # these are alike in only a few ways
        if about.quantile:
            return f"Of {rows}, {1 - observed:.0%} were at or below their prediction."
        if self.is_counted:
            event = about.quantity(output).removeprefix("probability of ")
            return (
                f"Of {rows} the model expected {count * expected:.0f} to have {event}, and "
                f"{count * observed:.0f} did."
            )
        predicted, came = contrasted(expected, observed)
        return f"For {rows} the model predicted {predicted} on average, and they came to {came}."

    def on_estimate(self, finding: np.void) -> str:
        if not self.has_estimates:
            return ""
        said, suggested = contrasted(finding["prediction"], finding["estimate"])
        return f"Here it says {said}, and the held-out rows suggest {suggested}."

    def _off(self, output: int, gap: float, is_quirk: bool) -> str:
        misfit = f"about {number(abs(gap))} too {'low' if gap > 0 else 'high'}"
        if is_quirk:
            return (
                f"This prediction is a quirk that similar rows do not share: the "
                f"{self.about.quantity(output)} is {misfit}. Use the estimate, or a smoother model."
            )
        return (
            f"The model is off for rows like this one: the {self.about.quantity(output)} is "
            f"{misfit}. {self._remedy(output, gap)}"
        )

    def _doubted(self, size: int, neighborhood: int, doubt: int, gap: float) -> str:
        rows, lean = (
            self._rows(size, neighborhood),
            f"{number(abs(gap))} too {'low' if gap > 0 else 'high'}",
        )
        if doubt == Doubt.UNCONFIRMED:
            return f"The model is biased for {rows}, but this prediction may not share their bias."
        buts: dict[int, str] = {
            Doubt.UNLIKE_NEIGHBORS: "their predictions are too unlike this one to vouch for it",
            Doubt.RARE_COMBINATION: "hardly any real row has this one's leading values together",
        }
        but = buts.get(doubt, f"this prediction may be about {lean}")
        return f"For {rows} the model is right on average, but {but}."

    def _remedy(self, output: int, bias: float) -> str:
        level = self.level
        is_large_part = (level.observed - level.expected) / bias >= _LARGE_PART
        is_far_too_high = level.is_amount and level.expected > 2 * level.observed and bias < 0
        if level.is_off and level.output == output and (is_large_part or is_far_too_high):
            cause = ", as a class-weighted one is" if self.about.is_classifier else ""
            return (
                f"The whole model is off in the same way{cause}: recalibrate it first. "
                f"{level.sentence}"
            )
        remedy = "Use the estimate" if self.has_estimates else "Allow for that"
        return f"{remedy}, or improve the model there."

    def _rows(self, size: int, neighborhood: int) -> str:
        leading = [*map(self.about.wording.label, self.leading[neighborhood])]
        how = f"most alike in {listing(leading, 6)}" if leading else f"nearest by {self.metric}"
        return f"the {counted(size, 'row')} {how}"

    def _novel(self, row: int, found: list[Novelty]) -> str:
        parts = []
        for j, ends in found[:_NAMED]:
            feature, setting = self.rows.schema[j], self.rows.setting(row, j)
            if np.isnan(self.rows.values[row, j]):
                parts.append(f"{feature.label} is missing, which it never is in data")
            elif np.isnan(ends[0]):
                parts.append(f"{setting} never occurs in data")
            else:
                low, high = map(feature.worded, ends)
                span = f"which runs from {low} to" if low != high else "where it is always"
                parts.append(f"{setting} is well outside data, {span} {high}")
        if rest := [self.rows.schema[j].label for j, _ in found[_NAMED:]]:
            parts.append(f"likewise {counted(len(rest), 'other feature')}: {listing(rest, 4)}")
        return f"{'; '.join(parts)}, and the model uses {'them' if found[1:] else 'it'}"

    def _remote(self, *apart: int) -> str:
        names = listing(self.rows.schema[j].label for j in apart if j >= 0)
        cause = f", above all in {names}" if names else ""
        return f"This row is farther from its neighbors than 99% of data{cause}. {_NO_COVER}"

    def _biased(self, size: int, neighborhood: int, output: int, bias: float) -> str:
        rows, misfit = self._rows(size, neighborhood), self.about.misfit(output, bias, "about ")
        return (
            f"The model is off for rows like this one: for {rows}, {misfit}. "
            f"{self._remedy(output, bias)}"
        )

    def _noisy(self, size: int, neighborhood: int, ratio: float) -> str:
        usual = "its probabilities imply" if self.about.is_classifier else "elsewhere"
        extent = f"about {number(ratio)} times" if np.isfinite(ratio) else "far"
        return (
            f"For {self._rows(size, neighborhood)}, no bias shows, but the model's errors are "
            f"{extent} larger than {usual}. Give this prediction a wider margin."
        )

    def _fits(self, size: int, neighborhood: int, tolerance: float) -> str:
        rows, limit = self._rows(size, neighborhood), number(tolerance)
        if self.caveats.flattery is not Flattery.NONE:
            return f"For {rows}, no bias shows, but that is no proof of a fit."
        if self.about.quantile:
            return (
                f"For {rows}, {self.about.quantile:.0%} of the outcomes are at or below the "
                f"prediction, as they should be, to within {number(100 * tolerance, 2)} points."
            )
        return (
            f"The model is right on average for {rows}, to within {limit}. "
            "One prediction can still be further off."
        )

    def _open(self, size: int, neighborhood: int, needed: float) -> str:
        rows = self._rows(size, neighborhood)
        if np.isnan(needed):
            return f"Too few of {rows} have any weight. Raise n_neighbors, or add rows to data."
        if np.isinf(needed):
            return (
                f"For {rows}, no bias shows, but no number of rows can prove that it is exactly "
                "zero. Pass a tolerance: the largest bias that you would accept."
            )
        count = int(max(needed, size + 1))
        way = f"pass n_neighbors={count}" if count <= self.n_data // 2 else "add rows to data"
        return (
            f"For {rows}, a bias is neither shown nor ruled out. About {count:,} such rows would "
            f"settle it: {way}, or accept a wider tolerance."
        )


def _rows_needed(lines: np.ndarray) -> np.ndarray:
    """The size at which the interval would clear zero or fit the tolerance, if the bias stayed."""
    is_up, bias = lines["bias"] > 0, np.abs(lines["bias"])
    margins = np.array([lines["bias"] - lines["bias_low"], lines["bias_high"] - lines["bias"]])
    to_show = np.where(is_up, margins[0], margins[1]) / bias
    room = np.maximum(lines["tolerance"] + [[1], [-1]] * lines["bias"], 0)
    to_fit = (margins / room).max(axis=0)
    # An interval with no width, or no end, says nothing of how it would shrink.
    needed = lines["n_neighbors"] * np.fmin(to_show, to_fit) ** 2
    needed = np.where(np.isnan(needed) | (needed > 1e9), np.inf, needed)
    return np.where(np.isfinite(margins).all(axis=0), needed, np.nan)


def _rounded(values: np.ndarray) -> np.ndarray:
    """To two significant digits."""
    unit = 10 ** (np.floor(np.log10(np.abs(values))) - 1)
    return np.where(np.isfinite(unit) & (unit > 0), np.round(values / unit) * unit, values)


def _distinct(facts: list[np.ndarray]) -> tuple[list[tuple[float, ...]], np.ndarray]:
    """The distinct combinations of some columns, and which of them each line has."""
    inverse = np.zeros(len(facts[0]), dtype=np.intp)
    for fact in facts:
        codes, values = pd.factorize(fact, use_na_sentinel=False)
        inverse = pd.factorize(inverse * len(values) + codes)[0]
    examples = np.empty(inverse.max(initial=-1) + 1, dtype=np.intp)
    examples[inverse] = np.arange(len(inverse))
    return list(zip(*(fact[examples].tolist() for fact in facts), strict=True)), inverse


_MEANING = "A fit means that similar rows bear a prediction out, not that it is exact"
HELD_OUT = "This assumes that the model was not fitted to these rows."

# From the verdict that most needs attention to the one that least does.
_CONCERN = (
    Verdict.UNCOVERED, Verdict.OVER, Verdict.UNDER,
    Verdict.NOISY, Verdict.INCONCLUSIVE, Verdict.FITS,
)  # fmt: skip

_HEADLINES = {
    Verdict.UNCOVERED: "The data has too few rows like {row} to judge {model}",
    Verdict.OVER: "{model} overpredicts{of} for {row}",
    Verdict.UNDER: "{model} underpredicts{of} for {row}",
    Verdict.NOISY: "{model} is unusually noisy for rows like {row}",
    Verdict.FITS: "{model} fits: it is right on average for rows like {row}",
    Verdict.INCONCLUSIVE: "Inconclusive: {model} may or may not be biased for rows like {row}",
}
_TALLIES = {
    Verdict.OVER: "overpredicts for",
    Verdict.UNDER: "underpredicts for",
    Verdict.NOISY: "is noisy for",
    Verdict.FITS: "fits for",
}


def most_concerning(findings: np.ndarray) -> int:
    """Which of one row's outputs to speak of."""
    concern = [_CONCERN.index(verdict) for verdict in findings["verdict"]]
    is_biased = np.isin(findings["verdict"], (Verdict.OVER, Verdict.UNDER))
    return int(np.lexsort((findings["p_value"], np.where(is_biased, 1, concern)))[0])


def row_headline(about: About, verdict: int, output: int, row_name: str) -> str:
    is_named = about.is_classifier or about.outcome
    quantity = about.quantity(output).removeprefix("predicted ")
    return _HEADLINES[Verdict(verdict)].format(
        model=about.model,
        row="this one" if row_name == "this row" else row_name,
        of=f" {'the ' * about.is_classifier}{quantity}" if is_named else "",
    )


def other_outputs(about: About, findings: np.ndarray) -> str:
    if len(findings) == 1:
        return ""
    verdicts = (VERDICT_NAMES[verdict] for verdict in findings["verdict"])
    return f"By class: {listing(map('{} {}'.format, about.outputs, verdicts), 10)}."


def tally_headline(about: About, findings: np.ndarray) -> str:
    counts = np.bincount(findings["verdict"].ravel(), minlength=len(Verdict))
    order = [v for v in np.argsort(-counts, kind="stable") if counts[v]]
    shares = {Verdict(v): _percent(counts[v] / counts.sum()) for v in order}
    judged = [f"{_TALLIES[v]} {share}" for v, share in shares.items() if v in _TALLIES]
    rest = [f"{share} are {VERDICT_NAMES[v]}" for v, share in shares.items() if v not in _TALLIES]
    classes = f" and {findings.shape[1]} classes" if findings.shape[1] > 1 else ""
    subject = f"{len(findings):,} rows{classes}"
    if not judged:
        return f"Of the verdicts on {about.model} for {subject}, {listing(rest)}"
    return f"Over {subject}, {about.model} {listing(judged)}{'; ' * bool(rest)}{listing(rest)}"


def tally_figures(about: About, findings: np.ndarray) -> str:
    if about.quantile:
        return f"In a fit, {about.quantile:.0%} of like rows are at or below their prediction."
    errors = findings["local_error"][~np.isnan(findings["local_error"])]
    typical = f"; the typical error nearby is {number(np.median(errors))}" if len(errors) else ""
    return f"{_MEANING}{typical}."


def joint_headline(by_model: Mapping[str, np.ndarray]) -> str:
    """For the findings of several models on the same rows."""
    n_rows = len(next(iter(by_model.values())))
    if n_rows == 1:
        return "; ".join(
            f"{label}: {VERDICT_NAMES[findings['verdict'][0, most_concerning(findings[0])]]}"
            for label, findings in by_model.items()
        )
    shares = (
        f"{label} fits for {_percent(np.mean(findings['verdict'] == Verdict.FITS))}"
        for label, findings in by_model.items()
    )
    return f"Over {n_rows:,} rows, {'; '.join(shares)}"


def joint_note(caveats: Mapping[str, str]) -> str:
    notes = (f"{label}: {caveat}" for label, caveat in caveats.items() if caveat)
    return " ".join([f"{_MEANING}.", *notes])


def _percent(share: float) -> str:
    if 0.995 <= share < 1:
        return "over 99%"
    return "under 1%" if 0 < share <= 0.005 else f"{share:.0%}"
