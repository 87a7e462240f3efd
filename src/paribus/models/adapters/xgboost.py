"""XGBoost's wrappers, bare boosters and files, which record levels from version 3.1 on."""

import json
import re
from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paribus._runtime import private
from paribus.errors import InputError
from paribus.models.adapters.base import (
    NUMBER,
    Calling,
    Expected,
    cannot_refit,
    levels_of,
    real_names,
    several_outcomes,
)
from paribus.models.adapters.scikit_learn import Estimator
from paribus.models.predicts import Meaning, Quantile

_COUNTS_BYTES = [3, 4]  # the version from which levels that are not ASCII are recorded whole
_FIRST_ROUNDS, _STRONG_PULL = 8, 0.1
_MEANINGS = {
    "count:poisson": Meaning(None, "poisson"),
    "reg:gamma": Meaning(None, "gamma"),
    "reg:tweedie": Meaning(None, "tweedie"),
    "binary:logitraw": Meaning("logit"),
    "binary:hinge": Meaning("label"),
}


class XGBoost(Estimator):
    offset_argument = "base_margin"

    @property
    def booster(self) -> Any:
        return self.fitted.get_booster() if self._is_wrapper else self.fitted

    def calling(self) -> Calling | None:
        if self._is_wrapper:
            return super().calling()
        classes = getattr(self.fitted, "classes_", None)  # none, unless its owner gave it some
        objective = _config(self.booster)["objective"]["name"]
        if objective in ("binary:logistic", "multi:softprob"):
            return Calling(_predict, "classification", classes, gives_probabilities=True)
        if objective == "multi:softmax":
            return Calling(_softmax, "classification", classes, gives_probabilities=True)
        task = "classification" if objective.startswith("binary") else None
        return Calling(_predict, task, classes, gives_labels=objective == "binary:hinge")

    def meaning(self) -> Meaning:
        config = _config(self.booster)
        objective, n_targets = config["objective"], int(config["learner_model_param"]["num_target"])
        name = objective["name"]
        if name.startswith("binary") and n_targets > 1:
            raise several_outcomes()
        if name == "reg:quantileerror" and n_targets == 1:
            level = objective["quantile_loss_param"]["quantile_alpha"].strip("[()], ")
            return Meaning(Quantile(round(float(level), 6)))
        is_score = name.startswith(("rank:", "survival:", "reg:expectile"))
        return Meaning("score") if is_score else _MEANINGS.get(name, Meaning())

    def is_hazard(self) -> bool:
        return _config(self.booster)["objective"]["name"] == "survival:cox"

    def had_offset(self) -> bool | None:
        """Without one it starts from the mean, so the roots of its first trees have nothing to add.

        On subsamples they add noise of either sign. With an offset they all pull one way.
        """
        if self.meaning().family is None:
            return False
        if _is_linear(self.booster):
            return None
        first = _saved(self.booster[: min(_FIRST_ROUNDS, self.booster.num_boosted_rounds())])
        roots = np.array([tree["base_weights"][0] for tree in _ensemble(first)["trees"]])
        if abs(roots[0]) <= 1e-4:
            return False
        if _config(self.booster)["learner_model_param"].get("boost_from_average") != "1":
            return None
        is_pulled, is_strong = (roots * roots[0] > 0).all(), abs(roots[0]) > _STRONG_PULL
        return bool(is_pulled) if is_pulled == is_strong else None

    def without_offset(self) -> Any:
        """An offset takes the place of the `base_score`, which `predict` would otherwise use."""
        saved = _saved(self.booster)
        saved["learner"]["learner_model_param"]["base_score"] = "[1E0]"
        booster = _loaded(saved)
        if not self._is_wrapper:
            return booster
        wrapper = copy(self.fitted)
        private.set_booster(wrapper, booster)
        return wrapper

    def feature_names(self) -> list[str] | None:
        return real_names(self.booster.feature_names)

    def feature_count(self) -> int | None:
        return self.booster.num_features()

    def expected(self, n_columns: int) -> Sequence[Expected]:
        types = self.booster.feature_types or ["float"] * n_columns
        recorded = _recorded_levels(self.booster) if "c" in types else {}
        return [
            levels_of(recorded.get(j, [])) if kind == "c" else NUMBER
            for j, kind in enumerate(types)
        ]

    def missing_code(self) -> Any:
        code = getattr(self.fitted, "missing", None)
        return None if pd.isna(code) else code

    def marks_of_fit(self) -> list[object] | None:
        return None  # loading a file changes the booster in place

    def stopped_at(self) -> int | None:
        best = self.booster.attr("best_iteration")
        if best is None:
            return None
        return self.booster.num_boosted_rounds() if _is_linear(self.booster) else int(best) + 1

    def unfitted(self) -> Any:
        from xgboost.callback import EarlyStopping

        estimator, n_rounds = super().unfitted(), self.booster.num_boosted_rounds()
        if isinstance(estimator.base_score, list) and estimator.booster:  # as load_model sets them
            raise cannot_refit("XGBoost's files do not keep the settings of the fit")
        if self.stopped_at() is None and n_rounds <= estimator.get_num_boosting_rounds():
            return estimator
        others = [one for one in estimator.callbacks or () if not isinstance(one, EarlyStopping)]
        n_rounds = self.stopped_at() or n_rounds
        return estimator.set_params(
            n_estimators=n_rounds, early_stopping_rounds=None, callbacks=others or None
        )

    @property
    def _is_wrapper(self) -> bool:
        return hasattr(self.fitted, "get_booster")


def _predict(booster: Any, rows: Any, output_margin: bool = False) -> Any:
    import xgboost

    matrix = xgboost.DMatrix(rows, enable_categorical=True)
    if matrix.num_col() != booster.num_features():  # XGBoost would take the rest as missing
        raise ValueError(f"expected {booster.num_features()} features, got {matrix.num_col()}")
    has_names = matrix.feature_names is not None
    return booster.predict(matrix, output_margin=output_margin, validate_features=has_names)


def _softmax(booster: Any, rows: Any) -> Any:
    from scipy.special import softmax

    return softmax(_predict(booster, rows, output_margin=True), axis=1)


def _config(booster: Any) -> dict[str, Any]:
    return json.loads(booster.save_config())["learner"]


def _is_linear(booster: Any) -> bool:
    """Such a booster has no rounds to leave out."""
    return _config(booster)["gradient_booster"]["name"] == "gblinear"


def load_xgboost(path: Path) -> Any:
    import xgboost

    content = path.read_bytes()
    booster = xgboost.Booster(model_file=bytearray(content))
    if "c" in (booster.feature_types or ()):
        _check_levels_are_readable(path, content, _saved(booster))
    best = booster.attr("best_iteration")
    if best is None or booster.attr("scikit_learn") is None or _is_linear(booster):
        return booster
    # After early stopping, the scikit-learn wrapper that wrote the file ignored the later trees.
    kept = _saved(booster[: int(best) + 1])
    if "cats" in (whole := _ensemble(_saved(booster))):
        _ensemble(kept)["cats"] = whole["cats"]  # a slice forgets its levels
    return _loaded(kept)


def decoded_levels(encoding: dict[str, Any], counts_bytes: bool = False) -> list[Any]:
    """One feature's levels, from its entry in a saved model."""
    if "offsets" not in encoding:
        return np.asarray(encoding["values"]).tolist()
    content = np.asarray(encoding["values"]).astype(np.uint8).tobytes()
    bounds = pairwise(encoding["offsets"])
    if counts_bytes:
        return [content[start:end].decode(errors="replace") for start, end in bounds]
    # Characters were counted but bytes stored, so with accents the last levels are cut off.
    text = content.decode(errors="ignore")
    return [text[start:end] for start, end in bounds if end <= len(text)]


def _recorded_levels(booster: Any) -> dict[int, list[Any]]:
    """By the position of the feature."""
    saved = _saved(booster)
    counts_bytes = saved["version"] >= _COUNTS_BYTES
    return {j: decoded_levels(one, counts_bytes) for j, one in enumerate(_encodings(saved))}


def _check_levels_are_readable(path: Path, content: bytes, loaded: dict[str, Any]) -> None:
    texts = (encoding["values"] for encoding in _encodings(loaded) if "offsets" in encoding)
    if all(0 <= byte < 128 for text in texts for byte in text):
        return
    in_binary = re.search(rb"\x07version\[#L.{8}i(.)i(.)", content, re.DOTALL)
    written = [*map(ord, in_binary.groups())] if in_binary else json.loads(content)["version"]
    if (written >= _COUNTS_BYTES) != (loaded["version"] >= _COUNTS_BYTES):
        raise InputError(
            f"{path} has levels that are not ASCII, which the installed XGBoost would misread. "
            f"Install XGBoost {written[0]}.{written[1]}, which wrote the file."
        )


def _encodings(saved: dict[str, Any]) -> list[dict[str, list[int]]]:
    return _ensemble(saved).get("cats", {}).get("enc", [])


def _saved(booster: Any) -> dict[str, Any]:
    return json.loads(booster.save_raw("json"))


def _loaded(saved: dict[str, Any]) -> Any:
    import xgboost

    return xgboost.Booster(model_file=bytearray(json.dumps(saved, ensure_ascii=False).encode()))


def _ensemble(saved: dict[str, Any]) -> dict[str, Any]:
    booster = saved["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]
