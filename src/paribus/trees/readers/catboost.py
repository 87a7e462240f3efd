"""CatBoost, from the JSON that it exports."""

import json
import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from paribus.data.feature import Feature
from paribus.trees.ensemble import Ensemble, Link
from paribus.trees.inputs import Inputs, Unreadable
from paribus.trees.oblivious import ObliviousTrees
from paribus.trees.readers.catboost_statistics import Json, read_oblivious
from paribus.trees.readers.reader import (
    Reader,
    Size,
    Training,
    bit_sets,
    leaves,
    speed_of_threads,
    starts_of,
)

_LOSSES: dict[Link, str] = {
    "identity": "RMSE MAE Quantile MAPE Huber Expectile Lq LogCosh",
    "exp": "Poisson Tweedie",
    "sigmoid": "Logloss CrossEntropy MultiClassOneVsAll",
    "softmax": "MultiClass",
}
_LINKS = {name: link for link, names in _LOSSES.items() for name in names.split()}
_TABLES_MARK = b"static_provider_v1"  # the name of the part of a saved model that holds statistics
_SECONDS_PER_BYTE = 5e-8  # to read a model with target statistics, most of which is their tables
_MOST_BYTES = 50_000_000  # its JSON takes some twenty times as much memory


def reader_for(fitted: Any) -> type[Reader]:
    return CatBoost


@dataclass(frozen=True, eq=False)
class _Inputs(Inputs):
    """The model keeps only the hashes of its categories, and is asked for those of the levels."""

    model: Any = None
    hashes: Mapping[int, list[int]] = field(default_factory=dict)

    def given(self, features: Sequence[Feature], library: str) -> Self:
        if not self.hashes:
            return self
        if not features or not all(features[j].is_categorical for j in self.hashes):
            raise Unreadable("not all of CatBoost's cat_features are among categorical_features")
        hash_of = _hashes(self.model, {j: features[j].levels for j in self.hashes})
        labels = {}
        for j, known in self.hashes.items():
            levels = {hash_of[_spelled(level)]: level for level in features[j].levels}
            labels[j] = [*(levels.pop(code, object()) for code in known), *levels.values()]
        return replace(self, labels=labels)


@dataclass(frozen=True, eq=False)
class _HashedInputs(Inputs):
    """A category is prepared as its position among the levels, or as the integer that it is."""

    model: Any = None
    by_position: Mapping[int, np.ndarray] = field(default_factory=dict)
    known: dict[str, int] = field(default_factory=dict)  # the hashes that were asked for so far

    def given(self, features: Sequence[Feature], library: str) -> Self:
        if not all(
            features[j].is_categorical or features[j].is_integer for j in self.never_missing
        ):
            raise Unreadable("one of CatBoost's cat_features holds neither levels nor integers")
        labels = {j: features[j].levels for j in self.never_missing if features[j].is_categorical}
        spelled = {j: [*map(_spelled, levels)] for j, levels in labels.items()}
        self._learn(chain(*spelled.values()))
        hashes = {j: np.array([self.known[text] for text in spelled[j]], np.int32) for j in labels}
        return replace(self, labels=labels, by_position=hashes)

    def hashed(self, column: int, prepared: np.ndarray) -> np.ndarray:
        if column in self.by_position:
            return self.by_position[column][prepared.astype(int)]
        positions, numbers = pd.factorize(prepared)
        if (numbers % 1).any():
            raise Unreadable("CatBoost takes no fraction for a category")
        self._learn(texts := [str(int(number)) for number in numbers.tolist()])
        return np.array([self.known[text] for text in texts], np.int32)[positions]

    def _learn(self, texts: Iterable[str]) -> None:
        """A text has the same hash in every column."""
        if new := [text for text in texts if text not in self.known]:
            first, *others = self.never_missing
            self.known.update(_hashes(self.model, {first: new} | dict.fromkeys(others, new[:1])))


class _Layout(NamedTuple):
    sizes: list[int]
    splits: list[Json]
    split_at: np.ndarray  # (nodes,): a position in `splits`, or -1 at a leaf
    children: np.ndarray  # (nodes, 2)
    leaf_values: Sequence[Any]
    leaf_weights: Sequence[float]


class CatBoost(Reader):
    def size(self) -> Size:
        model, n_trees = self.fitted, self.fitted.tree_count_
        n_leaves, n_hashed = (
            int(model.get_tree_leaf_counts().max()),
            len(model.get_cat_feature_indices()),
        )
        if not n_hashed or not _is_symmetric(model) or _TABLES_MARK not in self._bytes:
            return Size(n_trees, n_leaves, 2e-10, 8e-4, 2.5e-6)
        per_leaf = _SECONDS_PER_BYTE * len(self._bytes) / (n_trees * n_leaves)
        return Size(n_trees, n_leaves, 3e-10 / speed_of_threads(None), 8e-4, per_leaf, n_hashed)

    def read_oblivious(self) -> ObliviousTrees:
        """As `read`, for symmetric trees with target statistics."""
        return self._guarded(self._oblivious)

    def _oblivious(self) -> ObliviousTrees:
        model = self.fitted
        _refuse_texts(model)
        if len(self._bytes) > _MOST_BYTES:
            raise Unreadable("CatBoost's tables of target statistics are too large to read")
        inputs = _HashedInputs(
            len(model.feature_names_),
            allows_infinite=True,
            never_missing=tuple(model.get_cat_feature_indices()),
            model=_first_trees(model, 1),
        )
        export = _exported(model)
        return read_oblivious(export, inputs, self._link(export))

    @cached_property
    def _bytes(self) -> bytes:
        return pickle.dumps(self.fitted)

    def ensemble(self) -> Ensemble:
        link, layout = self._link(self._export), self._layout
        splits, sets = self._splits(layout.splits)
        nodes = splits[layout.split_at]
        nodes["children"] = layout.children
        scale, bias = self._export["scale_and_bias"]
        is_leaf = layout.split_at < 0
        leaf_values = np.reshape(layout.leaf_values, (is_leaf.sum(), -1))
        values = np.zeros((len(nodes), leaf_values.shape[1]))
        values[is_leaf] = scale * leaf_values
        starts, first_sum = starts_of(layout.sizes), np.zeros(len(layout.sizes), np.int64)
        base = np.zeros(values.shape[1]) + bias
        return Ensemble(nodes, starts, values, first_sum, base, link, self._inputs(), sets=sets)

    def training(self) -> Training:
        """Leaves are weighed on all the rows, even where a sample of them chose the splits."""
        weights = np.zeros(len(self._layout.split_at))
        weights[self._layout.split_at < 0] = self._layout.leaf_weights
        return self._training(weights)

    def route(self, rows: Any) -> tuple[Ensemble, Training, np.ndarray] | None:
        """A symmetric tree's splits can come in any order, so those on target statistics go last.

        In the trees that are returned, these have column 1 and all others column 0.
        """
        model = _first_trees(self.fitted, self.n_rounds)
        settings = model.get_all_params()
        loss = settings.get("loss_function", "").partition(":")[0]
        if settings.get("grow_policy") != "SymmetricTree" or loss not in _LINKS:
            return None
        n_leaves = model.get_tree_leaf_counts().astype(int)
        are_moved = [[False] * int(np.log2(n)) for n in n_leaves]
        # `get_leaf_weights` fails for a model of several outputs.
        if model.get_cat_feature_indices() or loss.startswith("Multi"):
            trees = _exported(model)["oblivious_trees"]
            leaf_weights = np.concatenate([tree["leaf_weights"] for tree in trees])
            splits = [tree["splits"] or [] for tree in trees]
            are_moved = [[s["split_type"] == "OnlineCtr" for s in each] for each in splits]
        else:
            leaf_weights = model.get_leaf_weights()
        starts, firsts = starts_of(2 * n_leaves - 1), starts_of(n_leaves)
        nodes, places = leaves(starts[-1]), np.empty(firsts[-1], int)
        for start, first, n, is_moved in zip(starts, firsts, n_leaves, are_moved, strict=False):
            order, heap = np.argsort(is_moved, kind="stable"), np.arange(n - 1)
            inner = nodes[start : start + n - 1]
            inner["children"] = start + 2 * heap[:, None] + [1, 2]
            inner["column"] = np.sort(is_moved)[np.log2(heap + 1).astype(int)]
            bits = np.arange(n)[:, None] >> order & 1
            places[first : first + n] = start + n - 1 + bits @ 2 ** np.arange(len(order))[::-1]
        scale, bias = model.get_scale_and_bias()
        leaf_values = scale * model.get_leaf_values().reshape(len(places), -1)
        values, weights = np.zeros((len(nodes), leaf_values.shape[1])), np.zeros(len(nodes))
        values[places], weights[places] = leaf_values, leaf_weights
        first_sum, base = np.zeros(len(n_leaves), np.int64), np.zeros(values.shape[1]) + bias
        shapes = Ensemble(nodes, starts, values, first_sum, base, _LINKS[loss], Inputs(2))
        moved = (1,) if any(map(any, are_moved)) else ()
        reached = places[firsts[:-1, None] + model.calc_leaf_indexes(rows, thread_count=1).T]
        return shapes, replace(self._training(weights), moved_columns=moved), reached

    def _training(self, weights: np.ndarray) -> Training:
        settings = self.fitted.get_all_params()
        is_newton = settings.get("loss_function") in ("RMSE", "Logloss", "CrossEntropy")
        rate, l2 = settings["learning_rate"] if is_newton else None, settings.get("l2_leaf_reg", 0)
        return Training(
            weights, 1, "weights", rate, l2, class_weights=settings.get("class_weights")
        )

    @cached_property
    def _export(self) -> Json:
        model = self.fitted
        _refuse_texts(model)
        # One tree's splits mostly tell, and exporting the statistics of all would be slow.
        if model.get_cat_feature_indices():
            _refuse_statistics(_exported(_first_trees(model, 1)))
        export = _exported(_first_trees(model, self.n_rounds))
        _refuse_statistics(export)
        return export

    @cached_property
    def _layout(self) -> _Layout:
        if "oblivious_trees" in self._export:
            return _symmetric(self._export["oblivious_trees"])
        return _nested(self._export["trees"])

    def _link(self, export: Json) -> Link:
        loss = export["model_info"].get("params", {}).get("loss_function", {}).get("type")
        if loss not in _LINKS:
            raise Unreadable(f"CatBoost's loss {loss!r} is not read")
        is_bare = type(self.fitted).__name__ == "CatBoost"
        return "identity" if is_bare and _LINKS[loss] == "exp" else _LINKS[loss]

    def _features(self, kind: str) -> dict[int, Json]:
        found = self._export["features_info"].get(f"{kind}_features", [])
        return {feature["feature_index"]: feature for feature in found}

    def _splits(self, found: list[Json]) -> tuple[np.ndarray, np.ndarray]:
        """A node for each split and a leaf after the last, and the sets of one-hot splits."""
        floats, categoricals = self._features("float"), self._features("categorical")
        records = []
        categories: list[int] = []
        for split in found:
            if split["split_type"] == "FloatFeature":
                feature = floats[split["float_feature_index"]]
                missing_right = feature["nan_value_treatment"] == "AsTrue"
                test = np.float32(split["border"]), missing_right, False
            else:
                feature = categoricals[split["cat_feature_index"]]
                test = np.float32(len(categories)), False, True
                categories.append(feature["values"].index(split["value"]))
            records.append((test[0], (0, 0), feature["flat_feature_index"], *test[1:]))
        splits = leaves(len(records) + 1)
        splits[:-1] = records
        sets = bit_sets(len(categories), np.arange(len(categories)), np.array(categories, int))
        return splits, sets

    def _inputs(self) -> Inputs:
        categoricals = self._features("categorical").values()
        hashes = {each["flat_feature_index"]: each.get("values", []) for each in categoricals}
        return _Inputs(
            len(self.fitted.feature_names_),
            is_float32=True,
            allows_infinite=True,
            never_missing=tuple(hashes),
            model=_first_trees(self.fitted, 1) if hashes else None,
            hashes=hashes,
        )


def _is_symmetric(model: Any) -> bool:
    return model.get_all_params().get("grow_policy", "SymmetricTree") == "SymmetricTree"


def _first_trees(model: Any, n_trees: int | None) -> Any:
    """Or all of them, if they are not symmetric: such a model cannot shrink."""
    if n_trees is None or n_trees >= model.tree_count_ or not _is_symmetric(model):
        return model
    model = model.copy()
    model.shrink(n_trees)
    return model


def _exported(model: Any, pool: Any = None) -> Json:
    try:
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            model.save_model(str(path), format="json", pool=pool)
            return json.loads(path.read_bytes())
    except OSError as error:
        raise Unreadable("CatBoost exports only to a file, and none could be written") from error


def _refuse_texts(model: Any) -> None:
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise Unreadable("CatBoost's text and embedding features are not read")


def _refuse_statistics(export: Json) -> None:
    if export["features_info"].get("ctrs"):
        raise Unreadable("CatBoost's target statistics give no plain splits on the features")


def _spelled(level: Any) -> str:
    """The text that CatBoost hashes."""
    return str(int(level) if isinstance(level, bool | np.bool_) else level)


def _hashes(model: Any, levels: Mapping[int, Sequence[Any]]) -> dict[str, int]:
    from catboost import Pool

    cells = np.zeros((max(map(len, levels.values())), len(model.feature_names_)), object)
    for j, column in levels.items():
        cells[:, j] = np.resize(np.array([*map(_spelled, column)], object), len(cells))
    export = _exported(model, Pool(cells, cat_features=list(levels)))
    found = export["features_info"]["cat_features_hash"]
    # Here they are unsigned, and in the splits signed.
    return {each["value"]: (each["hash"] + 2**31) % 2**32 - 2**31 for each in found}


def _symmetric(trees: list[Json]) -> _Layout:
    """Each tree is a heap, with one split for a whole level. The last split is the root's."""
    splits = [tree["splits"] or [] for tree in trees]
    depths = np.array([len(each) for each in splits])
    sizes = 2 ** (depths + 1) - 1
    tree, starts = np.repeat(np.arange(len(trees)), sizes), starts_of(sizes)
    place = np.arange(starts[-1]) - starts[tree]
    level = np.log2(place + 1).astype(int)
    return _Layout(
        sizes.tolist(),
        [split for each in splits for split in each],
        np.where(level < depths[tree], np.cumsum(depths)[tree] - 1 - level, -1),
        (starts[tree] + 2 * place)[:, None] + [1, 2],
        np.concatenate([tree["leaf_values"] for tree in trees]).tolist(),
        np.concatenate([tree["leaf_weights"] for tree in trees]).tolist(),
    )


def _nested(trees: list[Json]) -> _Layout:
    nodes: list[Json] = []
    sizes, left = [], []
    for tree in trees:
        queue = [tree]
        for node in queue:
            left.append(len(nodes) + len(queue))
            queue += [node["left"], node["right"]] if "split" in node else []
        sizes.append(len(queue))
        nodes += queue
    is_split = np.array(["split" in node for node in nodes])
    return _Layout(
        sizes,
        [node["split"] for node in nodes if "split" in node],
        np.where(is_split, np.cumsum(is_split) - 1, -1),
        np.add.outer(left, [0, 1]),
        [node["value"] for node in nodes if "split" not in node],
        [node["weight"] for node in nodes if "split" not in node],
    )
