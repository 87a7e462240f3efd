"""A machine with little memory, and one where nothing can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import paribus

CAPPED = """
import resource
import numpy as np
import pandas
import paribus

data = np.random.default_rng(0).normal(size=(300, 500))
explainer = paribus.Explainer(lambda rows: rows[:, 0], data)
million = np.broadcast_to(data[0], (1_000_000, 500))
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 300_000_000, -1))
for method in (explainer.what_if, explainer.local_stability, explainer.break_down, explainer.shapley):
    try:
        method(million)
    except paribus.InputError as error:
        print(error)
"""

TREES = """
import numpy as np
import paribus
from sklearn.tree import DecisionTreeRegressor

x = np.random.default_rng(0).normal(size=(100, 2))
explainer = paribus.Explainer(DecisionTreeRegressor().fit(x, x[:, 0]), x, engine="tree")
print(paribus.__file__, explainer.local_stability(x[:1]).engine)
"""


def output_of(code, **options):
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_a_result_that_cannot_fit_is_refused_under_a_memory_cap():
    refusals = output_of(CAPPED).splitlines()
    assert len(refusals) == 4
    assert all("the limit is 50,000,000" in line and "fewer rows" in line for line in refusals)


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # Root may write anywhere, but nobody can make a folder where a file stands.
    package, home = tmp_path / "paribus", tmp_path / "home"
    shutil.copytree(
        Path(paribus.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in {module.parent for module in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    home.touch()
    environment = {
        **os.environ,
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home),
        "PYTHONPATH": str(tmp_path),
    }
    environment.pop("NUMBA_CACHE_DIR", None)
    assert output_of(TREES, env=environment).split() == [str(package / "__init__.py"), "tree"]
    assert not list(tmp_path.rglob("*.nbi"))
