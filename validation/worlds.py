"""Simulated tables whose truth is known, in several shapes so that no one of them is tuned to.

In every table the signal rests on `x0`, `x1` and `x2`. Each column follows a standard normal
score, and regions are laid out on the scores, so that they hold the same share of any table.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, softmax


@dataclass(frozen=True)
class World:
    n_features: int
    shape: Callable[[np.ndarray], np.ndarray]  # from a normal score to the value that is seen
    score: Callable[[np.ndarray], np.ndarray]  # and back, as nearly as can be
    correlation: float = 0.0
    n_categories: int = 0  # the last columns
    missing_share: float = 0.0  # of the columns from `x6` on

    def draw(self, rng: np.random.Generator, n_rows: int) -> pd.DataFrame:
        scores = rng.normal(size=(n_rows, self.n_features)) * np.sqrt(1 - self.correlation)
        scores += rng.normal(size=(n_rows, 1)) * np.sqrt(self.correlation)
        values = self.shape(scores)
        values[:, 6:][rng.random(values[:, 6:].shape) < self.missing_share] = np.nan
        table = pd.DataFrame(values).add_prefix("x")
        for j in range(self.n_features - self.n_categories, self.n_features):
            n_levels = 2 + j % 5
            codes = (ndtr(scores[:, j]) ** 2 * n_levels).astype(int)
            table[f"x{j}"] = pd.Categorical.from_codes(codes, list("abcdef")[:n_levels])
        return table

    def scores(self, table: pd.DataFrame) -> np.ndarray:
        """`(6, rows)`."""
        return self.score(table.iloc[:, :6].to_numpy(dtype=float)).T

    def signal(self, table: pd.DataFrame) -> np.ndarray:
        z = self.scores(table)
        return z[0] - 0.8 * z[1] + 0.7 * np.sin(1.5 * z[2])

    def risk(self, table: pd.DataFrame) -> np.ndarray:
        return expit(self.signal(table))

    def rare_risk(self, table: pd.DataFrame) -> np.ndarray:
        """About 2% on average."""
        return expit(self.signal(table) - 4.7)

    def claim_cost(self, table: pd.DataFrame) -> np.ndarray:
        """The mean of an amount that is zero nine times in ten."""
        return 100 * expit(self.signal(table) - 2.8)

    def class_risks(self, table: pd.DataFrame) -> np.ndarray:
        return softmax(self.scores(table)[:3].T + np.array([0.5, 0, -0.5]), axis=1)


WORLDS = (
    World(20, np.array, np.array),
    World(12, np.array, np.array, correlation=0.4, n_categories=4, missing_share=0.1),
    World(8, lambda z: np.round(1.5 * z).clip(-3, 3), lambda x: x / 1.5, n_categories=2),
    World(30, np.exp, np.log, correlation=0.15),
    World(6, lambda z: np.round(100 * ndtr(z)), lambda x: (x - 50) / 29),
)
