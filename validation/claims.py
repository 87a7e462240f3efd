"""One line of the validation table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Claim:
    """A share measured by simulation, and the range in which it must lie."""

    claim: str  # what is counted, such as "False alarms"
    case: str  # the simulated situation
    measured: float
    least: float = 0.0
    most: float = 1.0
    n_runs: int = 1  # the simulated data sets behind `measured`
    book: float | None = None  # the same share by the book's method, where it has one

    @property
    def holds(self) -> bool:
        return self.least <= self.measured <= self.most
