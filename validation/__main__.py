"""Measure every statistical claim by seeded simulation. Exits with 1 if any does not hold."""

import argparse
import sys
from importlib import import_module

from validation.table import HEADER, line

TOPICS = (
    "fidelity",
    "fitted_models",
    "training_rows",
    "weak_spots",
    "comparisons",
    "importance",
    "scores",
    "monitoring",
    "real_tables",
    "second_opinion",
)

parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; by default all")
parser.add_argument("--quick", action="store_true", help="few runs, so the figures are rough")
arguments = parser.parse_args()
if unknown := set(arguments.topics) - set(TOPICS):
    parser.error(f"no such topic: {', '.join(sorted(unknown))}")

print(HEADER, flush=True)
all_hold = True
for topic in arguments.topics or TOPICS:
    claims = import_module(f"validation.{topic}").claims(arguments.quick)
    kinds = [claim.claim for claim in claims]
    for claim in sorted(claims, key=lambda claim: kinds.index(claim.claim)):
        print(line(claim), flush=True)
        all_hold &= claim.holds
sys.exit(0 if all_hold else 1)
