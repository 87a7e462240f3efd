"""On random models of each library, the tree engine answers as the model itself does."""

import numpy as np
import pandas as pd
import pytest
from tree_models import MODELS, awkward_values, engines, fitted

import paribus
from paribus.engines.interface import NO_CHANGE, Change

each_model = pytest.mark.parametrize("name", MODELS)


def assert_same(name, found, expected):
    tolerance = 2e-5 if "xgboost" in name else 1e-9
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def random_changes(tree, rows, rng):
    """Shared and per-row points, few and many, for one feature and for several."""
    pools = [awkward_values(tree, j) for j in range(rows.shape[1])]
    shapes = [(1, 1), (1, 1), (1, 3), (1, 64), (1, 70), (len(rows), 5), (len(rows), 1)]
    changes = []
    for shape in shapes:
        for width in (1, 1, 3):
            features = tuple(rng.permutation(len(pools))[:width].tolist())
            values = np.stack([rng.choice(pools[j], shape) for j in features], axis=-1)
            changes.append(Change(features, values))
    return changes, np.column_stack([rng.choice(pool, len(rows)) for pool in pools])


@each_model
def test_changed_rows_are_predicted_as_by_the_model(name, monkeypatch):
    tree, generic = engines(name)
    changes, mixed = random_changes(tree, tree.data.values[:20], np.random.default_rng(0))
    for rows in (tree.data.values[:20], mixed):
        expected = generic.predict(rows), generic.vary_joined(rows, changes)
        with monkeypatch.context() as patch:
            patch.delattr("paribus.models.model.Model.predict")  # so no block can fall back
            assert_same(name, tree.predict(rows), expected[0])
            assert_same(name, tree.vary_joined(rows, changes), expected[1])


@each_model
def test_curves_of_many_rows_are_predicted_as_by_the_model(name, monkeypatch):
    monkeypatch.setattr("paribus.trees.sums._JUMP_ROWS", (64, 128))  # several tiles
    monkeypatch.setattr("paribus.trees.sums._suits_jumps", lambda *_: True)
    tree, generic = engines(name)
    rows, rng = tree.data.values[:150], np.random.default_rng(3)
    changes, mixed = random_changes(tree, rows, rng)
    changes = [NO_CHANGE, *(change for change in changes[6:] if len(change.values) == 1)]
    expected = generic.vary_joined(mixed, changes)
    monkeypatch.delattr("paribus.models.model.Model.predict")
    assert_same(name, tree.vary_joined(mixed, changes), expected)


def test_a_grid_with_no_points_leaves_the_next_ones_curves_alone():
    tree, generic = engines(next(name for name in MODELS if "lightgbm" in name))
    rows, grid = tree.data.values[:150], Change.of(0, np.linspace(-2, 2, 40))
    expected = generic.vary_joined(rows, [grid])
    for changes in ([grid], [Change.of(0, np.empty(0)), grid]):
        assert_same("", tree.vary_joined(rows, changes), expected)


@each_model
@pytest.mark.parametrize("is_weighted", [False, True])
def test_averages_are_the_models(name, is_weighted):
    tree, generic = engines(name)
    rng, rows = np.random.default_rng(1), tree.data.values[:70]
    changes = [c for c in random_changes(tree, rows, rng)[0] if len(c.values) == 1][3:]
    weights = rng.integers(0, 4, len(rows)).astype(float) if is_weighted else np.ones(len(rows))
    found, expected = (np.vstack(e.average(rows, weights, changes)) for e in (tree, generic))
    assert_same(name, found, expected)


@each_model
def test_a_few_points_for_many_rows_are_predicted_as_by_the_model(name, monkeypatch):
    monkeypatch.setattr("paribus.trees.sums._STREAM_ROWS", (128, 128))  # several tiles
    tree, generic = engines(name)
    rows, rng = tree.data.values[:300], np.random.default_rng(2)
    changes, mixed = random_changes(tree, rows, rng)
    shared, own = changes[:9] + changes[6:9] * 4, changes[:3] + changes[15:]
    for some, few in ((rows, shared), (mixed, shared), (rows, own), (mixed, own)):
        assert_same(name, tree.predict(some), generic.predict(some))
        assert_same(name, tree.vary_joined(some, few), generic.vary_joined(some, few))


@each_model
def test_walks_from_row_to_row_are_predicted_as_by_the_model(name, monkeypatch):
    monkeypatch.setattr("paribus.trees.sums.STREAM_LANES", 3)  # several packets
    tree, generic = engines(name)
    starts, rng = tree.data.values[:40], np.random.default_rng(3)
    ends = random_changes(tree, starts, rng)[1]
    ranks = rng.random(starts.shape).argsort(axis=1)
    steps = [np.where(ranks < k, ends, starts) for k in range(starts.shape[1] + 1)]
    expected = np.stack([generic.predict(rows) for rows in steps], axis=1)
    for engine in (tree, generic):
        assert_same(name, engine.walk(starts, ends, ranks), expected)


def test_more_points_than_one_walk_holds_are_taken_in_parts(monkeypatch):
    monkeypatch.setattr("paribus.trees.sums._MOST_PACKETS", 3)
    tree, generic = engines("forest")
    rows, changes = tree.data.values[:3], [Change.of(j, np.linspace(-2, 2, 500)) for j in (0, 4)]
    assert_same("forest", tree.vary_joined(rows, changes), generic.vary_joined(rows, changes))


@each_model
def test_predictions_jump_only_at_the_steps(name):
    tree, generic = engines(name)
    rows = tree.data.values[:10]
    for j, feature in enumerate(tree.schema):
        if feature.is_categorical or not len(steps := tree.steps(j)):
            continue
        kind = feature.precision
        lasts = steps - 1 if feature.is_integer else np.nextafter(steps.astype(kind), kind(-np.inf))
        firsts = np.append(min(np.nanmin(tree.data.values[:, j]), steps[0] - 1), steps)
        lasts = np.append(lasts, steps[-1] + 50)
        at_first, at_last = generic.vary(rows, [Change.of(j, firsts), Change.of(j, lasts)])
        np.testing.assert_allclose(at_first, at_last, rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "scale", "target_class"),
    [
        ("lightgbm binary", "logit", 0),
        ("lightgbm binary", "logit", 1),
        ("lightgbm binary", "log", 1),
        ("lightgbm poisson", "log", None),
        ("lightgbm one against all", "logit", 2),
        ("histogram classes", "logit", None),
        ("forest binary", "response", 0),
        ("forest classes", "response", 1),
        ("pipeline forest", "response", None),
    ],
)
def test_every_method_agrees_on_every_scale(name, scale, target_class):
    model, x, y = fitted(name)
    tables = []
    for engine in ("tree", "generic"):
        ex = paribus.Explainer(model, x[:80], y[:80], engine=engine, target_class=target_class)
        results = [
            ex.what_if(x[:2], scale=scale, grid_resolution=9),
            ex.what_if_2d(x[:1], ["a", "b"], scale=scale, grid_resolution=9),
            ex.partial_dependence(scale=scale, grid_resolution=9),
            ex.accumulated_dependence(["a", "b"], scale=scale),
            ex.local_stability(x[:2], scale=scale, grid_resolution=9, metric="gower"),
            ex.interactions(["a", "b", "count"], scale=scale, max_rows=20),
            ex.break_down(x[:2], scale=scale, order=list(x.columns)),
            ex.shapley(x[:2], background=x[:10], scale=scale),
            ex.permutation_importance(n_repeats=2),
        ]
        assert {result.engine.name for result in results} == {engine}
        tables.append([result.table for result in results])
    for found, expected in zip(*tables, strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    "name", ["histogram categories", "lightgbm categories", "catboost one-hot", "pipeline forest"]
)
def test_an_unseen_category_is_predicted_as_by_the_model(name):
    model, x, _ = fitted(name)
    rows = x[:30].astype({"colour": object}).assign(colour="never seen")
    found, expected = (paribus.Explainer(model, x, engine=e) for e in ("tree", "generic"))
    assert_same(name, found.predict(rows), expected.predict(rows))


def test_rows_that_reach_the_same_leaves_tie_exactly():
    tree, _ = engines("lightgbm binary")
    rows = tree.data.values[:50]
    changed = rows.copy()
    changed[:, 0] = rows[::-1, 0]
    found = tree.vary_joined(rows, [Change.of(0, changed[:, :1])])[:, 0]
    np.testing.assert_array_equal(found, tree.predict(changed))
