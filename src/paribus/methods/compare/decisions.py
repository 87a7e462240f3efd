"""Who is decided differently, each model at its own cut-off, and which was right."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from paribus.evaluation.pairing import Pair
from paribus.stats.segments import Segments
from paribus.text import counted, number

_MOST_PLACES, _FEWEST_ROWS = 5, 30
_SURE = 0.997  # since many groups are searched


class Place(NamedTuple):
    """A level or quartile of one feature in which the decisions differ more often than overall."""

    group: str  # in the user's labels
    n_rows: int
    share: float


@dataclass(frozen=True, eq=False)
class Disagreement:
    """Arrays are about the rows that are decided differently. It needs no outcomes."""

    labels: tuple[str, str]
    rules: tuple[str, str]  # how each decides, such as "at a cut-off of 0.5"
    classes: tuple[str, ...]
    n_rows: int  # that were compared
    share: float  # of those, by weight
    rows: np.ndarray  # positions in our data
    predictions: np.ndarray  # (2, rows): for the target class, or else for the decided one
    decisions: np.ndarray  # (2, rows)
    outcomes: np.ndarray | None
    are_right: np.ndarray | None  # (2, rows)
    places: tuple[Place, ...]

    @classmethod
    def of(cls, pair: Pair, labels: tuple[str, str]) -> Self:
        """For a pair that `can_decide`."""
        target, outcome = pair.own.rule.target, pair.own.context.outcome

        def decided(classes: np.ndarray) -> np.ndarray:
            """Where one of many classes is explained, a decision is for or against it."""
            return classes if target is None else classes == target

        differs = np.not_equal(*decided(pair.decisions))
        decisions, predictions = pair.decisions[:, differs], pair.predictions[..., differs]
        classes = outcome.class_positions if outcome else None
        outcomes = None if classes is None else classes[pair.rows[differs]]
        output = 0 if predictions.shape[1] == 1 else target
        rules = []
        for evaluation in pair.own, pair.other:
            cutoff = evaluation.context.cutoff
            rule = (
                "for the likeliest class" if cutoff is None else f"at a cut-off of {number(cutoff)}"
            )
            is_own = evaluation.has_own_decisions or evaluation.model.predicts == "label"
            rules.append("by its own predict" if is_own else rule)
        return cls(
            labels=labels,
            rules=(rules[0], rules[1]),
            classes=tuple(map(str, pair.own.model.classes)),
            n_rows=len(differs),
            share=float(differs @ pair.design.shares),
            rows=pair.rows[differs],
            predictions=np.take_along_axis(predictions, decisions[:, None], axis=1)[:, 0]
            if output is None
            else predictions[:, output],
            decisions=decisions,
            outcomes=outcomes,
            are_right=None if outcomes is None else decided(decisions) == decided(outcomes),
            places=_places(pair, differs),
        )

    @property
    def sentence(self) -> str:
        (own, other), rows = self.labels, counted(self.n_rows, "row")
        if not len(self.rows):
            return f"They decide alike on all {rows}."
        is_plain = np.isclose(self.share, len(self.rows) / self.n_rows)
        share = f"{self.share:.1%}{'' if is_plain else ' by weight'}"
        lead = f"They decide differently on {len(self.rows):,} of the {rows} ({share})"
        if self.rules[0] != self.rules[1]:
            lead += f", {own} {self.rules[0]} and {other} {self.rules[1]}"
        if self.are_right is None:
            return f"{lead}."
        ours, theirs = self.are_right.sum(axis=1)
        return f"{lead}: {own} is right on {ours:,} of those, and {other} on {theirs:,}."


def _places(pair: Pair, differs: np.ndarray) -> tuple[Place, ...]:
    """For the features that tell most, the quartile or level with the most differences."""
    data, weights, found = pair.own.context.data, pair.design.weights, []
    overall = differs @ pair.design.shares
    for feature, column in zip(data.schema, data.values.T, strict=True):
        segments = Segments.for_reading(feature, column[pair.rows], weights)
        total, differing = (
            np.bincount(segments.codes, w, len(segments)) for w in (weights, weights * differs)
        )
        shares = differing / np.where(total > 0, total, 1)
        excess = (segments.counts >= _FEWEST_ROWS) * (shares - overall) * np.sqrt(segments.counts)
        best = int(excess.argmax())
        if not excess[best] > 0:
            continue
        members = np.flatnonzero(segments.codes == best)
        if pair.design.take(members).proportion(differs[members], _SURE).low > overall:
            group = f"{feature.label}: {segments.names(feature)[best]}"
            found.append((-excess[best], Place(group, len(members), float(shares[best]))))
    return tuple(place for _, place in sorted(found)[:_MOST_PLACES])
