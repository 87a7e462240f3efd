"""Why each verdict was given, and what to do about it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus.data.libraries import Labels
from paribus.methods.fidelity.findings import Verdict
from paribus.result import About
from paribus.stats.local_sums import Sums
from paribus.text import counted, listing, number

_NO_COVER = (
    "The data cannot vouch for this prediction: check the values, or add rows like this one."
)
_SURE_SCORE = 3
_LARGE_PART = 0.25


@dataclass(frozen=True, eq=False)
class Wording:
    about: About
    features: tuple[str, ...]
    likenesses: list[str]  # by neighborhood
    whole: Sums
    n_rows: int  # of `data`
    caveat: str  # why the rows are not held out, if they are not

    @np.errstate(all="ignore")
    def reasons(self, findings: np.ndarray, unlike: dict[int, str]) -> Labels:
        """One for each row and output. Figures are rounded, so a million rows share a few texts."""
        output = np.tile(np.arange(findings.shape[1]), len(findings))
        lines = findings.ravel()
        where = [lines["n_neighbors"], lines["neighborhood"]]
        kinds: dict[Verdict, tuple[Callable[..., str], list[np.ndarray]]] = {
            Verdict.UNCOVERED: (self._remote, list(lines["apart"].T)),
            Verdict.OVER: (self._biased, [*where, output, _rounded(lines["bias"])]),
            Verdict.UNDER: (self._biased, [*where, output, _rounded(lines["bias"])]),
            Verdict.NOISY: (self._noisy, [*where, _rounded(lines["error_ratio"])]),
            Verdict.FITS: (self._fits, [*where, _rounded(lines["tolerance"])]),
            Verdict.INCONCLUSIVE: (self._open, [*where, _rounded(_rows_needed(lines))]),
        }
        texts: list[str] = []
        positions = np.empty(len(lines), dtype=np.intp)
        for verdict, (write, facts) in kinds.items():
            here = np.flatnonzero(lines["verdict"] == verdict)
            distinct, inverse = _distinct([fact[here] for fact in facts])
            positions[here] = len(texts) + inverse
            texts += [write(*case) for case in distinct]
        by_row = positions.reshape(findings.shape)
        for row, complaint in unlike.items():
            by_row[row] = len(texts)
            texts.append(f"{complaint}. {_NO_COVER}")
        return Labels([f"{text} {self.caveat}".strip() for text in texts], positions)

    def _rows(self, size: int, neighborhood: int) -> str:
        return f"the {counted(size, 'row')} {self.likenesses[neighborhood]}"

    def _remote(self, *apart: int) -> str:
        names = listing(self.features[j] for j in apart if j >= 0)
        cause = f", above all in {names}" if names else ""
        return f"This row is farther from its neighbors than 99% of data{cause}. {_NO_COVER}"

    def _biased(self, size: int, neighborhood: int, output: int, bias: float) -> str:
        text = (
            f"For {self._rows(size, neighborhood)}, the {self.about.quantity(output)} is about "
            f"{number(abs(bias))} too {'low' if bias > 0 else 'high'} on average."
        )
        overall, error = self.whole.bias[output], self.whole.standard_error[output]
        if overall / bias >= _LARGE_PART and abs(overall) > _SURE_SCORE * error:
            cause = ", as a class-weighted one is" if self.about.is_classifier else ""
            return (
                f"{text} The whole model is off in the same way{cause}, by "
                f"{number(abs(overall), 2)} overall: recalibrate it first."
            )
        return f"{text} Allow for that, or improve the model there."

    def _noisy(self, size: int, neighborhood: int, ratio: float) -> str:
        usual = "its probabilities imply" if self.about.is_classifier else "elsewhere"
        extent = f"about {number(ratio)} times" if np.isfinite(ratio) else "far"
        return (
            f"For {self._rows(size, neighborhood)}, no bias shows, but the model's errors are "
            f"{extent} larger than {usual}. Give this prediction a wider margin."
        )

    def _fits(self, size: int, neighborhood: int, tolerance: float) -> str:
        rows, limit = self._rows(size, neighborhood), number(tolerance)
        if self.caveat:
            return f"For {rows}, no bias shows, but that is no proof of a fit."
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
        way = f"pass n_neighbors={count}" if count <= self.n_rows // 2 else "add rows to data"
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
