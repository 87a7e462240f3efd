"""The residuals of an `Evaluation`, in the forms that verdicts and weak spots test."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from paribus._runtime.broadcast import Broadcast
from paribus.context import Context
from paribus.evaluation.evaluation import Evaluation
from paribus.stats.bias import BiasTest, EventTest, number_test
from paribus.stats.inference import Design
from paribus.stats.local_sums import LocalTerms, Sums
from paribus.stats.residual_patterns import Terms

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Residuals(Broadcast):
    """Arrays are `(rows of data, outputs)`. A wild row has no weight here."""

    terms: LocalTerms
    are_events: bool  # each is 0 or 1 less a probability, so its variance is known
    is_amount: bool  # no outcome is negative
    whole: Sums  # over all the rows, by output
    outcomes: np.ndarray

    @classmethod
    def of(cls, context: Context) -> Self:
        return context.remember("residuals", lambda: cls._of(Evaluation.of(context)))

    @classmethod
    def _of(cls, evaluation: Evaluation) -> Self:
        outcomes, predictions, ties = evaluation.identified
        residuals = outcomes - predictions
        if np.abs(residuals).max() <= _ROUNDING * np.abs(outcomes).max():
            residuals[:] = 0  # an exact model has no bias, whatever its last digits show
        design, weights = evaluation.tame_design, evaluation.tame_design.weights
        terms = LocalTerms.of(design, residuals, predictions, evaluation.variances, ties)
        is_amount = evaluation.model.predicts == "mean" and outcomes[weights > 0].min() >= 0
        whole = terms.total(np.arange(len(weights)))
        return cls(terms, evaluation.are_events, bool(is_amount), whole, outcomes)

    @property
    def design(self) -> Design:
        return self.terms.design

    @property
    def values(self) -> np.ndarray:
        return self.terms.terms[..., 0]

    def variances(self, output: int) -> np.ndarray:
        """Of each residual, if the model is right."""
        relative, whole = self.terms.terms[:, output, 2], self.whole
        if self.are_events:
            return relative
        variance = max(whole.mean_square[output] - whole.bias[output] ** 2, 0)
        # The floor keeps a model that is off by a constant from showing patterns in its rounding.
        variance = max(variance, _ROUNDING * whole.mean_square[output])
        return relative * (variance * whole.w[output] / whole.w_v[output])

    def tests(self, sizes: np.ndarray) -> list[BiasTest]:
        """One for each output, for sums over about these numbers of rows."""
        if self.are_events:
            return [EventTest()] * self.values.shape[1]
        rows = np.flatnonzero(self.design.weights)
        pairs = zip(self.outcomes[rows].T, self.values[rows].T, strict=True)
        return [number_test(*pair, self.design.take(rows), sizes) for pair in pairs]

    def expected_square(self, sums: Sums, output: int) -> np.ndarray:
        """The mean square that these rows would have under a right model.

        Probabilities imply it. A regression takes its scale from the other rows.
        """
        if self.are_events:
            return sums.w_v / sums.w
        whole = self.whole
        others = np.maximum(whole.w_r2[output] - sums.w_r2, 0) / (whole.w_v[output] - sums.w_v)
        return others * sums.w_v / sums.w

    def pattern_terms(self, output: int) -> Terms:
        design = self.design
        residuals = np.where(design.weights, self.values[:, output], 0)
        return Terms(design.weights, residuals, design.square_weights, self.variances(output))
