"""Making a tree engine, and proving it against the model before it is used."""

from dataclasses import replace

import numpy as np

from paribus._runtime.blocks import Runner
from paribus.data.table import Table
from paribus.engines.interface import EngineChoice
from paribus.engines.pipeline.columns import ColumnMap, checked_rows
from paribus.engines.scale import SMALLEST_PROBABILITY
from paribus.engines.tree.columns import columns_of
from paribus.engines.tree.engine import TreeEngine
from paribus.errors import InputError
from paribus.models.model import Model
from paribus.trees.ensemble import LEAF, Ensemble
from paribus.trees.inputs import Unreadable
from paribus.trees.sums import row_sums

_CHECKED_SPLITS = 32


def checked_engine(
    model: Model, data: Table, runner: Runner, ensemble: Ensemble, column_map: ColumnMap | None
) -> TreeEngine:
    """An engine on the response scale and the schema of `data`, or `Unreadable` with the reason."""
    columns = columns_of(ensemble, data.schema, column_map)
    choice = EngineChoice("tree")
    engine = TreeEngine(model, data.schema, "response", runner, choice, ensemble, columns, data)
    if column_map is None:
        rows = checked_rows(data)
        rows = np.concatenate([rows, _at_thresholds(ensemble, data, rows)])
    else:
        rows = column_map.checked
    sums = row_sums(ensemble, columns.convert(rows)[0])
    try:
        expected = model.predict(data.schema.decode(np.array(rows, order="F")))
    except InputError as error:
        raise Unreadable(f"the trees could not be checked: {error}") from error

    largest_margin = np.abs(ensemble.margins(sums.copy())).max()
    found = engine.predictions(sums)
    # XGBoost adds in single precision.
    rounding = 2e-7 * (8 + np.sqrt(ensemble.n_trees))
    size = np.abs(expected).max() * (1 if ensemble.link == "identity" else 1 + largest_margin)
    if found.shape != expected.shape or not np.abs(found - expected).max() <= rounding * size:
        raise Unreadable("the trees as read predict otherwise than the model")
    is_extreme = largest_margin > -0.75 * np.log(SMALLEST_PROBABILITY)
    return replace(engine, is_saturated=bool(ensemble.link == "sigmoid" and is_extreme))


def _at_thresholds(ensemble: Ensemble, data: Table, rows: np.ndarray) -> np.ndarray:
    """Rows on each side of some trees' first splits, which every row meets."""
    roots = ensemble.nodes[ensemble.starts[:-1]]
    roots = roots[
        (roots["column"] != LEAF) & ~roots["is_set"] & (np.abs(roots["threshold"]) < 1e30)
    ]
    placed = []
    for root, row in zip(roots[:: 1 + len(roots) // _CHECKED_SPLITS], rows, strict=False):
        feature, threshold = data.schema[root["column"]], root["threshold"]
        if feature.is_categorical:
            continue
        if feature.is_integer:
            values = np.floor(threshold) + np.arange(2)
        elif feature.precision is np.float64 and not ensemble.inputs.is_float32:
            values = np.nextafter(threshold, [threshold, np.inf])
        else:
            kind = np.float16 if feature.precision is np.float16 else np.float32
            values = np.nextafter(kind(threshold), np.array([-np.inf, threshold, np.inf], kind))
        for value in values:
            placed.append(row.copy())
            placed[-1][root["column"]] = value
    return np.reshape(placed, (-1, rows.shape[1]))
