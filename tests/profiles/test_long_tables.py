"""A long table is built from whole columns and runs of labels."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import mixed_formula, mixed_table

import paribus
from paribus.data.libraries import Labels, library

GRIDS = {"size": [-1, 0.5, 2], "year": [1995, 2001], "colour": ["blue", "red"], "is_new": [True]}


def three_classes(rows):
    odds = np.exp(np.nan_to_num(mixed_formula(rows))[:, None] * [-0.1, 0, 0.2])
    return odds / odds.sum(axis=1, keepdims=True)


def lines_one_by_one(rows, colours):
    order = {"colour": colours.index}
    for i, row in enumerate(rows.to_dict("records")):
        for output in range(3):
            for name, grid in GRIDS.items():
                is_missing = pd.isna(row[name])
                values = sorted({*grid, *[row[name]] * (not is_missing)}, key=order.get(name))
                for value in values + [row[name]] * is_missing:
                    changed = {key: [cell] for key, cell in (row | {name: value}).items()}
                    is_actual = pd.isna(value) or value == row[name]
                    offset = value - row[name] if name in ("size", "year") else np.nan
                    yield i, str(output), name, offset, three_classes(changed)[0, output], is_actual


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_the_table_has_the_lines_of_a_plain_loop(seed, convert):
    rows = mixed_table(11, seed)
    rows.loc[[0, 4, 7], "size"] = 0.5, np.nan, 9
    explainer = paribus.Explainer(three_classes, convert(rows))
    table = nw.from_native(explainer.what_if(convert(rows), grid=GRIDS).table).to_pandas()
    names = ["row", "output", "feature", "offset", "prediction", "is_actual"]
    wanted = pd.DataFrame(lines_one_by_one(rows, ["blue", "green", "red"]), columns=names)
    pd.testing.assert_frame_equal(table[names], wanted, check_dtype=False)


@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")  # gives pandas 2's objects
@pytest.mark.parametrize("runs", [[], [0], [5], [3, 3], [3, 4, 3], [1, 40, 1, 1]], ids=str)
@pytest.mark.parametrize("first", [0, -1])
@pytest.mark.parametrize("kind", ["pandas", "objects", "python text", "polars", "pyarrow"])
def test_runs_of_labels_are_spelled_out(runs, first, kind):
    names, positions = ["a", "é"], np.array([first, 1, -1, 0][: len(runs)], int)
    wanted = [[*names, None][p] for p, n in zip(positions, runs, strict=True) for _ in range(n)]
    storage = "python" if kind == "python text" else "pyarrow"
    with pd.option_context(
        "future.infer_string", kind != "objects", "mode.string_storage", storage
    ):
        builder = library(kind if kind in ("polars", "pyarrow") else "pandas")
        column = builder.tidy_column(Labels(names, positions, np.array(runs, int)))
        assert pa.table(builder.tidy({"text": column}))["text"].to_pylist() == wanted
