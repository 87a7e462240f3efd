"""The random draws of one run. They depend on the rows and the seed, never on the engine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paribus.data.table import Table
from paribus.evaluation.held_out import HeldOut
from paribus.stats.alike_rows import AlikeRows
from paribus.stats.donors import balanced_batches, draws_in_cells, shuffle_in_batches, shuffles

_BATCHES = 10
_SHUFFLES, _BATCHING, _CELLS, _DRAWS = range(4)


@dataclass(frozen=True, eq=False)
class Shuffling:
    """Donors and batches are positions among the held-out rows.

    A score without a formula gets its interval from batches of rows, which are scored on one
    more shuffle after the `n_repeats` that were asked for.
    """

    data: Table
    held_out: HeldOut
    sets: Sequence[tuple[int, ...]]
    n_repeats: int
    batches: list[np.ndarray]
    source: np.ndarray | AlikeRows  # the donors that every set shares, unless conditional
    seed: int

    @classmethod
    def draw(
        cls,
        data: Table,
        held_out: HeldOut,
        sets: Sequence[tuple[int, ...]],
        n_repeats: int,
        conditional: bool,
        random_state: int | None,
        needs_batches: bool,
    ) -> "Shuffling":
        seed = int(np.random.default_rng(random_state).integers(2**63))
        weights, batching = held_out.truth.weights, _stream(seed, _BATCHING)
        batches = _batches(held_out, batching) if needs_batches else []
        source: np.ndarray | AlikeRows
        if conditional:
            is_categorical = [feature.is_categorical for feature in data.schema]
            source = AlikeRows.of(data.values, held_out.rows, is_categorical, _stream(seed, _CELLS))
        else:
            source = shuffles(weights, n_repeats, _stream(seed, _SHUFFLES))
            if batches:
                source = np.vstack([source, shuffle_in_batches(batches, weights, batching)])
        return cls(data, held_out, sets, n_repeats, batches, source, seed)

    @property
    def n_shuffles(self) -> int:
        return self.n_repeats + bool(self.batches)

    @property
    def is_conditional(self) -> bool:
        return isinstance(self.source, AlikeRows)

    def donors(self, features: tuple[int, ...]) -> np.ndarray:
        """`(n_shuffles, rows)`."""
        if not isinstance(self.source, AlikeRows):
            return self.source
        rng, weights = _stream(self.seed, _DRAWS, *features), self.held_out.truth.weights
        return draws_in_cells(self.source.cells(features), weights, self.n_shuffles, rng)


def _stream(*key: int) -> np.random.Generator:
    return np.random.default_rng(key)


def _batches(held_out: HeldOut, rng: np.random.Generator) -> list[np.ndarray]:
    """As many as leave every class in each fold of each batch, which most scores need."""
    sizes = [part.span.stop - part.span.start for part in held_out.parts]
    strata = np.repeat(np.arange(len(sizes)), sizes)
    if held_out.truth.classes is not None:
        strata = strata + len(sizes) * held_out.truth.classes
    smallest = np.unique(strata, return_counts=True)[1].min()
    n_batches = np.clip(min(smallest, len(held_out) // 10), min(2, len(held_out)), _BATCHES)
    return balanced_batches(strata, int(n_batches), rng)
