"""What a user waits for: the import, the demo, and a row's report."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import paribus
from benchmarks.harness import timed
from benchmarks.workloads import MODELS, numeric_data, standard_model


def run(bench):
    with tempfile.TemporaryDirectory() as folder:
        # An empty cache of compiled code makes the first demo a first-ever run.
        environment = {**os.environ, "NUMBA_CACHE_DIR": folder}
        python = partial(
            subprocess.run, cwd=folder, env=environment, check=True, capture_output=True
        )
        for case, arguments, enough in (
            ("import paribus", ["-c", "import paribus"], 3),
            ("paribus demo, first run", ["-m", "paribus", "demo"], 0),
            ("paribus demo", ["-m", "paribus", "demo"], 10),
        ):
            if bench.wants(case):
                seconds, _ = timed(partial(python, [sys.executable, *arguments]), enough)
                bench.show(case, seconds)
        x, y = numeric_data(20_000)
        page = Path(folder, "page.html")
        for name in MODELS:
            case = f"A row's report, {name}, 20,000 rows"
            if bench.wants(case):
                model = standard_model(name, threads=bench.threads)

                def report(model=model):
                    paribus.Explainer(model, x, y, n_jobs=bench.threads).report(x[:1]).save(page)

                report()
                print(f"| {case} | {timed(report)[0]:.2f} s | {page.stat().st_size / 1e6:.2f} MB |")
