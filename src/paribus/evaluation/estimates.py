"""The second opinion of an explainer: fitted once, on first use, from its held-out rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from paribus._runtime.broadcast import Broadcast
from paribus.context import Context
from paribus.data.table import Table
from paribus.errors import InputError
from paribus.evaluation.caveats import Flattery
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.twins import Twins
from paribus.neighbors.nearest import used_features
from paribus.stats.inference import Interval, margin
from paribus.stats.ruling import Opinion

if TYPE_CHECKING:
    from paribus.stats.second_opinion import SecondOpinion


@dataclass(frozen=True, eq=False)
class Corrector(Broadcast):
    """From a model's predictions, for every class, to estimates. It holds no row's features."""

    opinion: "SecondOpinion | None"  # None where the estimate can only be the prediction
    twins: Twins

    def __call__(
        self, rows: Table, predictions: np.ndarray, own: np.ndarray | None = None
    ) -> Opinion:
        """A row of `data` gets it out of fold. `own` has their positions, if they are known."""
        estimate, (lean, quirk) = predictions.astype(float), np.zeros((2, *predictions.shape))
        if (opinion := self.opinion) is None:
            return Opinion(estimate, lean, quirk)
        own = self.twins.find(rows) if own is None else own
        if (is_new := own < 0).any():
            found = opinion.consult(rows.values[is_new], predictions[is_new])
            estimate[is_new], lean[is_new], quirk[is_new] = found
        known, is_known = own[~is_new], ~is_new
        lean[is_known], quirk[is_known] = opinion.of_data.lean[known], opinion.of_data.quirk[known]
        if opinion.is_helpful:
            estimate[is_known] = opinion.out_of_fold[known]
            # Under cv this fit saw the row, and all that it made of that is a quirk.
            seen = estimate[is_known] - predictions[is_known] - lean[is_known]
            lean[is_known] += seen
            quirk[is_known] += seen
        return Opinion(estimate, lean, quirk)


@dataclass(frozen=True, eq=False)
class Estimates:
    evaluation: Evaluation
    corrector: Corrector

    @classmethod
    def of(cls, context: Context) -> "Estimates":
        def fit() -> Estimates:
            evaluation = Evaluation.of(context)
            opinion = None if why_no_estimate(evaluation) else _second_opinion(evaluation)
            return cls(evaluation, Corrector(opinion, Twins.of(context)))

        return context.remember("estimates", fit)

    @property
    def is_helpful(self) -> bool:
        """If not, every estimate is the prediction."""
        return self.corrector.opinion is not None and self.corrector.opinion.is_helpful

    @property
    def jaggedness(self) -> float:
        return self.corrector.opinion.jaggedness if self.corrector.opinion else 0.0

    @property
    def out_of_fold(self) -> np.ndarray:
        """`(rows of data, outputs)`, beside the evaluation's own predictions."""
        opinion, evaluation = self.corrector.opinion, self.evaluation
        return evaluation.explained(opinion.out_of_fold) if opinion else evaluation.predictions

    def of_rows(self, rows: Table) -> np.ndarray:
        """`(rows, outputs)`."""
        return self.consult(rows)[1].estimate

    def consult(self, rows: Table, own: np.ndarray | None = None) -> tuple[np.ndarray, Opinion]:
        """The fitted model's predictions for any rows, and the opinion on them."""
        evaluation = self.evaluation
        predictions = evaluation.predict_every_class(rows)
        opinion = Opinion(*map(evaluation.explained, self.corrector(rows, predictions, own)))
        return evaluation.explained(predictions), opinion

    def headroom(self) -> Interval | None:
        """The share of the model's squared error that the estimates remove, out of fold."""
        opinion, evaluation = self.corrector.opinion, self.evaluation
        if opinion is None:
            return None
        design = evaluation.tame_design
        before, after = opinion.model_losses, opinion.estimate_losses
        if not (loss := float(before @ design.shares)):
            return Interval(0.0, 0.0, 0.0)
        share = 1 - float(after @ design.shares) / loss
        # Where the estimates were set aside, they still show how much could have been gained.
        tried = evaluation.class_predictions + opinion.of_data.lean
        tried_losses = np.square(evaluation.class_outcomes - tried).sum(axis=1)
        left = float(tried_losses @ design.shares) / loss
        reach = margin(design.variance((tried_losses - left * before) / loss), design.n_effective)
        return Interval(
            share, min(share, 1 - left - reach) if share else 0.0, max(share, 1 - left + reach)
        )


def why_no_estimate(evaluation: Evaluation) -> str:
    """Nothing, if a second opinion can be fitted."""
    if evaluation.context.outcome is None:
        return "it is learnt from true outcomes. Pass y to the Explainer"
    if not evaluation.has_probabilities and evaluation.model.predicts != "mean":
        return "it corrects a mean or a probability, and this model predicts neither"
    if evaluation.flattery not in (Flattery.NONE, Flattery.OUT_OF_FOLD):
        return (
            "data holds rows that the model was fitted to, where its errors are too small. Pass "
            "held-out rows as data, or cv=5"
        )
    return ""


def need_estimates(context: Context, method: str) -> Estimates:
    if cause := why_no_estimate(Evaluation.of(context)):
        raise InputError(f"{method} cannot be used here: {cause}.")
    return Estimates.of(context)


def _second_opinion(evaluation: Evaluation) -> "SecondOpinion":
    from paribus.stats.second_opinion import SecondOpinion

    data, design = evaluation.context.data, evaluation.tame_design
    return SecondOpinion.fit(
        data.values,
        np.array([feature.is_categorical for feature in data.schema]),
        evaluation.class_outcomes,
        evaluation.class_predictions,
        kind="probability" if evaluation.has_probabilities else "mean",
        weights=design.weights,
        clusters=design.clusters,
        is_used=used_features(evaluation.context),
    )
