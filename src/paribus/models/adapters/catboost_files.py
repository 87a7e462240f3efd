"""CatBoost's own files, which keep class labels but only the hashes of levels."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paribus.models.expected import feature_names

_TRIAL_ROWS = 1000


def load_catboost(path: Path, file_format: str) -> Any:
    import catboost

    is_classifier = len(catboost.CatBoost().load_model(path, file_format).classes_) > 0
    model = catboost.CatBoostClassifier() if is_classifier else catboost.CatBoostRegressor()
    return model.load_model(path, file_format)


def fit_to_catboost(model: Any, data: pd.DataFrame) -> None:
    """Change the freshly loaded model and data so that they agree on names and booleans."""
    if feature_names(model) is None:
        model.set_feature_names(list(data.columns))  # or it would look for columns 0, 1, ...
    for name in data.columns[model.get_cat_feature_indices()]:
        if {str(level).lower() for level in data[name].unique()} <= {"true", "false"}:
            truths = data[name].str.lower() == "true"
            # True and "True" have different hashes, and a file does not show which was meant.
            spellings = [data[name], truths.astype(str), truths]
            data[name] = next((one for one in spellings if _knows(model, data, one)), truths)


def _knows(model: Any, data: pd.DataFrame, column: pd.Series) -> bool:
    """Whether it tells these levels from one that it has never seen."""
    rows = data.head(_TRIAL_ROWS)
    seen, unseen = (
        model.predict(rows.assign(**{str(column.name): cells}), prediction_type="RawFormulaVal")
        for cells in (column, "(no such level)")
    )
    return not np.array_equal(seen, unseen)
