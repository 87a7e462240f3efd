"""ONNX graphs, as skl2onnx, onnxmltools and CatBoost write them, run by ONNX Runtime."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from paribus._runtime import private
from paribus._runtime.blocks import evenly_spaced
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.models.adapters.base import NUMBER, Adapter, Calling, Expected
from paribus.models.adapters.tables import as_identifier, as_pandas, cast
from paribus.models.model import attempt
from paribus.models.predicts import Declared
from paribus.text import counted, listing

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_REGRESSION_OUTPUTS = ("variable", "predictions")  # as the converters name them
_TRIAL_ROWS = 2000
_ERRORS_ONLY = 3  # converters declare wrong output shapes, of which every call would warn


class Input(NamedTuple):
    name: str
    dtype: np.dtype
    shape: Sequence[int | str | None]

    @property
    def width(self) -> int | None:
        """The columns that it takes, if the graph fixes that."""
        sizes = [size for size in self.shape[1:] if isinstance(size, int)]
        return int(np.prod(sizes)) if len(sizes) == len(self.shape) - 1 else None


@dataclass(eq=False)
class OnnxModel:
    """A session that, unlike ONNX Runtime's own, can be sent to another process."""

    session: Any
    spellings: Mapping[str, str] = field(default_factory=dict)  # texts that the graph has otherwise
    classes_: Sequence[Any] | None = None  # if known before it is run

    @classmethod
    def of(cls, given: Any) -> "OnnxModel":
        """From an `InferenceSession` or a `ModelProto`."""
        return cls(given if hasattr(given, "run") else _session(given.SerializeToString()))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "session": private.onnx_source(self.session)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, session=_session(state["session"]))

    @property
    def inputs(self) -> list[Input]:
        found = []
        for one in self.session.get_inputs():
            if not one.type.startswith("tensor("):
                raise InputError(
                    f"The ONNX input {one.name!r} is a {one.type}, and columns only go into "
                    "tensors. Pass a predict_function that runs the session."
                )
            kind = one.type.removeprefix("tensor(").removesuffix(")")
            found.append(Input(one.name, np.dtype(_DTYPES.get(kind, kind)), one.shape))
        return found

    @property
    def column_names(self) -> list[str] | None:
        """The name of a lone input, or of one for several columns, is no column's."""
        inputs = self.inputs
        is_named = len(inputs) > 1 and all(one.width == 1 for one in inputs)
        return [one.name for one in inputs] if is_named else None

    def run(self, outputs: Sequence[str], rows: Any) -> np.ndarray:
        """These outputs side by side, `(rows, columns)`."""
        return np.hstack([*map(_as_matrix, self.answers(outputs, rows))])

    def answers(self, outputs: Sequence[str], rows: Any) -> list[Any]:
        """Each output, with an item for each row, even if the graph fixes how many it takes."""
        feed, n_rows, size = dict(self._feed(rows)), rows.shape[0], self.inputs[0].shape[:1]
        if not size or not isinstance(size[0], int):
            return self.session.run(outputs, feed)
        filled = np.arange(n_rows + -n_rows % size[0]).clip(max=n_rows - 1).reshape(-1, size[0])
        batches = [self.session.run(outputs, {k: v[at] for k, v in feed.items()}) for at in filled]
        return [np.concatenate(parts)[:n_rows] for parts in zip(*batches, strict=True)]

    def _feed(self, rows: Any) -> Iterator[tuple[str, np.ndarray]]:
        table, inputs = self._in_order(as_pandas(rows)), self.inputs
        widths = [one.width or (table.shape[1] if len(inputs) == 1 else 1) for one in inputs]
        if sum(widths) != table.shape[1]:
            raise InputError(
                f"The ONNX model takes {counted(sum(widths), 'column')}, and was offered "
                f"{table.shape[1]}: {listing(map(repr, table.columns))}. List the right ones in "
                "features, in the order of fitting."
            )
        for one, width, end in zip(inputs, widths, np.cumsum(widths), strict=True):
            values = cast(table.iloc[:, end - width : end], one.dtype)
            for ours, theirs in self.spellings.items() if one.dtype == object else ():
                values = np.where(values == ours, theirs, values)
            sizes = one.shape[1:] if one.width else [width]
            yield one.name, np.ascontiguousarray(values).reshape(len(values), *sizes)

    def _in_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """By name, unless the inputs are named after none of the columns."""
        names = self.column_names or []
        own = {as_identifier(str(key)): key for key in table} | {str(key): key for key in table}
        absent = [name for name in names if name not in own]
        if len(absent) == len(names):
            return table
        if absent:
            raise InputError(
                f"The ONNX model takes {listing(map(repr, absent))}, which data lacks."
            )
        return table[[own[name] for name in names]]


class Onnx(Adapter):
    def calling(self) -> Calling | None:
        labels, numbers = self._outputs
        if labels and not numbers:
            return Calling(
                partial(_run, labels), "classification", self.fitted.classes_, gives_labels=True
            )
        if labels or numbers[0] in self._maps:
            return Calling(partial(_run, numbers), "classification", self.fitted.classes_, True)
        task = "regression" if numbers[0] in _REGRESSION_OUTPUTS else None
        return Calling(partial(_run, numbers[:1]), task)

    def calling_after_trial(self, data: Table, declared: Declared | None) -> Calling | None:
        """Only its answers show its classes, and whether its "probabilities" are margins."""
        labels, numbers = self._outputs
        if not labels or not numbers:
            return None
        rows = data.schema.decode(data.values[evenly_spaced(len(data), _TRIAL_ROWS)])
        answers = attempt(self.fitted.answers, numbers, rows)
        scores, given = (
            np.hstack([*map(_as_matrix, answers)]),
            partial(self.fitted.run, labels, rows),
        )
        keys = list(answers[0][0]) if numbers[0] in self._maps else None
        if declared != "label" and _are_probabilities(scores, numbers[0]):
            classes = keys or _winners(given()[:, 0], scores)
            if classes is None or classes == list(range(len(classes))):  # no more than positions
                classes = self.fitted.classes_
            return Calling(partial(_run, numbers), "classification", classes, True)
        if declared not in ("score", "logit"):
            return Calling(partial(_run, labels), "classification", keys, gives_labels=True)
        classes, margins = np.unique(given()).tolist(), scores[:, -1]
        if len(classes) != 2 or scores.shape[1] > 2:
            raise InputError(
                f"predicts={declared!r} needs a model that picks between two classes, and on data "
                f"this one picks {listing(map(repr, classes))}. Pass a predict_function."
            )
        # The runtime gives a support vector machine's margins with the other sign.
        is_second = given()[:, 0] == classes[1]
        sign = np.sign(margins[is_second].mean() - margins[~is_second].mean())
        return Calling(partial(_margins, numbers, sign), "classification", classes)

    def feature_names(self) -> list[str] | None:
        """As identifiers: skl2onnx records "Sepal.Length" as "Sepal_Length"."""
        return self.fitted.column_names

    def feature_count(self) -> int | None:
        widths = [one.width for one in self.fitted.inputs]
        return None if None in widths else sum(widths)

    def expected(self, n_columns: int) -> Sequence[Expected]:
        return [
            Expected("text") if one.dtype == object else NUMBER
            for one in self.fitted.inputs
            for _ in range(one.width or n_columns)
        ]

    def marks_of_fit(self) -> list[object] | None:
        return [self.fitted.session]

    @property
    def _maps(self) -> list[str]:
        """The outputs of a ZipMap, which has a dict from class to probability for each row."""
        return [one.name for one in self.fitted.session.get_outputs() if "map(" in one.type]

    @property
    def _outputs(self) -> tuple[list[str], list[str]]:
        """The output with the labels, if any, and those with numbers."""
        types = {one.name: one.type for one in self.fitted.session.get_outputs()}
        numbers = [name for name, kind in types.items() if "float" in kind or "double" in kind]
        labels = [name for name in types if name not in numbers][:1]
        # Labels come first. Whole numbers after a prediction are its leaves or paths.
        return labels if next(iter(types)) in labels else [], self._maps[:1] or numbers


def load_onnx(path: Path) -> OnnxModel:
    """A graph holds only the names of operators, so no code from the file is run."""
    import onnx

    graph = onnx.load(path, format="protobuf")
    attributes = [attribute for node in graph.graph.node for attribute in node.attribute]
    words = {word.decode() for attribute in attributes for word in attribute.strings}
    listed = [one.strings for one in attributes if one.name == "classlabels_strings"]
    classes = [word.decode() for word in listed[-1]] if listed else None
    # An encoder's level for missing values was converted to the text that Python prints for it.
    missing = next((word for word in ("nan", "None") if word in words), None)
    spellings = {mark: missing for mark in ("", "NA") if missing and mark not in words}
    return OnnxModel(_session(graph.SerializeToString()), spellings, classes)


def _session(source: bytes | str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # paribus sends nothing anywhere
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    try:
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"ONNX Runtime cannot run the model: {error}") from error


def _as_matrix(answer: Any) -> np.ndarray:
    if isinstance(answer[0], dict):
        cells = np.fromiter(chain.from_iterable(map(dict.values, answer)), float)
        return cells.reshape(len(answer), -1)
    return answer.reshape(len(answer), -1)


def _are_probabilities(scores: np.ndarray, name: str) -> bool:
    scores = scores[~np.isnan(scores).any(axis=1)]
    is_whole = "prob" in name if scores.shape[1] == 1 else np.allclose(scores.sum(axis=1), 1, 1e-3)
    return is_whole and bool((np.abs(scores - 0.5) <= 0.5 + 1e-6).all())


def _winners(labels: np.ndarray, probabilities: np.ndarray) -> list[Any] | None:
    """The label that is given where each column is the largest, if each is somewhere."""
    pairs = sorted(set(zip(probabilities.argmax(axis=1).tolist(), labels.tolist(), strict=True)))
    is_one_each = [column for column, _ in pairs] == list(range(max(2, probabilities.shape[1])))
    return [label for _, label in pairs] if is_one_each else None


def _run(outputs: Sequence[str], model: OnnxModel, rows: Any) -> np.ndarray:
    return model.run(outputs, rows)


def _margins(outputs: Sequence[str], sign: float, model: OnnxModel, rows: Any) -> np.ndarray:
    return sign * model.run(outputs, rows)[:, -1]
