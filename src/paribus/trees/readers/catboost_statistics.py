"""CatBoost with target statistics and counters for its categories, from its JSON export."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from paribus.trees.ensemble import Link, exact_leaves
from paribus.trees.inputs import Inputs, Unreadable
from paribus.trees.oblivious import EMPTY, HASH_FACTOR, NO_TEST, TEST, WHOLE, Arrays, ObliviousTrees
from paribus.trees.readers.reader import starts_of

Json = dict[str, Any]
Test = tuple[int, int, int]  # word, mask, above
Table = tuple[list[Test], np.ndarray, np.ndarray]  # elements, keys, bits

_WORD_BITS = 31
_SLOTS_PER_KEY = 4  # or more, so that a search mostly ends at its first slot


def read_oblivious(export: Json, inputs: Inputs, link: Link) -> ObliviousTrees:
    n_columns = inputs.n_columns
    trees, words = export["oblivious_trees"], _Words(export, n_columns)
    tests = words.tests  # by `split_index`
    splits = np.array(
        [
            (*tests[split["split_index"]], tree, level)
            for tree, found in enumerate(trees)
            for level, split in enumerate(found["splits"] or ())
        ],
        TEST,
    )
    splits = splits[np.argsort(splits["word"], kind="stable")]
    n_words = n_columns + len(words.tables)
    elements, keys, bits = zip(*words.tables, strict=True)
    scale, bias = export["scale_and_bias"]
    first_leaf = starts_of([2 ** len(tree["splits"] or ()) for tree in trees])
    values = np.concatenate([tree["leaf_values"] for tree in trees]).reshape(first_leaf[-1], -1)
    values = values * float(scale)
    exact_leaves(values, first_leaf)
    arrays = Arrays(
        splits=splits,
        first_split=np.searchsorted(splits["word"], np.arange(n_words + 1)),
        elements=np.array([(*test, t, 0) for t, own in enumerate(elements) for test in own], TEST),
        first_element=starts_of([*map(len, elements)]),
        keys=np.concatenate(keys),
        bits=np.concatenate(bits),
        first_slot=starts_of([*map(len, keys)]),
        values=np.ascontiguousarray(values.T),
        first_leaf=first_leaf,
        is_binned=np.isin(np.arange(n_words), list(words.borders)),
    )
    floats = export["features_info"].get("float_features", [])
    above = (f["flat_feature_index"] for f in floats if f["nan_value_treatment"] == "AsTrue")
    base = np.zeros(values.shape[1]) + bias
    return ObliviousTrees(arrays, base, link, inputs, words.borders, frozenset(above))


class _Words:
    """`tests` is in CatBoost's order: floats' borders, one-hot levels, statistics' borders."""

    def __init__(self, export: Json, n_columns: int) -> None:
        info, self._n_columns = export["features_info"], n_columns
        self.borders: dict[int, np.ndarray] = {}
        self.tables: list[Table] = []
        self.tests: list[Test] = []
        self._floats = {
            f["feature_index"]: f["flat_feature_index"] for f in info.get("float_features", [])
        }
        self._categories = {
            f["feature_index"]: f["flat_feature_index"] for f in info["categorical_features"]
        }
        self._one_hot: dict[tuple[int, int], Test] = {}
        for feature in info.get("float_features", []):
            column, borders = feature["flat_feature_index"], feature["borders"] or []
            self.borders[column] = np.array(borders, np.float32)
            self.tests += [(column, WHOLE, k) for k in range(len(borders))]
        for feature in info["categorical_features"]:
            self._add_levels(feature["feature_index"], feature.get("values", []))
        sharing, statistics = defaultdict(list), info["ctrs"]
        for position, statistic in enumerate(statistics):
            sharing[statistic["identifier"]].append(position)
        found: dict[int, list[Test]] = {}
        for name, positions in sharing.items():
            tests = self._add_statistics(
                export["ctr_data"][name], [statistics[k] for k in positions]
            )
            found |= {k: [next(tests) for _ in statistics[k]["borders"]] for k in positions}
        self.tests += [test for position in sorted(found) for test in found[position]]

    def _add_levels(self, category: int, hashes: list[int]) -> None:
        keys = np.array([value * HASH_FACTOR**2 % 2**64 for value in hashes], np.uint64)
        element = self._categories[category], WHOLE, NO_TEST
        tests = self._add_tables([element], keys, np.eye(len(keys), len(keys) + 1, dtype=bool))
        self._one_hot |= {
            (category, value): test for value, test in zip(hashes, tests, strict=True)
        }
        self.tests += tests

    def _add_statistics(self, table: Json, statistics: list[Json]) -> Iterator[Test]:
        """Those of one kind and one combination, which differ in their prior or their class."""
        cells, stride = table["hash_map"], table["hash_stride"]
        keys = np.array([*map(int, cells[::stride])], np.uint64)
        counts = np.array([[*cells[k::stride], 0] for k in range(1, stride)], np.float64)
        outcomes = [
            _values(one, counts, table["counter_denominator"])
            > np.array(one["borders"], np.float32)[:, None]
            for one in statistics
        ]
        elements = [*map(self._element, statistics[0]["elements"])]
        return iter(self._add_tables(elements, keys, np.concatenate(outcomes)))

    def _element(self, element: Json) -> Test:
        if element["combination_element"] == "cat_feature_value":
            return self._categories[element["cat_feature_index"]], WHOLE, NO_TEST
        if element["combination_element"] == "cat_feature_exact_value":
            return self._one_hot[element["cat_feature_index"], element["value"]]
        column = self._floats[element["float_feature_index"]]
        return column, WHOLE, int(self.borders[column].searchsorted(np.float32(element["border"])))

    def _add_tables(
        self, elements: list[Test], found: np.ndarray, outcomes: np.ndarray
    ) -> list[Test]:
        """`outcomes` is `(tests, keys + 1)`, and ends with those for an unseen combination."""
        from paribus.trees.kernels.oblivious import fill_table

        tests, n_slots = [], 1 << (_SLOTS_PER_KEY * len(found)).bit_length()
        for start in range(0, len(outcomes), _WORD_BITS):
            some = outcomes[start : start + _WORD_BITS]
            masks = 1 << np.arange(len(some), dtype=np.int32)
            words = masks @ some
            keys, bits = np.full(n_slots, EMPTY), np.full(n_slots, words[-1])
            fill_table(keys, bits, found, words)
            tests += [(self._n_columns + len(self.tables), mask, 0) for mask in masks.tolist()]
            self.tables.append((elements, keys, bits))
        return tests


def _values(statistic: Json, counts: np.ndarray, denominator: int) -> np.ndarray:
    """For each column of `counts`, in single precision and in the order of CatBoost's own steps."""
    kind, target = statistic["ctr_type"], statistic["target_border_idx"]
    if kind == "Borders":
        events, total = counts[target + 1 :].sum(axis=0), counts.sum(axis=0)
    elif kind == "Buckets":
        events, total = counts[target], counts.sum(axis=0)
    elif kind == "Counter":
        events, total = counts[0], np.float64(denominator)
    else:
        raise Unreadable(f"CatBoost's statistic {kind!r} is not read")
    # NumPy keeps to single precision when the other number is Python's.
    events, total = events.astype(np.float32), total.astype(np.float32)
    share = (events + statistic["prior_numerator"]) / (total + statistic["prior_denomerator"])
    return (share + statistic["shift"]) * statistic["scale"]
