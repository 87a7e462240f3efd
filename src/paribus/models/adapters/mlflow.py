"""MLflow's Python-function models, whose signature gives the columns' order and types."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from paribus.errors import InputError
from paribus.models.adapters.base import Adapter, Calling
from paribus.models.adapters.tables import as_pandas, cast
from paribus.text import listing

# Their Python function does no more than call the library's model.
_PLAIN_FLAVORS = ("sklearn", "xgboost", "lightgbm", "catboost", "statsmodels", "onnx")


class Mlflow(Adapter):
    def calling(self) -> Calling | None:
        return Calling(_predict)

    def flavor_model(self) -> Any:
        """The library's own model, which gives probabilities. None if it may answer otherwise."""
        is_plain = self.fitted.loader_module in [f"mlflow.{name}" for name in _PLAIN_FLAVORS]
        has_parameters = self.fitted.metadata.get_params_schema() is not None
        return self.fitted.get_raw_model() if is_plain and not has_parameters else None

    def feature_names(self) -> list[str] | None:
        return self.names_among(())

    def names_among(self, columns: Collection[str]) -> list[str] | None:
        """Those of the signature, with an optional one only if it is among `columns`."""
        schema = self.fitted.metadata.get_input_schema()
        if schema is None or not schema.has_input_names():
            return None
        if schema.is_tensor_spec() and len(schema.inputs) == 1:  # the name is the whole table's
            return None
        return [str(one.name) for one in schema.inputs if one.required or one.name in columns]


def _predict(model: Any, rows: Any) -> Any:
    schema = model.metadata.get_input_schema()
    answer = model.predict(rows if schema is None else _as_signed(rows, schema))
    if isinstance(answer, dict):
        answer = pd.concat({name: pd.DataFrame(part) for name, part in answer.items()}, axis=1)
    return _predictions(answer) if isinstance(answer, pd.DataFrame) else answer


def _as_signed(rows: Any, schema: Any) -> Any:
    """MLflow itself refuses any cast that could lose something, even of whole floats."""
    table, specs = as_pandas(rows), schema.inputs
    if schema.is_tensor_spec() and len(specs) == 1:
        return cast(table, specs[0].type).reshape(len(table), *specs[0].shape[1:])
    is_by_position = isinstance(rows, np.ndarray) or not schema.has_input_names()
    if is_by_position and table.shape[1] == len(specs):
        table = table.set_axis(schema.input_names(), axis=1)
    given = dict(zip(schema.input_names(), specs, strict=True))
    if absent := [name for name, spec in given.items() if spec.required and name not in table]:
        raise InputError(f"The model's signature has {listing(map(repr, absent))}; data does not.")
    return pd.DataFrame({n: _typed(table[[n]], spec) for n, spec in given.items() if n in table})


def _typed(column: pd.DataFrame, spec: Any) -> np.ndarray | pd.api.extensions.ExtensionArray:
    dtype = spec.type if isinstance(spec.type, np.dtype) else spec.type.to_numpy()
    is_open = not spec.required and dtype.kind in "ib" and column.isna().any(axis=None)
    if dtype.kind not in "iufbOU" or is_open:
        return column.iloc[:, 0].array
    return cast(column, dtype)[:, 0]


def _predictions(answer: pd.DataFrame) -> pd.DataFrame:
    """Of several columns, the classes' probabilities. A lone one could be of any class."""
    if answer.shape[1] == 1:
        return answer
    named = [column for column in answer if "prob" in str(column).lower()]
    kept = answer[named] if named else answer.select_dtypes("floating")
    if kept.shape[1] < 2 or not np.allclose(kept.dropna().sum(axis=1), 1, atol=0.02):
        raise InputError(
            f"The model returns the columns {listing(map(repr, answer))}. Pick one with "
            "predict_function, such as lambda model, rows: model.predict(rows)[NAME]."
        )
    return kept
