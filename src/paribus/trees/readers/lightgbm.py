"""LightGBM, from the text that it saves."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from paribus.data.feature import Feature
from paribus.trees.ensemble import Ensemble, Link, no_sets
from paribus.trees.inputs import NEARLY_ZERO, Inputs, Unreadable
from paribus.trees.readers.reader import Reader, Size, Training, leaves, speed_of_threads, starts_of

_OBJECTIVES: dict[Link, str] = {
    "identity": "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg",
    "exp": "poisson gamma tweedie",
    "sigmoid": "binary cross_entropy multiclassova",
    "softmax": "multiclass",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_NEWTON = ("regression", "binary", "multiclass")
_DAMPERS = ("lambda_l1", "max_delta_step", "path_smooth", "monotone_constraints")

# The bits of a split's `decision_type`.
_IS_SET, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


def reader_for(fitted: Any) -> type[Reader]:
    return LightGBM


@dataclass(frozen=True, eq=False)
class _Inputs(Inputs):
    pandas_categories: Sequence[Sequence[Any]] | None = None  # of each `category` column in turn
    is_wrapped: bool = False  # the wrapper turns an array of objects into doubles

    def given(self, features: Sequence[Feature], library: str) -> Self:
        if library == "numpy" and features:
            doubles = (np.float64, object) if self.is_wrapped else (np.float64,)
            return replace(self, is_float32=features[0].dtype not in doubles)
        columns = [j for j, feature in enumerate(features) if str(feature.dtype) == "category"]
        known = self.pandas_categories or [features[j].levels for j in columns]
        return replace(self, labels=dict(zip(columns, known, strict=False)))


class LightGBM(Reader):
    def size(self) -> Size:
        n_leaves = int(self._booster.params.get("num_leaves") or 31)
        step = 3e-9 / speed_of_threads(getattr(self.fitted, "n_jobs", None))
        return Size(self._booster.num_trees(), n_leaves, step, 8e-4, 2e-6)

    def ensemble(self) -> Ensemble:
        link, factor = self._link()
        nodes, is_split = leaves(len(self._is_split)), self._is_split
        nodes[is_split] = self._splits()
        values = np.zeros((len(nodes), 1))
        values[~is_split, 0] = factor * self._numbers("leaf_value", float)
        n_sums, n_trees = int(self._lines("num_tree_per_iteration")[0]), len(self._starts) - 1
        first_sum, base = np.arange(n_trees) % n_sums, np.zeros(n_sums)
        divisor = n_trees // n_sums if "\naverage_output\n" in self._text else 1
        return Ensemble(
            nodes,
            self._starts,
            values,
            first_sum,
            base,
            link,
            self._inputs(),
            divisor,
            self._sets(),
        )

    def training(self) -> Training:
        counts = np.zeros(len(self._is_split))
        counts[~self._is_split] = self._numbers("leaf_count")
        setting = dict(re.findall(r"\n\[(\w+): (.*)\]", self._text.partition("\nend of trees")[2]))
        if "learning_rate" not in setting:
            return Training(counts)
        rate, n_classes = float(setting["learning_rate"]), int(setting["num_class"])
        if "goss" in (setting["boosting"], setting.get("data_sample_strategy")):
            # After the first rounds it draws rows by their gradients.
            counts[self._starts[: max(1, int(1 / rate)) * n_classes + 1][-1] :] = 0
            return Training(counts)
        share = float(setting["bagging_fraction"]) if int(setting["bagging_freq"]) > 0 else 1
        is_damped = any(setting.get(name, "").strip("0,") for name in _DAMPERS)
        if is_damped or setting["objective"] not in _NEWTON or setting["boosting"] != "gbdt":
            return Training(counts, share)
        rate *= 1 - 1 / n_classes if n_classes > 1 else 1
        first = slice(self._n_splits[0] + 1)
        hessians = np.fromstring(self._lines("leaf_weight")[0] or "1", sep=" ")
        means = hessians / self._numbers("leaf_count")[first].clip(1)
        is_weighted = not np.allclose(means, means[0], rtol=1e-4, atol=0)
        return Training(counts, share, "rows", rate, float(setting["lambda_l2"]), True, is_weighted)

    @cached_property
    def _booster(self) -> Any:
        return getattr(self.fitted, "booster_", self.fitted)

    @cached_property
    def _text(self) -> str:
        return self._booster.model_to_string(num_iteration=self.n_rounds)

    @cached_property
    def _entries(self) -> dict[str, list[str]]:
        entries: dict[str, list[str]] = {}
        for line in self._text.partition("\nend of trees")[0].split("\n"):
            key, _, value = line.partition("=")
            entries.setdefault(key, []).append(value)
        return entries

    def _lines(self, key: str) -> list[str]:
        return self._entries.get(key, [])

    def _numbers(self, key: str, dtype: type = np.int64) -> np.ndarray:
        return np.fromstring(" ".join(filter(None, self._lines(key))), dtype, sep=" ")

    @cached_property
    def _n_splits(self) -> np.ndarray:
        return self._numbers("num_leaves") - 1

    @cached_property
    def _starts(self) -> np.ndarray:
        return starts_of(2 * self._n_splits + 1)

    @cached_property
    def _is_split(self) -> np.ndarray:
        """Each tree is laid out as its splits, then its leaves."""
        runs = np.column_stack([self._n_splits, self._n_splits + 1]).ravel()
        return np.repeat(np.arange(len(runs)) % 2 == 0, runs)

    @cached_property
    def _kinds(self) -> np.ndarray:
        return self._numbers("decision_type")

    @cached_property
    def _columns(self) -> np.ndarray:
        return self._numbers("split_feature")

    def _link(self) -> tuple[Link, float]:
        name, *options = (self._lines("objective") or ["custom"])[0].split()
        if name not in _LINKS or "sqrt" in options:
            raise Unreadable(f"LightGBM's objective {' '.join([name, *options])!r} is not read")
        if "1" in self._lines("is_linear"):
            raise Unreadable("the leaves are linear models")
        if self._booster.params.get("pred_early_stop"):
            raise Unreadable("the model stops predicting early")
        factors = [option.partition(":")[2] for option in options if option.startswith("sigmoid:")]
        return _LINKS[name], float(factors[0]) if factors else 1.0

    def _splits(self) -> np.ndarray:
        tree = np.repeat(np.arange(len(self._n_splits)), self._n_splits)
        kinds, thresholds = self._kinds, self._numbers("threshold", float)
        is_set = kinds & _IS_SET != 0
        children = np.column_stack([self._numbers("left_child"), self._numbers("right_child")])
        children = np.where(children < 0, ~children + self._n_splits[tree, None], children)
        children[is_set] = children[is_set, ::-1]  # its sets hold the categories that go left
        # Anything nearly zero is read as zero, so no threshold may cut through that band.
        edge = np.where(thresholds < 0, np.nextafter(-NEARLY_ZERO, -1), NEARLY_ZERO)
        cuts = np.where(np.abs(thresholds) <= NEARLY_ZERO, edge, thresholds)
        has_default = kinds & (_ZERO_IS_MISSING | _NAN_IS_MISSING) != 0
        first_set = starts_of(self._numbers("num_cat"))[tree]

        splits = leaves(len(kinds))
        splits["children"] = children + self._starts[tree, None]
        splits["column"] = self._columns
        splits["threshold"] = np.where(is_set, first_set + thresholds, cuts)
        splits["missing_right"] = ~is_set & np.where(
            has_default, kinds & _DEFAULT_LEFT == 0, cuts < 0
        )
        splits["is_set"] = is_set
        return splits

    def _sets(self) -> np.ndarray:
        steps = np.diff(self._numbers("cat_boundaries"))
        n_words = steps[steps > 0]  # the boundaries start again from 0 in each tree
        if not len(n_words):
            return no_sets()
        sets = np.zeros((len(n_words), n_words.max()), np.uint32)
        sets[np.arange(n_words.max()) < n_words[:, None]] = self._numbers("cat_threshold")
        return sets

    def _inputs(self) -> Inputs:
        kinds, columns = self._kinds, self._columns
        is_set, skips_zero = kinds & _IS_SET != 0, kinds & _ZERO_IS_MISSING != 0
        missing_near_zero = np.unique(columns[skips_zero & ~is_set])
        if np.isin(columns[~skips_zero], missing_near_zero).any():
            raise Unreadable("zero is missing to only some of the trees")
        return _Inputs(
            self._booster.num_feature(),
            allows_infinite=True,
            missing_near_zero=tuple(missing_near_zero.tolist()),
            truncated=tuple(np.unique(columns[is_set]).tolist()),
            pandas_categories=self._booster.pandas_categorical,
            is_wrapped=self._booster is not self.fitted,
        )
