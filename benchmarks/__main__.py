"""Run benchmarks: `python -m benchmarks [topic ...] [--only TEXT] [--threads N] [--no-peers]`."""

import argparse
import os
import pkgutil
from importlib import import_module
from pathlib import Path

SUPPORT = {"__main__", "harness", "workloads"}
TOPICS = [
    m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)]) if m.name not in SUPPORT
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; by default all")
parser.add_argument("--only", default="", help="run the cases whose name matches this pattern")
parser.add_argument("--threads", type=int, default=1, help="for paribus and its peers alike")
parser.add_argument("--no-peers", action="store_true", help="time paribus alone, a line a case")
arguments = parser.parse_args()

# The libraries read these when they are imported.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ[variable] = str(arguments.threads)

from benchmarks.harness import Bench  # noqa: E402

bench = Bench(arguments.threads, arguments.only, has_peers=not arguments.no_peers)
for topic in arguments.topics or TOPICS:
    print(f"\n## {topic}, threads: {arguments.threads}\n", flush=True)
    import_module(f"benchmarks.{topic}").run(bench)
