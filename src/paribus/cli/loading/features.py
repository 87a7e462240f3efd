"""What a fitted model expects of a table: its features' names, and the kind of value in each."""

import re
from typing import Any

from paribus.cli.loading.expected import NUMBER, Expected, Names, by_name, expected_like, levels_of
from paribus.cli.loading.scikit_learn_steps import follow_columns
from paribus.cli.loading.xgboost_files import recorded_levels


def feature_names(model: Any) -> list[str] | None:
    """None if the model was fitted on an array."""
    model = _booster_of(model)
    match library_of(model):
        case "xgboost":
            names = model.feature_names
        case "lightgbm":
            names = model.feature_name()
        case "catboost":
            names = model.feature_names_
        case "statsmodels":
            names = _formula_columns(model)
        case _:
            names = getattr(model, "feature_names_in_", None)
    if names is None or all(name in (f"Column_{i}", str(i)) for i, name in enumerate(names)):
        return None
    return list(names)


def feature_count(model: Any) -> int | None:
    match library_of(model := _booster_of(model)):
        case "xgboost":
            return model.num_features()
        case "lightgbm":
            return model.num_feature()
        case "catboost":
            return len(model.feature_names_)
    return getattr(model, "n_features_in_", None)


def expectations(model: Any, names: Names) -> dict[str, Expected]:
    """Follow each column to the first estimator that reads it, where that can be done."""
    match library_of(model := _booster_of(model)):
        case "xgboost":
            expected = _xgboost(model)
        case "lightgbm":
            expected = _lightgbm(model)
        case "catboost":
            texts = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
            expected = [Expected("text") if i in texts else NUMBER for i in range(len(names))]
        case "statsmodels" if hasattr(model.model.data, "frame"):
            expected = [expected_like(model.model.data.frame[name]) for name in names]
        case "sklearn":
            return follow_columns(model, names, expectations)
        case _:
            return {}
    return by_name(names, expected) if expected else {}


def unplaced_levels(model: Any) -> list[Expected]:
    """Levels of some of the features, in their order, from a model that does not say of which.

    LightGBM lists the levels of ordered categories too, but does not mark those as categorical.
    """
    booster = _booster_of(model)
    if library_of(booster) != "lightgbm" or _lightgbm(booster):
        return []
    return [levels_of(levels) for levels in booster.pandas_categorical]


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def _booster_of(model: Any) -> Any:
    return (
        model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)
    )


def _formula_columns(fit: Any) -> list[str] | None:
    if not hasattr(fit.model, "formula"):
        return [name for name in fit.model.exog_names if name != "const"]
    if not hasattr(fit.model.data, "frame"):  # saved with remove_data
        return None
    terms = str(fit.model.formula).partition("~")[2]
    return [c for c in fit.model.data.frame if re.search(rf"(?<!\w){re.escape(c)}(?![\w(])", terms)]


def _xgboost(booster: Any) -> list[Expected]:
    types = booster.feature_types or ["float"] * booster.num_features()
    recorded = recorded_levels(booster) if "c" in types else {}
    return [
        levels_of(recorded.get(i, [])) if kind == "c" else NUMBER for i, kind in enumerate(types)
    ]


def _lightgbm(booster: Any) -> list[Expected]:
    levels = booster.pandas_categorical or []
    recorded = re.search(r"\[categorical_feature: ([\d,]*)\]", booster.model_to_string(1))
    positions = sorted(map(int, re.findall(r"\d+", recorded[1] if recorded else "")))
    if levels and len(levels) != len(positions):
        return []  # see `unplaced_levels`
    placed = dict(zip(positions, map(levels_of, levels), strict=False))
    return [placed.get(position, NUMBER) for position in range(booster.num_feature())]
