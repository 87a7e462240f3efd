"""What advice must satisfy: the goal, each feature's limits, and the models that it holds for."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from paribus.attribution.reasons import named_adverse_side
from paribus.context import Context
from paribus.data.distribution import Distribution
from paribus.data.feature import Feature
from paribus.data.reading import read_rows, read_values
from paribus.data.table import Table
from paribus.engines.interface import Change, Job
from paribus.errors import InputError
from paribus.methods.advice.followers import Followers
from paribus.models.model import Model
from paribus.text import listing, number

Vary = Sequence[str] | Mapping[str, object]

_RULES = "'any', 'up', 'down', a (low, high) tuple or a list of allowed values"
_STATES = {"up": {1}, "down": {0}}
_SMOOTHING = 1e-3  # forests predict exactly 0 and 1, which have no logit


@dataclass(frozen=True)
class Goal:
    """Arrays of predictions are `(rows, models)`, and a row must meet the goal on every model."""

    low: float
    high: float
    is_probability: bool

    def is_met(self, predictions: np.ndarray) -> np.ndarray:
        return np.asarray(((predictions >= self.low) & (predictions <= self.high)).all(axis=-1))

    def gap(self, predictions: np.ndarray) -> np.ndarray:
        """How far the worst model falls short, on a scale where effects roughly add."""
        scores = self._linked(predictions)
        below = self._linked(self.low) - scores if self.low > -math.inf else -math.inf
        above = scores - self._linked(self.high) if self.high < math.inf else -math.inf
        return np.maximum(below, above).max(axis=-1)

    def __str__(self) -> str:
        low, high = number(self.low, 7), number(self.high, 7)
        if self.high == math.inf:
            return f"at least {low}"
        return f"at most {high}" if self.low == -math.inf else f"between {low} and {high}"

    def _linked(self, values: np.ndarray | float) -> np.ndarray:
        if not self.is_probability:
            return np.asarray(values)
        return np.log((values + _SMOOTHING) / (1 + _SMOOTHING - values))


def read_goal(at_least: float | None, at_most: float | None, context: Context, row: Table) -> Goal:
    """By default, the welcome side of the cut-off or, if no name shows that, the other side."""
    model, cutoff = context.model, context.cutoff
    if model.n_outputs > 1:
        raise InputError(
            f"advise needs one prediction to aim for, and the model has {model.n_outputs} classes. "
            f"Pass the Explainer a target_class, one of {listing(map(repr, model.classes))}."
        )
    if at_least is None and at_most is None:
        if cutoff is None:
            raise InputError(
                "advise needs a goal. Pass at_least or at_most, or give the Explainer a cutoff."
            )
        own_side = "higher" if context.predict(row)[0, 0] >= cutoff else "lower"
        if (named_adverse_side(context) or own_side) == "higher":
            at_most = math.nextafter(cutoff, -math.inf)
        else:
            at_least = cutoff
    low = -math.inf if at_least is None else _bound("at_least", at_least, model)
    high = math.inf if at_most is None else _bound("at_most", at_most, model)
    if low > high:
        raise InputError(f"at_least={at_least!r} is above at_most={at_most!r}. Swap them.")
    return Goal(low, high, model.predicts in ("probability", "label"))


def _bound(argument: str, value: object, model: Model) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{argument}={value!r} must be a finite number.")
    if model.predicts in ("probability", "label") and not 0 <= float(value) <= 1:
        raise InputError(
            f"{argument}={value!r} must be a probability between 0 and 1, such as 0.5."
        )
    return float(value)


@dataclass(frozen=True, eq=False)
class Limits:
    """Coded values. Both ends are allowed."""

    low: float = -np.inf
    high: float = np.inf
    allowed: np.ndarray | None = None

    def within(self, distribution: Distribution) -> tuple[float, float]:
        return max(self.low, distribution.values[0]), min(self.high, distribution.values[-1])

    def permit(self, values: np.ndarray) -> np.ndarray:
        is_listed = True if self.allowed is None else np.isin(values, self.allowed)
        return (values >= self.low) & (values <= self.high) & is_listed


def read_vary(vary: Vary | None, row: Table) -> dict[int, Limits]:
    """The limits of each feature that may change, by its position, in the order of `data`."""
    if vary is None:
        raise InputError("vary=None names nothing. List the features that can be changed.")
    positions = row.schema.positions(vary, "vary")
    limits = dict.fromkeys(sorted(positions), Limits())
    for name, rule in vary.items() if isinstance(vary, Mapping) else ():
        j = row.schema.position(name)
        if str(name) in row.schema[j].dummies:
            limits[j] = _with_dummy_rule(row, j, str(name), rule, limits[j])
        else:
            limits[j] = _limits(row, j, rule)
    return limits


def without_followers(limits: dict[int, Limits], followers: Followers) -> dict[int, Limits]:
    """A column that follows others is not varied itself."""
    ties = {tie.result: tie for tie in followers.leading}
    free = {j: own for j, own in limits.items() if j not in ties}
    if not free:
        tie = ties[next(iter(limits))]
        raise InputError(
            f"vary names {followers.row.schema.names[tie.result]!r}, which is "
            f"{followers.formula(tie)} in every row of data. Name one of those instead."
        )
    return free


def has_order(feature: Feature) -> bool:
    return not feature.is_categorical or feature.is_ordered


def _limits(row: Table, position: int, rule: object) -> Limits:
    feature, current = row.schema[position], row.values[0, position]
    argument = f"vary[{feature.name!r}]"
    if isinstance(rule, str) and rule == "any":
        return Limits()
    if isinstance(rule, str) and rule in ("up", "down"):
        _check_order(feature, argument, rule)
        if np.isnan(current):  # nothing is above or below a missing value
            return Limits(allowed=np.empty(0))
        return Limits(low=current) if rule == "up" else Limits(high=current)
    if isinstance(rule, tuple) and len(rule) == 2:
        _check_order(feature, argument, rule)
        low, high = _coded(row, position, rule, argument)
        if low > high:
            raise InputError(f"{argument}={rule!r} has its low end above its high end. Swap them.")
        return Limits(np.fmax(low, -np.inf), np.fmin(high, np.inf))  # None leaves an end open
    if isinstance(rule, str | tuple | Mapping) or not isinstance(rule, Iterable):
        raise InputError(f"{argument}={rule!r} is not known. Use {_RULES}.")
    allowed = _coded(row, position, rule, argument)
    if not len(allowed) or np.isnan(allowed).any():
        raise InputError(f"{argument}={rule!r} must list one value or more, and none missing.")
    return Limits(allowed=np.unique(allowed))


def _with_dummy_rule(row: Table, position: int, name: str, rule: object, limits: Limits) -> Limits:
    """A rule may name levels of the whole set, or say whether this dummy may go on or off."""
    states = set(rule) if isinstance(rule, list | tuple) else _STATES.get(str(rule))
    if not states or not states <= {0, 1}:
        return limits if str(rule) == "any" else _limits(row, position, rule)
    levels = np.arange(len(row.schema[position].levels), dtype=float)
    is_own = levels == _coded(row, position, [name], "vary")[0]
    earlier = () if limits.allowed is None else limits.allowed
    return Limits(allowed=np.union1d(earlier, levels[np.isin(is_own, list(states))]))


def _check_order(feature: Feature, argument: str, rule: object) -> None:
    is_boolean = [str(level) for level in feature.levels[:3]] == ["False", "True"]
    if not has_order(feature) and not is_boolean:
        raise InputError(
            f"{argument}={rule!r} needs an order, and {feature.name!r} is a category without one. "
            f"Give a list of allowed values, from {listing(map(repr, feature.levels))}."
        )


def _coded(row: Table, position: int, values: Iterable[object], argument: str) -> np.ndarray:
    known = row.schema[position].levels
    schema, coded = read_values(row.schema, position, values, argument)
    for level in schema[position].levels[len(known) :]:
        raise InputError(
            f"{argument} has {level!r}, which data does not. It has {listing(map(repr, known))}."
        )
    return coded


class Models:
    """The explainer's own model, then those of `compare_with`, on changed copies of one row.

    Predictions are `(rows, models)`.
    """

    def __init__(
        self,
        context: Context,
        row: Table,
        others: Sequence[Context],
        job: Job,
        followers: Followers,
        limits: Mapping[int, Limits],
        second_opinion: Callable[[Table], np.ndarray] | None = None,
    ) -> None:
        self.second_opinion = second_opinion  # which then counts as one more model, the last
        self.context, self.row, self.job = context, row, job
        self.followers, self.limits = followers, limits
        self.others = [(other, _output_like(context, other)) for other in others]
        self.engine = context.engine(job, row.schema)

    def are_possible(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row keeps every tie, and every follower keeps to its own rule."""
        is_possible = self.followers.are_kept(rows)
        for j in (tie.result for tie in self.followers.leading if tie.result in self.limits):
            is_same = (rows[:, j] == self.row.values[0, j]) | np.isnan(rows[:, j])
            is_possible &= is_same | self.limits[j].permit(rows[:, j])
        return is_possible

    def thresholds(self, feature: int) -> np.ndarray | None:
        """Where any of the models can jump along a feature, if they are all trees."""
        if self.followers.leads(feature):  # they can also jump along its followers
            return None
        name, splits = self.row.schema[feature].name, [self.engine.steps(feature)]
        for other, _ in self.others:
            if name in other.data.schema.names:
                splits.append(other.engine(self.job).steps(other.data.schema.position(name)))
        known = [part for part in splits if part is not None]
        return np.unique(np.concatenate(known)) if len(known) == len(splits) else None

    def vary(self, changes: Sequence[Change]) -> list[np.ndarray]:
        """The engines' predictions for each change."""
        changes = [self.followers.extended(change) for change in changes]
        answers = [part[0] for part in self.engine.vary(self.row.values, changes)]
        for k, change in enumerate(changes if self.others or self.second_opinion else ()):
            rows = np.tile(self.row.values, (change.n_points, 1))
            rows[:, change.features] = change.values[0]
            theirs = [o.predict(self._for(o, rows))[:, output] for o, output in self.others]
            answers[k] = np.column_stack([answers[k], *theirs, *self._opinions(rows)])
        return answers

    def ask_directly(self, rows: np.ndarray) -> np.ndarray:
        """What the real models say, with no engine between."""
        rows = self.followers.applied(rows)
        tables = [(other, output, self._for(other, rows)) for other, output in self.others]
        own = self.context.model.predict(self.row.schema.decode(rows.copy(order="F")))
        theirs = [o.model.predict(t.schema.decode(t.values))[:, output] for o, output, t in tables]
        return np.column_stack([own, *theirs, *self._opinions(rows)])

    def _opinions(self, rows: np.ndarray) -> list[np.ndarray]:
        return (
            [self.second_opinion(Table(self.row.schema, rows.copy()))]
            if self.second_opinion
            else []
        )

    def _for(self, other: Context, rows: np.ndarray) -> Table:
        """Rows as another explainer codes them. It may need columns that only `row` has."""
        schema, extra = self.row.schema, self.row.take(np.zeros(len(rows), int)).extra
        is_named = schema.library not in ("numpy", "sparse")
        table = (
            Table(schema, rows.copy(), None, extra).as_columns()
            if is_named
            else schema.decode(rows)
        )
        return read_rows(other.data.schema, table, f"The row, for {other.label!r} in compare_with,")


def _output_like(context: Context, other: Context) -> int:
    """Which output of another model the goal is about."""
    wanted, model = context.model.outputs[0], other.model
    if wanted in model.outputs:
        return model.outputs.index(wanted)
    is_other_class = wanted in map(str, model.classes)
    if model.n_outputs > 1 or is_other_class or _tasks_differ(context, other):
        raise InputError(
            f"compare_with holds {other.label!r}, which predicts "
            f"{listing(map(repr, model.outputs))}, and the goal is about {wanted!r}. "
            "Give its Explainer the same outcome and target_class."
        )
    return 0


def _tasks_differ(context: Context, other: Context) -> bool:
    # Without outcomes, a function that returns probabilities passes for a regression.
    are_known = context.outcome is not None and other.outcome is not None
    return are_known and context.model.is_classifier != other.model.is_classifier
