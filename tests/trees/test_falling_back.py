"""What the readers do not understand goes to the model, with the reason, and is never misread."""

import os
import pickle
import shutil
import subprocess
import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tree_models as models
import xgboost as xgb
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from tree_models import MIXED, NUMBERS, engine_of, fitted, table

import paribus
from paribus.engines.interface import Change, Job
from paribus.trees.readers.scikit_learn import Forest

LARGE = Job(100_000, 3000, 30)


class Capped(RandomForestRegressor):
    def predict(self, rows):
        return np.minimum(super().predict(rows), 1e6)


def squared_error(outcomes, predictions):
    return predictions - outcomes, np.ones(len(outcomes))


@pytest.mark.parametrize(
    ("model", "features", "reason"),
    [
        (Capped(3), NUMBERS, "its own predict"),
        (
            GradientBoostingRegressor(init=LinearRegression(), n_estimators=3),
            NUMBERS,
            "starts from",
        ),
        (models.lightgbm(linear_tree=True), NUMBERS, "linear"),
        (models.lightgbm(objective=squared_error), NUMBERS, "custom"),
        (models.lightgbm(reg_sqrt=True), NUMBERS, "sqrt"),
        (xgb.XGBRegressor(booster="gblinear", n_estimators=3), NUMBERS, "linear"),
        (models.xgboost(objective=squared_error), NUMBERS, "custom"),
        (
            models.catboost(cat_features=["grade"], grow_policy="Depthwise"),
            [*NUMBERS, "grade"],
            "target statistics",
        ),
    ],
)
def test_a_model_that_is_not_understood_says_why(model, features, reason):
    x, y = table()
    model.fit(x[features], y)
    choice = engine_of(model, x[features], "auto", LARGE).choice
    assert choice.name == "generic"
    assert reason in choice.reason
    with pytest.raises(paribus.InputError, match=reason):
        paribus.Explainer(model, x[features], engine="tree").what_if(x[:1])


def test_the_step_that_hides_the_thresholds_is_named():
    x, y = table()
    model = make_pipeline(PCA(2), RandomForestRegressor(3)).fit(x[NUMBERS], y)
    with pytest.raises(paribus.InputError, match="PCA"):
        paribus.Explainer(model, x[NUMBERS]).what_if(x[:1], "a", grid="exact")


def test_a_predict_function_is_always_called():
    model, x, _ = fitted("forest")
    ex = paribus.Explainer(model, x, predict_function=lambda m, rows: 2 * m.predict(rows))
    assert str(ex._context.engine(LARGE).choice).startswith("generic (predict_function")


def test_a_reader_that_errs_only_on_the_thresholds_is_caught(monkeypatch):
    read = Forest.ensemble

    def with_the_wrong_tie(reader):
        ensemble = read(reader)
        ensemble.nodes["threshold"] -= 1e-6
        return ensemble

    monkeypatch.setattr(Forest, "ensemble", with_the_wrong_tie)
    model, x, _ = fitted("forest")
    assert "predict otherwise" in engine_of(model, x, "auto", LARGE).choice.reason


@pytest.mark.parametrize(
    ("name", "value"),
    [("boosting", np.nan), ("forest", np.inf), ("forest", 1e39), ("pipeline forest", np.inf)],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_input_that_the_model_refuses_is_refused(name, value):
    tree, _ = models.engines(name)
    rows, change = tree.data.values[:70], Change.of(0, np.array([value]))
    with pytest.raises(paribus.InputError, match="The model raised"):
        tree.vary(rows, [change])
    with pytest.raises(paribus.InputError, match="The model raised"):
        tree.average(rows, np.ones(70), [change])


def assert_read_rightly(model, data):
    tree, generic = (engine_of(model, data, preference) for preference in ("tree", "generic"))
    rows = np.random.default_rng(0).permuted(tree.data.values, axis=0)
    np.testing.assert_allclose(tree.predict(rows), generic.predict(rows), rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize(
    "name", ["lightgbm categories", "xgboost categories", "histogram categories"]
)
def test_categories_are_matched_by_label(name):
    model, x, _ = fitted(name)
    assert_read_rightly(model, x.assign(colour=x.colour.cat.reorder_categories(list("kbrg"))))


def test_accented_categories_are_not_misread_from_xgboost():
    x, y = table()
    x = x[MIXED].assign(colour=x.colour.cat.rename_categories({"r": "rosé"}))
    model = models.xgboost().fit(x, y)
    engines = [engine_of(model, x, preference, LARGE) for preference in ("auto", "generic")]
    rows = paribus.Explainer(model, x)._context.data.values
    np.testing.assert_allclose(*(engine.predict(rows) for engine in engines), atol=2e-5)


@pytest.mark.parametrize(
    "make", [models.lightgbm, models.xgboost, lambda: RandomForestRegressor(3)]
)
@pytest.mark.parametrize("kind", [np.array, np.float32, sparse.csr_matrix, pl.DataFrame, pa.table])
def test_each_kind_of_table_is_read_as_the_model_reads_it(make, kind):
    x, y = table()
    x = x[NUMBERS].astype(float)
    data = kind(x) if kind in (pl.DataFrame, pa.table) else kind(x.to_numpy())
    assert_read_rightly(make().fit(x if kind in (pl.DataFrame, pa.table) else data, y), data)


def test_lightgbm_rounds_an_array_of_integers_to_single_precision():
    x = 2**25 + np.random.default_rng(0).integers(0, 30, (400, 2))
    assert_read_rightly(models.lightgbm().fit(x.astype(float), x[:, 0] % 7), x)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set'")
def test_early_stopping_is_honoured_as_each_model_honours_it():
    (x, y), (new_x, _) = table(), table(seed=1)
    x, stop_on = x[NUMBERS], [(new_x[NUMBERS], y)]
    wrapper = models.xgboost(n_estimators=30, early_stopping_rounds=5)
    wrapper.fit(x, y, eval_set=stop_on, verbose=False)
    light = models.lightgbm(n_estimators=30)
    light.fit(x, y, eval_set=stop_on, callbacks=[lgb.early_stopping(5, verbose=False)])
    assert wrapper.best_iteration + 1 < wrapper.get_booster().num_boosted_rounds()
    for model in (wrapper, wrapper.get_booster(), light, light.booster_):
        assert_read_rightly(model, x)


def test_a_small_job_reads_no_trees_and_a_large_one_does():
    model, x, _ = fitted("lightgbm binary")
    ex = paribus.Explainer(model, x)
    assert str(ex.what_if(x[:1], "a").engine).startswith("generic (this job would not gain")
    assert "_trees" not in vars(ex._context.engines)
    assert ex._context.engine(LARGE).choice.name == "tree"


def test_a_pipeline_without_trees_gets_the_pipeline_engine():
    x, y = table()
    model = models.pipeline(LinearRegression()).fit(x, y)
    assert str(engine_of(model, x, "auto", LARGE).choice) == "pipeline"


def test_thousands_of_sparse_columns_are_not_made_dense_for_the_trees():
    x, y = table(3000)
    x["colour"] = np.arange(len(x)).astype(str)
    model = models.pipeline(RandomForestRegressor(3, max_depth=4), sparse_threshold=1).fit(x, y)
    assert engine_of(model, x, "auto", Job(len(x), 80, 8)).choice.name == "pipeline"


def test_an_unfitted_model_under_a_predict_function_is_not_read():
    x = table()[0][NUMBERS]
    for model in (RandomForestRegressor(), models.lightgbm(), models.xgboost(), models.catboost()):
        ex = paribus.Explainer(model, x, x.a, predict_function=lambda _, rows: rows.a)
        assert ex.permutation_importance().engine.name == "generic"


def test_a_saved_explainer_keeps_its_engine():
    model, x, _ = fitted("catboost one-hot")
    ex = paribus.Explainer(model, x, engine="tree")
    before = ex.what_if(x[:2]).table
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(ex)).what_if(x[:2]).table, before)


def test_a_small_job_loads_no_compiler():
    script = """
import sys, numpy as np, paribus
from sklearn.ensemble import RandomForestRegressor
x = np.random.default_rng(0).normal(size=(200, 4))
ex = paribus.Explainer(RandomForestRegressor(20).fit(x, x[:, 0]), x, x[:, 0])
ex.what_if(x[0]), ex.permutation_importance()
context = ex._context
from paribus.engines.training_rows import find_overlap
assert find_overlap(context.model, context.data, context.weights, context.outcome)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["xgboost binary", "pipeline sparse xgboost"])
def test_a_call_gives_the_same_engine_and_bits_whatever_ran_before(name):
    model, x, _ = fitted(name)
    ex = paribus.Explainer(model, x)
    jobs = [Job(1, n_points, 5) for n_points in (10, 3000, 30_000, 300_000)]
    first, choices = ex.what_if(x[:3]), [engine_of(model, x, "auto", job).choice for job in jobs]
    ex.what_if(x[:1], "a", grid="exact")
    assert ex._context.engine(LARGE).choice.name == "tree"
    for _ in range(30):
        assert [ex._context.engine(job).choice for job in jobs] == choices
    pd.testing.assert_frame_equal(ex.what_if(x[:3]).table, first.table, check_exact=True)


@pytest.mark.parametrize("policy", ["Depthwise", "Lossguide"])
@pytest.mark.parametrize("one_hot_max_size", [1, 9])
def test_catboosts_other_trees_with_a_category_give_answers(policy, one_hot_max_size):
    x, y = table()
    x = x[[*NUMBERS, "grade"]]
    settings = {"grow_policy": policy, "one_hot_max_size": one_hot_max_size}
    model = models.catboost(cat_features=["grade"], **settings).fit(x, y)
    ex = paribus.Explainer(model, x, y)
    assert len(ex.local_fidelity(x[:3]).table) == 3
    rows = ex._context.data.values
    np.testing.assert_allclose(ex._context.engine(LARGE).predict(rows)[:, 0], model.predict(x))


def test_the_kernels_run_where_they_cannot_be_cached(tmp_path):
    """A file stands where each cache folder would go, which stops even an administrator."""
    package, blocked = tmp_path / "paribus", tmp_path / "blocked"
    shutil.copytree(paribus.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (blocked, package / "trees" / "kernels" / "__pycache__"):
        path.touch()
    script = """
import os, numpy as np, paribus
from sklearn.tree import DecisionTreeRegressor
x = np.random.default_rng(0).normal(size=(50, 2))
ex = paribus.Explainer(DecisionTreeRegressor().fit(x, x[:, 0]), x, engine="tree")
assert paribus.__file__.startswith(os.getcwd()) and np.allclose(ex.predict(x), x[:, 0])
"""
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path, env=os.environ | homes)
    assert not list(tmp_path.rglob("*.nbi"))


def run_in_new_process(script, **environment):
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | environment)


def test_damaged_cache_files_are_compiled_again(tmp_path):
    script = """
import numpy as np
from paribus.trees.ensemble import LEAF, NODE
from paribus.trees.kernels.treeshap import leaf_depths
nodes = np.zeros(3, NODE)
nodes["column"][1:], nodes["children"][0] = LEAF, (1, 2)
assert leaf_depths(nodes, np.array([0, 3])).tolist() == [0, 1, 1]
assert sum(leaf_depths.stats.cache_hits.values()) == {}
"""
    run_in_new_process(script.format(0), NUMBA_CACHE_DIR=str(tmp_path))
    for suffix, damage in [
        ("nbi", lambda _: b""),
        ("nbc", lambda whole: whole[:100]),
        ("nbc", lambda whole: whole[:1000] + bytes(500) + whole[1500:]),
    ]:
        (path,) = tmp_path.rglob(f"*.{suffix}")
        path.write_bytes(damage(path.read_bytes()))
        run_in_new_process(script.format(0), NUMBA_CACHE_DIR=str(tmp_path))
    run_in_new_process(script.format(1), NUMBA_CACHE_DIR=str(tmp_path))


def test_the_kernels_run_where_numba_is_switched_off(tmp_path):
    script = """
import numba, numpy as np, paribus
from sklearn.tree import DecisionTreeRegressor
x = np.random.default_rng(0).normal(size=(50, 2))
ex = paribus.Explainer(DecisionTreeRegressor().fit(x, x[:, 0]), x, engine="tree")
assert np.allclose(ex.predict(x), x[:, 0]) and len(ex.neighbors(x[:2], 3).table) == 6
assert numba.njit(own := lambda: 0) is own  # the user's own functions are left alone
"""
    run_in_new_process(script, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))
