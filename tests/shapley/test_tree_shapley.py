from math import comb

import numpy as np
import pytest
from shapley.brute_force import brute_force
from sklearn.ensemble import RandomForestRegressor

from paribus._runtime.blocks import Runner
from paribus.trees import shapley
from paribus.trees.ensemble import LEAF, NODE, Ensemble
from paribus.trees.inputs import Inputs
from paribus.trees.readers import find_reader
from paribus.trees.shapley import tree_shapley


def random_ensemble(rng, n_columns, depth, width, n_trees=4):
    """Uneven trees on values 0 to 5, with sets, missing values and columns tested many times."""
    records, starts = [], [0]

    def grow(level):
        at = len(records)
        records.append((0, (0, 0), LEAF, False, False))
        if level < depth and rng.random() < 0.8:
            children = grow(level + 1), grow(level + 1)
            flags = rng.random(2) < (0.5, 0.3)
            records[at] = (rng.integers(5), children, rng.integers(n_columns), *flags)
        return at

    for _ in range(n_trees):
        grow(0)
        starts.append(len(records))
    nodes = np.array(records, NODE)
    values = rng.normal(size=(len(nodes), width)) * (nodes["column"] == LEAF)[:, None]
    sets = rng.integers(64, size=(5, 1), dtype=np.uint32)
    first_sum, base = rng.integers(2, size=n_trees), np.zeros(width + 1)
    inputs = Inputs(n_columns)
    return Ensemble(nodes, np.array(starts), values, first_sum, base, "identity", inputs, 1, sets)


def sums(ensemble, rows):
    total = np.zeros((len(rows), ensemble.n_sums))
    for root, first in zip(ensemble.starts[:-1], ensemble.first_sum, strict=True):
        at = np.full(len(rows), root)
        while (is_split := (node := ensemble.nodes[at])["column"] != LEAF).any():
            value = rows[np.arange(len(rows)), node["column"]]
            bits = ensemble.sets[node["threshold"].astype(int), 0]
            is_member = (bits >> np.nan_to_num(value).astype(int)) & 1
            right = np.where(node["is_set"], is_member, value > node["threshold"])
            right = np.where(np.isnan(value), node["missing_right"], right)
            at = np.where(is_split, node["children"][np.arange(len(rows)), right], at)
        total[:, first : first + ensemble.values.shape[1]] += ensemble.values[at]
    return total


@pytest.fixture(params=[1e-9, 1e9], ids=["by pairs", "by patterns"])
def each_kernel(request, monkeypatch):
    monkeypatch.setattr(shapley, "_PAIR_NANOSECONDS", request.param)
    monkeypatch.setattr(shapley, "_LEAST_PAIRED_LEAVES", 0)


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("seed", range(30))
def test_random_ensembles_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    owners = np.array([0, 1, 2, 3, 1, 4, 1])
    ensemble = random_ensemble(rng, len(owners), rng.integers(1, 10), rng.integers(1, 4))
    n_rows, n_background = [(1, 150), (70, 1), (8, 70)][seed % 3]
    rows, background = (rng.choice([*range(6), np.nan], (n, 7)) for n in (n_rows, n_background))
    weights = rng.exponential(size=n_background)
    groups = [np.flatnonzero(owners == j) for j in range(6)]  # the last feature owns no column
    expected = brute_force(lambda x: sums(ensemble, x), rows, background, weights, groups)
    found = tree_shapley(ensemble, owners, 6, rows, background, weights, Runner())
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("n", [40, 62, 63, 64, 150])
def test_a_path_through_about_as_many_features_as_a_word_has_bits_or_more(n):
    """One leaf needs all the features to be 1, which has a closed form for each pair of rows."""
    nodes = np.zeros(2 * n + 1, NODE)
    nodes["column"] = LEAF
    nodes[: 2 * n : 2] = [(0.5, (2 * j + 1, 2 * j + 2), j, False, False) for j in range(n)]
    values = np.zeros((len(nodes), 1))
    values[-1] = 1
    starts, first_sum = np.array([0, len(nodes)]), np.zeros(1, int)
    ensemble = Ensemble(nodes, starts, values, first_sum, np.zeros(1), "identity", Inputs(n))
    rng = np.random.default_rng(0)
    rows, background = (rng.random((size, n)) > 0.02 for size in (20, 90))
    expected = np.zeros(rows.shape)
    for i, row in enumerate(rows):
        for other in background[(row | background).all(axis=1)]:
            f, g = int((~row).sum()), int((~other).sum())
            expected[i] += (~other / max(g, 1) - ~row / max(f, 1)) / comb(f + g, f) / 90
    for some in (slice(None), slice(1)):
        arguments = rows[some].astype(float), background.astype(float), np.ones(90), Runner()
        found = tree_shapley(ensemble, np.arange(n), n, *arguments)
        np.testing.assert_allclose(found[..., 0], expected[some], atol=1e-13)


@pytest.mark.usefixtures("each_kernel")
def test_a_deep_forest_gives_one_answer_in_any_blocks_and_on_any_workers(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 40)).astype(np.float32).astype(float)
    forest = RandomForestRegressor(3, max_features=2, random_state=0).fit(x, rng.normal(size=1500))
    ensemble = find_reader(forest).read()

    def explain(n_jobs):
        arguments = x[:100], x[100:300], np.ones(200), Runner(n_jobs)
        return tree_shapley(ensemble, np.arange(40), 40, *arguments)[..., 0] / ensemble.divisor

    whole = explain(1)
    gaps = forest.predict(x[:100]) - forest.predict(x[100:300]).mean()
    np.testing.assert_allclose(whole.sum(axis=1), gaps, atol=1e-10)
    monkeypatch.setattr(shapley, "_BLOCK_NANOSECONDS", 1.0)
    np.testing.assert_allclose(explain(1), whole, atol=1e-12)
    assert (explain(2) == explain(1)).all()
