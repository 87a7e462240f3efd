"""The second opinion as a fitted model of its own. Importing this loads scikit-learn."""

from typing import NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from paribus.context import Context
from paribus.data.reading import read_rows
from paribus.data.schema import Schema
from paribus.errors import InputError
from paribus.evaluation.estimates import Corrector, need_estimates
from paribus.evaluation.twins import Twins
from paribus.models.model import Model
from paribus.stats.scores.truth import DecisionRule


class _Corrected(BaseEstimator):
    """It keeps hashes of the rows that it was learnt from, so that an explainer can tell them."""

    _model: Model
    _schema: Schema
    _corrector: Corrector
    _rule: DecisionRule
    _learnt_from: Twins | None

    def fit(self, X: object, y: object) -> NoReturn:
        raise InputError(
            "A corrected model is learnt from an explainer's held-out rows: it cannot be refitted. "
            "Make another explainer, and call its corrected_model()."
        )

    def _estimates(self, X: object) -> np.ndarray:
        rows = read_rows(self._schema, X, "X")
        predictions = self._model.predict(rows.schema.decode(rows.values))
        # Even a row of data counts as new: out of fold, it would be a spike in every profile.
        return self._corrector(rows, predictions, np.full(len(rows), -1)).estimate


class CorrectedRegressor(RegressorMixin, _Corrected):
    """Predicts the estimate: a mean or, with an exposure, a rate."""

    def predict(self, X: object) -> np.ndarray:
        return self._estimates(X)[:, 0]


class CorrectedClassifier(ClassifierMixin, _Corrected):
    """Gives the estimates as probabilities, and decides at the explainer's cut-off."""

    classes_: np.ndarray

    def predict_proba(self, X: object) -> np.ndarray:
        estimates = self._estimates(X)
        if estimates.shape[1] > 1:
            return estimates
        return np.hstack([1 - estimates, estimates][:: 1 if self._rule.target else -1])

    def predict(self, X: object) -> np.ndarray:
        return self.classes_[self._rule.decide(self._estimates(X).T[None])[0]]


def corrected_model(context: Context) -> CorrectedRegressor | CorrectedClassifier:
    estimates, schema = need_estimates(context, "corrected_model"), context.data.schema
    corrected = CorrectedClassifier() if context.model.is_classifier else CorrectedRegressor()
    corrected._model, corrected._schema = estimates.evaluation.model_of_every_class, schema
    corrected._corrector, corrected._rule = estimates.corrector, estimates.evaluation.rule
    corrected._learnt_from = estimates.corrector.twins if estimates.is_helpful else None
    names = [*schema.model_columns.names, *(f.name for f in schema if not f.dummies)]
    corrected.n_features_in_ = len(dict.fromkeys(names))
    if schema.library not in ("numpy", "sparse"):
        corrected.feature_names_in_ = np.array([*dict.fromkeys(names)], dtype=object)
    if isinstance(corrected, CorrectedClassifier):
        corrected.classes_ = np.array(context.model.classes)
    return corrected
