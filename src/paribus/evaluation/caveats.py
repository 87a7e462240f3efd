"""What a reader must know about the rows behind a figure: first as data, then in words."""

from dataclasses import dataclass
from enum import Enum, auto

from paribus.engines.training_rows import Overlap
from paribus.evaluation.clusters import Tie
from paribus.text import counted, listing, number


class Flattery(Enum):
    """Why the figures may make the fitted model look better than it is."""

    NONE = auto()
    OUT_OF_FOLD = auto()
    TRAINING_ROWS = auto()
    LIKE_TRAINING_ROWS = auto()  # the errors look so, but another cause cannot be ruled out

    @classmethod
    def of(cls, overlap: Overlap | None) -> "Flattery":
        if overlap is None:
            return cls.NONE
        return cls.LIKE_TRAINING_ROWS if overlap.share is None else cls.TRAINING_ROWS


@dataclass(frozen=True)
class WildRow:
    name: str
    outcome: float
    prediction: float


@dataclass(frozen=True)
class Caveats:
    flattery: Flattery
    n_copies: int
    tie: Tie | None
    tie_column: str
    wild_rows: tuple[WildRow, ...]
    overlap: Overlap | None = None

    def for_scores(self) -> str:
        return _joined(
            self._on_flattery(_SCORES), self._on_clusters(), self._on_wild("sway the scores")
        )

    def for_tests(self) -> str:
        return _joined(self._on_flattery(_SCORES), self.on_rows())

    def for_verdicts(self) -> str:
        """Why no verdict is `fits`, or nothing if one can be."""
        return self._on_flattery(_VERDICTS)

    def on_rows(self) -> str:
        return _joined(self._on_clusters(), self._on_wild("decide the tests, and is left out"))

    def _on_flattery(self, sentences: dict[Flattery, str]) -> str:
        percent = 10 * round(10 * ((self.overlap and self.overlap.share) or 1))
        rows = "These are" if percent >= 100 else f"About {percent}% of these rows are"
        return sentences[self.flattery].format(rows=rows)

    def _on_clusters(self) -> str:
        verb = "repeats" if self.n_copies == 1 else "repeat"
        copies = f"Copies count once: {counted(self.n_copies, 'row')} of data {verb} another."
        where = {
            Tie.COLUMN: f"share a value of {self.tie_column}",
            Tie.INDEX: "share an index label",
            Tie.ORDER: "belong together by the table's order",
        }
        found = (
            f"Rows that {where[self.tie]} err alike, so they are taken as clusters; name the true "
            "ones with clusters=."
            if self.tie in where
            else ""
        )
        return _joined(copies if self.n_copies else "", found)

    def _on_wild(self, effect: str) -> str:
        rows = [
            f"{row.name} ({number(row.outcome, 5)} against a predicted {number(row.prediction)})"
            for row in self.wild_rows
        ]
        each = "each" if len(rows) > 1 else "it"
        return f"Check {listing(rows, 3)}: {each} is far enough off to {effect}." if rows else ""


_SCORES = {
    Flattery.NONE: "",
    Flattery.OUT_OF_FOLD: (
        "With cv, these figures are out of fold: they describe refitted clones, not this one fit. "
        "Pass held-out rows as data to judge the model itself."
    ),
    Flattery.TRAINING_ROWS: (
        "{rows} the model's own training rows, which flatter it. "
        "Pass held-out rows as data, or cv=5."
    ),
    Flattery.LIKE_TRAINING_ROWS: (
        "Similar rows err in opposite directions, as rows do that a model was fitted to. If it "
        "was, these figures flatter it. Pass held-out rows as data, or cv=5."
    ),
}
_VERDICTS = {
    Flattery.NONE: "",
    Flattery.OUT_OF_FOLD: (
        "With cv, the residuals come from refitted clones, which hides this one fit's own errors. "
        "Pass held-out rows as data to confirm a fit."
    ),
    Flattery.TRAINING_ROWS: (
        "{rows} the model's own training rows, where its residuals are too small. Pass "
        "held-out rows as data to confirm a fit, or cv=5 for honest residuals."
    ),
    Flattery.LIKE_TRAINING_ROWS: (
        "Similar rows err in opposite directions, as rows do that a model was fitted to, and that "
        "hides a bias. Pass held-out rows as data to confirm a fit."
    ),
}


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
