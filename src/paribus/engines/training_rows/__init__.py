"""Whether `data` holds rows that the model was fitted to, and about what share.

Trees tell by how the rows divide at their splits (`counts`), by how they bear out the weakest
splits (`gains`), and by the outcomes in leaves of one row (`memorised`). Models of neighbors
and kernels keep rows, and any model may leave a trace in its residuals (`others`).
"""

from dataclasses import dataclass

import numpy as np

from paribus._runtime.blocks import evenly_spaced
from paribus.data.table import Table
from paribus.engines.pipeline import is_linear
from paribus.engines.training_rows.learners import Learner, learners
from paribus.engines.training_rows.others import do_neighbors_cancel, stored_share
from paribus.engines.training_rows.trees import grown_share
from paribus.models.model import Model
from paribus.models.outcome import Outcome

_MOST_ROWS = 250_000
_MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class Overlap:
    share: float | None  # of the rows of `data`; None if the errors only look like training errors


def find_overlap(
    model: Model,
    data: Table,
    weights: np.ndarray,
    outcome: Outcome | None,
    residuals: np.ndarray | None = None,
) -> Overlap | None:
    """None is no proof that the rows are held out. `residuals` are NaN for rows of no weight."""
    part = model.structure
    if not model.is_custom and not part.members and is_linear(part.estimator):
        return None
    n_rows = min(len(data), _MOST_ROWS, max(_MOST_CELLS // len(data.schema), 1000))
    some: np.ndarray | slice = slice(None)
    if n_rows < len(data):
        some = np.sort(np.random.default_rng(0).choice(len(data), n_rows, replace=False))
    y = None
    if outcome is not None:
        y = outcome.values[:, 0] if outcome.class_positions is None else outcome.class_positions
        y = y[some].astype(float)
    rows = data.schema.decode(np.array(data.values[some], order="F"))
    given = Learner(None, rows, y, weights[some], model.is_classifier, is_indirect=model.is_custom)
    found = list(learners(model.structure, given))
    share = grown_share(found, do_rows_repeat=_do_rows_repeat(data))
    if share is None:
        share = next(filter(None, map(stored_share, found[:2])), None)
    if share is None and residuals is not None and do_neighbors_cancel(data, residuals):
        return Overlap(None)
    return Overlap(min(float(share), 1.0)) if share else None


def _do_rows_repeat(data: Table) -> bool:
    columns = data.values[:_MOST_ROWS, evenly_spaced(len(data.schema), 30)]
    marks = np.nan_to_num(columns, posinf=0, neginf=0) @ np.random.default_rng(0).random(
        columns.shape[1]
    )
    return len(np.unique(marks)) < 0.6 * len(marks)
