"""What each library's reader provides."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from paribus.trees.ensemble import LEAF, NODE, Ensemble
from paribus.trees.inputs import Unreadable

Read = TypeVar("Read")


@dataclass(frozen=True)
class Size:
    """How large a model is and how fast its library, roughly, known without reading it."""

    n_trees: int
    n_leaves: int  # of one tree
    seconds_per_step: float  # for the library to take one row down one level
    seconds_per_call: float  # of the library's `predict`, whatever the rows
    seconds_per_leaf: float  # to read
    n_hashed: int = 0  # columns of categories, in CatBoost's trees on target statistics

    @property
    def depth(self) -> float:
        return max(1.0, float(np.log2(self.n_leaves)))


@dataclass(frozen=True)
class Training:
    """What the leaves record of the rows that they were grown on."""

    counts: np.ndarray  # (nodes,): only the leaves' are read
    share: float = 1.0  # of the training rows that each tree is expected to have drawn
    measure: Literal["rows", "weights", "hessians"] = "rows"  # what the counts are sums of
    learning_rate: float | None = None  # None unless each leaf takes this much of a Newton step
    l2: float = 0.0  # added to a leaf's Hessian in that step
    is_boosted: bool = True
    is_weighted: bool = False  # the leaves show that the rows did not all weigh the same
    class_weights: Sequence[float] | None = None  # where the counts include them
    tweedie_power: float | None = None  # of a loss whose Hessians depend on the outcome
    moved_columns: tuple[int, ...] = ()  # had other values in training than they have now


@dataclass(frozen=True, eq=False)
class Reader(ABC):
    fitted: Any
    package: str
    n_rounds: int | None  # read no more than the first rounds

    def read(self) -> Ensemble:
        """Raises `Unreadable` for a model that is not understood."""
        return self._guarded(self.ensemble)

    def _guarded(self, read: Callable[[], Read]) -> Read:
        if not self.size().n_trees:
            raise Unreadable("the model has no trees")
        self._check_predict_is_the_librarys()
        try:
            return read()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Unreadable(
                f"this release of {self.package} stores its trees in an unknown way ({error!r})"
            ) from error

    @abstractmethod
    def size(self) -> Size:
        """Must be instant."""

    @abstractmethod
    def ensemble(self) -> Ensemble: ...

    @abstractmethod
    def training(self) -> Training: ...

    def route(self, rows: Any) -> tuple[Ensemble, Training, np.ndarray] | None:
        """If the library does it better: the trees' shapes, their records and each row's leaves."""
        return None

    def _check_predict_is_the_librarys(self) -> None:
        classes = type(self.fitted).__mro__
        first = next(i for i, cls in enumerate(classes) if cls.__module__.startswith(self.package))
        for owner in (self.fitted, *classes[:first]):
            for name, value in vars(owner).items():
                if ("predict" in name or name == "decision_function") and callable(value):
                    raise Unreadable(f"{type(self.fitted).__name__} has its own {name}")


def speed_of_threads(n_jobs: int | None) -> float:
    """Roughly how many times faster a booster predicts on the threads that it will take."""
    if n_jobs is None or n_jobs < 1:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        n_jobs = int(limit) if limit.isdigit() else os.cpu_count()
    return (n_jobs or 1) ** 0.7


def starts_of(sizes: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def leaves(n_nodes: int) -> np.ndarray:
    """Nodes that are all leaves, for a reader to turn some into splits."""
    nodes = np.zeros(n_nodes, NODE)
    nodes["column"] = LEAF
    return nodes


def bit_sets(n_sets: int, owners: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """`Ensemble.sets`, with `categories[i]` in set `owners[i]`."""
    sets = np.zeros((n_sets, categories.max(initial=0) // 32 + 1), np.uint32)
    np.bitwise_or.at(sets, (owners, categories // 32), (1 << categories % 32).astype(np.uint32))
    return sets
