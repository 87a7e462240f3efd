"""Claims as a Markdown table."""

from validation.claims import Claim

HEADER = (
    "| Claim | Case | Runs | Measured | Must be | Holds | The book's method flags |\n"
    "|---|---|--:|--:|---|---|--:|"
)


def line(claim: Claim) -> str:
    target = _target(claim)
    holds = ("yes" if claim.holds else "**NO**") if target else ""
    book = "" if claim.book is None else f"{claim.book:.1%}"
    cells = (claim.claim, claim.case, claim.n_runs, f"{claim.measured:.1%}", target, holds, book)
    return f"| {' | '.join(map(str, cells))} |"


def _target(claim: Claim) -> str:
    if claim.least > 0 and claim.most < 1:
        return f"{claim.least:.0%} to {claim.most:.0%}"
    if claim.least > 0:
        return f"at least {100 * claim.least:.3g}%"
    return f"at most {100 * claim.most:.3g}%" if claim.most < 1 else ""
