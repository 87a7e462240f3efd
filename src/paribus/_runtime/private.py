"""Every private name of another library that paribus reads. A test fails when one moves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class ScorerParts(NamedTuple):
    metric: Callable[..., Any]
    response_methods: list[str]  # those of the model that it tries, in order
    sign: int


def scorer_parts(scorer: object) -> ScorerParts | None:
    """What scikit-learn's `make_scorer` was given, or None for any other object."""
    made: Any = scorer
    if not hasattr(made, "_score_func"):
        return None
    return ScorerParts(made._score_func, np.atleast_1d(made._response_method).tolist(), made._sign)


def decided_class(tuned: Any) -> Any:
    """The `pos_label` to which a `TunedThresholdClassifierCV` holds its threshold, if any."""
    return tuned._curve_scorer._get_pos_label()


def transformer_inputs(column_transformer: Any, name: str) -> list[int]:
    """The positions of the columns that one part of a `ColumnTransformer` gets."""
    return column_transformer._transformer_to_input_indices[name]


def forest_rows(forest: Any) -> int:
    """The number of rows to which a scikit-learn forest was fitted."""
    return forest._n_samples


def forest_draws(forest: Any) -> int:
    """The number of rows in each tree's bootstrap sample."""
    return forest._n_samples_bootstrap


def takes_missing(tree: Any) -> bool:
    return tree._support_missing_values(np.zeros((1, 1)))


def link_name(booster: Any) -> str:
    """Of either of scikit-learn's gradient boosters, such as "LogitLink"."""
    return type(booster._loss.link).__name__


def initial_sums(booster: Any) -> np.ndarray:
    """Where a `GradientBoosting` model with a constant `init_` starts, on the link's scale."""
    from sklearn.ensemble._gb import _init_raw_predictions

    row, is_classifier = np.zeros((1, booster.n_features_in_)), hasattr(booster, "classes_")
    return _init_raw_predictions(row, booster.init_, booster._loss, is_classifier)[0]


def histogram_rounds(booster: Any) -> list[list[Any]]:
    """The trees of a `HistGradientBoosting` model, round by round."""
    return booster._predictors


def histogram_baseline(booster: Any) -> np.ndarray:
    return booster._baseline_prediction.ravel().astype(float)


def histogram_validates(booster: Any) -> bool:
    """Whether early stopping, if it is on, is judged on rows that were set aside."""
    return booster._use_validation_data


def category_encoder(trees: Any) -> Any:
    """The `ColumnTransformer` inside scikit-learn's trees with categorical features."""
    return trees._preprocessor


def set_booster(wrapper: Any, booster: Any) -> None:
    """Give XGBoost's wrapper another booster. `load_model` would change its settings too."""
    wrapper._Booster = booster


def multinomial_names(model: Any) -> list[str]:
    """The names that a statsmodels `MNLogit` has for its classes, in its order."""
    return list(model._ynames_map.values())


def onnx_source(session: Any) -> bytes | str:
    """The graph, or the path of its file, from which an `InferenceSession` was made."""
    return session._model_bytes or session._model_path


def stop_counting_references(dispatcher: Any) -> None:
    """Have a Numba function compile without its runtime, so that it can make no array."""
    dispatcher.targetoptions["_nrt"] = False


def set_cache(dispatcher: Any, function: Any, cache_class: type, stored_as: type) -> None:
    """Give a Numba function a kind of `FunctionCache`, and that a `CompileResultCacheImpl`."""
    dispatcher._cache = type(cache_class.__name__, (cache_class,), {"_impl_class": stored_as})(
        function
    )


# For `numba.njit`: no runtime, and no way to call the function but from other compiled code.
NUMBA_INNER_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

# Trusted in a skops file, so each must meet the rule in `cli/loading/skops_types.py`.
SKOPS_TYPES = {
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",
    "scipy.interpolate._bsplines": "BSpline",
    "sklearn._loss.loss": "HalfTweedieLoss HalfTweedieLossIdentity",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": "_RemainderColsList make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._mutual_info": "mutual_info_classif mutual_info_regression",
    "sklearn.feature_selection._univariate_selection": "chi2 f_classif f_regression r_regression",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.impute._iterative": "IterativeImputer _ImputerTriplet",
    "sklearn.metrics._classification": """accuracy_score balanced_accuracy_score brier_score_loss
        cohen_kappa_score f1_score fbeta_score jaccard_score log_loss matthews_corrcoef
        precision_score recall_score""",
    "sklearn.metrics._dist_metrics": """ChebyshevDistance64 EuclideanDistance64 ManhattanDistance64
        MinkowskiDistance64""",
    "sklearn.metrics._ranking": "average_precision_score roc_auc_score top_k_accuracy_score",
    "sklearn.metrics._regression": """d2_absolute_error_score d2_pinball_score d2_tweedie_score
        explained_variance_score max_error mean_absolute_error mean_absolute_percentage_error
        mean_gamma_deviance mean_pinball_loss mean_poisson_deviance mean_squared_error
        mean_squared_log_error mean_tweedie_deviance median_absolute_error r2_score
        root_mean_squared_error root_mean_squared_log_error""",
    "sklearn.metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._search_successive_halving": """HalvingGridSearchCV
        HalvingRandomSearchCV""",
    "sklearn.model_selection._split": """GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut
        LeaveOneOut PredefinedSplit RepeatedKFold RepeatedStratifiedKFold ShuffleSplit
        StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit""",
    "sklearn.multiclass": "_ConstantPredictor",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
}
