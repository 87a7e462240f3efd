"""From what the user passes as `model` to the object that is explained."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from narwhals.dependencies import is_pyarrow_table

from paribus.errors import InputError
from paribus.models.adapters import adapter_of, package_of
from paribus.models.adapters.averaged import AveragedModels
from paribus.models.adapters.mlflow import Mlflow
from paribus.models.adapters.onnx import OnnxModel
from paribus.models.calling import calling_of, meaning_of
from paribus.models.expected import fitted_features
from paribus.models.structure import read_structure


class Unpacked(NamedTuple):
    fitted: Any
    features: list[str] | None  # in its order and as `data` spells them, if it knows their names


def unpack(model: Any, data: Any) -> Unpacked:
    """A list is averaged, an ONNX graph gets a session, and MLflow gives up the model inside."""
    columns = [
        *map(str, data.column_names if is_pyarrow_table(data) else getattr(data, "columns", ()))
    ]
    if isinstance(model, list | tuple):
        return _averaged([unpack(member, data) for member in model])
    if isinstance(adapter := adapter_of(model), Mlflow):
        flavor = adapter.flavor_model()
        inner = Unpacked(model, None) if flavor is None else unpack(flavor, data)
        return Unpacked(inner.fitted, adapter.names_among(columns) or inner.features)
    if package_of(model, ["onnx", "onnxruntime"]) and not hasattr(model, "predict"):
        model = OnnxModel.of(model)
    return Unpacked(model, fitted_features(model, columns))


def _averaged(members: Sequence[Unpacked]) -> Unpacked:
    models = [member.fitted for member in members]
    callings = [found for model in models if (found := calling_of(model)) is not None]
    if not models or len(callings) < len(models):
        raise InputError("model is a list, and each of its items must be a fitted model.")
    if len({meaning_of(read_structure(model)).predicts for model in models}) > 1:
        raise InputError(
            "The models in a list are averaged, and these predict different things, such as a "
            "mean and a quantile. Pass a predict_function that combines them."
        )
    known = [member.features for member in members if member.features]
    return Unpacked(AveragedModels(models, callings), known[0] if known else None)
