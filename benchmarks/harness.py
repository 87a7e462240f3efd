"""Timing paribus and a peer side by side."""

import gc
import re
import time
import tracemalloc
import warnings
from dataclasses import dataclass

MOST_RUNS = 5


def timed(work, enough=3):
    """The best time of five runs, or of those that fit in `enough` seconds, and the answer."""
    times = []
    while not times or (len(times) < MOST_RUNS and sum(times) < enough):
        answer = None  # or freeing the last one would be timed
        gc.collect()
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def peak_megabytes(work):
    """The most that Python and NumPy held at once for this work, beyond what they held before."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@dataclass(frozen=True)
class Bench:
    threads: int
    only: str
    has_peers: bool

    def wants(self, case):
        """Ask before fitting a model that only this case needs."""
        return re.search(self.only, case) is not None

    def dalex(self, model, x, y, **options):
        """dalex's explainer, which is built before its clock starts."""
        if not self.has_peers:
            return None
        import dalex

        return dalex.Explainer(model, x, y, verbose=False, **options)

    def show(self, case, seconds):
        print(f"| {case} | {seconds:.3g} s |", flush=True)

    def alone(self, case, ours, *, is_warm=False):
        """Print our time, after a run that loads the compiled code."""
        if not is_warm:
            ours()
        self.show(case, timed(ours, enough=0.5)[0])

    def compare(self, case, ours, peers, *, check, target=2, turns=1, is_warm=False):
        """Print one line per peer. `check(our_answer, their_answer)` raises if they disagree.

        `ours` runs from `Explainer(...)` to `.table`. Its first run compiles, and is traced for
        memory instead of being timed. The sides take `turns`, so that a slow spell of the machine
        does not fall on just one.
        """
        if not self.wants(case):
            return
        if not self.has_peers:
            self.alone(case, ours, is_warm=is_warm)
            return
        start = time.perf_counter()
        peak = peak_megabytes(ours)
        if time.perf_counter() - start < 20:
            peak = peak_megabytes(ours)  # without what the first run imported
        seconds, answer = timed(ours)
        for name, theirs in peers.items():
            with warnings.catch_warnings(action="ignore"):
                their_seconds, their_answer = timed(theirs)
                check(answer, their_answer)
                for _ in range(turns - 1):
                    seconds = min(seconds, timed(ours)[0])
                    their_seconds = min(their_seconds, timed(theirs)[0])
            ratio = their_seconds / seconds
            print(
                f"| {case} | {name} | {their_seconds:.3g} s | {seconds:.3g} s | {ratio:.1f}× "
                f"| {target}× {'met' if ratio >= target else 'MISSED'} | {peak:.0f} MB |",
                flush=True,
            )
