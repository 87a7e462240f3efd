"""The scores to expect on rows whose outcomes are not known yet.

Each row stands once for every outcome that it may have, weighted by the second opinion's chance of
it, and the usual formulas score that. This assumes that the outcome follows the features as before.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from paribus._runtime.blocks import evenly_spaced
from paribus.engines.interface import BLOCK_CELLS
from paribus.evaluation.evaluation import Evaluation
from paribus.stats.inference import Interval, margin
from paribus.stats.scores import SCORES
from paribus.stats.scores.truth import DecisionRule, Truth

_OF_RATES = ("r2", "neg_root_mean_squared_error")  # an exposure settles only a rate's variance
_OF_NUMBERS = (*_OF_RATES, "neg_mean_absolute_error")
_OF_ONE_AMONG_MANY = ("roc_auc", "precision", "recall", "f1", "average_precision")
_OF_TWO_CLASSES = (*_OF_ONE_AMONG_MANY, "accuracy", "neg_log_loss", "neg_brier_score")
_OF_MANY_CLASSES = ("roc_auc_ovr", "accuracy", "f1_macro", "neg_log_loss", "neg_brier_score")
_N_DONORS = 8


def most_rows(n_outputs: int) -> int:
    """Of more, a sample is scored, and its interval is as wide as for that many."""
    return min(30_000, BLOCK_CELLS // n_outputs**2 + 1)


class Predicted(NamedTuple):
    """Some rows. The first three are `(rows, outputs)`."""

    predictions: np.ndarray
    decided: np.ndarray  # 1 where the decision is for the output's class
    estimates: np.ndarray
    sample_weights: np.ndarray
    exposures: np.ndarray  # ones, if there are none

    @property
    def weights(self) -> np.ndarray:
        return self.sample_weights * self.exposures

    def take(self, rows: np.ndarray) -> "Predicted":
        return Predicted(*(part[rows] for part in self))


class Donors(NamedTuple):
    """The rows of `data` by ascending estimate. They lend residuals to rows with a like one."""

    estimates: np.ndarray
    residuals: np.ndarray  # for one unit of exposure: a rate's variance is inverse to it
    weight_before: np.ndarray  # cumulative, from zero
    exposure_before: np.ndarray

    @classmethod
    def of(cls, rows: Predicted, outcomes: np.ndarray) -> Self:
        order = np.argsort(rows.estimates[:, 0], kind="stable")
        residuals = (outcomes - rows.estimates)[:, 0] * np.sqrt(rows.exposures)
        sums = (np.append(0, part[order].cumsum()) for part in (rows.sample_weights, rows.weights))
        return cls(rows.estimates[order, 0], residuals[order], *sums)

    def outcomes(self, rows: Predicted) -> np.ndarray:
        """`(donors, rows)`, drawn by weight."""
        low, high = self.weight_before[self._alike(rows.estimates)]
        spots = np.random.default_rng(0).uniform(low, high, (_N_DONORS, len(low)))
        drawn = np.searchsorted(self.weight_before[1:-1], spots, side="right")
        roots = np.sqrt(np.where(rows.exposures, rows.exposures, 1))
        return rows.estimates.T + self.residuals[drawn] / roots

    def mean_exposures(self, estimates: np.ndarray) -> np.ndarray:
        ends = self._alike(estimates)
        return np.ptp(self.exposure_before[ends], axis=0) / np.ptp(self.weight_before[ends], axis=0)

    def _alike(self, estimates: np.ndarray) -> np.ndarray:
        """`(2, rows)`: where each row's donors start and end. Of equal ones, all are taken."""
        reach, known = max(1, round(len(self.estimates) ** 0.5)), self.estimates
        first, end = (np.searchsorted(known, estimates[:, 0], side) for side in ("left", "right"))
        middle = (first + end) // 2
        ends = [np.minimum(first, middle - reach), np.maximum(end, middle + reach)]
        return np.clip(ends, 0, len(known))


@dataclass(frozen=True, eq=False)
class Forecaster:
    names: tuple[str, ...]
    donors: Donors | None  # for a regression
    inflation: float  # of a variance, by clusters and by drawing only some donors
    deciles: np.ndarray  # of the estimates of `data`
    measured: dict[str, float]  # on `data`
    offsets: dict[str, tuple[float, float]]  # what the forecast misses there, and its variance

    @classmethod
    def of(cls, evaluation: Evaluation, before: Predicted) -> Self:
        """Tried on `data` itself, where the outcomes are known."""
        model, counted = evaluation.model, evaluation.counted
        counted = counted[evenly_spaced(len(counted), most_rows(model.n_outputs))]
        before, outcomes, donors = before.take(counted), evaluation.outcomes[counted], None
        names: tuple[str, ...] = _OF_MANY_CLASSES
        if not model.is_classifier:
            donors = Donors.of(before, outcomes)
            names = _OF_NUMBERS if evaluation.context.exposure is None else _OF_RATES
        elif model.n_outputs == 1:
            names = _OF_TWO_CLASSES if len(model.classes) == 2 else _OF_ONE_AMONG_MANY
        drawing = 1 if donors is None else (_N_DONORS + 1) / (_N_DONORS - 1)
        deciles = np.quantile(before.estimates[:, 0], np.linspace(0, 1, 11))
        plain = cls(names, donors, evaluation.design.effect * drawing, deciles, {}, {})
        truth = plain._truth(outcomes.T, before.weights)
        measured = {
            name: float(SCORES[name].formula(truth, _read(name, before, 1))[0][0])
            for name in names
            if SCORES[name].is_defined(truth)
        }
        plain, offsets = replace(plain, names=tuple(measured)), {}
        for name, (value, variance) in plain._moments(before).items():
            miss = measured[name] - value
            # Only what chance does not explain is carried over, as by James and Stein.
            offsets[name] = miss * max(0, 1 - variance / (miss**2 or 1)), variance
        return replace(plain, names=tuple(offsets), measured=measured, offsets=offsets)

    def scores(self, rows: Predicted) -> dict[str, Interval]:
        """With 95% intervals for the score that these very rows will get."""
        found, narrowing = {}, self._narrowing(rows)
        for name, (value, variance) in self._moments(rows).items():
            score, (offset, doubt) = SCORES[name], self.offsets[name]
            reach = margin(variance + narrowing * doubt, np.inf) * np.array([0, -1, 1])
            least = 0 if score.kind == "share" else -np.inf
            found[name] = Interval(*np.clip(value + offset + reach, least, score.best).tolist())
        return found

    def usual_exposures(self, estimates: np.ndarray) -> np.ndarray:
        """For rows that do not show theirs: those of the like rows of `data`."""
        return self.donors.mean_exposures(estimates) if self.donors else np.ones(len(estimates))

    def _narrowing(self, rows: Predicted) -> float:
        """Rows that crowd into a part of `data` rest on that part alone: 2 if it is a half."""
        cuts, sizes = np.unique(self.deciles[1:], return_counts=True)
        places = np.searchsorted(cuts[:-1], rows.estimates[:, 0])
        shares = np.bincount(places, rows.weights, len(cuts)) / rows.weights.sum()
        return float(shares**2 @ (sizes.sum() / sizes))

    def _moments(self, rows: Predicted) -> dict[str, tuple[float, float]]:
        """Each score's mean and variance over the outcomes that these rows may have."""
        outcomes, chances = self._possible(rows)
        shares, moments = rows.weights / rows.weights.sum(), {}
        truth = self._truth(outcomes, (chances * shares).ravel())
        for name in (name for name in self.names if SCORES[name].is_defined(truth)):
            [value], influence = SCORES[name].formula(truth, _read(name, rows, len(chances)))
            influence = influence.reshape(chances.shape)
            spreads = (chances * (influence - (chances * influence).sum(axis=0)) ** 2).sum(axis=0)
            variance = self.inflation * spreads @ shares**2
            if np.isfinite(value + variance) and (name != "precision" or rows.decided.any()):
                moments[name] = float(value), float(variance)
        return moments

    def _possible(self, rows: Predicted) -> tuple[np.ndarray, np.ndarray]:
        """Outcomes `(outputs, possibilities * rows)`, and their chances `(possibilities, rows)`."""
        estimates, (n_rows, n_outputs) = rows.estimates, rows.estimates.shape
        if self.donors is not None:
            outcomes = self.donors.outcomes(rows)
            return outcomes.reshape(1, -1), np.full(outcomes.shape, 1 / _N_DONORS)
        chances = np.vstack([1 - estimates.T, estimates.T]) if n_outputs == 1 else estimates.T
        chances = chances.clip(1e-12, 1)
        events = np.eye(len(chances))[-n_outputs:].repeat(n_rows, axis=1)
        return events, chances / chances.sum(axis=0)

    def _truth(self, outcomes: np.ndarray, weights: np.ndarray) -> Truth:
        shares = weights / weights.sum()
        if self.donors is not None:
            return Truth(outcomes, shares)
        if len(outcomes) == 1:
            return Truth(outcomes, shares, outcomes[0].astype(np.intp), DecisionRule(target=1))
        return Truth(outcomes, shares, outcomes.argmax(axis=0))


def _read(name: str, rows: Predicted, n_copies: int) -> np.ndarray:
    """What the score's formula reads, in its shape."""
    numbers = rows.decided if SCORES[name].reads == "decisions" else rows.predictions
    return np.tile(numbers.T, n_copies)[None]
