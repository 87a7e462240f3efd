"""How a wrapper combines the answers of its members.

The wrapper's own code does it, around stand-ins that hold the answers. Where that comes to a
weighted sum, the weights are read too: means and Shapley values then pass through it.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from paribus.data.table import Table
from paribus.engines.generic import distinct_rows
from paribus.engines.pipeline import is_linear
from paribus.engines.preparation import BagColumns, checked_rows, run_steps, with_steps
from paribus.engines.scale import RawModel, from_margins, link_of
from paribus.models.model import Model
from paribus.models.structure import Part, sklearn_name
from paribus.trees.ensemble import Link
from paribus.trees.inputs import Unreadable
from paribus.trees.readers import find_reader

_METHODS = ("predict", "predict_proba", "decision_function")


class WeightedSum(NamedTuple):
    """The wrapper predicts `link(offset + weights @ answers)`."""

    weights: Sequence[float]
    offset: float = 0.0
    link: Link = "identity"

    def total(self, answers: Iterable[np.ndarray]) -> np.ndarray:
        """Member by member, so that equal answers tie exactly and few are held at once."""
        terms = (weight * answer for weight, answer in zip(self.weights, answers, strict=True))
        return sum(terms, np.array(self.offset, float))


@dataclass(frozen=True, eq=False)
class Combination:
    model: Model
    # Each takes the rows that `model` takes. After the wrapper's own come the rows themselves, for
    # a stack that passes them on.
    members: Sequence[Model]
    methods: Sequence[str]  # that the wrapper calls, on each of its own members
    weighted_sum: WeightedSum | None = None

    def predictions(self, answers: Iterable[np.ndarray]) -> np.ndarray:
        """The model's response, from each member's. The last axis is one of outputs."""
        if (linear := self.weighted_sum) is not None:
            return from_margins(linear.total(answers), linear.link, "response", self.model)
        given = list(answers)
        flat = [answer.reshape(-1, answer.shape[-1]) for answer in given]
        if self._is_slow:
            firsts, kinds = distinct_rows(np.hstack(flat))
            found = self._ask_wrapper([answer[firsts] for answer in flat])[kinds]
        else:
            found = self._ask_wrapper(flat)
        return found.reshape(*given[0].shape[:-1], -1)

    @property
    def _is_slow(self) -> bool:
        """Whether the wrapper takes much longer for a row than it takes to find repeated ones."""
        part = self.model.structure
        return part.kind == "vote" or (
            part.final is not None and not is_linear(part.final.estimator)
        )

    def _ask_wrapper(self, answers: list[np.ndarray]) -> np.ndarray:
        part = self.model.structure
        stand_ins = [
            _StandIn(member.fitted, partial(_replay, model, method, answer))
            for member, model, method, answer in zip(
                part.members, self.members, self.methods, answers, strict=False
            )
        ]
        rows = answers[-1] if len(answers) > len(stand_ins) else answers[0]
        return self.model.read_answer(_ask(self.model, stand_ins, rows))


def read_combination(model: Model, data: Table) -> Combination:
    """One that has matched the whole model, or `Unreadable` with the reason."""
    part, rows = model.structure, checked_rows(data)
    name = type(part.estimator).__name__

    def predict(whole: Model) -> np.ndarray:
        return whole.predict(data.schema.decode(np.array(rows, order="F")))

    try:
        table = run_steps(part.steps, data.schema, rows)
        if part.kind == "mean":
            members = _averaged(model)
            asked = [("", np.asarray(one.call(one.fitted, table))) for one in members]
        else:
            asked = _record(model, table)
            pairs = zip(part.members, asked, strict=True)
            members = [_member(part, member, *call) for member, call in pairs]
        if getattr(part.estimator, "passthrough", False):
            members.append(_raw(with_steps(part.steps, _Rows()), "predict", table.shape[1]))
        own = Combination(model, members, [method for method, _ in asked])
        expected, answers = predict(model), [predict(member) for member in members]
        is_single = any(answer.dtype == np.float32 for _, answer in asked)
        tolerance = (1e-5 if is_single else 1e-10) * np.abs(expected).max()
        for candidate in (replace(own, weighted_sum=_weighted_sum(model, members)), own):
            found = candidate.predictions(answers)
            if found.shape == expected.shape and np.abs(found - expected).max() <= tolerance:
                return candidate
    except Exception as error:
        raise Unreadable(f"taking {name} apart raised {type(error).__name__}: {error}") from error
    raise Unreadable(f"the members of {name} combine to other predictions than the model's")


class _StandIn:
    """Like a member in all but its answers, which come from `answer(method, rows)`."""

    def __init__(self, fitted: Any, answer: Callable[[str, Any], np.ndarray]) -> None:
        self._fitted, self._answer = fitted, answer

    def __getattr__(self, name: str) -> Any:
        own = getattr(self._fitted, name)
        if name not in _METHODS:
            return own

        def method(rows: Any) -> np.ndarray:
            return self._answer(name, rows)

        method.__name__ = name  # scikit-learn reads it
        return method


class _Rows:
    """A member of a kind, whose answer is the rows themselves."""

    def predict(self, rows: Any) -> np.ndarray:
        return np.asarray(rows, float)


def _ask(model: Model, stand_ins: list[_StandIn], rows: Any) -> np.ndarray:
    wrapper = model.structure.with_members(stand_ins)
    wrapper.n_jobs = 1  # stand-ins cannot travel
    return np.reshape(model.call(wrapper, rows), (rows.shape[0], -1))


def _record(model: Model, table: Any) -> list[tuple[str, np.ndarray]]:
    """Which method the wrapper calls on each member, and the member's answer."""
    members, calls = model.structure.members, {}

    def answer(position: int, method: str, rows: Any) -> np.ndarray:
        calls[position] = method, np.asarray(getattr(members[position].fitted, method)(rows))
        return calls[position][1].copy()

    _ask(model, [_StandIn(m.fitted, partial(answer, k)) for k, m in enumerate(members)], table)
    return [calls[position] for position in range(len(members))]


def _replay(member: Model, asked: str, answer: np.ndarray, method: str, _: Any) -> np.ndarray:
    if method != asked:
        raise ValueError(f"the wrapper called {method} after {asked}")
    if not member.is_classifier:
        return answer[:, 0] if answer.shape[1] == 1 else answer
    shares = np.hstack([1 - answer, answer]) if answer.shape[1] == 1 else answer
    return shares if method == "predict_proba" else np.take(member.classes, shares.argmax(axis=1))


def _member(whole: Part, member: Part, method: str, answer: np.ndarray) -> Model:
    taking = () if member.columns is None else (BagColumns(member.columns),)
    fitted, width = with_steps((*whole.steps, *taking), member.fitted), answer[0].size
    if method == "predict_proba":
        classes = tuple(range(max(2, width)))
    elif method == "predict" and len(getattr(member.fitted, "classes_", ())):  # in a hard vote
        classes = tuple(member.fitted.classes_.tolist())
        method = method if find_reader(member.estimator) is None else "predict_proba"
    else:
        return _raw(fitted, method, width)
    picked = (1,) if len(classes) == 2 else tuple(range(len(classes)))
    outputs, call = tuple(map(str, picked)), partial(_call, method)
    return Model(fitted, call, False, outputs, classes, picked, gives_labels=method == "predict")


def _averaged(model: Model) -> list[Model]:
    """The members of a list. Each is called in its own library's way."""
    whole = model.fitted
    if model.is_classifier and model.predicts == "probability" and model.inverse_link is None:
        picked = (1,) if len(model.classes) == 2 else tuple(range(len(model.classes)))
        like = replace(model, picked=picked, outputs=tuple(map(str, picked)))
    else:
        like = _raw(whole, "predict", 1)
    pairs = zip(whole.models, whole.callings, strict=True)
    return [replace(like, fitted=fitted, call=calling.predict) for fitted, calling in pairs]


def _raw(fitted: Any, method: str, width: int) -> Model:
    outputs = tuple(map(str, range(width)))
    return RawModel(fitted, partial(_call, method), False, outputs, method=method)


def _call(method: str, fitted: Any, rows: Any) -> Any:
    return getattr(fitted, method)(rows)


def _weighted_sum(model: Model, members: Sequence[Model]) -> WeightedSum | None:
    """What the wrapper's settings imply. It has yet to be checked."""
    part, wrapper = model.structure, model.structure.estimator
    if model.gives_labels or len({member.n_outputs for member in members}) > 1:
        return None
    found = None
    if part.kind == "vote" and getattr(wrapper, "voting", "soft") == "soft":
        given = np.ones(len(wrapper.estimators)) if wrapper.weights is None else wrapper.weights
        kept = [w for w, (_, one) in zip(given, wrapper.estimators, strict=True) if one != "drop"]
        found = WeightedSum(np.divide(kept, sum(kept)).tolist())
    elif part.kind in ("bag", "mean", "threshold") or (
        part.kind == "one_vs_rest" and len(members) == 1
    ):
        found = WeightedSum([1 / len(members)] * len(members))
    elif part.kind == "target":
        found = _inverse_transform(wrapper.transformer_)
    elif part.kind == "calibration" and len(members) == 1 and len(wrapper.classes_) == 2:
        (calibrator,) = wrapper.calibrated_classifiers_[0].calibrators
        if wrapper.method == "sigmoid":
            found = WeightedSum([-float(calibrator.a_)], -float(calibrator.b_), "sigmoid")
        elif wrapper.method == "temperature" and not members[0].is_classifier:
            found = WeightedSum([2 * float(calibrator.beta_)], 0, "sigmoid")
    elif part.final is not None and not part.final.steps and is_linear(part.final.estimator):
        final = part.final.estimator
        if final.coef_.size == len(members) and members[0].n_outputs == 1:
            link: Link = "sigmoid" if hasattr(final, "classes_") else "identity"
            found = WeightedSum(final.coef_.ravel().tolist(), np.ravel(final.intercept_)[0], link)
    return found and found._replace(link=link_of(model, found.link))


def _inverse_transform(transformer: Any) -> WeightedSum | None:
    """If it is a line, or the exponential of one, near zero and far from it.

    Only a function or a plain scaler can be: the others would be straight by chance alone.
    """
    name = sklearn_name(transformer) or ""
    if name != "FunctionTransformer" and not name.endswith("Scaler"):
        return None
    shapes: tuple[tuple[Link, float], ...] = (("identity", 1e15), ("exp", 100))
    for link, farthest in shapes:
        half = np.geomspace(1e-4, farthest, 1000)
        z = np.concatenate([-half[::-1], [0], half])
        with suppress(Exception), np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            y = np.ravel(transformer.inverse_transform(z[:, None].copy()))
            y = np.log(y) if link == "exp" else y
            slope, offset = (y[-1] - y[0]) / (2 * farthest), y[len(half)]
            if (np.abs(y - slope * z - offset) <= 1e-12 * (np.abs(y) + abs(offset) + 0.01)).all():
                return WeightedSum([slope], offset, link)
    return None
