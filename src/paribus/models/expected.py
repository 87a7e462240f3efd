"""What a fitted model expects of a table: its features' names, and the kind of value in each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from paribus.models.adapters.xgboost_files import recorded_levels


@dataclass(frozen=True)
class Expected:
    """`levels`: a category, missing allowed. `text`: a category that is never missing."""

    kind: Literal["number", "levels", "text", "anything"] = "anything"
    levels: tuple[Any, ...] = ()  # empty if the model does not record them


NUMBER = Expected("number")

# The table's name for each column that reaches an estimator; None if a step before made it.
Names = Sequence[str | None]


def expected_like(column: pd.Series) -> Expected:
    if column.dtype.kind in "iufb":
        return NUMBER
    return (
        Expected()
        if column.dtype.kind == "M"
        else levels_of(column.astype("category").cat.categories)
    )


def by_name(names: Names, expected: Sequence[Expected]) -> dict[str, Expected]:
    return {name: one for name, one in zip(names, expected, strict=True) if name is not None}


def levels_of(levels: Any) -> Expected:
    return Expected("levels", tuple(pd.Index(levels).dropna().tolist()))


def follow_columns(
    model: Any, names: Names, expectations: Callable[[Any, Names], dict[str, Expected]]
) -> dict[str, Expected]:
    """`expectations` is asked about each estimator inside, which may be of another library."""
    found: dict[str, Expected] = {}
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            found = expectations(step, names) | found
            if not any(names := _names_after(step, names)):
                break
    elif parts := _parts(model, names):
        for part, part_names in parts:
            found |= {
                n: e
                for n, e in expectations(part, part_names).items()
                if e.levels or n not in found
            }
    elif hasattr(model, "categories_"):
        found = by_name(names, [levels_of(levels) for levels in model.categories_])
    elif (
        not isinstance(model, FunctionTransformer | SimpleImputer)
        and not get_tags(model).input_tags.string
    ):
        found = by_name(names, [NUMBER] * len(names))
    return found


def _parts(model: Any, names: Names) -> list[tuple[Any, Names]]:
    """The fitted estimators to which a composite one hands its own input."""
    if isinstance(model, ColumnTransformer):
        return [
            (part, _select(model, names, columns))
            for _, part, columns in model.transformers_
            if np.size(columns)
        ]
    if isinstance(model, FeatureUnion):
        return [(part, names) for _, part in model.transformer_list]
    if hasattr(model, "calibrated_classifiers_"):
        return [(model.calibrated_classifiers_[0].estimator, names)]
    if hasattr(model, "named_estimators_"):
        return [(part, names) for part in model.estimators_]
    # The last is the encoder inside a histogram gradient booster.
    for attribute in ("best_estimator_", "regressor_", "estimator_", "_preprocessor"):
        if hasattr(inner := getattr(model, attribute, None), "n_features_in_"):
            return [(inner, names)]
    return [(model.estimator, names)] if isinstance(model, FrozenEstimator) else []


def _select(step: ColumnTransformer, names: Names, columns: Any) -> Names:
    by_label = pd.Series(names, index=getattr(step, "feature_names_in_", None), dtype=object)
    ends = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
    picked = columns if isinstance(columns, slice) else ends
    is_labelled = any(isinstance(end, str) for end in ends)
    return (by_label.loc if is_labelled else by_label.iloc)[picked].tolist()


def _names_after(step: Any, names: Names) -> Names:
    """Which columns come out of a step with their values as they went in."""
    if step in (None, "passthrough") or (isinstance(step, FunctionTransformer) and not step.func):
        return names
    if isinstance(step, SimpleImputer):
        own = getattr(step, "feature_names_in_", [f"x{i}" for i in range(len(names))])
        ours = dict(zip(own, names, strict=True))
        return [ours.get(name) for name in step.get_feature_names_out()]
    if not isinstance(step, ColumnTransformer):
        return []
    after: list[str | None] = []
    for label, part, columns in step.transformers_:
        if width := step.output_indices_[label].stop - step.output_indices_[label].start:
            after += _names_after(part, _select(step, names, columns)) or [None] * width
    return after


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
