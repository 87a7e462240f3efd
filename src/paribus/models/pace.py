"""Keeping each call to a slow model short, since Ctrl-C is not heard inside compiled code."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_SECONDS_PER_CALL = 1.0
_ALIGNMENT = 64  # vector arithmetic then treats each row as it would in one long call


@dataclass
class Pace:
    seconds_per_row: float = 0.0  # the best yet, so the fixed cost of a small call wears off

    def call(self, predict: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """`predict(rows)`, in pieces if the whole could take long."""
        pieces = []
        while (
            len(rows) * self.seconds_per_row > 2 * _SECONDS_PER_CALL and len(rows) > 2 * _ALIGNMENT
        ):
            size = max(1, int(_SECONDS_PER_CALL / self.seconds_per_row) // _ALIGNMENT) * _ALIGNMENT
            start = time.perf_counter()
            pieces.append(predict(rows[:size]))
            self.seconds_per_row = min(self.seconds_per_row, (time.perf_counter() - start) / size)
            rows = rows[size:]
        return np.concatenate([*pieces, predict(rows)]) if pieces else predict(rows)
