"""XGBoost, from the binary JSON that it saves."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from paribus.data.feature import Feature
from paribus.models.adapters.xgboost import decoded_levels
from paribus.trees.ensemble import LEAF, NODE, Ensemble, Link
from paribus.trees.inputs import Inputs, Unreadable
from paribus.trees.readers import ubjson
from paribus.trees.readers.reader import (
    Reader,
    Size,
    Training,
    bit_sets,
    speed_of_threads,
    starts_of,
)

_OBJECTIVES: dict[Link, str] = {
    "identity": "reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror "
    "reg:quantileerror rank:ndcg rank:map rank:pairwise",
    "exp": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "sigmoid": "binary:logistic reg:logistic",
    "softmax": "multi:softprob multi:softmax",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}


def reader_for(fitted: Any) -> type[Reader]:
    return XGBoost


@dataclass(frozen=True, eq=False)
class _Inputs(Inputs):
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # as it was trained on

    def given(self, features: Sequence[Feature], library: str) -> Self:
        if library == "sparse":
            return replace(self, skips_zero=True)
        labels = {}
        for j, feature in enumerate(features):
            if j in self.categories and feature.is_categorical:
                if not set(feature.levels) <= set(self.categories[j]):
                    raise Unreadable(f"{feature.name!r} has a category that XGBoost never saw")
                is_recoded = list(feature.levels) != list(self.categories[j])
                if is_recoded and self.missing_mark in range(len(self.categories[j])):
                    raise Unreadable(f"XGBoost's missing= is also a code of {feature.name!r}")
                labels[j] = self.categories[j]
            elif str(feature.dtype) == "category":
                labels[j] = feature.levels
        return replace(self, labels=labels)


class XGBoost(Reader):
    def size(self) -> Size:
        n_sums = max(1, int(self._config["learner_model_param"]["num_class"]))
        settings = self._tree_settings
        n_leaves = int(settings.get("max_leaves", 0)) or 2 ** min(
            int(settings.get("max_depth", 6)), 8
        )
        step = 1.2e-9 / speed_of_threads(getattr(self.fitted, "n_jobs", None))
        return Size(self._booster.num_boosted_rounds() * n_sums, max(n_leaves, 2), step, 1e-3, 4e-7)

    def ensemble(self) -> Ensemble:
        link = self._link()
        left, sizes = ubjson.joined(self._document, "left_children")
        starts, right = starts_of(sizes), self._array("right_children")
        conditions, is_leaf = self._array("split_conditions"), left < 0
        nodes = np.zeros(len(left), NODE)
        nodes["children"] = np.column_stack([left, right]) + np.repeat(starts[:-1], sizes)[:, None]
        nodes["column"] = np.where(is_leaf, LEAF, self._array("split_indices"))
        nodes["threshold"] = np.nextafter(conditions, -np.inf)  # a tie goes right
        nodes["missing_right"] = self._array("default_left") == 0
        sets = self._mark_sets(nodes, starts)

        base = self._base(link)
        is_vector = b"\x10size_leaf_vectorSL" + (1).to_bytes(8) + b"1" not in self._document
        values = self._vector_leaves(right, sizes, len(base)) if is_vector else conditions[:, None]
        values = np.where(is_leaf[:, None], values, 0)
        if (weights := ubjson.first(self._document, "weight_drop")) is not None and len(weights):
            values *= np.repeat(weights, sizes)[:, None]
        first_sum = np.array(ubjson.first(self._document, "tree_info"), np.int64)
        n_trees = self._n_trees_used(len(sizes))
        kept = slice(starts[n_trees])
        trees = nodes[kept], starts[: n_trees + 1], values[kept], first_sum[:n_trees]
        return Ensemble(*trees, base, link, self._inputs(), sets=sets)

    def training(self) -> Training:
        """The settings are not saved with a booster, so a loaded one reports the defaults."""
        hessians = self._array("sum_hessian").astype(float)
        hessians[self._array("split_indices") >= self._booster.num_features()] = 0  # pruned away
        objective, settings = self._config["objective"], self._tree_settings
        share, l2, name = float(settings["subsample"]), float(settings["lambda"]), objective["name"]
        rate = None if float(settings["alpha"]) else self._learning_rate(hessians + l2)
        n_first = int(ubjson.first(self._document, "iteration_indptr")[1])
        if n_first != max(1, int(self._config["learner_model_param"]["num_class"])):
            if name.endswith(":logistic"):
                hessians *= 2 + 2 * np.cosh(self._base("sigmoid")[0])  # over p (1 - p)
            name = "other"  # a forest in each round, or one tree for all the classes
        if name in ("reg:gamma", "reg:tweedie"):
            power = objective.get("tweedie_regression_param", {}).get("tweedie_variance_power", 2)
            return Training(hessians, share, "hessians", tweedie_power=float(power))
        if name.startswith("multi:"):  # its Hessian is twice the usual one
            return Training(hessians / 2, share, "hessians", rate and rate / 2, l2 / 2)
        if name in ("reg:squarederror", "reg:logistic", "binary:logistic"):
            weight = float(objective["reg_loss_param"]["scale_pos_weight"])
            weights = None if weight == 1 else (1, weight)
            return Training(hessians, share, "hessians", rate, l2, class_weights=weights)
        if name == "count:poisson":
            damping = np.exp(float(objective["poisson_regression_param"]["max_delta_step"]))
            return Training(hessians / damping, share, "hessians")
        # Other Hessians are of their own kinds, but about alike for all rows of the first round.
        if not name.endswith(("absoluteerror", "quantileerror")):
            hessians[sum(ubjson.joined(self._document, "sum_hessian")[1][:n_first]) :] = 0
        return Training(hessians, share, "weights")

    def _learning_rate(self, divisors: np.ndarray) -> float | None:
        """A split keeps its whole Newton step, and two leaves below it the shrunken ones."""
        left, sizes = ubjson.joined(self._document, "left_children")
        steps, values = self._array("base_weights"), self._array("split_conditions")
        if len(steps) != len(left):
            return None
        splits = np.flatnonzero((left >= 0) & (steps != 0))
        offsets = np.repeat(starts_of(sizes)[:-1], sizes)[splits]
        sides = np.array([left[splits], self._array("right_children")[splits]]) + offsets
        rates = (values * divisors)[sides].sum(axis=0) / (steps * divisors)[splits]
        rates = rates[(left[sides] < 0).all(axis=0)]
        if not len(rates):
            return None
        low, rate, high = np.quantile(rates, [0.1, 0.5, 0.9])
        return float(rate) if high - low < 0.01 * rate else None

    @cached_property
    def _booster(self) -> Any:
        return self.fitted.get_booster() if hasattr(self.fitted, "get_booster") else self.fitted

    @cached_property
    def _config(self) -> dict[str, Any]:
        return json.loads(self._booster.save_config())["learner"]

    @property
    def _tree_settings(self) -> dict[str, str]:
        booster = self._config["gradient_booster"]
        return booster.get("gbtree", booster).get("tree_train_param", {})

    @cached_property
    def _document(self) -> bytes:
        is_cut = self.n_rounds is not None and self.n_rounds < self._booster.num_boosted_rounds()
        return bytes((self._booster[: self.n_rounds] if is_cut else self._booster).save_raw("ubj"))

    def _array(self, key: str) -> np.ndarray:
        return ubjson.joined(self._document, key)[0]

    def _link(self) -> Link:
        name = self._config["objective"]["name"]
        if self._config["gradient_booster"]["name"] == "gblinear":
            raise Unreadable("the booster is linear")
        if callable(getattr(self.fitted, "objective", None)):
            raise Unreadable("the objective is a custom one")
        if name not in _LINKS:
            raise Unreadable(f"XGBoost's objective {name!r} is not read")
        return _LINKS[name]

    def _base(self, link: Link) -> np.ndarray:
        settings = self._config["learner_model_param"]
        score = np.array(json.loads(settings["base_score"]), np.float32).astype(float)
        if link in ("exp", "sigmoid"):
            score = np.log(score if link == "exp" else score / (1 - score))
        return np.zeros(max(int(settings["num_class"]), int(settings["num_target"]))) + score

    def _n_trees_used(self, n_trees: int) -> int:
        """The wrapper predicts with the trees up to its best round, and a bare booster with all."""
        best = self._booster.attr("best_iteration")
        if best is None or self._booster is self.fitted or self.n_rounds is not None:
            return n_trees
        return int(ubjson.first(self._document, "iteration_indptr")[int(best) + 1])

    def _vector_leaves(self, right: np.ndarray, sizes: list[int], width: int) -> np.ndarray:
        weights, lengths = ubjson.joined(self._document, "leaf_weights")
        if not lengths:  # before release 3.2
            return self._array("base_weights").reshape(-1, width)
        positions = right + np.repeat(starts_of(lengths)[:-1] // width, sizes)
        return weights.reshape(-1, width).take(positions, axis=0, mode="clip")

    def _mark_sets(self, nodes: np.ndarray, starts: np.ndarray) -> np.ndarray:
        if not self._array("split_type").any():
            return bit_sets(0, *np.zeros((2, 0), int))
        positions, n_sets = ubjson.joined(self._document, "categories_nodes")
        positions += np.repeat(starts[:-1], n_sets)
        nodes["is_set"][positions] = True
        nodes["threshold"][positions] = np.arange(len(positions))
        owners = np.repeat(np.arange(len(positions)), self._array("categories_sizes"))
        return bit_sets(len(positions), owners, self._array("categories"))

    def _inputs(self) -> Inputs:
        mark = getattr(self.fitted, "missing", None)
        mark = None if mark is None or np.isnan(mark) else float(np.float32(mark))
        stored = enumerate(ubjson.first(self._document, "enc") or [])
        categories = {j: _labels(entry) for j, entry in stored if len(entry["values"])}
        n_columns = self._booster.num_features()
        return _Inputs(n_columns, is_float32=True, missing_mark=mark, categories=categories)


def _labels(encoding: dict[str, Any]) -> list[Any]:
    if "offsets" in encoding and np.asarray(encoding["values"]).astype(np.uint8).max() > 127:
        raise Unreadable("XGBoost does not keep category labels intact unless they are ASCII")
    return decoded_levels(encoding)
