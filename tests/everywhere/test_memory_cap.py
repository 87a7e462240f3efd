import subprocess
import sys

import pytest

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
for method in ("what_if", "local_stability", "break_down", "shapley"):
    try:
        getattr(explainer, method)(million)
    except paribus.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_a_result_that_cannot_fit_is_refused_under_a_memory_cap():
    run = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    refusals = run.stdout.splitlines()
    assert len(refusals) == 4
    assert all("the limit is 50,000,000" in line and "fewer rows" in line for line in refusals)
