"""Two models on the same rows: which rows those are, and the other's answers in our classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from paribus.context import Context
from paribus.data.reading import read_rows
from paribus.engines.choice import Engines
from paribus.errors import InputError
from paribus.evaluation.evaluation import Evaluation
from paribus.models.classes import class_position
from paribus.models.outcome import Outcome
from paribus.result import About
from paribus.stats.clusters import joined
from paribus.stats.inference import Design
from paribus.stats.scores import SCORES
from paribus.stats.scores.truth import DecisionRule, Truth, are_saturated

_MOST_SPREAD_RATIO = 4
_TELLING_CHANGES = 6  # outcomes that change so often from row to row do not agree by chance


class UnpairedError(InputError):
    """The models predict the same thing, but have no rows on which to compare them."""


class _Match(NamedTuple):
    rows: np.ndarray  # positions in our data, ascending
    other_rows: np.ndarray


@dataclass(frozen=True, eq=False)
class Pair:
    """Arrays are by paired row. Classes are positions among those of our own model."""

    own: Evaluation
    other: Evaluation
    rows: np.ndarray
    other_rows: np.ndarray
    classes: np.ndarray  # our position for each of the other's classes
    is_moved: bool  # the other had rows of its own, and has predicted ours instead

    @classmethod
    def of(cls, own: Context, other: Context) -> Self:
        _check_same_claim(own, other)
        match, is_moved = _matched(own, other), False
        if match is None:
            other, is_moved = _on_our_rows(own, other), True
            match = _Match(*[np.arange(len(own.data))] * 2)
        classes = _classes(own, other, match)
        assert classes is not None
        if own.outcome and not other.outcome and len(match.rows) == len(other.data):
            ours = own.outcome.take(match.rows[np.argsort(match.other_rows)])
            other = replace(other, outcome=_in_classes_of(other, ours, classes), _remembered={})
        first, second = Evaluation.of(own), Evaluation.of(other)
        counts = (first.weights[match.rows] > 0) & (second.weights[match.other_rows] > 0)
        if not counts.any():
            raise UnpairedError(
                f"{own.label!r} and {other.label!r} have no row that both hold out and give "
                "weight. Use the same cv and sample_weight for each."
            )
        return cls(first, second, match.rows[counts], match.other_rows[counts], classes, is_moved)

    @cached_property
    def design(self) -> Design:
        """By whichever explainer has weights, and by the clusters of both."""
        contexts = self.own.context, self.other.context
        designs = self.own.design.take(self.rows), self.other.design.take(self.other_rows)
        are_weighted = [context.is_weighted for context in contexts]
        if all(are_weighted) and not np.allclose(designs[0].shares, designs[1].shares, atol=0):
            raise InputError(
                f"{contexts[0].label!r} and {contexts[1].label!r} weight the same rows "
                "differently. Give both the same sample_weight."
            )
        given = [d for d, c in zip(designs, contexts, strict=True) if c.clusters is not None]
        # Clusters that were only found are rough, and two such sets could chain all rows into one.
        tied = given or [max(designs, key=lambda design: design.effect)]
        return Design(
            designs[are_weighted == [False, True]].weights,
            joined(*(design.clusters for design in tied)),
            max(design.correlation for design in tied),
        )

    @cached_property
    def predictions(self) -> np.ndarray:
        """`(2, outputs, rows)`, with an output for every class of many."""
        theirs = self.other.class_predictions[self.other_rows]
        if theirs.shape[1] > 1:
            theirs = theirs[:, np.argsort(self.classes)]
        elif self.is_flipped:
            theirs = -theirs if self.other.model.predicts == "score" else 1 - theirs
        return np.stack([self.own.class_predictions[self.rows].T, theirs.T])

    @property
    def is_flipped(self) -> bool:
        """Whether, of two classes, each model's number is about another."""
        own, other = self.own.model, self.other.model
        return len(own.classes) == 2 and self.classes[other.picked[0]] != own.picked[0]

    @property
    def can_decide(self) -> bool:
        return self.own.can_decide and self.other.can_decide

    @cached_property
    def decisions(self) -> np.ndarray:
        """`(2, rows)`, each at the model's own cut-off."""
        theirs = self.classes[self.other.decisions[self.other_rows]]
        return np.stack([self.own.decisions[self.rows], theirs])

    @cached_property
    def truth(self) -> Truth:
        scored = self.own.scored
        order = np.argsort(scored.rows)
        truth = scored.truth.take(order[np.searchsorted(scored.rows, self.rows, sorter=order)])
        return replace(truth, weights=self.design.shares, rule=DecisionRule(truth.target))

    def scored(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each model's score, and the difference of each row's influences on the two."""
        predictions, found = self.predictions, []
        if SCORES[name].reads == "decisions":
            picked = np.array(self.own.folds[0].engine.model.picked)
            predictions = 1.0 * (picked[:, None] == self.decisions[:, None])
        for evaluation, one in zip((self.own, self.other), predictions, strict=True):
            is_saturated = evaluation.has_probabilities and are_saturated(one)
            truth = replace(
                self.truth,
                is_saturated=is_saturated,
                is_reversed=evaluation.model.is_reversed,
                has_censoring=self.own.model.has_censoring or self.other.model.has_censoring,
            )
            found.append(SCORES[name].formula(truth, one[None]))
        scores, influences = (np.concatenate(parts) for parts in zip(*found, strict=True))
        return scores, influences[0] - influences[1]


def _check_same_claim(own: Context, other: Context) -> None:
    ours, theirs = About.of(own), About.of(other)
    claims = [(about.is_classifier, about.quantile, about.is_rate) for about in (ours, theirs)]
    if claims[0] != claims[1] or len(own.model.classes) != len(other.model.classes):
        raise InputError(
            f"{own.label!r} gives the {ours.quantity()}, and {other.label!r} the "
            f"{theirs.quantity()}. Compare models of one outcome, with the same classes, quantile "
            "and exposure."
        )


def _matched(own: Context, other: Context) -> _Match | None:
    """By the rows' names, their order or their values, whichever the data bear out."""
    keys = _keys(own, other)
    if keys is None and not (own.outcome and other.outcome):
        return None
    guesses = list(_by_name_or_order(own, other))
    for match in guesses:
        if keys is None or np.array_equal(keys[0][match.rows], keys[1][match.other_rows]):
            if _classes(own, other, match) is not None:
                return match
            if keys is not None and len(np.unique(keys[0][match.rows])) > len(match.rows) / 2:
                raise InputError(
                    f"{own.label!r} and {other.label!r} have the same rows with different "
                    "outcomes. Give both the same y, on the same scale."
                )
    by_values = None if keys is None else _by_values(own, other, *keys)
    if by_values is not None and _classes(own, other, by_values) is not None:
        return by_values
    # Each model may have its own coding of a column, such as a scaled one.
    for match in guesses if own.outcome and other.outcome else ():
        outcomes = _outcomes(own)[match.rows]
        is_telling = np.count_nonzero(np.diff(outcomes)) >= _TELLING_CHANGES + len(
            own.model.classes
        )
        if is_telling and _classes(own, other, match) is not None:
            return match
    return None


def _by_name_or_order(own: Context, other: Context) -> Iterator[_Match]:
    ours, theirs = (pd.Index(c.data.ids, tupleize_cols=False) for c in (own, other))
    if ours.is_unique and theirs.is_unique:
        yield from _if_enough(theirs.get_indexer(ours), len(theirs))
    if len(ours) == len(theirs):
        yield _Match(*[np.arange(len(ours))] * 2)


def _if_enough(places: np.ndarray, n_others: int) -> Iterator[_Match]:
    """`places` has the other's position for each of our rows, or -1."""
    rows = np.flatnonzero(places >= 0)
    if len(rows) >= min(len(places), n_others) / 2:
        yield _Match(rows, places[rows])


def _by_values(own: Context, other: Context, *keys: np.ndarray) -> _Match | None:
    """Rows that are alike in all that the two share can be paired in any order, provided that
    either model predicts them alike too."""
    both = np.concatenate(keys)
    if own.outcome and other.outcome and (classes := _named_classes(own, other)) is not None:
        theirs = classes[_outcomes(other)] if len(classes) else _outcomes(other)
        both = _crossed(both, np.concatenate([_outcomes(own), theirs]))
    ours, theirs = np.split(both, [len(own.data)])
    if np.array_equal(np.sort(ours), np.sort(theirs)):
        if not (_predicts_alike(own, ours) or _predicts_alike(other, theirs)):
            return None
        places = np.empty(len(ours), np.intp)
        places[np.argsort(ours, kind="stable")] = np.argsort(theirs, kind="stable")
        return _Match(np.arange(len(ours)), places)
    if not (pd.Index(ours).is_unique and pd.Index(theirs).is_unique):
        return None
    return next(_if_enough(pd.Index(theirs).get_indexer(ours), len(theirs)), None)


def _predicts_alike(context: Context, keys: np.ndarray) -> bool:
    """Allowing for a few rows, which move no interval."""
    predictions = Evaluation.of(context).predictions[:, 0]
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return bool(np.isclose(predictions, predictions[firsts][places]).mean() > 0.999)


def _keys(own: Context, other: Context) -> tuple[np.ndarray, np.ndarray] | None:
    """A number for each row, which rows share if they agree in every column that both have."""
    ours, theirs = own.data.as_columns(), other.data.as_columns()
    outcomes = {context.outcome.name for context in (own, other) if context.outcome}
    keys = None
    for name in [name for name in ours if name in theirs and name not in outcomes]:
        pair = [_comparable(columns[name]) for columns in (ours, theirs)]
        both = np.concatenate(pair)
        keys = _crossed(np.zeros(len(both), np.intp) if keys is None else keys, both)
    return None if keys is None else (keys[: len(own.data)], keys[len(own.data) :])


def _comparable(column: pd.Series) -> np.ndarray:
    """Numbers at single precision, which is how one of the two may hold them."""
    if column.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return column.to_numpy(float, na_value=np.nan).astype(np.float32).astype(float)
    if column.dtype.kind in "iub":
        return column.to_numpy(float, na_value=np.nan)
    return column.astype(str).where(column.notna(), "").to_numpy(object)


def _crossed(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return pd.factorize(keys * len(distinct) + codes)[0]


def _outcomes(context: Context) -> np.ndarray:
    outcome = context.need_outcome("compare")
    return outcome.values[:, 0] if outcome.class_positions is None else outcome.class_positions


def _named_classes(own: Context, other: Context) -> np.ndarray | None:
    found = [class_position(own.model.classes, label) for label in other.model.classes]
    return None if None in found else np.array(found, np.intp)


def _classes(own: Context, other: Context, match: _Match) -> np.ndarray | None:
    """Our position for each of the other's classes, or None if the rows' outcomes disagree.

    Classes that are spelled differently, as "yes" and 1, are told by the rows that have them.
    """
    classes = _named_classes(own, other)
    if not (own.outcome and other.outcome):
        if classes is None:
            raise _unknown_classes(own, other)
        return classes
    ours, theirs = _outcomes(own)[match.rows], _outcomes(other)[match.other_rows]
    if not own.model.is_classifier:
        are_rates_alike = own.exposure is None or other.exposure is None or np.allclose(
            own.exposure[match.rows], other.exposure[match.other_rows], rtol=1e-6, atol=0
        )  # fmt: skip
        return classes if are_rates_alike and np.allclose(ours, theirs, 1e-6, 0) else None
    if classes is None:
        classes = np.full(len(other.model.classes), -1)
        classes[theirs] = ours
        unseen = np.setdiff1d(np.arange(len(classes)), classes)
        if len(unseen) != np.count_nonzero(classes < 0) or len(unseen) > 1:
            return None
        classes[classes < 0] = unseen
    return classes if np.array_equal(classes[theirs], ours) else None


def _unknown_classes(own: Context, other: Context) -> InputError:
    return UnpairedError(
        f"{own.label!r} has the classes {list(own.model.classes)}, and {other.label!r} has "
        f"{list(other.model.classes)}. Give both the same rows, each with its own y, to show "
        "which is which."
    )


def _on_our_rows(own: Context, other: Context) -> Context:
    has_cv = bool(own.splits or other.splits)
    has_names = "numpy" not in (own.data.schema.library, other.data.schema.library)
    is_alike = has_names or own.data.schema.names == other.data.schema.names
    if has_cv or not is_alike or not own.data.has_features(other.data.schema):
        why = (
            "with cv the rows of one may be the other's training rows"
            if has_cv
            else f"the data of {own.label!r} lacks features of {other.label!r}"
        )
        raise UnpairedError(
            f"{own.label!r} and {other.label!r} have different rows or outcomes, and {why}. Give "
            "both the same rows and y: in the same order, or named by id_column."
        )
    if (classes := _named_classes(own, other)) is None:
        raise _unknown_classes(own, other)
    if len({About.of(context).outcome for context in (own, other)} - {None}) > 1:
        raise InputError(
            f"{own.label!r} and {other.label!r} have different outcomes. Give both the same y."
        )
    data = read_rows(other.data.schema, own.data.as_columns())
    numbers = [
        (feature.name, data.values[:, j], other.data.values[:, j])
        for j, feature in enumerate(data.schema)
        if feature.kind == "number"
    ]
    if own.outcome and other.outcome and not own.model.is_classifier:
        numbers.append((own.outcome.name, _outcomes(own), _outcomes(other)))
    for name in (name for name, ours, theirs in numbers if _differ_in_scale(ours, theirs)):
        raise UnpairedError(
            f"{own.label!r} and {other.label!r} have different rows, and {name!r} is on another "
            "scale in each. Give both the same rows and y, in one order or named by id_column."
        )
    return replace(
        own,
        label=other.label,
        model=other.model,
        data=data,
        outcome=own.outcome and _in_classes_of(other, own.outcome, classes),
        engines=Engines(other.model, data, other.runner, other.engines.preference),
        given_cutoff=other.given_cutoff,
        _remembered={},
    )


def _differ_in_scale(*columns: np.ndarray) -> bool:
    known = [column[np.isfinite(column)] for column in columns]
    if not all(map(len, known)):
        return False
    (low, high), (other_low, other_high) = (np.quantile(x, [0.1, 0.9]) for x in known)
    least, most = sorted((high - low, other_high - other_low))
    is_apart = max(low, other_low) - min(high, other_high) > _MOST_SPREAD_RATIO * most
    return bool(least > 0 and (most > _MOST_SPREAD_RATIO * least or is_apart))


def _in_classes_of(other: Context, outcome: Outcome, classes: np.ndarray) -> Outcome:
    if outcome.class_positions is None:
        return outcome
    positions = np.argsort(classes)[outcome.class_positions]
    values = 1.0 * (positions[:, None] == np.array(other.model.picked))
    return Outcome(outcome.name, np.array(other.model.classes)[positions], values, positions)
