"""Every public method as one call, so that a property can be tested on all of them."""

import narwhals as nw
import numpy as np
import pandas as pd
from support import drawn

GRID = {"grid_resolution": 5}


def advise(explainer, row):
    now = float(np.ravel(explainer.predict(row))[0])
    goal = {"at_least": now + 0.05} if now < 0.5 else {"at_most": now - 0.05}
    return explainer.advise(row, explainer.features, **goal)


def monotonicity(explainer, _):
    """Of the first feature that has an order. Both ways are tried, so that there is a worst row."""
    schema = explainer._context.data.schema
    name = next(f.name for f in schema if not f.is_categorical or f.levels == (False, True))
    up = explainer.monotonicity({name: "up"})
    return explainer.monotonicity({name: "down"}) if up.is_monotone else up


ON_ROWS = {
    "neighbors": lambda e, rows: e.neighbors(rows, 5),
    "local_fidelity": lambda e, rows: e.local_fidelity(rows),
    "local_stability": lambda e, rows: e.local_stability(rows, n_neighbors=4, **GRID),
    "what_if": lambda e, rows: e.what_if(rows, **GRID),
    "oscillations": lambda e, rows: e.what_if(rows, **GRID).oscillations(),
    "what_if_2d": lambda e, row: e.what_if_2d(row, e.features[-2:], **GRID),
    "break_down": lambda e, rows: e.break_down(rows),
    "shapley": lambda e, rows: e.shapley(rows),
    "reasons": lambda e, rows: e.reasons(rows, scale="response"),
    "monitor": lambda e, rows: e.monitor(rows),
    "advise": advise,
}
ON_DATA = {
    "all_verdicts": lambda e, _: e.local_fidelity(),
    "partial_dependence": lambda e, _: e.partial_dependence(**GRID),
    "accumulated_dependence": lambda e, _: e.accumulated_dependence(**GRID),
    "local_dependence": lambda e, _: e.local_dependence(**GRID),
    "interactions": lambda e, _: e.interactions(max_rows=20),
    "permutation_importance": lambda e, _: e.permutation_importance(n_repeats=3),
    "monotonicity": monotonicity,
    "weak_spots": lambda e, _: e.weak_spots(),
    "performance": lambda e, _: e.performance(),
    "compare": lambda e, _: e.compare(e),
    "segments": lambda e, _: e.segments(e.features[-1]),
}
METHODS = ON_ROWS | ON_DATA

# Columns that are null by design: for a category, a missing value, or too few rows to tell.
MAY_BE_NULL = {"value", "level", "offset", "quantile", "group", "current"}
MAY_BE_NULL |= {"value_x", "value_y", "level_x", "level_y"}


def frame(result):
    return nw.from_native(result.table).to_pandas()


def assert_same(ours, theirs, **tolerance):
    pd.testing.assert_frame_equal(frame(ours), frame(theirs), check_dtype=False, **tolerance)


def assert_sound(result, draw=False):
    """No silent NaN in the table or the summary, and a chart that can be built."""
    table = frame(result).drop(columns=list(MAY_BE_NULL), errors="ignore")
    if "gap" in table:  # a group may have too few rows, or too few of a class, for a gap
        table = table[table["p_value"].notna()]
    assert not table.isna().any().any(), table.columns[table.isna().any()]
    assert np.isfinite(table.select_dtypes("number").to_numpy(dtype=float)).all()
    assert "nan" not in result.summary.replace(".", " ").replace(",", " ").split()
    chart = result.plot()
    assert "<svg" in drawn(chart) if draw else chart.spec()["title"]
