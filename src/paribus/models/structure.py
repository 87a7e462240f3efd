"""The one reading of what a model is made of, as a tree of parts.

A `Part` prepares its rows by `steps` and hands them to its `estimator`, which either predicts by
itself or combines the answers of `members`, each a `Part` again. Pipelines, searches and frozen
models only pass rows on, so they dissolve into the part that they hold::

    GridSearchCV(Pipeline([scaler, SMOTE(), CalibratedClassifierCV(booster, cv=2)]))

    Part(steps=(scaler,), kind="calibration", members=(Part(booster), Part(booster)))

`Model.structure` is the root. `paribus.models.lineage` follows columns through the steps.
A new wrapper is one line of `_WRAPPERS`. Nothing here imports a library or changes an object.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

Kind = Literal[
    "single",  # no members: a booster, a forest, a function, or a wrapper that is not understood
    "threshold",  # one member, whose probabilities pass through; only `predict` differs
    "target",  # one member, whose predictions go through `estimator.transformer_`'s inverse
    "calibration",  # a member for each fold, each through its calibrator, and then the mean
    "vote",  # the weighted mean, or the count of labels if `estimator.voting` is "hard"
    "mean",  # of a list of models, each asked in its own library's way
    "stack",  # `final` predicts from the members' answers, and the rows too if `passthrough`
    "bag",  # the mean of members that each get an array of their own `columns`
    "one_vs_rest",  # a two-class member for each class, scaled to sum to 1
]


class Wrapper(NamedTuple):
    kind: Kind | Literal["pipeline", "shell"]
    attribute: str = ""  # with the fitted member or members
    parameter: str = "estimator"  # with what they were cloned from


_WRAPPERS = {
    ("sklearn", "Pipeline"): Wrapper("pipeline", "steps", "steps"),
    ("imblearn", "Pipeline"): Wrapper("pipeline", "steps", "steps"),
    ("sklearn", "BaseSearchCV"): Wrapper("shell", "best_estimator_"),
    ("sklearn", "FrozenEstimator"): Wrapper("shell", "estimator"),
    ("sklearn", "FixedThresholdClassifier"): Wrapper("threshold", "estimator_"),
    ("sklearn", "TunedThresholdClassifierCV"): Wrapper("threshold", "estimator_"),
    ("sklearn", "TransformedTargetRegressor"): Wrapper("target", "regressor_", "regressor"),
    ("sklearn", "CalibratedClassifierCV"): Wrapper("calibration", "calibrated_classifiers_"),
    ("sklearn", "VotingClassifier"): Wrapper("vote", "estimators_", "estimators"),
    ("sklearn", "VotingRegressor"): Wrapper("vote", "estimators_", "estimators"),
    ("sklearn", "StackingClassifier"): Wrapper("stack", "estimators_", "estimators"),
    ("sklearn", "StackingRegressor"): Wrapper("stack", "estimators_", "estimators"),
    ("sklearn", "BaggingClassifier"): Wrapper("bag", "estimators_"),
    ("sklearn", "BaggingRegressor"): Wrapper("bag", "estimators_"),
    ("paribus", "AveragedModels"): Wrapper("mean", "models", "models"),
    ("sklearn", "OneVsRestClassifier"): Wrapper("one_vs_rest", "estimators_"),
}
_MOST_ITEMS = 32  # looked at in one list, such as a forest's trees
_ANSWERS = ("predict", "predict_proba", "decision_function", "transform")
_SIGNS_OF_ESTIMATOR = ("fit", "predict", "predict_proba")


@dataclass(frozen=True, eq=False)
class Part:
    """`fitted.predict(rows)` is `estimator.predict(prepare(rows))`, and so for its other methods.

    Attributes
    ----------
    fitted
        The user's object for the whole of this part.
    steps
        The transformers that prepare its rows, in order, with nested pipelines flattened.
        "passthrough" and resamplers, which do nothing at prediction, are left out.
    estimator
        What receives the prepared rows. It is never a pipeline, a search or a frozen model.
    kind, members
        How `estimator` combines which parts. Each of them receives the prepared rows.
    columns
        For a member of a bag, the positions of the bag's columns that it receives.
    final
        For a stack, the part that predicts from the members' answers.
    is_resampled
        Whether a resampler changed the rows to which `estimator` was fitted.
    """

    fitted: Any
    steps: tuple[Any, ...]
    estimator: Any
    kind: Kind = "single"
    members: tuple["Part", ...] = ()
    columns: np.ndarray | None = None
    final: "Part | None" = None
    is_resampled: bool = False

    def prepare(self, table: Any) -> Any:
        """What `estimator` receives. A step may work in place, so pass a table of your own."""
        for step in self.steps:
            table = step.transform(table)
        return table

    def walk(self) -> Iterator["Part"]:
        """This part and all the members below it, parents first. A stack's `final` is no member."""
        yield self
        for member in self.members:
            yield from member.walk()

    def singles(self) -> list["Part"]:
        """The parts that predict from the features by themselves."""
        return [part for part in self.walk() if not part.members]

    def with_members(self, stand_ins: Sequence[Any]) -> Any:
        """A shallow copy of `estimator` that asks these objects in place of its members.

        So the wrapper's own code can combine answers that were found in some other way. A stand-in
        needs the `classes_`, tags and methods of the member's `fitted`.
        """
        wrapper, attribute = copy(self.estimator), wrapper_of(self.estimator).attribute
        held = getattr(wrapper, attribute, None)
        if self.kind == "calibration":
            pairs = [copy(pair) for pair in wrapper.calibrated_classifiers_]
            for pair, stand_in in zip(pairs, stand_ins, strict=True):
                pair.estimator = stand_in
            stand_ins = pairs
        setattr(wrapper, attribute, list(stand_ins) if isinstance(held, list) else stand_ins[0])
        return wrapper


def read_structure(fitted: Any) -> Part:
    """Any object can be read: one that is not understood, or not fitted, is a single part."""
    kind, attribute, _ = wrapper_of(fitted)
    held = getattr(fitted, attribute, None)
    if kind == "threshold" and held is None:  # around a fitted model, it need not be fitted itself
        held = fitted.estimator
    if held is None:
        return Part(fitted, (), fitted)
    if kind == "shell":
        return replace(read_structure(held), fitted=fitted)
    if kind == "pipeline":
        *first, last = (step for _, step in held)
        inner, kept = read_structure(last), [s for s in first if not hasattr(s, "fit_resample")]
        steps = (*(step for one in kept for step in flat_steps(one)), *inner.steps)
        is_resampled = inner.is_resampled or len(kept) < len(first)
        return replace(inner, fitted=fitted, steps=steps, is_resampled=is_resampled)
    held = [pair.estimator for pair in held] if kind == "calibration" else held
    members = [read_structure(one) for one in (held if isinstance(held, list) else [held])]
    if kind == "bag":
        drawn = zip(members, fitted.estimators_features_, strict=True)
        members = [replace(member, columns=np.asarray(columns)) for member, columns in drawn]
    final = read_structure(fitted.final_estimator_) if kind == "stack" else None
    return Part(fitted, (), fitted, kind, tuple(members), final=final)


def with_singles(fitted: Any, change: Callable[[Any], Any]) -> Any:
    """The model with `change` made to each single estimator, in copies of its wrappers."""
    (kind, attribute, _), part = wrapper_of(fitted), read_structure(fitted)
    if part.estimator is fitted:
        if not part.members:
            return change(fitted)
        old = [member.fitted for member in part.members]
    else:
        old = [fitted.steps[-1][1] if kind == "pipeline" else getattr(fitted, attribute)]
    new = [with_singles(one, change) for one in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return fitted
    if part.estimator is fitted:
        return part.with_members(new)
    wrapper = copy(fitted)
    held = [*fitted.steps[:-1], (fitted.steps[-1][0], *new)] if kind == "pipeline" else new[0]
    setattr(wrapper, attribute, held)
    return wrapper


def flat_steps(transformer: Any) -> tuple[Any, ...]:
    """The steps that a transformer comes to: itself, those of a pipeline, or none."""
    part = read_structure(transformer)
    last = part.estimator
    is_idle = last is None or isinstance(last, str) or hasattr(last, "fit_resample")
    return part.steps if is_idle else (*part.steps, last)


def estimators_within(fitted: Any) -> list[Any]:
    """It, and the estimators that its attributes or a function's variables hold, outermost first.

    For guards, which must also see into wrappers that are not understood. Some may be unfitted.
    """
    found, seen, pending = [], set(), [fitted]
    for one in pending:
        if id(one) in seen:
            continue
        seen.add(id(one))
        if isinstance(one, list | tuple | dict):
            pending += islice(one.values() if isinstance(one, dict) else one, _MOST_ITEMS)
        elif inspect.ismethod(one):
            pending.append(one.__self__)
        elif one is fitted and inspect.isfunction(one):
            variables = inspect.getclosurevars(one)
            pending += [*variables.nonlocals.values(), *variables.globals.values()]
        elif one is fitted or any(hasattr(type(one), name) for name in _SIGNS_OF_ESTIMATOR):
            found.append(one)
            pending += getattr(one, "__dict__", {}).values()
    return found


def sklearn_name(estimator: Any) -> str | None:
    """The name of its exact type, if that is one of scikit-learn's own."""
    kind = type(estimator)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else None


def wrapper_of(fitted: Any) -> Wrapper:
    """A subclass counts as its base, unless it has its own way to answer."""
    if not any(name in getattr(fitted, "__dict__", ()) for name in _ANSWERS):
        for cls in type(fitted).__mro__:
            if known := _WRAPPERS.get((cls.__module__.partition(".")[0], cls.__name__)):
                return known
            if any(name in vars(cls) for name in _ANSWERS):
                break
    return Wrapper("single")
