"""LightGBM's wrappers and bare boosters."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from paribus.models.adapters.base import NUMBER, Calling, Expected, levels_of, predict, real_names
from paribus.models.adapters.scikit_learn import Estimator
from paribus.models.predicts import Meaning, Quantile

# LightGBM's other names for the number of rounds, which win over `n_estimators`, and for stopping.
_ROUND_SETTINGS = (
    "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds "
    "num_boost_round max_iter early_stopping_round early_stopping_rounds early_stopping "
    "n_iter_no_change"
)
_MEANINGS = {
    "poisson": Meaning(None, "poisson"),
    "gamma": Meaning(None, "gamma"),
    "tweedie": Meaning(None, "tweedie"),
    "lambdarank": Meaning("score"),
    "rank_xendcg": Meaning("score"),
}


class LightGBM(Estimator):
    offset_argument = "init_score"

    @property
    def booster(self) -> Any:
        return self.fitted.booster_ if self._is_wrapper else self.fitted

    def calling(self) -> Calling | None:
        if self._is_wrapper:
            return super().calling()
        if not self._setting("objective").startswith(("binary", "multiclass")):
            return Calling(predict)
        return Calling(predict, "classification", getattr(self.fitted, "classes_", None), True)

    def meaning(self) -> Meaning:
        if (objective := self._setting("objective")) == "quantile":
            return Meaning(Quantile(float(self._setting("alpha"))))
        return _MEANINGS.get(objective, Meaning())

    def had_offset(self) -> bool:
        """Without one it starts from the mean, which goes into a first tree that is not shrunk."""
        return self.meaning().family is not None and "\nshrinkage=1\n" not in self._text

    def feature_names(self) -> list[str] | None:
        """With an underscore for each space."""
        return real_names(self.booster.feature_name())

    def feature_count(self) -> int | None:
        return self.booster.num_feature()

    def expected(self, n_columns: int) -> Sequence[Expected]:
        if self.unplaced_levels():
            return ()
        levels = map(levels_of, self.booster.pandas_categorical or [])
        placed = dict(zip(self._categorical, levels, strict=False))
        return [placed.get(position, NUMBER) for position in range(n_columns)]

    def unplaced_levels(self) -> list[Expected]:
        """Levels of some of the features, in their order, where it does not say of which.

        It lists the levels of each `category` column, but may mark other columns as categorical:
        no ordered one, and integers too. Where levels are numbers, a swap would go unnoticed.
        """
        levels = self.booster.pandas_categorical or []
        ranges = re.findall(r"^feature_infos=(.*)$", self._text, re.MULTILINE)[0].split()
        could_be_swapped = any(
            f"[0:{len(known) - 1}]" in ranges
            and pd.to_numeric(pd.Series(known), "coerce").notna().all()
            for known in levels
        )
        highest = [
            max(map(int, re.findall(r"\d+", ranges[j])), default=0) for j in self._categorical
        ]
        is_placed = len(levels) == len(highest) and all(np.less(highest, [*map(len, levels)]))
        return [] if is_placed and not could_be_swapped else [*map(levels_of, levels)]

    def missing_code(self) -> Any:
        with suppress(AttributeError):  # not fitted
            if self._setting("zero_as_missing") == self._setting("use_missing") == "1":
                return 0
        return None

    def marks_of_fit(self) -> list[object] | None:
        return [self.booster] if self._is_wrapper else None

    def stopped_at(self) -> int | None:
        return self.booster.best_iteration if self.booster.best_iteration > 0 else None

    def unfitted(self) -> Any:
        estimator, n_rounds = super().unfitted(), self.booster.current_iteration()
        if self.stopped_at() is None and n_rounds <= estimator.n_estimators:
            return estimator
        settings = estimator.get_params() | {"n_estimators": self.stopped_at() or n_rounds}
        dropped = _ROUND_SETTINGS.split()
        return type(estimator)(**{k: v for k, v in settings.items() if k not in dropped})

    def fit_arguments(self) -> dict[str, Any]:
        is_set = any(
            name.startswith(("categorical_", "cat_f")) for name in self.fitted.get_params()
        )
        is_by_type = len(self._categorical) == len(self.booster.pandas_categorical or [])
        is_needed = self._categorical and not is_set and not is_by_type
        return {"categorical_feature": self._categorical} if is_needed else {}

    @property
    def _is_wrapper(self) -> bool:
        return hasattr(self.fitted, "get_params")

    @property
    def _categorical(self) -> list[int]:
        return sorted(map(int, re.findall(r"\b\d+\b", self._setting("categorical_feature"))))

    def _setting(self, name: str) -> str:
        """Under its main name, whichever alias set it."""
        found = re.search(rf"^\[{name}: (.*)\]$", self._text, re.MULTILINE)
        return found[1] if found else ""

    @cached_property
    def _text(self) -> str:
        return self.booster.model_to_string(1)
