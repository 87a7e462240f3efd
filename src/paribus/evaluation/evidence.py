"""The residuals of `data`, in the forms that verdicts and weak spots test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paribus._runtime.broadcast import Broadcast
from paribus.context import Context
from paribus.stats.bias import BiasTest, EventTest, number_test
from paribus.stats.binning import bin_of, round_edges
from paribus.stats.copies import copy_weights
from paribus.stats.local_sums import Sums, local_sums
from paribus.stats.residual_patterns import Terms
from paribus.stats.residual_ranks import ResidualRanks

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Evidence(Broadcast):
    """Arrays are by row of `data`, or `(rows, outputs)`."""

    weights: np.ndarray
    copy_weights: np.ndarray
    outcomes: np.ndarray
    residuals: np.ndarray  # always outcome less prediction
    predictions: np.ndarray
    has_probabilities: bool
    whole: Sums  # over all the rows, by output
    # The rest are of the user's own residuals, if there is a function for those.
    ranks: list[ResidualRanks]
    edges: np.ndarray
    bins: np.ndarray
    bin_totals: np.ndarray  # (count and weight, outputs, bins)

    @classmethod
    def of(cls, context: Context) -> "Evidence":
        return context.remember("evidence", lambda: _gather(context))

    def sums(self, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        arrays = (self.weights, self.copy_weights, self.residuals, self.predictions)
        return local_sums(positions, sizes, *arrays)

    def tests(self, sizes: np.ndarray) -> list[BiasTest]:
        """One for each output."""
        if self.has_probabilities:
            return [EventTest()] * self.residuals.shape[1]
        counted = self.weights > 0
        weights, together = self.weights[counted], self.copy_weights[counted]
        pairs = zip(self.outcomes[counted].T, self.residuals[counted].T, strict=True)
        return [number_test(*pair, weights, together, sizes) for pair in pairs]

    def expected_error(self, sums: Sums, output: int) -> np.ndarray:
        """The root-mean-square residual that these neighbors would have under a right model."""
        if self.has_probabilities:
            return np.sqrt(sums.w_v / sums.w)
        square_sum = np.maximum(self.whole.w_r2[output] - sums.w_r2, 0)
        return np.sqrt(square_sum / (self.whole.w[output] - sums.w))

    def terms(self, output: int) -> Terms:
        predictions, whole = self.predictions[:, output], self.whole
        variance = max(whole.mean_square[output] - whole.bias[output] ** 2, 0)
        # The floor keeps a model that is off by a constant from showing patterns in its rounding.
        variance = max(variance, _ROUNDING * whole.mean_square[output])
        expected = np.full(len(predictions), variance)
        if self.has_probabilities:
            expected = predictions * (1 - predictions)
        square_weights = self.weights * self.copy_weights
        return Terms(self.weights, self.residuals[:, output], square_weights, expected)


def _gather(context: Context) -> Evidence:
    outcome = context.need_outcome("local_fidelity")
    predictions = np.array(context.held_out_predictions, dtype=float, order="C")
    weights = context.held_out_weights / context.held_out_weights.max()
    shown = context.residuals(outcome.values, predictions)
    if context.model.is_classifier:
        predictions = predictions.clip(0, 1)
    residuals = np.ascontiguousarray(outcome.values - predictions)
    if np.abs(residuals).max() <= _ROUNDING * np.abs(outcome.values).max():
        residuals[:] = 0  # an exact model has no bias, whatever its last digits show

    observed = outcome.values[:, 0] if outcome.class_positions is None else outcome.class_positions
    together = copy_weights(fingerprints(context.data.values), observed, weights)
    everyone, size = np.arange(len(weights))[None], np.array([len(weights)])
    whole = local_sums(everyone, size, weights, together, residuals, predictions)

    edges = round_edges(shown.min(), shown.max())
    bins = bin_of(shown, edges).astype(np.uint8)
    totals = [[np.bincount(b, w, len(edges) - 1) for b in bins.T] for w in (None, weights)]
    return Evidence(
        weights=weights,
        copy_weights=together,
        outcomes=outcome.values,
        residuals=residuals,
        predictions=predictions,
        has_probabilities=context.has_probabilities,
        whole=Sums(*whole[:, 0, :, 0]),
        ranks=[ResidualRanks.of(column, weights) for column in shown.T],
        edges=edges,
        bins=bins,
        bin_totals=np.array(totals),
    )


def fingerprints(values: np.ndarray) -> np.ndarray:
    """A number for each row, which is equal for equal rows."""
    return pd.util.hash_pandas_object(pd.DataFrame(values, copy=False), index=False).to_numpy()
