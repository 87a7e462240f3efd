"""The verdicts in a few plain sentences."""

from collections.abc import Mapping

import numpy as np

from paribus.methods.fidelity.findings import VERDICT_NAMES, Verdict
from paribus.result import About
from paribus.text import listing, number, signed

_MEANING = "A fit means right on average for rows like this one, not that a prediction is exact"
HELD_OUT = "This assumes that the model was not fitted to these rows."

# From the verdict that most needs attention to the one that least does.
_CONCERN = (
    Verdict.UNCOVERED, Verdict.OVER, Verdict.UNDER,
    Verdict.NOISY, Verdict.INCONCLUSIVE, Verdict.FITS,
)  # fmt: skip

_HEADLINES = {
    Verdict.UNCOVERED: "The data has too few rows like {row} to judge {model}",
    Verdict.OVER: "{model} overpredicts{of} for rows like {row}",
    Verdict.UNDER: "{model} underpredicts{of} for rows like {row}",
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


def row_figures(finding: np.void, confidence: float) -> str:
    if np.isnan(finding["bias"]):
        return ""
    limits = f"{signed(finding['bias_low'])} to {signed(finding['bias_high'])}"
    return (
        f"The neighbors' mean residual is {signed(finding['bias'])} ({100 * confidence:g}% "
        f"interval {limits}), and the typical error nearby is {number(finding['local_error'])}."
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


def tally_figures(findings: np.ndarray) -> str:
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
