"""What a reader needs to reproduce a report."""

import hashlib
import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from sys import modules

import numpy as np

from paribus.context import Context
from paribus.result import Result
from paribus.text import counted, listing, number

_LIBRARIES = (
    "numpy", "scipy", "pandas", "polars", "sklearn", "numba",
    "xgboost", "lightgbm", "catboost", "statsmodels",
)  # fmt: skip


def provenance(
    contexts: Sequence[Context], results: Mapping[str, Sequence[Result]]
) -> list[tuple[str, str]]:
    loaded = [f"{name} {modules[name].__version__}" for name in _LIBRARIES if name in modules]
    versions = [f"paribus {version('paribus')}", f"Python {platform.python_version()}", *loaded]
    engines: dict[str, list[str]] = {}
    for heading, used in results.items():
        for choice in dict.fromkeys(str(result.engine) for result in used):
            engines.setdefault(choice, []).append(f"“{heading}”")
    return [
        ("Made", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"),
        ("Versions", ", ".join(versions)),
        ("Seeds", "random_state=0 for every sample, shuffle and split"),
        *(line for context in contexts for line in _identity(context, len(contexts) > 1)),
        *(("Engine", f"{choice}, for {listing(headings)}") for choice, headings in engines.items()),
    ]


def _identity(context: Context, is_one_of_several: bool) -> list[tuple[str, str]]:
    """Another fit, other rows or other outcomes give another fingerprint."""
    data, outcome, model = context.data, context.outcome, context.model
    kind = getattr(model.fitted, "__name__", type(model.fitted).__name__)
    predictions = context.predictions().astype(np.float32)  # past that, machines differ
    rows = [
        f"{counted(len(data), 'row')} of {counted(len(data.schema), 'feature')}",
        f"weighted ({_fingerprint(context.weights)})" if context.is_weighted else "",
        f"with an exposure ({_fingerprint(context.exposure)})"
        if context.exposure is not None
        else "",
        "" if context.clusters is None else f"in {counted(context.clusters.max() + 1, 'cluster')}",
        f"cross-validated in {counted(len(context.splits), 'split')}" if context.splits else "",
        f"fingerprint {_fingerprint(data.values.T)}",
    ]
    lines = {
        "Model": f"{kind}, fingerprint of its predictions {_fingerprint(predictions)}",
        "Data": ", ".join(filter(None, rows)),
        "Outcomes": f"{outcome.name}, fingerprint {_fingerprint(outcome.values)}"
        if outcome
        else "none",
        "Cut-off": _cutoff(context),
    }
    return [
        (f"{name} of {context.label}" if is_one_of_several else name, text)
        for name, text in lines.items()
    ]


def _cutoff(context: Context) -> str:
    if context.cutoff is None:
        return "none"
    source = "the default" if context.stated_cutoff is None else "the model's own"
    return f"{number(context.cutoff, 7)}, {source if context.given_cutoff is None else 'as given'}"


def _fingerprint(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()[:12]
