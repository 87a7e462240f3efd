"""CatBoost's models and files, which keep class labels but only the hashes of levels."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paribus.models.adapters.base import (
    NUMBER,
    Calling,
    Expected,
    predict,
    predict_proba,
    real_names,
    several_outcomes,
)
from paribus.models.adapters.scikit_learn import Estimator
from paribus.models.predicts import Meaning, Quantile

_TRIAL_ROWS = 1000
_LOGGING = ("verbose", "verbose_eval", "silent", "logging_level")
_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_STOPPING = ("use_best_model", "early_stopping_rounds", "od_type", "od_wait", "od_pval")
_SCORES = ("Yeti", "Pair", "Query", "Stochastic", "LambdaMart", "Cox", "Survival", "Expectile")


class CatBoost(Estimator):
    offset_argument = "baseline"

    def calling(self) -> Calling | None:
        model = self.fitted
        classes = np.asarray(model.classes_).tolist() if model.is_fitted() else []
        if hasattr(model, "predict_proba"):
            return Calling(predict_proba, "classification", classes or None, True)
        if classes:
            return Calling(_probabilities, "classification", classes, True)
        return Calling(predict, "regression")

    def meaning(self) -> Meaning:
        if not self.fitted.is_fitted():
            return Meaning()
        loss, _, settings = self.fitted.get_all_params().get("loss_function", "").partition(":")
        if loss in ("MultiLogloss", "MultiCrossEntropy"):
            raise several_outcomes()
        if loss in ("Quantile", "GroupQuantile"):
            level = re.search(r"alpha=([^;]+)", settings)
            return Meaning(Quantile(float(level[1]) if level else 0.5))
        if loss in ("Poisson", "Tweedie"):  # of which only the regressor gives the exponential
            is_turned_back = any(
                c.__name__ == "CatBoostRegressor" for c in type(self.fitted).__mro__
            )
            return Meaning(None if is_turned_back else "log", loss.lower())
        return Meaning("score" if loss.startswith(_SCORES) else None)

    def is_hazard(self) -> bool:
        return self.fitted.get_all_params().get("loss_function", "").startswith("Cox")

    def threshold(self) -> float | None:
        is_classifier = hasattr(self.fitted, "predict_proba") and self.fitted.is_fitted()
        value = self.fitted.get_probability_threshold() if is_classifier else 0.5
        return None if value == 0.5 else value

    def had_offset(self) -> bool:
        """It does not say. But it starts from 0 either way, so a fit to rates is much the same."""
        return self.meaning().family is not None

    def feature_names(self) -> list[str] | None:
        return real_names(self.fitted.feature_names_)

    def feature_count(self) -> int | None:
        return len(self.fitted.feature_names_)

    def expected(self, n_columns: int) -> Sequence[Expected]:
        texts = {*self.fitted.get_cat_feature_indices(), *self.fitted.get_text_feature_indices()}
        return [Expected("text") if j in texts else NUMBER for j in range(n_columns)]

    def stopped_at(self) -> int | None:
        is_watched = self.fitted.get_all_params().get("use_best_model")
        return self.fitted.tree_count_ if is_watched else None

    def unfitted(self) -> Any:
        """scikit-learn's `clone` fails on any list among the settings."""
        import catboost

        model, dropped = self.fitted, _LOGGING + _ROUNDS + _STOPPING
        settings = {name: one for name, one in model.get_params().items() if name not in dropped}
        settings |= {"iterations": model.tree_count_, "verbose": 0, "allow_writing_files": False}
        if model.tree_count_ != model.get_all_params()["iterations"] and "eta" not in settings:
            settings["learning_rate"] = model.learning_rate_  # the default depends on the rounds
        settings |= {name: at for name, at in self._special_features().items() if name in settings}
        is_bare = type(model) is catboost.CatBoost
        return catboost.CatBoost(settings) if is_bare else type(model)(**settings)

    def fit_arguments(self) -> dict[str, Any]:
        settings = self.fitted.get_params()
        return {
            name: list(at) for name, at in self._special_features().items() if name not in settings
        }

    def _special_features(self) -> dict[str, tuple[int, ...]]:
        kinds = ("cat", "text", "embedding")
        found = {kind: getattr(self.fitted, f"get_{kind}_feature_indices")() for kind in kinds}
        return {f"{kind}_features": tuple(at) for kind, at in found.items() if at}


def _probabilities(model: Any, rows: Any) -> Any:
    return model.predict(rows, prediction_type="Probability")


def load_catboost(path: Path, file_format: str) -> Any:
    import catboost

    is_classifier = len(catboost.CatBoost().load_model(path, file_format).classes_) > 0
    model = catboost.CatBoostClassifier() if is_classifier else catboost.CatBoostRegressor()
    return model.load_model(path, file_format)


def fit_to_catboost(model: Any, data: pd.DataFrame) -> None:
    """Change the freshly loaded model and data so that they agree on names and booleans."""
    if CatBoost(model).feature_names() is None:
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
