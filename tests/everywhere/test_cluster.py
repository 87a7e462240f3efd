"""joblib's Dask backend, and a Dask DataFrame, on two worker processes on this machine."""

import gc
import importlib
import os
import time
from collections import Counter

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.ensemble import HistGradientBoostingRegressor

import paribus
from paribus._runtime.blocks import Runner

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(4000, 4)), columns=list("abcd"))
Y = X.a * X.b + X.c + RNG.normal(size=len(X))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        # Some seconds after a worker is lost, Dask retires it for good if it is down just then,
        # as it may be again when a later test has killed it.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def logging_model(log, fuse=None):
    """A model that notes each arrival and call, and kills the worker that removes `fuse`."""
    home = os.getpid()

    def note(event):
        with open(log, "a") as lines:
            print(event, os.getpid(), file=lines)

    class Model:  # local, so that it travels whole to workers that cannot import this module
        def __getstate__(self):
            return True

        def __setstate__(self, state):
            note("arrived")

        def __call__(self, rows):
            note("called")
            if os.getpid() != home:
                time.sleep(0.01)  # so that one worker cannot finish before the other starts
                if fuse and log.read_text().count("called") > 6:
                    try:
                        fuse.unlink()
                        os._exit(1)
                    except FileNotFoundError:
                        pass
            return rows["a"] * rows["b"] + rows["c"]

    return Model()


def results(explainer):
    return [
        explainer.partial_dependence(),
        explainer.what_if(X[:1500]),
        explainer.permutation_importance(n_repeats=30),
    ]


def assert_identical(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        pd.testing.assert_frame_equal(one.table, other.table, check_exact=True)


def test_the_work_spreads_and_the_model_is_sent_once_to_each_worker(client, tmp_path):
    log = tmp_path / "log"
    explainer = paribus.Explainer(logging_model(log), X, Y)
    alone = results(explainer)
    with joblib.parallel_config(backend="dask"):
        assert_identical(results(explainer), alone)
        client.amm.run_once()  # as Dask does every two seconds, to drop spare copies of its data
        time.sleep(0.3)
        assert_identical(results(explainer), alone)
    events = Counter(log.read_text().splitlines())
    for pid in client.run(os.getpid).values():
        assert events[f"called {pid}"] > 1
        assert events[f"arrived {pid}"] == 1


@pytest.mark.parametrize("ending", ["explainer", "client"])
def test_the_workers_keep_nothing_once_either_is_gone(client, tmp_path, ending):
    def n_held():
        names = client.run(lambda dask_worker: list(dask_worker.plugins))
        return sum(own.id in name for each in names.values() for name in each)

    explainer = paribus.Explainer(logging_model(tmp_path / "log"), X, Y)
    with Client(client.scheduler.address, set_as_default=False) as own:
        with joblib.parallel_config(backend="dask", client=own):
            explainer.partial_dependence()
        assert n_held()
        if ending == "client":
            own.close()
        else:
            del explainer
            gc.collect()
        assert any(time.sleep(0.05) or not n_held() for _ in range(200))


def test_a_model_that_workers_cannot_load_does_not_stop_them_starting(client):
    class Unloadable:
        def __reduce__(self):
            return importlib.import_module, ("a_module_that_workers_lack",)

        def __call__(self, rows):
            return rows["a"]

    explainer = paribus.Explainer(Unloadable(), X, Y)
    with joblib.parallel_config(backend="dask"), pytest.raises(ModuleNotFoundError):
        explainer.partial_dependence()
    client.restart(timeout=60)
    assert len(client.run(os.getpid)) == 2


def test_a_tree_model_gives_identical_results_too(client):
    model = HistGradientBoostingRegressor(max_iter=20).fit(X, Y)
    explainer = paribus.Explainer(model, X, Y, engine="tree")
    alone = [*results(explainer), explainer.local_fidelity()]
    with joblib.parallel_config(backend="dask"):
        assert_identical([*results(explainer), explainer.local_fidelity()], alone)


@pytest.mark.parametrize(("n_jobs", "blocks"), [(None, [0]), (1, [0, 1])])
def test_work_done_in_place_sends_no_joblib_call_of_its_own_to_the_cluster(client, n_jobs, blocks):
    def work(block):
        return joblib.Parallel()(joblib.delayed(os.getpid)() for _ in range(2))

    with joblib.parallel_config(backend="dask"):
        assert list(Runner(n_jobs).map(work, blocks)) == [[os.getpid()] * 2] * len(blocks)


def test_a_worker_may_die_midway(client, tmp_path):
    fuse = tmp_path / "fuse"
    fuse.touch()
    explainer = paribus.Explainer(logging_model(tmp_path / "log", fuse), X, Y)
    with joblib.parallel_config(backend="dask"):
        on_cluster = results(explainer)
    assert not fuse.exists()
    assert_identical(on_cluster, results(explainer))


def test_a_dask_frame_is_judged_partition_by_partition_though_a_worker_dies(client, tmp_path):
    fuse = tmp_path / "fuse"
    fuse.touch()
    client.wait_for_workers(2, timeout=60)
    explainer = paribus.Explainer(logging_model(tmp_path / "log", fuse), X[:1000], Y[:1000])

    def judge(rows, explainer):
        verdicts = explainer.local_fidelity(rows).table.set_index(rows.index)
        shares = explainer.shapley(rows).table.pivot(
            index="row", columns="feature", values="contribution"
        )
        return verdicts[["verdict", "bias"]].join(shares.set_index(rows.index))

    new_rows = X[1000:1080]
    frame = dd.from_pandas(new_rows, npartitions=8)
    lazy = frame.map_partitions(judge, dask.delayed(explainer), meta=judge(new_rows[:1], explainer))
    pd.testing.assert_frame_equal(lazy.compute(), judge(new_rows, explainer))
    assert not fuse.exists()
