"""What a reader needs to reproduce a report."""

import hashlib
import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from sys import modules

from paribus.context import Context
from paribus.result import Result
from paribus.text import counted, listing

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
        *((f"Data for {context.label}", _data(context)) for context in contexts),
        *(("Engine", f"{choice}, for {listing(headings)}") for choice, headings in engines.items()),
    ]


def _data(context: Context) -> str:
    data = context.data
    parts = [
        f"{counted(len(data), 'row')} of {counted(len(data.schema), 'feature')}",
        f"outcome {context.outcome.name}" if context.outcome else "no outcomes",
        "weighted" if context.is_weighted else "",
        f"cross-validated in {counted(len(context.splits), 'split')}" if context.splits else "",
        f"fingerprint {hashlib.sha256(data.values.T.data).hexdigest()[:12]}",
    ]
    return ", ".join(filter(None, parts))
