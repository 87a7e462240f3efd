"""Loading a model from a file, whose first bytes say which kind it is."""

import re
from collections.abc import Callable
from pathlib import Path

import joblib
from sklearn.utils.validation import check_is_fitted

from paribus.cli.loading.skops_types import TRUSTED_TYPES
from paribus.errors import InputError
from paribus.models.adapters import library_of
from paribus.models.adapters.catboost import load_catboost
from paribus.models.adapters.onnx import load_onnx
from paribus.models.adapters.xgboost import load_xgboost
from paribus.text import listing

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav", ".gz", ".z", ".bz2", ".xz", ".lzma")


def load_model(path: Path, *, trust_pickle: bool) -> object:
    try:
        model = _load(path, trust_pickle)
        if hasattr(model, "fit") and library_of(model) in ("sklearn", "xgboost", "lightgbm"):
            check_is_fitted(model)
        return model
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(
            f"{path} needs the Python package {error.name!r}. Install it beside paribus."
        ) from error
    except Exception as error:  # each library has its own errors for a damaged file
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load a model from {path}: {type(error).__name__}: {cause}"
        ) from error


def _load(path: Path, trust_pickle: bool) -> object:
    with path.open("rb") as file:
        start = file.read(200)
    if start.startswith(b"PK"):
        return _skops(path, trust_pickle)
    for signature, load in _NATIVE_FORMATS:
        if re.match(signature, start, re.DOTALL):
            return load(path)
    if not start.startswith(b"\x80") and path.suffix.lower() not in _PICKLE_SUFFIXES:
        raise InputError(
            f"{path} is not a model file that paribus knows. It reads what save_model() writes in "
            "XGBoost (.json, .ubj), LightGBM (.txt) and CatBoost (.cbm, .json), ONNX and skops "
            "files, and, with --trust-pickle, pickle and joblib files (.pkl, .joblib). MODEL comes "
            "before DATA."
        )
    if not trust_pickle:
        raise InputError(
            f"{path} is a pickle or joblib file, and loading one can run any code. If you trust "
            "whoever made it, add --trust-pickle."
        )
    return joblib.load(path)


def _skops(path: Path, trust_pickle: bool) -> object:
    import skops.io

    content = path.read_bytes()  # read once, so that what is checked is what is loaded
    types = skops.io.get_untrusted_types(data=content)
    unknown = sorted(set(types) - TRUSTED_TYPES)
    if unknown and not trust_pickle:
        raise InputError(
            f"{path} refers to {listing(unknown)}, which could run any code, as a pickle can. "
            "If you trust whoever made it, add --trust-pickle."
        )
    return skops.io.loads(content, trusted=types)


def _lightgbm(path: Path) -> object:
    import lightgbm

    text = path.read_text(encoding="utf-8")
    if "end of trees" not in text:  # LightGBM would abort the process
        raise InputError(f"{path} is a LightGBM file that was cut short. Save the model again.")
    return lightgbm.Booster(model_str=text)


_NATIVE_FORMATS: list[tuple[bytes, Callable[[Path], object]]] = [
    (rb"\{.{0,40}learner", load_xgboost),
    (rb"tree\r?\n", _lightgbm),
    (rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]", load_onnx),  # its version, and a next field
    (rb"CBM1", lambda path: load_catboost(path, "cbm")),
    (rb'\{\s*"(ctr_data|features_info)"', lambda path: load_catboost(path, "json")),
]
