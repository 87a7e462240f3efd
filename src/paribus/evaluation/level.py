"""Calibration in the large: whether the predictions are off in the same way across all rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from paribus.evaluation.evaluation import Evaluation
from paribus.text import contrasted, number

_SURE = 0.997
_SLIGHT = 0.03  # of the root-mean-square residual, and of an amount's mean


@dataclass(frozen=True)
class Level:
    """Means over all the rows, for the output that is furthest off."""

    output: int
    observed: float
    expected: float
    is_off: bool
    is_amount: bool  # so that a ratio says more than a difference
    may_lack_exposure: bool
    is_quantile: bool

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        return evaluation.context.remember("level", lambda: cls._of(evaluation))

    @classmethod
    def _of(cls, evaluation: Evaluation) -> Self:
        design, (outcomes, predictions, ties) = evaluation.tame_design, evaluation.identified
        residuals, output = outcomes - predictions, 0
        if residuals.shape[1] > 1:
            output = int(np.abs(design.shares @ residuals).argmax())
        residuals = residuals[:, output]
        bias, low, high = design.mean(residuals, _SURE)
        expected = float(design.shares @ predictions[:, output])
        high += float(np.mean(ties))
        is_amount = bool(outcomes.min() >= 0 and expected > 0)
        slight = _SLIGHT * min(
            np.sqrt(design.shares @ residuals**2), expected if is_amount else np.inf
        )
        is_off = (low > 0 or high < 0) and abs(bias) > max(slight, 1e-9 * abs(expected))
        model = evaluation.model
        is_total = is_amount and (
            model.family is not None or (not (outcomes % 1).any() and outcomes.min() == 0)
        )
        return cls(
            output=output,
            observed=expected + bias,
            expected=expected,
            is_off=evaluation.claims_a_level and is_off,
            is_amount=is_amount,
            may_lack_exposure=is_total
            and model.predicts == "mean"
            and evaluation.context.exposure is None,
            is_quantile=evaluation.quantile is not None,
        )

    @property
    def sentence(self) -> str:
        """Nothing, unless the level is off."""
        if not self.is_off:
            return ""
        if self.is_quantile:
            return (
                f"Its level is off: {1 - self.observed:.1%} of all outcomes are at or below the "
                f"prediction, where {1 - self.expected:.1%} should be."
            )
        expected, observed = contrasted(self.expected, self.observed)
        ratio = self.expected / self.observed if self.is_amount and self.observed > 0 else None
        factor = f", {number(ratio)} times as much" if ratio else ""
        hint = " If each outcome is a total over some time or size, pass that as exposure."
        return (
            f"Its level is off: the outcomes average {observed}, and the predictions {expected}"
            f"{factor}.{hint if self.may_lack_exposure else ''}"
        )
