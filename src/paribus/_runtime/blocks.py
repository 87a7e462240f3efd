"""The one place that runs blocks of work. It owns joblib, the progress bar and Ctrl-C.

Blocks are short and their bounds never depend on the number of workers, so Ctrl-C is heard
between two blocks and every `n_jobs` gives the same answer.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from paribus.errors import InputError

Block = TypeVar("Block")
Answer = TypeVar("Answer")

PROGRESS_DELAY_SECONDS = 2

_thread = threading.local()


def row_blocks(n_rows: int, most: int) -> list[slice]:
    """Cut `n_rows` into equal blocks of at most `most` rows."""
    n_blocks = max(1, -(-n_rows // max(1, most)))
    return [slice(i * n_rows // n_blocks, (i + 1) * n_rows // n_blocks) for i in range(n_blocks)]


def evenly_spaced(n_rows: int, most: int) -> np.ndarray:
    """The positions of at most `most` rows, from the first to the last."""
    return np.linspace(0, n_rows - 1, min(most, n_rows)).round().astype(int)


@dataclass(frozen=True)
class Runner:
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(f"n_jobs={self.n_jobs!r} must be a number of workers, or -1 for all.")

    def map(self, work: Callable[[Block], Answer], blocks: Sequence[Block]) -> Iterator[Answer]:
        """`work(block)` for each block, in order, on as many workers as were asked for.

        A `map` inside another's work runs in place.
        """
        if len(blocks) < 2 or _is_inside_block():
            return map(partial(_off_cluster, work), blocks)
        return self._tracked(self._answers(partial(_run, work), blocks), len(blocks))

    def each(self, steps: Sequence[Block]) -> Iterator[Block]:
        """A progress bar for an outer loop, whose steps may each `map` their own blocks."""
        if len(steps) < 2 or _is_inside_block():
            return iter(steps)
        return self._tracked(steps, len(steps))

    def _answers(
        self, work: Callable[[Block], Answer], blocks: Sequence[Block]
    ) -> Iterable[Answer]:
        import joblib

        if self.n_jobs != 1 and (client := _active_client()) is not None:
            from paribus._runtime.dask_cluster import cluster_answers

            return cluster_answers(client, _with_callers_config(work), blocks)
        if (n_workers := joblib.effective_n_jobs(self.n_jobs)) == 1:
            return map(partial(_off_cluster, work), blocks)
        # The multiprocessing backend cannot give answers as they come, nor send a lambda.
        streams = joblib.parallel.get_active_backend()[0].supports_return_generator
        backend = None if streams else "loky"
        parallel = joblib.Parallel(n_workers, backend, prefer="threads", return_as="generator")
        return parallel(map(joblib.delayed(_with_callers_config(work)), blocks))

    def _tracked(self, items: Iterable[Answer], total: int) -> Iterator[Answer]:
        if not (_is_watched() if self.progress is None else self.progress):
            return iter(items)
        from tqdm import tqdm

        return iter(
            tqdm(items, "paribus", total, leave=False, unit="block", delay=PROGRESS_DELAY_SECONDS)
        )


def _run(work: Callable[[Block], Answer], block: Block) -> Answer:
    _thread.is_inside_block = True
    try:
        return work(block)
    finally:
        _thread.is_inside_block = False


def _with_callers_config(work: Callable[[Block], Answer]) -> Callable[[Block], Answer]:
    """scikit-learn keeps its settings by thread, and they decide what a pipeline's steps give."""
    import sklearn

    return partial(_configured, sklearn.get_config(), work)


def _configured(config: dict[str, Any], work: Callable[[Block], Answer], block: Block) -> Answer:
    import sklearn

    with sklearn.config_context(**config):
        return work(block)


def _off_cluster(work: Callable[[Block], Answer], block: Block) -> Answer:
    """Work in place, where a model's own use of joblib must not send every call to the cluster."""
    if _active_client() is None:
        return work(block)
    import joblib

    with joblib.parallel_config(backend="sequential"):
        return work(block)


def _active_client() -> Any:
    if "distributed" not in sys.modules:  # small jobs need not wait for joblib
        return None
    import joblib

    return getattr(joblib.parallel.get_active_backend()[0], "client", None)


def _is_inside_block() -> bool:
    return getattr(_thread, "is_inside_block", False)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
