"""scikit-learn's trees, forests and both gradient boosters."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from paribus._runtime import private
from paribus.data.feature import Feature
from paribus.models.adapters.scikit_learn import own_categories
from paribus.trees.ensemble import LEAF, NODE, Ensemble, Link, no_sets
from paribus.trees.inputs import Inputs, Unreadable
from paribus.trees.readers.reader import Reader, Size, Training, starts_of

_LINKS: dict[str, Link] = {
    "IdentityLink": "identity",
    "LogLink": "exp",
    "LogitLink": "sigmoid",
    "HalfLogitLink": "sigmoid",
    "MultinomialLogit": "softmax",
}
_SET_SPLIT = 1
_NEWTON_LOSSES = ("squared_error", "log_loss")


def reader_for(fitted: Any) -> type[Reader] | None:
    for module, name, reader in (
        ("sklearn.tree", "BaseDecisionTree", Forest),
        ("sklearn.ensemble", "RandomForestRegressor", Forest),
        ("sklearn.ensemble", "RandomForestClassifier", Forest),
        ("sklearn.ensemble", "ExtraTreesRegressor", Forest),
        ("sklearn.ensemble", "ExtraTreesClassifier", Forest),
        ("sklearn.ensemble", "GradientBoostingRegressor", Boosting),
        ("sklearn.ensemble", "GradientBoostingClassifier", Boosting),
        ("sklearn.ensemble", "HistGradientBoostingRegressor", HistBoosting),
        ("sklearn.ensemble", "HistGradientBoostingClassifier", HistBoosting),
    ):
        # A module that was never imported made no model, and importing it would take a while.
        if module in sys.modules and isinstance(fitted, getattr(sys.modules[module], name)):
            return reader
    return None


@dataclass(frozen=True, eq=False)
class _TreeInputs(Inputs):
    def given(self, features: Sequence[Feature], library: str) -> Self:
        return replace(self, allows_missing=False) if library == "sparse" else self


class Forest(Reader):
    """A single tree is a forest of one."""

    def size(self) -> Size:
        estimators = self._estimators()
        n_trees, n_leaves = len(estimators), estimators[0].tree_.n_leaves
        return Size(n_trees, n_leaves, 2.5e-9, 5e-4 + 4e-5 * n_trees, 4e-8 + 2e-5 / n_leaves)

    def ensemble(self) -> Ensemble:
        estimators = self._estimators()
        trees = [estimator.tree_ for estimator in estimators]
        nodes, starts, values = _read_trees(trees)
        labels = _labels(self.fitted)
        sets = _mark_sets(nodes, trees) if labels else no_sets()
        has_gaps = private.takes_missing(estimators[0])
        n_columns, n_trees = self.fitted.n_features_in_, len(trees)
        inputs = _TreeInputs(n_columns, is_float32=True, allows_missing=has_gaps, labels=labels)
        first_sum, base = np.zeros(n_trees, np.int64), np.zeros(values.shape[1])
        return Ensemble(nodes, starts, values, first_sum, base, "identity", inputs, n_trees, sets)

    def training(self) -> Training:
        model, trees = self.fitted, [estimator.tree_ for estimator in self._estimators()]
        counts, share = np.concatenate([tree.n_node_samples for tree in trees]), 1.0
        is_weighted = _is_weighted(trees[0])
        if getattr(model, "bootstrap", False):  # its leaves count distinct rows
            n_rows, n_draws = private.forest_rows(model), private.forest_draws(model)
            share = 1 - (1 - 1 / n_rows) ** n_draws
            is_weighted = getattr(model, "class_weight", None) is not None
        are_means = model.criterion != "absolute_error" and model.monotonic_cst is None
        return Training(counts, share, "rows", 1 if are_means else None, 0, False, is_weighted)

    def _estimators(self) -> list[Any]:
        return getattr(self.fitted, "estimators_", [self.fitted])[: self.n_rounds]


class Boosting(Reader):
    def size(self) -> Size:
        rounds = self.fitted.estimators_
        return Size(rounds.size, rounds[0, 0].tree_.n_leaves, 1.5e-9, 6e-4, 1e-6)

    def ensemble(self) -> Ensemble:
        model, rounds = self.fitted, self.fitted.estimators_[: self.n_rounds]
        if getattr(model, "is_categorical_", None) is not None:
            raise Unreadable("this booster's categorical splits are not read")
        if model.init not in (None, "zero"):
            raise Unreadable(f"the boosting starts from a {type(model.init).__name__}")
        nodes, starts, values = _read_trees([estimator.tree_ for estimator in rounds.flat])
        link = private.link_name(model)
        factor = 2 if link == "HalfLogitLink" else 1
        base = np.zeros(rounds.shape[1]) if model.init else factor * private.initial_sums(model)
        values *= factor * model.learning_rate
        first_sum = np.tile(np.arange(len(base)), len(rounds))
        inputs = Inputs(model.n_features_in_, is_float32=True, allows_missing=False)
        return Ensemble(nodes, starts, values, first_sum, base, _LINKS[link], inputs)

    def training(self) -> Training:
        model, rounds = self.fitted, self.fitted.estimators_[: self.n_rounds]
        counts = np.concatenate([estimator.tree_.n_node_samples for estimator in rounds.flat])
        kept = 1 if model.n_iter_no_change is None else 1 - model.validation_fraction
        rate = model.learning_rate if model.loss in _NEWTON_LOSSES else None
        if rate and rounds.shape[1] > 1:
            rate *= 1 - 1 / rounds.shape[1]
        is_weighted = _is_weighted(rounds[0, 0].tree_)
        return Training(counts, kept * model.subsample, "rows", rate, is_weighted=is_weighted)


class HistBoosting(Reader):
    def size(self) -> Size:
        rounds = private.histogram_rounds(self.fitted)
        n_trees = len(rounds) * len(rounds[0])
        return Size(n_trees, len(rounds[0][0].nodes) // 2 + 1, 4e-9, 5e-4 + 1e-5 * n_trees, 3e-7)

    def ensemble(self) -> Ensemble:
        model, trees = self.fitted, self._trees()
        records = np.concatenate([tree.nodes for tree in trees], dtype=trees[0].nodes.dtype)
        sizes = [len(tree.nodes) for tree in trees]
        starts, is_leaf = starts_of(sizes), records["is_leaf"] != 0
        is_set = (records["is_categorical"] != 0) & ~is_leaf
        set_starts = starts_of([len(tree.raw_left_cat_bitsets) for tree in trees])
        set_row = np.repeat(set_starts[:-1], sizes) + records["bitset_idx"]
        children = np.column_stack([records["left"], records["right"]])
        children[is_set] = children[is_set, ::-1]  # its sets hold the categories that go left

        nodes = np.zeros(len(records), NODE)
        nodes["children"] = children + np.repeat(starts[:-1], sizes)[:, None]
        nodes["column"] = np.where(is_leaf, LEAF, self._columns()[records["feature_idx"]])
        nodes["threshold"] = np.where(is_set, set_row, records["num_threshold"])
        nodes["missing_right"] = (records["missing_go_to_left"] != 0) == is_set
        nodes["is_set"] = is_set
        values = np.where(is_leaf, records["value"], 0)[:, None]
        base = private.histogram_baseline(model)
        first_sum = np.arange(len(trees)) % len(base)
        link = _LINKS[private.link_name(model)]
        sets = np.concatenate([tree.raw_left_cat_bitsets for tree in trees])
        inputs = Inputs(model.n_features_in_, allows_infinite=True, labels=_labels(model))
        return Ensemble(nodes, starts, values, first_sum, base, link, inputs, sets=sets)

    def training(self) -> Training:
        model, counts = self.fitted, np.concatenate([t.nodes["count"] for t in self._trees()])
        is_split = model.do_early_stopping_ and private.histogram_validates(model)
        held = (model.validation_fraction or 0) if is_split else 0
        share = 1 - held if held < 1 else counts[0] / (counts[0] + held)
        rate = model.learning_rate if model.loss in _NEWTON_LOSSES else None
        # The first tree starts from the mean, so unweighted its steps cancel out.
        first = self._trees()[0].nodes
        steps = first["value"] * first["count"] * first["is_leaf"]
        is_weighted = abs(steps.sum()) > 1e-5 * np.abs(steps).sum()
        return Training(counts, share, "rows", rate, model.l2_regularization, True, is_weighted)

    def _trees(self) -> list[Any]:
        return [
            tree
            for trees in private.histogram_rounds(self.fitted)[: self.n_rounds]
            for tree in trees
        ]

    def _columns(self) -> np.ndarray:
        """The column behind each of the trees' own, which have the categorical ones first."""
        is_categorical = self.fitted.is_categorical_
        if is_categorical is None:
            return np.arange(self.fitted.n_features_in_)
        return np.argsort(~is_categorical, kind="stable")


def _is_weighted(tree: Any) -> bool:
    return not np.array_equal(tree.weighted_n_node_samples, tree.n_node_samples)


def _labels(model: Any) -> dict[int, Sequence[Any]]:
    found = own_categories(model)
    if any(label is None for labels in found.values() for label in labels):
        raise Unreadable("None is one of the model's categories")
    return {j: [one for one in labels.tolist() if one == one] for j, labels in found.items()}


def _mark_sets(nodes: np.ndarray, trees: list[Any]) -> np.ndarray:
    """From release 1.10 plain trees too may split on categories. Their sets go left."""
    records = np.concatenate([tree.__getstate__()["nodes"] for tree in trees])
    if (records["split_kind"] > _SET_SPLIT).any():
        raise Unreadable("extra trees' hashed categories are not read")
    at = np.flatnonzero(records["split_kind"] == _SET_SPLIT)
    nodes["is_set"][at], nodes["threshold"][at] = True, np.arange(len(at))
    nodes["children"][at] = nodes["children"][at, ::-1]
    nodes["missing_right"][at] ^= True
    return records["left_cat_bitset"][at]


def _read_trees(trees: list[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes, starts and values. One tree at a time, because a deep one just fits the cache."""
    if trees[0].n_outputs != 1:
        raise Unreadable("the model predicts several outcomes at once")
    starts = starts_of([tree.node_count for tree in trees])
    classes = slice(1, 2) if trees[0].max_n_classes == 2 else slice(None)
    nodes = np.zeros(starts[-1], NODE)
    values = np.empty((starts[-1], trees[0].value[0, 0, classes].size))
    for tree, start, stop in zip(trees, starts, starts[1:], strict=False):
        part, left = nodes[start:stop], tree.children_left
        part["children"][:, 0] = left + start
        part["children"][:, 1] = tree.children_right + start
        part["column"] = np.maximum(tree.feature, LEAF)
        part["threshold"] = tree.threshold
        part["missing_right"] = tree.missing_go_to_left == 0
        np.multiply(tree.value[:, 0, classes], (left < 0)[:, None], out=values[start:stop])
    return nodes, starts, values
