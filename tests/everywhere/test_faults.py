"""Ctrl-C, a model that fails midway, and threads that share an explainer."""

import _thread
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from methods import METHODS, assert_same
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import mixed_formula, mixed_table

import paribus
from paribus._runtime import blocks
from paribus.engines import generic

X = mixed_table()
Y = mixed_formula(X) + np.random.default_rng(1).normal(size=len(X))
ROW = X[:1]


class Flaky:
    def __init__(self):
        self.calls, self.fails_at = 0, None

    def __call__(self, rows):
        self.calls += 1
        if self.calls == self.fails_at:
            raise self.error
        return mixed_formula(rows)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize(
    ("error", "seen"),
    [(RuntimeError("gone"), paribus.InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
    ids=["raises", "interrupted"],
)
def test_a_call_that_fails_midway_leaves_the_explainer_usable(method, error, seen):
    counter, model = Flaky(), Flaky()
    wanted = method(paribus.Explainer(counter, X, Y), ROW)
    explainer = paribus.Explainer(model, X, Y)
    model.fails_at, model.error = counter.calls // 2 + 1, error
    with pytest.raises(seen):
        method(explainer, ROW)
    assert_same(method(explainer, ROW), wanted, check_exact=True)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_ctrl_c_leaves_the_remaining_blocks_undone(n_jobs, monkeypatch):
    monkeypatch.setattr(generic, "BATCH_ROWS", 20)
    calls = itertools.count()

    def slow(rows):
        if next(calls) == 5:
            _thread.interrupt_main()
        time.sleep(0.01)
        return mixed_formula(rows)

    with pytest.raises(KeyboardInterrupt):
        paribus.Explainer(slow, X, n_jobs=n_jobs).partial_dependence()
    time.sleep(0.3)
    assert next(calls) < 40  # of about 1,400


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_workers_have_the_callers_settings_under_any_backend(backend, monkeypatch):
    monkeypatch.setattr(generic, "BATCH_ROWS", 1000)
    data = X[["size", "year"]]
    by_name = make_column_transformer((FunctionTransformer(lambda rows: rows**2), ["size"]))
    with config_context(transform_output="pandas"), joblib.parallel_config(backend=backend):
        model = make_pipeline(StandardScaler(), by_name, Ridge()).fit(data, Y)
        one, two = (
            paribus.Explainer(model, data, n_jobs=n, engine="generic").partial_dependence()
            for n in (1, 2)
        )
    assert_same(two, one, rtol=1e-12)


def test_threads_share_one_explainer():
    data = X.astype({"colour": "category"})
    model = HistGradientBoostingRegressor(max_iter=10).fit(data[::-1], Y[::-1] + 1)
    alone, shared = (paribus.Explainer(model, data, Y, engine="tree") for _ in range(2))
    methods = [*METHODS.values()] * 2
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda method: method(shared, ROW), methods))
    for method, result in zip(methods, results, strict=True):
        assert_same(result, method(alone, ROW), check_exact=True)


@pytest.mark.parametrize(("progress", "is_shown"), [(True, True), (False, False), (None, False)])
def test_a_bar_shows_for_long_work_if_someone_watches(progress, is_shown, monkeypatch, capsys):
    monkeypatch.setattr(blocks, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(generic, "BATCH_ROWS", 1000)
    paribus.Explainer(mixed_formula, X, progress=progress).partial_dependence()
    assert ("paribus" in capsys.readouterr().err) == is_shown
